description: c = a b in float16, beside cuBLAS

params:
  n: 2048
  m: {like: n}
  k: {like: n}

arrays:
  a: {shape: [m, k], dtype: float16, fill: random}
  b: {shape: [k, n], dtype: float16, fill: random}
  c: {shape: [m, n], dtype: float16, output: true}

reference: reference.py:product
library: torch  # the reference runs on the GPU
flops: 2 * m * n * k

variants:
  tiled:
    function: matmul.py:matmul  # its parameters get the arrays, sizes and tunables of the same names
    grid: ["cdiv(m, BM)", "cdiv(n, BN)"]
    tune:  # the first values are the default
      BM: [128, 64]
      BN: [128, 64, 256]
      BK: [64, 32]
      num_warps: [4, 8]
      num_stages: [3, 4]

  cublas:
    runner: torch
    function: reference.py:product
    baseline: true
