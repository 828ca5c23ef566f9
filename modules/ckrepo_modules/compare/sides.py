"""Which experiments, variant and devices the two sides of a comparison are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ckrepo import CkError, Entry, Target
from ckrepo.errors import NotFoundError
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.compare.case_pairs import match_cases
from ckrepo_modules.experiment.host_baselines import beside_gpus, narrow_with_hosts, without_hosts
from ckrepo_modules.experiment.labels import some
from ckrepo_modules.experiment.objectives import choose_objective
from ckrepo_modules.experiment.selection import Filters, Selection, newest_runs, require_points, select_entries
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.verdict.judge import CasePair


class Baseline(NamedTuple):
    experiment: str | None
    variant: str | None
    device: str | None


class Sides(NamedTuple):
    pairs: list[CasePair]
    objective: Objective
    entries: list[Entry]
    title: str
    names: Sequence[str] = ("new", "old")
    notes: Sequence[str] = ()
    history: Table | None = None  # the new side with its older revisions, of which a picture must tell


def choose_sides(
    table: Table,
    baseline: Baseline,
    selection: Selection,
    ranking: ObjectiveFlags,
    metric: str | None,
    ignore: list[str],
) -> Sides:
    new, old, variant = _experiments(table, baseline)
    within_one, device = old is new, baseline.device or selection.device
    objective = choose_objective(narrow_with_hosts(old, Filters(device=device)), ranking, metric)
    theirs = replace(selection, device=device, status=None, variant=[variant] if variant else selection.variant)
    old, new = require_points(narrow_with_hosts(old, theirs)), require_points(narrow_with_hosts(new, selection))
    old = without_hosts(old) or old if baseline.device else old
    if within_one:
        taken = set(old.column("point"))
        if not (new := new.filter(point not in taken for point in new.column("point"))):
            raise CkError("every chosen point belongs to the baseline; choose others with --variant or --device")
    history, new = new, newest_runs(new)
    # A baseline is of an older source by its nature, and a case that it lost would pass unseen.
    old = newest_runs(old, of_any_source=not within_one, whose="the baseline: ")
    new, old, winners, notes = _devices(new, old, ignore, asked=bool(baseline.device), gate=not within_one)
    pairs, more = match_cases(new, old, objective, ignore, across_variants=bool(variant), winners=winners)
    against = " ".join(dict.fromkeys(filter(None, (baseline.experiment, variant, baseline.device))))
    title = f"{', '.join(entry.name for entry in new.entries)} against {against}"
    sides = Sides(pairs, objective, [*new.entries, *old.entries], title, notes=[*notes, *more], history=history)
    if variant:
        return sides._replace(names=("variant", variant))
    if baseline.device and within_one:
        return sides._replace(names=(selection.device or "device", baseline.device))
    return sides


def _experiments(table: Table, baseline: Baseline) -> tuple[Table, Table, str | None]:
    """Each side's points before any filter, and the baseline's variant. --baseline can name a variant too."""
    if not baseline.experiment:
        return table, table, baseline.variant if any(baseline) else _own_baseline(table)
    if (target := Target.parse(baseline.experiment, "experiment")).module != "experiment":
        advice = "to time two programs, use `run --against`"
        raise CkError(f"--baseline names an experiment, not {baseline.experiment!r}; {advice}")
    try:
        theirs = _others(select_entries(target), table.entries)
    except NotFoundError:
        if baseline.variant or baseline.experiment not in table.column("variant"):
            raise
        return table, table, baseline.experiment
    ours = _others(table.entries, theirs)
    new = table if ours == table.entries else require_points(Table.load(ours))
    return new, require_points(Table.load(theirs)), baseline.variant


def _devices(
    new: Table, old: Table, ignore: list[str], *, asked: bool, gate: bool
) -> tuple[Table, Table, bool, list[str]]:
    """The sides, whether their winners are compared, and notes. A device that both sides have meets itself."""
    # Another name is not enough: the machines of a CI service change, and a lost variant must still show.
    kinds = sorted(str(kind) for table in (new, old) for kind in set(without_hosts(table).column("device_type")))
    if across := asked or kinds == ["cpu", "gpu"]:
        notes = [f"{note}, so it is left out" for note in beside_gpus(new)[1] if without_hosts(new)]
        new, old = without_hosts(new) or new, without_hosts(old) or old
    else:
        (new, notes), (old, old_notes) = beside_gpus(new), beside_gpus(old)
        notes = list(dict.fromkeys([*notes, *old_notes]))
    ours, theirs = set(new.column("device")), old.column("device")
    if ours.isdisjoint(theirs) or "device" in ignore:
        if old.varying(["device"]) and "device" not in ignore:
            raise CkError(f"the baseline has several devices ({some(theirs)}); choose one with --baseline-device")
        ran = old.where("status == 'ok'")
        return new, old, across and not (gate and ran.free_of(ran.problem_columns, ["variant"])), notes
    # One baseline can serve several machines, but a device that is gone from its machine must show as missing.
    places = [machine or device for device, machine in old.keys(["device", "machine"])]
    shared = {place for place, device in zip(places, theirs, strict=True) if device in ours}
    old = old.filter(place in shared for place in places)
    if gone := set(theirs) - set(old.column("device")):
        notes.append(f"the baseline's points from {some(gone)} are left out: no new point is from their machine")
    return new, old, False, notes


def _others(entries: list[Entry], taken: list[Entry]) -> list[Entry]:
    """A wildcard or a tag can name the other side too, and a point would then vouch for itself."""
    return [entry for entry in entries if all(entry.directory != one.directory for one in taken)] or entries


def _own_baseline(table: Table) -> str:
    named = {provenance.get("baseline") for provenance in table.provenances} & set(table.column("variant"))
    if len(named) != 1:
        raise CkError("say what to compare with: --baseline=EXPERIMENT, --baseline-variant or --baseline-device")
    return str(named.pop())
