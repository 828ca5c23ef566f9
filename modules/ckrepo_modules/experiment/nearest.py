"""Orders recorded problems by how near they are to a wanted one."""

import bisect
import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from operator import itemgetter
from typing import Any

Problem = tuple[tuple[str, Any], ...]  # parameters by name
Place = tuple[str, float, tuple[float, ...]]
_DIGITS = 9  # so that rounding in a logarithm breaks no tie
_ANOTHER_KIND = math.log(20)  # another device, dataset or text is as far away as 20 times the volume


def place_of(problem: Problem) -> Place:
    """What problems are sorted by: all but their sizes, then the logarithms of their volume and of their sizes."""
    sizes = {name: math.log(value) for name, value in problem if _is_size(value)}
    rest = [(name,) if name in sizes else (name, _plain(value)) for name, value in problem]
    return repr(rest), sum(sizes.values()), tuple(sizes.values())


def nearest_first(known: Sequence[Any], rows: range, problem: Problem) -> Iterator[tuple[Any, Problem]]:
    """Of the `rows` of `known`, each a place and its problem and sorted, those that differ only in their sizes.

    Two problems are as far apart as the product of the ratios of their sizes, and the larger wins a tie. Each comes
    with its rank. The search goes outwards from the same volume, since no problem is nearer than its volume is.
    """
    kind, volume, sizes = place = place_of(problem)
    split = bisect.bisect(known, place, rows.start, rows.stop, key=itemgetter(0))
    sides = (range(split, rows.stop), range(split - 1, rows.start - 1, -1))
    alike = (takewhile(lambda at: known[at][0][0] == kind, side) for side in sides)
    seen: list[tuple[Any, int]] = []
    for at in heapq.merge(*alike, key=lambda at: abs(known[at][0][1] - volume)):
        _, its_volume, its_sizes = known[at][0]
        while seen and seen[0][0][0] < round(abs(its_volume - volume), _DIGITS):
            rank, row = heapq.heappop(seen)
            yield rank, known[row][1]
        apart = sum(abs(mine - other) for mine, other in zip(sizes, its_sizes, strict=True))
        heapq.heappush(seen, ((round(apart, _DIGITS), -round(its_volume, _DIGITS), its_sizes), at))
    yield from ((rank, known[row][1]) for rank, row in sorted(seen))


def distance(here: Mapping[str, Any], there: Mapping[str, Any]) -> float:
    """The logarithm of the same product, for problems that may also differ in more than their sizes."""
    pairs = [(value, there.get(name, "")) for name, value in here.items() if (value or 0) != (there.get(name) or 0)]
    return sum(abs(math.log(a) - math.log(b)) if _is_size(a) and _is_size(b) else _ANOTHER_KIND for a, b in pairs)


def _is_size(value: Any) -> bool:
    return type(value) in (int, float) and value > 0


def _plain(value: Any) -> Any:
    """Equal numbers must read alike, whatever their type."""
    return int(value) if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()) else value
