"""Times what a variant does once, before its first call."""

import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_WORTH_REPEATING_MS = 2000


def timed_setup(setup: Callable[[dict[str, Any]], T], arguments: Callable[[], dict[str, Any]]) -> tuple[T, float]:
    """Its result, and the milliseconds that it took. Making its arguments is no part of that.

    A quick one that imported a library runs again, or whichever variant came first would pay for the import.
    """
    for _ in range(2):
        given, modules, start = arguments(), len(sys.modules), time.perf_counter()
        made = setup(given)
        ms = (time.perf_counter() - start) * 1e3
        if len(sys.modules) <= modules or ms > _WORTH_REPEATING_MS:
            break
    return made, ms
