"""The unlikely value that outputs hold before a check, so that an element that is never written shows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ckrepo_modules.program.data.dtypes import Values, kind_of

Poison = Callable[[np.dtype[Any]], int]  # the byte that fills an array of that type


def poison_byte(dtype: np.dtype[Any]) -> int:
    """All ones is NaN in every floating type; among integers it is -1, which is too often right."""
    return 0xFF if kind_of(dtype) in "fc" else 0xA5


# A maximum, a minimum or an `and` with an output's old content ignores some values, but none ignores all of these.
OTHER_FILLS: tuple[Poison, ...] = (lambda dtype: 0x5A, lambda dtype: 0, poison_byte)


def poison_word(dtype: np.dtype[Any], size: int) -> int:
    return int.from_bytes([poison_byte(dtype)] * size)


def holds_poison(values: Values) -> bool:
    words = values.reshape(-1).view(f"u{min(values.itemsize, 8)}")
    return bool((words == poison_word(values.dtype, words.itemsize)).any())
