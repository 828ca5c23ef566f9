"""A variant's source changes while an experiment grows. Results of different revisions must not be ranked or joined."""

from typing import Any

from ckrepo.terminal import count_of
from ckrepo_modules.experiment.table import Table

_SCOPE = ["experiment", "device", "machine", "program", "variant"]


def latest_revisions(table: Table) -> Table:
    """Of each variant on each device, the rows of the source that was measured last, whatever the problem."""
    if not table.varying(["source_hash"]):
        return table
    scopes = _scopes(table)
    latest = _latest(table, scopes)
    rows = zip(scopes, table.column("source_hash"), strict=True)
    return table.filter(not source or source == latest[scope] for scope, source in rows)


def revision_notes(table: Table, current: Table | None = None) -> list[str]:
    """What a reader of the table's `current` rows has to know."""
    current = latest_revisions(table) if current is None else current
    older, outdated = len(table) - len(current), _outdated_variants(current)
    subjects = [f"left out {count_of(older, 'point')}"] if older else []
    subjects += [f"the chosen points of {', '.join(outdated)} were"] if outdated else []
    return [f"{subject} measured before the source was last changed" for subject in subjects]


def _outdated_variants(table: Table) -> list[str]:
    """The variants of which a filter kept only a revision that the experiment has since replaced."""
    if table.whole is table or not table.whole.varying(["source_hash"]):
        return []
    chosen, latest = (_latest(one, _scopes(one)) for one in (table, table.whole))
    return sorted({scope[-1] for scope, source in chosen.items() if source != latest[scope]})


def _scopes(table: Table) -> list[tuple[Any, ...]]:
    """A program that was given as a dict has another source for each problem, with no edit."""
    rows = zip(table.provenances, table.keys(table.parameters), table.keys(_SCOPE), strict=True)
    return [(problem if own.get("details", {}).get("inline") else (), *scope) for own, problem, scope in rows]


def _latest(table: Table, scopes: list[tuple[Any, ...]]) -> dict[tuple[Any, ...], str]:
    sources, timestamps = table.column("source_hash"), table.column("timestamp")
    return {scopes[row]: sources[row] for row in sorted(range(len(table)), key=timestamps.__getitem__) if sources[row]}
