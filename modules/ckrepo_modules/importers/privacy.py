"""Takes host names, user names and secrets out of imported points, since experiments get shared."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.common.privacy import SECRET_NAME, Scrubber, anonymous, own_names
from ckrepo_modules.importers.document import Document
from ckrepo_modules.importers.fields import plain_name

_PRIVATE_COLUMN = re.compile(rf"(host|node|user|login)(_?name)?|e_?mail|{SECRET_NAME}", re.IGNORECASE)
_NO_NAME = re.compile(r"anon-[0-9a-f]{8}|[-+]?\d*[.,]?\d*(e[-+]?\d+| ?[mnuµ]?s)?|n/?a|none|yes|no|true|false|on|off")
_PASSED_OVER = ("status", "metrics", "samples", "intervals", "processes", "timestamp", "provenance")


def hidden_names(column: str, values: Iterable[str], document: Document) -> dict[str, str]:
    """What stands for each name in a column such as `host` or `user`. Numbers and switches there are no names."""
    if not _PRIVATE_COLUMN.fullmatch(plain_name(column)):
        return {}
    names = {value for value in set(values) if not _NO_NAME.fullmatch(value.casefold())}
    document.private |= names
    return {name: anonymous(name) for name in names}


def scrubbed(points: Iterable[Point], document: Document) -> Iterator[Point]:
    points = iter(points)
    first = list(islice(points, 1))  # by then, a reader has noted the file's names
    secrets = {value for key, value in os.environ.items() if re.fullmatch(SECRET_NAME, key) and len(value) > 7}
    scrub, points = Scrubber(document.text, own_names(document.private) | secrets), chain(first, points)
    return _scrubbed(points, scrub) if scrub.is_needed else points


def _scrubbed(points: Iterable[Point], scrub: Scrubber) -> Iterator[Point]:
    shared: dict[int, tuple[Any, Provenance]] = {}  # with the original, so no id is reused
    for point in points:
        if id(provenance := point.get("provenance")) not in shared:
            shared[id(provenance)] = provenance, scrub(provenance or {})
        clean: Any = scrub({key: value for key, value in point.items() if key not in _PASSED_OVER})
        clean["provenance"] = shared[id(provenance)][1]
        yield point | clean
