description: C = A * B^T in float32, where A is m x k and B is n x k

params:
  n: {default: 1024, min: 1, max: 1073741824}
  m: {like: n, min: 1, max: 1073741824}
  k: {like: n, min: 1, max: 1073741824}
  inputs: {default: normal, choices: [normal, positive, spread, subnormal, special]}

derived:
  squares: cdiv(m, 128) * cdiv(n, 128)
  tall: max(m, n)
  thin: min(m, n)
  waves: cdiv(squares, device.compute_units)  # turns that the device takes to get through tiles of that size
  hopper: device.compute_capability == 9.0
  # Outside NVIDIA's data-centre chips, matrix units are too slow to pay for three products.
  strong_units: device.compute_capability in [8.0, 9.0] or int(device.compute_capability) == 10

arrays:
  a: {shape: [m, k], dtype: float32, generator: inputs.py:make_a}
  b: {shape: [n, k], dtype: float32, generator: inputs.py:make_b}
  c: {shape: [m, n], dtype: float32, output: true}

reference: reference.py:product
tolerance: reference.py:tolerance
flops: 2 * m * n * k
bytes: 4 * (m * k + n * k + m * n)

variants:
  dots:
    <<: &dots
      description: Dot products straight from memory, for the thinnest products on any GPU
      source: sgemm/dots.cl
      requires: ["not 0 < device.compute_capability < 7"]  # NVIDIA's older chips lack the atomics of pool.h
      # Where the `onepass` variants cannot run, it also takes what `tiled` has too few tiles for.
      suits: >-
        device.type != 'cpu' and k >= 128 * min(thin, 4) and (thin <= 4 or (device.compute_capability < 8 or k >= 2**25)
        and (thin <= 16 or k >= 4096 and m * n <= 64 * device.compute_units))
      tune:
        TALL: [4, 2, 8]
        THIN: [8, 1, 2, 4]
        THREADS: [128, 256]
        DEPTH: [8, 2, 4]
        FILL: [2, 0, 1, 4, 8]  # work-groups that each compute unit should get, by slicing k
      defaults:
        TALL: 8 if thin == 1 else 4
        THIN: min([s for s in [1, 2, 4] if s >= thin] + [8])
        THREADS: 256 if THIN < 8 and k >= (2000 if THIN == 1 else 4000) else 128
        DEPTH: 8 if THIN < 8 else 4
        FILL: 2 if device.compute_capability else 0  # OpenCL 1.2 promises no order between work-groups
      constraints: ["(TALL + THIN) * DEPTH <= 96"]
      derived:
        tiles: &thin_tiles cdiv(tall, TALL) * cdiv(thin, THIN)
        slices: max(1, min(FILL * device.compute_units // tiles, k // 3072))
        threads: THREADS
        pooled: 4 * TALL * THIN
      defines: {FLIP: &flip int(n > m), K_MOD_4: k % 4}
      arrays: &pool
        partials: {shape: [tiles * slices * pooled if slices > 1 else 0], dtype: float32, scratch: true}
        counters: {shape: [tiles * slices if slices > 1 else 0], dtype: uint32, scratch: true, fill: 0}
    local_memory: 4 * TALL * THIN * (THREADS + 34)
    launch: &sliced
      - kernel: gemm
        args: &sliced_args [int32(m), int32(n), int32(k), int32(slices), a, b, c, partials, counters]
        global: [tiles * threads, slices]
        local: [threads, 1]

  onepass_wgmma:
    <<: &onepass_wgmma
      description: Split in registers, on the matrix units of NVIDIA's Hopper GPUs, for thin and small products
      note: &on_tf32 reaches float32 accuracy on TF32 matrix units, with three products for each one
      source: sgemm/onepass_wgmma.cl
      requires: [device.compute_capability == 9.0]
      # The smallest products need smaller tiles, and large ones repay a pass that splits each value only once.
      suits: >-
        k >= 64 and thin > 16 and (m * n > 1e5 or m * n * k > 4e7)
        and (thin <= 256 or m * n <= 6e5 or m * n * k < 1.5e8)
      tune:
        TALL: [64, 128]
        THIN: [64, 32, 96]
        TEAMS: [3, 1, 2, 4]
        STAGES: [3, 2, 4]
        FILL: [1, 0, 2, 3]
      defaults:
        TALL: quickest[1]
        THIN: quickest[2]
        FILL: quickest[3]
        TEAMS: >-
          (1 if tiles > 2 * device.compute_units else 2) if k < 400 else 4 if TALL * THIN == 2048 else 3
        STAGES: 2 if TALL * THIN > 4096 or k < 400 and THIN * TEAMS == 128 else 3
      constraints:
        - TEAMS * (STAGES * (TALL + THIN) + 2 * THIN) * 128 <= 226 * 1024
        - TEAMS * (TALL * THIN // 128 + 96) <= 512  # registers
      derived:
        # Microseconds on an H100: each wave's start and its steps, and then adding up the slices.
        quickest: >-
          min([[cdiv(count * s, device.compute_units) * (1 + t * w / 4000 + k / s * (t * w / 650 + t / 24 + w / 16) / 1000)
                + (1.6 + t * w * min(s, 12) / 12000 if s > 1 else 0), t, w, fill]
               for t in ([64] if k < 400 else [64, 128]) for w in [32, 64, 96] if t * w <= (4096 if k < 400 else 8192)
               for count in [cdiv(tall, t) * cdiv(thin, w)] for fill in [0, 1, 2, 3]
               for s in [max(1, min(fill * device.compute_units // count, k // 128))]])
        tiles: *thin_tiles
        slices: max(1, min(FILL * device.compute_units // tiles, k // 128))
        threads: 128 * TEAMS
        pooled: &pooled 2 * TALL * THIN + 4 * threads
      defines: {FLIP: *flip, LARGE: 1}
      arrays: *pool
    rewrite_binary: &to_sm_90a hopper.py:to_sm_90a
    launch: *sliced

  onepass_mma:
    <<: &onepass_mma
      description: Split in registers, on the matrix units of any NVIDIA GPU since Ampere, for thin and small products
      note: *on_tf32
      source: sgemm/onepass_mma.cl
      requires: [device.compute_capability >= 8.0]
      suits: k >= 64 and (thin <= 16 or m * n <= 1e5 or thin <= 64 and strong_units)
      tune:
        TALL: [32, 16, 64]
        THIN: [16, 8, 24, 32]
        TEAMS: [4, 2, 8]
        STAGES: [3, 2, 4]
        FILL: [2, 0, 1, 3]
      defaults:
        TALL: quickest[1]
        THIN: quickest[2]
        FILL: quickest[3]
        TEAMS: >-
          2 if k < 256 and tiles > 4 * device.compute_units or TALL + THIN > 40 and not hopper else
          8 if k > 1000 * slices and tiles * slices <= device.compute_units and hopper else 4
        STAGES: 3 if hopper and k > 128 else 2
      constraints:
        - stage_bytes <= (226 if hopper else 47) * 1024
        - max(min(TALL, tall), min(THIN, thin)) * k < 2**30  # offsets have 32 bits
      derived:
        # As for onepass_wgmma.
        quickest: >-
          min([[cdiv(count * s, device.compute_units) * (0.15 + t * w / 600 + k / s * (2 + t * w / 140) / 1000)
                + (1.8 if s > 1 else 0), t, w, fill]
               for t in [16, 32] for w in [8, 16, 24, 32] for count in [cdiv(tall, t) * cdiv(thin, w)] for fill in [0, 2]
               for s in [max(1, min(fill * device.compute_units // count, k // 256))]])
        tiles: *thin_tiles
        slices: max(1, min(FILL * device.compute_units // tiles, k // 256))
        stage_bytes: 4 * STAGES * (TALL + THIN) * (32 * TEAMS + 7)
        threads: 32 * cdiv(TALL, 32) * TEAMS
        pooled: *pooled
      defines: {FLIP: *flip, K_MOD_4: k % 4, LARGE: int(stage_bytes > 47 * 1024)}
      arrays: *pool
    rewrite_binary: *to_sm_90a
    launch: *sliced

  wgmma:
    <<: &wgmma
      description: Split into halves, on the matrix units of NVIDIA's Hopper GPUs
      note: &on_halves reaches float32 accuracy on half-precision matrix units, with three products for each one
      source: sgemm/wgmma.cl
      requires: [device.compute_capability == 9.0]
      suits: k >= 64 and m * n * k >= 1.1e8  # below that, one launch beats two
      tune:
        BM: [128, 64, 256]
        BN: [128, 64, 192]
        STAGES: [3, 2, 4, 6]
        AHEAD: [0, 1]
        SLICES: [1, 2, 3, 4, 6, 8]
        BAND: [16, 4, 8]
      defaults:
        BM: >-
          64 if m <= 64 or 4 * squares <= device.compute_units and k <= 1024 else
          256 if waves >= 7 and k >= 2048 and 1.96 * cdiv(cdiv(m, 256) * cdiv(n, 128), device.compute_units) <= waves else
          128
        BN: >-
          64 if 2 * squares <= device.compute_units or n <= 64 else
          192 if BM == 128 and k >= 1024 and 1.6 * cdiv(cdiv(m, 128) * cdiv(n, 192), device.compute_units) < waves else 128
        STAGES: 3 if BM == BN == 128 else 4
        AHEAD: int(BN == 192)
        SLICES: >-
          max([s for s in [2, 3, 4, 6, 8] if s * cdiv(m, BM) * cdiv(n, BN) <= device.compute_units and k >= 320 * s] + [1])
      constraints:
        - STAGES * (BM + BN) * 128 <= 226 * 1024
        - BM < 256 or BN + 64 * AHEAD <= 128  # 512 items have 128 registers each
        - BN > 64 or not AHEAD
        - SLICES == 1 or cdiv(m, BM) * cdiv(n, BN) * SLICES <= 4 * device.compute_units
      derived:
        threads: 2 * BM
        tiles: &tiles cdiv(m, BM) * cdiv(n, BN)
        rows: &rows round_up(m, BM) + round_up(n, BN)
        splitters: &splitters 64 if k <= 1024 else 128 if k <= 4096 else 256
        held: &held 4 if k <= 2048 else 8
      defines: &split_defines {LARGE: 1, ALIGNED: &aligned int(k % 4 == 0), SPLITTERS: splitters, HELD: held}
      arrays:
        halves: &halves {shape: [rows, "round_up(k, 32)"], dtype: uint32, scratch: true}
        facts: &facts {shape: [rows, 2], dtype: float32, scratch: true}
        partials: {shape: [tiles * SLICES * BM * BN if SLICES > 1 else 0], dtype: float32, scratch: true}
        counters: {shape: [tiles * SLICES if SLICES > 1 else 0], dtype: uint32, scratch: true, fill: 0}
    rewrite_binary: *to_sm_90a
    launch:
      - &split
        kernel: split
        args: [int32(m), int32(n), int32(k), a, b, halves, facts]
        global: [rows * splitters]
        local: [splitters]
      - kernel: gemm
        args: [int32(m), int32(n), int32(k), a, b, c, halves, facts, partials, counters]
        global: [tiles * threads, SLICES]
        local: [threads, 1]

  mma: &mma
    description: Split into halves, on the matrix units of any NVIDIA GPU since Ampere
    note: *on_halves
    source: sgemm/mma.cl
    requires: [device.compute_capability >= 8.0]
    suits: strong_units and k >= 128 and min(m, n) >= 64 and m * n * k >= 8e8
    tune:
      BM: [128, 64, 256]
      BN: [128, 64]
      STRIPS: [4, 2, 1]
      STAGES: [3, 2, 4]
      BAND: [8, 4, 16]
    defaults:
      BN: 64 if 2 * squares <= device.compute_units or n <= 64 else 128
      STRIPS: 4 if BN == 128 else 2
      STAGES: 3 if BN == 128 else 4
    constraints: ["64 <= BM * BN // (32 * STRIPS) <= 256", "STAGES * (BM + BN) * 64 <= 48 * 1024"]
    derived: {threads: BM * BN // (32 * STRIPS), tiles: *tiles, rows: *rows, splitters: *splitters, held: *held}
    defines: *split_defines
    arrays: {halves: *halves, facts: *facts}
    launch:
      - *split
      - kernel: gemm
        args: [int32(m), int32(n), int32(k), a, b, c, halves, facts]
        global: [tiles * threads]
        local: [threads]

  cpu_dots:
    description: Dot products that read the larger operand once, for thin products on CPUs
    source: sgemm/cpu_dots.cl
    requires: ["device.type == 'cpu'"]
    # `cpu` packs B, which costs little where B is the thin one. A short k does not pay for adding up the vectors.
    suits: >-
      (m <= 96 or n <= 32) and k >= 8 * min(m, n) + 16
      or min(m, n) <= 128 and k >= 4096 and m * n <= 8192 * device.compute_units
    tune:
      VW: [16, 8, 4]
      WIDE: [6, 3, 4, 5, 8]
      THIN: [4, 2, 3, 5, 6]
      KC: [1024, 256, 512, 2048]
      HELD: [512, 128, 256, 1024]
      PREFETCH: [1, 0]
    defaults:
      VW: &native 16 if device.vector_width >= 16 else 8 if device.vector_width >= 8 else 4
      WIDE: 4 if VW < 16 else 6 if min(m, n) > 1 else 8
      THIN: 3 if VW < 16 else 4 if min(m, n) > 1 else 2
      HELD: 512 if VW == 16 else 256
      PREFETCH: int(min(m, n) > 1 and device.platform != 'Oclgrind')  # with one row, it only adds loads
    constraints: ["WIDE * THIN + THIN < 32"]
    derived:
      few: min(m, n)
      # Cores that share the rows each read the thin operand. Those that share k cost a launch, and a C each.
      cuts: >-
        min([[few * k * (device.compute_units // s) + (8 * m * n * s + 100000 if s > 1 else 0)
              + max(0, WIDE * (device.compute_units // s) - max(m, n)) * k, s]
             for s in range(1, device.compute_units + 1) if device.compute_units % s == 0])[1]
      slice: round_up(cdiv(k, cuts), VW)
      slices: cdiv(k, slice)
      block: round_up(cdiv(max(m, n), device.compute_units // cuts), WIDE)
      blocks: cdiv(max(m, n), block)
      depth: min(slice, round_up(cdiv(256 * HELD, few), VW))
      pitch: round_up(depth, 32) + 16 if block >= 8 * WIDE else 0  # an odd number of lines spreads rows over the cache
    defines: {AHEAD: "cdiv(WIDE, cdiv(few, THIN))"}
    arrays:
      packed: {shape: ["max(1, blocks * slices * few * pitch)"], dtype: float32, scratch: true}
      partials: {shape: [slices * m * n if slices > 1 else 1], dtype: float32, scratch: true}
    launch:
      - kernel: gemm
        args: [int32(m), int32(n), int32(k), int32(block), int32(slice), int32(depth), int32(pitch), a, b, c, packed, partials]
        global: [blocks, slices]
        local: [1, 1]
      - kernel: add_slices
        when: slices > 1
        args: [int64(m * n), int64(4096), int32(slices), partials, c]
        global: ["cdiv(m * n, 4096)"]
        local: [1]

  cpu:
    description: Packed, vectorised and multi-threaded, for CPUs
    source: sgemm/cpu.cl
    requires: ["device.type == 'cpu'"]
    tune:
      VW: [16, 8, 4]
      MR: [6, 4, 5, 8, 12]
      NV: [4, 2, 3]
      KC: [512, 128, 256, 384, 768, 1024]
      NC: [256, 64, 128, 192, 384, 512]
      PREFETCH: [1, 0]
    defaults:
      VW: *native
      NV: 4 if VW == 16 else 2  # AVX-512 has 32 registers, AVX2 16
      KC: 512 if VW == 16 else 256  # and the cores that have it, a larger L2 cache
      NC: 256 if VW == 16 else 192
      PREFETCH: int(device.platform != 'Oclgrind')  # which cannot simulate it
    constraints: ["MR * NV + NV < 32"]
    derived:
      # Blocks come in a multiple of the cores. Of such grids, take the one that packs B and reads A least often.
      grid: >-
        min([[3 * rows * n + cols * m, rows, cols]
             for rows in range(1, device.compute_units + 1) if device.compute_units % rows == 0
             for cols in [round_up(cdiv(n, NC), device.compute_units // rows)]])
      block_n: round_up(cdiv(n, grid[2]), VW)
      block_m: round_up(cdiv(m, grid[1]), MR)
      blocks: cdiv(m, block_m) * cdiv(n, block_n)
    arrays:
      packed: {shape: [blocks, KC, "round_up(block_n, NV * VW)"], dtype: float32, scratch: true}
    launch:
      - kernel: gemm
        args: [int32(m), int32(n), int32(k), int32(block_m), int32(block_n), a, b, c, packed]
        global: [blocks]
        local: [1]

  tiled:
    <<: &tiled
      description: Tiles in local memory and blocks in registers, for any GPU
      source: sgemm/tiled.cl
      suits: device.type != 'cpu'
      tune:
        BM: [128, 32, 64, 256]
        BN: [128, 32, 64, 256]
        BK: [8, 16, 32]
        TM: [8, 4, 16]
        TN: [8, 4, 16]
        LANES: [8, 4, 16]
        UNROLLED: [1, 0]
        BAND: [8, 1]
      defaults:
        BM: 128 if 3 * squares > device.compute_units and m > 64 else 32
        BN: 128 if BM == 128 and n > 64 and round_up(squares, 2 * device.compute_units) <= 1.12 * squares else 64
        TM: 8 if BM == 128 else 4
        TN: 16 if BN == 128 and device.compute_capability else TM  # other makers' GPUs have fewer registers
        BK: 8 if BN == 128 and device.local_mem_size < 48 * 1024 else 16
        UNROLLED: int(BM == 32 or BK == 8)
      constraints:
        - 32 <= (BM // TM) * (BN // TN) <= 512
        - TM * TN <= 128
        - LANES <= BN // TN
        - (BM + BN) * BK <= 48 * (BM // TM) * (BN // TN)  # what an item fetches ahead must fit its registers
      derived:
        threads: (BM // TM) * (BN // TN)
      defines: {ALIGNED: *aligned, ALIGNED_C: int(n % 4 == 0)}
    local_memory: 8 * BK * (BM + BN + 8)
    launch:
      - kernel: gemm
        args: &plain [int32(m), int32(n), int32(k), a, b, c]
        global: ["cdiv(m, BM) * cdiv(n, BN) * threads"]
        local: [threads]

  # The same kernels built as CUDA, since OpenCL cannot take the memory of torch or CuPy.
  dots_cuda:
    <<: *dots
    runner: cuda
    launch: &sliced_cuda
      - {kernel: gemm, args: *sliced_args, grid: [tiles, slices], block: [threads]}

  onepass_wgmma_cuda: {<<: *onepass_wgmma, runner: cuda, launch: *sliced_cuda}
  onepass_mma_cuda: {<<: *onepass_mma, runner: cuda, launch: *sliced_cuda}

  wgmma_cuda:
    <<: *wgmma
    runner: cuda
    launch:
      - &split_cuda
        kernel: split
        args: [int32(m), int32(n), int32(k), a, b, halves, facts]
        grid: [rows]
        block: [splitters]
      - kernel: gemm
        args: [int32(m), int32(n), int32(k), a, b, c, halves, facts, partials, counters]
        grid: [tiles, SLICES]
        block: [threads]

  mma_cuda:
    <<: *mma
    runner: cuda
    launch:
      - *split_cuda
      - {kernel: gemm, args: [int32(m), int32(n), int32(k), a, b, c, halves, facts], grid: [tiles], block: [threads]}

  tiled_cuda:
    <<: *tiled
    runner: cuda
    launch:
      - {kernel: gemm, args: *plain, grid: [*tiles], block: [threads]}

  SGEMM_NT_1x1:
    description: One work-item for each element
    source: sgemm/SGEMM_NT_1x1.cl
    tune: &local_sizes {lws_j: [8, 1, 2, 4, 16, 32], lws_i: [8, 1, 2, 4, 16, 32]}
    launch:
      - {kernel: gemm, args: *plain, global: ["round_up(n, lws_j)", "round_up(m, lws_i)"], local: [lws_j, lws_i]}

  SGEMM_NT_4x1:
    description: One work-item for each 4x1 block
    source: sgemm/SGEMM_NT_4x1.cl
    tune: *local_sizes
    launch: &columns_of_4
      - {kernel: gemm, args: *plain, global: ["round_up(n, lws_j)", "round_up(cdiv(m, 4), lws_i)"], local: [lws_j, lws_i]}

  SGEMM_NT_4x1_barrier:
    description: 4x1 blocks, with barriers that keep a work-group in step
    source: sgemm/SGEMM_NT_4x1_barrier.cl
    tune: *local_sizes
    launch: *columns_of_4

  blas:
    description: numpy's BLAS, on the host
    runner: python
    function: reference.py:blas
    baseline: true

plans:
  explore-f:
    variant: [SGEMM_NT_1x1, SGEMM_NT_4x1, SGEMM_NT_4x1_barrier]
    repetitions: 4
    params: {n: [64, 128, 256, 384]}
    cases: [{lws_j: 4, lws_i: 4}, {lws_j: 8, lws_i: 8}, {lws_j: 16, lws_i: 4}]

ck_keys:
  "##characteristics#run#run_time_state#EXECUTION#Gflops/s": gflops
  "##characteristics#run#run_time_state#EXECUTION#lws_j": lws_j
  "##characteristics#run#run_time_state#EXECUTION#lws_i": lws_i
  "##characteristics#run#run_time_state#CL_KERNEL_WORK_GROUP_SIZE": kernel_work_group_size
  "##characteristics#run#run_time_state#RESULTS#max_abs_diff": max_abs_diff
  "##characteristics#run#run_time_state#RESULTS#match": int(status == 'ok')
  "##characteristics#run#run_time_state#METADATA#file": "'reference.py' if variant == 'blas' else variant + '.cl'"
  "##characteristics#run#run_time_state#CMD_LINE_ARGS#matrix_order": n
