"""How many passes a run needs, of a command that repeats its work as often as a variable says."""

from collections.abc import Callable
from contextlib import suppress

from ckrepo import home
from ckrepo.files import write_atomically
from ckrepo_modules.program.runner import PointFailure

LONG_ENOUGH_MS = 20.0
_MOST_PASSES = 1 << 26  # 16 times as many still fit an int
_LARGEST_STEP = 64


def remembered_passes(key: str, timed: Callable[[int], float]) -> int:
    """The count is kept, since times for one pass are comparable only at the same count."""
    file = home.cache_dir() / "passes" / key
    with suppress(OSError, ValueError):
        if 1 <= (passes := int(file.read_text())) <= _MOST_PASSES:
            return passes
    passes = find_passes(timed)
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, b"%d" % passes, durable=False)
    return passes


def find_passes(timed: Callable[[int], float]) -> int:
    """`timed` gives the milliseconds of a whole run. It is 1 if more passes fail, or take no longer."""
    passes = 1
    try:
        while (took := timed(passes)) < LONG_ENOUGH_MS or (passes > 1 and (took := timed(passes)) < LONG_ENOUGH_MS):
            if passes >= _MOST_PASSES:
                return 1
            step = 2
            while step < _LARGEST_STEP and took * step < LONG_ENOUGH_MS:
                step *= 2
            passes = min(passes * step, _MOST_PASSES)
        return passes if passes == 1 or min(timed(4 * passes), timed(4 * passes)) > 2 * LONG_ENOUGH_MS else 1
    except PointFailure as failure:
        if failure.fatal:
            raise
        return 1


def repeats_its_work(passes: int, took: float, timed: Callable[[int], float]) -> bool:
    """A compiler may see that all passes are alike, and make one. Such a run is short, and more passes add nothing.

    A wait for a core may have lengthened `took`, so a longer run that is long enough counts too.
    """
    try:
        longer = timed(passes * (4 if took > LONG_ENOUGH_MS / 4 else 16))
    except PointFailure as failure:
        if failure.fatal:
            raise
        return False
    return longer > min(2 * took, LONG_ENOUGH_MS) or longer > 2 * timed(passes)
