"""Builds a command variant, or finds a build of which nothing that it read has changed."""

import json
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ckrepo import CkError, timer
from ckrepo.documents import read_json
from ckrepo.files import write_atomically, writing_to
from ckrepo_modules.common.dependencies import UNKNOWN, UNSEEN, Dependencies, report, state_of, still_hold
from ckrepo_modules.device.worker import describe_exit
from ckrepo_modules.program.description.compiler_flags import FLAGS
from ckrepo_modules.program.description.layout import nested_root, place_for
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.runner import Job, PointFailure
from ckrepo_modules.runners.command.arguments import missing_file_advice
from ckrepo_modules.runners.command.binary import binary_digest
from ckrepo_modules.runners.command.process import Watch, raise_if_disk_is_full, run_command

_COMPILED = (b"\x7fELF", b"!<arch>")  # how programs, objects and libraries begin
_KEPT_SECONDS = 24 * 3600  # for which another process may still be using an outdated build


class Build(NamedTuple):
    """`made` has the state of each of its own files, so that a damaged one is built again."""

    root: str
    log: str
    read: Dependencies
    made: Dependencies

    def report(self, job: Job) -> dict[str, str]:
        return {"log": self.log} | (binary_digest(Path(self.root)) if FLAGS in job.tuning else {})


class Recipe(NamedTuple):
    """The steps run among copies of the program's `files`, and those that are `written` for them."""

    files: Sequence[str]
    steps: list[list[str]]
    written: Mapping[str, str] = {}
    base: Build | None = None  # whose files they start from, with the program's among them


_unwatched: dict[tuple[Program, Path], Build] = {}  # those that serve one action, as what they read is not known


def find_or_build(job: Job, place: Path, recipe: Recipe) -> Build:
    """`place` holds the builds of one source, each in a folder with a description beside it."""
    if not (build := _unwatched.get((job.program, place)) or _find(place)):
        with timer("build"), writing_to(place):
            build = _build(job, place, recipe)
        if UNKNOWN in build.read.values():
            _unwatched[job.program, place] = build
    report(build.read)
    return build


def _find(place: Path) -> Build | None:
    for description in sorted(place.glob("*.json"), reverse=True):
        with suppress(OSError, CkError, TypeError, AttributeError):
            build = Build(*read_json(description))
            if Path(build.root).is_dir() and still_hold(build.read) and still_hold(build.made):
                return build
    return None


def _build(job: Job, place: Path, recipe: Recipe) -> Build:
    """It is made where it stays, since a build may write its own path into what it makes."""
    place.mkdir(parents=True, exist_ok=True)
    for old in place.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(old) if old.is_dir() else old.unlink()
    root = Path(tempfile.mkdtemp(prefix=f"{time.time_ns()}-", dir=place)).resolve()
    try:
        watch = Watch(root)
        if recipe.base:
            shutil.copytree(recipe.base.root, root, symlinks=True, dirs_exist_ok=True)
            watch.dependencies |= recipe.base.read
        log = _build_in(nested_root(root, recipe.files), job, recipe, watch)
        made = {str(path): state_of(str(path), by_content=False) for path in root.rglob("*") if path.is_file()}
        build = Build(str(root), log, watch.dependencies, made)
        write_atomically(root.with_suffix(".json"), json.dumps(build).encode(), durable=False)
    except BaseException:
        shutil.rmtree(root, ignore_errors=True)
        with suppress(OSError):
            place.rmdir()
        raise
    return build


def _copy_source(source: Path, copy: Path) -> None:
    """What a build by hand left is dated back, or make would take it for up to date, whatever the source and flags."""
    shutil.copyfile(source, copy).chmod(source.stat().st_mode & 0o777 | 0o200)
    with copy.open("rb") as stream:
        if stream.read(8).startswith(_COMPILED):
            os.utime(copy, (1, 1))


def _build_in(directory: Path, job: Job, recipe: Recipe, watch: Watch) -> str:
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in recipe.written.items():
        (directory / name).write_text(text)
    for name in () if recipe.base else recipe.files:
        if not Path(name).is_absolute():
            _copy_source(job.program.checked_file(name), place_for(directory, name))
    log = ""
    for step in recipe.steps:
        try:
            done = run_command(step, directory, os.environ, watch=watch, waits=False)
            if done.code and watch.hindered(done.errors):
                watch.dependencies |= UNSEEN
                report(UNSEEN)
                done = run_command(step, directory, os.environ, waits=False)
        except PointFailure as failure:
            raise PointFailure("build_failed", str(failure), log) from failure
        log += f"$ {shlex.join(step)}\n{done.errors}"
        if done.code:
            raise_if_disk_is_full(directory)
            errors = [line for line in done.errors.splitlines() if re.search(r"\b[Ee]rror\b|No such file|\*\*\*", line)]
            cause = errors[0] if errors else f"{step[0]} {describe_exit(done.code)}"
            raise PointFailure("build_failed", cause + missing_file_advice(job, done.errors), log)
    return log.strip()
