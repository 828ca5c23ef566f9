"""The tunable `flags`, which holds a compiler's flags. Unlike other text, its values need not be listed."""

import re
from collections.abc import Sequence
from typing import Any

FLAGS = "flags"
UNOPTIMISED, USUAL_LEVEL = "-O0", "-O3"

_NEXT_VALUE = re.compile(r"(?<!-W[lap]),\s*(?=-)")
# None of these names a file, a tool or a plugin, so a stranger's record can only change the code that is made.
_OPTIMISATION = re.compile(
    r"-O\w*|--param=[a-z0-9-]+=[\w-]+|(?!-f(plugin|pass-plugin|use-ld|module|dump|opt-info|save|\S*profile)|-mllvm)"
    r"-[fm][a-z0-9][a-z0-9.+-]*(=[\w+:-]+)?"
)


def holds_flags(name: str, listed: Sequence[Any]) -> bool:
    """A tunable of this name that lists no level of optimisation may be meant for any other tool."""
    return name == FLAGS and any(str(value).startswith("-O") for value in listed)


def flag_sets(given: Any) -> list[str]:
    """`-O2,-O3 -flto` is two values. A comma inside one flag, as in `-Wl,-s`, separates nothing."""
    items = given if isinstance(given, list | tuple) else _NEXT_VALUE.split(str(given))
    return list(dict.fromkeys(str(item).strip() for item in items))


def only_optimises(name: str, value: Any, listed: Sequence[Any]) -> bool:
    """Whether this is a value of `flags` that may be taken from a record, though the program does not list it."""
    return holds_flags(name, listed) and isinstance(value, str) and all(map(_OPTIMISATION.fullmatch, value.split(" ")))
