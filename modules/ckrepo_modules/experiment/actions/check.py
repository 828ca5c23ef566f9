"""check: finds damage, explains it, and on request saves what can be saved."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import CkError, Entry, Target
from ckrepo.entries import directory_to_write
from ckrepo.errors import VerdictError, describe_os_error
from ckrepo.files import read_bytes
from ckrepo.lookup import find_entries, list_entries
from ckrepo.names import random_uid
from ckrepo.terminal import count_of
from ckrepo_modules.experiment.point_files import find_point_files
from ckrepo_modules.experiment.storage.contents import despite_compaction
from ckrepo_modules.experiment.storage.layout import (
    RESTORE,
    SEGMENTS,
    SET_ASIDE,
    NewerFormatError,
    clear_leftovers,
    list_files,
    list_segments,
)
from ckrepo_modules.experiment.storage.metadata import apply_change, list_changes
from ckrepo_modules.experiment.storage.segments import Segment, read_or_report, rewrite_segments
from ckrepo_modules.experiment.storage.spool import recover_spools
from ckrepo_modules.repo.git import LFS_POINTER
from ckrepo_modules.repo.sources import damaged_sources

_LFS_BYTES = range(100, 1024)


class Damage(NamedTuple):
    text: str
    advice: str = ""
    path: str = ""  # a file that --repair sets aside
    salvage: Segment | None = None  # what can still be read of it


def check(target: Target, *, repair: bool = False) -> dict[str, Any]:
    """Look for damage in the named entries or repository, or in everything. The exit status is 1 if some remains.

    Args:
        repair: Keep the readable points of each damaged file, and move the file to the experiment's damaged/.
    """
    if target.module == "repo":
        target = Target(target.name)
    entries = find_entries(target) if target.module and target.name else list_entries(target)
    problems = []
    for entry in entries:
        for problem in despite_compaction(partial(_all_problems, entry)):
            repaired = repair and bool(problem.path) and entry.writable
            advice = _repair(entry, problem) if repaired else problem.advice
            problems.append({"entry": entry.cid, "problem": problem.text, "advice": advice, "repaired": repaired})
    result = {"checked": len(entries), "problems": problems}
    if left := [problem for problem in problems if not problem["repaired"]]:
        raise VerdictError(
            f"found {count_of(len(left), 'problem')}; first: {left[0]['problem']}", code=1, result=result
        )
    return result


def _all_problems(entry: Entry) -> list[Damage]:
    if pointers := list(_lfs_pointers(entry)):  # they would pass for damage, which a repair sets aside
        return pointers
    problems = list(_cm_problems(entry))
    if entry.module == "experiment":
        try:
            for find in (_metadata_problems, _segment_problems, _point_file_problems, _source_problems):
                problems += find(entry)
        except PermissionError as error:
            problems.append(Damage(describe_os_error(error), "make it readable"))
    return problems


def _lfs_pointers(entry: Entry) -> Iterator[Damage]:
    for path in (f"{folder}/{name}" for folder, _, names in os.walk(entry.directory) for name in names):
        with suppress(OSError):
            if os.stat(path).st_size in _LFS_BYTES and read_bytes(path).startswith(LFS_POINTER):  # noqa: PTH116
                yield Damage(f"{path} is a Git LFS pointer, not the file", "install git-lfs, and run `git lfs pull`")


def _cm_problems(entry: Entry) -> Iterator[Damage]:
    for file in ("meta.json", "info.json", "desc.json", "updates.json", "data.json"):
        try:
            entry.read_cm(file)
        except CkError as error:
            yield Damage(str(error), f"correct it, or {RESTORE}")
        except OSError as error:
            yield Damage(describe_os_error(error), "make it a readable file")


def _metadata_problems(entry: Entry) -> Iterator[Damage]:
    for path in list_changes(entry):
        try:
            apply_change({}, path)
        except NewerFormatError as error:
            yield Damage(str(error))
        except CkError as error:
            yield Damage(str(error), f"{RESTORE}, or give up this change of tags or metadata with --repair", path)


def _segment_problems(entry: Entry) -> Iterator[Damage]:
    recover_spools(entry)
    clear_leftovers(entry)
    for file in list_segments(entry.directory):
        try:
            segment = read_or_report(file.path)
        except NewerFormatError as error:
            yield Damage(str(error))
            continue
        if segment.damage and not segment.lines:
            yield Damage(f"{file.path}: {segment.damage}", "make it readable")
        elif segment.damage:
            advice = (
                f"{RESTORE}, or keep its {count_of(len(segment.points), 'readable point')} as they are with --repair"
            )
            yield Damage(f"{file.path}: {segment.damage}", advice, file.path, segment)
    for file in list_files(f"{entry.directory}/{SEGMENTS}", ""):
        if not file.name.endswith(".jsonl"):
            yield Damage(
                f"{file.path} is not read, since its name does not end in .jsonl", "rename it, or move it away"
            )


def _point_file_problems(entry: Entry) -> Iterator[Damage]:
    return (Damage(*problem) for files in find_point_files(entry) for problem in files.problems())


def _source_problems(entry: Entry) -> Iterator[Damage]:
    return (Damage(text, f"{RESTORE}, or delete the listing, which loses no point") for text in damaged_sources(entry))


def _repair(entry: Entry, problem: Damage) -> str:
    path, salvage = Path(problem.path), problem.salvage
    directory_to_write(entry, path.parent.name)
    aside = directory_to_write(entry, SET_ASIDE) / f"{path.stem}-{random_uid()[:8]}{path.suffix}"
    aside.parent.mkdir(exist_ok=True)
    if salvage and (salvage.points or salvage.marks or salvage.choices):
        rewrite_segments(entry, [salvage], reindent=True)
    path.rename(aside)
    return (f"kept {count_of(len(salvage.points), 'point')}; " if salvage else "") + f"the file is now {aside}"


def show_check(result: dict[str, Any]) -> str:
    lines = []
    for problem in result["problems"]:
        lines.append(f"{problem['entry']}: {problem['problem']}")
        if problem["advice"]:
            lines.append(f"  {'repaired: ' * problem['repaired']}{problem['advice']}")
    found = count_of(len(result["problems"]), "problem") if lines else "no damage"
    return "\n".join([*lines, f"checked {count_of(result['checked'], 'entry', 'entries')}: {found}"])
