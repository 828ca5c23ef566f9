"""Draws random arrays."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckrepo import CkError
from ckrepo_modules.device.description import usable_cores
from ckrepo_modules.program.data.dtypes import float_info, kind_of

_DRAWN_AT_ONCE = 1 << 20  # each block has its own random stream, so threads do not change the values


def random_range(
    name: str, fill: Any, dtype: np.dtype[Any], low: float | None, high: float | None
) -> tuple[float, float]:
    """Narrow integers are pixels or samples, whose every value must work. Wide ones get added up, and stay small."""
    if kind_of(dtype) in "fc":
        least, most = -float(float_info(dtype).max) / 2, float(float_info(dtype).max) / 2
        usual = -1.0, 1.0
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        usual = (least, most) if dtype.itemsize <= 2 else (0, 99)
        usual = (1, usual[1]) if fill == "positive" else usual
    if (high is None and low is not None and low >= usual[1]) or (
        low is None and high is not None and high <= usual[0]
    ):
        raise CkError(
            f"array {name!r} needs both 'min' and 'max', as its range is otherwise {usual[0]:g}..{usual[1]:g}"
        )
    low, high = usual[0] if low is None else low, usual[1] if high is None else high
    if kind_of(dtype) not in "fc" and math.isfinite(low + high):
        low, high = math.ceil(low), math.floor(high)
    if not least <= low <= high <= most:
        raise CkError(f"array {name!r} cannot hold {dtype} values from {low:g} to {high:g}; check its 'min' and 'max'")
    return low, high


def random_array(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    fill: str,
    span: tuple[float, float],
    rng_at: Callable[[int], np.random.Generator],
) -> NDArray[Any]:
    values = np.empty(shape, dtype)
    flat = values.reshape(-1).view(values.real.dtype)

    def draw(start: int) -> None:
        block = flat[start : start + _DRAWN_AT_ONCE]
        block[:] = _draw(rng_at(start), fill, block, *span)

    if flat.size <= _DRAWN_AT_ONCE:
        draw(0)
    else:
        with ThreadPoolExecutor(usable_cores()) as threads:
            list(threads.map(draw, range(0, flat.size, _DRAWN_AT_ONCE)))
    return values


def _draw(rng: np.random.Generator, fill: str, block: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    if kind_of(block.dtype) != "f":
        whole: NDArray[Any] = rng.integers(int(low), int(high), block.size, block.dtype, endpoint=True)
        return whole
    precision: Any = np.float64 if block.dtype == np.float64 else np.float32
    if fill == "normal":
        return rng.standard_normal(block.size, precision)
    unit: NDArray[Any] = rng.random(block.size, precision)
    if fill == "positive":
        return np.asarray(1 - unit)
    unit *= high - low
    unit += low
    return unit
