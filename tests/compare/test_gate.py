"""Under default settings, drift gets no verdict, and a real regression does not pass."""

import json
from pathlib import Path

import pytest

from recorded import point, record, scored

MEASURED = {"origin": "measured"}


def gate(ck, expect, **keys):
    return ck("compare", "experiment:new", baseline="old", expect=expect, **keys)


def import_runs(ck, **runs):
    for name, times in runs.items():
        result = {"command": "sum", "mean": 1, "times": [time / 1000 for time in times]}
        Path("run.json").write_text(json.dumps({"results": [result]}))
        ck("import", f"experiment:{name}", file="run.json")


@pytest.mark.parametrize(
    ("step", "factor", "verdict"),
    [
        (0.001, 1.01, "same"),
        (0.001, 1.12, "inconclusive"),
        (0.001, 1.25, "slower"),
        (0.001, 0.8, "faster"),
        (0.05, 0.63, "inconclusive"),
        (0.05, 1.6, "inconclusive"),
        (0.5, 2.5, "slower"),
    ],
)
def test_one_imported_run_of_each_must_differ_by_more_than_its_own_spread(ck, step, factor, verdict):
    times = [10 * (1 + step * index) for index in range(40)][: 40 if step > 0.1 else 20]
    import_runs(ck, old=times, new=[factor * time for time in times])
    (row,) = gate(ck, 3 * (verdict == "slower"))["rows"]
    assert (row["verdict"], "one run of each" in row["reason"]) == (verdict, verdict == "inconclusive")


def test_measured_runs_of_one_process_each_get_the_same_doubt(ck):
    record("old", [point(source=MEASURED)])
    record("new", [point(time=1.1, source=MEASURED)])
    assert "one run of each" in gate(ck, 0)["rows"][0]["reason"]


def test_a_metric_that_never_varies_is_taken_at_its_word(ck):
    record("old", [scored(100, noise=0, source=MEASURED) | {"crowding": 0}])
    record("new", [scored(110, noise=0, source=MEASURED) | {"crowding": 1}])
    assert gate(ck, 3, objective="score", minimize=True)["counts"] == {"slower": 1}


def test_cases_that_were_recorded_one_at_a_time_can_still_fail_the_gate(ck):
    """Each such run takes 6 processes, and no rank test of 6 against 6 survives the correction for 40 cases."""
    for name, slow in (("old", 1), ("new", 1.3)):
        keys = {"count": 30, "processes": 6, "seed": name, "source": MEASURED}
        record(name, [point(time=slow if n == 0 else 1, n=n, **keys) for n in range(40)])
    assert gate(ck, 3)["counts"] == {"slower": 1, "same": 39}


@pytest.mark.parametrize(("count", "time", "code"), [(3, 15, 3), (5, 3, 3), (3, 1.8, 0), (2, 15, 0)])
def test_a_gross_change_needs_only_three_samples_however_many_cases_there_are(ck, count, time, code):
    record("old", [point(n=n, count=count) for n in range(30)])
    record("new", [point(time=time if n == 0 else 1, n=n, count=count, seed=1) for n in range(30)])
    assert gate(ck, code)["counts"].get("slower", 0) == bool(code)


def test_one_quick_sample_does_not_excuse_a_gross_change(ck):
    old, new = (point(time=time, count=30, processes=6, source=MEASURED) for time in (1, 15))
    new["samples"]["time_ms"][7] = 1.0
    record("old", [old])
    record("new", [new])
    assert gate(ck, 3)["counts"] == {"slower": 1}


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(60, -138, "slower"), (60, 0, "slower"), (-10, -30, "slower"), (-30, -10, "faster"), (-30, -31, "inconclusive")],
)
def test_values_that_have_no_ratio_still_get_a_verdict(ck, old, new, verdict):
    record("old", [scored(old)])
    record("new", [scored(new)])
    (row,) = gate(ck, 3 * (verdict == "slower"), objective="score", maximize=True)["rows"]
    assert (row["verdict"], row["ratio"]) == (verdict, None)
    assert "a ratio needs values above 0" in row["reason"]


def test_a_baseline_without_any_result_passes_nothing(ck):
    record("old", [point(status="build_failed")])
    record("new", [point()])
    assert "a: build_failed in the baseline" in gate(ck, 1)["error"]


def test_a_wildcard_does_not_make_an_experiment_its_own_baseline(ck):
    record("night-1", [point(n=1), point(n=2)])
    record("night-2", [point(time=2, n=1)])
    for new, old in (("night-2", "night-*"), ("night-*", "night-1")):
        assert ck("compare", f"experiment:{new}", baseline=old, expect=4)["counts"] == {"slower": 1, "missing": 1}
