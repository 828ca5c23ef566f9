"""Looks up a program's choices by case, in time and memory that do not grow with how many are recorded."""

import bisect
import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from ckrepo import CkError, Entry, timer
from ckrepo_modules.experiment.choices import Case
from ckrepo_modules.experiment.nearest import Problem, nearest_first, place_of
from ckrepo_modules.experiment.search import find_experiments
from ckrepo_modules.experiment.storage.cache import entry_cache_path
from ckrepo_modules.experiment.storage.cached_list import CachedList
from ckrepo_modules.experiment.storage.contents import despite_compaction
from ckrepo_modules.experiment.storage.layout import segment_stamps
from ckrepo_modules.experiment.storage.records import Choice
from ckrepo_modules.experiment.stored_choices import read_choices

_SHARED = ("program", "source_hash", "variant", "among", "dataset", "cold_cache", "objective", "maximize")


class ChoiceGroup(NamedTuple):
    """One experiment's choices that differ only in their problems and winners, sorted by problem."""

    entry: Entry
    latest: Choice
    items: CachedList  # each a problem's place, the problem and the choice
    rows: range

    def at(self, problem: Problem) -> list[Choice]:
        place, rows = place_of(problem), self.rows
        start = bisect.bisect_left(self.items, place, rows.start, rows.stop, key=itemgetter(0))
        stop = bisect.bisect_right(self.items, place, start, rows.stop, key=itemgetter(0))
        return [choice for _, own, choice in map(self.items.__getitem__, range(start, stop)) if own == problem]


def find_choices(program: str, source_hashes: Collection[str]) -> list[ChoiceGroup]:
    """Those of this program, or of one of these revisions under any name."""
    groups = []
    with timer("search records"):
        for entry in find_experiments(program, source_hashes):
            with suppress(OSError, CkError):
                stamps = despite_compaction(partial(segment_stamps, entry))
                items = CachedList(entry_cache_path("choice-index", entry), stamps, partial(_index, entry))
                groups += [ChoiceGroup(entry, latest, items, range(*span)) for latest, span in items[0]]
    return [one for one in groups if one.latest["program"] == program or one.latest["source_hash"] in source_hashes]


def nearest_problems(groups: Iterable[ChoiceGroup], problem: Problem) -> Iterator[Problem]:
    """Those that the groups hold choices for, and that differ from `problem` only in sizes. The nearest comes first."""
    found = heapq.merge(*(nearest_first(one.items, one.rows, problem) for one in groups), key=itemgetter(0))
    return (one for one, _ in groupby(map(itemgetter(1), found)))


def _index(entry: Entry) -> list[Any]:
    """The first item has each group's latest choice and rows."""
    groups = defaultdict(list)
    for choice in read_choices(entry):
        with suppress(TypeError):  # a parameter that is no scalar, in a stranger's record
            case = Case.of_choice(choice)
            hash(case)
            key = case.device, itemgetter(*_SHARED)(choice), "rule" in choice and choice["order"]  # a rule is alone
            groups[key].append((place_of(case.problem), case.problem, choice))
    items: list[Any] = [[]]
    for own in groups.values():
        latest = max((choice for _, _, choice in own), key=itemgetter("order"))
        items[0].append((latest, (len(items), len(items) + len(own))))
        items += sorted(own, key=itemgetter(0))
    return items
