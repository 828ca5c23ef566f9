"""An importer: the lines that bash's `time` prints, as the samples of one point."""

import re
from statistics import median

from ckrepo_modules.common.point import Point
from ckrepo_modules.importers.contract import Importer, ImportOptions
from ckrepo_modules.importers.document import Document

_REAL = re.compile(r"^real\s+(\d+)m(\d+)[.,](\d{3})s\s*$", re.MULTILINE)


def read(document: Document, options: ImportOptions) -> list[Point]:
    times = [
        int(minutes) * 60e3 + int(seconds) * 1e3 + int(ms) for minutes, seconds, ms in _REAL.findall(document.text)
    ]
    point: Point = {
        "variant": "command",
        "params": {},
        "status": "ok",
        "metrics": {"time_ms": median(times)},
        "samples": {"time_ms": times},
        "processes": list(range(len(times))),
    }
    return [point]


BASH_TIME = Importer(recognises=lambda document: bool(_REAL.search(document.text)), read=read)
