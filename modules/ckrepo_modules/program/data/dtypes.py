"""Element types, including bfloat16, which numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckrepo_modules.program.description.schema import BFLOAT16

Values = NDArray[Any]


def as_bytes(values: Values) -> Values:
    """A flat view of a contiguous array."""
    return values.reshape(-1).view(np.uint8)


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, except that bfloat16 is a float."""
    return "f" if dtype.kind == "V" and dtype.name == BFLOAT16 else dtype.kind


def float_info(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "V":
        import ml_dtypes

        return ml_dtypes.finfo(dtype)
    return np.finfo(dtype)


def with_saved_type(values: Values) -> Values:
    """A .npy file cannot name bfloat16, and holds it as plain pairs of bytes."""
    if values.dtype.type is np.void and values.itemsize == 2 and not values.dtype.names:
        import ml_dtypes

        values = values.view(ml_dtypes.bfloat16)
    return values
