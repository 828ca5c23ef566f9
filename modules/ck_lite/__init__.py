"""ck-lite for applications and notebooks. Importing it loads no numerical library."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ckrepo import CkError, __version__, access
from ckrepo.dispatch import perform

if TYPE_CHECKING:
    from ck_lite.kernel_tuner.calls import run_kernel, tune_kernel
    from ckrepo_modules.experiment.frames import dataframe

__all__ = ["CkError", "__version__", "access", "choose", "dataframe", "run_kernel", "tune_kernel"]

Program = str | os.PathLike[str] | Mapping[str, Any]  # "program:NAME", a directory or a dict


def choose(program: Program, /, **keys: Any) -> dict[str, Any]:
    """The `variant` and `params` that `run` would take, and their `source`. Raises CkError.

    `keys` are the program's parameters, and the flags of the action `choose`.
    """
    return perform({**keys, "action": "choose", **_address(program)})


def _address(program: Program) -> dict[str, Any]:
    if isinstance(program, Mapping):
        return {"program": program}
    is_entry = isinstance(program, str) and "program:" in program and "/" not in program
    return {"cid": program} if is_entry else {"path": program}


def __getattr__(name: str) -> Any:
    if name in ("tune_kernel", "run_kernel"):
        from ck_lite.kernel_tuner import calls

        return getattr(calls, name)
    if name != "dataframe":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ckrepo_modules.experiment.frames import dataframe

    return dataframe
