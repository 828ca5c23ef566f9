description: Transposes a rows x cols float32 matrix

params:
  rows: {default: 2048, min: 1, max: 1073741824}
  cols: {like: rows, min: 1, max: 1073741824}

arrays:
  matrix: {shape: [rows, cols], dtype: float32, fill: random}
  transposed: {shape: [cols, rows], dtype: float32, output: true}

reference: reference.py:transpose
tolerance: {rtol: 0, atol: 0}
bytes: 8 * rows * cols

variants:
  blocked:
    description: Squares turned in registers and written as whole cache lines, for CPUs
    source: transpose/blocked.cl
    requires: ["device.type == 'cpu'"]
    suits: rows >= 16
    tune:
      VW: [16, 8, 4]
      STRIP: [32, 16, 64, 128]
      BR: [512, 128, 256, 1024]
      BC: [512, 256, 1024, 2048]
      PREFETCH: [64, 0, 32, 96]
      STREAM: [1, 0]
    defaults:
      VW: 16 if device.vector_width >= 16 else 8 if device.vector_width >= 8 else 4
      # Rows a multiple of 2 KB apart compete for the same few sets of the cache, which hold only a short strip.
      STRIP: 16 if cols % 512 == 0 and rows % 16 == 0 else 32
      BR: 512 if rows * cols >= 2**21 * device.compute_units else 128
      STREAM: int(rows * cols >= 2**19)  # a small result is better left in the cache
    launch:
      - kernel: transpose
        args: &arguments [int32(rows), int32(cols), matrix, transposed]
        global: ["cdiv(rows + 15, BR) * cdiv(cols, BC)"]
        local: [1]

  tiled:
    description: Tiles turned in local memory, for GPUs
    source: transpose/tiled.cl
    suits: device.type != 'cpu'
    tune:
      TR: [128, 4, 16, 32, 64, 256]
      TC: [64, 4, 16, 32, 128, 256]
      WG: [512, 64, 128, 256]
    defaults:
      TR: 4 if rows <= 8 else 16 if rows <= 48 else 256 if cols <= 48 else 128 if rows * cols >= 2**22 else 32
      TC: 256 if rows <= 48 else 4 if cols <= 8 else 16 if cols <= 48
        else 64 if TR == 128 and device.local_mem_size > 32768 else 32
      WG: 512 if TR * TC >= 4096 and device.max_work_group_size >= 512 else 256
    constraints:
      - WG >= max(TR, TC)
      - 2 <= TR * TC // WG <= 32
    local_memory: 4 * TR * (TC + 1)
    launch:
      - {kernel: transpose, args: *arguments, global: ["cdiv(rows, TR) * cdiv(cols, TC) * WG"], local: [WG]}

  row:
    description: One work-item for each row of the output
    source: transpose/simple.cl
    tune: &group_size {WG: [64, 16, 256]}
    launch:
      - {kernel: by_row, args: *arguments, global: ["round_up(cols, WG)"], local: [WG]}

  naive:
    description: One work-item for each element
    source: transpose/simple.cl
    tune: *group_size
    launch:
      - {kernel: naive, args: *arguments, global: ["round_up(cols, WG)", rows], local: [WG, 1]}

  numpy:
    description: numpy, into a contiguous array, on the host
    runner: python
    function: reference.py:with_numpy
    baseline: true

plans:
  scaling:
    variant: [naive, row, numpy]
    repetitions: 4
    cases: "[{'rows': 6 * i, 'cols': 8 * i} for i in range(1, 201)]"
