"""Finds the program that an experiment's choices are for. Its directory is private, so only this machine notes it."""

from collections.abc import Iterable
from pathlib import Path

from ckrepo import Entry, Target
from ckrepo.lookup import list_entries
from ckrepo_modules.experiment.storage.cache import entry_cache_path, load_cached, store_cached
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.loader import load_program


def note_program(experiment: Entry, program: Program) -> None:
    path, directory = entry_cache_path("program", experiment, program.name), str(program.directory)
    if not (program.is_inline or program.commit) and load_cached(path) != directory:
        store_cached(path, directory)


def find_program(experiments: Iterable[Entry], name: str) -> Program | None:
    """Where it was tuned from, or else the entry of that name. None if this machine has neither."""
    noted = (load_cached(entry_cache_path("program", experiment, name)) for experiment in experiments)
    entries = (entry.path for entry in list_entries(Target("", "program", "")) if entry.name == name)
    directories = (*map(Path, filter(None, noted)), *entries)
    return next((load_program(directory, name) for directory in directories if directory.is_dir()), None)
