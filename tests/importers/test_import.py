"""`import` and `export --format=rocsparse`, on the project's own small files."""

import gzip
import json
import math
from pathlib import Path

import pytest

from recorded import on_device, point, record

RESULTS = Path(__file__).parents[1] / "fixtures" / "results"
FORMATS = {
    "sweep.csv": "csv",
    "google.json": "google-benchmark",
    "hyperfine.json": "hyperfine",
    "nvbench.json": "nvbench",
    "pytest.json": "pytest-benchmark",
    "kernel_tuner.json": "kernel-tuner",
    "t4.json": "t4",
    "t4_ktt.json": "t4",
    "google.csv": "google-benchmark",
    "rocsparse.json": "rocsparse",
    "systemml.log": "systemml",
}
SAVED_AS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "title": lambda text: f"Timings of Monday\n\n{text}".encode(),
    "colour": lambda text: f"\x1b[32m{text}\x1b[0m".encode(),
    "fence": lambda text: f"```\n{text}```\n".encode(),
}


def text_of(name):
    return (RESULTS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_is_known_by_content_and_adds_nothing_again_however_it_was_saved(ck, name):
    first = ck("import", "experiment:x", file=RESULTS / name)
    assert (first["format"], first["added"]) == (FORMATS[name], first["points_count"])
    for how, save in SAVED_AS.items():
        Path("copy").write_bytes(save(text_of(name)))
        again = ck("import", "experiment:x", file="copy")
        assert (again["added"], again["points_count"]) == (0, first["added"]), how


@pytest.mark.parametrize("name", FORMATS)
def test_points_say_they_are_imported_and_name_no_host_or_user(import_points, home, name):
    points = import_points(RESULTS / name)
    assert {(p["provenance"]["origin"], p["verified"]) for p in points} == {("imported", False)}
    stored = "".join(path.read_text() for path in home.glob("local/experiment/*/points/*"))
    assert stored and "secret-host" not in stored and "alice" not in stored


@pytest.mark.parametrize("name", FORMATS)
def test_two_imports_of_a_file_line_up_in_compare(ck, name):
    import ckrepo

    ck("import", "experiment:old", file=RESULTS / name)
    ck("import", "experiment:new", file=RESULTS / name)
    rows = ckrepo.access({"action": "compare", "cid": "experiment:new", "baseline": "old"})["rows"]
    ratios = [row["ratio"] for row in rows if row["ratio"] is not None]
    assert ratios and set(ratios) == {1.0}
    assert all(row["new"] == row["old"] for row in rows)


def test_google_benchmark_keeps_repetitions_and_makes_no_samples_of_aggregates(import_points):
    add, slow, broken, rare = import_points(RESULTS / "google.json")
    assert (add["variant"], add["params"]) == ("BM_add", {"n": 64, "arg1": 8})
    assert add["samples"]["time_ms"] == [0.002, 0.004] and "processes" not in add
    assert add["metrics"]["time_ms"] == 0.003 and math.isnan(add["metrics"]["misses"])
    assert add["timestamp"] == "2026-03-01T11:00:00.000000+00:00"
    assert (slow["variant"], slow["metrics"]["time_ms"], slow["samples"]) == ("BM_slow/manual_time", 1500, {})
    assert (broken["status"], broken["message"], broken["metrics"]) == ("launch_failed", "cannot open ~/input", {})
    assert (rare["status"], rare["metrics"]) == ("skipped", {})


def test_old_google_benchmark_has_aggregates_by_suffix_and_bare_nan(import_points):
    rows = [("BM_mean", 7), ("BM_a", 1), ("BM_a", 3), ("BM_a_mean", 2), ("BM_a_stddev", 99)]
    body = ",\n".join(f'{{"name": "{name}", "real_time": {time},\n"x": -inf,\n"y": nan\n}}' for name, time in rows)
    own, repeated = import_points(f'{{"context": {{}}, "benchmarks": [{body}]}}')
    assert (own["variant"], own["metrics"]["time_ms"], own["metrics"]["x"]) == ("BM_mean", 7e-6, -math.inf)
    assert repeated["samples"]["time_ms"] == [1e-6, 3e-6]


def test_hyperfine_runs_are_separate_processes_and_an_exit_code_is_a_failure(import_points):
    pack, first, second, flaky = import_points(RESULTS / "hyperfine.json")
    assert (pack["variant"], pack["params"]) == ("~/bin/pack -{level}", {"level": 3})
    assert (pack["samples"]["time_ms"], pack["processes"]) == ([125, 250, 375], [0, 1, 2])
    assert (first["variant"], second["variant"], second["metrics"]["time_ms"]) == ("sort", "sort #2", 0)
    assert (flaky["status"], flaky["metrics"]) == ("crashed", {}) and "exit code 2" in flaky["message"]


def test_pytest_benchmark_trusts_the_summary_over_trimmed_data_and_drops_addresses(import_points):
    whole, trimmed = import_points(RESULTS / "pytest.json")
    assert (whole["variant"], whole["params"]) == ("test_a.py::test_sum", {"n": 10})
    assert whole["samples"] == {"time_ms": [1, 2, 6]} and "processes" not in whole
    assert (trimmed["params"], trimmed["metrics"]["time_ms"], trimmed["samples"]) == ({"id": "square"}, 500, {})


def test_kernel_tuner_gives_medians_failures_and_tunables(import_points):
    points = {(p["params"]["block"], p["params"]["T"]): p for p in import_points(RESULTS / "kernel_tuner.json")}
    timed = points[32, "float"]
    assert timed["metrics"] == {"time_ms": 2, "mean_time_ms": 4, "gflops": 12.5, "compile_time_ms": 80.5}
    assert (timed["provenance"]["swept"], timed["params"]["problem_size"]) == (["block", "T"], "640x480")
    assert timed["provenance"]["device"] == {"name": "Example GPU"}
    assert (points[32, "double"]["status"], points[64, "float"]["status"]) == ("launch_failed", "build_failed")
    assert (points[64, "double"]["metrics"], points[64, "double"]["samples"]) == ({"time_ms": 3.5}, {})


def test_a_tuner_cache_cut_anywhere_keeps_its_complete_entries_and_the_rest_come_later(ck, capsys):
    text = text_of("kernel_tuner.json")
    first_end = text.index("},\n", text.index('"32,float"')) + 1
    for cut in range(first_end, len(text.rstrip()), 7):
        Path("cache.json").write_text(text[:cut])
        result = ck("import", "experiment:x", file="cache.json")
        assert result["points_count"] == min(4, text[text.index('"cache"') : cut].count("}"))
        assert "unfinished" in capsys.readouterr().err
    ck("import", "experiment:x", file=RESULTS / "kernel_tuner.json")
    assert len(ck("table", "experiment:x")["rows"]) == 4


def test_t4_converts_units_and_trusts_invalidity(import_points):
    good, wrong, restricted = import_points(RESULTS / "t4.json")
    assert (good["samples"]["time_ms"], good["metrics"]["time_ms"], good["metrics"]["gbps"]) == (
        [0.5, 0.25, 2],
        0.5,
        7.5,
    )
    assert (wrong["status"], restricted["status"]) == ("wrong_result", "skipped")
    unitless = text_of("t4.json").replace("Microseconds", "")
    assert import_points(unitless, unit="s")[0]["metrics"]["time_ms"] == 500_000


@pytest.mark.parametrize("devices", [["H100"], ["H100", "Xeon"]])
def test_an_exported_t4_file_imports_as_the_same_table(ck, devices):
    for device in devices:
        source = on_device(device, driver="5.0") | {"tunables": ["T"], "swept": ["T"], "run_id": "r"}
        good = [point(name, n=8, T=t, processes=6, source=source) for name in devices for t in (1, 2)]
        good[0]["metrics"]["rel_error"] = math.inf
        crashed = point("c", n=8, status="crashed", source=source) | {"message": "signal 11"}
        record("a", (one | {"program": "p", "dataset": "d"} for one in [*good, crashed]))
    for name in ("kernel_tuner.json", "rocsparse.json", "hyperfine.json")[: 3 * (len(devices) - 1)]:
        ck("import", "experiment:a", file=RESULTS / name)
    ck("export", "experiment:a", format="t4", file="a.json")
    ck("import", "experiment:b", file="a.json")
    first, second = (
        [
            [(key, value) for key, value in row.items() if key not in ("point", "experiment", "origin", "verified")]
            for row in ck("table", f"experiment:{name}")["rows"]
        ]
        for name in "ab"
    )
    assert first == second
    assert ck("import", "experiment:b", file="a.json")["added"] == 0


def test_rocsparse_triples_are_intervals_and_three_equal_values_are_one_sample(import_points):
    points = import_points(RESULTS / "rocsparse.json")
    cases = [(p["dataset"], p["params"]["precision"], p["metrics"]["time_ms"]) for p in points]
    assert cases == [("ring", "s", 0.004), ("mesh.3d", "s", 2), ("ring", "d", 0.005), ("mesh.3d", "d", 4)]
    assert (points[0]["intervals"]["gflops"], points[0]["samples"]) == ([0.24, 0.26], {})
    assert points[2]["samples"]["time_ms"] == [0.005] and "intervals" not in points[2]


def test_rocsparse_x_may_be_a_number_or_an_unescaped_windows_path(import_points):
    text = text_of("rocsparse.json")
    paths = '["/home/alice/m/ring.csr", "/home/alice/m/mesh.3d.csr"]'
    numbers = import_points(text.replace(paths, '["0.5", "2"]').replace("--rocalution", "--alpha"))
    assert [p["params"]["alpha"] for p in numbers] == [0.5, 2, 0.5, 2]
    windows = import_points(text.replace(paths, r'["C:\m\tiny.csr", "C:\m\new.csr"]'))
    assert [p["dataset"] for p in windows[:2]] == ["tiny", "new"]


def test_systemml_keeps_each_table_and_its_runs_are_the_samples_of_an_instruction(ck, import_points):
    points = import_points(RESULTS / "systemml.log")
    first, second = (point for point in points if "timers" in point)
    assert (first["metrics"]["time_ms"], second["metrics"]["time_ms"]) == (1_210_250, 1_190_000)
    assert [(row["name"], row["seconds"], row["count"]) for row in first["timers"]] == [
        ("m_fit", 1204.5, 1),
        ("ba+* [fit.dml 3:5-3:9]", 7.25, 40),
        ("-", 0.125, 7),
    ]
    assert {name: tuple(timer) for name, timer in first["timers"][1]["misc"].items()} == {
        "aqmd": (0.001, 40),
        "aqrd": (0.21, 80),
    }
    pooled = {point["variant"]: point for point in import_points(RESULTS / "systemml.log", newest=True)}
    assert (pooled["-"]["samples"]["time_ms"], pooled["-"]["processes"]) == ([125, 375], [1, 2])
    assert pooled["-"]["metrics"]["time_ms"] == 250


@pytest.mark.parametrize("time", ["2,527.022", "2.527,022", "2\u202f527,022", "2’527.022", "2527.022"])
@pytest.mark.parametrize("row", [" 1  r'  {}  64", "-- 1) \tr' \t{} sec \t64"])
def test_systemml_times_read_alike_in_any_locale_and_layout(import_points, time, row):
    _, instruction = import_points("Heavy hitter instructions:\n" + row.format(time))
    assert (instruction["variant"], instruction["metrics"]) == ("r'", {"time_ms": 2_527_022, "count": 64})


def test_a_pasted_systemml_table_keeps_rank_time_and_count_and_warns_of_the_rest(import_points, capsys):
    pasted = "\n".join(" ".join(line.split()) for line in text_of("systemml.log").splitlines())
    first, second = (point["timers"] for point in import_points(pasted) if "timers" in point)
    assert [(row["seconds"], row["count"]) for row in first] == [(1204.5, 1), (7.25, 40), (0.125, 7)]
    assert second[1]["name"] == "ba+* [fit.dml 3:5-3:9]"
    assert "table 1: row 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (b"", "empty"),
        (b"just some words", "none of the known formats"),
        (text_of("google.json")[:-40].encode(), "cut short"),
        (text_of("hyperfine.json").replace("0.375", '"soon"').encode(), "results[0].times[2]"),
        (text_of("hyperfine.json").replace("0.375", "-1").encode(), "has a time of -1000"),
        (text_of("rocsparse.json").replace('"precision=d"', '"a", "b"').encode(), "4 results for 2 xargs and 3"),
        (text_of("kernel_tuner.json").replace('"time": 4.0', '"time": ').encode(), "damaged after line 8"),
        (text_of("t4.json").replace("Microseconds", "").encode(), "--unit"),
        (text_of("systemml.log").replace("1,204.500", "1,2").encode(), "row 1"),
        (b'{"ConfigurationSpace": {}}', "T1"),
        (b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "nested too deeply"),
        (b"PK\x03\x04...", "save it as CSV"),
        ("n,time_ms\né,1\n".encode("cp1252"), "--encoding"),
        (gzip.compress(text_of("sweep.csv").encode())[:-12], "gzip data is damaged"),
        (gzip.compress(bytes(2**20)) * 2000, "unpacks to more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_and_leaves_no_experiment(ck, content, advice):
    Path("bad").write_bytes(content)
    error = ck("import", "experiment:x", file="bad", expect=1)["error"]
    assert advice in error and "\n" not in error
    assert ck("list", "experiment:x")["lst"] == []


def test_a_file_over_the_size_limit_is_refused_unread(ck):
    with Path("huge.csv").open("wb") as stream:
        stream.truncate(2**32)
    assert "the limit" in ck("import", "experiment:x", file="huge.csv", expect=1)["error"]


def test_a_wrong_format_name_gets_the_nearest(ck):
    assert "'hyperfine'" in ck("import", "experiment:x", file="f", format="hyperfin", expect=1)["error"]


def test_importing_again_restores_deleted_points(ck):
    ck("import", "experiment:x", file=RESULTS / "sweep.csv")
    point = ck("table", "experiment:x")["rows"][0]["point"]
    ck("delete_points", "experiment:x", points=[point])
    assert ck("import", "experiment:x", file=RESULTS / "sweep.csv")["added"] == 1
    assert point in [row["point"] for row in ck("table", "experiment:x")["rows"]]


def test_the_command_says_what_it_added_and_how_it_took_the_columns(cli):
    lines = cli("import", "experiment:x", f"--file={RESULTS / 'sweep.csv'}", "--tags=a").stdout.splitlines()
    assert lines[0].startswith("added 6 points (csv)") and lines[1:] == ["parameters: n", "tunables: block, scale"]
    assert cli("search", "experiment", "--tags=a").stdout.split() == ["x"]


def test_an_outside_importer_is_asked_before_csv(cli, tmp_path):
    (tmp_path / "laps-1.dist-info").mkdir()
    (tmp_path / "laps-1.dist-info/METADATA").write_text("Name: laps\nVersion: 1\n")
    (tmp_path / "laps-1.dist-info/entry_points.txt").write_text("[ck_lite]\nlaps = laps\n")
    (tmp_path / "laps.py").write_text(
        "from ckrepo import hookimpl\n"
        "from ckrepo_modules.importers.contract import Importer\n"
        "def read(document, options):\n"
        "    yield {'variant': 'lap', 'params': {}, 'status': 'ok', 'metrics': {'time_ms': 7.0}, 'samples': {}}\n"
        "@hookimpl\n"
        "def ck_importers():\n"
        "    return {'laps': Importer(lambda document: document.text.startswith('LAP'), read)}\n"
    )
    Path("f").write_text("LAP,time_ms\n1,2\n")
    done = cli("import", "experiment:x", "--file=f", "--out=json", env={"PYTHONPATH": str(tmp_path)})
    assert json.loads(done.stdout)["format"] == "laps"


def test_rocsparse_export_gives_back_what_was_imported(ck, import_points):
    ck("import", "experiment:x", file=RESULTS / "rocsparse.json")
    ck("export", "experiment:x", format="rocsparse", file="out.json")
    written, original = json.loads(Path("out.json").read_text()), json.loads(text_of("rocsparse.json"))
    assert written["results"] == original["results"] and written["yargs"] == original["yargs"]
    assert [point["dataset"] for point in import_points(Path("out.json"))] == ["ring", "mesh.3d"] * 2


def test_rocsparse_export_makes_a_full_grid_and_says_what_it_leaves_out(ck, import_points, capsys):
    rows = [f"a,m.v2,{time},{12 / time}," for time in (1, 2, 3)]
    rows += ["b,m.v2,4,3,", "a,wide,5,1,", "b,wide,,,timeout"]
    Path("f.csv").write_text("\n".join(["variant,dataset,time_ms,gflops,status", *rows]))
    ck("import", "experiment:x", file="f.csv")
    text = ck("export", "experiment:x", format="rocsparse")["text"]
    written = json.loads(text)
    assert (written["xargs"], written["yargs"]) == (["m.v2.mtx"], ["variant=a", "variant=b"])
    assert written["results"][0]["timing"]["time"] == ["2", "1", "3"]
    assert "left out 2 points" in capsys.readouterr().err
    assert [(p["variant"], p["dataset"]) for p in import_points(text)] == [("a", "m.v2"), ("b", "m.v2")]


@pytest.mark.parametrize(("variants", "series"), [("scalar,scipy", ["variant=scalar", "variant=scipy"]), (None, [""])])
def test_what_follows_from_the_dataset_makes_no_rocsparse_series(ck, variants, series):
    ck("run", "program:spmv", dataset="banded,power-law", rows=500, variant=variants, repetitions=2, record="x")
    written = json.loads(ck("export", "experiment:x", format="rocsparse")["text"])
    assert (written["xargs"], written["yargs"]) == (["banded.mtx", "power-law.mtx"], series)


def test_our_own_spmv_run_exports_with_the_matrices_as_x(ck):
    Path("m.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1.5\n2 2 2.5\n")
    for name in ("one", "two.v2"):
        ck("import", f"dataset:{name}", file="m.mtx")
    run = ck("run", "program:spmv", dataset="one,two.v2", variant="scalar,scipy", repetitions=2, record="x")
    written = json.loads(ck("export", "experiment:x", format="rocsparse")["text"])
    assert (written["xargs"], written["yargs"]) == (["one.mtx", "two.v2.mtx"], ["variant=scalar", "variant=scipy"])
    medians = sorted(float(result["timing"]["flops"][0]) for result in written["results"])
    assert medians == pytest.approx(sorted(point["metrics"]["gflops"] for point in run["points"]), rel=1e-5)


def test_a_format_declares_the_units_and_directions_that_it_knows(ck, import_points):
    t4 = text_of("t4.json").replace('"GB/s", "value": 7.5, "unit": ""', '"used", "value": 7.5, "unit": "J"')
    tuner = text_of("kernel_tuner.json").replace("GFLOP/s", "GFLOPS/W")
    google = text_of("google.json").replace("misses", "allocs_per_iter")
    for text, flags, declared in (
        (t4, {}, {"used": {"unit": "J", "direction": "minimize"}}),
        (t4, {"rename": "used=e"}, {"e": {"unit": "J", "direction": "minimize"}}),
        (tuner, {}, {"GFLOPS/W": {"direction": "maximize"}}),
        (google, {}, {"allocs_per_iter": {"direction": "minimize"}}),
        (text_of("pytest.json"), {}, {"ops": {"unit": "calls/s", "direction": "maximize"}}),
    ):
        assert import_points(text, **flags)[0]["provenance"]["metrics"] == declared
    import_points(t4, into="x")
    exported = json.loads(ck("export", "experiment:x", format="t4")["text"])
    assert {item["name"]: item["unit"] for item in exported["results"][0]["measurements"]}["used"] == "J"
