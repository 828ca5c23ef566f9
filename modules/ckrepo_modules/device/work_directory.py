"""A worker's directory for temporary files, which goes when the worker does, however it ends."""

import os
import shutil
from pathlib import Path

from ckrepo import home


def work_directory() -> Path:
    path = home.cache_dir() / "work" / f"{os.uname().nodename}-{os.getpid()}"
    path.mkdir(parents=True, exist_ok=True)
    return path


def clear_work_directories() -> None:
    """Those of this machine's workers that have ended."""
    for path in (home.cache_dir() / "work").glob(f"{os.uname().nodename}-*"):
        try:
            os.kill(int(path.name.removeprefix(f"{os.uname().nodename}-")), 0)
        except ProcessLookupError:
            shutil.rmtree(path, ignore_errors=True)
        except (ValueError, OSError):
            continue
