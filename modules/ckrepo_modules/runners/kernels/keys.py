"""The keys `options` and `defines`, and the macros that they and the tunables come to."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from ckrepo.words import Switch
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.program.description.schema import Formula
from ckrepo_modules.program.description.spelling import for_compilers
from ckrepo_modules.program.runner import Job, Reader
from ckrepo_modules.runners.kernels.options import Options, computed_path_advice, placeholders, split_options


def read_options(items: list[Any], reader: Reader) -> Options:
    if not all(isinstance(item, Formula) for item in items):
        raise reader.error("options", 'put quotes around an option that has braces, as in "{MATH}"')
    options = split_options(map(str, items), reader.directory)
    for path in (*options.folders, *options.headers):
        if placeholders(path):
            raise reader.error("options", computed_path_advice(path))
    for word in options.words:
        for formula in placeholders(word):
            reader.expression(formula, "options")
    return options


def read_defines(given: dict[str, Any] | list[str], reader: Reader, key: str) -> dict[str, Formula]:
    defines: dict[str, Any] = given if isinstance(given, dict) else {name: name for name in given}
    if unset := [name for name, formula in defines.items() if formula is None]:
        raise reader.error(f"{key}.{unset[0]}", "give the macro a value, such as 1")
    reader.expressions(defines, key)
    return defines


def read_template_names(name: str, reader: Reader, key: str) -> frozenset[str]:
    """Those in the braces of `sum<{WIDTH}>`. As macros they would replace the template's own parameters."""
    reader.expressions(formulas := placeholders(name), key)
    return frozenset(used for formula in formulas for used in parse_expression(formula).names)


def instantiated(job: Job, name: str) -> str:
    for formula in placeholders(name):
        value = job.value(formula)
        name = name.replace(f"{{{formula}}}", str(value).lower() if isinstance(value, bool) else str(value))
    return name


def define_macros(
    job: Job, defines: Mapping[str, Any], source: str, without: Collection[str] = ()
) -> tuple[tuple[str, str], ...]:
    values = {name: job.names[name] for name in job.tuning if name not in without}
    values |= {name: job.value(formula) for name, formula in defines.items()}
    return tuple((name, _spelled(value, source)) for name, value in values.items())


def _spelled(value: Any, source: str) -> str:
    """To `#if`, an unknown word is 0, even if it is ON. So a switch is a number unless the source defines its word."""
    if isinstance(value, Switch) and re.search(rf"(#\s*define\s+|\benum\b[^;]*\b){value}\b", source):
        return str(value)
    return str(int(value) if isinstance(value, bool | Switch) else for_compilers(value))
