"""import dataset."""

import lzma
import os
import shutil
import tarfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from ckrepo import CkError, Entry, Target, timer
from ckrepo.documents import write_json
from ckrepo.edits import create_entry
from ckrepo.terminal import count_of, format_table
from ckrepo.values import Count
from ckrepo_modules.dataset import binary
from ckrepo_modules.dataset.containers import open_matrix_file
from ckrepo_modules.dataset.contents import contents_of
from ckrepo_modules.dataset.description import FORMAT, META_FILE, Description

_DAMAGE = (ValueError, KeyError, EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError, BadZipFile)


@dataclass(frozen=True)
class DataFile:
    """
    Args:
        file: Matrix Market (plain, compressed or in a tar archive), .npy, .npz or raw binary.
        member: The file to take from a tar archive; by default the one named like the archive.
        dtype: The elements of a raw binary file, such as float32, or '>i2' for big-endian ones.
        shape: The shape of a raw binary file's array, such as 480,640; by default it is flat.
        array: The name by which programs know the array of a .npy or raw file; data by default.
        plain: Keep the file, or all files of a directory, as they are, for commands to read.
    """

    file: Path
    member: str | None = None
    dtype: str | None = None
    shape: list[Count] | None = None
    array: str | None = None
    plain: bool = False


def import_(target: Target, *, source: DataFile, tags: list[str] | None = None) -> dict[str, Any]:
    """Store a matrix, arrays or plain files as a dataset that programs can read.

    Args:
        tags: Tags, by which --dataset-tags finds it.
    """
    if not target.name:
        raise CkError("name the new dataset, as in: import dataset:NAME --file=FILE")
    if source.plain:
        return _import_plain(target, source, tags or [])
    if not source.file.is_file():
        state = "is not a regular file" if source.file.exists() else "does not exist"
        raise CkError(f"{source.file} {state}" + "; add --plain to import its files as they are" * source.file.is_dir())
    summary: dict[str, Any] = {}

    def fill(entry: Entry) -> None:
        contents = _read(source)
        arrays = {name: value for name, value in contents.items() if isinstance(value, np.ndarray)}
        facts = {name: value for name, value in contents.items() if name not in arrays}
        files = {name: f"{place}-{name}.npy" for place, name in enumerate(arrays)}  # `a` and `A` must not collide
        with timer("store"), ThreadPoolExecutor() as pool:
            dtypes = list(pool.map(_save, (entry.path / file for file in files.values()), arrays.values()))
            checksum = Description(files, facts).checksum_now(entry.path)
        meta = {"arrays": files, "facts": facts, "checksum": checksum, "imported_from": source.file.name}
        write_json(entry.path / META_FILE, {"format": FORMAT, **meta, "tags": tags or []})
        summary.update({key: facts[key] for key in ("rows", "cols", "nnz") if key in facts}, checksum=checksum)
        summary["arrays"] = {
            name: {"shape": list(array.shape), "dtype": dtype}
            for (name, array), dtype in zip(arrays.items(), dtypes, strict=True)
        }

    return create_entry(target, fill=fill).identity() | summary


def _import_plain(target: Target, source: DataFile, tags: list[str]) -> dict[str, Any]:
    if source.member or source.dtype or source.shape or source.array:
        raise CkError("--plain keeps files as they are, so leave out --member, --dtype, --shape and --array")
    root, paths = (source.file, source.file.rglob("*")) if source.file.is_dir() else (source.file.parent, [source.file])
    found = (path.relative_to(root) for path in paths if path.is_file())
    if not (names := sorted(str(path) for path in found if not any(part.startswith(".") for part in path.parts))):
        raise CkError(
            f"{source.file} {'gives no file that is not hidden' if source.file.exists() else 'does not exist'}"
        )
    summary: dict[str, Any] = {"files": names}

    def fill(entry: Entry) -> None:
        for name in names:
            (entry.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, entry.path / name)
        summary["checksum"] = checksum = Description(dataset_files=names).checksum_now(entry.path)
        write_json(entry.path / META_FILE, {"dataset_files": names, "checksum": checksum, "tags": tags})

    return create_entry(target, fill=fill).identity() | summary


def _read(source: DataFile) -> dict[str, Any]:
    try:
        data = _read_data(source)
        if source.array and not isinstance(data, np.ndarray):
            raise CkError("--array names the one array of a .npy or raw file, and this is neither")
        contents = contents_of({source.array: data} if source.array else data)
        if not any(isinstance(value, np.ndarray) for value in contents.values()):
            raise CkError("it holds no arrays")
    except CkError as error:
        raise CkError(f"cannot import {source.file}: {error}") from error
    except MemoryError as error:
        raise CkError(f"cannot import {source.file}: its header calls for more memory than there is") from error
    except _DAMAGE as error:
        cause = "it holds Python objects, which are never loaded" if "bject" in str(error) else error
        raise CkError(f"cannot import {source.file}: {cause}; save or download it again") from error
    return contents


def _read_data(source: DataFile) -> Any:
    with source.file.open("rb") as stream:
        start = stream.read(64)
    if source.dtype:
        if start.startswith(binary.NPY_MAGIC) or b"%%MatrixMarket" in start or source.file.suffix == ".npz":
            raise CkError("it says what it holds, so leave out --dtype, which is for raw binary")
        return binary.read_raw(source.file, source.dtype, source.shape)
    if source.shape:
        raise CkError("--shape is for raw binary, which needs --dtype too")
    if start.startswith(binary.NPY_MAGIC):
        return binary.read_npy(source.file)
    if start.startswith(binary.ZIP_MAGIC):
        return binary.read_npz(source.file)
    from ckrepo_modules.dataset.market import read_market  # SciPy is slow to import

    with open_matrix_file(source.file, source.member) as text:
        return read_market(text)


def _save(path: Path, array: NDArray[Any]) -> str:
    """Store the array as kernels expect it, by rows and in this machine's byte order. Returns its dtype."""
    plain = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    with path.open("wb") as stream:
        np.save(stream, plain, allow_pickle=False)
        stream.flush()
        os.fsync(stream.fileno())
    return plain.dtype.name


def show(result: dict[str, Any]) -> str:
    if "files" in result:
        return f"{count_of(len(result['files']), 'file')}\n{result['path']}"
    rows = [(name, " x ".join(map(str, about["shape"])), about["dtype"]) for name, about in result["arrays"].items()]
    matrix = (
        "{rows:,} x {cols:,}, {nnz:,} entries\n".format_map(result) if {"rows", "cols", "nnz"} <= set(result) else ""
    )
    return f"{matrix}{format_table(('array', 'shape', 'dtype'), rows)}\n{result['path']}"
