"""hyperfine's `--export-json`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from ckrepo import CkError
from ckrepo_modules.common.point import NO_PROVENANCE, Point
from ckrepo_modules.common.privacy import without_home
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.privacy import hidden_names

_MOST_TEMPLATES, _LONGEST_COMMAND = 64, 2000  # bounds on the search for one command


class _Result(Struct):
    command: str
    times: list[float] | None = None
    median: float | None = None
    mean: float | None = None
    user: float | None = None
    system: float | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, str | int | float] = {}
    parameter: str | int | float | None = None  # versions 1.6 to 1.10


class _File(Struct):
    results: list[_Result]


def recognises(document: Document) -> bool:
    return document.has_keys("results", "command", "mean") and not document.has_keys("invalidity")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    results = document.parse(_File).results
    settings = [one.parameters or ({} if one.parameter is None else {"parameter": one.parameter}) for one in results]
    choices = [_templates(one.command, given) for one, given in zip(results, settings, strict=True)]
    fits = Counter(template for templates in choices for template in templates)
    commands = (max(templates, key=lambda one: (fits[one], templates[one])) for templates in choices)
    for given in settings:
        for name in given.keys() - document.renames:
            given[name] = hidden_names(name, [str(given[name])], document).get(str(given[name]), given[name])
    cases = zip(map(without_home, commands), fields.typed_rows(settings), strict=True)
    for result, (variant, params) in zip(results, fields.numbered(cases), strict=True):
        yield _point(result, variant, params)


def _templates(command: str, given: dict[str, str | int | float]) -> dict[str, int]:
    """What the command may have been before hyperfine filled in its {name}s, each with how likely that looks.

    A value can also occur by chance, so the template that fits most of the file's commands is the one.
    """
    names = defaultdict(list)
    for name, value in given.items():
        names[str(value)].append(name)
    values = sorted(filter(None, names), key=len, reverse=True)
    starts = (rf"(?<![{'0-9' if value[0].isdigit() else 'A-Za-z'}]){re.escape(value)}" for value in values)
    templates, end = {"": 0}, 0
    for found in re.finditer("|".join(starts), command) if values else ():
        value, following = found[0], command[found.end() : found.end() + 1]
        whole = not (following.isdigit() if value[-1].isdigit() else following.isalpha())
        forms = {f"{{{name}}}": 1 if whole else -1 for name in names[value]} | {value: 0}
        between, end = command[end : found.start()], found.end()
        longer = {text + between + form: a + b for text, a in templates.items() for form, b in forms.items()}
        templates = dict(Counter(longer).most_common(_MOST_TEMPLATES))
        if len(next(iter(templates))) > _LONGEST_COMMAND:
            break
    return {text + command[end:]: score for text, score in templates.items()}


def _point(result: _Result, variant: str, params: dict[str, object]) -> Point:
    if bad := [code for code in result.exit_codes if code != 0]:
        cause = "a signal ended it" if bad[0] is None else f"exit code {bad[0]}"
        message = f"{cause}; {len(bad)} of {len(result.exit_codes)} runs failed"
        return fields.unmeasured(variant, params, "crashed", message, NO_PROVENANCE)
    seconds = {"user_time_ms": result.user, "system_time_ms": result.system}
    if not result.times:
        seconds["time_ms"] = result.mean if result.median is None else result.median
        if seconds["time_ms"] is None:
            raise CkError(f"{variant[:80]!r} has no times")
    metrics = {name: 1e3 * value for name, value in seconds.items() if value is not None}
    point = fields.measured(variant, params, [1e3 * time for time in result.times or ()], metrics, NO_PROVENANCE)
    if result.times:
        point["processes"] = list(range(len(result.times)))
    return point


IMPORTER = Importer(recognises, read)
