"""The page's sections that are plain lists of facts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from ckrepo import CkError
from ckrepo.heavy_hitters import format_heavy_hitters
from ckrepo.settings import load_settings
from ckrepo.terminal import count_of, say
from ckrepo_modules.common.point import UNNAMED_VARIANT
from ckrepo_modules.compare.importance import Share, by_variant, rank_tunables
from ckrepo_modules.experiment.actions.stats import sum_timers
from ckrepo_modules.experiment.labels import HASH_DIGITS, some
from ckrepo_modules.experiment.selection import Selection
from ckrepo_modules.experiment.table import Table, group_rows
from ckrepo_modules.report.contests import Contest

# So that the page opens at once. The table of points has every point, whatever these leave out.
_MOST_RUNS, _MOST_HITTERS = 50, 15
_INTERNAL = ("ck_keys", "format_1_hash", "sources", "history", "clock_offset")
_MOST_TIMED = 20_000
_WITHOUT_TIMERS = ("csv", "kernel-tuner", "t4")  # formats whose many points need not be read


class Excerpt(NamedTuple):
    items: list[Any]
    left_out: int


def summary(table: Table, superseded: int, selection: Selection) -> dict[str, str]:
    statuses = Counter(table.column("status"))
    stamps = sorted({stamp[:10] for stamp in set(table.column("timestamp")) if stamp})
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    facts = {
        "Points": f"{len(table):,}, all ok" if set(statuses) == {"ok"} else f"{len(table):,}: {tally}",
        "Replaced": f"{count_of(superseded, 'older point')}, marked in the table" if superseded else "",
        "Selected by": ", ".join(f"{key}: {value}" for key, value in asdict(selection).items() if value),
        "Programs": _listed(table.column("program")),
        "Variants": _listed([] if set(table.column("variant")) == {UNNAMED_VARIANT} else table.column("variant")),
        "Devices": _listed(table.column("device")),
        "Recorded": " to ".join(dict.fromkeys(stamps[:1] + stamps[-1:])),
    }
    return {name: text for name, text in facts.items() if text}


def _listed(values: list[Any]) -> str:
    return some(filter(None, dict.fromkeys(values)), 13)


def shares(table: Table, metric: str, contests: list[Contest]) -> dict[str, list[Share]]:
    """By variant, the most frequent winner first. A variant's only tunable would tell nothing: it explains all."""
    try:
        variants = by_variant(rank_tunables(table, metric))
    except CkError as error:
        say(f"the ranking of the tunables is left out: {error}")
        return {}
    wins = Counter(contest.table.column("variant")[contest.winner] for contest in contests) if variants else Counter()
    telling = [name for name, own in variants.items() if len(own) > 1]
    return {name: variants[name] for name in sorted(telling, key=lambda name: -wins[name])}


def runs(table: Table) -> Excerpt:
    """Newest first. Variants of one run may differ in a fact, such as the source hash, so each fact is a list."""
    provenances, groups = table.provenances, group_rows(table, ["experiment", "run_id"])
    items = []
    for rows in list(groups.values())[::-1][:_MOST_RUNS]:
        facts = defaultdict(list)
        for provenance in {id(provenances[row]): provenances[row] for row in rows}.values():
            for name, value in _flattened({key: value for key, value in provenance.items() if key not in _INTERNAL}):
                facts[name].append(value[:HASH_DIGITS] if name in ("source_hash", "git.commit") else value)
        first = provenances[rows[0]]
        when = (table.column("timestamp")[rows[0]] or "")[:19].replace("T", " ")
        words = (first.get("action") or first.get("origin"), count_of(len(rows), "point"), when and f"{when} UTC")
        heading = ", ".join(filter(None, (*words, first.get("device", {}).get("name"))))
        items.append((heading, {name: _listed(values) for name, values in facts.items()}))
    return Excerpt(items, len(groups) - len(items))


def _flattened(facts: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif text := " ".join(map(str, value)) if isinstance(value, list) else str(value):
            yield f"{prefix}{name}", text


def heavy_hitters(table: Table) -> str:
    provenances, newest = table.provenances, range(len(table))[-_MOST_TIMED:]
    rows = [row for row in newest if provenances[row].get("details", {}).get("format") not in _WITHOUT_TIMERS]
    timed = [point for point in table.points(rows) if point.get("timers")]
    if not timed:
        return ""
    among = f" among the newest {_MOST_TIMED:,}" if len(table) > _MOST_TIMED else ""
    text = format_heavy_hitters(sum_timers(timed)[:_MOST_HITTERS], load_settings().wrap)
    return f"The sum of {count_of(len(timed), 'point')}{among}.\n\n{text}"
