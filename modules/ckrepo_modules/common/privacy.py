"""Takes host names, user names, home paths and secrets out of text, since experiments get shared."""

import os
import pwd
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from ckrepo.names import derived_uid

_USUAL_HOMES = r"""(?:/home\d*|/Users|[A-Za-z]:[\\/]+Users)[\\/]+([^\\/\s"',;:]+)|/root\b"""
SECRET_NAME = r"(?:\w*[_-])?(?:TOKEN|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|SECRET|PRIVATE)[_-]?KEY)"
# What stands before a secret or a login in a command, and then that value, unless it is a count or a placeholder.
_SECRETS = re.compile(
    rf"""((?P<login>\b(?:USER|USERNAME|LOGNAME|HOST|HOSTNAME)=["']?)"""
    rf"""|\b(?i:{SECRET_NAME})(?:=|\\?["']: ?\\?(?=["']))["']?"""
    rf"""|\b(?!(?i:token):)(?i:{SECRET_NAME}): ["']?|--(?i:{SECRET_NAME}) (?!-)["']?"""  # a parser's "token:" is none
    rf"""|(?<!\S)(?:-u|--user)[ =]["']?(?=[\w.-]+:[^\s\d])|Authorization: Basic """
    rf"""|[Bb]earer |://(?=[^/\s]*@))(?!\d{{1,7}}\b(?!\.)|[${{])([^\s"'@\\]+)"""
)
# Its last part tells it from a matrix product such as `x@self.weight`, and from a symbol in a library.
_ADDRESS = re.compile(
    r"(?<![\w.+-])[\w.+-]+@(?:[\w-]+\.)+"
    r"(?:(?!so\b)[a-z]{2}|(?i:com|org|net|edu|gov|mil|int|info|biz|dev|app|cloud|tech|example|local|internal|corp|lan))"
    r"(?![\w(]|\.\w)"
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SECRET_SIGNS = ("=", "bearer ", "@", "token", "secret", "passw", "api", "access", "private", "-u ", "--user", "basic ")
_NAME_VARIABLES = ("USER", "USERNAME", "LOGNAME", "SUDO_USER", "HOST", "HOSTNAME")
_PROSE = ("message", "log", "details")


def _home_pattern() -> re.Pattern[str]:
    own = str(Path.home())
    homes = rf"{re.escape(own)}\b|{_USUAL_HOMES}" if own.count("/") > 1 else _USUAL_HOMES
    return re.compile(rf"(?:(?<![\w.~])|(?<=-[A-Za-z]))(?:{homes})")  # a path starts a word, or follows -I


def without_home(text: str) -> str:
    return _home_pattern().sub("~", text)


def recorded_value(value: Any) -> Any:
    """A parameter's value as a record has it."""
    return _URL_LOGIN.sub("***", without_home(value)) if isinstance(value, str) and "/" in value else value


def recorded_params(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: recorded_value(value) for name, value in params.items()}


def anonymous(name: str) -> str:
    """It stands for the name on every machine, so that two hosts stay two."""
    return f"anon-{derived_uid(name)[:8]}"


def own_names(hosts: Iterable[str] = ()) -> set[str]:
    """The names of this machine, of its user, and of these other hosts."""
    names = {*hosts, os.uname().nodename, *(os.environ.get(variable, "") for variable in _NAME_VARIABLES)}
    names |= {name.partition(".")[0] for name in names if name[:1].isalpha()} | {Path.home().name}
    with suppress(KeyError):  # a container's user may have none
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    return names


def _without_secret(found: re.Match[str]) -> str:
    return found[1] + (anonymous(found[3]) if found["login"] else "***")


class Scrubber:
    """For values that were taken from `text`. It hides `names`, and the users whose homes the text mentions."""

    def __init__(self, text: str, names: Iterable[str]) -> None:
        self._homes = _home_pattern()
        has_home = any(word in text for word in ("/home", "Users", "/root", str(Path.home())))
        names = {*names, *(self._homes.findall(text) if has_home else ())} - {"root", "localhost"}  # they tell nothing
        found = sorted((name for name in names if len(name) > 1 and name in text), key=len, reverse=True)
        self.is_needed = bool(has_home or found or any(map(text.lower().__contains__, _SECRET_SIGNS)))
        # A user called `bench` must not rename a benchmark: outside prose, a plain word goes only from a path or login.
        words = [rf"(?<![^\W_]){re.escape(name)}(?![^\W_])" for name in found]
        placed = [
            rf"(?<=[/\\]){word}(?=[/\\])|(?<=@){word}|{word}(?=@)" if name.isalpha() else word
            for name, word in zip(found, words, strict=True)
        ]
        self._names = {True: re.compile("|".join(words) or "(?!)"), False: re.compile("|".join(placed) or "(?!)")}
        self._scrubbed = lru_cache(maxsize=4096)(self._scrub_text)  # a file's rows repeat a few names

    def _scrub_text(self, text: str, prose: bool) -> str:
        text = _SECRETS.sub(_without_secret, self._homes.sub("~", text))
        if "@" in text:
            text = _ADDRESS.sub(lambda found: anonymous(found[0]), text)
        return self._names[prose].sub(lambda found: anonymous(found[0]), text)

    def __call__(self, value: Any, *, prose: bool = False) -> Any:
        if isinstance(value, str):
            return self._scrubbed(value, prose)
        if isinstance(value, dict):
            return {key: self(item, prose=prose or key in _PROSE) for key, item in value.items()}
        if isinstance(value, list) and value and not isinstance(value[0], int | float):
            return [self(item, prose=prose) for item in value]
        return value
