"""CK's names: aliases, UIDs, and the `repo:module:entry` that a command is aimed at."""

import os
import re
from typing import NamedTuple

from ckrepo.errors import CkError

MAX_ALIAS_LENGTH = 200

# CK's own UIDs, so that it can open what we write.
CK_MODULES = {
    "program": "b0ac08fe1d3c2615",
    "dataset": "8a7141c59cd335f5",
    "experiment": "bc0409fb61f0aa82",
    "repo": "befd7892b0d469e9",
    "module": "032630d041b4fd8a",
    "kernel": "b1e99f6461424276",
    "soft": "5e1100048ab875d7",
    "script": "84e27ad9dd12e734",
    "pipeline": "db25414b48b4ffb3",
    "experiment.view": "e7c9e42ba8edace0",
    "graph": "2d41f89bcf32d4d4",
    "program.output": "e4c1d9d3f0acf094",
    "env": "9b9b3208ac44b891",
    "package": "1dc07ee0f4742028",
}


class Target(NamedTuple):
    """What a command names. A part may be empty, or hold the wildcards `*` and `?`."""

    repo: str = ""
    module: str = ""
    name: str = ""

    @classmethod
    def parse(cls, cid: str, module: str = "") -> "Target":
        """Read `module`, `module:entry` or `repo:module:entry`. Given a `module`, a lone word is an entry of it."""
        parts = cid.split(":")
        if len(parts) > 3:
            raise CkError(f"{cid!r} has too many parts; write module:entry or repo:module:entry")
        if len(parts) == 1:
            parts = [module, cid] if module else [cid, ""]
        repo, own_module, name = ["", *parts][-3:]
        return cls(repo, module_name(own_module) or module, name)

    @property
    def is_pattern(self) -> bool:
        return any(has_wildcard(part) for part in self)

    def __str__(self) -> str:
        return ":".join(self if self.repo else self[1:]).rstrip(":")


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text


def matches(pattern: str, name: str) -> bool:
    """An empty pattern matches every name."""
    if not has_wildcard(pattern):
        return pattern in ("", name)
    from fnmatch import fnmatchcase

    return fnmatchcase(name, pattern)


def check_alias(alias: str, what: str) -> str:
    """Return the alias if it is safe as a directory's name, here and on a colleague's machine."""
    if not re.fullmatch(r"[\w@'-]([\w@.' -]*[\w@'-])?", alias) or len(alias.encode()) > MAX_ALIAS_LENGTH:
        raise CkError(
            f"{alias[:80]!r} cannot name {what}: use up to {MAX_ALIAS_LENGTH} letters, digits and _ @ ' -, "
            "with dots or spaces only inside"
        )
    return alias


def is_uid(text: str) -> bool:
    return len(text) == 16 and not text.strip("0123456789abcdef")


def random_uid() -> str:
    return os.urandom(8).hex()


def derived_uid(*parts: str) -> str:
    """A UID on which all machines agree."""
    from hashlib import sha256

    return sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:16]


def module_uid(module: str) -> str:
    return CK_MODULES.get(module) or derived_uid("module", module)


def module_name(uoa: str) -> str:
    return next((name for name, uid in CK_MODULES.items() if uid == uoa), uoa)
