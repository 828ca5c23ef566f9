"""compact: merges an experiment's small segments."""

from typing import Any

from ckrepo import Entry
from ckrepo.terminal import count_of
from ckrepo_modules.experiment.storage.compaction import compact_segments
from ckrepo_modules.experiment.storage.contents import despite_compaction
from ckrepo_modules.experiment.storage.layout import list_segments


def compact(entry: Entry) -> dict[str, Any]:
    """Merge an experiment's small files into one, and free the space of deleted points."""
    entry.check_writable()
    before, bytes_before = _extent(entry)
    compact_segments(entry)
    after, bytes_after = _extent(entry)
    return {
        "segments_before": before,
        "segments_after": after,
        "bytes_before": bytes_before,
        "bytes_after": bytes_after,
    }


def _extent(entry: Entry) -> tuple[int, int]:
    sizes = despite_compaction(lambda: [file.stat().st_size for file in list_segments(entry.directory)])
    return len(sizes), sum(sizes)


def show_compacted(result: dict[str, Any]) -> str:
    before, after = (
        f"{count_of(result[f'segments_{when}'], 'segment')} of {result[f'bytes_{when}']:,} bytes"
        for when in ("before", "after")
    )
    return f"nothing to merge: {before}" if before == after else f"{before} became {after}"
