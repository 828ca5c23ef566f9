"""A search measures the baseline with its final, on the simulated GPU."""

import pytest

from programs import edit, simulated

pytestmark = pytest.mark.usefixtures("gpu")


def program(**baseline):
    return simulated(variants={"v": {"time": "X", "tune": {"X": [4, 2]}}, "lib": {"baseline": True, **baseline}})


def test_it_is_measured_once_and_does_not_compete(ck, gpu, capsys):
    path = program(time=1)
    result = ck("autotune", path=path, out="con")
    assert "the baseline lib: 1 ms, so the best is 0.5x as fast" in capsys.readouterr().out
    assert (result["baseline_value"], result["best"]["variant"], len(result["points"])) == (1, "v", 2)
    assert [row["variant"] for row in ck("best", "experiment:made")["rows"]] == ["v"]
    gpu.launches.clear()
    assert ck("autotune", path=path)["baseline"]["reused"]
    assert gpu.launches == []
    assert ck("autotune", "experiment:made")["best"]["variant"] == "v"


def slow_down(gpu, monkeypatch, factor):
    """From now on each launch takes `factor()` times as long."""
    launch = gpu.Doubling.launch
    monkeypatch.setattr(gpu.Doubling, "launch", lambda self: {"time_ms": launch(self)["time_ms"] * factor()})


def test_load_that_sets_in_during_the_search_does_not_change_the_ratio(ck, gpu, monkeypatch, capsys):
    slow_down(gpu, monkeypatch, lambda: 4 if {"X": 2} in gpu.launches else 1)
    result = ck("autotune", path=program(time=6), out="con")
    assert (result["value"], result["baseline_value"]) == (8, 24)
    assert "the baseline lib: 24 ms, so the best is 3x as fast" in capsys.readouterr().out


def test_it_takes_a_few_turns_among_the_finalists_on_a_device_that_keeps_slowing(ck, gpu, monkeypatch):
    slow_down(gpu, monkeypatch, lambda: 1 + len(gpu.launches) / 200)
    result = ck("autotune", path=program(time=6))
    assert result["baseline_value"] / result["value"] == pytest.approx(3, rel=0.1)
    assert len(result["baseline"]["samples"]["time_ms"]) == 6 < len(result["best"]["samples"]["time_ms"])


def test_a_resumed_search_does_not_compare_with_the_baseline_of_a_quieter_day(ck, gpu, monkeypatch):
    path = program(time=6)
    assert ck("autotune", path=path, evaluations=1)["baseline_value"] == 6
    slow_down(gpu, monkeypatch, lambda: 4)
    result = ck("autotune", path=path)
    assert (result["value"], result["baseline_value"]) == (8, 24)


def test_an_edited_baseline_meets_the_leaders_in_a_new_final(ck, gpu, monkeypatch):
    ck("autotune", path=(path := program(time=6)))
    edit(path / "program.yaml", "time: 6", "time: 5")
    slow_down(gpu, monkeypatch, lambda: 4)
    result = ck("autotune", path=path)
    assert (result["resumed"], result["value"], result["baseline_value"]) == (2, 8, 20)


def test_a_slow_one_is_launched_once_and_after_the_search(ck, gpu, capsys):
    path = program(time=5000)
    ck("autotune", path=path, evaluations=1, out="con")
    assert "the baseline lib: 5000 ms (one launch), so" in capsys.readouterr().out
    assert gpu.launches[0] == {"X": 4}
    ck("autotune", path=path, out="con")
    assert "the baseline lib: 5000 ms (one launch, from an earlier run), so" in capsys.readouterr().out
    assert gpu.launches.count({}) == 1


def test_one_that_fails_does_not_fail_the_search(ck, capsys):
    assert ck("autotune", path=program(fault="'crash'"), out="con")["value"] == 2
    assert "the baseline lib has no result: it fell over" in capsys.readouterr().out
