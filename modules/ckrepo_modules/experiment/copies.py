"""Experiments of one name in several repositories, which are mostly copies that have grown apart."""

from collections.abc import Iterable, Iterator

from ckrepo import CkError, Entry, Target
from ckrepo.lookup import list_entries
from ckrepo.terminal import count_of, say
from ckrepo_modules.experiment.columns import ENTRY, Columns, Loaded, load_columns, take
from ckrepo_modules.experiment.storage.contents import deleted_in


def parts_of(namesakes: dict[Entry, Loaded]) -> Iterator[Columns]:
    """Experiments of one name that share a point are copies, and read as their union. Others stay apart."""
    known = [{*one.columns["point"], *one.turns} for one in namesakes.values()] if len(namesakes) > 1 else []
    are_copies = sum(map(len, known)) > len(set().union(*known))
    taken = _deleted(namesakes.values()) if are_copies else set()
    for entry, (columns, _, _) in namesakes.items():
        if are_copies:
            columns = take(columns, [row for row, point in enumerate(columns["point"]) if point not in taken])
            taken.update(columns["point"])
        name, count = entry.cid if known and not are_copies else entry.name, len(columns["point"])
        yield columns | {"experiment": [name] * count, ENTRY: [entry] * count}


def _deleted(copies: Iterable[Loaded]) -> set[str]:
    """Of the marks on a point, the latest in any copy counts."""
    return deleted_in(dict(sorted(mark for one in copies for mark in one.turns.items())))


def tell_of_other_copies(entry: Entry) -> None:
    """A name alone reads the first repository's copy, and a pull may have brought another more."""
    for other in list_entries(Target("", "experiment", entry.name)):
        if other.directory == entry.directory:
            continue
        try:
            ours, theirs = load_columns(entry), load_columns(other)
        except (CkError, OSError):
            continue  # whoever reads it is told
        if more := set(theirs.columns["point"]).difference(ours.columns["point"], _deleted([ours, theirs])):
            say(
                f"{other.cid} has {count_of(len(more), 'point')} that {entry.cid} lacks; "
                f"read both as '*:{entry}', or merge them with `ck-lite cp {other.cid} {entry.repo.name}::`"
            )
