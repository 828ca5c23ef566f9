"""A command variant's keys."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from ckrepo import CkError
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.program.description.compiler_flags import FLAGS
from ckrepo_modules.program.description.reader import include_folders
from ckrepo_modules.program.description.schema import Array, Formula, as_list
from ckrepo_modules.program.runner import Reader, Section

STREAMS = ("stdout", "stderr")  # the names by which they stand among files

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{\*?([^{}]+)\}")
_C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".h", ".hpp", ".cl", ".F90", ".S")
_SCRIPT_SUFFIXES = (".py", ".sh", ".pl", ".rb", ".js", ".jl", ".lua", ".R", ".jar")
_SHELL_WORDS = ("|", "<", ">", ">>", "2>&1", "&&")
_WRITING_OPTIONS = ("-o", "-C", "--build")  # a compiler's, make's and CMake's


class CommandKeys(Section):
    command: list[Any] | str
    build: list[Any] | str = []
    env: dict[str, Any] = {}
    metrics: dict[str, str] | str = {}  # name -> pattern, or a JSON file
    expect: str | None = None
    expect_file: str | None = None
    expect_stderr: str | None = None
    expect_files: dict[str, str] = {}  # a file that it writes -> the file that it must equal
    same_as_baseline: list[str] | str = []
    stdin: Any = None
    prepare: list[Any] | str = []
    exit_status: list[int] | int | Literal["any"] = 0
    build_once: list[Any] | str = []
    finish: list[Any] | str = []
    timer_file: str | None = None
    repeat_variable: str | None = None
    same_as_unoptimised: list[str] | str = []


@dataclass(frozen=True)
class Settings:
    command: list[str]
    builds: list[list[str]]
    env: dict[str, str]
    metrics: dict[str, str] | str
    expect: str | None
    expect_stderr: str | None
    expect_files: dict[str, str]
    same_as_baseline: list[str]
    stdin: str | None
    prepare: list[list[str]]
    exit_status: list[int]
    builds_once: list[list[str]]
    finish: list[list[str]]
    timer_file: str | None
    repeat_variable: str | None
    same_as_unoptimised: list[str]


def read_settings(keys: CommandKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
    builds, prepare = _read_steps(keys.build, "build", reader, ()), _read_steps(keys.prepare, "prepare", reader, arrays)
    once, finish = (
        _read_steps(keys.build_once, "build_once", reader, ()),
        _read_steps(keys.finish, "finish", reader, arrays),
    )
    command = _read_words(keys.command, "command", reader, arrays)
    if not command:
        raise reader.error("command", "list the program and its arguments")
    env = dict(zip(keys.env, _read_words(list(keys.env.values()), "env", reader, arrays), strict=True))
    _check_braces([*command[1:], *env.values()], {*arrays, *(reader.names or ())} - {"device", "dataset"}, reader)
    for key, pattern in (("expect", keys.expect), ("expect_stderr", keys.expect_stderr)):
        _check_pattern(pattern, key, reader)
    for key, pattern in keys.metrics.items() if isinstance(keys.metrics, dict) else ():
        _check_pattern(pattern, f"metrics.{key}", reader)
    for step in (*once, *builds):
        _check_stays_inside(step, reader)
        _note_files(step, reader, builds=True)
    stdin = None if keys.stdin is None else _read_words([keys.stdin], "stdin", reader, arrays)[0]
    for words in (command, *prepare, *finish, [stdin or ""]):
        _note_files(words, reader, builds=False)
    expected = {name: reader.file(file, f"expect_files.{name}") for name, file in keys.expect_files.items()}
    expected |= {"stdout": reader.file(keys.expect_file, "expect_file")} if keys.expect_file else {}
    _read_words(list(expected), "expect_files", reader, ())
    compared = _read_words(as_list(keys.same_as_baseline), "same_as_baseline", reader, ())
    unoptimised = _read_words(as_list(keys.same_as_unoptimised), "same_as_unoptimised", reader, ())
    if unoptimised and not names_flags(builds):
        raise reader.error("same_as_unoptimised", f"add the tunable {FLAGS}, and \"{{*{FLAGS}}}\" to 'build'")
    written = {"expect_files": list(expected), "same_as_baseline": compared, "same_as_unoptimised": unoptimised}
    for key, names in (written | {"timer_file": [keys.timer_file or ""]}).items():
        if outside := [name for name in names if os.path.normpath(name).startswith(("/", "../"))]:
            raise reader.error(key, f"{outside[0]} lies outside the command's directory, where an old file could pass")
    statuses = list(range(256)) if keys.exit_status == "any" else as_list(keys.exit_status)
    if not statuses or not all(0 <= status < 256 for status in statuses):
        raise reader.error("exit_status", "list the statuses that mean success, each from 0 to 255")
    return Settings(
        command,
        builds,
        env,
        keys.metrics,
        keys.expect,
        keys.expect_stderr,
        expected,
        compared,
        stdin,
        prepare,
        statuses,
        once,
        finish,
        keys.timer_file,
        keys.repeat_variable,
        unoptimised,
    )


def names_flags(steps: list[list[str]]) -> bool:
    return any(re.search(rf"\{{\*?{FLAGS}\}}", word) for step in steps for word in step)


def _read_steps(steps: Any, key: str, reader: Reader, arrays: Iterable[str]) -> list[list[str]]:
    several = bool(steps) and all(isinstance(step, list) for step in steps)
    return [_read_words(step, key, reader, arrays) for step in (steps if several else [steps]) if step]


def _read_words(words: Any, key: str, reader: Reader, arrays: Iterable[str]) -> list[str]:
    if isinstance(words, str):
        raise reader.error(key, f"give the arguments as a list, as no shell reads them: {words.split()}")
    if not all(isinstance(word, Formula) for word in words):
        raise reader.error(key, 'put quotes around an argument that has braces, as in "{n}"')
    for placeholder in (match for word in words for match in PLACEHOLDER.finditer(str(word))):
        try:
            reader.expression(placeholder[1], key, arrays)
        except CkError as error:
            raise CkError(f"{error} (for plain braces, write {{{{ and }}}})") from error
    for previous, word in pairwise(map(str, words if key != "env" else ())):
        if word in _SHELL_WORDS and not re.fullmatch(r"-\w|--[\w-]+", previous):  # else it is an option's value
            raise reader.error(key, f"no shell reads {word}; use [sh, -c, ...], or {{{word!r}}} to pass it as it is")
    return [str(word) for word in words]


def _check_braces(words: list[str], names: set[str], reader: Reader) -> None:
    """A bare name is a slip, unless it labels the value that the command gets too."""
    formulas = [match[1] for word in words for match in PLACEHOLDER.finditer(word) if match[1]]
    used = {name for formula in formulas for name in parse_expression(formula).names}
    for word in sorted(names.intersection(words) - used):
        advice = f'write "{{{word}}}" for its value, or "{{{word!r}}}" for the word itself'
        raise reader.error("", f"{word} would be passed as plain text; {advice}")


def _check_pattern(pattern: str | None, key: str, reader: Reader) -> None:
    try:
        groups = re.compile(pattern or "").groups
    except (re.error, RecursionError, OverflowError) as error:
        raise reader.error(key, f"bad regular expression: {error}") from error
    if key.startswith("metrics.") and groups != 1:
        raise reader.error(key, r"put the number in one pair of parentheses, as in 'took ([\d.]+) ms'")


def _check_stays_inside(step: list[str], reader: Reader) -> None:
    """Each configuration keeps its own build. In one outside place the last would stand in for all."""
    for option, place in pairwise(step):
        if option in _WRITING_OPTIONS and place.startswith("/") and place != os.devnull:
            raise reader.error(
                "build",
                f"'{option} {place}' builds outside the program; use a relative path, and list inputs in 'files'",
            )


def _note_files(words: list[str], reader: Reader, *, builds: bool) -> None:
    """An argument that names a file of the program makes it part of the source, with what it includes or imports.

    So does an absolute path, unless it is the tool itself, or may be a file that the command writes.
    """
    folders = include_folders(words)
    for previous, word in pairwise(["", *words]):
        name = word.rpartition("=")[2]
        is_input = not name.startswith("/") or name.endswith(_SCRIPT_SUFFIXES) or (builds and previous != "")
        if previous == "-o" or not is_input or not (found := reader.find(name, library=False)):
            continue
        if found.endswith(_C_SUFFIXES):
            reader.note_includes(found, folders)
        elif found.endswith(".py"):
            reader.note_imports(found)
