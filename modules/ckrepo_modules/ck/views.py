"""A directory in the cache that shows our points as CK's files, for scripts that open them after `list_points`."""

import os
from contextlib import suppress
from pathlib import Path

from ckrepo import Entry, timer
from ckrepo.files import write_atomically
from ckrepo_modules.ck.documents import ck_file_names, ck_files
from ckrepo_modules.ck.point_files import PREFIX
from ckrepo_modules.experiment.storage.cache import entry_cache_path
from ckrepo_modules.experiment.table import Table


def update_views(entry: Entry, ours: Table, theirs: dict[str, dict[str, str]], purpose: str) -> Path:
    """Make the directory hold just these points, writing only those that it lacks. CK's own files are linked.

    Each `purpose` has its own directory, so that one listing does not remove the files of another.
    """
    directory = entry_cache_path("views", entry, purpose)
    directory.mkdir(parents=True, exist_ok=True)
    with timer("write views"):
        ids = ours.column("point")
        wanted, held = set(ids), set()
        linked = {Path(path).name: path for parts in theirs.values() for path in parts.values()}
        for name in os.listdir(directory):  # noqa: PTH208
            if not name.startswith(PREFIX) or linked.pop(name, "") != "":
                continue
            if name[len(PREFIX) :].partition(".")[0] in wanted:
                held.add(name)
            else:
                (directory / name).unlink(missing_ok=True)
        for name, path in linked.items():
            with suppress(FileExistsError):
                (directory / name).symlink_to(os.path.realpath(path))
        for point in ours.points(row for row, point in enumerate(ids) if not held.issuperset(ck_file_names(point))):
            for name, content in ck_files(point).items():
                write_atomically(directory / name, content, durable=False)
    return directory
