"""What a table leaves out, and what it says of that."""

from pathlib import Path

from ckrepo_modules.experiment.batches import add_points
from ckrepo_modules.experiment.destination import open_for_recording

CPU, GPU = {"name": "Chip", "type": "cpu"}, {"name": "Card", "type": "gpu"}


def point(variant, time, **provenance):
    return {
        "variant": variant,
        "params": {"n": 1},
        "status": "ok",
        "timestamp": f"2026-01-0{time}T00:00:00.000000Z",
        "metrics": {"time_ms": time},
        "samples": {},
        "provenance": {"origin": "measured", "device": GPU, **provenance},
    }


def test_a_pivot_of_a_gpu_keeps_its_baseline_on_the_host(ck):
    add_points(open_for_recording("x"), [point("kernel", 1), point("numpy", 2, device=CPU, beside=GPU)])
    assert ck("table", "experiment:x", pivot=True, device="gpu")["rows"] == [{"kernel": 1, "numpy": 2}]


def test_a_quick_trial_that_the_final_repeated_is_not_told_of(ck, capsys):
    add_points(entry := open_for_recording("x"), [point("a", 1, quick=True), point("a", 2)])
    assert ck("best", "experiment:x")["rows"][0]["time_ms"] == 2 and not capsys.readouterr().err
    add_points(entry, [point("a", 3)])
    ck("best", "experiment:x")
    assert "left out 1 older point" in capsys.readouterr().err


def test_an_imported_time_of_zero_does_not_win(ck, capsys):
    Path("f.csv").write_text("variant,time_ms,bytes_used\nbroken,0,1\nworking,2,8\n")
    ck("import", "experiment:x", file="f.csv", metrics="bytes_used")
    for objective, winner in (("time_ms", "working"), ("time_ms * bytes_used", "working"), ("bytes_used", "broken")):
        (row,) = ck("best", "experiment:x", objective=objective, minimize=True)["rows"]
        assert row["variant"] == winner
        assert ("1 point with a time of 0" in capsys.readouterr().err) == (winner == "working")


def test_a_baseline_is_best_only_where_nothing_else_works(ck, capsys):
    made = [point(name, time, baseline="lib") for name, time in (("lib", 1), ("a", 3), ("b", 2))]
    add_points(open_for_recording("x"), [*made, made[0] | {"params": {"n": 2}}])
    assert [row["variant"] for row in ck("best", "experiment:x", top=3)["rows"]] == ["b", "lib", "a", "lib"]
    assert "the baseline is better on 1 problem" in capsys.readouterr().err
