"""Element types, including bfloat16, which numpy lacks."""

from typing import Any

import numpy as np

BFLOAT16 = "bfloat16"


def dtype_named(name: str | None) -> np.dtype[Any]:
    if name == BFLOAT16:
        import ml_dtypes  # noqa: F401 (it teaches numpy the name; only programs that use it pay for that)
    return np.dtype(name)


def kind_of(dtype: np.dtype[Any]) -> str:
    """`dtype.kind`, except that bfloat16 is a float."""
    return "f" if dtype.kind == "V" and dtype.name == BFLOAT16 else dtype.kind


def float_info(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "V":
        import ml_dtypes

        return ml_dtypes.finfo(dtype)
    return np.finfo(dtype)
