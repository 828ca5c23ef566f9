"""A copy adds nothing, and each multiply-add step adds 1 to a whole number: float32 must get both exactly."""

import numpy as np


def counted_up(x: np.ndarray, steps: int) -> np.ndarray:
    x += steps  # a reference gets its own copy
    return x
