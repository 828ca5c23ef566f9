description: The sum of each row's squares, in two ways

params:
  rows: 2000
  cols: 500

arrays:
  x: {shape: [rows, cols], dtype: float32, fill: normal}
  sums: {shape: [rows], dtype: float32, output: true}

reference: squares.py:plain
flops: 2 * rows * cols
bytes: 4 * rows * cols

variants:
  blocked:
    runner: python
    function: squares.py:blocked
    tune: {block: [128, 32, 512]}

  plain:
    runner: python
    function: squares.py:plain
    baseline: true
