"""What a CUDA variant's keys come to for one job."""

from contextlib import suppress

from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.cuda.settings import Launch, Settings
from ckrepo_modules.runners.kernels.keys import define_macros, instantiated
from ckrepo_modules.runners.kernels.options import fill_in

RESOURCE_METRICS = ("registers", "spill_bytes", "shared_bytes", "occupancy")


def launches_of(job: Job) -> list[Launch]:
    """All but those that are known not to run."""
    launches = []
    for launch in job.variant.settings.launches:
        with suppress(UnknownNameError):  # it names an array, which only the worker has
            if not job.value(launch.when):
                continue
        launches.append(launch)
    return launches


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
