"""A program at other commits: today's benchmark on each commit's code."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ckrepo import CkError, home, timer
from ckrepo.files import scratch_directory
from ckrepo.names import matches
from ckrepo_modules.device.description import HOST
from ckrepo_modules.experiment.labels import some
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Job, Program
from ckrepo_modules.program.description.schema import split_member
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.program.runner import find_runner, taking_flags
from ckrepo_modules.repo.commits import Blob, files_at, top_of, write_files
from ckrepo_modules.repo.git import run_git


class CommitPrograms:
    """`benchmark` and `code` are the program's files in the work tree, by their names from its top."""

    def __init__(self, today: Program, patterns: list[str] | None, scratch: Path) -> None:
        self.today, self._scratch = today, scratch.resolve()
        directory = today.directory.resolve()
        self.top = top_of(directory)
        self._own = directory.relative_to(self.top)
        inside = (name for name, path in today.files.items() if path == today.directory / name and name[0] != "/")
        self._names = {name: os.path.normpath(self._own / name) for name in inside}
        if above := [name for name, place in self._names.items() if place.startswith("../")]:
            raise CkError(f"{above[0]} lies outside the work tree {self.top}, so no commit has it")
        tracked = set(run_git(self.top, "ls-files", "-z", "--recurse-submodules").split("\0"))
        held = {DESCRIPTION_FILE, *(self._usual_benchmark() if patterns is None else self._matching(patterns))}
        # What lies behind a link to a directory is tracked under another name.
        real = {name: os.path.relpath((self.top / place).resolve(), self.top) for name, place in self._names.items()}
        held |= {name for name, place in self._names.items() if not {place, real[name]} & tracked}
        self.benchmark = sorted({place for name, place in self._names.items() if name in held})
        self.code = sorted({*self._names.values()} - {*self.benchmark})
        if not self.code:
            raise CkError(
                f"{today.name} has no tracked file apart from its benchmark ({some(self.benchmark)}), so every commit "
                f"would be the same; list the code under 'files' in {DESCRIPTION_FILE}, or see --benchmark"
            )
        # A whole top-level folder, since an older commit may have kept a file elsewhere in it.
        places = {*self.code, *(real[name] for name in real if name not in held)}
        outside = (place for place in places if not Path(place).is_relative_to(self._own))
        self._folders = {place.partition("/")[0] if "/" in place else "." for place in outside}
        self._written: dict[Blob, Path] = {}
        self._programs: dict[str, Program | CkError] = {}

    def _usual_benchmark(self) -> set[str]:
        """What makes inputs and judges results. Where the code lies elsewhere, all but the kernels in its directory."""
        today = self.today
        arrays = [array for variant in today.variants.values() for array in variant.arrays.values()]
        held = {function.file for function in today.functions.values()}
        held |= {split_member(name)[0] for name in (today.spec.reference, *(one.file for one in arrays)) if name}
        timed = {
            getattr(variant.settings, "function", None) for variant in today.variants.values() if not variant.baseline
        }
        held -= {getattr(function, "file", None) for function in timed}
        if any(name.startswith("../") for name in self._names):
            kernels = (one for one in today.variants.values() if find_runner(one.runner).backend != HOST)
            own = {name for variant in kernels for name in variant.files} - {*today.shared_files}
            held |= {name for name in self._names if not name.startswith("../")} - own
        return held

    def _matching(self, patterns: list[str]) -> Iterator[str]:
        for pattern in map(os.path.normpath, patterns):
            found = [name for name in self._names if matches(pattern, name) or name.startswith(f"{pattern}/")]
            if not found:
                raise CkError(f"--benchmark names {pattern!r}, and the program's files are {some(self._names)}")
            yield from found

    @property
    def note(self) -> str:
        return f"today's {some(self.benchmark)} ran with each commit's {some(self.code)}"

    @cached_property
    def _came_with_description(self) -> dict[str, Blob]:
        """The files that entered git along with program.yaml, which commits from before then borrow."""
        description = f":(literal){self._own / DESCRIPTION_FILE}"
        words = "log", "--no-show-signature", "--first-parent", "--diff-filter=A", "--no-patch", "--format=%H %P", "-1"
        commit, *parents = run_git(self.top, *words, "--", description).split() or [""]
        if not parents:
            return {}
        before, after = (files_at(self.top, one, [str(self._own)]) for one in (parents[0], commit))
        return {name: blob for name, blob in after.items() if name not in before and name in self.code}

    def job_at(self, commit: str, like: Job) -> Job:
        """Raises CkError if the program cannot be read there."""
        if commit not in self._programs:
            try:
                with timer("check out"):
                    self._programs[commit] = self._load(commit)
            except CkError as error:
                self._programs[commit] = CkError(str(error).replace(f"{self._scratch / commit}/", ""))
        if isinstance(program := self._programs[commit], CkError):
            raise program
        program = taking_flags(program, like.tuning)
        return replace(like, program=program, variant=program.variants[like.variant.name])

    def _load(self, commit: str) -> Program:
        root, files = self._scratch / commit, files_at(self.top, commit, {*self._folders, str(self._own)})
        if not any(name in files or os.path.dirname(name) in files for name in self.code):  # noqa: PTH120
            raise CkError(f"it has none of {some(self.code)}")
        if str(self._own / DESCRIPTION_FILE) not in files:
            files = self._came_with_description | files
        for name in self.benchmark:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.top / name, root / name)
        write_files(files, root, self._written)
        return replace(load_program(root / self._own, self.today.name), commit=commit)


@contextmanager
def open_commits(today: Program, benchmark: list[str] | None) -> Iterator[CommitPrograms]:
    with scratch_directory(home.cache_dir() / "checkouts") as scratch:
        yield CommitPrograms(today, benchmark, scratch)
