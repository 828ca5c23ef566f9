"""The public result files give the values that their sources state."""

from collections import Counter

import pytest

# File, how many points, the variant and parameters of one, its time in ms, and how many samples it has.
TIMES = [
    ("google-benchmark/aa-1.json", 3, "BM_sum", {"arg0": 1024}, 806.409e-6, 10),
    ("google-benchmark/aa-2.json", 3, "BM_sum", {"arg0": 1024}, 797.665e-6, 10),
    ("google-benchmark/variants.json", 7, "BM_copy<double>", {"rows": 64}, 0.616616e-3, 0),
    ("google-benchmark/old-2018.json", 31, "UM_Latency_GPUToGPU/manual_time", {"arg0": 4}, 0.216360315, 5),
    ("google-benchmark/compare-old.json", 14, "BM_DifferentTimeUnit", {}, 1000, 1),
    ("google-benchmark/compare-new.json", 14, "BM_DifferentTimeUnit", {}, 1e-6, 1),
    ("hyperfine/two-commands.json", 2, "sleep 0.1", {}, 106.525, 27),
    ("hyperfine/old-no-exit-codes.json", 1, "", {}, 38.573, 3),
    ("hyperfine/parameters.json", 2, "", {"level": 6}, 178.238, 5),
    ("hyperfine/single-run-failure.json", 3, "builtin", {}, 0, 1),
    ("hyperfine/aa-1.json", 3, "sha256sum input.txt", {}, 22.971, 20),
    ("hyperfine/aa-2.json", 3, "sha256sum input.txt", {}, 14.387, 20),
    ("pytest-benchmark/aa-1.json", 26, "::test_simple_policy_allow", {}, 0.1435, 0),
    ("pytest-benchmark/aa-2.json", 26, "::test_simple_policy_allow", {}, 0.14325, 0),
    ("pytest-benchmark/several-scales.json", 4, "::test_fib_1", {}, 143.76e-6, 0),
    ("pytest-benchmark/old-2.5.json", 1, "", {}, 220.166e-6, 0),
    ("pytest-benchmark/params-and-data.json", 6, "::test_sort", {"id": "plain-1000", "n": 1000}, 22.744e-3, 12),
    ("systemds/aa-1.log", 28, "m_lmCG", {}, 3321, 3),
    ("systemds/aa-2.log", 28, "fed_ba+*", {}, (1708 + 1833) / 2, 2),
    ("systemds/thousands.log", 11, "m_slicefinder", {}, 2_527_022, 1),
    ("systemds/decimal-comma.synthetic.log", 11, "tsmm", {}, 3603, 1),
    ("systemds/old-tabs.txt", 6, "uamin", {}, 3150, 1),
]

# File, how many are ok, failed to build and failed to launch, and the best time.
SPACES = [
    ("tuning/kt_convolution_a100.json", 34, 2, 4, 0.5499),
    ("tuning/t4_convolution_a100.json", 34, 2, 4, 0.5499),
    ("tuning/kt_1.5_errors.json", 6, 4, 2, 0.007181),
    ("tuning/t4_1.5_errors.json", 6, 4, 2, 0.007181),
    ("tuning/kt_1.5_killed.json", 10, 0, 0, 0.000751),
    ("tuning/kt_1.5_torn.json", 9, 0, 0, 0.000751),
    ("tuning/t4_ktt_vector_add.json", 4, 0, 0, 0.053792),
    ("spaces/gemm_rtx2080ti.csv.gz", 17956, 0, 0, 11.48278),
    ("spaces/gemm_rtx3090.csv.gz", 17956, 0, 0, 5.657844),
    ("spaces/convolution_a100.csv.gz", 4201, 6, 155, 0.5536),
    ("spaces/convolution_a4000.csv.gz", 4201, 6, 155, 1.021172),
    ("spaces/convolution_mi250x.csv.gz", 4362, 0, 0, 0.6587962),
    ("spaces/convolution_w6600.csv.gz", 4362, 0, 0, 1.727619),
    ("spaces/dedispersion_mi250x.csv.gz", 11130, 0, 0, 49.57248),
    ("spaces/dedispersion_w6600.csv.gz", 11130, 0, 0, 135.0808),
]


@pytest.mark.parametrize(("file", "count", "variant", "params", "time_ms", "sample_count"), TIMES)
def test_benchmark_files(import_points, samples, file, count, variant, params, time_ms, sample_count):
    points = import_points(samples / file, newest=True)
    (point,) = (p for p in points if p["variant"].endswith(variant) and params.items() <= p["params"].items())
    assert len(points) == count
    assert point["metrics"]["time_ms"] == pytest.approx(time_ms, rel=5e-5)
    assert len(point["samples"].get("time_ms", ())) == sample_count


@pytest.mark.parametrize(("file", "ok", "unbuilt", "unlaunched", "best"), SPACES)
def test_tuning_files(import_points, samples, file, ok, unbuilt, unlaunched, best):
    points = import_points(samples / file)
    assert Counter(p["status"] for p in points) == Counter(ok=ok, build_failed=unbuilt, launch_failed=unlaunched)
    assert min(p["metrics"]["time_ms"] for p in points if p["status"] == "ok") == pytest.approx(best, rel=1e-4)


def test_wrapped_heavy_hitter_tables(import_points, samples):
    tables = [point["timers"] for point in import_points(samples / "systemds/misc-timers.txt") if "timers" in point]
    eigen = tables[1][1]
    assert [len(table) for table in tables] == [10, 5, 11]
    assert (eigen["name"], eigen["seconds"]) == ("eigen [PCA.dml 85:1-85:1]", 7.031)
    assert {name: count for name, (_, count) in eigen["misc"].items()} == {"rlswr": 2, "rlsev": 0, "aqmd": 2}
    assert tables[2][10]["name"] == "ctableexpand"


def test_rocsparse_values(import_points, samples):
    band = import_points(samples / "rocsparse/baseline.synthetic.json")[4]
    assert (band["dataset"], band["params"]) == ("band.v2", {"precision": "d", "beta": 0})
    assert (band["metrics"]["time_ms"], band["intervals"]["time_ms"]) == (0.0806629, [0.0804145, 0.0808545])
    graph = import_points(samples / "rocsparse/single-run.synthetic.json")[2]
    assert (graph["dataset"], graph["samples"]["time_ms"]) == ("graph", [1.7711])


@pytest.mark.parametrize(
    ("name", "verdicts", "code"),
    [("baseline-again", {"same": 12}, 0), ("slower", {"slower": 4, "same": 8}, 3), ("faster", {"faster": 12}, 0)],
)
def test_rocsparse_files_line_up_in_compare(ck, samples, name, verdicts, code):
    ck("import", "experiment:old", file=samples / "rocsparse/baseline.synthetic.json")
    ck("import", "experiment:new", file=samples / f"rocsparse/{name}.synthetic.json")
    rows = ck("compare", "experiment:new", baseline="old", expect=code)["rows"]
    assert Counter(row["verdict"] for row in rows) == verdicts
