"""A native variant's keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ckrepo.errors import suggest
from ckrepo_modules.program.description.schema import DTYPES, Array, Formula, as_list, split_vector
from ckrepo_modules.program.runner import Reader, Section
from ckrepo_modules.runners.kernels.arguments import LOCAL, Argument, read_argument
from ckrepo_modules.runners.kernels.keys import read_defines, read_options, read_template_names
from ckrepo_modules.runners.kernels.options import Options

OWN_TIME = "time_ms"  # what a function `returns` that times itself
_BY_VALUE = re.compile(r"value\((.+)\)", re.DOTALL)

# A language is known by the variable that names its compiler.
C, FORTRAN = "$CC", "$FC"
_LANGUAGES = {".c": C, ".cu": "$CUDACXX"} | dict.fromkeys((".C", ".cc", ".cpp", ".cxx"), "$CXX")
_LANGUAGES |= {f".{f}{year}": FORTRAN for f in "fF" for year in ("", "90", "95", "03", "08")}


class NativeKeys(Section):
    source: list[str] | str
    call: str
    args: list[Formula | None] = []
    returns: str | None = None
    compiler: str | None = None
    defines: dict[str, Any] | list[str] = {}
    options: list[Any] | str = []


@dataclass(frozen=True)
class Settings:
    sources: list[str]
    text: str  # of them all
    language: str
    call: str  # with `{expression}` in a template's arguments
    arguments: list[Argument]
    by_reference: frozenset[int]  # the places of Fortran's scalars
    returns: str | None
    compiler: str | None
    defines: dict[str, Formula]
    options: Options
    template_names: frozenset[str]


def read_settings(keys: NativeKeys, arrays: Mapping[str, Array], reader: Reader) -> Settings:
    options = read_options(as_list(keys.options), reader)
    if not (sources := [reader.file(name, "source") for name in as_list(keys.source)]):
        raise reader.error("source", "list at least one file")
    if not (language := _LANGUAGES.get(PurePath(sources[0]).suffix)):
        advice = "name a .c, .cpp or .f90 file; in a dict, its text may stand under 'sources'"
        raise reader.error("source", f"the language of {sources[0]} is not known; {advice}")
    folders = ["", *options.folders]
    for file in (*sources, *filter(None, (reader.find_include(header, "", folders) for header in options.headers))):
        reader.note_includes(file, folders)
    outputs = [name for name, array in arrays.items() if array.output]
    if keys.returns not in (None, OWN_TIME, *outputs):
        near = suggest(str(keys.returns), outputs)
        raise reader.error("returns", f"{keys.returns!r} is neither an output array nor {OWN_TIME}{near}")
    if (returned := arrays.get(keys.returns or "")) and not returned.dtype and not returned.is_filled:
        raise reader.error("returns", f"give {keys.returns} a 'dtype'")
    arguments, by_reference = [], set()
    for place, text in enumerate(map(str, keys.args)):
        key, by_value = f"args[{place}]", _BY_VALUE.fullmatch(text)
        arguments.append(argument := read_argument(by_value[1] if by_value else text, arrays, reader, key))
        if argument.kind == LOCAL or (argument.kind not in DTYPES and split_vector(str(argument.kind))):
            raise reader.error(key, f"a function takes arrays, scalars and null, not {text}")
        if language == FORTRAN and not by_value:
            by_reference.add(place)
    return Settings(
        sources,
        "\n".join(map(reader.text, sources)),
        language,
        keys.call,
        arguments,
        frozenset(by_reference),
        keys.returns,
        keys.compiler,
        read_defines(keys.defines, reader, "defines"),
        options,
        read_template_names(keys.call, reader, "call"),
    )
