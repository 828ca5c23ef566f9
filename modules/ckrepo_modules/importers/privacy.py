"""Takes home directories, which hold a user's name, out of imported text."""

import re
from pathlib import Path
from typing import Any

_USUAL_HOMES = r"""(?:/home\d*|/Users|[A-Za-z]:[\\/]+Users)[\\/]+[^\\/\s"',;:]+|/root\b"""


def _home_pattern() -> re.Pattern[str]:
    own = str(Path.home())
    homes = rf"{re.escape(own)}\b|{_USUAL_HOMES}" if own.count("/") > 1 else _USUAL_HOMES
    return re.compile(rf"(?:(?<![\w.~])|(?<=-[A-Za-z]))(?:{homes})")  # a path starts a word, or follows -I


_HOME = _home_pattern()


def may_mention_home(text: str) -> bool:
    """A quick test that spares most files a walk through every point."""
    return any(word[0] in text and word in text for word in ("/home", "Users", "/root", str(Path.home())))


def without_home(value: Any) -> Any:
    """The text, list or dict with each home directory in it written as ~."""
    if isinstance(value, str):
        return _HOME.sub("~", value)
    if isinstance(value, dict):
        return {key: without_home(item) for key, item in value.items()}
    if isinstance(value, list) and value and not isinstance(value[0], int | float):
        return [without_home(item) for item in value]
    return value
