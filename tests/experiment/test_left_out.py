"""What a table leaves out, and what it says of that."""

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
