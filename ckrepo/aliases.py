"""The alias files by which CK finds an entry."""

from pathlib import Path

from ckrepo.entries import Entry
from ckrepo.errors import describe_os_error
from ckrepo.files import write_atomically
from ckrepo.names import module_uid
from ckrepo.terminal import say


def write_aliases(entry: Entry) -> None:
    """Write the files by which CK finds the entry. ck-lite needs none of them."""
    _write_alias(entry.repo.path, entry.module, module_uid(entry.module))
    _write_alias(entry.path.parent, entry.name, entry.uid)


def offer_aliases(entry: Entry) -> None:
    """For an entry that is in place: it is whole without them, so the action has not failed."""
    try:
        write_aliases(entry)
    except OSError as error:
        say(f"warning: {describe_os_error(error)}; {entry.cid} is intact, but CK itself will not find it by name")


def _write_alias(directory: Path, alias: str, uid: str) -> None:
    if alias != uid and not (directory / ".cm" / f"alias-a-{alias}").exists():
        write_atomically(directory / ".cm" / f"alias-u-{uid}", f"{alias}\n".encode(), durable=False)
        write_atomically(directory / ".cm" / f"alias-a-{alias}", f"{uid}\n".encode(), durable=False)


def remove_aliases(entry: Entry) -> None:
    aliases = entry.path.parent / ".cm"
    by_name = aliases / f"alias-a-{entry.name}"
    if by_name.exists():
        (aliases / f"alias-u-{entry.uid}").unlink(missing_ok=True)
        by_name.unlink()
