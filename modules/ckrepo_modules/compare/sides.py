"""Which experiments, variant and devices the two sides of a comparison are."""

from ckrepo import CkError, Entry, Target
from ckrepo_modules.experiment.host_baselines import beside_gpus, without_hosts
from ckrepo_modules.experiment.labels import some
from ckrepo_modules.experiment.table import Table


def choose_devices(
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


def other_entries(entries: list[Entry], taken: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if all(entry.directory != one.directory for one in taken)] or entries


def baseline_target(name: str) -> Target:
    target = Target.parse(name, "experiment")
    if target.module != "experiment":
        raise CkError(f"--baseline names an experiment, not {name!r}; to time two programs, use `run --against`")
    return target


def own_baseline(table: Table) -> str:
    named = {provenance.get("baseline") for provenance in table.provenances} & set(table.column("variant"))
    if len(named) != 1:
        raise CkError("say what to compare with: --baseline=EXPERIMENT, --baseline-variant or --baseline-device")
    return str(named.pop())
