description: The softmax of each row, in two ways

params:
  rows: 2048
  cols: 1024

arrays:
  x: {shape: [rows, cols], dtype: float32, fill: normal}
  y: {shape: [rows, cols], dtype: float32, output: true}

reference: softmax.py:builtin
library: torch  # the reference gets float64 tensors
bytes: 8 * rows * cols

variants:
  in_chunks:
    runner: torch  # or cupy, or jax
    function: softmax.py:in_chunks
    tune: {chunk: [512, 128, 2048]}

  builtin:
    runner: torch
    function: softmax.py:builtin
    baseline: true
