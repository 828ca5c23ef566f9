description: The device's limits, in bytes and in operations a second

params:
  megabytes: {default: 256, min: 1, max: 16384}  # what `copy` reads; it must be several times the cache

derived:
  cpu: device.type == 'cpu'
  native: 4 if not cpu else 16 if device.vector_width >= 16 else 8 if device.vector_width >= 8 else 4
  count: min(megabytes, device.max_alloc_size // 2**20) * 2**18

arrays:
  x: {shape: [count], dtype: float32, fill: random}
  y: {shape: [count], dtype: float32, output: true}

reference: reference.py:counted_up
tolerance: {rtol: 0, atol: 0}

variants:
  copy:
    description: Memory bandwidth, read plus written
    source: ceilings/copy.cl
    tune:
      VW: [4, 8, 16]
      WG: [256, 1, 128, 512]
      SHARE: [1, 2, 4, 4096]
      STREAM: [0, 1]
    defaults: {VW: native, WG: 1 if cpu else 256, SHARE: 4096 if cpu else 1, STREAM: int(cpu)}
    constraints: ["(WG == 1) == (SHARE == 4096)"]
    derived: {steps: 0}
    bytes: 8 * count
    launch:
      - {kernel: copy, args: [uint32(count // VW), x, y], global: ["cdiv(count, VW * WG * SHARE) * WG"], local: [WG]}

  fma:
    description: Multiply-adds on registers
    source: ceilings/fma.cl
    tune:
      VW: [4, 8, 16]
      WG: [256, 1, 128]
      CHAINS: [4, 2, 8, 12]
    defaults: {VW: native, WG: 1 if cpu else 256, CHAINS: 12 if cpu else 4}
    constraints: ["WG == 1 or VW * CHAINS <= 64"]
    derived:
      few: &few 3 * 2**15 * min(device.compute_units, 160)  # float32 must count them exactly
      steps: 16384
    arrays:
      x: {shape: [few], dtype: float32, fill: arange}
      y: &sums {shape: [few], dtype: float32, output: true}
    flops: 2 * few * steps
    launch:
      - {kernel: multiply_add, args: [int32(steps), float32(1), x, y], global: [few // (VW * CHAINS)], local: [WG]}

  mma:
    description: Half-precision products with float32 sums, on the matrix units of any NVIDIA GPU since Ampere
    source: ceilings/mma.cl
    requires: [device.compute_capability >= 8.0]
    tune:
      WG: [256, 128]
      CHAINS: [8, 4, 16]
    derived: &on_matrix_units
      few: *few
      steps: 8192
      quarters: 0x34003400  # 0.25 in half precision, twice
    arrays: &small_sums
      # Matrix units drop a product that is far smaller than the sum.
      x: {shape: [few], dtype: int32, min: 0, max: 9999}
      y: *sums
    flops: &products 2 * 16 * few * steps
    launch:
      - kernel: multiply_matrices
        args: &matrix_args [int32(steps), uint32(quarters), x, y]
        global: [few // (4 * CHAINS)]
        local: [WG]

  wgmma:
    description: The same on the matrix units of NVIDIA's Hopper GPUs
    source: ceilings/wgmma.cl
    rewrite_binary: hopper.py:to_sm_90a
    requires: [device.compute_capability == 9.0]
    tune:
      WG: [128, 256]
    derived: *on_matrix_units
    arrays: *small_sums
    flops: *products
    launch:
      - {kernel: multiply_matrices, args: *matrix_args, global: [few // 64], local: [WG]}
