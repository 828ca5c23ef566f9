"""Keeps Python's cycle collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused_gc() -> Iterator[None]:
    """Collections make the building of a million objects three times slower, and these hold no cycles."""
    was_enabled = gc.isenabled()
    if was_enabled:  # else another thread may have paused it, and be about to resume
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
