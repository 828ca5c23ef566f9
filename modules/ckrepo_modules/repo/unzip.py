"""unzip: adds an archive's entries to a repository."""

from functools import cache
from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.lookup import list_entries
from ckrepo.repos import DESCRIPTION_FILE, Repo, repo_for_new_entry
from ckrepo.terminal import count_of, first_few, say
from ckrepo_modules.repo.archive import unpacked
from ckrepo_modules.repo.merge import Merge, apply_merge, plan_merge
from ckrepo_modules.repo.received import find_received

_MOST_LISTED = 6
_CHOICES = (("overwritten", "replaced"), ("kept", "kept"))


def unzip(target: Target, *, file: Path, overwrite: bool = False, keep: bool = False) -> dict[str, Any]:
    """Add an archive's entries to the first repository, or to repo:NAME. Experiments with the same name are merged.

    If a file differs from yours, nothing is unpacked until you choose between them.

    Args:
        file: The zip archive.
        overwrite: Replace your files that differ.
        keep: Keep your files that differ, and unpack the rest.
    """
    if overwrite and keep:
        raise CkError("give --overwrite or --keep, not both")
    if target.module != "repo" and (target.module or target.name):
        raise CkError(f"unzip takes every entry in the archive; name no {target.module}, or a place as repo:NAME")
    named = target.name or target.repo
    repo = repo_for_new_entry(named)
    if not repo.writable:
        repo.prepare_for_writing()  # it says why not
    with unpacked(file, repo.path) as root:
        received = find_received(root)
        if not received:
            raise CkError(f"{file} holds no entries, which are directories MODULE/NAME with a .cm directory in them")
        merges = _plan(received, repo, anywhere=not named)
        differing = [f"{merge.existing}/{name}" for merge in merges for name in merge.differing]
        if differing and not (overwrite or keep):
            raise CkError(
                f"nothing was unpacked, since the archive differs from your copy in {_listed(differing)}; "
                "choose --keep or --overwrite, or rename your entry first"
            )
        _report_loose_files(root, received)
        repo.prepare_for_writing()
        entries = [
            {"outcome": apply_merge(merge, overwrite=overwrite), **merge.existing.identity()} for merge in merges
        ]
    return {"lst": entries, "overwritten": differing * overwrite, "kept": differing * keep}


def _plan(received: list[Entry], repo: Repo, *, anywhere: bool) -> list[Merge]:
    """With no repository named, an experiment joins the one of its name wherever that is, as with --record."""

    @cache
    def neighbours(module: str) -> dict[str, str]:
        path = repo.path / module
        return {child.name.casefold(): child.name for child in path.iterdir()} if path.is_dir() else {}

    merges = []
    for entry in received:
        twins = list_entries(Target("", "experiment", entry.name)) if anywhere and entry.module == "experiment" else []
        existing = next((twin for twin in twins if twin.writable), None)
        if existing is None:
            existing = Entry(repo, entry.module, entry.name)
            if (other := neighbours(entry.module).get(entry.name.casefold(), entry.name)) != entry.name:
                raise CkError(f"the archive's {entry} differs from your {other!r} only in letter case; rename yours")
            if existing.path.parent.is_file() or existing.path.parent.is_symlink():
                raise CkError(f"{existing.path.parent} is a file or a link, and nothing is unpacked through one")
        merges.append(plan_merge(entry, existing))
    return merges


def _report_loose_files(root: Path, received: list[Entry]) -> None:
    taken = {entry.path for entry in received}
    waiting, loose = [root], []
    while waiting:
        if (path := waiting.pop()) in taken or path.name in (".cm", DESCRIPTION_FILE):
            continue
        if path.is_dir():
            waiting += path.iterdir()
        else:
            loose.append(str(path.relative_to(root)))
    if loose:
        say(f"left out {_listed(sorted(loose))}, outside any entry; `add repo --zip=` takes a repository whole")


def _listed(names: list[str]) -> str:
    return f"{count_of(len(names), 'file')} ({', '.join(first_few(names, _MOST_LISTED))})"


def show(result: dict[str, Any]) -> str:
    lines = ["{outcome} {repo_uoa}:{module_uoa}:{data_uoa}".format_map(entry) for entry in result["lst"]]
    return "\n".join(lines + [f"{what} your {_listed(result[key])}" for key, what in _CHOICES if result[key]])
