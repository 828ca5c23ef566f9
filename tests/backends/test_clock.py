"""A driver's event times count only if the host's clock bears them out."""

import itertools
import json
import random
import subprocess

import pytest

from ckrepo_modules.backends.opencl.clock import ClockCheck, events_tell_time
from oclgrind import needs_oclgrind
from programs import COMMAND, copy_program, statuses

MS = 1_000_000


def probe(report, delay=lambda: 0):
    """The verdict on a driver that turns true times into `report(start, end)`, on a host that is late by `delay()`."""
    now = 10**12

    def wait(seconds):
        nonlocal now
        now += int(seconds * 1e9) + delay()

    def run(items):
        nonlocal now
        wait(20e-6)
        start, now = now, now + 25_000 * max(1, items // 4096)
        span = report(start, now)
        wait(20e-6)
        return span

    return events_tell_time(run, ClockCheck(lambda: now), wait)


@pytest.mark.parametrize("seed", range(20))
def test_true_times_pass_on_a_very_busy_machine(seed):
    rng = random.Random(seed)
    assert probe(lambda start, end: (start + 7, end + 7), lambda: int(rng.expovariate(1 / (20 * MS))))


def test_a_clock_that_is_set_back_once_passes():
    calls = itertools.count()
    assert probe(lambda start, end: (start, end) if next(calls) < 2 else (start - 10**11, end - 10**11))


@pytest.mark.parametrize(
    "report",
    [
        lambda start, end: (2, 3),
        lambda start, end: (0, 0),
        lambda start, end: (start // 1000, end // 1000),
        lambda start, end: (int(start * 0.7), int(end * 0.7)),
        lambda start, end: (int(start * 1.5), int(end * 1.5)),
        lambda start, end: (start, start + 1000),
        lambda start, end: (end, start),
    ],
    ids=["constant", "zero", "microseconds", "slow", "fast", "only-the-submission", "reversed"],
)
def test_false_times_fail(report):
    assert not probe(report)


@pytest.mark.kernels
def test_the_installed_drivers_are_timed_by_their_events(ck):
    devices = [one for one in ck("list", "device")["lst"] if one["usable"] and one["platform"] != "rusticl"]
    assert {device["clock"] for device in devices} <= {"events"}
    result = ck("run", path=copy_program("double"), repetitions=1)
    assert result["points"][0]["provenance"]["device"]["clock"] == result["device"]["clock"]


@needs_oclgrind
def test_oclgrind_is_timed_by_its_events():
    done = subprocess.run(["oclgrind", *COMMAND, "list", "device", "--out=json"], capture_output=True, text=True)
    assert [device["clock"] for device in json.loads(done.stdout)["lst"]] == ["events"]


@pytest.mark.rusticl
def test_rusticl_never_reports_a_nanosecond(cli):
    words = "run", "--path", copy_program("double"), "--repetitions=2", "--device=llvmpipe"
    (point,) = json.loads(cli(*words, "--out=json").stdout)["points"]
    assert point["status"] == "ok" and point["metrics"]["time_ms"] > 1e-3
    assert (point["provenance"]["device"]["clock"] == "host") == ("host's clock" in cli(*words).stdout)


@pytest.mark.kernels
def test_times_that_go_wrong_later_fail_the_point_and_the_hosts_clock_takes_over(ck, cli, home):
    directory = copy_program("double")
    if ck("run", path=directory, repetitions=1)["device"]["clock"] != "events":
        pytest.skip("this driver's times are wrong from the start")
    with (directory / "reference.py").open("a") as file:  # it runs in the process that measures
        file.write("import ckrepo_modules.backends.opencl.context as context\n")
        file.write("context.spans_of = lambda events: [(2, 3) for _ in events]\n")
    keys = {"path": directory, "repetitions": 2, "record": "e"}
    assert "disagree with the host's clock" in ck("run", **keys, expect=4)["points"][0]["message"]
    result = ck("run", **keys)
    assert statuses(result) == ["ok"] and result["points"][0]["metrics"]["time_ms"] > 1e-3
    assert "timed by the host's clock" in cli("run", "--path", directory, "--repetitions=1").stdout
