"""CSV files as people and spreadsheets write them."""

from itertools import cycle
from pathlib import Path

import pytest

from recorded import point, record

CLEAN = "variant,n,time_ms,status\na,1024,1250.5,ok\nb,64,0.25,ok\nb,4096,,timeout\n"
EXPECTED = [("a", {"n": 1024}, "ok", 1250.5), ("b", {"n": 64}, "ok", 0.25), ("b", {"n": 4096}, "timeout", None)]


def essentials(points):
    return [(p["variant"], p["params"], p["status"], p["metrics"].get("time_ms")) for p in points]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,,,\n"),
        CLEAN.replace("time_ms", "Time (ms)").replace("status", "STATUS").replace("ok", "OK"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Results, time_ms\n\n" + CLEAN + "# the end\n",
        CLEAN + "variant,n,time_ms,status\n",
        CLEAN + "Total,,1250.75,\n",
        "variant;n;time_ms;status\na;1.024;1.250,5;ok\nb;64;0,25;ok\nb;4.096;;timeout\n",
        'variant,n,time_ms,status\na,"1,024","1,250.5",ok\nb,64,2.5E-01,ok\nb,"4,096",N/A,timeout\n',
        ",variant,n,time_s,status,notes\n0,a,1024.0,1.2505,ok,fine\n1,b,64.0,0.00025,ok,\n2,b,4096.0,,timeout,\n",
    ],
)
def test_the_same_table_gives_the_same_points_however_it_is_written(import_points, text):
    assert essentials(import_points(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("n,time_ms\n1,1,5\n", "line 2 has 3 cells"),
        ("n;time_ms\n1;1.234\n", "--decimal"),
        ('n,time_ms\n1,"1,234"\n', "--decimal"),
        ("n\ttime_ms\n32,4\t1.5\n2\t2,5\n", "line 3: '2,5'"),
        ("n,time_ms\n1,2\n2,fast\n", "line 3: 'fast'"),
        ("n,time_ms\n1,2\n2", "line 3 has no measurement"),
        ('time_ms,n\n1,"2\n3,4\n', "quote is left open"),
        ("n,time\n1,2\n", "--unit"),
        ("n,speed\n1,2\n", "--metrics"),
        ("n,n,time_ms\n1,2,3\n", "two columns"),
        ("n,time_ms,status\n1,2,okk\n", "did you mean 'ok'"),
        ("n,time_ms\n", "no results"),
        ("a," * 500_000 + "time_ms\n", "2,000 columns"),
        ("time_ms\n" + "1\n" * 2_000_001, "2,000,000 lines"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_ambiguous_or_wrong_is_refused_whole(ck, text, advice):
    Path("f.csv").write_text(text)
    assert advice in ck("import", "experiment:x", file="f.csv", expect=1)["error"]
    assert ck("list", "experiment:x")["lst"] == []


def test_options_name_the_time_its_unit_and_other_metrics(import_points):
    text = "WG;Wall;Energy;host\n8;1.234;2;secret\n"
    (point,) = import_points(text, time="wall", unit="us", metrics="energy", ignore="host", decimal="comma")
    assert (point["params"], point["metrics"]) == ({"WG": 8}, {"time_ms": 1.234, "Energy": 2})


def test_a_file_in_another_encoding_is_read_when_that_is_named(import_points):
    Path("f.csv").write_bytes("variant,time (µs)\ncafé,500\n".encode("cp1252"))
    assert essentials(import_points(Path("f.csv"), encoding="cp1252")) == [("café", {}, "ok", 0.5)]


def test_what_only_resembles_a_number_stays_text(import_points):
    points = import_points(
        'id,lws,version,rev,samples,time_ms\n007,"128,128",1.1,12e45,1,1\n008,"256,256",1.10,a1,2,1\n'
    )
    assert points[0]["params"] == {"id": "007", "lws": "128,128", "version": "1.1", "rev": "12e45", "samples_": 1}


def test_columns_are_tunables_unless_they_name_a_size(import_points):
    text = "n,BM,threads,dataset_file,time_ms\n1,2,3,a.txt,4\n"
    assert import_points(text)[0]["provenance"]["tunables"] == ["BM", "threads"]
    assert import_points(text, tunables="bm")[0]["provenance"]["swept"] == ["BM"]
    assert import_points(text, tunables="none")[0]["provenance"]["tunables"] == []


def test_a_measurement_taken_for_a_parameter_gets_a_warning(import_points, capsys):
    import_points("n,score,time_ms\n" + "".join(f"{n},{n}.25,1\n" for n in range(9)))
    assert "--metrics='score'" in capsys.readouterr().err


def test_a_file_that_grew_or_was_sorted_adds_only_its_new_rows(ck):
    def added(*rows, **options):
        Path("f.csv").write_text("\n".join(["n,time_ms", *rows]))
        return ck("import", "experiment:x", file="f.csv", **options)["added"]

    assert added("1,5", "1,5", "2,6") == 3
    assert added("1,5", "1,5", "2,6", "1,5", "3,7") == 2
    assert added("3,7", "2,6", "1,5", "1,5", "1,5") == 0
    assert added("1,5", device="another") == 1


def test_repeated_rows_are_the_repetitions_that_compare_tests(ck):
    for name, base in (("old", 10), ("new", 13)):
        Path("f.csv").write_text("n,time_ms\n" + "".join(f"64,{base + step / 100}\n" for step in range(11)))
        ck("import", f"experiment:{name}", file="f.csv")
    (row,) = ck("compare", "experiment:new", baseline="old", expect=3)["rows"]
    assert (row["verdict"], row["ratio"]) == ("slower", pytest.approx(13.05 / 10.05))
    assert len(ck("table", "experiment:new")["rows"]) == 11


def test_a_later_file_replaces_an_earlier_one_and_is_not_pooled_with_it(ck, import_points):
    import_points("n,time_ms\n1,10\n1,12\n", into="x")
    (point,) = import_points("n,time_ms\n1,20\n1,22\n", into="x", newest=True)
    assert point["samples"]["time_ms"] == [20, 22] and "processes" not in point


def test_a_case_that_failed_in_one_repetition_has_failed(import_points):
    (point,) = import_points("n,time_ms,status\n1,,wrong_result\n1,2,ok\n", newest=True)
    assert point["status"] == "wrong_result"


def test_an_exported_file_imports_as_the_same_table(ck):
    source = Path(__file__).parents[1] / "fixtures" / "results"
    Path("f.csv").write_text("variant,n,time_ms\n=1+1,-3,2.5\n")
    for file in (source / "rocsparse.json", source / "kernel_tuner.json", "f.csv"):
        ck("import", "experiment:a", file=file)
    ck("import", "experiment:a", file=source / "pytest.json")
    facts = {"compiler": "gcc 12", "note": "1", "git": {"commit": "1" * 40, "dirty": False}, "run_id": "r"}
    made = point(source=facts | {"origin": "imported", "details": {"labels": {"governor": "ondemand"}}}, n=1)
    record("a", [made | {"verified": False}])
    ck("export", "experiment:a", file="a.csv")
    ck("import", "experiment:b", file="a.csv")
    first, second = (
        [
            {key: value for key, value in row.items() if key not in ("point", "experiment", "samples", "processes")}
            for row in rows
        ]
        for rows in (ck("table", f"experiment:{name}")["rows"] for name in "ab")
    )
    assert first == second


@pytest.mark.parametrize("name", ["device", "program", "variant"])
def test_a_label_does_not_merge_what_the_file_tells_apart(ck, name):
    Path("f.csv").write_text(f"{name},n,time_ms\na,1,1\nb,1,9\n")
    assert f"several {name}s" in ck("import", "experiment:x", file="f.csv", expect=1, **{name: "a"})["error"]


def test_rows_of_two_drivers_are_no_repetitions_of_each_other(import_points):
    (newest,) = import_points("driver,n,time_ms\n535,1,1\n550,1,8\n550,1,9\n", newest=True)
    assert newest["samples"]["time_ms"] == [8, 9]


def repeated(name, values, times=None):
    """Block 2 is the faster, but block 1 has the luckiest repetition."""
    rows = [(1, 9.0), (1, 1.0), (1, 9.5), (2, 5.0), (2, 5.5), (2, 4.5)] if times is None else [(1, t) for t in times]
    lines = (f"8,{block},{value},{time}\n" for (block, time), value in zip(rows, cycle(values)))
    return f"n,block,{name},time_ms\n" + "".join(lines)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rep", [0, 1, 2]),
        ("Trial #", [1, 2, 3]),
        ("iteration", [1, 2, 3]),
        ("Repetition", ["01", "02", "03"]),
        ("run", ["run1", "run2", "run3"]),
        ("rep", [4, 5, 6]),
        ("run", range(1, 7)),
        ("run_id", [1041, 1077, 2003]),
    ],
)
def test_a_column_that_numbers_repetitions_is_no_parameter(ck, import_points, name, values):
    first, _ = import_points(repeated(name, values), into="x", newest=True)
    assert (first["params"], first["samples"]["time_ms"]) == ({"n": 8, "block": 1}, [9, 1, 9.5])
    (best,) = ck("best", "experiment:x")["rows"]
    assert (best["block"], best["time_ms"]) == (2, 5)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("iterations", [1, 2, 3]),
        ("iter", [1, 2, 3]),
        ("iter_num", [1, 2, 3]),
        ("pass", [1, 1, 0]),
        ("rep", [10, 100, 1000]),
        ("run", ["cold", "warm"]),
    ],
)
def test_an_amount_of_work_or_a_setting_is_no_counter(import_points, name, values):
    assert [one["params"][name] for one in import_points(repeated(name, values, [5] * len(values)))] == values


def test_the_user_can_say_which_columns_are_counters(import_points):
    assert "rep" in import_points(repeated("rep", [1, 2, 3]), counters="none")[0]["params"]
    assert "rep" in import_points(repeated("rep", [1, 2, 3]), tunables="rep")[0]["params"]
    assert "Lauf" not in import_points(repeated("Lauf", [1, 2, 3]), counters="lauf")[0]["params"]


def test_a_file_with_a_counter_grows_by_its_new_repetitions(ck, import_points):
    for count in (1, 2, 2, 4):
        (point,) = import_points(repeated("rep", range(count), [5] * count), into="x", newest=True)
        assert point["samples"]["time_ms"] == [5] * count == [r["time_ms"] for r in ck("table", "experiment:x")["rows"]]


def test_rows_that_were_imported_with_their_counter_as_a_parameter_are_replaced(ck, cli):
    Path("f.csv").write_text(repeated("rep", [1, 2, 3]))
    ck("import", "experiment:x", file="f.csv", counters="none")
    shown = cli("import", "experiment:x", "--file=f.csv").stdout
    assert "added 0 points" in shown and "6 replace those of an earlier" in shown and "counters: rep" in shown
    for counters, replaced in ((None, 0), ("none", 6), (None, 6)):
        result = ck("import", "experiment:x", file="f.csv", counters=counters)
        assert (result["added"], result["replaced"]) == (0, replaced)
        assert ["rep" in row for row in ck("table", "experiment:x")["rows"]] == [bool(counters)] * 6


def test_what_comes_late_in_a_long_file_counts_as_it_does_early(ck, import_points):
    text = "variant,n,T,time_ms,status\n" + "".join(f"a,{n},,,timeout\n" for n in range(900)) + "b,1,4,2,ok\n"
    assert import_points(text, tunables="t")[0]["provenance"]["tunables"] == ["T"]
    Path("f.csv").write_text(text.replace(",,timeout", ",1,ok"))
    assert "several variants" in ck("import", "experiment:x", file="f.csv", variant="c", expect=1)["error"]
    Path("f.csv").write_text(text.replace(",,timeout", ",1,ok").replace("2,ok", "-2,ok"))
    assert "time of -2" in ck("import", "experiment:x", file="f.csv", expect=1)["error"]
    assert ck("list", "experiment:x")["lst"] == []
