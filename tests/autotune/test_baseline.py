"""A search measures the baseline once, on the simulated GPU."""

import pytest

from programs import simulated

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


def test_a_slow_one_is_launched_once(ck, gpu):
    assert ck("autotune", path=program(time=5000))["baseline"]["provenance"]["quick"]
    assert gpu.launches.count({}) == 1


def test_one_that_fails_does_not_fail_the_search(ck, capsys):
    assert ck("autotune", path=program(fault="'crash'"), out="con")["value"] == 2
    assert "the baseline lib has no result: it fell over" in capsys.readouterr().out
