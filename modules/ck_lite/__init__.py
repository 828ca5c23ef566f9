"""ck-lite for applications and notebooks. Importing it loads no numerical library."""

from typing import TYPE_CHECKING, Any

from ck_lite.remembered import Program, remembered
from ckrepo import CkError, __version__, access
from ckrepo.changes import announce_change

if TYPE_CHECKING:
    from ck_lite.calling.kernel import Kernel
    from ck_lite.kernel_tuner.calls import run_kernel, tune_kernel
    from ckrepo_modules.experiment.frames import dataframe

__all__ = ["CkError", "__version__", "access", "choose", "dataframe", "kernel", "refresh", "run_kernel", "tune_kernel"]


def choose(program: Program, /, **keys: Any) -> dict[str, Any]:
    """The `variant` and `params` that `run` would take, and their `source`. Raises CkError.

    `keys` are the program's parameters, and the flags of the action `choose`. The answer is remembered; see `refresh`.
    """
    answer, nested = remembered(_choose, program, keys)
    # The caller may change its answer, and deepcopy would take many times as long as all else here.
    answer = answer.copy()
    choices = answer["choices"] = list(map(dict.copy, answer["choices"]))
    answer["notes"] = answer["notes"].copy()
    for place, key in nested:
        own = choices[place][key] = choices[place][key].copy()
        if not place:
            answer[key] = own
    return answer


def kernel(program: Program, /, **flags: Any) -> "Kernel":
    """The program as a function that runs its tuned configuration in this process, on the caller's arrays.

    `flags` are `variant`, `device`, `dataset`, `objective`, `amortize`, `maximize` and `minimize`, as for `choose`.
    """
    return remembered(_kernel, program, flags)


def refresh() -> None:
    """Have `choose` and `kernel` read programs and tuning again, as the end of any ck-lite command or `access` does."""
    announce_change()


def _choose(program: Program, keys: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[int, str]]]:
    """The answer, and where its choices hold dicts."""
    from ck_lite.choosing import look_up

    answer = look_up(program, keys)
    choices = enumerate(answer["choices"])
    return answer, [(place, key) for place, one in choices for key in one if isinstance(one[key], dict)]


def _kernel(program: Program, flags: dict[str, Any]) -> "Kernel":
    from ck_lite.calling.kernel import open_kernel

    return open_kernel(program, flags)


def __getattr__(name: str) -> Any:
    if name in ("tune_kernel", "run_kernel"):
        from ck_lite.kernel_tuner import calls

        return getattr(calls, name)
    if name != "dataframe":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ckrepo_modules.experiment.frames import dataframe

    return dataframe
