"""Tuning on a device. Where the outcome must not depend on the clock, a command reports a made-up time."""

import signal
import subprocess
from pathlib import Path

import pytest

from ckrepo import Target
from ckrepo_modules.autotune.live.profiles import GPU
from ckrepo_modules.autotune.live.task import Task
from ckrepo_modules.engine.protocol import FIRST_LAUNCH
from ckrepo_modules.experiment.selection import select_table
from programs import (
    COMMAND,
    copy_program,
    edit,
    faulty_hangs,
    heed_ctrl_c,
    statuses,
    tunables,
    wait_until,
    write_program,
)

pytestmark = pytest.mark.usefixtures("forked_workers")

BOWL = "{1 + (X - n) ** 2 + (Y - 2) ** 2}"


def reporting(time=BOWL, *, before="", tune=None, **keys):
    """A program whose time is this shell word."""
    variant = {
        "runner": "command",
        "tune": tune or {"X": [1, 2, 3, 4, 5, 6], "Y": [1, 2, 3]},
        "command": ["sh", "-c", f"{before or ':'}; echo took {time} ms"],
        "metrics": {"time_ms": r"took ([\d.]+) ms"},
        "expect": "took",
    }
    return write_program("made", {"params": {"n": 4}, "flops": 1e6, "variants": {"v": variant | keys}})


def recorded(name):
    return select_table(Target("", "experiment", name)).points()


@pytest.mark.kernels
@pytest.mark.parametrize("strategy", ["model", "random", "exhaustive"])
def test_fifty_evaluations_of_four_configurations_stop_at_four(ck, strategy):
    result = ck("autotune", path=copy_program("double"), V="1,2", n=128 * 4, evaluations=50, strategy=strategy)
    assert result["space_size"] == 4 == len({str(point["params"]) for point in result["points"]})
    assert statuses(result) == ["ok"] * 4
    assert result["best"]["verified"] and result["best"]["metrics"]["time_ms"] > 0
    assert tunables(result["points"][0]) == {"V": 1, "WG": 64}


@pytest.mark.kernels
def test_each_fault_costs_one_point_and_a_rerun_does_not_stall(ck, limit_only):
    limit_only(faulty_hangs)
    faults = {"NONE": "ok", "CRASH": "crashed", "HANG": "timeout", "WRONG": "wrong_result", "SILENT": "wrong_result"}
    faults |= {"NOT_A_NUMBER": "wrong_result", "SYNTAX": "build_failed", "SLOW_BUILD": "timeout", "ALSO_NONE": "ok"}
    faults |= {"HUGE_LOCAL": "skipped"}
    keys = {"path": copy_program("faulty"), "FAULT": list(faults), "timeout": "0.3s"}
    result = ck("autotune", **keys)
    assert {point["params"]["FAULT"]: point["status"] for point in result["points"]} == faults
    assert result["best"]["params"]["FAULT"] in ("NONE", "ALSO_NONE")
    again = ck("autotune", **keys)
    assert [point.get("reused") for point in again["points"]] == [True] * len(faults)
    assert again["best"]["point"] == result["best"]["point"]


def test_a_work_group_beyond_the_device_is_skipped_without_a_build(ck, home):
    result = ck("autotune", path=copy_program("faulty"), FAULT="NONE", WG=[64, 2**20])
    assert statuses(result) == ["ok", "skipped"]
    assert "beyond the device's limit" in result["points"][1]["message"]
    assert len(list(home.glob("**/builds/*/binary"))) == 1


def test_the_element_type_is_tuned_in_a_program_given_as_a_dict(ck):
    array = {"shape": [64], "dtype": "T"}
    variant = {
        "source": "__kernel void third(__global T* x, __global T* y) { int i = get_global_id(0); y[i] = (U)x[i] / 3; }",
        "tune": {"T": ["float", "double"], "U": ["double", "float"]},
        "launch": [{"kernel": "third", "args": ["x", "y"], "global": [64]}],
    }
    program = {"arrays": {"x": array, "y": array | {"output": True}}, "variants": {"v": variant}}
    points = ck("autotune", program=program | {"reference": "def third(x): return x / 3"})["points"]
    assert [tunables(point) for point in points if point["status"] != "ok"] == [{"T": "double", "U": "float"}]


def test_a_changed_header_makes_the_old_points_only_a_guide(ck):
    path = copy_program("double")
    ck("autotune", path=path, WG=64)
    edit(path / "factor.h", "2", "3")
    result = ck("autotune", path=path, WG=64, expect=4)
    assert statuses(result) == ["wrong_result"] * 3
    assert result["best"] is None and "3 wrong_result" in result["error"]
    assert result["warm_start"]


def test_a_launch_that_drags_on_is_given_up_long_before_the_timeout(ck, limit_only):
    limit_only(lambda request, step: "'X': 3000" in request and step == FIRST_LAUNCH)
    result = ck("autotune", path=reporting("1", before="sleep {X}", tune={"X": [0, 3000]}), timeout="1h")
    assert statuses(result) == ["ok", "timeout"]


def test_ctrl_c_keeps_every_point_and_a_rerun_resumes(ck):
    stuck, slower = Path("stuck").absolute(), Path("slower").absolute()
    before = f"if [ {{X}} = 112 ] && [ ! -e {stuck} ]; then touch {stuck}; sleep 100; fi"
    path = reporting(
        f"$([ -e {slower} ] && echo {{2 * X}} || echo {{X}})", before=before, tune={"X": "range(110, 114)"}
    )
    words = ["autotune", f"--path={path}", "--strategy=exhaustive"]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        wait_until(stuck.exists)
        process.send_signal(signal.SIGINT)
        assert "the same command resumes" in process.communicate()[1]
    assert (process.returncode, len(recorded("made"))) == (130, 2)
    slower.touch()  # the first run's quick points are now the fastest on record, but must not outrank the final
    result = ck("autotune", path=path, strategy="exhaustive")
    assert [bool(point.get("reused")) for point in result["points"]] == [True] * 2 + [False] * 2
    assert result["best"]["metrics"]["time_ms"] == 220
    assert ck("best", "experiment:made")["rows"][0]["point"] == result["best"]["point"]
    assert tunables(ck("run", path=path)["points"][0]) == {"X": 110}


def test_a_budget_ends_the_search_and_the_builds_under_way(ck):
    path = reporting("1", tune={"X": [0, 1, 3000, 3001, 3002]}, build=["sleep", "{X}"])
    result = ck("autotune", path=path, budget="2s", timeout="1h", strategy="exhaustive")
    assert tunables(result["best"])["X"] < 3000 and set(statuses(result)) == {"ok"}


def test_nothing_is_built_while_the_cpu_is_timed(ck):
    log = Path("log").absolute()
    build = ["sh", "-c", f"echo '(' >> {log}; sleep 0.0{{X}}; echo ')' >> {log}"]
    ck("autotune", path=reporting("1", before=f"echo run >> {log}", tune={"X": [1, 9, 2, 8, 3]}, build=build))
    events = log.read_text().split()
    assert events.count("(") == 5
    assert all(events[:at].count("(") == events[:at].count(")") for at, event in enumerate(events) if event == "run")


@pytest.mark.parametrize("strategy", ["model", "exhaustive"])
def test_beside_a_gpu_builds_go_on_while_others_are_measured(ck, monkeypatch, strategy):
    monkeypatch.setattr(Task, "profile", GPU)
    ran = Path("ran").absolute()
    # Every build but the default's ends only once something has been measured.
    build = ["sh", "-c", f"until [ {{X}} = 1 ] || [ -e {ran} ]; do sleep 0.01; done; [ {{X}} != 3 ]"]
    path = reporting("{10 - X}", before=f"touch {ran}", tune={"X": [1, 2, 3, 4, 5, 6]}, build=build)
    result = ck("autotune", path=path, strategy=strategy)
    assert (result["statuses"], tunables(result["best"])) == ({"ok": 5, "build_failed": 1}, {"X": 6})


def test_a_dry_run_counts_the_variants_that_suit_the_device(ck):
    result = ck("autotune", "program:sgemm", device="cpu", dry_run=True)
    assert "cpu" in result["variants"] and not {"blas", "tiled", "wgmma"} & result["variants"].keys()
    assert result["space_size"] == sum(result["variants"].values())
    assert not ck("list", "local:experiment:*")["lst"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"strategy": "bayes"}, "choose from"),
        ({"objective": "gflop"}, "did you mean 'gflops'"),
        ({"budget": "soon"}, "--budget"),
        ({"evaluation": 3}, "did you mean '--evaluations'"),
        ({"n": 7}, "no configuration meets the constraints"),
        ({"space": "absent.json"}, "absent.json"),
        ({"record": "program:double"}, "cannot record"),
    ],
)
def test_a_wrong_option_is_an_error_before_measuring(ck, keys, words):
    assert words in ck("autotune", path=copy_program("double"), expect=1, **keys)["error"]
    assert not ck("list", "local:experiment:*")["lst"]


def test_the_command_shows_progress_the_final_and_failures(cli):
    done = cli("autotune", "--path", reporting(before="[ {X} = 6 ] && exit 3"), "--record=none", "--X=1,4,6", "--Y=1,2")
    assert "#1    11 ms  v X=1 Y=1" in done.stderr
    assert "evaluated 6 of 6 configurations" in done.stdout and "4 ok, 2 crashed" in done.stdout
    assert "best: 1 ms, 11.00x as fast as the default: v X=4 Y=2" in done.stdout
    assert "crashed: v n=4 X=6" in done.stdout and "recorded in" not in done.stdout
