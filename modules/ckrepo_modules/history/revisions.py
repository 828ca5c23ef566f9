"""`revisions` and `checkout`: the sources that an experiment's points were measured with."""

from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.terminal import count_of
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.experiment.labels import HASH_DIGITS
from ckrepo_modules.experiment.objectives import objective_of
from ckrepo_modules.experiment.ranking import best_first
from ckrepo_modules.experiment.selection import Selection, require_points, select_table
from ckrepo_modules.experiment.table import Table, group_rows
from ckrepo_modules.repo.sources import Sources, is_kept
from ckrepo_modules.run.output import show_columns
from ckrepo_modules.run.recorded import point_in, sources_of, write_sources


def revisions(
    target: Target, *, selection: Selection, ranking: ObjectiveFlags, diff: list[str] | None = None
) -> dict[str, Any]:
    """List an experiment's revisions, oldest first, each with its best point on each problem. Or show how two differ.

    Args:
        diff: Two revisions or points, OLD,NEW, by the start of their ids. A single one is compared with the revision
            before it.
    """
    table = require_points(select_table(target, selection))
    if not (table := table.filter(table.column("source_hash"))):
        raise CkError(f"no point of {target} has a revision; only what ck-lite measured with a program has one")
    if diff is not None:
        return _difference(table, diff)
    objective, problem = objective_of(table, ranking), table.varying(table.problem_columns)
    groups = group_rows(table, ["variant", "source_hash", *problem]).values()
    places = {row: place for place, row in enumerate(best_first(table, objective))}
    bests = table.take([min(own, key=places.__getitem__) for own in groups])
    shown = bests.rows(["source_hash", "program", "variant", *problem, "status", "point", objective.expression])
    provenances, times = table.provenances, table.column("timestamp")
    rows = [
        row
        | ({} if row["status"] == "ok" else {objective.expression: None})
        | _origin([provenances[at] for at in own])
        | {"kept": is_kept(best.get("sources", ""), table.entries), "points": len(own), "timestamp": times[own[0]]}
        for row, best, own in zip(shown, bests.provenances, groups, strict=True)
    ]
    return {"rows": rows, "columns": ["variant", *problem, objective.expression]}


def _origin(provenances: list[Provenance]) -> dict[str, Any]:
    """The commit and the notes of one revision. A commit that it was measured at unedited comes first."""
    states = [one["git"] for one in provenances if "git" in one]
    git: dict[str, Any] = min(states, key=lambda state: bool(state.get("dirty")), default={})
    note = "; ".join(dict.fromkeys(one["note"] for one in provenances if "note" in one))
    return {"commit": git.get("commit"), "dirty": git.get("dirty"), "note": note}


def _named_row(table: Table, start: str) -> int:
    """The point with this id, or the newest of this revision."""
    names = {name: row for row, pair in enumerate(table.keys(["source_hash", "point"])) for name in pair if name}
    found = [name for name in names if name.startswith(start.lower())]
    if len(found) != 1:
        problem = f"{len(found)} revisions and points start" if found else "no revision or point starts"
        raise CkError(f"{problem} with {start!r}; `ck-lite revisions {table.entries[0]}` lists them")
    return names[found[0]]


def _difference(table: Table, names: list[str]) -> dict[str, Any]:
    if len(names) not in (1, 2):
        raise CkError("--diff takes one revision, or two as OLD,NEW")
    rows = [_named_row(table, name) for name in names]
    if len(rows) == 1:
        keys = table.keys(["variant", "source_hash"])
        earlier = [row for row in range(keys.index(keys[rows[0]])) if keys[row][0] == keys[rows[0]][0]]
        if not earlier:
            raise CkError(f"{names[0]} is the first revision of {keys[rows[0]][0]}; give two, as --diff=OLD,NEW")
        rows.insert(0, earlier[-1])
    old, new = table.points(rows)
    text = "".join(_patch(sources_of(old, table.entries), sources_of(new, table.entries)))
    return {"old": _revision(old), "new": _revision(new), "diff": text}


def _revision(point: Point) -> str:
    return point["provenance"]["source_hash"]


def _patch(old: Sources, new: Sources) -> Iterator[str]:
    """As `diff -u` writes it."""
    for name in sorted(old.contents | new.contents):
        sides = old.contents.get(name, b""), new.contents.get(name, b"")
        if sides[0] == sides[1]:
            continue
        if any(b"\0" in side for side in sides):
            yield f"Binary files a/{name} and b/{name} differ\n"
        elif len({side.replace(b"\r\n", b"\n") for side in sides}) == 1:
            yield f"Files a/{name} and b/{name} differ only in their line ends\n"
        else:
            before, after = ([line.decode(errors="replace") for line in side.splitlines(True)] for side in sides)
            for line in unified_diff(before, after, f"a/{name}", f"b/{name}"):
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def show_revisions(result: dict[str, Any]) -> str:
    if "diff" in result:
        same = "their sources are the same"
        if result["old"] != result["new"]:
            same = "their kept sources are the same; the variant differs, or a file that is named by an absolute path"
        return str(result["diff"]).replace("\r\n", "\n").removesuffix("\n") or same
    rows = result["rows"]
    columns = {"revision": [row["source_hash"][:HASH_DIGITS] for row in rows]}
    columns |= {name: [row[name] for row in rows] for name in result["columns"]}
    columns |= {
        "status": [row["status"] * (row["status"] != "ok") for row in rows],
        "best point": [row["point"] for row in rows],
        "recorded": [row["timestamp"][:16].replace("T", " ") for row in rows],
        "commit": [row["commit"] and row["commit"][:HASH_DIGITS] + " edited" * bool(row["dirty"]) for row in rows],
        "sources": ["not kept" * (not row["kept"]) for row in rows],
        "note": [row["note"] for row in rows],
    }
    return show_columns(columns)


def checkout(entry: Entry, *, path: Path, point: str = "", revision: str = "") -> dict[str, Any]:
    """Write out the sources that a point was measured with. No existing file is replaced, and nothing is executed.

    Args:
        path: The directory to write them to.
        point: The point's id, or its start. An experiment of one point needs none.
        revision: In place of a point, a revision as `revisions` lists it.
    """
    if point and revision:
        raise CkError("give --point or --revision, not both")
    if revision:
        table = require_points(Table.load([entry]))
        point = table.column("point")[_named_row(table, revision)]
    chosen = point_in(entry, point)
    sources = sources_of(chosen, [entry])
    directory = write_sources(sources, path.resolve())
    return {"path": str(directory), "files": sorted(sources.listing), "source_hash": _revision(chosen)}


def show_checkout(result: dict[str, Any]) -> str:
    files = count_of(len(result["files"]), "file")
    return f"wrote revision {result['source_hash'][:HASH_DIGITS]} ({files}); the program is in {result['path']}"
