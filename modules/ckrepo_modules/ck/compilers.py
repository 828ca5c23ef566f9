"""The flags that a `compiler` entry of CK's describes."""

from collections.abc import Iterator
from typing import Any

from ckrepo import CkError, Target
from ckrepo.lookup import find_entry

_KEY = "all_compiler_flags_desc"
_VALUES_OF_A_RANGE = 5


def described_flags(name: str) -> list[str]:
    entry = find_entry(Target.parse(name, "compiler")._replace(module="compiler"))
    described = entry.read_cm("desc.json").get(_KEY)
    if not described or not isinstance(described, dict):
        raise CkError(f"{entry} describes no flags: its .cm/desc.json has no {_KEY}")
    try:
        return [flag for keys in described.values() for flag in _flags_of(keys) if flag]
    except (AttributeError, TypeError, ValueError) as error:
        raise CkError(f"{entry}: a flag needs 'choice', or 'explore_prefix' with whole numbers ({error})") from error


def _flags_of(keys: dict[str, Any]) -> Iterator[str]:
    for choice in keys.get("choice", ()):
        yield choice.strip().replace("--param ", "--param=")
    if prefix := keys.get("explore_prefix", "").replace("--param ", "--param="):
        start, stop = int(keys.get("explore_start", 0)), int(keys.get("explore_stop", 0))
        values = range(start, stop + 1, int(keys.get("explore_step", 1)))
        spread = (values[(len(values) - 1) * place // (_VALUES_OF_A_RANGE - 1)] for place in range(_VALUES_OF_A_RANGE))
        yield from (f"{prefix}{value}" for value in spread) if values else ()
