"""Removes flags from a set until each one that is left matters."""

import math
from collections.abc import Callable, Mapping
from statistics import median

from ckrepo_modules.autotune.compiler.bench import FlagBench, behind
from ckrepo_modules.autotune.compiler.space import Flags, with_flags
from ckrepo_modules.common.levels import MAD_TO_DEVIATION
from ckrepo_modules.program.description.compiler_flags import USUAL_LEVEL

_HARMLESS = 0.02  # what all the flags that are removed may cost together
_UNSEEN = 0.03  # and what they may cost if the noise is too great to tell
_MOST_DUELS = 2


def prune(
    bench: FlagBench, whole: Flags, effects: Mapping[str, float], has_time: Callable[[], bool]
) -> tuple[Flags, bool]:
    """The shorter set, and whether there was time to finish.

    The flags that seem to do nothing go together, and a group that turns out to matter is halved. Each try is
    compared with the whole set, so that small losses do not add up.
    """
    doubted = sorted(_removable(whole), key=effects.__getitem__, reverse=True)
    idle = [flag for flag in doubted if effects[flag] > -_HARMLESS]
    groups = [group for group in (idle, *([flag] for flag in doubted[len(idle) :])) if group]
    needed: list[list[str]] = []
    kept, shown = whole, set[str]()
    while groups and has_time():
        tries = [_without(kept, group) for group in groups[: bench.width]]
        bench.build(tries)
        group, shorter = groups.pop(0), tries[0]
        if bench.binary(shorter) == bench.binary(kept):
            kept = shorter
        elif _is_as_good(bench, shorter, whole):
            kept, groups, needed = shorter, groups + needed, []  # they may have mattered only beside these
        elif half := len(group) // 2:
            groups[:0] = group[:half], group[half:]
        else:
            needed.append(group)
            shown.update(group)
    return kept, shown.issuperset(_removable(kept))


def _removable(flags: Flags) -> list[str]:
    return [flag for flag in flags if flag != USUAL_LEVEL]


def _without(flags: Flags, group: list[str]) -> Flags:
    """A level that is removed gives way to the usual one."""
    return with_flags((USUAL_LEVEL,), (flag for flag in flags if flag not in group))


def _is_as_good(bench: FlagBench, shorter: Flags, whole: Flags) -> bool:
    """A loss that stays within its own error does not show that the flags matter."""
    losses: list[float] = []
    for _ in range(_MOST_DUELS):
        losses += map(behind, *bench.side_by_side([shorter, whole]))
        loss = median(losses)
        error = MAD_TO_DEVIATION * median(abs(one - loss) for one in losses) / math.sqrt(len(losses))
        if loss - 2 * error > _UNSEEN or loss + error < _HARMLESS:
            break
    return loss <= max(_HARMLESS, min(error, _UNSEEN))
