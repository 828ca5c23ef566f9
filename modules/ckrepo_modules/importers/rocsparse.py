"""The JSON that `rocsparse-bench --bench-o` writes."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from msgspec import Struct, field

from ckrepo import CkError
from ckrepo_modules.common.point import UNNAMED_VARIANT, Point, Provenance
from ckrepo_modules.importers import fields
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document

METRICS = {"time": "time_ms", "flops": "gflops", "bandwidth": "gbps"}

_Triple = tuple[float, float, float]  # median, low, high
_ESCAPE_OR_BACKSLASH = re.compile(r'(\\[\\"/]|\\u[0-9a-f]{4})|\\')


class _Timing(Struct):
    time: _Triple
    flops: _Triple | None = None
    bandwidth: _Triple | None = None
    raw_legend: str = ""
    raw_data: str = ""


class _Result(Struct):
    timing: _Timing
    cmdline: str = ""


class _File(Struct):
    xargs: list[str | int | float]
    yargs: list[str]
    results: list[_Result]
    date: str = ""
    cmdline: str = ""
    version: str = field(default="", name="rocSPARSE version")
    gpu: dict[str, Any] = field(default_factory=dict, name="config gpu")


def recognises(document: Document) -> bool:
    return document.has_keys("xargs", "yargs")


def read(document: Document, options: ImportOptions) -> Iterator[Point]:
    # The writer escapes nothing, so the backslash in a Windows path stands for itself.
    text = _ESCAPE_OR_BACKSLASH.sub(lambda match: match[1] or "\\\\", document.text)
    file = document.with_text(text).parse(_File)
    xargs = [str(x) for x in file.xargs]
    if len(file.results) != len(xargs) * len(file.yargs):
        raise CkError(f"it has {len(file.results)} results for {len(xargs)} xargs and {len(file.yargs)} yargs")
    x_name = _word_after(r"--bench-x\s+--?", file.cmdline) or "x"
    matrices = _matrix_labels(xargs)
    settings = [_series_options(title) | ({} if matrices else {x_name: x}) for title in file.yargs for x in xargs]
    for index, (result, params) in enumerate(zip(file.results, fields.typed_rows(settings), strict=True)):
        position = index % len(xargs)
        function = _word_after(r"(?<!\S)(?:-f|--function)\s+", result.cmdline or file.cmdline)
        variant = str(params.pop("variant_", function or UNNAMED_VARIANT))  # ck-lite's export names one
        point = _point(variant, params, result.timing, _provenance(file, result, xargs[position]))
        if matrices:
            point["dataset"] = matrices[position]
        yield fields.dated(point, file.date, document)


def _point(variant: str, params: dict[str, Any], timing: _Timing, provenance: Provenance) -> Point:
    triples: dict[str, _Triple] = {name: triple for key, name in METRICS.items() if (triple := getattr(timing, key))}
    metrics = {name: triple[0] for name, triple in triples.items()}
    point = fields.measured(variant, params, [], metrics, provenance)
    if any(len(set(triple)) > 1 for triple in triples.values()):
        point["intervals"] = {name: sorted(triple[1:]) for name, triple in triples.items()}
    else:  # a single run, which has no interval
        point["samples"] = {name: [value] for name, value in metrics.items()}
    return point


def _word_after(pattern: str, command: str) -> str:
    found = re.search(pattern + r"(\S+)", command)
    return found[1] if found else ""


def _series_options(title: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for piece in re.split(r",(?=[^,=]+=)", title) if title else ():
        name, equals, value = piece.partition("=")
        options[name if equals else "series"] = value if equals else piece
    return options


def _matrix_labels(xargs: list[str]) -> list[str]:
    """File names less their extension, or nothing if x is no file. Files of one name keep their directories."""
    if not all(re.search(r"[/\\]|\.[A-Za-z]\w*$", x) for x in xargs):
        return []
    paths = [PureWindowsPath(x) for x in xargs]  # it splits at both kinds of slash
    uses = Counter(path.stem for path in set(paths))
    return [path.stem if uses[path.stem] == 1 else path.as_posix() for path in paths]


def _provenance(file: _File, result: _Result, xarg: str) -> Provenance:
    details = {
        "rocsparse_version": file.version,
        "gpu": file.gpu,
        "cmdline": result.cmdline.strip(),
        "xarg": xarg,
        "raw_legend": result.timing.raw_legend,
        "raw_data": result.timing.raw_data,
    }
    return {"details": {key: value for key, value in details.items() if value}}


IMPORTER = Importer(recognises, read)
