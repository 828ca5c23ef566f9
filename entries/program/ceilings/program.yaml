description: The device's limits, in bytes and in float32 operations a second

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
      few: 3 * 2**15 * min(device.compute_units, 160)  # float32 must count them exactly
      steps: 16384
    arrays:
      x: {shape: [few], dtype: float32, fill: arange}
      y: {shape: [few], dtype: float32, output: true}
    flops: 2 * few * steps
    launch:
      - {kernel: multiply_add, args: [int32(steps), float32(1), x, y], global: [few // (VW * CHAINS)], local: [WG]}
