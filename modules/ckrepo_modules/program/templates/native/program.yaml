description: A dot product as a C function

params:
  n: 10000

arrays:
  x: {shape: [n], dtype: float64, fill: positive}
  y: {shape: [n], dtype: float64, fill: positive}
  dot: {shape: [1], dtype: float64, output: true}

reference: reference.py:dot
flops: 2 * n
bytes: 16 * n

variants:
  loop:
    source: dot.c  # or C++, or Fortran
    call: dot
    args: [uint64(n), x, y]
    returns: dot
    tune:  # the first values are the default
      SUMS: [1, 4, 16]  # a macro
      OPT: [-O2, -O3 -march=native]
    options: ["{OPT}"]
