"""What can be known of a job without building it: whether it is valid, and whether the device can hold it."""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from ckrepo import CkError
from ckrepo_modules.common.expressions import UnknownNameError, evaluate, parse_expression
from ckrepo_modules.device.description import Device
from ckrepo_modules.program.description.model import Job, Variant
from ckrepo_modules.program.description.schema import item_size
from ckrepo_modules.program.runner import backend_of, find_runner, runner_of, runs_on_host

_FLOAT64_BYTES = 8


def can_ever_run(variant: Variant, device: Device) -> bool:
    """False if a condition on the device alone rules the variant out."""
    on_device = [rule for rule in variant.requires if parse_expression(str(rule)).names <= {"device"}]
    reaches = device.serves(find_runner(variant.runner).backend_on(device))
    return reaches and all(evaluate(rule, {"device": device.facts}) for rule in on_device)


def suits(job: Job) -> bool:
    """Whether the job's variant is one to choose, or to tune, without being asked."""
    variant = job.variant
    return not variant.baseline and all(map(job.value, variant.requires)) and bool(job.value(variant.suits))


@lru_cache(maxsize=1 << 14)  # each step from the plan to the point asks
def skip_reason(job: Job) -> str | None:
    if not job.device.serves(backend := backend_of(job)):
        return f"it needs a device of the backend {backend}"
    for rule in job.variant.requires:
        if not job.value(rule):
            return f"it requires {rule}"
    if job.broken_constraint is not None:
        return f"the constraint {job.broken_constraint} does not hold"
    return memory_objection(job, job.variant.arrays) or runner_of(job).objection(job)


def check_sizes(job: Job) -> None:
    """Refuse a problem that gives one of the program's arrays no elements."""
    for name, array in job.program.arrays.items():
        for side in () if array.dataset else array.shape or ():
            with suppress(UnknownNameError):  # it names another variant's tunable
                if (size := job.size(side)) < 1:
                    raise CkError(f"{side} must be at least 1, not {size}: it is a dimension of the array {name}")


def memory_objection(job: Job, arrays: Iterable[str]) -> str | None:
    on_device = on_host = 0
    facts = job.device.facts
    has_own_memory = not runs_on_host(job)
    for name in arrays:
        count = 0
        with suppress(UnknownNameError):  # it follows the length of an array that only the worker has
            count = math.prod(job.shape(name) or (0,))
        size = count * item_size(job.dtype(name) or "float32")
        if has_own_memory and size > facts["max_alloc_size"]:
            return f"array {name} needs {_gib(size)}, but the device's memory allows {_gib(facts['max_alloc_size'])}"
        on_device += size
        array = job.variant.arrays[name]
        if not array.scratch:
            widened = name in job.program.arrays and job.program.spec.reference
            on_host += size + (count * _FLOAT64_BYTES if widened else 0)
    if has_own_memory and on_device > facts["global_mem_size"]:
        return f"the arrays need {_gib(on_device)}, but the device has {_gib(facts['global_mem_size'])} of memory"
    on_host += on_device if job.device.type == "cpu" else 0
    if on_host > (host_memory := job.device.host["memory"]):
        return f"the arrays and their reference need {_gib(on_host)}, but the host has {_gib(host_memory)} of memory"
    return None


def _gib(size: int) -> str:
    return f"{min(size, 2**200) / 2**30:.4g} GiB"
