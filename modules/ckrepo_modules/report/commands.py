"""The commands and calls that a reader of the page can copy."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.lookup import list_entries
from ckrepo.registry import registry, signature_of
from ckrepo.request import COMMON
from ckrepo_modules.common.point import Point, problem_of
from ckrepo_modules.program.runner import Runner, find_runner
from ckrepo_modules.run.tuned_program import find_program

_PATH = "--path="


def address_of(program: str) -> str:
    """How `run` finds it. A record holds no path, but a program that is no entry is named after its directory."""
    return f"program:{program}" if list_entries(Target("", "program", program)) else f"{_PATH}./{program}"


def run_command(address: str, point: Point, params: Mapping[str, Any], variant: str | None, *more: str) -> str:
    """`run`, on the point's program and dataset."""
    provenance = point["provenance"]
    flags = {"variant": variant, "dataset": point.get("dataset") or None}
    flags |= {_flag_for(name): value for name, value in params.items()}
    flags |= {"cold-cache": "yes" if provenance.get("cold_cache") else None}
    words = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    return shlex.join(["ck-lite", "run", address, *words, *more])


def reproduce(address: str, point: Point, experiment: str) -> list[str]:
    """Two ways to measure a point again: from its program alone, and from the experiment, with a verdict."""
    seed = point["provenance"].get("seed")
    run = run_command(address, point, point["params"], point["variant"], *([] if seed is None else [f"--seed={seed}"]))
    return [run, shlex.join(["ck-lite", "replay", cid_of(experiment), "--point=" + point["point"]])]


def baseline_command(point: Point, experiment: str, *more: str) -> str:
    """It records the baseline on this point's problem."""
    address = address_of(point.get("program", ""))
    return run_command(
        address, point, problem_of(point), point["provenance"]["baseline"], *more, f"--record={experiment}"
    )


def python_call(point: Point, flags: Mapping[str, str], experiments: list[Entry]) -> str:
    """It gives the tuned program as a function, or where there can be none, the choice for this point's problem."""
    function = "kernel" if _can_be_called(point, experiments) else "choose"
    keys = {_flag_for(name): value for name, value in problem_of(point).items() if function == "choose"}
    keys |= {"dataset": point["dataset"], **flags} if point.get("dataset") else flags
    words = (f"{name}={value!r}" if name.isidentifier() else f"**{ {name: value}!r}" for name, value in keys.items())
    program = address_of(point.get("program", "")).removeprefix(_PATH)
    return f"ck_lite.{function}({', '.join([repr(program), *words])})"


def _can_be_called(point: Point, experiments: list[Entry]) -> bool:
    """Only the program tells, so it must be on this machine."""
    with suppress(CkError, KeyError):
        if program := find_program(experiments, point.get("program", "")):
            return type(find_runner(program.variants[point["variant"]].runner)).launcher is not Runner.launcher
    return False


def cid_of(experiment: str) -> str:
    return experiment if ":" in experiment else f"experiment:{experiment}"


def _flag_for(parameter: str) -> str:
    return f"param.{parameter}" if parameter in _flags_of_run() else parameter


@cache
def _flags_of_run() -> set[str]:
    try:
        return {*signature_of(registry().find_action("run", "program")).flags, *COMMON.flags}
    except CkError:  # its plugin is switched off
        return set()
