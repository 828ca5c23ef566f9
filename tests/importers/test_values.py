"""Units, dates, versions and names arrive as the file means them."""

import json
from pathlib import Path

import pytest

from recorded import point, record

RESULTS = Path(__file__).parents[1] / "fixtures" / "results"


def times(points):
    return [point["metrics"].get("time_ms") for point in points]


@pytest.fixture
def refusal(ck):
    def call(text, **flags):
        Path("f").write_text(text)
        return ck("import", "experiment:x", file="f", expect=1, **flags)["error"]

    return call


def google(*rows):
    """Each row is a name, a time in ms, and further keys."""
    rows = [{"name": name, "real_time": time, "time_unit": "ms", **dict(*more)} for name, time, *more in rows]
    return json.dumps({"context": {}, "benchmarks": rows})


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (RESULTS / "units.csv", {}),
        (RESULTS / "units.csv", {"unit": "s"}),
        ("n;Time;Time Unit\n16;0,75;µs\n16;0,00125;Seconds", {}),
        ("n,wall,wall_units\n16,750,ns\n16,1.25,", {"time": "wall", "unit": "ms"}),
        ("n,Duration\n,usecond\n16,0.75\n16,1250", {}),
        ("n,time,unit\n-,-,\n16,750,ns\n16,1.25,ms", {}),
        ("n,time\n16,750 ns\n16,1.25ms", {}),
        ("n,time\n16,7.5e2ns\n16,1250", {"unit": "us"}),
        ("n,time_us,unit\n16,0.75,us\n16,1250 us,us", {}),
    ],
)
def test_each_row_has_its_own_unit(import_points, text, flags):
    points = import_points(text, **flags)
    assert times(points) == pytest.approx([0.00075, 1.25]) and [p["params"] for p in points] == [{"n": 16}] * 2


def test_a_column_of_units_holds_for_every_time_and_other_units_are_parameters(import_points):
    (point,) = import_points("time,cpu_time,unit\n2,1,s")
    assert (point["metrics"], point["params"]) == ({"time_ms": 2000, "cpu_time_ms": 1000}, {})
    assert import_points("time_ms,unit\n2,fpu")[0]["params"] == {"unit": "fpu"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,unit\n1,ms\n2,MB/s", "line 3: 'MB/s' is not a unit of time"),
        ("time,unit\n1,ms\n2,", "line 3: '2' in column 'time' states no unit"),
        ("name,iterations,real_time,cpu_time,time_unit\nTotal,1,2,3,", "not a unit of time"),
        ("time_ms,unit\n1,ns", "line 2 gives 'time_ms' two units"),
        ("time_ms\n1\n5 s", "line 3 gives 'time_ms' two units"),
    ],
)
def test_a_unit_that_is_missing_or_contradicted_is_refused(refusal, text, cause):
    assert cause in refusal(text)


def test_google_benchmark_csv_is_read_as_its_json_is(import_points):
    add, broken, sort, other = import_points(RESULTS / "google.csv")
    assert (add["variant"], add["params"], add["timestamp"][:19]) == ("BM_add", {"arg0": 64}, "2026-03-01T11:00:00")
    assert add["samples"]["time_ms"] == pytest.approx([0.00025, 0.00075]) and "processes" not in add
    assert (add["metrics"]["bytes_per_second"], add["metrics"]["misses"]) == (3e9, 4)
    assert (broken["status"], broken["message"]) == ("launch_failed", "no input, sorry")
    assert [sort["variant"], other["variant"], *times([sort, other])] == ["BM_sort", "BM_sort #2", 1.5, 0.0025]


def test_joined_google_benchmark_runs_are_separate_processes(import_points):
    add, _, sort, _ = import_points((RESULTS / "google.csv").read_text() * 2)
    assert (add["processes"], sort["processes"], sort["samples"]["time_ms"]) == ([0, 0, 1, 1], [0, 1], [1.5, 1.5])
    (point,) = import_points(google(*(("a", 1, {"family_index": 0, "repetition_index": i}) for i in (0, 1, 0, 1))))
    assert point["processes"] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "text",
    [
        google(("a", 8, {"family_index": 0}), ("a", 2, {"family_index": 1})),
        google(*(("a", t, {"family_index": 0, "per_family_instance_index": i}) for i, t in enumerate((8, 2)))),
        google(("a", 8, {"repetition_index": 0}), ("a", 2, {"repetition_index": 0})),
        google(*((f"a{end}", time) for time in (8, 2) for end in ("", "", "_mean", "_stddev"))),
        google(*((f"a{end}", time) for time in (8, 2) for end in ("_mean", "_stddev"))),
        json.dumps({"results": [{"command": "a", "mean": t} for t in (0.008, 0.002)]}),
        json.dumps(
            {
                "machine_info": {},
                "benchmarks": [{"fullname": "a", "stats": {"median": t, "rounds": 1}} for t in (0.008, 0.002)],
            }
        ),
    ],
    ids=["family", "instance", "repetition", "order", "aggregates", "hyperfine", "pytest"],
)
def test_two_benchmarks_of_one_name_are_two_points(import_points, text):
    points = import_points(text, newest=True)
    assert [point["variant"] for point in points] == ["a", "a #2"] and times(points) == [8, 2]


@pytest.mark.parametrize("setting", ["iterations:{}", "min_time:{}.000", "min_warmup_time:0.{}", "repeats:{}"])
def test_how_long_a_benchmark_ran_makes_no_other_case(ck, import_points, setting):
    for name, amount, time in (("old", 10, 3), ("new", 50, 6)):
        rows = [(f"f/4/{setting.format(amount)}/threads:2", time + step / 100) for step in range(9)]
        assert import_points(google(*rows), into=name)[0]["params"] == {"arg0": 4, "threads": 2}
    (row,) = ck("compare", "experiment:new", baseline="old", expect=3)["rows"]
    assert (row["verdict"], row["ratio"]) == ("slower", pytest.approx(6.04 / 3.04))


def test_a_setting_that_tells_benchmarks_apart_stays_their_parameter(import_points):
    points = import_points(google(("solve/iterations:1", 1), ("solve/iterations:9", 9), ("copy/iterations:5", 1)))
    assert [point["params"] for point in points] == [{"iterations": 1}, {"iterations": 9}, {}]


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("21 Oct 2026", "4 Oct 2026"),
        ("October 21st, 2026", "Sun, Oct 4, 2026 9:05 PM"),
        ("21-Oct-26", "04-Oct-26"),
        ("21/10/2026", "04/10/2026"),
        ("10/21/2026 08:15", "10/4/2026 23:00"),
        ("21.10.2026", "4.10.2026"),
        ("2026/10/21", "2026.10.4"),
        ("20261021", "2026-10-03T23:30:00-02:00"),
        ("Wed Oct 21 10:00:00 CEST 2026", "Sun, 04 Oct 2026 10:00:00 +0200"),
        ("1792540800", "1791072000000"),
        ("46316", "46299.5"),
    ],
)
@pytest.mark.parametrize("column", ["date", "Date/Time", "timestamp"])
def test_a_date_with_one_reading_is_read(import_points, capsys, column, later, earlier):
    points = import_points(f'{column},time_ms\n"{later}",7\n"{earlier}",3')
    assert {point["timestamp"][:10]: point["metrics"]["time_ms"] for point in points} == {
        "2026-10-21": 7,
        "2026-10-04": 3,
    }
    assert not capsys.readouterr().err


def test_the_latest_date_counts_wherever_its_row_is(import_points):
    assert times(import_points(RESULTS / "days.csv", newest=True)) == [7.5]
    assert import_points("date,time_ms\n4 Oct 2026 12:30 AM,1")[0]["timestamp"].startswith("2026-10-04T00:30")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["04/10/2026", "05/05/2026"], "'04/10/2026' can be read in two ways"),
        (["21/10/26"], "two ways"),
        (["21/10/2026", "10/22/2026"], "same order"),
        (["2026-10-21", "last week"], "line 3: 'last week' is not a date"),
        (["31 Feb 2026"], "is not a date"),
    ],
)
def test_a_doubtful_date_is_refused(refusal, cells, cause):
    assert cause in refusal("date,time_ms\n" + "".join(f"{cell},1\n" for cell in cells))


def test_a_doubtful_date_of_a_tool_is_not_guessed(import_points, capsys):
    first, _ = import_points((RESULTS / "pytest.json").read_text().replace("2026-03-01T", "03/01/2020 "))
    assert not first["timestamp"].startswith("2020") and capsys.readouterr().err.count("two ways") == 1


def test_a_gap_in_a_column_leaves_its_other_cells_numbers(import_points):
    assert [point["params"]["a"] for point in import_points("a;time_ms\n0,5;1\nn/a;1")] == [0.5, "n/a"]


WRITERS = {
    "csv": lambda texts: "v,time_ms\n" + "".join(f"{text},1\n" for text in texts),
    "hyperfine": lambda texts: json.dumps(
        {"results": [{"command": f"run {text}", "mean": 1, "parameters": {"v": text}} for text in texts]}
    ),
    "google": lambda texts: google(*((f"run/v:{text}", 1) for text in texts)),
    "t4": lambda texts: json.dumps({"results": [{"configuration": {"v": t}, "invalidity": "correct"} for t in texts]}),
    "kernel-tuner": lambda texts: json.dumps(
        {"tune_params_keys": ["v"], "cache": {text: {"v": text, "time": 1} for text in texts}}
    ),
    "rocsparse": lambda texts: json.dumps(
        {
            "xargs": texts,
            "yargs": [""],
            "cmdline": "bench --bench-x --v",
            "results": [{"timing": {"time": [1, 1, 1]}}] * len(texts),
        }
    ),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["3.10", "3.1", "3.9"], None),
        (["3.10", "3.11", "3.12"], None),
        (["2.9", "2.30"], None),
        (["3.10"], None),
        (["0.25", "0.50", "1.00"], [0.25, 0.5, 1]),
        (["1.100000", "2.500000"], [1.1, 2.5]),
        (["8", "64"], [8, 64]),
    ],
)
def test_versions_stay_as_written_and_numbers_are_numbers(import_points, write, texts, values):
    points = import_points(write(texts))
    assert [point["params"]["v"] for point in points] == (values or texts)
    assert len({point["variant"] for point in points}) == 1


def test_a_version_given_as_a_constant_stays_as_written(import_points):
    assert import_points("time_ms\n1", constants="python=3.10,a=0.50")[0]["params"] == {"python": "3.10", "a": 0.5}


def test_a_whole_version_keeps_its_point(import_points):
    assert import_points("cuda_version,time_ms\n12.0,1")[0]["params"] == {"cuda_version": "12.0"}
    assert [point["params"]["v"] for point in import_points(WRITERS["hyperfine"](["1", "1.0"]))] == ["1", "1.0"]


def test_an_exported_quick_trial_is_still_one(ck, import_points):
    record("a", [point("v", n=1, source={"quick": True})])
    assert import_points(ck("export", "experiment:a", format="csv")["text"])[0]["provenance"]["quick"] is True


def test_ktt_gives_numbers_and_its_device(ck):
    ck("import", "experiment:x", file=RESULTS / "t4_ktt.json")
    (row,) = ck("table", "experiment:x", where="WG == 128 and ALPHA > 1")["rows"]
    assert (row["T"], row["time_ms"], row["device"]) == ("float", 0.25, "Example GPU")


def test_a_metric_in_text_is_a_number_but_a_label_is_none(import_points):
    text = (RESULTS / "kernel_tuner.json").read_text()
    assert import_points(text.replace("12.5", '"12.5"'))[0]["metrics"]["gflops"] == 12.5
    assert import_points(google(("a", 1, {"label": "42"})))[0]["metrics"] == {"time_ms": 1}


def test_t4_reads_a_measurement_in_text_and_a_correctness_of_0(import_points):
    text = (RESULTS / "t4.json").read_text()
    assert import_points(text.replace("7.5", '"7.5"'))[0]["metrics"]["gbps"] == 7.5
    assert import_points(text.replace('"correctness": 1', '"correctness": 0'))[0]["status"] == "wrong_result"


def test_a_t4_export_has_all_that_ktt_reads_and_gains_no_samples_on_import(ck, import_points):
    before = import_points(RESULTS / "kernel_tuner.json", into="x")
    text = ck("export", "experiment:x", format="t4")["text"]
    metadata, results = (json.loads(text)[key] for key in ("metadata", "results"))
    assert (metadata["device"], metadata["timeunit"]) == ("Example GPU", "milliseconds")
    assert all(isinstance(metadata[key], str) for key in ("compute_api", "platform", "timestamp"))
    for result in results:
        overheads = [result["times"][key] for key in ("compilation", "compilation_time", "framework", "validation")]
        assert all(isinstance(value, float) for value in [*overheads, result["times"]["runtimes"][0]])
        assert all(item["type"] == "Double" for item in result["measurements"]) and result["timestamp"]
    assert (results[0]["times"]["compilation"], results[0]["measurements"][0]["name"]) == (80.5, "time")
    assert [point["samples"] for point in import_points(text)] == [point["samples"] for point in before]


def test_the_federated_workers_table_is_part_of_its_run(import_points):
    log = (RESULTS / "systemds_federated.log").read_text()
    points = {point["variant"]: point for point in import_points(log * 2, newest=True)}
    assert (points["script"]["samples"]["time_ms"], points["script"]["processes"]) == ([6500, 6500], [1, 2])
    assert (points["rand"]["samples"]["time_ms"], points["rand"]["processes"]) == ([250, 250], [1, 2])
    assert (points["workers: rand"]["samples"]["time_ms"], points["workers: rand"]["processes"]) == ([1500] * 2, [1, 2])
    assert [row["name"] for row in points["workers: script"]["timers"]] == ["ba+*", "rand"]
