"""Keeps the libraries' process-wide switches apart for each variant, since variants take turns in one process.

Otherwise one that calls `torch.set_num_threads(1)`, or allows TF32, would change the time of all the others.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any, NamedTuple


class _Switch(NamedTuple):
    module: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]


def _by_calls(module: str, getter: str, setter: str) -> _Switch:
    return _Switch(module, lambda owner: getattr(owner, getter)(), lambda owner, value: getattr(owner, setter)(value))


def _attribute(module: str, name: str) -> _Switch:
    path, _, last = name.rpartition(".")
    return _Switch(module, attrgetter(name), lambda owner, value: setattr(attrgetter(path)(owner), last, value))


_SWITCHES = (
    _Switch("numpy", lambda numpy: numpy.geterr(), lambda numpy, value: numpy.seterr(**value)),
    _by_calls("torch", "get_num_threads", "set_num_threads"),
    _by_calls("torch", "get_default_dtype", "set_default_dtype"),
    _by_calls("torch", "is_grad_enabled", "set_grad_enabled"),
    _by_calls("torch", "are_deterministic_algorithms_enabled", "use_deterministic_algorithms"),
    _by_calls("torch", "get_float32_matmul_precision", "set_float32_matmul_precision"),
    _attribute("torch", "backends.cuda.matmul.fp32_precision"),
    _attribute("torch", "backends.cudnn.allow_tf32"),
    _attribute("torch", "backends.cudnn.benchmark"),
    _attribute("torch", "backends.cudnn.enabled"),
    _attribute("torch", "backends.mkldnn.enabled"),
)


def _value(switch: _Switch) -> Any:
    """None if its library is not loaded, is too old, or refuses to say."""
    if module := sys.modules.get(switch.module):
        with suppress(AttributeError, RuntimeError):
            return switch.read(module)
    return None


def _set(values: dict[_Switch, Any]) -> None:
    for switch, value in values.items():
        if value is not None and _value(switch) != value:
            switch.write(sys.modules[switch.module], value)


class OwnSwitches:
    def __init__(self) -> None:
        self._own: dict[_Switch, Any] = {}
        self._is_in_force = False

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Inside it the switches are as the variant last left them, and afterwards as they were before."""
        if self._is_in_force:  # `setup` runs again between repetitions
            yield
            return
        common = {switch: value for switch in _SWITCHES if (value := _value(switch)) is not None}
        _set(self._own)
        self._is_in_force = True
        try:
            yield
        finally:
            self._is_in_force = False
            self._own = {switch: value for switch in common if (value := _value(switch)) != common[switch]}
            if self._own:
                _set(common)
