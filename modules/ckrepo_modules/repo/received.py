"""Finds the entries in an unpacked archive, however many folders were packed around them."""

from collections.abc import Iterator
from pathlib import Path

from ckrepo import CkError, Entry
from ckrepo.names import CK_MODULES, check_alias, is_uid, module_name
from ckrepo.registry import registry
from ckrepo.repos import DESCRIPTION_FILE, Repo

_ENTRY_FILES = ("meta.json", "info.json", "data.json")


def find_received(root: Path) -> list[Entry]:
    """Their `directory` is where they lie now."""
    repo = Repo("archive", "", root, "added")
    entries: dict[str, Entry] = {}
    for directory in _entry_directories(root, root):
        info = Entry(repo, "", "", str(directory)).read_cm("info.json")
        module = _module_of(directory, root, module_name(str(info.get("backup_module_uoa", ""))))
        name = str(info.get("data_name", "")) if directory == root else directory.name
        entry = Entry(repo, check_alias(module, "a module"), check_alias(name, "an entry"), str(directory))
        if entries.setdefault(str(entry).casefold(), entry) is not entry:
            raise CkError(f"the archive holds {entry} twice, or in two letter cases; nothing was unpacked")
    return list(entries.values())


def _entry_directories(directory: Path, root: Path) -> Iterator[Path]:
    children = sorted(child for child in directory.iterdir() if child.is_dir() and not child.name.startswith("."))
    if not (directory / DESCRIPTION_FILE).exists() and any((directory / ".cm" / f).is_file() for f in _ENTRY_FILES):
        yield directory
    elif directory != root and registry().has_builtin_kind(directory.name) and _is_module(directory, children):
        yield from children  # these are entries even with no .cm
    else:
        for child in children:
            yield from _entry_directories(child, root)


def _is_module(directory: Path, children: list[Path]) -> bool:
    """Or is it a repository that happens to be called experiment?"""
    return not (directory / DESCRIPTION_FILE).exists() and not any(
        (grandchild / ".cm" / "meta.json").is_file() for child in children for grandchild in child.iterdir()
    )


def _module_of(directory: Path, root: Path, stated: str) -> str:
    """The folder above an entry is its module, unless the entry was packed alone or from some other folder."""
    above = directory.parent.name if root in directory.parent.parents else ""
    in_repository = above in CK_MODULES or (above and (directory.parent / ".cm").is_dir())
    module = above if in_repository or not stated or is_uid(stated) else stated
    if not module:
        raise CkError("an entry in the archive does not say what module it is of; pack it as MODULE/NAME/")
    return module
