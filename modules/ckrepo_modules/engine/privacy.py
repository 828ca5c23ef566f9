"""Takes this machine's paths, names and environment out of what a build or a run printed."""

import os
import re
import sys
from functools import lru_cache, partial
from pathlib import Path

from ckrepo import home
from ckrepo.timers import TimerRow
from ckrepo_modules.common.privacy import Scrubber, own_names
from ckrepo_modules.program.description.model import Job

_SECRET_VARIABLE = re.compile(r"TOKEN|SECRET|PASS|KEY|AUTH|CREDENTIAL|\bPIN\b|_PIN\b|_PWD?\b", re.IGNORECASE)
_COMMON_VALUE = re.compile(r"true|false|none|\d+\.\d+\.\d+", re.IGNORECASE)
_SHORTEST_SECRET, _SHORTEST_VALUE = 4, 6  # shorter ones would match by chance
_LONG = 12  # so many characters do not, even inside a word, or as a part of a value that was cut short


def scrubbed(text: str, job: Job, *, prose: bool = True) -> str:
    """Text that is not `prose`, such as a compiler's name, keeps the words that a variable happens to hold too."""
    own = getattr(job.variant.settings, "env", {})  # the variables that a command's variant sets
    secrets = tuple((name, value) for name, value in own.items() if _SECRET_VARIABLE.search(name))
    return text and scrubbed_text(text, job.program.directory, prose, secrets)


def scrubbed_timers(rows: list[TimerRow], job: Job) -> list[TimerRow]:
    clean = partial(scrubbed, job=job, prose=False)
    return [row | {"name": clean(row["name"]), "misc": {clean(k): v for k, v in row["misc"].items()}} for row in rows]


@lru_cache(maxsize=256)
def scrubbed_text(text: str, program: Path, prose: bool, secrets: tuple[tuple[str, str], ...] = ()) -> str:
    for path, stand_in in {f"{program}/": "", str(home.cache_dir()): "<cache>", sys.prefix: "<python>"}.items():
        if len(path) > len("/usr"):
            text = text.replace(path, stand_in)
    names, variables = own_names(), {}
    for name, value in (*os.environ.items(), *secrets):
        least = _SHORTEST_SECRET if _SECRET_VARIABLE.search(name) else _SHORTEST_VALUE if prose else _LONG
        for line in map(str.strip, value.splitlines()):
            if len(line) >= least and not (name == "HOME" or line in names or _COMMON_VALUE.fullmatch(line)):
                variables[line] = f"${name}"
    text = _with_variables(text, variables)
    return str(Scrubber(text, names)(text, prose=prose))


def _with_variables(text: str, variables: dict[str, str]) -> str:
    """`$NAME` stands for each value, so that a reader still knows what was there."""
    tokens = {value: name for value, name in variables.items() if len(value) >= _LONG and value[0] != "/"}
    for value in sorted((value for value in variables if value in text), key=len, reverse=True):
        pattern = (
            re.escape(value) if value in tokens else rf"(?:(?<![^\W_])|(?<=-[A-Z]|\\[nt])){re.escape(value)}(?![^\W_])"
        )
        text = re.sub(pattern, variables[value].replace("\\", r"\\"), text)
    return re.sub(
        rf"(?<![\w$-])[\w-]{{{_LONG},}}",
        lambda word: next((name for value, name in tokens.items() if word[0] in value), word[0]),
        text,
    )
