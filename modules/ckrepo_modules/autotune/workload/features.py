"""What a rule may ask about a shape. Each feature is an expression of its sizes."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ckrepo_modules.autotune.vectorised import Array
from ckrepo_modules.common.expressions import ExpressionError, evaluate
from ckrepo_modules.experiment.rules import LEAST_PLACE, Sizes, is_name

_MOST_COMBINED = 5  # sizes that are taken in pairs
_MOST_GIVEN, _LONGEST_GIVEN = 16, 1000  # conditions; a branch of a tree must hold eight in one expression
_ALIGNMENTS = (2, 4, 8, 16, 32, 64, 128)
_ANOTHER_KIND = 20  # the ratio that a yes is away from a no


class Feature(NamedTuple):
    text: str
    values: Array  # for each shape; all are positive
    is_test: bool = False

    @property
    def axis(self) -> str:
        return f"{_ANOTHER_KIND} if {self.text} else 1" if self.is_test else self.text

    def below(self, low: float, high: float) -> str:
        """A condition that holds at `low` and not at `high`: the roundest number near their geometric mean."""
        if self.is_test:
            return f"not {self.text}"
        middle = float(np.sqrt(low) * np.sqrt(high))
        rounded = (float(f"{middle:.{digits}g}") for digits in range(2, 17))
        limit = next((one for one in rounded if low <= one < high), low)
        return f"{self.text} <= {int(limit) if limit.is_integer() and limit < 1e9 else limit!r}"


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def values_of(features: Sequence[Feature], shapes: Array) -> Array:
    """A row for each shape."""
    return np.array([feature.values[shapes] for feature in features]).T


def as_features(texts: Sequence[str], shapes: Sequence[Sizes]) -> list[Feature]:
    """All of them, or none if one cannot be worked out at every shape."""
    found = list(_evaluate(list(texts), shapes))
    return found if len(found) == len(texts) else []


def features_of(shapes: Sequence[Sizes], tests: Sequence[str] = ()) -> list[Feature]:
    """The features that tell the shapes apart, the simplest first. `tests` are further conditions on the sizes."""
    names = [name for name in shapes[0] if is_name(name) and all(name in shape for shape in shapes)]
    values = {name: list(dict.fromkeys(shape[name] for shape in shapes)) for name in names}
    numbers = [name for name in names if len(values[name]) > 1 and all(map(is_number, values[name]))]
    others = [name for name in names if len(values[name]) > 1 and name not in numbers]
    kinds = [f"{name} == {value!r}" for name in others for value in values[name]]
    sizes = [name for name in numbers if min(values[name]) > 0]
    shifted = [f"{name} + {1 - min(values[name])!r}" for name in numbers if name not in sizes]
    whole = [name for name in sizes if all(isinstance(value, int) for value in values[name])]
    aligned = [f"{name} % {step} == 0" for name in whole for step in _ALIGNMENTS]
    given = [f"({test})" for test in tests[:_MOST_GIVEN] if len(test) <= _LONGEST_GIVEN]
    plain = [*_evaluate([*sizes, *shifted], shapes), *_evaluate(kinds, shapes, is_test=True)]
    combined = _evaluate(list(_combined(sizes[:_MOST_COMBINED])), shapes)
    return _distinct([*plain, *combined, *_evaluate([*given, *aligned], shapes, is_test=True)])


def _combined(sizes: list[str]) -> Iterator[str]:
    for first, second in itertools.combinations(sizes, 2):
        yield from (f"{first} * {second}", f"min({first}, {second})", f"{first} / {second}")
    if len(sizes) > 2:
        yield " * ".join([f"float({sizes[0]})", *sizes[1:]])  # rounded at each step, in any language


def _evaluate(texts: list[str], shapes: Sequence[Sizes], *, is_test: bool = False) -> Iterator[Feature]:
    for text in texts:
        feature = Feature(text, np.empty(0), is_test)
        with suppress(ExpressionError):  # a given condition may divide by zero at some shape
            values = np.array([evaluate(feature.axis, shape) for shape in shapes], float)
            yield feature._replace(values=np.maximum(values, LEAST_PLACE))


def _distinct(features: list[Feature]) -> list[Feature]:
    """Of those that put the shapes in the same groups and order, the first."""
    found: dict[bytes, Feature] = {}
    for feature in features:
        ranks = np.unique(feature.values, return_inverse=True)[1]
        if ranks.any() and (ranks.max() - ranks).tobytes() not in found:
            found.setdefault(ranks.tobytes(), feature)
    return list(found.values())
