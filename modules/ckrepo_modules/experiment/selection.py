"""The flags by which every reader chooses experiments and points."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ckrepo import CkError, Entry, Target
from ckrepo.errors import NotFoundError, suggest
from ckrepo.lookup import find_entries, find_entry, having_tags, list_entries
from ckrepo.names import matches
from ckrepo.terminal import count_of, say
from ckrepo_modules.common.point import Status
from ckrepo_modules.experiment.copies import tell_of_other_copies
from ckrepo_modules.experiment.revisions import latest_revisions, revision_notes
from ckrepo_modules.experiment.table import Table


@dataclass(frozen=True, kw_only=True)
class Filters:
    """
    Args:
        where: Keep the points for which this expression of columns is true, such as 'n >= 512 and verified'.
        device: Keep the points of one device: cpu, gpu, a part of its or its platform's name, or a machine's id.
        variant: Keep these variants. A name can hold * and ?.
        status: Keep the points that have one of these statuses.
    """

    where: str | None = None
    device: str | None = None
    variant: list[str] | None = None
    status: list[Status] | None = None

    @property
    def narrows(self) -> bool:
        return any((self.where, self.device, self.variant, self.status))


@dataclass(frozen=True, kw_only=True)
class Selection(Filters):
    """
    Args:
        tags: Use the experiments that have all of these tags.
    """

    tags: list[str] | None = None


def select_entries(target: Target, tags: list[str] | None = None) -> list[Entry]:
    """The experiments that a name, several names with commas between, a wildcard or tags choose. At least one."""
    target = target._replace(module=target.module or "experiment")
    if not target.name and not tags:
        raise CkError("name an experiment, as in experiment:NAME, or choose some with --tags")
    entries = [] if target.name else list_entries(target)
    for name in filter(None, map(str.strip, target.name.split(","))):
        one = target._replace(name=name)
        entries += find_entries(one) if one.is_pattern else [find_entry(one)]
        if not one.repo and not one.is_pattern:
            tell_of_other_copies(entries[-1])
    entries = list({entry.directory: entry for entry in entries}.values())
    entries = having_tags(entries, tags) if tags else entries
    if not entries:
        wanted = f"has the tags {', '.join(tags)}" if tags else "exists"
        raise NotFoundError(f"no {target} {wanted}; see `ck-lite list experiment`")
    return entries


def select_table(target: Target, selection: Selection | None = None) -> Table:
    """Every point that the selection keeps: failed ones and older runs too."""
    selection = selection or Selection()
    return narrow(Table.load(select_entries(target, selection.tags)), selection)


def narrow(table: Table, selection: Filters) -> Table:
    if not len(table):
        return table
    if selection.device:
        table = _on_device(table, selection.device)
    if selection.variant and selection.variant != ["all"]:
        table = _of_variants(table, selection.variant)
    if selection.status:
        table = table.filter(status in selection.status for status in table.column("status"))
    return table.where(selection.where) if selection.where else table


def newest_runs(table: Table, apart: Sequence[str] = (), *, of_any_source: bool = False, whose: str = "") -> Table:
    """The newest run of each case, of the latest source of its variant. It tells the user what it left out."""
    current = table if of_any_source else latest_revisions(table)
    for note in revision_notes(table, current):
        say(f"{whose}{note}; `table` shows all, and --where can choose a source_hash")
    newest, left_out = current.newest(apart)
    left_out -= sum(current.column("quick")) - sum(newest.column("quick"))  # a search repeats its leaders itself
    if left_out:
        say(f"{whose}left out {count_of(left_out, 'older point')} of cases that were run again; `table` shows all")
    return newest


def _on_device(table: Table, wanted: str) -> Table:
    keys = table.keys(["device", "device_type", "machine"])
    devices, folded = set(keys), wanted.casefold()
    chosen = {key for key in devices if folded in (str(part).casefold() for part in key if part)}
    chosen = chosen or {key for key in devices if folded in (key[0] or "").casefold()}
    if not chosen:
        from ckrepo_modules.device.description import known_as  # few commands need it, and it slows the start

        records = {key: source.get("device", {}) for key, source in zip(keys, table.provenances, strict=True)}
        chosen = {key for key, facts in records.items() if folded in known_as(facts)}
    if not chosen:
        raise CkError(f"no point is from device {wanted!r}{suggest(wanted, (key[0] for key in devices if key[0]))}")
    return table.filter(key in chosen for key in keys)


def _of_variants(table: Table, patterns: list[str]) -> Table:
    variants = table.column("variant")
    known, chosen = set(variants), set()
    for pattern in patterns:
        if not (matching := {name for name in known if name == pattern or matches(pattern, name)}):
            raise CkError(f"no point has variant {pattern!r}{suggest(pattern, known)}")
        chosen |= matching
    return table.filter(variant in chosen for variant in variants)


def match_point(wanted: str, ids: Collection[str], entry: Entry) -> str:
    """The one id that is or starts with `wanted`."""
    if wanted in ids:
        return wanted
    found = sorted(one for one in ids if wanted and one.startswith(wanted.lower()))
    if len(found) > 1:
        raise CkError(f"{count_of(len(found), 'point')} start with {wanted!r}{suggest('', found)}")
    if not found:
        raise CkError(f"{entry} has no point {wanted!r}; `ck-lite table {entry}` shows the ids")
    return found[0]


def require_points(table: Table) -> Table:
    if not len(table):
        names = ", ".join(map(str, table.entries))
        raise CkError(f"no points of {names} are chosen; `ck-lite table` shows what it has")
    return table
