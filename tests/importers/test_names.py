"""What `import` takes a column for, other names for it, and importing a file again with other flags."""

import json
import re
from pathlib import Path

import pytest

RESULTS = Path(__file__).parents[1] / "fixtures" / "results"
SHEET = """Date,Machine,Kernel,N,Threads,Time (ms),Speed-up
25/10/2026,node01,naive,64,1,0.4,1.0x
25/10/2026,node01,fast,64,1,0.2,2x
10/11/2026,node02,naive,64,1,0.1,-
"""


@pytest.fixture
def bring(ck):
    def call(text, expect=0, **flags):
        Path("f").write_text(text)
        return ck("import", "experiment:x", file="f", expect=expect, **flags)

    return call


@pytest.fixture
def held(ck):
    return lambda columns: [tuple(row.values()) for row in ck("table", "experiment:x", columns=columns)["rows"]]


def sweep(command, **values):
    settings = [dict(zip(values, map(str, row), strict=True)) for row in zip(*values.values(), strict=True)]
    results = [{"command": command.format(**one), "mean": 1 + i, "parameters": one} for i, one in enumerate(settings)]
    return json.dumps({"results": results})


def test_a_usual_spreadsheet_is_understood_and_it_says_how(ck, cli, held):
    Path("f").write_text(SHEET)
    done = cli("import", "experiment:x", "--file=f")
    assert "Kernel as variant, Machine as device, Date as date, Speed-up as metric" in done.stdout
    assert "tunables: Threads\n" in done.stdout and not done.stderr
    winners = [(row["device"], row["variant"], row["speedup"]) for row in ck("best", "experiment:x")["rows"]]
    assert winners == [("node01", "fast", 2), ("node02", "naive", None)]
    assert [stamp[:10] for (stamp,) in held("timestamp")] == ["2026-10-25", "2026-10-25", "2026-11-10"]


@pytest.mark.parametrize(
    ("dates", "pattern"), [(("2026-11-10", "2026/11/03"), None), (("10/11/2026", "03/11/2026"), "%d/%m/%Y")]
)
def test_the_latest_day_counts_and_is_not_pooled_with_others(import_points, dates, pattern):
    text = "date,n,time_ms\n{0},1,5\n{0},1,6\n{1},1,9\n".format(*dates)
    (point,) = import_points(text, dates=pattern, newest=True)
    assert (point["samples"]["time_ms"], point["timestamp"][:10]) == ([5, 6], "2026-11-10")


@pytest.mark.parametrize(
    ("text", "flags", "variant", "params"),
    [
        ("kernel,gpu,time_ms\n3x3,yes,1", {}, "default", {"kernel": "3x3", "gpu": "yes"}),
        ("kernel,Implementation,time_ms\ngemm,mkl,1", {}, "mkl", {"kernel": "gemm"}),
        ("variant,method,time_ms\na,cg,1", {}, "a", {"method": "cg"}),
        ("method,time_ms\ncg,1", {"tunables": "method"}, "default", {"method": "cg"}),
        ("method,time_ms\ncg,1", {"variant": "v"}, "v", {"method": "cg"}),
        ("method,time_ms\ncg,1", {"rename": "method=method"}, "default", {"method": "cg"}),
        ("Lib,N,Wall\nmkl,8,1", {"rename": "lib=variant,N=n,Wall=time_ms"}, "mkl", {"n": 8}),
        ("variant,time_ms\nold,1", {"rename": "old=new", "constants": "a=0.1,T=f"}, "new", {"a": 0.1, "T": "f"}),
    ],
)
def test_the_values_and_the_flags_outweigh_a_usual_name(import_points, text, flags, variant, params):
    (point,) = import_points(text, **flags)
    assert (point["variant"], point["params"], point["metrics"]) == (variant, params, {"time_ms": 1})


def test_every_format_can_be_renamed(import_points):
    add, *_ = import_points(RESULTS / "google.json", rename="arg1=k,BM_add=add,cpu_time_ms=cpu")
    assert (add["variant"], add["params"]) == ("add", {"n": 64, "k": 8}) and "cpu" in add["samples"]
    first, *_ = import_points(RESULTS / "kernel_tuner.json", rename="block=LX,T=variant")
    assert (first["variant"], first["provenance"]["tunables"]) == ("float", ["LX"])
    points = import_points(sweep("ssh {at} x", at=["p", "q"]), rename="at=device")
    assert [(one["provenance"]["device"]["name"], one["params"]) for one in points] == [("p", {}), ("q", {})]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ({"rename": "N"}, "takes pairs"),
        ({"rename": "Thread=t"}, "did you mean 'Threads'"),
        ({"rename": "N=Threads"}, "two columns"),
        ({"rename": "naive=fast"}, "one variant of"),
        ({"constants": "N=1"}, "has already"),
        ({"constants": "device=x"}, "--device"),
        ({"dates": "%Y"}, "does not fit"),
    ],
)
def test_names_that_cannot_be_given_are_refused(ck, bring, flags, advice):
    assert advice in bring(SHEET, expect=1, **flags)["error"]
    assert ck("list", "experiment:x")["lst"] == []


@pytest.mark.parametrize(
    ("command", "values"),
    [
        ("T={t} ./pi {n}", {"n": [1000, 1000, 4000], "t": [1, 2, 1]}),
        ("run1 -j 2 {n}000", {"n": [1, 2, 3]}),
        ("mul {m} {n}", {"m": [1, 1, 2, 2], "n": [1, 2, 1, 2]}),
        ("gzip {file} -{level}", {"file": ["a", "g"], "level": [6, 6]}),
        ("named", {"n": [1, 2]}),
    ],
)
def test_a_hyperfine_sweep_is_one_variant(import_points, command, values):
    assert {point["variant"] for point in import_points(sweep(command, **values))} == {command}
    assert {point["variant"] for point in import_points(sweep(command, **values), variant="v")} == {"v"}


def test_each_correction_of_the_flags_replaces_the_rows(bring, held):
    text = SHEET.replace("Time (ms)", "Time")
    bring(text, unit="s")
    for flags in (
        {"ignore": "Date,Speed-up", "tunables": "none"},
        {"unit": "ms", "rename": "N=n"},
        {"dates": "%d/%m/%Y", "constants": "a=1"},
        {"program": "p", "unit": "us"},
        {},
    ):
        result = bring(text, **{"unit": "s"} | flags)
        assert (result["added"], result["replaced"], len(held("point"))) == (0, 3, 3), flags
    header, *rows = text.splitlines()
    result = bring("\n".join([header, "11/11/2026,node02,fast,64,1,7,", *reversed(rows)]), unit="ms")
    assert (result["added"], result["replaced"], sorted(held("time_ms"))) == (1, 3, [(0.1,), (0.2,), (0.4,), (7,)])


def test_rows_that_another_file_has_too_are_not_taken_from_it(bring, held):
    for device, time in (("a", 5), ("b", 6)):
        bring(f"n,time_ms,status\n1,1,ok\n2,{time},ok\n3,,timeout\n", device=device)
    assert held("device") == [("a",)] * 3 + [("b",)] * 3


def test_a_sheet_with_a_column_for_each_variant_is_imported_once_for_each(bring, held):
    for one, other in ("ab", "ba"):
        bring("n,a,b\n1,5,5\n", time=one, unit="ms", ignore=other, variant=one)
    assert held("variant") == [("a",), ("b",)]


@pytest.mark.parametrize("module", ["dataset", "experiment"])
def test_adding_a_file_is_pointed_to_import(ck, module):
    assert "--file is a flag of import" in ck("add", f"{module}:x", file="f", expect=1)["error"]


@pytest.mark.parametrize("name", ["../m.npy", "m.npy"])
def test_a_file_given_as_a_dataset_is_pointed_to_import(ck, name):
    Path(name).touch()
    assert f"import dataset:NAME --file={name}" in ck("run", "program:spmv", dataset=name, expect=16)["error"]


@pytest.mark.parametrize(
    ("column", "bad", "good", "status"),
    [
        ("Correct", "False", "True", "wrong_result"),
        ("valid", "0", "1", "wrong_result"),
        ("verification", "FAILED", "passed", "wrong_result"),
        ("result", "FAIL", "PASS", "crashed"),
        ("exit_code", "139", "0", "crashed"),
        ("error", "out of memory", "", "crashed"),
    ],
)
def test_a_row_that_its_own_sheet_calls_failed_cannot_win(ck, bring, held, column, bad, good, status):
    bring(f"variant,time_ms,{column}\na,1,{bad}\nb,2,{good}\n")
    assert held("status,message") == [(status, f"{column}: {bad}"), ("ok", None)]
    assert [row["variant"] for row in ck("best", "experiment:x")["rows"]] == ["b"]


@pytest.mark.parametrize("cells", ["result,42", "error,1e-7", "check,no", "match,exact", "std,c++17", "max,64"])
def test_a_column_whose_values_do_not_fit_its_name_stays_a_parameter(import_points, cells):
    column, value = cells.split(",")
    (point,) = import_points(f"time_ms,{column}\n1,{value}\n")
    assert (point["status"], list(point["params"])) == ("ok", [column])


def test_statistics_and_rates_do_not_split_a_case(import_points):
    text = "n,time_ms,StdDev (ms),min,TFLOP/s\n8,1,0.1,0.9,2.5\n8,3,0.2,2.7,0.8\n"
    (point,) = import_points(text, newest=True)
    assert (point["params"], point["samples"]["time_ms"]) == ({"n": 8}, [1, 3])


def test_several_summary_rows_are_no_points(bring, held):
    assert len(bring("n,time_ms\n1,1\n2,3\nMean,2\ngeomean,1.7\n")["warnings"]) == 2
    assert held("n") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("variant,n,time_ms\na,1,2\n,2,4\nb,1,3\n,2,5\n", "line 3 names no variant"),
        ("Time (%),Total Time (ns),Name\n60.0,6000000,k\n", "is a share, not a time"),
    ],
)
def test_a_sheet_that_would_be_misread_is_refused(bring, text, said):
    assert said in bring(text, expect=1, unit="ms")["error"]


@pytest.mark.parametrize(
    "words", ["-u bob:hunter22", "-H 'X-Api-Key: hunter22'", "--password hunter22", """-d '{"token": "hunter22"}'"""]
)
def test_a_secret_in_a_command_is_hidden_in_each_usual_notation(bring, held, words):
    bring(json.dumps({"results": [{"command": f"curl {words} site", "mean": 1}]}))
    ((variant,),) = held("variant")
    assert "***" in variant and "hunter22" not in variant and variant.endswith(" site")


@pytest.mark.parametrize(
    ("text", "variants"),
    [
        ("variant,time_ms\na,1.25\nb,2.11\nc,3.3\nAverage,2.22\nTotal,6.66", "abc"),
        ("n;variant;time_ms\n1;a;1,5\n1;b;2,5\n1;Mean;2\n2;c;3\n2;d;6\n2;Mean;4,5\n2;Sum;13", "abcd"),
        ("variant,time_ms\nscan,2.1\nsort,3.2\nsum,4.4\nmean,4.5", ["scan", "sort", "sum", "mean"]),
    ],
    ids=["last", "after each block", "benchmarks of such names"],
)
def test_a_row_that_holds_the_sum_or_mean_of_those_above_is_no_variant(bring, held, text, variants):
    bring(text)
    assert held("variant") == [(name,) for name in variants]


def test_measurements_are_told_from_settings_with_a_unit(bring):
    measured = "total_ms,memory_mb,Peak RSS (MiB),p99,latency_us,latency_p50_ms,power_w,energy_j,cycles,max_error"
    result = bring(f"Unnamed: 0,timeout_s,cache_mb,power,time_ms,{measured}\n0{',1' * 14}")
    assert result["tunables"] == ["timeout_s", "cache_mb", "power"]
    assert list(result["roles"]) == measured.split(",")


def test_an_address_is_hidden_whole_and_a_matrix_product_is_none(bring, held):
    others = ["x@self.weight", "a@b.to(c)", "sgemm@libblas.so", "p@HEAD"]
    lines = ["mail ann.lee+x@cs.some-lab.ac.uk.", "mail <Ann@Corp.COM>", *others]
    bring(json.dumps({"results": [{"command": line, "mean": 1} for line in lines]}))
    first, second, *rest = (variant for (variant,) in held("variant"))
    assert re.fullmatch(r"mail anon-\w{8}\.mail <anon-\w{8}>", first + second) and rest == others


@pytest.mark.parametrize(
    ("heading", "cells", "role"),
    [
        ("id", "1 2 3", "counters"),
        ("ID", "9f3a11c2 07be44d1 c001d00d", "counters"),
        ("id", "7 7 8", "parameters"),
        ("id", "cant pwtk webbase", "parameters"),
        ("start_time", "2026-10-25T10:00:01 2026-10-25T10:00:01 2026-10-25T10:00:02", "counters"),
        ("Start Time", "10:00:01 10:00:02 10:00:03", "counters"),
        ("finished_at", "1790000001 1790000002 1790000003", "counters"),
        ("end_time", "0.5 1 2", "tunables"),
        ("bandwidth", "101.5 99.2 100.1", "roles"),
        ("bandwidth_gbs", "101 99 100", "roles"),
        ("bandwidth", "3 5 9", "tunables"),
    ],
)
def test_a_row_id_a_clock_reading_and_a_measured_bandwidth_are_no_parameters(bring, heading, cells, role):
    done = bring("\n".join([f"{heading},time_ms", *(f"{cell},1.5" for cell in cells.split())]))
    assert [key for key in ("counters", "parameters", "tunables", "roles") if done[key]] == [role]
