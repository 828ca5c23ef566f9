"""Other values for a job's random inputs, on which it is checked too; and whether its reference can tell them apart."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from ckrepo import CkError, timer
from ckrepo_modules.common.user_code import wanted_names
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.comparison import run_check
from ckrepo_modules.program.data.dtypes import Values, kind_of
from ckrepo_modules.program.data.elements import would_pass
from ckrepo_modules.program.data.expected import Expected, expected_outputs, holds_whole_numbers
from ckrepo_modules.program.data.poison import Poison, poison_byte
from ckrepo_modules.program.data.sparse_inputs import MOST_DRAWS, of_one_sign, sparse_array
from ckrepo_modules.program.description.schema import is_array_file

ONE_SIGN = -1  # the number of that draw
_REDUCTION = 8  # input elements for each one of the output
_FEW_OUTPUTS = 16
_MOST_PLAIN_DRAWS = 12  # a small output can be the same by chance
_PRINTED = ("stdout", "stderr", "directory")
_ADVICE = "if that is meant, add 'trivial_reference: true'"


def plain_draws(data: JobData) -> Iterator[JobData]:
    """Fresh random inputs of the same shapes, if the job has any."""
    for draw in range(MOST_DRAWS + 1, MOST_DRAWS + 1 + _MOST_PLAIN_DRAWS):
        if not changed_inputs(data, other := JobData(data.job, data.store, draw)):
            return
        yield other


def changed_inputs(data: JobData, other: JobData) -> list[str]:
    return [
        name for name, array in data.job.variant.arrays.items() if array.has_data and other.key(name) != data.key(name)
    ]


def checking_draws(data: JobData, *, plain: bool = True) -> tuple[list[JobData], str] | None:
    """The draws whose results can be judged, and the reason if the reference verifies nothing.

    None if it takes a `plain` draw to tell, and that is not wanted.
    """
    spec, expected = data.job.program.spec, expected_outputs(data)
    if not expected:
        return _draws_for_check(data, spec.check) if spec.check else ([], "")
    if not spec.trivial_reference and (reason := _why_void(data, expected)):
        return [], f"{reason}; {_ADVICE}"
    if is_array_file(spec.reference or ""):
        return [], ""
    draws = [other for other in _sparse_draws(data, expected) if _can_judge(other)]
    tried = bool(draws)
    if any(_differs(expected, other) for other in draws):
        return draws, ""
    if not plain:
        return None
    for other in plain_draws(data):
        if not _can_judge(other):
            break
        if _differs(expected, other):
            return [other], ""
        tried = True
        if sum(one.values.size for one in expected.values()) > _FEW_OUTPUTS:
            break
    if tried and not spec.trivial_reference:
        return [], f"the reference does not change, beyond the tolerance, when the inputs do; {_ADVICE}"
    return [], ""


def _draws_for_check(data: JobData, check: str) -> tuple[list[JobData], str]:
    results = [*data.outputs, *_PRINTED]
    taken = set(wanted_names(data.function(check), dict.fromkeys([*data, *results])))
    if data.outputs and taken.isdisjoint(results):
        return [], f"the check has no output among its arguments, so it checks nothing; add {data.outputs[0]} to them"
    if data.outputs and taken.isdisjoint(_PRINTED) and not data.job.program.spec.trivial_reference:
        key = "passes anything", check, *data.code_key(shared=True), *map(data.layout, data.outputs)
        if data.store.get_or_make(key, partial(_passes_anything, data, check)):
            return [], f"the check accepts unwritten output, zeros and random bytes alike; {_ADVICE}"
    return [other for other in islice(plain_draws(data), 1) if taken & set(changed_inputs(data, other))], ""


def _passes_anything(data: JobData, check: str) -> bool:
    def junk(name: str, fill: Poison | None) -> Values:
        shape, dtype = data.layout(name)
        size = math.prod(shape) * dtype.itemsize
        content = np.full(size, fill(dtype), np.uint8) if fill else data.rng(name).integers(0, 0x50, size, np.uint8)
        return content.view(dtype).reshape(shape)

    try:
        with timer("verify"), np.errstate(all="ignore"):
            for fill in (poison_byte, lambda dtype: 0, None):
                run_check(data, check, {name: junk(name, fill) for name in data.outputs})
    except PointFailure:
        return False
    return True


def _why_void(data: JobData, expected: dict[str, Expected]) -> str:
    """Each output must be able to fail, or a variant could skip the work for it. One that is wholly masked need not."""
    void = [name for name, one in expected.items() if _is_void(data, name, one)]
    if len(void) == len(expected):
        return "the reference holds no finite number to compare with"
    for name, one in expected.items():
        if one.values.size <= _FEW_OUTPUTS or (one.mask is not None and one.mask.all()):
            continue  # a flag or a residual may rightly be infinite, or nearly zero
        if name in void:
            return f"the reference holds no finite number to compare {name} with"
        if name in data.restored:
            if would_pass(data[name], one) and not np.array_equal(data[name], one.values, equal_nan=True):
                return f"{name} changes by less than the tolerance, so a variant that does nothing would pass"
        elif len(expected) > 1 and would_pass(np.zeros(one.values.shape), one) and one.values.any():
            return f"the tolerance is so wide that zeros would pass for {name}"
    return ""


def _is_void(data: JobData, name: str, expected: Expected) -> bool:
    values, dtype = expected.values.reshape(-1), data.layout(name)[1]
    with np.errstate(over="ignore"):
        for part in (slice(256), slice(None)):  # the start nearly always tells
            rounded = values[part].astype(dtype) if kind_of(dtype) == values.dtype.kind else values[part]
            if (np.isfinite(rounded) & (True if expected.mask is None else ~expected.mask.reshape(-1)[part])).any():
                return False
    return bool(values.size)


def _sparse_draws(data: JobData, expected: dict[str, Expected]) -> list[JobData]:
    outputs = sum(one.values.size for one in expected.values())
    arrays = data.job.variant.arrays
    reduced = [
        name
        for name in data.job.program.arrays
        if arrays[name].is_random and math.prod(data.job.shape(name) or ()) >= _REDUCTION * max(outputs, 1)
    ]
    # Counts and indices would jump if many values came to lie at one bin's edge, or were tied.
    are_counts = bool(reduced) and any(map(holds_whole_numbers, expected.values()))

    def make(name: str, draw: int) -> Values:
        low, high = data.range_of(name)
        may_vanish = low <= 0 <= high and kind_of(data[name].dtype) in "fc" and not are_counts
        return sparse_array(data[name], draw, data.rng("peaks", draw), may_vanish=may_vanish)

    draws = range(1, 1 + (MOST_DRAWS if outputs <= _FEW_OUTPUTS else 2)) if reduced else ()
    sparse = [{name: partial(make, name, draw) for name in reduced} for draw in draws]
    others = [JobData(data.job, data.store, draw, makers) for draw, makers in zip(draws, sparse, strict=True)]
    return [*others, *_of_other_sign(data, reduced)]


def _of_other_sign(data: JobData, reduced: list[str]) -> Iterator[JobData]:
    """A draw for a result that picks elements of one sign, as a maximum does. A long sum might not survive it."""
    for name in reduced:
        if (sign := _sign_of_picked(data, name)) and data[name].min() < 0 < data[name].max():
            other = JobData(data.job, data.store, ONE_SIGN, {name: partial(of_one_sign, data[name], -sign)})
            if _can_judge(other) and _sign_of_picked(other, name):  # else the first was by chance
                yield other
                return


def _sign_of_picked(data: JobData, name: str) -> int:
    """1 or -1 if an output starts with elements of this input that all have that sign, and else 0."""
    values, expected = data[name], expected_outputs(data).values()

    def find() -> int:
        for one in expected if kind_of(values.dtype) in "fi" else ():
            start = one.values.reshape(-1)[:_FEW_OUTPUTS]
            if start.size and start.dtype.kind in "fi" and abs((signs := np.sign(start)).sum()) == start.size:
                with np.errstate(all="ignore"):
                    own = start.astype(values.dtype)
                if (own == start).all() and (values == own[0]).any():
                    return int(signs[0])
        return 0

    return data.store.get_or_make(("picked", data.key(name), *expected), find)


def _can_judge(other: JobData) -> bool:
    """A generator or a reference may refuse other values, and a generator may give another shape."""
    with suppress(CkError):
        return bool(expected_outputs(other))
    return False


def _differs(expected: dict[str, Expected], other: JobData) -> bool:
    """Whether the right result of the timed inputs would be wrong for the other draw."""
    theirs = expected_outputs(other)
    return any(
        one.values.shape != theirs[name].values.shape or not would_pass(one.values, theirs[name])
        for name, one in expected.items()
    )
