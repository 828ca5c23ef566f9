"""Pairs each new point with the baseline's point of the same case: the one whose case columns are equal."""

from collections.abc import Iterator, Sequence

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.common.limits import parse_objective
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import is_failure
from ckrepo_modules.compare.spread import points_with
from ckrepo_modules.experiment.labels import HASH_DIGITS, row_labels, some
from ckrepo_modules.experiment.ranking import best_first, first_rows
from ckrepo_modules.experiment.table import Table, group_rows
from ckrepo_modules.verdict.judge import CasePair

_MOST_CONSTANTS_NAMED, _MOST_CAUSES = 8, 6

_Match = tuple[int | None, int | None]  # a row of the new table and one of the old


def match_cases(
    new: Table, old: Table, objective: Objective, ignore: Sequence[str], *, across_variants: bool, winners: bool
) -> tuple[list[CasePair], list[str]]:
    """The pairs, and notes on what differs between their sides."""
    names = list(dict.fromkeys([*new.case_columns, *old.case_columns]))
    for name in set(ignore) - {*names, "device"}:
        raise CkError(f"--ignore takes a column that tells cases apart, not {name!r}{suggest(name, names)}")
    if not new.varying(["program"]) and not old.varying(["program"]):
        names.remove("program")  # another tool calls it by another name
    device = ["device"] if "device" not in ignore and set(new.column("device")) & set(old.column("device")) else []
    columns = [name for name in (*device, *names) if name not in (*ignore, *["variant"] * across_variants)]
    problem = [name for name in columns if name not in ("variant", *new.tunables, *old.tunables)]
    read = [objective.expression] if old.has(objective.expression) else parse_objective(objective.expression).names
    new, old = (_with_blanks(table, [*names, *read]) for table in (new, old))
    order = best_first(old, objective) if across_variants or ignore else range(len(old))[::-1]
    matches: list[_Match] = []
    keys: list[list[str]] = []  # the columns by which each group was paired
    for rows in group_rows(new, ["variant"] * across_variants).values():
        key = [*problem, *_swept_alike(new.take(rows), old, columns)] if across_variants else columns
        matches += _match(new, rows, old, order, key, objective)
        keys.append(problem if winners and not across_variants else key)
    if winners and not across_variants:
        matches = _with_winners(matches, new, old, ["program", *problem], objective)
    if not (both := [(a, b) for a, b in matches if a is not None and b is not None]):
        raise CkError(f"no case in common: {_why_apart(new, old, problem if across_variants else columns)}")
    notes = list(_changes(new, old, both))
    if (across_variants or winners or ignore) and any(len(set(old.keys(key))) < len(old) for key in keys):
        notes.append("where the baseline has several configurations for a case, its best is used")
    constant = [name for name in names if name != "variant" and len({*new.column(name), *old.column(name)}) == 1]
    shown = [name for name in names if name not in constant or len(constant) <= _MOST_CONSTANTS_NAMED]  # CK has dozens
    labels, old_labels = (row_labels(t, [*shown, *t.varying(["device", "machine", "experiment"])]) for t in (new, old))
    points, old_points = (points_with(table, objective.expression) for table in (new, old))
    pairs = []
    for a, b in matches:
        ours, theirs = None if a is None else points[a], None if b is None else old_points[b]
        label = old_labels[b or 0] if a is None else labels[a]
        if ours and theirs and ours["variant"] != theirs["variant"] and not across_variants:
            label += f" vs {theirs['variant']}"
        for point, mark in ((ours, " (quick trial)"), (theirs, " (against a quick trial)")):
            label += mark if point and point["provenance"].get("quick") else ""
        pairs.append(CasePair(label, ours, theirs))
    return pairs, notes


def _with_blanks(table: Table, names: list[str]) -> Table:
    return table.with_columns({name: [None] * len(table) for name in names if not table.has(name)}, table.names)


def _swept_alike(variant: Table, old: Table, columns: list[str]) -> list[str]:
    """The tunables by which two variants pair like with like, as in a plan. A search's agree only by chance."""
    for source in (*variant.distinct_provenances, *old.distinct_provenances):
        if source.get("action") == "autotune" or source.get("details", {}).get("format") == "kernel-tuner":
            return []
    swept = [name for name in columns if all(name in (*one.swept, *one.parameters) for one in (variant, old))]
    return [name for name in swept if set(variant.column(name)) & set(old.column(name)) - {None}]


def _match(
    new: Table, rows: list[int], old: Table, order: Sequence[int], columns: list[str], objective: Objective
) -> Iterator[_Match]:
    """Of several baselines for a case, the first in `order` counts: from the same machine, if there is one."""
    places, old_places, quick = new.keys([*columns, "machine"]), old.keys([*columns, "machine"]), old.column("quick")
    anywhere, here = first_rows(old.keys(columns), order), first_rows(old_places, order)
    full = first_rows(old_places, (row for row in order if not quick[row])) if any(quick) else {}
    values, old_values = (table.column(objective.expression) if full else [] for table in (new, old))
    for row in rows:
        best = here.get(places[row], anywhere.get(places[row][:-1]))
        # A quick trial gives no verdict, so it must not shield a point that loses to a full measurement too.
        sure = full.get(old_places[best]) if best is not None and quick[best] else None
        yield row, sure if sure is not None and objective.cost(old_values[sure]) < objective.cost(values[row]) else best
    wanted = {places[row][:-1] for row in rows}
    yield from ((None, row) for row in sorted(row for key, row in anywhere.items() if key not in wanted))


def _with_winners(
    matches: list[_Match], new: Table, old: Table, problem: list[str], objective: Objective
) -> list[_Match]:
    """Two devices seldom run the same variants, so each problem's winners are a pair, in place of one-sided rows."""
    keys, old_keys = new.keys(problem), old.keys(problem)
    statuses, old_statuses = new.column("status"), old.column("status")
    theirs = first_rows(old_keys, (row for row in best_first(old, objective) if old_statuses[row] == "ok"))
    ours = first_rows(new.keys(["device", *problem]), best_first(new, objective)).values()
    pairs = [(a, theirs[keys[a]]) for a in sorted(ours) if statuses[a] == "ok" and keys[a] in theirs]
    settled = {keys[a] for a, _ in pairs}

    def stays(a: int | None, b: int | None) -> bool:
        if a is None:
            return old_keys[b or 0] not in settled
        paired = b is not None and statuses[a] == old_statuses[b] == "ok"
        return paired or is_failure(statuses[a]) or keys[a] not in settled

    return list(dict.fromkeys([*pairs, *(match for match in matches if stays(*match))]))


def _why_apart(new: Table, old: Table, columns: list[str]) -> str:
    """The columns in which no new point agrees with any of the baseline's, and the flag that drops them."""
    causes = {}
    for name in columns:
        ours, theirs = set(new.column(name)), set(old.column(name))
        if ours != theirs and (ours <= {None, ""} or theirs <= {None, ""}):
            causes[name] = f"only {'the baseline has' if ours <= {None, ''} else 'the new points have'} {name}"
        elif ours.isdisjoint(theirs):
            causes[name] = f"{name} is {some(old.column(name))} in the baseline but {some(new.column(name))} now"
    if not causes:
        now, before = (row_labels(table, columns)[0] for table in (new, old))
        return f"a new case is {now!r}, and a baseline case {before!r}"
    advice = f"add --ignore={','.join(causes)} to compare them anyway, or give `import` --rename or --constants"
    return "; ".join([*list(causes.values())[:_MOST_CAUSES], advice])


def _changes(new: Table, old: Table, both: list[tuple[int, int]]) -> Iterator[str]:
    variants, old_variants = new.column("variant"), old.column("variant")
    alike = [(a, b) for a, b in both if variants[a] == old_variants[b]]
    facts = {name: (name, both) for name in ("device", "driver", "machine")}
    facts |= {"program": ("program", alike), "source_hash": ("source", alike)}
    facts |= {name: (f"tunable {name}", alike) for name in new.tunables if name in old.tunables}
    for name, (words, pairs) in facts.items():
        ours, theirs = new.column(name), old.column(name)
        if name == "source_hash":
            ours, theirs = ([revision and revision[:HASH_DIGITS] for revision in side] for side in (ours, theirs))
        if changed := [(ours[a], theirs[b]) for a, b in pairs if ours[a] != theirs[b]]:
            now, before = map(some, zip(*changed, strict=True))
            verb = "differs" if any(None not in pair and "" not in pair for pair in changed) else "may differ"
            yield f"the {words} {verb}: {before} in the baseline, {now} now"
