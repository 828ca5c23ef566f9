description: Writes blocks into a matrix that switches between sparse and dense storage as it fills and empties

params:
  n: {default: 500, min: 1, max: 20000}
  block: {like: "cdiv(n, 5)", min: 1}
  writes: {default: 30, min: 1, max: 100000}  # of full blocks; nearly as many of thin ones follow

arrays:
  corners: {generator: workload.py:corners, dtype: int64}
  blocks: {generator: workload.py:blocks, dtype: float64}
  result: {shape: [n, n], dtype: float64, output: true}

reference: workload.py:with_numpy
tolerance: {rtol: 0, atol: 0}

variants:
  switching:
    description: CSR while the matrix is sparse, an array while it is dense
    runner: python
    function: switching.py:write_blocks
    tune:
      turn_point: [0.4, 0.05, 0.1, 0.2, 0.6]
      in_place: [0, 1]

  numpy:
    description: Always dense, and in place
    runner: python
    function: workload.py:with_numpy
    baseline: true
