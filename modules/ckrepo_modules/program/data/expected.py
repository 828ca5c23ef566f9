"""What a job's outputs should be, and how closely: computed once for each problem."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo.errors import suggest
from ckrepo_modules.common.array_cache import cached_arrays
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.common.user_code import call_guarded, wanted_names
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.dtypes import Values, float_info, kind_of
from ckrepo_modules.program.data.given_values import fits_shape
from ckrepo_modules.program.data.libraries import as_array, find_library
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.schema import VARIANT_PREFIX, Tolerance, is_array_file
from ckrepo_modules.program.runner import runner_of

DEFAULT_RTOL = {"bfloat16": 3e-2, "float16": 1e-2, "float32": 5e-5, "float64": 1e-12}
_TYPICAL_SIZE_FROM = 1 << 14  # elements, evenly spread
_FEW_VALUES = 16
_TRIALS = 7
_LENIENCE = 4
_SPARSE_RTOL = 0.01
_MASK = " mask"  # after an output's name


@dataclass(frozen=True, eq=False)
class Expected:
    """An element passes if its error is at most `atol + rtol * |value|`. `atol` can differ by element."""

    values: Values
    rtol: float
    atol: float | Values
    mask: Values | None = None  # true of the elements that the reference leaves unchecked


def allowing_for_another_draw(expected: Expected, *, is_sparse: bool) -> Expected:
    """The other draws look for gross errors, and must not fail rounding that has passed on the timed one."""
    rtol, atol, mask = _LENIENCE * expected.rtol, _LENIENCE * expected.atol, expected.mask
    if is_sparse and not holds_whole_numbers(expected):  # only the peaks count; a logarithm may not survive the rest
        finite = np.isfinite(expected.values)
        rtol = max(rtol, _SPARSE_RTOL)
        atol = atol + _SPARSE_RTOL * float(np.abs(expected.values[finite]).max(initial=0))
        mask = ~finite if mask is None else mask | ~finite
    return Expected(expected.values, rtol, atol, mask)


def holds_whole_numbers(expected: Expected) -> bool:
    values = expected.values
    return values.dtype.kind in "biu" or bool(values.size > 1 and (values == values.round()).all())


def expected_outputs(data: JobData) -> dict[str, Expected]:
    """Empty for a program with no reference."""
    reference, tolerance = data.job.program.spec.reference, data.job.program.spec.tolerance
    if not reference:
        return {}
    layouts = [(name, *data.layout(name)) for name in data.outputs]
    key, found = _reference_values(data, reference, layouts)
    values, masks = (
        {name: found[name] for name in data.outputs},
        {name: found.get(name + _MASK) for name in data.outputs},
    )
    if isinstance(tolerance, str):
        bounds_key, bounds = _computed(data, tolerance, "tolerance", [key], {"expected": values})
        return data.store.get_or_make(
            ("expected", bounds_key),
            lambda: {name: Expected(values[name], 0.0, bounds[name], masks[name]) for name in values},
        )
    stated = tolerance or Tolerance()
    rtol, atol = (None if formula is None else data.job.amount(formula) for formula in (stated.rtol, stated.atol))
    if not all(0 <= bound < math.inf for bound in (rtol or 0, atol or 0)):
        raise CkError("the tolerance's rtol and atol must be finite, and 0 or more")
    return data.store.get_or_make(
        ("expected", key, rtol, atol),
        lambda: {
            name: replace(_with_defaults(values[name], dtype, rtol, atol), mask=masks[name])
            for name, _, dtype in layouts
        },
    )


def _with_defaults(values: Values, dtype: np.dtype[Any], rtol: float | None, atol: float | None) -> Expected:
    if rtol is None:
        rtol = DEFAULT_RTOL[float_info(dtype).dtype.name] if kind_of(dtype) in "fc" else 0.0
    if atol is None:  # a result near zero comes from larger terms that cancel, and has their error
        sizes = np.abs(values.reshape(-1)[:: values.size // _TYPICAL_SIZE_FROM | 1].astype(np.complex128))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        atol = rtol * float(np.median(sizes)) if sizes.size else 0.0
        atol += float(float_info(dtype).smallest_subnormal) if kind_of(dtype) in "fc" and rtol else 0.0
    return Expected(values, rtol, atol)


def allowing_for_cancellation(data: JobData, name: str, expected: Expected) -> Expected | None:
    """A wider default `atol` for an output, such as one sum, that has too few values to show their typical size.

    It is how far the reference moves when each input moves by up to `rtol`, but no further than an input does:
    a chaotic reference must not let everything pass.
    """
    reference, tolerance = data.job.program.spec.reference, data.job.program.spec.tolerance or Tolerance()
    is_default = isinstance(tolerance, Tolerance) and tolerance.atol is None and expected.rtol
    if not is_default or expected.values.size > _FEW_VALUES or reference not in data.job.program.functions:
        return None
    function = data.function(reference)

    names = _shared_arguments(data, function, ())
    inexact = [key for key in names if isinstance(data[key], np.ndarray) and kind_of(data[key].dtype) in "fc"]

    def moved(trial: int) -> Values:
        given = {key: data[key] for key in names}
        for key in inexact:
            factors = data.rng("moved", key, trial).uniform(1 - expected.rtol, 1 + expected.rtol, given[key].shape)
            given[key] = np.asarray(_in_float64(given[key]) * factors)
        return by_output(data, _call_widened(data, function, given), "the reference", widen=True)[name]

    def widen() -> Expected | None:
        with timer("tolerance"), suppress(CkError):  # a reference may insist on, say, a symmetric input
            moves = np.median([np.abs(moved(trial) - expected.values) for trial in range(_TRIALS)], axis=0)
            most = expected.rtol * max(np.sqrt(np.square(np.abs(_in_float64(data[key]))).sum()) for key in inexact)
            allowed = np.nan_to_num(np.minimum(moves, most), posinf=0)
            return replace(expected, atol=np.maximum(expected.atol, allowed))
        return None

    return data.store.get_or_make(("cancellation", expected), widen) if inexact else None


def _shared_arguments(data: JobData, function: Callable[..., Any], extra: Iterable[str]) -> list[str]:
    own_arrays = data.job.variant.arrays.keys() - data.job.program.arrays.keys()
    return wanted_names(function, dict.fromkeys(name for name in (*data, *extra) if name not in own_arrays))


def _reference_values(data: JobData, reference: str, layouts: object) -> tuple[str, dict[str, Values]]:
    if reference.startswith(VARIANT_PREFIX):
        return _from_variant(data, reference.removeprefix(VARIANT_PREFIX), layouts)
    if not is_array_file(reference):
        return _computed(data, reference, "reference", layouts, {})
    key = digest_of(reference, data.code_key(shared=True), layouts)

    def read() -> dict[str, Values]:
        arrays = data.read_file(reference)
        return by_output(data, arrays.get("", arrays), reference, widen=True)

    return key, data.store.get_or_make(key, read)


def _computed(
    data: JobData, reference: str, role: str, depends_on: object, extra: Mapping[str, Any]
) -> tuple[str, dict[str, Values]]:
    function = data.function(reference)
    names = _shared_arguments(data, function, extra)
    arguments = {name: data.key(name) for name in names if name not in extra}
    key = digest_of(reference, data.code_key(shared=True), arguments, depends_on, data.job.program.spec.library)

    def compute() -> dict[str, Values]:
        result = _call_widened(data, function, {name: extra[name] if name in extra else data[name] for name in names})
        return by_output(data, result, f"the {role}", widen=True, broadcast=role == "tolerance")

    def load() -> dict[str, Values]:
        with timer(role):
            return cached_arrays(key, compute)

    return key, data.store.get_or_make(key, load)


def _from_variant(data: JobData, name: str, layouts: object) -> tuple[str, dict[str, Values]]:
    job = data.job
    variant = job.program.variants[name]
    # Where the shared arrays depend on a tunable, such as their type, the reference takes the job's value of it.
    formulas = [
        formula
        for array in job.program.arrays.values()
        for formula in (*(array.shape or ()), array.dtype, array.min, array.max)
    ]
    used = {name for formula in formulas if isinstance(formula, str) for name in parse_expression(formula).names}
    shared = {key: value for key, value in job.tuning.items() if key in used}
    judge = default_job(job.program, variant, job.problem, job.device, shared)
    key = digest_of(name, variant.source_hash, judge.params, job.problem.key, layouts, data.draw)

    def run() -> dict[str, Values]:
        try:
            with timer("reference"):
                outputs = runner_of(judge).start(judge, JobData(judge, data.store, data.draw, data.sparse)).outputs()
        except PointFailure as failure:
            raise CkError(f"the reference variant {name!r} failed: {failure}") from failure
        values = by_output(data, outputs, f"variant {name!r}", widen=True)
        if any(np.isnan(array).any() for array in values.values()):
            raise CkError(f"the reference variant {name!r} gives NaN, or leaves elements unwritten")
        return values

    return key, data.store.get_or_make(key, run)


def by_output(
    data: JobData, result: Any, source: str, *, widen: bool = False, broadcast: bool = False
) -> dict[str, Values]:
    """A function's result as one array for each output, of that output's shape."""
    if result is None or (not isinstance(result, Mapping) and len(data.outputs) > 1):
        raise CkError(f"{source} must return a dict with the outputs {', '.join(data.outputs)}")
    given = result if isinstance(result, Mapping) else {data.outputs[0]: result}
    arrays = {}
    for name in data.outputs:
        if name not in given:
            raise CkError(f"{source} gives no output {name!r}{suggest(name, map(str, given))}")
        values, shape = as_array(given[name]), data.layout(name)[0]
        if kind_of(values.dtype) not in "biufc":
            raise CkError(f"{source} must give numbers for {name!r}, not {type(given[name]).__name__}")
        if broadcast and values.size == 1:
            values = np.broadcast_to(values.reshape(()), shape)
        if not fits_shape(values, shape):
            raise CkError(
                f"{source} gives {name!r} the shape {list(values.shape)}, but it is declared as {list(shape)}"
            )
        arrays[name] = np.ascontiguousarray(_in_float64(values) if widen else values).reshape(shape)
        if (
            widen and not broadcast and np.ndim(mask := np.asarray(getattr(given[name], "_mask", False))) and mask.any()
        ):  # numpy.ma's
            arrays[name + _MASK] = np.ascontiguousarray(mask).reshape(shape)
            arrays[name] = np.where(arrays[name + _MASK], 0, arrays[name])
    return arrays


def _in_float64(values: Values) -> Values:
    return values.astype(
        {"f": np.float64, "c": np.complex128}.get(kind_of(values.dtype), values.dtype), order="C", copy=False
    )


def _call_widened(data: JobData, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The function gets float64 copies of the arrays, which it is free to change, in the program's library."""
    name = data.job.program.spec.library
    library = find_library(name, data.job.device.backends.get("cuda")) if name else None

    def widened(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if library:
            return library.widened(value)
        return value.copy() if (wide := _in_float64(value)) is value else wide

    @wraps(function)
    def call() -> Any:
        given = {key: widened(value) for key, value in arguments.items()}
        if library and isinstance(expected := given.get("expected"), dict):
            given["expected"] = {key: widened(value) for key, value in expected.items()}
        return function(**given)

    with library.in_use(wide=True) if library else nullcontext():
        return call_guarded(call, {})
