"""Inputs for a reduction in which a few elements decide the result.

On uniform data any large part has nearly the same maximum or mean as the whole, so a kernel could leave out the rest.
"""

import math

import numpy as np

from ckrepo_modules.program.data.dtypes import Values

# For each draw: the place of the greatest and of the least element, and how far each stands out. None: in between.
_EXTREMES = [((0, 1.0), (-1, 0.7)), ((-1, 0.9), (0, 1.0)), ((None, 0.8), (None, 0.85))]
MOST_DRAWS = len(_EXTREMES)
_OTHER_PEAKS = 6


def of_one_sign(values: Values, sign: int) -> Values:
    """Random `values` of both signs, moved into the outer half of one side of their range."""
    low, high = float(values.min()), float(values.max())
    far = high if sign > 0 else low
    moved = far * (0.5 + 0.5 * (values.astype(np.float64) - low) / (high - low))
    return np.asarray(moved.clip(low, high), values.dtype)


def sparse_array(values: Values, draw: int, rng: np.random.Generator, *, may_vanish: bool) -> Values:
    """Random `values` pressed together, with peaks that stay within their range.

    If they `may_vanish`, they shrink until all of them add up to less than 1% of a peak, which a sum needs.
    """
    flat = values.reshape(-1).view(values.real.dtype)
    low, high = float(flat.min()), float(flat.max())
    places = rng.integers(1, flat.size - 1, 2 + _OTHER_PEAKS)
    if may_vanish:
        scale = max(2.0 ** -math.ceil(math.log2(256 * flat.size)), 2.0**-10 if flat.dtype == np.float16 else 0)
        centre, sign = 0.0, 1 if high > 0 else -1
        pressed = np.abs(flat) * flat.dtype.type(sign * scale)  # of one sign, since zero is often the edge of a bin
        pressed[places[2:]] = (high if high > 0 else low) * rng.uniform(0.3, 0.5, _OTHER_PEAKS)
        low, high = low * scale / 2 if low > 0 else low, high * scale / 2 if high < 0 else high
    else:
        centre = (low + high) / 2
        pressed = np.clip(flat / 2 + centre / 2, low, high).astype(flat.dtype)
    for (place, share), extreme, between in zip(_EXTREMES[draw - 1], (high, low), places, strict=False):
        peak = centre + share * (extreme - centre)
        pressed[between if place is None else place] = (
            np.clip(round(peak), flat.min(), flat.max()) if flat.dtype.kind in "biu" else peak
        )
    return np.reshape(pressed.view(values.dtype), values.shape)
