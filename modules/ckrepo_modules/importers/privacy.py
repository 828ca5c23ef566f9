"""Takes host names, user names and secrets out of imported points, since experiments get shared."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ckrepo.names import derived_uid
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.fields import plain_name

_USUAL_HOMES = r"""(?:/home\d*|/Users|[A-Za-z]:[\\/]+Users)[\\/]+([^\\/\s"',;:]+)|/root\b"""
_SECRET_NAME = r"(?:\w*[_-])?(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|SECRET|PRIVATE)[_-]?KEY)"
# What stands before a secret or a login in a command, and then that value, unless it is a count or a placeholder.
_SECRETS = re.compile(
    rf"""((?P<login>\b(?:USER|USERNAME|LOGNAME|HOST|HOSTNAME)=["']?)"""
    rf"""|\b(?i:{_SECRET_NAME})=["']?|[Bb]earer |://(?=[^/\s]*@))(?!\d{{1,7}}\b(?!\.)|[${{])([^\s"'@\\]+)"""
)
_SECRET_SIGNS = ("=", "earer ", "@")
_PRIVATE_COLUMN = re.compile(rf"(host|node|user|login)(_?name)?|{_SECRET_NAME}", re.IGNORECASE)
_NO_NAME = re.compile(r"anon-[0-9a-f]{8}|[-+]?\d*[.,]?\d*(e[-+]?\d+| ?[mnuµ]?s)?|n/?a|none|yes|no|true|false|on|off")
_PASSED_OVER = ("status", "metrics", "samples", "intervals", "processes", "timestamp", "provenance")
_PROSE = ("message", "log", "details")


def _home_pattern() -> re.Pattern[str]:
    own = str(Path.home())
    homes = rf"{re.escape(own)}\b|{_USUAL_HOMES}" if own.count("/") > 1 else _USUAL_HOMES
    return re.compile(rf"(?:(?<![\w.~])|(?<=-[A-Za-z]))(?:{homes})")  # a path starts a word, or follows -I


def without_home(text: str) -> str:
    return _home_pattern().sub("~", text)


def anonymous(name: str) -> str:
    """It stands for the name on every machine, so that two hosts stay two."""
    return f"anon-{derived_uid(name)[:8]}"


def hidden_names(column: str, values: Iterable[str], document: Document) -> dict[str, str]:
    """What stands for each name in a column such as `host` or `user`. Numbers and switches there are no names."""
    if not _PRIVATE_COLUMN.fullmatch(plain_name(column)):
        return {}
    names = {value for value in set(values) if not _NO_NAME.fullmatch(value.casefold())}
    document.private |= names
    return {name: anonymous(name) for name in names}


def _without_secret(found: re.Match[str]) -> str:
    return found[1] + (anonymous(found[3]) if found["login"] else "***")


class Scrubber:
    """Knows the names that a file gives away, and this machine's."""

    def __init__(self, document: Document) -> None:
        text, self._homes = document.text, _home_pattern()
        has_home = any(word in text for word in ("/home", "Users", "/root", str(Path.home())))
        hosts = {*document.private, os.uname().nodename}
        names = {*hosts, *(host.partition(".")[0] for host in hosts if host[:1].isalpha()), Path.home().name}
        names |= {value for key, value in os.environ.items() if re.fullmatch(_SECRET_NAME, key) and len(value) > 7}
        names |= {os.environ.get("USER", ""), *(self._homes.findall(text) if has_home else ())}
        names -= {"root", "localhost"}  # they tell nothing
        found = sorted((name for name in names if len(name) > 1 and name in text), key=len, reverse=True)
        self.is_needed = bool(has_home or found or any(sign in text for sign in _SECRET_SIGNS))
        # A user called `bench` must not rename a benchmark: outside prose, a plain word goes only from a path or login.
        words = [rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in found]
        placed = [
            rf"(?<=[/\\]){word}(?=[/\\])|(?<=@){word}|{word}(?=@)" if name.isalpha() else word
            for name, word in zip(found, words, strict=True)
        ]
        self._names = {True: re.compile("|".join(words) or "(?!)"), False: re.compile("|".join(placed) or "(?!)")}

    def __call__(self, value: Any, *, prose: bool = False) -> Any:
        if isinstance(value, str):
            value = _SECRETS.sub(_without_secret, self._homes.sub("~", value))
            return self._names[prose].sub(lambda found: anonymous(found[0]), value)
        if isinstance(value, dict):
            return {key: self(item, prose=prose or key in _PROSE) for key, item in value.items()}
        if isinstance(value, list) and value and not isinstance(value[0], int | float):
            return [self(item, prose=prose) for item in value]
        return value


def scrubbed(points: Iterable[Point], document: Document) -> Iterator[Point]:
    scrub = None
    shared: dict[int, tuple[Any, Provenance]] = {}  # with the original, so no id is reused
    for point in points:
        scrub = scrub or Scrubber(document)  # by its first point, a reader has noted the file's names
        if not scrub.is_needed:
            yield point
            continue
        if id(provenance := point.get("provenance")) not in shared:
            shared[id(provenance)] = provenance, scrub(provenance or {})
        clean: Any = scrub({key: value for key, value in point.items() if key not in _PASSED_OVER})
        clean["provenance"] = shared[id(provenance)][1]
        yield point | clean
