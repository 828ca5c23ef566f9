"""An outside plugin's backend and observer get all of the engine, with no edit of ours."""

import sys
from pathlib import Path

import pytest

from ckrepo.names import derived_uid
from programs import simulated, statuses, tunables, write_program

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.usefixtures("forked_workers")]


def test_its_points_are_locked_verified_tuned_and_recorded_under_its_device(ck, monkeypatch):
    monkeypatch.setenv("CK_LITE_LOCKS", str(Path.cwd()))
    lock = f"ck-lite-{derived_uid('simulated-0')}.lock"
    attempt = f"import fcntl; fcntl.flock(open('{lock}'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    monkeypatch.setenv("SIMULATED_LOCK_PROBE", f'{sys.executable} -S -c "{attempt}" 2>> attempts')
    path = simulated(runner="isolated", time="V", fault="'wrong' if V == 4 else ''", tune={"V": [1, 2, 4]})
    result = ck("autotune", path=path, device="gpu", observe="heat", objective="heat", strategy="exhaustive")
    assert statuses(result) == ["ok", "ok", "wrong_result"]
    assert (tunables(result["best"]), result["value"], result["best"]["verified"]) == ({"V": 2}, 50, True)
    assert Path("attempts").read_text().count("BlockingIOError") == 2 + len(result["finalists"])
    rows = ck("table", "experiment:made")["rows"]
    assert {(row["device"], row["device_type"], row["ran_on"]) for row in rows} == {("SimGPU", "gpu", "device")}
    assert tunables(ck("run", path=path, repetitions=1)["points"][0]) == {"V": 2}
    assert ck("best", "experiment:made", objective="heat / 2")["rows"][0]["V"] == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("'idle'", "never written"),
        ("'clobber'", "changes its input x"),
        ("'overrun'", "past the end of y"),
        ("'idle' if launch > 2 else ''", "correct on the first launch"),
    ],
)
def test_it_gets_the_checks_of_buffers(ck, fault, words):
    (point,) = ck("run", path=simulated(fault=fault), expect=4)["points"]
    assert point["status"] == "wrong_result" and words in point["message"]


def test_a_gpu_that_two_backends_reach_is_one_device_whose_variants_take_turns(ck):
    (device,) = (device for device in ck("list", "device")["lst"] if device["name"] == "SimGPU")
    assert device["backends"] == ["simulated", "isolated"]
    path = simulated(variants={"a": {}, "b": {"runner": "isolated"}})
    result = ck("run", path=path, variant="all", device=device["index"], repetitions=1)
    assert (statuses(result), len(result["devices"])) == (["ok", "ok"], 1)


def test_a_variant_on_the_host_is_recorded_under_the_host_and_pairs_with_the_gpus(ck):
    path = simulated(
        variants={"v": {}, "numpy": {"runner": "python", "function": "reference.py:double", "baseline": True}}
    )
    ck("run", path=path, variant="all", repetitions=6, record="e")
    assert [row["device_type"] for row in ck("table", "experiment:e")["rows"]] == ["gpu", "cpu"]
    assert ck("compare", "experiment:e", expect=3)["rows"][0]["verdict"] == "slower"


def test_a_metric_that_comes_once_for_each_burst_is_kept(ck):
    (point,) = ck("run", path=simulated(), repetitions=20)["points"]
    assert point["metrics"]["bursts"] == 1 and len(point["samples"]["bursts"]) < 20


def test_a_device_that_cannot_run_a_program_is_refused(ck):
    path = write_program("p", {"variants": {"v": {"function": "f.py:f"}}}, f_py="def f(): pass")
    assert "no device 'nonsense'" in ck("run", path=path, device="nonsense", expect=1)["error"]
    assert "run on the host" in ck("run", path=path, device="gpu", expect=1)["error"]
    assert ck("run", path=path, device="cpu", repetitions=1)["device"]["platform"] == "host"
    assert "no device 'cpu'" in ck("run", path=simulated(), device="cpu", expect=1)["error"]
