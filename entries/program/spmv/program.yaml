description: y = A * x for a sparse matrix A in CSR form

dataset: stencil
params:
  dtype: {default: float32, choices: [float32, float64]}

derived:
  REAL: "'float' if dtype == 'float32' else 'double'"
  value_size: 4 if dtype == 'float32' else 8
  mean_row: dataset.nnz / dataset.rows
  even_rows: dataset.max_row <= 1.5 * mean_row + 2
  cpu: device.type == 'cpu'
  parts: min(16 * device.compute_units, cdiv(dataset.rows + dataset.nnz, 20000))

arrays:
  indptr: {dataset: indptr, dtype: int32}
  indices: {generator: inputs.py:indices, dtype: int32}
  values: {generator: inputs.py:values, dtype: dtype}
  x: {shape: [dataset.cols], dtype: dtype, fill: random}
  y: {shape: [dataset.rows], dtype: dtype, output: true}

reference: reference.py:product
tolerance: reference.py:tolerance

# As rocSPARSE counts them, with beta = 0.
flops: 2 * dataset.nnz
bytes: 4 * (dataset.rows + 1) + 4 * dataset.nnz + value_size * (dataset.nnz + dataset.cols + dataset.rows)

variants:
  cpu_flat:
    description: Products first and row sums after, for short uneven rows on CPUs
    source: spmv/cpu_flat.cl
    requires: &on_cpus [device.type == 'cpu', "dtype == 'float32' or device.fp64"]
    suits: not even_rows and mean_row < 64
    tune:
      VW: [16, 4, 8]
      PREFETCH: [512, 0, 256, 1024]
      FAR_X: [1, 0]
    defaults:
      VW: 16 if device.vector_width >= 16 else 8
      FAR_X: int(dataset.cols * value_size > 2**21)
    defines: &real {REAL: REAL}
    launch: &in_parts
      - {kernel: spmv, args: &csr [int32(dataset.rows), indptr, indices, values, x, y], global: [parts], local: [1]}

  cpu_rows:
    description: Row by row, vectorised, for CPUs
    source: spmv/cpu_rows.cl
    requires: *on_cpus
    tune:
      VW: [4, 8, 16]
      PREFETCH: [1024, 0, 256, 512]
    defaults:
      VW: 8 if dataset.max_row < 8 else 4  # so short a row is faster without vectors
    defines: *real
    launch: *in_parts

  by_column:
    description: Blocks of rows with their entries sorted by column, for scattered matrices on GPUs
    note: reads a copy of the matrix in another order, and setup ms is the time to make that once
    source: spmv/by_column.cl
    requires: &anywhere ["dtype == 'float32' or device.fp64"]
    suits: not cpu and dataset.scatter > 0.5 and dataset.nnz >= 1e6 and dataset.nnz >= value_size * dataset.cols
    tune:
      WG: [512, 256, 1024]
      AHEAD: [4, 2, 3]
      GROUPS: [2, 1, 3, 4]
      LOCAL_KB: [48, 16, 32]
      READ_ONCE: [1, 0]
    defaults:
      WG: 512 if device.max_work_group_size >= 512 else 256
      # So many rows need three groups on each compute unit, whose registers must fit at once.
      AHEAD: 2 if value_size == 8 and 4000 < dataset.rows / device.compute_units < 10000 else 4
      LOCAL_KB: 48 if device.local_mem_size >= 48 * 1024 else 32
    derived: {SLOTS: LOCAL_KB * 1024 // value_size, units: device.compute_units, long_row: 4096}
    defines: {REAL: REAL, SLOTS: SLOTS}
    local_memory: LOCAL_KB * 1024
    arrays:
      blocks: &arranged {generator: by_column.py:arrange, dtype: int32}
      bases: *arranged
      places: *arranged
      slots: *arranged
      cuts: *arranged
      sorted_values: {generator: by_column.py:arrange, dtype: dtype}
      pieces: &pieces {shape: [len(blocks)], dtype: dtype, scratch: true}
    launch:
      - kernel: spmv
        args: [blocks, bases, places, sorted_values, slots, x, y, pieces]
        global: ["(len(blocks) - 1) * WG"]
        local: [WG]
      - &add_pieces
        kernel: add_pieces
        when: dataset.max_row > long_row
        args: [cuts, pieces, y]
        global: [32 * len(cuts)]
        local: [32]

  vector:
    description: One group of work-items for each row
    source: spmv/vector.cl
    requires: *anywhere
    suits: not cpu and even_rows and dataset.rows >= 4096 and not 6 < dataset.max_row < 96
    tune:
      LANES: [32, 1, 2, 4, 8, 16, 64, 128]
      AHEAD: [4, 2, 8]
      WG: [128, 64, 256]
    defaults:
      LANES: 1 if mean_row <= 6 else 2 if mean_row < 12 else 4 if mean_row < 32 else 16 if mean_row < 96 else 32
      AHEAD: 8 if LANES == 1 else 4
    constraints: [LANES <= WG]
    defines: *real
    launch:
      - {kernel: spmv, args: *csr, global: ["round_up(dataset.rows * LANES, WG)"], local: [WG]}

  balanced:
    description: Equal shares of the entries for all work-groups, however skewed the rows
    source: spmv/balanced.cl
    requires: *anywhere
    suits: not cpu
    tune:
      WG: [128, 64, 256, 512]
      SHARE: [4, 2, 8]
      READ_ONCE: [1, 0]
    defaults:
      WG: 128 if even_rows and dataset.max_row <= 512 else 256
      SHARE: 8 if dtype == 'float32' and even_rows and mean_row >= 12 else 4
    derived: {long_row: WG * SHARE}
    defines: {REAL: REAL, LONG_ROWS: int(dataset.max_row > 64)}
    local_memory: value_size * WG * SHARE * 35 // 32
    arrays:
      blocks: &shared_out {generator: blocks.py:share_out, dtype: int32}
      cuts: *shared_out
      pieces: *pieces
    launch:
      - kernel: spmv
        args: [int32(dataset.rows), indptr, indices, values, x, y, blocks, pieces]
        global: ["(len(blocks) - 1) * WG"]
        local: [WG]
      - *add_pieces

  scalar:
    description: One work-item for each row
    source: spmv/scalar.cl
    requires: *anywhere
    suits: even_rows and mean_row < 12
    tune: {WG: [128, 64, 256]}
    defines: *real
    launch:
      - {kernel: spmv, args: *csr, global: ["round_up(dataset.rows, WG)"], local: [WG]}

  dense:
    description: The same matrix with every position stored
    source: spmv/dense.cl
    requires:
      - dtype == 'float32' or device.fp64
      - dataset.rows * dataset.cols * value_size <= min(2**30, device.max_alloc_size)
    suits: mean_row >= dataset.cols / 10
    tune:
      LANES: [128, 1, 32, 64, 256]
      VW: [4, 8, 16]
    defaults: {LANES: 1 if cpu else 128 if dataset.cols > 8192 else 64, VW: 16 if cpu else 4}
    defines: {REAL: REAL, ALIGNED: int(dataset.cols % VW == 0)}
    arrays:
      matrix: {generator: inputs.py:dense, dtype: dtype}
    bytes: value_size * (dataset.rows * dataset.cols + dataset.cols + dataset.rows)
    launch:
      - {kernel: product, args: [int32(dataset.cols), matrix, x, y], global: [dataset.rows * LANES], local: [LANES]}

  scipy:
    description: SciPy's CSR product, on the host
    runner: python
    setup: reference.py:scipy_matrix
    function: reference.py:with_scipy
    baseline: true

plans:
  density:
    dataset: [random]
    variant: [cpu_rows, vector, dense]
    params:
      rows: [3000]
      density: [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
