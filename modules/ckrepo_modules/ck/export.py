"""Writes experiments as a repository that CK itself reads."""

import shutil
from pathlib import Path

from ckrepo import CkError, Entry
from ckrepo.aliases import write_aliases
from ckrepo.documents import write_json
from ckrepo.entries import EntryKind
from ckrepo.files import staged_directory
from ckrepo.names import check_alias, random_uid
from ckrepo.repos import DESCRIPTION_FILE, read_repo, write_description
from ckrepo_modules.ck.documents import ck_files
from ckrepo_modules.ck.point_files import ck_point_files
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.table import Table

_BESIDE_POINTS = ("pipeline.json", "desc.json")


def export_repository(export: Export) -> None:
    """The directory is new, empty or a repository already. No entry in it is replaced."""
    if export.file is None:
        raise CkError("--format=ck writes a repository; name its directory with --file=DIR")
    table, directory = export.table, export.file.resolve()
    parts = [(entry, part) for entry in table.entries if len(part := table.of_entry(entry))]
    names = [entry.name for entry, _ in parts]
    for name in names:
        if names.count(name) > 1:
            raise CkError(f"several experiments are named {name!r}; choose one, as in REPO:experiment:{name}")
        if (directory / "experiment" / name).exists():
            raise CkError(f"{directory / 'experiment' / name} exists; delete it, or export to another directory")
    if not (directory / DESCRIPTION_FILE).exists():
        if directory.exists() and any(directory.iterdir()):
            raise CkError(f"{directory} is neither empty nor a repository; export to a new directory")
        write_description(directory, check_alias(directory.name, "a repository"), random_uid())
    repo = read_repo(directory, "added")
    for entry, part in parts:
        copy = Entry(repo, "experiment", entry.name)
        with staged_directory(copy.path) as stage:
            staged = Entry(repo, "experiment", entry.name, str(stage))
            staged.uid = copy.uid = entry.uid
            _write_points(entry, part, stage)
            EntryKind().write_info(staged, None)
            EntryKind().write_meta(staged, {"meta": {}} | entry.meta | {"points": str(len(part))})
            write_json(stage / ".cm" / "desc.json", {})
        write_aliases(copy)


def _write_points(entry: Entry, table: Table, directory: Path) -> None:
    theirs = ck_point_files(entry)
    ids = table.column("point")
    originals = [Path(path) for point in ids for path in theirs.get(point, {}).values()]
    for original in (*originals, *(entry.path / name for name in _BESIDE_POINTS if (entry.path / name).is_file())):
        shutil.copyfile(original, directory / original.name)
    for point in table.points(row for row, point in enumerate(ids) if point not in theirs):
        for name, content in ck_files(point).items():
            (directory / name).write_bytes(content)
