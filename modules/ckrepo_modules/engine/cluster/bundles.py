"""A program or a dataset on its way to another machine, where it is kept by its hash."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ckrepo import CkError, home
from ckrepo.files import staged_directory
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.dataset.source import Dataset
from ckrepo_modules.program.description.layout import nested_root, place_for
from ckrepo_modules.program.description.model import Problem, Program
from ckrepo_modules.program.loader import load_program

Contents = dict[str, tuple[bytes, int]]  # name -> its bytes and permissions


class Bundle(NamedTuple):
    """`files` maps relative names to where they are on the client."""

    digest: str
    files: Mapping[str, Path]

    def read(self) -> Contents:
        return {name: (path.read_bytes(), path.stat().st_mode & 0o777) for name, path in self.files.items()}


class ProgramLabel(NamedTuple):
    """All that a worker needs to find a program that it has received."""

    name: str
    digest: str
    files: tuple[str, ...]


@lru_cache(maxsize=8)
def program_bundle(program: Program) -> Bundle:
    """A file that is named by an absolute path stays behind: it must be the same on both machines."""
    files = {name: path for name, path in program.files.items() if not Path(name).is_absolute()}
    return Bundle(digest_of(program.digests), files)


def program_label(program: Program) -> ProgramLabel:
    bundle = program_bundle(program)
    return ProgramLabel(program.name, bundle.digest, tuple(bundle.files))


def dataset_bundle(dataset: Dataset) -> Bundle:
    return Bundle(digest_of(dataset.checksum, dataset.params), {name: dataset.path / name for name in dataset.files})


def _directory(digest: str) -> Path:
    return home.cache_dir() / "received" / digest


def has_bundle(digest: str) -> bool:
    return _directory(digest).exists()


def store_bundle(digest: str, contents: Contents) -> None:
    with suppress(FileExistsError), staged_directory(_directory(digest)) as stage:
        for name, (content, mode) in contents.items():
            path = place_for(nested_root(stage, contents), name)
            path.write_bytes(content)
            path.chmod(mode | 0o200)


@lru_cache(maxsize=8)
def received_program(label: ProgramLabel) -> Program:
    program = load_program(nested_root(_directory(label.digest), label.files), label.name)
    if program_bundle(program).digest != label.digest:
        raise CkError(f"the files of {label.name} differ on the worker; was one edited during the run?")
    return program


def received_problem(problem: Problem) -> Problem:
    if (dataset := problem.dataset) is None:
        return problem
    return replace(problem, dataset=replace(dataset, path=_directory(dataset_bundle(dataset).digest)))
