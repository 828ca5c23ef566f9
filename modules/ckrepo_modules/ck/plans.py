"""Reads CK's autotuning input, with its `choices_order` and `choices_selection`, as a plan."""

import itertools
import random
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ckrepo import CkError
from ckrepo.documents import read_mapping
from ckrepo.terminal import say

Case = dict[str, Any]
_Value = int | float | str
_Kind = Literal["loop", "parallel-loop", "loop-with-next", "random", "parallel-random", "random-with-next"]

_LEVEL = "compiler_flags#base_opt"
_NAMES = {_LEVEL: "flags", "cmd_key": "variant", "dataset_uoa": "dataset", "repeat": "env.CT_REPEAT_MAIN"}
_UPDATES = ("compiler_vars#", "env#", "run_cmd_key_", "flags", "dataset_file", *_NAMES)


class _Selection(Struct):
    type: _Kind = "random"
    choice: list[_Value] = []
    start: int | float | None = None
    stop: int | float | None = None
    step: int | float = 1
    iterations: int = -1
    omit_probability: float = 0


class _Input(Struct):
    choices_order: list[list[str]]
    choices_selection: list[_Selection]
    iterations: int = 4
    repetitions: int = 4
    seed: int = 0
    pipeline_update: dict[str, Any] = {}


def read_ck_plan(file: Path, ck_keys: Mapping[str, Any], most: int) -> dict[str, Any]:
    """The keys of a plan, with at most `most` cases. `ck_keys` are the program's."""
    document = {key: value for key, value in read_mapping(file).items() if value != ""}
    try:
        given = msgspec.convert(document, _Input, strict=False)
        if len(given.choices_order) != len(given.choices_selection):
            raise CkError("choices_selection needs one item for each group of choices_order")
        planner = _Planner(ck_keys, given.seed, given.iterations, most)
        cases = planner.cases(list(zip(given.choices_order, given.choices_selection, strict=True)))
        fixed = planner.updates(given.pipeline_update)
    except (msgspec.ValidationError, CkError) as error:
        raise CkError(f"{file} cannot be read as CK's autotuning input: {error}") from error
    plan: dict[str, Any] = {"cases": [fixed | case for case in cases], "repetitions": max(given.repetitions, 1)}
    for key in ("variant", "dataset"):
        plan[key] = list(dict.fromkeys(str(case.pop(key)) for case in plan["cases"] if key in case)) or None
    return plan


class _Planner:
    def __init__(self, ck_keys: Mapping[str, Any], seed: int, iterations: int, most: int) -> None:
        self._known = {_bare(key): str(name) for key, name in ck_keys.items() if key.startswith("##choices#")}
        self._random, self._iterations, self._most = random.Random(seed), iterations, most

    def _names(self, key: str) -> list[str]:
        bare = _bare(key)
        if bare.startswith("compiler_flags#") and bare != _LEVEL:
            raise CkError(f"{key} draws compiler flags; `autotune --compiler-flags` searches them")
        if "*" not in bare and "?" not in bare:
            plain = bare.removeprefix("compiler_vars#").removeprefix("run_cmd_key_").replace("#", ".")
            return [self._known.get(bare) or _NAMES.get(bare, plain)]
        if not (names := [name for known, name in self._known.items() if fnmatchcase(known, bare)]):
            raise CkError(f"{key} matches none of the program's choices")
        return names

    def updates(self, update: Mapping[str, Any]) -> Case:
        flat = {key: value for key, value in update.items() if not isinstance(value, dict)}
        flat |= {
            f"{key}#{name}": one for key, own in update.items() if isinstance(own, dict) for name, one in own.items()
        }
        if ignored := [key for key in flat if not key.startswith(_UPDATES)]:
            say(f"note: pipeline_update's {', '.join(ignored)} cannot be set here")
        return {self._names(key)[0]: value for key, value in flat.items() if key not in ignored}

    def cases(self, groups: list[tuple[list[str], _Selection]]) -> list[Case]:
        count = self._iterations if 0 < self._iterations <= self._most else self._most + 1
        if len(cases := list(itertools.islice(self._nested(groups), count))) > self._most:
            raise CkError(f"it gives more than {self._most:,} points; lower its 'iterations'")
        return cases

    def _nested(self, groups: list[tuple[list[str], _Selection]]) -> Iterator[Case]:
        """The last group changes fastest. One `with-next` takes the group before it along at each step."""
        if not groups:
            yield {}
            return
        first = len(groups) - 1
        while first and groups[first][1].type.endswith("with-next"):
            first -= 1
        for outer in self._nested(groups[:first]):
            for parts in zip(*(self._steps(*group) for group in groups[first:]), strict=False):
                yield outer | {name: value for part in parts for name, value in part.items()}

    def _steps(self, keys: list[str], selection: _Selection) -> Iterator[Case]:
        names = list(dict.fromkeys(name for key in keys for name in self._names(key)))
        values, width = self._values(names, selection), 1 if selection.type.startswith("parallel") else len(names)
        rows: Iterator[Any] = itertools.product(values, repeat=width)
        if "random" in selection.type:
            rows = (self._random.choices(values, k=width) for _ in itertools.count())
        for row in itertools.islice(rows, selection.iterations if selection.iterations > 0 else None):
            pairs = zip(names, itertools.cycle(row))
            yield {name: value for name, value in pairs if self._random.random() >= selection.omit_probability}

    def _values(self, names: list[str], selection: _Selection) -> list[_Value]:
        start, stop, step = selection.start, selection.stop, selection.step
        if selection.choice or start is None or stop is None:
            if not selection.choice and not set(names) <= {"dataset_file", "flags", "variant"}:
                raise CkError(f"give {', '.join(names)} a 'choice', or 'start' and 'stop'")
            return selection.choice or ["all"]
        if not (step > 0 and 0 <= (stop - start) / step < self._most):
            raise CkError(f"{start} to {stop} in steps of {step} must give from 1 to {self._most:,} values")
        return [round(start + place * step, 12) for place in range(int((stop - start) / step + 1e-9) + 1)]


def _bare(key: str) -> str:
    return key.removeprefix("##").removeprefix("choices#")
