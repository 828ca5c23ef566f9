"""A GPU's clock, and the observer `energy`."""

import pytest

from programs import simulated


def test_energy_is_the_power_of_a_sustained_loop_times_the_time_of_one_launch(ck, gpu, monkeypatch):
    monkeypatch.setenv("SIMULATED_WATTS", "300")
    result = ck("run", path=simulated(time=4), observe="energy", objective="energy_j", repetitions=3)
    metrics = result["points"][0]["metrics"]
    assert metrics["power_w"] == pytest.approx(300, rel=0.5)  # the counter is real time's, on a busy machine
    assert metrics["energy_j"] == pytest.approx(metrics["power_w"] * 0.004)


def test_each_point_says_if_the_gpu_was_throttled(ck, gpu, monkeypatch, capsys):
    monkeypatch.setenv("SIMULATED_WATTS", "300")
    metrics = ck("run", path=simulated(), repetitions=3, out="con")["points"][0]["metrics"]
    assert (metrics["clock_mhz"], metrics["throttled"]) == (1200, 1)
    assert "throttled: the GPU had lowered its clock" in capsys.readouterr().out


def test_a_device_with_no_counter_is_named(ck, gpu):
    (point,) = ck("run", path=simulated(), observe="energy", expect=4)["points"]
    assert "SimGPU has no energy counter" in point["message"]
