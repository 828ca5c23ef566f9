"""The macros of a job's builds. Launches with the same `defines` share one build."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ckrepo.words import Switch
from ckrepo_modules.common.expressions import UnknownNameError
from ckrepo_modules.program.description.spelling import for_compilers
from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.opencl.settings import Launch, Settings

Macros = tuple[tuple[str, str], ...]


def macros_of(job: Job, launch: Launch | None = None) -> Macros:
    own: Settings = job.variant.settings
    formulas: Mapping[str, Any] = own.defines | (launch.defines if launch else {})
    values = {name: job.names[name] for name in job.tuning}
    values |= {name: job.value(formula) for name, formula in formulas.items()}
    return tuple((name, _spelled(value, own.source.text)) for name, value in values.items())


def _spelled(value: Any, source: str) -> str:
    """To `#if`, an unknown word is 0, even if it is ON. So a switch is a number unless the source defines its word."""
    if isinstance(value, Switch) and re.search(rf"(#\s*define\s+|\benum\b[^;]*\b){value}\b", source):
        return str(value)
    return str(int(value) if isinstance(value, bool | Switch) else for_compilers(value))


def builds_of(job: Job) -> dict[Macros, list[Launch]]:
    """The launches of each build, apart from those that are known not to run."""
    launches: list[Launch] = job.variant.settings.launches
    if not any(launch.defines for launch in launches):
        return {macros_of(job): launches}
    builds: dict[Macros, list[Launch]] = {}
    for launch in launches:
        with suppress(UnknownNameError):  # it names an array, which only the worker has
            if not job.value(launch.when):
                continue
        builds.setdefault(macros_of(job, launch), []).append(launch)
    return builds
