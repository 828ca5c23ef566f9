"""When an interleaved pair has enough samples for a verdict."""

import math

from ckrepo_modules.common.statistics import median_interval
from ckrepo_modules.engine.protocol import Measurement
from ckrepo_modules.verdict.evidence import paired_differences, weigh_pairs

# Stopping as soon as the result looks significant would find changes that are not there, so it takes far more.
_CLEAR_P = 0.005


def is_steady(new: Measurement, old: Measurement, threshold: float) -> bool:
    """Whether the current process knows its own ratio to within the threshold, or a third of a large change."""
    rounds = _differences(new, old)[-1]
    low, high = median_interval(rounds) or (min(rounds), max(rounds))
    return (high - low) / 2 <= max(math.log1p(threshold), abs(low + high) / 6)


def is_settled(new: Measurement, old: Measurement, threshold: float, cases: int) -> bool:
    """Whether the processes so far show sameness, or a change that is clear even among `cases` of them."""
    evidence, limit = weigh_pairs(_differences(new, old)), 1 + threshold
    if evidence.ratio is None or evidence.interval is None or evidence.p is None:
        return False
    if 1 / limit <= evidence.ratio <= limit:
        return 1 / limit <= evidence.interval[0] and evidence.interval[1] <= limit
    return evidence.p * cases < _CLEAR_P


def _differences(new: Measurement, old: Measurement) -> list[list[float]]:
    return paired_differences(new.samples["time_ms"], old.samples["time_ms"], new.processes, old.processes)
