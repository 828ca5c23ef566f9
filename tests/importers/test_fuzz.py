"""No file gives a traceback, and one that is refused leaves nothing."""

import csv
import io
import json
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ckrepo

FILES = sorted(file for file in (Path(__file__).parents[1] / "fixtures" / "results").iterdir() if file.is_file())
PIECES = [*'"\\{}[],;:\t\n\r\0#', "", " ", "-", "e999", "9" * 400, "NaN", "null", "\\ud800", "\\u0000", "²", "٣", "İ"]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*PIECES, "\ud800", 10**400, 1e308]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["", "a", "status"]), inner),
    max_leaves=3,
)
names = (f"experiment:x{number}" for number in count())


def check_import(text):
    Path("f").write_text(text, encoding="utf-8")
    name = next(names)
    result = ckrepo.access({"action": "import", "cid": name, "file": "f"})
    table = ckrepo.access({"action": "table", "cid": name})
    if result["return"]:
        assert (result["return"], table["return"]) == (1, 16) and "\n" not in result["error"]
    else:
        assert len(table["rows"]) == result["points_count"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
@settings(max_examples=60)
@given(data=st.data())
def test_damaged_text(file, data):
    text = file.read_text(encoding="utf-8")
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        end = start + data.draw(st.sampled_from([0, 1, 5, 60, len(text)]))
        text = text[:start] + data.draw(st.sampled_from(PIECES)) + text[end:]
    check_import(text)


@pytest.mark.parametrize("file", [file for file in FILES if file.suffix == ".json"], ids=lambda file: file.name)
@settings(max_examples=100)
@given(data=st.data())
def test_json_with_a_value_of_another_type(file, data):
    document = json.loads(file.read_text(encoding="utf-8"))
    spots = list(places(document))
    owner, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    owner[key] = data.draw(JSON_VALUES)
    check_import(json.dumps(document))


@settings(max_examples=60)
@given(
    times=st.lists(st.floats(0, 1e12), min_size=1, max_size=5),
    style=st.sampled_from([(",", "."), ("\t", "."), (";", ","), (",", ","), (";", "."), ("\t", ",")]),
)
def test_a_csv_number_is_read_exactly_or_called_ambiguous(times, style):
    output = io.StringIO()
    rows = [(n, repr(time).replace(".", style[1])) for n, time in enumerate(times)]
    csv.writer(output, delimiter=style[0]).writerows([("n", "time_ms"), *rows])
    Path("f").write_text(output.getvalue())
    result = ckrepo.access({"action": "import", "cid": (name := next(names)), "file": "f"})
    if result["return"]:
        assert "--decimal" in result["error"]
    else:
        assert [row["time_ms"] for row in ckrepo.access({"action": "table", "cid": name})["rows"]] == times
