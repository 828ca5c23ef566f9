"""Where ck-lite keeps a user's things: the XDG base directories, or all below `CK_LITE_HOME`.

platformdirs would add a fifth to the start-up time of a command.
"""

import os
from pathlib import Path


def data_dir() -> Path:
    """Holds the `local` repository and cloned ones."""
    return _directory("", "XDG_DATA_HOME", ".local/share")


def config_dir() -> Path:
    """Holds the settings file and the list of added repositories."""
    return _directory("", "XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    """Holds work in progress, such as the points of a running sweep. Unlike the cache, it is not safe to delete."""
    return _directory("state", "XDG_STATE_HOME", ".local/state")


def cache_dir() -> Path:
    """Holds what can be computed again."""
    return _directory("cache", "XDG_CACHE_HOME", ".cache")


def user_cache_dir() -> Path:
    """Where other programs, such as drivers, keep their caches."""
    return _base("XDG_CACHE_HOME", ".cache")


def _directory(below_home: str, variable: str, default: str) -> Path:
    if home := os.environ.get("CK_LITE_HOME"):
        return Path(home).expanduser().absolute() / below_home
    return _base(variable, default) / "ck-lite"


def _base(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    return Path(base) if base.startswith("/") else Path.home() / default
