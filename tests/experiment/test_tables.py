"""table, best, stats and the DataFrame."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

import ckrepo
from ckrepo import CkError
from ckrepo_modules.experiment.frames import dataframe
from recorded import on_device, point, record

SWEEP = {"tunables": ["V"], "swept": ["V"], "run_id": "first", **on_device("Big GPU")}


@pytest.fixture
def sweep():
    timed = [point("tiled", n / v, noise=0, source=SWEEP, n=n, V=v) for n in (8, 16) for v in (1, 2)]
    others = [point("naive", 32, noise=0, source=SWEEP, n=8), point("naive", 0, status="timeout", source=SWEEP, n=16)]
    record("x", timed + others)


def cells(ck, columns, action="table", name="x", **keys):
    return [tuple(row.values()) for row in ck(action, f"experiment:{name}", columns=columns, **keys)["rows"]]


def test_every_point_has_a_row_failed_ones_too(ck, sweep):
    rows = ck("table", "experiment:x")["rows"]
    assert [row["status"] for row in rows] == ["ok"] * 5 + ["timeout"]
    first = {"variant": "tiled", "n": 8, "V": 1, "time_ms": 8, "time_ms_low": 8, "samples": 12, "device": "Big GPU"}
    assert first.items() <= rows[0].items() and rows[4]["V"] is None


def test_filters_sorting_and_expressions(ck, sweep):
    assert cells(ck, "n,max(V, 5) * 2", where="V > 1", sort="-n") == [(16, 10), (8, 10)]
    assert cells(ck, "V", sort="-V,n", limit=5) == [(2,), (2,), (1,), (1,), (None,)]
    assert cells(ck, "n", variant="nai*", status="ok") == [(8,)]
    assert len(cells(ck, "n", where="variant == 'naive' or V == 2")) == 4
    assert cells(ck, "n", where="n > 99") == []


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"where": "time_mz > 1"}, "did you mean 'time_ms'"),
        ({"where": "variant == tiled"}, "needs quotes"),
        ({"where": "n = 8"}, "compare with =="),
        ({"where": "variant > 1"}, "cannot evaluate"),
        ({"where": "__import__('os')"}, "no function"),
        ({"columns": "gflop"}, "did you mean 'gflops'"),
        ({"sort": "-gflop"}, "did you mean 'gflops'"),
        ({"variant": "tile"}, "did you mean 'tiled'"),
        ({"device": "cpu"}, "Big GPU"),
    ],
)
def test_a_mistake_gets_advice(ck, sweep, keys, advice):
    assert advice in ck("table", "experiment:x", expect=1, **keys)["error"]


def test_a_pivot_has_a_column_for_each_variant_and_shows_failures(ck, cli, sweep):
    rows = ck("table", "experiment:x", pivot="variant", where="V != 1")["rows"]
    assert rows == [{"n": 8, "tiled": 4, "naive": 32}, {"n": 16, "tiled": 8, "naive": "timeout"}]
    assert ck("table", "experiment:x", pivot="V", variant="tiled")["rows"][1] == {"n": 16, "V=1": 16, "V=2": 8}
    assert cli("table", "experiment:x", "--pivot").stdout.split()[:4] == ["n", "V", "tiled", "naive"]


def test_best_is_per_problem_and_device_and_never_a_failure(ck, sweep):
    record("x", [point("naive", 1, source=on_device("Small CPU", "cpu"), n=8)])
    expected = [("Big GPU", 8, "tiled", 2), ("Big GPU", 16, "tiled", 2), ("Small CPU", 8, "naive", None)]
    for objective in ("time_ms", "gflops", "1 * time_ms"):
        assert cells(ck, "device,n,variant,V", "best", objective=objective) == expected
    assert cells(ck, "V", "best", device="gpu", where="n == 8", top=2) == [(2,), (1,)]
    assert "no ok point" in ck("best", "experiment:x", status="timeout", expect=1)["error"]


def test_best_uses_the_newest_run_and_says_so(ck, sweep, capsys):
    record("x", [point("tiled", 100, source=SWEEP | {"run_id": "second"}, n=8, V=2)])
    assert cells(ck, "V", "best", where="n == 8") == [(1,)]
    assert "left out 1 older point" in capsys.readouterr().err
    assert len(cells(ck, "n")) == 7 and len(cells(ck, "n", newest=True)) == 6


def test_machines_with_the_same_device_stay_apart(ck):
    record("x", [point(time=time, source=on_device("GPU") | {"host": {"machine": f"m{time}"}}) for time in (1, 2)])
    assert cells(ck, "machine", "best") == [("m1",), ("m2",)]
    assert cells(ck, "machine", device="m2") == [("m2",)]


def test_wildcards_commas_and_tags_choose_several_experiments(ck):
    for name in ("a1", "a2", "b"):
        record(name, [point(**{name: 1})])
    ck("update", "experiment:b", tags="keep")
    assert cells(ck, "experiment,a2", name="a*") == [("a1", None), ("a2", 1)]
    assert cells(ck, "experiment", name="b,a1") == [("b",), ("a1",)]
    assert cells(ck, "experiment", name="", tags="keep") == [("b",)]
    ck("table", "experiment", tags="none", expect=16)


def test_a_parameter_cannot_take_the_place_of_a_column(ck):
    record("x", [point() | {"params": {"status": "mine", "shape": [1, 2]}}])
    assert cells(ck, "status,param_status,shape") == [("ok", "mine", "[1, 2]")]


def test_users_text_stays_text(ck, cli):
    names = ["=1+1", "-O3", "@x", 'a,"b"\nc', "a|<b>*\x1b[2J"]
    record("x", [point(name, n=-1) for name in names])
    ck("table", "experiment:x", columns="variant,n", file="out.csv")
    with Path("out.csv").open(newline="") as stream:
        assert list(csv.reader(stream))[1:] == [[name, "-1"] for name in ("'=1+1", "'-O3", "'@x", *names[3:])]
    assert ck("export", "experiment:x", format="csv")["text"].count("'=1+1") == 1
    assert r"| a\|\<b\>\*" in cli("table", "experiment:x", "--format=markdown").stdout
    assert "\x1b" not in cli("table", "experiment:x").stdout


@pytest.mark.parametrize("flags", ["", "--pivot", "--samples", "--format=json", "--format=markdown", "--sort=time_ms"])
def test_an_empty_experiment_is_an_empty_table(ck, flags):
    ck("add", "experiment:x")

    assert ckrepo.access(f"table experiment:x --out=con {flags}")["rows"] == []


def test_the_dataframe_has_points_or_raw_samples():
    made = point(count=4, processes=2, n=8)
    record("x", [made, point(n=16)])
    frame = dataframe("x")
    assert list(frame["n"]) == [8, 16] and frame["time_ms"].dtype == float
    raw = dataframe("experiment:x", samples=True, where="n == 8", variant="a")
    assert list(raw["time_ms"]) == made["samples"]["time_ms"] and "gflops" not in raw
    assert list(raw["sample"]) == [0, 1, 2, 3] and list(raw["process"]) == [0, 0, 1, 1]
    with pytest.raises(CkError, match="did you mean 'where'"):
        dataframe("x", wher="n")


def test_stats_sums_the_timers_of_points(ck, cli):
    def timers(build):
        return [
            {"name": "build", "seconds": build, "count": 1, "misc": {"cache": (0.25, 1)}},
            {"name": "verify", "seconds": 2, "count": 3, "misc": {}},
        ]

    record("x", [point("a") | {"timers": timers(1)}, point("b") | {"timers": timers(4)}])
    assert cli("stats", "experiment:x", "--top=1").stdout.splitlines()[-1].split() == [
        "1",
        "build",
        "5.000",
        "2",
        "cache[0.500s,2]",
    ]
    assert [table["rows"][0]["name"] for table in ck("stats", "experiment:x", by="variant")["tables"]] == [
        "verify",
        "build",
    ]


def test_reading_loads_no_heavy_library(sweep):
    code = """
import sys, ckrepo
for action in ("table", "best", "list_points", "check"):
    assert ckrepo.access(action + " experiment:x")["return"] == 0
assert not {"numpy", "pandas", "pyarrow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_device_is_chosen_by_its_platform_as_it_is_for_run(ck):
    platforms = {"EPYC": "Intel(R) OpenCL", "pthread-EPYC": "Portable Computing Language"}
    record("x", [point(source=on_device(name, "cpu", platform=platform)) for name, platform in platforms.items()])
    assert cells(ck, "device", device="intel") == [("EPYC",)]
    assert cells(ck, "device", device="pocl") == [("pthread-EPYC",)]


def test_a_pivot_does_not_claim_that_all_rows_share_what_it_spread_out(ck, sweep):
    assert "variant=" not in ck("table", "experiment:x", pivot=True, where="V != 1")["caption"]
    assert ck("table", "experiment:x", pivot="n", variant="tiled")["caption"].endswith("GPU variant=tiled")


def test_a_rate_is_found_under_the_name_that_ck_gave_it(ck):
    for variant, rate in (("a", 1), ("b", 2)):
        ck("add", "experiment:x", dict={"choices": {"variant": variant}, "characteristics": {"Gflops/s": rate}})
    assert cells(ck, "variant", "best", objective="gflops") == [("b",)]
    assert ck("table", "experiment:x", pivot=True, metric="gflops")["rows"] == [{"a": 1, "b": 2}]


@pytest.mark.parametrize("times", [["nan", 1, 2], [1, "nan", 2], [2, 1, "nan"]])
def test_the_place_of_a_nan_among_added_samples_does_not_decide_the_median(ck, times):
    ck("add", "experiment:x", dict={"characteristics_list": [{"time_ms": float(time)} for time in times]})
    assert str(cells(ck, "time_ms")) == "[(nan,)]"
