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
    rows = zip(scopes, _revisions(table), strict=True)
    return table.filter(not revision or revision == latest[scope] for scope, revision in rows)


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


def _revisions(table: Table) -> list[str | None]:
    """Each row's. A hash of format 1 counts as the revision of the same source, where a later point tells which."""
    same = {one.get("format_1_hash"): one.get("source_hash") for one in table.whole.distinct_provenances}
    return [source and same.get(source, source) for source in table.column("source_hash")]


def _latest(table: Table, scopes: list[tuple[Any, ...]]) -> dict[tuple[Any, ...], str | None]:
    revisions, rows = _revisions(table), sorted(range(len(table)), key=table.orders.__getitem__)
    return {scopes[row]: revisions[row] for row in rows if revisions[row]}
