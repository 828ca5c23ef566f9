"""The index of choices is read an item at a time, and damage to it costs only time."""

import bisect
import tempfile
import tracemalloc
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from ckrepo_modules.experiment.storage.cached_list import CachedList

ITEMS = [(number, "x" * number) for number in range(20)]


def test_a_search_of_a_long_list_reads_little(tmp_path):
    CachedList(tmp_path / "list", 1, lambda: [(number, "x" * 500) for number in range(10_000)])
    tracemalloc.start()
    found = bisect.bisect(CachedList(tmp_path / "list", 1, list), (7000,))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == 7000 and peak < 50_000


def test_another_version_is_made_again(tmp_path):
    CachedList(tmp_path / "list", 1, lambda: ITEMS)
    assert list(CachedList(tmp_path / "list", 2, lambda: ITEMS[:3])) == ITEMS[:3]


@given(st.floats(0, 0.999), st.integers(1, 255), st.booleans())
def test_a_damaged_file_gives_the_same_items(share, flip, cut):
    with tempfile.TemporaryDirectory() as folder:
        CachedList(path := Path(folder, "list"), 1, lambda: ITEMS)
        content = bytearray(path.read_bytes())
        content[at := int(share * len(content))] ^= flip
        path.write_bytes(content[:at] if cut else content)
        assert list(CachedList(path, 1, lambda: ITEMS)) == ITEMS
        assert list(CachedList(path, 1, list)) == ITEMS
