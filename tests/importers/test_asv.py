"""asv's directories of results become a history."""

import json
from pathlib import Path

import pytest

COLUMNS = ["result", "params", "version", "started_at", "duration", "stats_ci_99_a", "stats_ci_99_b"]
LISTING = {"b.time_sort": {"param_names": ["n", "kind"], "unit": "seconds", "version": "now"}, "version": 2}


def write(number, results, **keys):
    commit = f"{99 - number:02d}" * 20  # names sort the other way round
    content = {"commit_hash": commit, "date": 1.7e12 + 1000 * number, "python": "3.12", "version": 2}
    content |= {"params": {"machine": "annas-laptop", "cpu": "Some CPU"}, "env_vars": {"KEY": "hush-hush"}}
    folder = Path("project/.asv/results/annas-laptop")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "machine.json").write_text('{"machine": "annas-laptop"}')
    (folder.parent / "benchmarks.json").write_text(json.dumps(LISTING))
    path = folder / f"{commit[:8]}-env.json"
    path.write_text(json.dumps(content | {"result_columns": COLUMNS, "results": results} | keys))
    return commit


def sort(seconds, version="now"):
    row = [
        [seconds, float("nan")],
        [["10"], ["'quick'", "'heap'"]],
        version,
        1.8e12,
        1,
        [0.99 * seconds],
        [1.01 * seconds],
    ]
    return {"b.time_sort": row, "b.peakmem_sort": [[5000], []]}


def test_a_growing_directory_is_a_history_with_its_steps(ck):
    commits = [write(number, sort(0.002 if number < 5 else 0.0025)) for number in range(9)]
    assert ck("import", "experiment:e", file="project")["added"] == 27
    write(9, {"b.time_sort": [None, [["10"], ["'quick'", "'heap'"]]]})
    write(10, sort(1, version="of another benchmark"))
    again = ck("import", "experiment:e", file="project/.asv/results/annas-laptop")
    assert (again["added"], "edited since" in again["warnings"][0]) == (3, True)
    (row,) = ck("changes", "experiment:e", expect=3)["rows"]
    assert (row["commit"], row["case"], row["new"]) == (commits[5], "b.time_sort n=10 kind=quick", pytest.approx(2.5))
    rows = ck("table", "experiment:e", where=f"commit == '{commits[0]}'")["rows"]
    assert {(one["status"], one["memory_bytes"]) for one in rows} == {("ok", None), ("skipped", None), ("ok", 5000)}
    stored = "".join(path.read_text() for path in Path(again["path"], "points").iterdir())
    assert "annas" not in stored
    assert "hush" not in stored


def test_one_file_is_read_as_it_is_in_its_directory(ck):
    write(0, sort(0.002))
    (file,) = Path("project").rglob("*-env.json")
    assert ck("import", "experiment:e", file=file)["added"] == 3
    assert {row["n"] for row in ck("table", "experiment:e", variant="b.time_sort")["rows"]} == {10}
    assert ck("import", "experiment:e", file="project")["added"] == 0
    assert "benchmarks.json" in ck("import", "experiment:moved", file=file.rename("moved.json"))["warnings"][0]


def test_the_first_format_is_read_and_damage_is_refused(ck):
    write(0, {"b.time_one": 0.5, "b.time_two": {"result": [1, None], "params": [["1", "2"]]}}, version=1)
    ck("import", "experiment:e", file="project")
    assert [(row["param1"], row["time_ms"]) for row in ck("table", "experiment:e")["rows"]] == [
        (None, 500),
        (1, 1000),
        (2, None),
    ]
    write(1, {"b.time_sort": [[1], [["1", "2"]]]})
    assert "1 results for 2 combinations" in ck("import", "experiment:f", file="project", expect=1)["error"]
    Path("project/.asv/results/annas-laptop/98989898-env.json").write_text('{"commit_hash": "a", ')
    assert "98989898-env.json: it is cut short" in ck("import", "experiment:f", file="project", expect=1)["error"]
