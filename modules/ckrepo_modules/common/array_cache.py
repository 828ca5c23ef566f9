"""Keeps arrays that were slow to make, for later runs and other processes."""

import os
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ckrepo import home
from ckrepo.documents import read_json, write_json
from ckrepo.errors import CkError
from ckrepo.files import staged_directory
from ckrepo_modules.common import python_reads
from ckrepo_modules.common.dependencies import UNKNOWN, still_hold
from ckrepo_modules.common.digests import digest_of

MAX_CACHE_BYTES = 8 << 30
_QUICK_SECONDS = 0.02
_WRITTEN_PER_SECOND = 2e9  # what is made faster than it is written is not worth keeping


def cached_arrays(key: object, make: Callable[[], Mapping[str, Any]]) -> dict[str, Any]:
    """What `make` returns: arrays and plain numbers. `key` is plain data that covers its arguments and its source.

    What its code imports or opens besides is kept with them, and checked.
    Arrays that come from the cache are read-only.
    """
    import numpy as np

    directory = home.cache_dir() / "arrays" / digest_of(key, np.__version__)
    try:
        names, read = (read_json(directory / file) for file in ("names.json", "read.json"))
        if not still_hold(read):
            raise CkError("made from files that have changed since")
        arrays = {name: np.load(directory / f"{index}.npy", mmap_mode="r") for index, (name, _) in enumerate(names)}
        os.utime(directory)
        python_reads.add(read)
        return {name: arrays[name].item() if is_scalar else np.asarray(arrays[name]) for name, is_scalar in names}
    except (OSError, ValueError, EOFError, CkError):
        shutil.rmtree(directory, ignore_errors=True)
    start = time.perf_counter()
    values = dict(make())
    size = sum(getattr(value, "nbytes", 0) for value in values.values())
    is_slow = time.perf_counter() - start > _QUICK_SECONDS + size / _WRITTEN_PER_SECOND
    if is_slow and size < MAX_CACHE_BYTES / 2 and UNKNOWN not in (read := python_reads.read_so_far()).values():
        with suppress(OSError, ValueError), staged_directory(directory) as stage:  # a full disk costs only speed
            _make_room(directory.parent, size)
            for index, value in enumerate(values.values()):
                np.save(stage / f"{index}.npy", value, allow_pickle=False)
            write_json(stage / "read.json", read)
            write_json(stage / "names.json", [(name, np.isscalar(value)) for name, value in values.items()])
    return values


def _make_room(cache: Path, needed: int) -> None:
    """Drop what was used longest ago. The cache never takes more than half of the free disk."""
    kept = sorted((path for path in cache.iterdir() if path.name[0] != "."), key=lambda path: path.stat().st_mtime)
    sizes = [sum(file.stat().st_size for file in path.iterdir()) for path in kept]
    room = min(MAX_CACHE_BYTES, (shutil.disk_usage(cache).free + sum(sizes)) // 2)
    if needed > room:
        raise OSError("no room in the cache")
    while sum(sizes) + needed > room:
        shutil.rmtree(kept.pop(0), ignore_errors=True)
        sizes.pop(0)
