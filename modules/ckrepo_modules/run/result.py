"""The result that every action returns which has measured or built points."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ckrepo.errors import VerdictError
from ckrepo_modules.common.point import Point, is_failure
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Program
from ckrepo_modules.program.description.schema import is_array_file
from ckrepo_modules.program.runner import find_runner
from ckrepo_modules.run.output import describe_statuses
from ckrepo_modules.verdict.judge import BROKEN_CODE


def describe_run(program: Program, executors: list[Executor], points: list[Point], record: RunRecord) -> dict[str, Any]:
    ran = {point["variant"] for point in points if point["status"] == "ok"}
    return {
        "program": program.name,
        "device": executors[0].device.record(),
        "devices": [executor.device.record() for executor in executors],
        "points": points,
        "notes": [
            f"{name}: {note}" for name in program.variants if name in ran for note in _notes(program, name, points)
        ],
        **({"experiment": record.entry.cid, "path": str(record.entry.path)} if record.entry else {}),
    }


def _notes(program: Program, name: str, points: list[Point]) -> Iterator[str]:
    variant = program.variants[name]
    yield from filter(None, [variant.note])
    own = [point["params"] for point in points if point["variant"] == name]
    taken = find_runner(variant.runner).tunables_taken(variant.settings)
    varied = [one for one in variant.tune if one not in taken and len({params.get(one) for params in own}) > 1]
    files = (program.files[file] for file in {DESCRIPTION_FILE, *variant.files} if varied and not is_array_file(file))
    with suppress(OSError):  # it may have been moved since the run began
        text = b"\n".join(path.read_bytes() for path in files)
        for tunable in varied:
            if len(re.findall(rb"\b%b\b" % tunable.encode(), text)) == 1:  # only where it is defined
                yield f"nothing uses {tunable}, so its values differ only by noise"


def raise_on_failure(result: dict[str, Any], among: list[Point] | None = None) -> None:
    failures = Counter(point["status"] for point in among or result["points"] if is_failure(point["status"]))
    if failures:
        message = f"{failures.total()} of {len(result['points'])} points failed: {describe_statuses(failures)}"
        raise VerdictError(message, code=BROKEN_CODE, result=result)
