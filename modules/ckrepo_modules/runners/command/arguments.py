"""What a command variant's keys come to for one job."""

import re
from collections.abc import Mapping
from typing import Any

from ckrepo import CkError
from ckrepo.values import split_words
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import DESCRIPTION_FILE
from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.command.settings import PLACEHOLDER, Settings
from ckrepo_modules.runners.compilers import tool_named

_SPREAD = re.compile(r"\{\*([^{}]+)\}")


def fill_in(text: str, names: Mapping[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda match: str(evaluate(match[1], names)) if match[1] else match[0][0], text)


def fill_in_pattern(pattern: str, names: Mapping[str, Any]) -> str:
    """Only a plain name in braces is a value, as `{2,3}` counts repeats."""
    return re.sub(
        r"(?<!\\)\{(\w+)\}", lambda match: re.escape(str(names[match[1]])) if match[1] in names else match[0], pattern
    )


def arguments_from(words: list[str], names: Mapping[str, Any]) -> list[str]:
    """A value is one argument, whatever it holds, unless `{*NAME}` asks to split it."""
    arguments = []
    for word in words:
        if spread := _SPREAD.fullmatch(word):
            value = evaluate(spread[1], names)
            arguments += [str(item) for item in value] if isinstance(value, list | tuple) else split_words(str(value))
        else:
            arguments.append(fill_in(word, names))
    return arguments


def build_steps(job: Job, *, once: bool = False) -> list[list[str]]:
    """Those of `build`, or of `build_once`."""
    own: Settings = job.variant.settings
    steps = [arguments_from(words, job.names) for words in (own.builds_once if once else own.builds)]
    return [[*tool_named(step[0]), *step[1:]] for step in steps if step]


def baseline_of(job: Job) -> Job:
    """The job whose output `same_as_baseline` means: the baseline's default configuration, on the same problem."""
    variant = job.program.variants.get(job.program.baseline or "")
    if not variant or not isinstance(variant.settings, Settings):
        raise CkError("'same_as_baseline' needs a command variant that has 'baseline: true'")
    return default_job(job.program, variant, job.problem, job.device)


def missing_file_advice(job: Job, output: str) -> str:
    """Name a file that the failed step seems to want, and that the program has but does not declare."""
    declared = {DESCRIPTION_FILE, *(name.partition("/")[0] for name in job.variant.files)}
    for path in job.program.directory.iterdir():
        if path.name not in declared and re.search(rf"(?<![\w.]){re.escape(path.name)}\b", output, re.IGNORECASE):
            return f"; if it needs {path.name}, list that under 'files' in program.yaml"
    return ""
