"""CK's flat keys, such as `##characteristics#run#execution_time#min`, and the statistics at their ends."""

import math
from collections import defaultdict
from typing import Any

from ckrepo import CkError
from ckrepo.limits import MAX_NESTING

Series = dict[str, list[Any]]  # flat key without a statistic -> its samples

_REPEATED = ("features", "choices", "pipeline_state")
_DENSITY_STEPS = 100


def flatten(document: dict[str, Any], prefix: str = "#") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    _flatten_into(flat, document, prefix, 0)
    return flat


def _flatten_into(flat: dict[str, Any], container: Any, prefix: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise CkError(f"the point is nested more than {MAX_NESTING} levels deep")
    sign, items = ("#", container.items()) if isinstance(container, dict) else ("@", enumerate(container))
    for name, value in items:
        if isinstance(value, (dict, list)):
            _flatten_into(flat, value, f"{prefix}{sign}{name}", depth + 1)
        else:
            flat[f"{prefix}{sign}{name}"] = value


def unflatten(flat: dict[str, Any]) -> dict[str, Any]:
    """Nested dicts. `name@0` stays one key, and a key that would lie inside a plain value is dropped."""
    root: dict[str, Any] = {}
    for key, value in flat.items():
        *parents, last = key.removeprefix("##").split("#")
        node = root
        for parent in parents:
            if not isinstance(node := node.setdefault(parent, {}), dict):
                break
        else:
            node[last] = value
    return root


def series_of_document(document: dict[str, Any]) -> Series:
    """The samples in a subpoint. Choices and features repeat once for each repetition, as in CK."""
    repetitions = document["characteristics_list"] or [{}]
    fixed = flatten({section: document.get(section, {}) for section in _REPEATED})
    series: Series = defaultdict(list, {key: [value] * len(repetitions) for key, value in fixed.items()})
    for repetition in repetitions:
        for key, value in flatten(repetition, "##characteristics").items():
            series[key] += _several(key, value) if isinstance(value, str) else (value,)
    return dict(series)


def _several(key: str, value: str) -> list[Any]:
    if not value.startswith("@@"):
        return [value]
    try:
        return [float(part) for part in value[2:].split(",")]
    except ValueError as error:
        raise CkError(f"{key} starts with @@, so it must go on with numbers, as in @@1.5,2.5") from error


def series_of_flat(flat: dict[str, Any]) -> Series:
    """`#all` holds every sample. A point that CK stored without statistics has only `#min`."""
    series = {key[:-4]: [value] for key, value in flat.items() if key.endswith("#min")}
    return series | {
        key[:-4]: value for key, value in flat.items() if key.endswith("#all") and isinstance(value, list) and value
    }


def is_number(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and not isinstance(value, bool) and abs(value) <= 1e300)


def _all_numbers(samples: list[Any]) -> bool:
    for sample in samples:  # noqa: SIM110 (`all` takes three times as long)
        if type(sample) is not float and not is_number(sample):
            return False
    return True


def with_statistics(series: Series, *, density: bool) -> dict[str, Any]:
    """The content of a `flat.json`. `density` adds the `#exp` keys, which need numpy."""
    return {
        f"{key}#{suffix}": value
        for key, samples in series.items()
        for suffix, value in _statistics(samples, density).items()
    }


def statistic(samples: list[Any], suffix: str) -> Any:
    """One value of a `flat.json`, or None if it has none such."""
    return _least(samples) if suffix == "min" else _statistics(samples, suffix.startswith("exp")).get(suffix)


def _least(samples: list[Any]) -> Any:
    return min(samples) if _all_numbers(samples) else samples[0]


def _statistics(samples: list[Any], density: bool) -> dict[str, Any]:
    unique = list(dict.fromkeys(samples))
    statistics = {"all": samples, "all_unique": unique, "repeats": len(samples), "min": _least(samples)}
    if _all_numbers(samples):
        statistics |= _spread(samples, statistics["min"])
        if density and len(unique) > 1:
            statistics |= _peaks(samples)
        elif len(unique) == 1:
            statistics |= {"exp": samples[0], "exp_allx": unique, "exp_ally": [100.0], "exp_warning": "no"}
    return statistics


def _spread(samples: list[float], low: float) -> dict[str, float]:
    high = max(samples)
    spread = {"max": high, "mean": sum(samples) / len(samples), "range": high - low}
    spread |= {"halfrange": (high - low) / 2, "center": low + (high - low) / 2}
    return spread | {"range_percent": (high - low) / low} if low else spread  # a fraction, despite CK's name


def _peaks(samples: list[float]) -> dict[str, Any]:
    """The peaks of CK's density estimate, which adds two zeros to the samples."""
    import numpy as np

    padded = np.array([0.0, *samples, 0.0], dtype=float)
    with np.errstate(all="ignore"):
        bandwidth = 0.5 * padded.std(ddof=1)
        places = np.linspace(min(samples), max(samples), _DENSITY_STEPS)
        blocks = np.array_split(places, min(_DENSITY_STEPS, 1 + len(padded) // 10_000))  # bounds the memory
        heights = np.concatenate(
            [np.exp(-0.5 * ((block[:, None] - padded) / bandwidth) ** 2).mean(1) for block in blocks]
        )
        heights /= bandwidth * math.sqrt(2 * math.pi)
    around = np.concatenate([[0.0], heights, [0.0]])
    peaks = np.flatnonzero((heights > around[:-2]) & (heights > around[2:]))
    if not len(peaks):
        return {}
    peaks = peaks[np.argsort(-heights[peaks], kind="stable")]
    found = places[peaks].tolist()
    several = "yes" if len(found) > 1 else "no"
    return {"exp": found[0], "exp_allx": found, "exp_ally": heights[peaks].tolist(), "exp_warning": several}
