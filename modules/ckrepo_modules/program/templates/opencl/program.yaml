description: y = a * x + y

params:
  n: 4194304
  a: 2.5

arrays:
  x: {shape: [n], dtype: float32, fill: random}
  y: {shape: [n], dtype: float32, fill: random, output: true}  # updated in place

reference: reference.py:axpy
flops: 2 * n
bytes: 12 * n

variants:
  simple:
    source: axpy.cl
    tune:  # macros; the first values are the default
      EACH: [1, 2, 4, 8]
      WG: [256, 64, 128]
    launch:
      - kernel: axpy
        args: [int32(n), float32(a), x, y]
        global: ["cdiv(n, EACH * WG) * WG"]
        local: [WG]

  numpy:
    runner: python
    function: reference.py:axpy
    baseline: true
