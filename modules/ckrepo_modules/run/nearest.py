"""Orders recorded problems by how near they are to a wanted one."""

import bisect
import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Problem = tuple[tuple[str, Any], ...]  # parameters by name
_ANOTHER_KIND = math.log(20)  # another device, dataset or text is as far away as 20 times the volume


class ProblemIndex:
    """Two problems are as far apart as the product of the ratios of their sizes. All else in them must be equal."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self._kinds: dict[Problem, list[tuple[float, list[float], Problem]]] = defaultdict(list)
        for problem in problems:
            kind, sizes = _split(problem)
            self._kinds[kind].append((sum(sizes), sizes, problem))
        for known in self._kinds.values():
            known.sort(key=lambda item: item[:2])

    def nearest_first(self, problem: Problem) -> Iterator[Problem]:
        """Looks outwards from the same volume, since no problem is nearer than its volume is."""
        kind, sizes = _split(problem)
        known, volume = self._kinds.get(kind, []), sum(sizes)
        split = bisect.bisect(known, volume, key=lambda item: item[0])
        outwards = heapq.merge(
            range(split, len(known)), reversed(range(split)), key=lambda at: abs(known[at][0] - volume)
        )
        seen: list[tuple[float, int]] = []
        for at in outwards:
            while seen and seen[0][0] <= abs(known[at][0] - volume):
                yield known[heapq.heappop(seen)[1]][2]
            heapq.heappush(seen, (sum(abs(mine - other) for mine, other in zip(sizes, known[at][1], strict=True)), at))
        yield from (known[at][2] for _, at in sorted(seen))


def distance(here: Mapping[str, Any], there: Mapping[str, Any]) -> float:
    """The logarithm of the same product, for problems that may also differ in more than their sizes."""
    pairs = [(value, there.get(name, "")) for name, value in here.items() if (value or 0) != (there.get(name) or 0)]
    return sum(abs(math.log(a) - math.log(b)) if _is_size(a) and _is_size(b) else _ANOTHER_KIND for a, b in pairs)


def _is_size(value: Any) -> bool:
    return type(value) in (int, float) and value > 0


def _split(problem: Problem) -> tuple[Problem, list[float]]:
    """The problem without its sizes, and their logarithms."""
    sizes = {name: math.log(value) for name, value in problem if _is_size(value)}
    return tuple((name, None if name in sizes else value) for name, value in problem), list(sizes.values())
