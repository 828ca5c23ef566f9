"""The macros of a job's builds. Launches with the same `defines` share one build."""

from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.kernels.keys import define_macros
from ckrepo_modules.runners.kernels.settings import launches_of
from ckrepo_modules.runners.opencl.settings import Launch, Settings

Macros = tuple[tuple[str, str], ...]


def macros_of(job: Job, launch: Launch | None = None) -> Macros:
    own: Settings = job.variant.settings
    return define_macros(job, own.defines | (launch.defines if launch else {}), own.source.text)


def builds_of(job: Job) -> dict[Macros, list[Launch]]:
    """The launches of each build, apart from those that are known not to run."""
    launches: list[Launch] = job.variant.settings.launches
    if not any(launch.defines for launch in launches):
        return {macros_of(job): launches}
    builds: dict[Macros, list[Launch]] = {}
    for launch in launches_of(job):
        builds.setdefault(macros_of(job, launch), []).append(launch)
    return builds
