import numpy as np
import pytest

from ckrepo_modules.compare.lead import find_lead
from recorded import kernel_and_numpy, on_device, point, record, scored


def sweep(variant, time_at, sizes=range(1, 201), **options):
    return [point(variant, time_at(i), rows=6 * i, cols=8 * i, count=4, **options) for i in sizes]


def test_it_names_the_size_from_which_a_variant_stays_ahead(ck, cli):
    record("e", sweep("naive", lambda i: i, noise=0.03) + sweep("row", lambda i: 40 + i / 2, noise=0.03))
    (row,) = ck("crossover", "experiment:e")["rows"]
    assert (row["leader"], row["sizes"]) == ("row", 200)
    assert row["crossover"] == pytest.approx(6 * 80, rel=0.06)
    assert ck("crossover", "experiment:e", metric="gflops")["rows"][0]["leader"] == "row"
    text = cli("crossover", "experiment:e", "--x=rows*cols").stdout
    assert f"naive vs row: row stays ahead from rows*cols={row['crossover'] ** 2 * 8 // 6} " in text


@pytest.mark.parametrize("lucky", [{1}, {7}, {100, 101}, {200}, {199, 200}])
def test_lucky_sizes_are_no_crossover(ck, lucky):
    record("e", sweep("naive", lambda i: 1) + sweep("row", lambda i: 0.1 if i in lucky else 1.5))
    (row,) = ck("crossover", "experiment:e")["rows"]
    assert (row["crossover"], row["leader"]) == (None, "naive")
    assert row["summary"].startswith("no crossover")


def test_the_last_change_of_lead_counts(ck):
    record("e", sweep("a", lambda i: 1) + sweep("b", lambda i: 0.5 if 100 <= i < 170 else 2))
    (row,) = ck("crossover", "experiment:e")["rows"]
    assert (row["leader"], row["crossover"]) == ("a", 6 * 170)


@pytest.mark.parametrize("first_win", [2, 3, 5])
def test_a_coarse_sweep(ck, first_win):
    record("e", sweep("a", lambda i: 1, range(1, 7)) + sweep("b", lambda i: 0.5 if i >= first_win else 2, range(1, 7)))
    assert ck("crossover", "experiment:e")["rows"][0]["crossover"] == 6 * first_win


def test_equal_variants_rarely_seem_to_cross():
    generator = np.random.default_rng(0)
    assert sum(find_lead(generator.standard_t(3, 200) * 0.1).start > 0 for _ in range(200)) <= 4


def test_a_wrong_result_wins_nothing(ck):
    wrong = sweep("b", lambda i: 0.1, range(11, 21), status="wrong_result")
    record("e", sweep("a", lambda i: 1, range(1, 21)) + sweep("b", lambda i: 2, range(1, 11)) + wrong)
    (row,) = ck("crossover", "experiment:e")["rows"]
    assert (row["crossover"], row["leader"], row["sizes"]) == (None, "a", 10)


def test_each_other_parameter_is_judged_apart_and_devices_can_compete(ck):
    for dtype, start in (("f32", 10), ("f64", 20)):
        record("e", sweep("k", lambda i: i, range(1, 41), dtype=dtype, source=on_device("Xeon", "cpu")))
        record("e", sweep("k", lambda i, s=start: s - 0.5, range(1, 41), dtype=dtype, source=on_device("H100")))
    found = {row["case"]: (row["leader"], row["crossover"]) for row in ck("crossover", "experiment:e")["rows"]}
    assert found == {"dtype=f32": ("H100", 60), "dtype=f64": ("H100", 120)}


def test_mistakes_get_advice(ck):
    record("one", sweep("a", lambda i: 1, range(1, 5)))
    record("two", [point("a"), point("b")])
    assert "two values of variant" in ck("crossover", "experiment:one", expect=1)["error"]
    assert "record a sweep" in ck("crossover", "experiment:two", expect=1)["error"]
    assert "not a number" in ck("crossover", "experiment:two", x="status", expect=1)["error"]


@pytest.mark.parametrize("status", ["skipped", "build_failed"])
def test_a_variant_without_any_result_is_named_once_and_not_paired(ck, cli, status):
    absent = [one | {"message": "needs a GPU"} for one in sweep("c", lambda i: 1, range(1, 9), status=status)]
    record("e", sweep("a", lambda i: 1, range(1, 9)) + sweep("b", lambda i: 2, range(1, 9)) + absent)
    judged, note = cli("crossover", "experiment:e").stdout.splitlines()
    assert judged.startswith("a vs b: ")
    assert note == f"note: c is left out: every point is {status} (needs a GPU)"
    assert "c is left out" in ck("crossover", "experiment:e", variant="a,c", expect=1)["error"]


def test_work_of_the_host_does_not_compete_as_the_gpus(ck):
    record("e", kernel_and_numpy("H100", 1, 9) + kernel_and_numpy("EPYC", 4, 5))
    result = ck("crossover", "experiment:e", by="device")
    assert [row["leader"] for row in result["rows"]] == ["H100"]
    assert result["notes"] == ["numpy ran on Xeon (host), so it is left out"]
    (row,) = ck("crossover", "experiment:e", variant="numpy")["rows"]
    assert row["variants"] == ["Xeon", "EPYC"]
    (row,) = ck("crossover", "experiment:e", device="gpu")["rows"]
    assert (row["variants"], row["leader"]) == (["k", "numpy"], "k")


def test_a_metric_needs_a_direction_and_values_above_zero(ck):
    record("e", [scored(value, name, n=n) for n in range(1, 9) for name, value in (("a", 9), ("b", 20 * n - 50))])
    assert "--maximize" in ck("crossover", "experiment:e", objective="score", expect=1)["error"]
    result = ck("crossover", "experiment:e", objective="score", maximize=True)
    assert (result["rows"][0]["leader"], result["rows"][0]["sizes"]) == ("b", 6)
    assert "score is 0 or less at 2 sizes" in result["notes"][0]
