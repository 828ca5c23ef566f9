"""The user's settings file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import home
from ckrepo.documents import read_mapping
from ckrepo.errors import CkError, suggest
from ckrepo.values import Count, convert

_TYPES = {"device": str, "repetitions": Count, "wrap": Count, "disabled_plugins": list[str], "libraries": dict}


class Settings(NamedTuple):
    device: str | None = None
    repetitions: int | None = None
    wrap: int = 30
    disabled_plugins: Sequence[str] = ()
    libraries: Mapping[str, Any] = {}


def settings_path() -> Path:
    return home.config_dir() / "settings.yaml"


def load_settings() -> Settings:
    path = settings_path()
    if not path.exists():
        return Settings()
    values = {}
    for key, value in read_mapping(path).items():
        name = str(key).lower().replace("-", "_")
        if name not in _TYPES:
            raise CkError(f"{path}: unknown setting {key!r}{suggest(name, _TYPES)}")
        if value is not None:
            values[name] = convert(value, _TYPES[name], f"{key} in {path}")
    return Settings(**values)
