"""Tells processes that keep answers in memory that a command has ended, by a few bytes that they have mapped."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ckrepo import home

_BYTES = 8
_watches: list[Any] = []  # this process's own, which must hear even where the file cannot be written


def _path() -> Path:
    return home.state_dir() / "changes"


def watch_changes() -> Any:
    """Bytes that differ after each `announce_change` in any process with this home. Reading them is no system call."""
    import mmap  # it would slow the start of every command

    try:
        _path().parent.mkdir(parents=True, exist_ok=True)
        with _path().open("a+b") as file:
            file.truncate(_BYTES)
            watch = mmap.mmap(file.fileno(), _BYTES)
    except OSError:
        watch = mmap.mmap(-1, _BYTES)
    _watches[:] = [watch]
    return watch


def announce_change() -> None:
    news = os.urandom(_BYTES)
    for watch in _watches:
        watch[:] = news
    with suppress(OSError, RuntimeError), _path().open("r+b") as file:  # it exists only if somebody has watched
        file.write(news)
