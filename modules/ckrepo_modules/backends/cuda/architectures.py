"""The limits of NVIDIA's architectures, from the CUDA programming guide's table of compute capabilities."""

from typing import Any, NamedTuple

_WARP = 32
_REGISTERS, _REGISTER_UNIT = 65536, 256  # of a multiprocessor; of a warp's allocation
_SCHEDULERS = 4  # each has a quarter of the registers
STATIC_SHARED_BYTES = 48 << 10


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kb: int
    reserved_kb: int = 1  # of shared memory, for each block


_MULTIPROCESSORS = {
    7.0: Multiprocessor(64, 32, 96, 0),
    7.5: Multiprocessor(32, 16, 64, 0),
    8.0: Multiprocessor(64, 32, 164),
    8.6: Multiprocessor(48, 16, 100),
    8.7: Multiprocessor(48, 16, 164),
    8.9: Multiprocessor(48, 24, 100),
    9.0: Multiprocessor(64, 32, 228),
    11.0: Multiprocessor(48, 24, 228),
    12.0: Multiprocessor(48, 24, 100),
}


def _multiprocessor(capability: float) -> Multiprocessor:
    """That of the nearest architecture before it."""
    return _MULTIPROCESSORS[max((known for known in _MULTIPROCESSORS if known <= capability), default=7.0)]


def facts_of(capability: float) -> dict[str, Any]:
    limits = _multiprocessor(capability)
    return {
        "vendor": "NVIDIA Corporation",
        "compute_capability": capability,
        # Code that is built for one GPU may as well use the instructions that only its architecture has.
        "architecture": f"sm_{round(capability * 10)}{'a' * (capability >= 9)}",
        "max_work_group_size": 1024,
        "max_work_item_sizes": [1024, 1024, 64],
        "local_mem_size": STATIC_SHARED_BYTES,
        "max_shared_memory": (limits.shared_kb - limits.reserved_kb) << 10,
    }


def occupancy(capability: float, threads: int, registers: int, shared_bytes: int) -> float:
    """The share of a multiprocessor's warps that a kernel with blocks of that many threads can keep in flight."""
    limits, warps = _multiprocessor(capability), -(-threads // _WARP)
    for_a_warp = -(-max(registers, 1) * _WARP // _REGISTER_UNIT) * _REGISTER_UNIT
    by_registers = _REGISTERS // _SCHEDULERS // for_a_warp * _SCHEDULERS // warps
    by_shared = (limits.shared_kb << 10) // max(1, -(-shared_bytes // 128) * 128 + (limits.reserved_kb << 10))
    return min(limits.blocks, limits.warps // warps, by_registers, by_shared) * warps / limits.warps
