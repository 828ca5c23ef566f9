"""Where ck-lite keeps a user's things. `CK_LITE_HOME` moves them all."""

import os
from pathlib import Path


def data_dir() -> Path:
    """Holds the `local` repository and cloned ones."""
    return _directory("", "user_data_path")


def config_dir() -> Path:
    """Holds the settings file and the list of added repositories."""
    return _directory("", "user_config_path")


def state_dir() -> Path:
    """Holds work in progress, such as the points of a running sweep. Unlike the cache, it is not safe to delete."""
    return _directory("state", "user_state_path")


def cache_dir() -> Path:
    """Holds what can be computed again."""
    return _directory("cache", "user_cache_path")


def _directory(below_home: str, platform_default: str) -> Path:
    if home := os.environ.get("CK_LITE_HOME"):
        return Path(home).expanduser().absolute() / below_home
    import platformdirs

    return Path(getattr(platformdirs, platform_default)("ck-lite", appauthor=False))
