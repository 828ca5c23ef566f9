"""Experiments of one name in several repositories, which are mostly copies that have grown apart."""

from collections.abc import Iterator

from ckrepo import CkError, Entry, Target
from ckrepo.files import TEMPORARY_PREFIX, copy_contents, writing_to
from ckrepo.lookup import list_entries
from ckrepo.terminal import count_of, say
from ckrepo_modules.experiment.columns import ENTRY, Columns, Loaded, load_columns, take


def parts_of(namesakes: dict[Entry, Loaded]) -> Iterator[Columns]:
    """Experiments of one name that share a point are copies, and read as their union. Others stay apart."""
    known = [{*one.columns["point"], *one.deleted} for one in namesakes.values()] if len(namesakes) > 1 else []
    are_copies = sum(map(len, known)) > len(set().union(*known))
    taken: set[str] = set().union(*(one.deleted for one in namesakes.values()))
    for entry, (columns, _, _) in namesakes.items():
        if are_copies:
            columns = take(columns, [row for row, point in enumerate(columns["point"]) if point not in taken])
            taken.update(columns["point"])
        name, count = entry.cid if known and not are_copies else entry.name, len(columns["point"])
        yield columns | {"experiment": [name] * count, ENTRY: [entry] * count}


def tell_of_other_copies(entry: Entry) -> None:
    """A name alone reads the first repository's copy, and a pull may have brought another more."""
    for other in list_entries(Target("", "experiment", entry.name)):
        if other.directory == entry.directory:
            continue
        try:
            ours, theirs = load_columns(entry), load_columns(other)
        except (CkError, OSError):
            continue  # whoever reads it is told
        if more := set(theirs.columns["point"]).difference(ours.columns["point"], ours.deleted):
            say(
                f"{other.cid} holds {count_of(len(more), 'point')} that {entry.cid} lacks; "
                f"read both as '*:{entry}', or unite them with `ck-lite cp {other.cid} {entry.repo.name}::`"
            )


def unite(entry: Entry, held: Entry) -> None:
    """Give `held` the points, deletions, tags and other files of `entry`."""
    from tempfile import TemporaryDirectory  # readers must not pay for loading these

    from ckrepo_modules.repo.merging import apply_merge, plan_merge

    held.check_writable()
    with writing_to(held.path), TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=held.path.parent) as scratch:
        copy = Entry(entry.repo, entry.module, entry.name, scratch)
        copy_contents(entry.path, copy.path)
        merge = plan_merge(copy, held)
        if merge.differing:
            raise CkError(
                f"nothing was copied, since {merge.differing[0]} differs between {entry.cid} and {held.cid}; "
                "make the two files alike, or give the copy another name"
            )
        outcome = apply_merge(merge, overwrite=False)
    say(f"{held.cid} " + ("already held all of it" if outcome == "unchanged" else "exists, and now holds the union"))
