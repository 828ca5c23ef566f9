"""What a CUDA variant's keys come to for one job."""

from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.cuda.settings import Launch, Settings
from ckrepo_modules.runners.kernels.keys import define_macros, instantiated
from ckrepo_modules.runners.kernels.options import fill_in
from ckrepo_modules.runners.kernels.settings import launches_of

RESOURCE_METRICS = ("registers", "spill_bytes", "shared_bytes", "occupancy")


def shared_memory_objection(job: Job, size: int) -> str | None:
    most = job.device.facts["max_shared_memory"]
    return f"{size:,} bytes of shared memory are beyond the device's limit of {most:,}" if size > most else None


def kernel_name(job: Job, launch: Launch) -> str:
    return instantiated(job, launch.kernel)


def names_of(job: Job) -> list[str]:
    """What the build must instantiate, and tell the mangled names of."""
    kernels = (kernel_name(job, launch) for launch in launches_of(job))
    return list(dict.fromkeys([*kernels, *(f"&{symbol}" for symbol in job.variant.settings.constants)]))


def macros_of(job: Job) -> tuple[tuple[str, str], ...]:
    own: Settings = job.variant.settings
    return define_macros(job, own.defines, own.source.text, without=own.template_names)


def options_of(job: Job) -> list[str]:
    options = fill_in(job.variant.settings.options, job.names)
    has_own = any(option.startswith(("-arch", "--gpu-architecture")) for option in options)
    return options if has_own else [f"-arch={job.device.facts['architecture']}", *options]
