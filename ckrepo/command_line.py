"""Turns the words of a command into a request."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ckrepo.actions import Flag, spell_flag
from ckrepo.documents import merge_deeply, read_mapping
from ckrepo.errors import CkError
from ckrepo.registry import registry, signature_of
from ckrepo.request import COMMON, normalise_keys

_SHORT_FLAGS = {"-f": "--force", "-h": "--help"}


def parse_command(words: Sequence[str]) -> dict[str, Any]:
    """`ACTION [CID ...] [--key=value | --key value | key=value | --switch | @file] ...`; later words win."""
    words = [_SHORT_FLAGS.get(word, word) for word in words]
    if not words or "--help" in words or words[0] == "help":
        topic = [word for word in words if not word.startswith("-") and word != "help"]
        output = {"out": "json"} if wants_json(words) else {}
        return {"action": "help", **({"topic": " ".join(topic[:2])} if topic else {})} | output
    action = "version" if words[0] == "--version" else words[0]
    request: dict[str, Any] = {"action": action}
    typed: set[str] = set()
    cids = []
    words_key = next((one.words for one in registry().actions_named(action) if one.words), "")
    waiting = deque(words[1:])
    while waiting:
        word = waiting.popleft()
        if word.startswith("@"):
            request = merge_deeply(request, normalise_keys(read_mapping(Path(word[1:]).expanduser())))
        elif word.startswith("-") or ("=" in word and not words_key):
            name, has_value, value = word.lstrip("-").partition("=")
            key = name.replace("-", "_")
            if key in typed:
                raise CkError(f"{spell_flag(key)} is given twice; give it once, with commas between several values")
            typed.add(key)
            request[key] = value if has_value else _value_after(action, key, waiting)
        else:
            cids.append(word)
    if cids and words_key:
        return request | {words_key: cids}
    if cids:
        request["cid"] = cids[0]
    if cids[1:]:
        request["cids"] = cids[1:]
    return request


def wants_json(words: Sequence[str]) -> bool:
    return "--out=json" in words or ("--out", "json") in pairwise(words)


def _value_after(action: str, key: str, waiting: deque[str]) -> str:
    flag = COMMON.flags.get(key) or _find_flag(action, key)
    if flag and flag.is_switch:
        return "yes"
    if waiting and not waiting[0].startswith(("--", "@")):
        return waiting.popleft()
    if flag:
        raise CkError(f"{flag.spelling} needs a value: {flag.help}")
    return "yes"


def _find_flag(action: str, key: str) -> Flag | None:
    for candidate in registry().actions_named(action):
        if flag := signature_of(candidate).flags.get(key):
            return flag
    return None
