"""A dataset as a program's input. Opening one executes nothing; loading one runs its generator."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target, timer
from ckrepo.entries import tags_of
from ckrepo.errors import NotFoundError, suggest
from ckrepo.lookup import find_entry, list_entries
from ckrepo_modules.dataset.description import META_FILE, read_description

FILE_PARAMETER = "dataset_file"
FILES_FOLDER = "dataset-files"  # where a command finds a copy of a dataset's plain files


@dataclass(frozen=True)
class Dataset:
    name: str
    path: Path
    checksum: str  # of the data, or of the generator's source
    params: dict[str, Any]  # a generator's parameters, or which of the plain files is read, with their defaults
    files: tuple[str, ...]  # below `path`: all that another machine needs
    tags: tuple[str, ...] = ()
    choices: dict[str, list[Any]] = field(default_factory=dict)  # for the parameters that take only listed values


def open_dataset(name: str) -> Dataset:
    """`name` is NAME, dataset:NAME or REPO:dataset:NAME."""
    if "/" in name or (Path(name).suffix and os.path.isfile(name) and not list_entries(Target("", "dataset", name))):  # noqa: PTH113 (never raises)
        raise NotFoundError(
            f"--dataset takes an entry's name, not a file; first run `ck-lite import dataset:NAME --file={name}`"
        )
    if (target := Target.parse(name, "dataset")).module != "dataset":
        raise CkError(f"{name} is not a dataset; give NAME or REPO:dataset:NAME")
    entry = find_entry(target)
    if entry.meta.get("generator"):  # it is code, so a second entry of its name must not pass for it
        entry = find_entry(target, only=True)
    return _open(entry)


def datasets_tagged(tags: list[str], *, most: int | None = None) -> list[Dataset]:
    """The datasets that have all of these tags, or the first few."""
    everything = Target("", "dataset", "")
    if not (entries := list_entries(everything, tags)[:most]):
        known = {tag for entry in list_entries(everything) for tag in tags_of(entry.meta)}
        advice = next((suggest(tag, known) for tag in tags if tag not in known), "")
        raise NotFoundError(f"no dataset has the tags {', '.join(tags)}{advice}")
    names = [entry.name for entry in entries]
    if twins := [entry.cid for entry in entries if names.count(entry.name) > 1]:
        raise CkError(f"these tags match datasets of one name; give --dataset one of {', '.join(twins)}")
    return [_open(entry) for entry in entries]


def _open(entry: Entry) -> Dataset:
    description = read_description(entry.path, entry.name)
    with timer("dataset checksum"):
        checksum = description.checksum_now(entry.path)
    if description.checksum not in ("", checksum):
        raise CkError(f"{entry} no longer matches its checksum; restore it, or rm it and import the data again")
    choices = {FILE_PARAMETER: description.dataset_files} if description.dataset_files else {}
    params = description.params | {name: values[0] for name, values in choices.items()}
    files = tuple(dict.fromkeys((META_FILE, *description.all_files)))
    return Dataset(entry.name, entry.path, checksum, params, files, tuple(tags_of(entry.meta)), choices)


def load_dataset(dataset: Dataset, params: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The arrays, and scalar facts as Python numbers. `params` may hold a program's own parameters too."""
    from ckrepo_modules.dataset.contents import generated_contents, stored_contents
    from ckrepo_modules.dataset.sparse import scatter

    description = read_description(dataset.path, dataset.name)
    if description.generator:
        chosen = {name: params.get(name, default) for name, default in dataset.params.items()}
        contents = generated_contents(dataset.path, description.generator, dataset.checksum, chosen, seed)
    else:
        contents = stored_contents(dataset.path, description)
    if names := description.dataset_files:
        name = params.get(FILE_PARAMETER, names[0])
        contents |= {"file": f"{FILES_FOLDER}/{name}", "name": name, "directory": FILES_FOLDER, "names": names}
        contents |= {"size": (dataset.path / name).stat().st_size}
    return {"scatter": scatter(contents["indices"])} | contents if {"indices", "max_row"} <= set(contents) else contents


def plain_files(dataset: Dataset, params: Mapping[str, Any], *, whole: bool) -> dict[str, Path]:
    """The chosen file and those that go with it, or all: where a command looks for each, and where it is."""
    if FILE_PARAMETER not in dataset.choices:
        return {}
    description, chosen = read_description(dataset.path, dataset.name), params[FILE_PARAMETER]
    names = description.all_files if whole else [chosen, *description.extra_dataset_files.get(chosen, ())]
    return {f"{FILES_FOLDER}/{name}": dataset.path / name for name in names}
