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
    source: axpy.cu
    tune:  # the first values are the default
      EACH: [1, 2, 4, 8]
      BLOCK: [256, 64, 128, 512]  # a macro
    launch:
      - kernel: "axpy<{EACH}>"
        args: [int32(n), float32(a), x, y]
        grid: ["cdiv(n, EACH * BLOCK)"]
        block: [BLOCK]

  numpy:
    runner: python
    function: reference.py:axpy
    baseline: true
