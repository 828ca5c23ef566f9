"""What a dataset's metadata says: the files of its arrays, the function that makes them, or its plain files."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ckrepo.documents import read_json
from ckrepo.errors import CkError
from ckrepo_modules.common.digests import file_digest

FORMAT = 1
META_FILE = ".cm/meta.json"


@dataclass(frozen=True)
class Description:
    arrays: dict[str, str] = field(default_factory=dict)  # array -> its .npy file
    facts: dict[str, Any] = field(default_factory=dict)
    generator: str = ""  # file.py:function
    params: dict[str, Any] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)  # further files that the generator reads
    checksum: str = ""  # as imported
    dataset_files: list[str] = field(default_factory=list)  # plain files, each an input by itself; the key is CK's
    extra_dataset_files: dict[str, list[str]] = field(default_factory=dict)  # file -> those that go with it

    @property
    def all_files(self) -> list[str]:
        code = [self.generator.rpartition(":")[0]] if self.generator else []
        companions = [file for files in self.extra_dataset_files.values() for file in files]
        return [*self.arrays.values(), *code, *self.files, *self.dataset_files, *companions]

    def checksum_now(self, directory: Path) -> str:
        """Imported entries store this, so a change to how it is computed needs a new format."""
        digests = {file: file_digest(directory / file) for file in self.all_files}
        covered = [self.arrays, self.facts, self.generator, digests]
        return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def _command_values(meta: Any) -> dict[str, Any]:
    """A dataset of CK's may be no more than values for a command line."""
    for key in ("cm_properties", "run_time", "run_cmd_main"):
        meta = meta.get(key) if isinstance(meta, dict) else None
    return meta if isinstance(meta, dict) else {}


def read_description(directory: Path, name: str) -> Description:
    origin = directory / META_FILE
    meta = read_json(origin) if origin.exists() else {}
    if isinstance(meta, dict) and (values := _command_values(meta)):
        meta = {"facts": values} | meta
    if not isinstance(meta, dict) or not any(map(meta.get, ("arrays", "generator", "dataset_files", "facts"))):
        raise CkError(
            f"dataset:{name} holds no arrays, files or generator; make one with `import dataset:NAME --file=`"
        )
    if meta.get("format", FORMAT) != FORMAT:
        raise CkError(f"dataset:{name} has format {meta['format']!r}, and this release reads {FORMAT}; upgrade ck-lite")
    blank = vars(Description())
    for key, empty in blank.items():
        if not isinstance(meta.get(key, empty), type(empty)):
            raise CkError(f"{origin}: {key!r} must be a {type(empty).__name__}")
    if not all(isinstance(files, list) for files in meta.get("extra_dataset_files", {}).values()):
        raise CkError(f"{origin}: 'extra_dataset_files' must give a list for each file")
    description = Description(**{key: meta[key] for key in blank if key in meta})
    if description.generator and ":" not in description.generator:
        raise CkError(f"{origin}: 'generator' must look like file.py:function")
    for file in description.all_files:
        relative = PurePosixPath(str(file))
        if not isinstance(file, str) or relative.is_absolute() or ".." in relative.parts:
            raise CkError(f"{origin}: {file!r} must be a path inside the entry")
        if not (directory / file).is_file():
            raise CkError(f"dataset:{name} lacks its file {file}; restore it or import the data again")
    return description
