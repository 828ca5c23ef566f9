"""Kernel Tuner's `arguments` and `answer`, as a program's arrays, scalars and reference."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ckrepo import CkError
from ckrepo_modules.program.data.comparison import changed_input
from ckrepo_modules.program.data.dtypes import Values
from ckrepo_modules.program.data.libraries import as_array
from ckrepo_modules.program.description.schema import DTYPES

_RTOL = 1e-5  # numpy.allclose's, by which Kernel Tuner compares


class Arguments:
    """The arrays are saved in `folder`, flat, as they lie in memory. `keeps_all` makes each written one an output."""

    def __init__(self, given: Sequence[Any], constants: Mapping[str, Any], folder: Path, *, keeps_all: bool) -> None:
        self._folder, self._role = folder, "output" if keeps_all else "scratch"
        self._given: dict[str, Any] = {f"argument_{place}": value for place, value in enumerate(given)}
        self.arrays: dict[str, dict[str, Any]] = {}
        self.judges: dict[str, Any] = {}  # the program's keys that verify
        self.args = [self._argument(name) for name in self._given]
        self.constants = {
            symbol: self._array(f"constant_{symbol}", _on_host(constants[symbol], symbol)) for symbol in constants
        }

    def _argument(self, name: str) -> str:
        value = self._given[name]
        if isinstance(value, np.generic) and value.dtype.name in DTYPES:
            parts = (value.real, value.imag) if value.dtype.kind == "c" else (value,)
            texts = (str(int(part)) if value.dtype.kind in "biu" else f"float('{float(part)}')" for part in parts)
            return f"{value.dtype.name}({', '.join(texts)})"
        self._given[name] = _on_host(value, name)
        return self._array(name, self._given[name])

    def _array(self, name: str, values: Values) -> str:
        flat = values.ravel(_order(values))
        flat = flat.view(np.uint8) if flat.dtype.names else flat
        np.save(file := self._folder / f"{name}.npy", flat)
        self.arrays[name] = {"file": str(file), "dtype": flat.dtype.name, "shape": [flat.size]}
        return name

    def expect(self, answer: Sequence[Any] | None, atol: float, verify: Callable[..., Any] | None) -> None:
        if answer is not None and len(answer) != len(self.args):
            raise CkError(f"'answer' has {len(answer)} items, but there are {len(self.args)} arguments")
        answers = [None if one is None else as_array(one) for one in answer or ()]
        wanted = {
            name: one
            for name, one in zip(self._given, answers, strict=False)
            if one is not None and name in self.arrays
        }
        for name in wanted:
            self.arrays[name]["output"] = True
        if verify:
            shown = {name: _layout(self._given[name]) for name in wanted or self.arrays.keys() & self._given.keys()}
            self.judges = {"check": _check_by(verify, answers or None, atol, list(self._given), shown)}
        elif wanted:
            for name, one in wanted.items():
                if one.size != (given := self._given[name]).size:
                    raise CkError(f"the answer for {name} has {one.size:,} elements, but the array has {given.size:,}")
                wanted[name] = one.reshape(given.shape).ravel(_order(given))
            np.savez(file := self._folder / "answer.npz", **wanted)  # type: ignore[arg-type]
            self.judges = {"reference": str(file), "tolerance": {"rtol": _RTOL, "atol": float(atol)}}

    def learn_from(self, failure: str) -> bool:
        """Nothing says which arrays a kernel writes. So each is an input until a launch fails for changing it."""
        for name, array in self.arrays.items():
            if failure.startswith(str(changed_input(name))) and self._role not in array:
                array[self._role] = True
                return True
        return False

    def after_launch(self, outputs: Mapping[str, Values]) -> list[Any]:
        return [
            _restored(outputs[name], _layout(value)) if name in outputs else value.copy()
            for name, value in self._given.items()
        ]


def _on_host(value: Any, name: str) -> Values:
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value
    is_array = hasattr(value, "shape") and not isinstance(value, np.generic)
    if not is_array or (values := as_array(value)).dtype.name not in DTYPES:
        wanted = "a numpy, CuPy or torch array of numbers, or a numpy scalar such as numpy.int32(5)"
        raise CkError(f"{name} is of type {type(value).__name__}; give {wanted}")
    return values


def _order(values: Values) -> Literal["C", "F"]:
    return "F" if np.isfortran(values) else "C"


def _layout(values: Values) -> tuple[Any, ...]:
    return values.dtype, values.shape, _order(values)


def _restored(flat: Values, layout: tuple[Any, ...]) -> Values:
    dtype, shape, order = layout
    values: Values = flat.view(dtype) if dtype.names else flat.astype(dtype, copy=False)
    return values.reshape(shape, order=order)


def _check_by(
    verify: Callable[..., Any], answers: Any, atol: float, names: list[str], shown: Mapping[str, tuple[Any, ...]]
) -> Callable[..., bool]:
    keys = {"atol": atol} if "atol" in inspect.signature(verify).parameters else {}

    def check(**arrays: Any) -> bool:
        results = [_restored(arrays[name], shown[name]) if name in shown else None for name in names]
        return bool(verify(answers, results, **keys))

    return check
