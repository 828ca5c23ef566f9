"""Rates that no device can reach. A job that reports one has not done the work that its program declares."""

from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.description.schema import item_size
from ckrepo_modules.program.runner import runs_on_gpu, runs_on_host

# For one compute unit: several times what the best hardware does, with its matrix units and from its nearest cache.
_GFLOPS_OF_A_CORE, _GFLOPS_OF_A_GPU_UNIT, _GBPS = 2_000, 100_000, 2_000
_NARROW_TYPES = 8  # times that, for elements of one or two bytes
_FEWEST_GPU_UNITS = 64  # a driver may count whole slices
_CLOCK_STEP_MS = 1e-3


def impossible_rate(job: Job, time_ms: float) -> str | None:
    if runs_on_gpu(job):
        units, gflops = max(job.device.facts["compute_units"], _FEWEST_GPU_UNITS), _GFLOPS_OF_A_GPU_UNIT
    else:
        units = job.device.host["cores"] if runs_on_host(job) else job.device.facts["compute_units"]
        is_narrow = any(item_size(job.dtype(name) or "float32") <= 2 for name in job.variant.arrays)
        gflops = _GFLOPS_OF_A_CORE * (_NARROW_TYPES if is_narrow else 1)
    for key, unit, most in (("flops", "GFLOP/s", gflops), ("bytes", "GB/s", _GBPS)):
        if (work := getattr(job.variant, key)) is not None:
            rate = job.amount(work) / 1e6 / max(time_ms, _CLOCK_STEP_MS)
            if rate > most * units:
                return (
                    f"{rate:,.0f} {unit} is far beyond what the device can do: "
                    f"the work happens outside the timed region, or '{key}' is too large"
                )
    return None
