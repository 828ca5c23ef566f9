"""hyperfine's `--export-json`."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from ckrepo import CkError
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.privacy import without_home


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
    provenance: Provenance = {"ran_on": "host"}
    seen = Counter[tuple[str, str]]()
    for result in document.parse(_File).results:
        given = result.parameters or ({} if result.parameter is None else {"parameter": result.parameter})
        params = fields.parameters({name: fields.typed(str(value)) for name, value in given.items()})
        variant = without_home(result.command)
        case = variant, repr(params)
        seen[case] += 1
        if seen[case] > 1:  # one command can be timed twice, after different --prepare steps
            variant += f" #{seen[case]}"
        yield _point(result, variant, params, provenance)


def _point(result: _Result, variant: str, params: dict[str, object], provenance: Provenance) -> Point:
    if bad := [code for code in result.exit_codes if code != 0]:
        cause = "a signal ended it" if bad[0] is None else f"exit code {bad[0]}"
        message = f"{cause}; {len(bad)} of {len(result.exit_codes)} runs failed"
        return fields.unmeasured(variant, params, "crashed", message, provenance)
    seconds = {"user_time_ms": result.user, "system_time_ms": result.system}
    if not result.times:
        seconds["time_ms"] = result.mean if result.median is None else result.median
        if seconds["time_ms"] is None:
            raise CkError(f"{variant[:80]!r} has no times")
    metrics = {name: 1e3 * value for name, value in seconds.items() if value is not None}
    point = fields.measured(variant, params, [1e3 * time for time in result.times or ()], metrics, provenance)
    if result.times:
        point["processes"] = list(range(len(result.times)))
    return point


IMPORTER = Importer(recognises, read)
