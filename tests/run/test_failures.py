import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from programs import (
    COMMAND,
    copy_program,
    edit,
    faulty_hangs,
    heed_ctrl_c,
    is_running,
    statuses,
    wait_until,
    write_program,
)

pytestmark = pytest.mark.usefixtures("forked_workers")


@pytest.fixture
def faulty():
    return copy_program("faulty")


@pytest.mark.kernels
def test_each_fault_costs_one_point(ck, faulty):
    faults = "NONE,CLOBBER,CRASH,WRONG,NOT_A_NUMBER,SILENT,SYNTAX,OVERRUN,HUGE_LOCAL,ALSO_NONE"
    result = ck("run", path=faulty, FAULT=faults, repetitions=2, expect=4)
    found = {point["params"]["FAULT"]: (point["status"], point.get("message", "")) for point in result["points"]}
    expected = {
        "NONE": ("ok", ""),
        "CLOBBER": ("wrong_result", "changes its input x"),
        "CRASH": ("crashed", ""),
        "WRONG": ("wrong_result", "2 of 256 elements"),
        "NOT_A_NUMBER": ("wrong_result", "y[3] is nan"),
        "SILENT": ("wrong_result", "never written"),
        "SYNTAX": ("build_failed", "faulty.cl:28:"),
        "OVERRUN": ("wrong_result", "past the end of y"),
        "HUGE_LOCAL": ("skipped", "local memory"),
        "ALSO_NONE": ("ok", ""),
    }
    for fault, (status, words) in expected.items():
        assert found[fault][0] == status, found[fault]
        assert words in found[fault][1]
    assert found["WRONG"][1].startswith("y[17] is ")
    assert "7 of 10 points failed" in result["error"]


@pytest.mark.kernels
@pytest.mark.parametrize("fault", ["HANG", "SLOW_BUILD"])
def test_a_hang_is_a_timeout_and_a_rerun_does_not_stall(ck, faulty, fault, limit_only):
    limit_only(faulty_hangs)
    keys = {"path": faulty, "FAULT": f"{fault},NONE", "timeout": "0.3s", "record": "e", "repetitions": 2, "expect": 4}
    assert statuses(ck("run", **keys)) == ["timeout", "ok"]
    assert [point.get("reused") for point in ck("run", **keys)["points"]] == [True, True]


def test_retry_failed_redoes_only_the_failures(ck, faulty):
    keys = {"path": faulty, "FAULT": "WRONG,NONE", "record": "e", "repetitions": 2, "expect": 4}
    ck("run", **keys)
    assert [point.get("reused") for point in ck("run", **keys, retry_failed=True)["points"]] == [None, True]


def test_failures_are_explained_under_the_table(cli, faulty):
    done = cli("run", "--path", faulty, "--FAULT=SYNTAX,WRONG", expect=4)
    assert "build_failed: faulty n=256 FAULT=SYNTAX WG=64: " in done.stdout
    assert "no_such_name" in done.stdout
    assert done.stderr.splitlines()[-1].startswith("error: 2 of 2 points failed")


@pytest.mark.kernels
def test_launches_that_the_device_refuses(ck, faulty):
    result = ck("run", path=faulty, WG="1048576,48", expect=4)
    assert statuses(result)[0] == "skipped"
    assert "beyond the device's limit" in result["points"][0]["message"]
    assert statuses(result)[1] == "launch_failed"
    assert "multiple of the local" in result["points"][1]["message"]


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ("kernel: twice", "kernel: twise", "build_failed", "did you mean 'twice'?"),
        (", int32(n)]", "]", "launch_failed", "takes 3 arguments"),
        ("int32(n)", "int32(n * 2**40)", "launch_failed", "int32 cannot hold"),
        ("int32(n)", "int64(n)", "launch_failed", "argument 3"),
        ("global: [n]", "global: [n / 3]", "launch_failed", "whole number"),
    ],
)
def test_a_launch_that_does_not_fit_the_kernel_says_why(ck, faulty, old, new, status, words):
    edit(faulty / "program.yaml", old, new)
    (point,) = ck("run", path=faulty, expect=4)["points"]
    assert point["status"] == status
    assert words in point["message"]


def test_a_broken_reference_is_an_error_with_its_line(ck, faulty):
    edit(faulty / "reference.py", "2 * x", "2 * z")
    assert "reference.py, line 2: NameError" in ck("run", path=faulty, expect=1)["error"]
    edit(faulty / "reference.py", "2 * z", "x[:5]")
    assert "the shape [5]" in ck("run", path=faulty, expect=1)["error"]


def sleeping_program():
    script = 'if [ "$1" = 2 ]; then sleep 600 & echo $! > "$2"; wait; fi'
    variant = {"runner": "command", "command": ["sh", "sleep.sh", "{n}", str(Path("pid").absolute())]}
    return write_program("sleeping", {"params": {"n": 2}, "variants": {"only": variant}}, sleep_sh=script)


def has_sleeper(*_):
    return Path("pid").exists() and Path("pid").read_text()


def sleeper():
    return psutil.Process(int(wait_until(has_sleeper)))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL, signal.SIGTERM])
def test_stopping_a_run_leaves_no_process_and_keeps_finished_points(ck, stop):
    directory = sleeping_program()
    words = ["run", f"--path={directory}", "--n=1,2", "--record=e", "--repetitions=2", "--timeout=1h"]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        started = [sleeper(), *psutil.Process(process.pid).children(recursive=True)]
        process.send_signal(stop)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert "Traceback" not in errors
    wait_until(lambda: not any(map(is_running, started)), 30)
    resumed = ck("run", path=directory, n="1,3", record="e", repetitions=2)
    assert [point.get("reused") for point in resumed["points"]] == [True, None]


def test_a_timeout_ends_all_that_the_command_started(ck, limit_only):
    limit_only(has_sleeper)
    assert statuses(ck("run", path=sleeping_program(), timeout="0.1s", expect=4)) == ["timeout"]
    number = int(Path("pid").read_text())
    wait_until(lambda: not psutil.pid_exists(number) or not is_running(psutil.Process(number)), 30)


def test_many_configurations_leave_memory_and_handles_flat(ck):
    source = (
        "from psutil import Process as P\ndef use(): print(P().num_fds(), P().memory_info().rss, file=open(LOG, 'a'))"
    )
    log = Path("use.log").absolute()
    directory = copy_program("double")
    (directory / "use.py").write_text(f"LOG = {str(log)!r}\n{source}")
    edit(directory / "reference.py", "def double(x):", "from use import use\ndef double(x):\n    use()")
    assert set(statuses(ck("run", path=directory, n="320..32000:320", repetitions=1))) == {"ok"}
    handles, sizes = zip(*(map(int, line.split()) for line in log.read_text().splitlines()), strict=True)
    assert len(handles) == 200
    assert handles[-1] <= handles[20] + 2
    assert sizes[-1] < sizes[20] + 6e6


def test_a_commands_background_job_is_waited_for_and_ends_at_the_timeout(ck, limit_only):
    limit_only(has_sleeper)
    variant = {"runner": "command", "command": ["sh", "-c", f"setsid sleep 600 & echo $! > '{Path('pid').absolute()}'"]}
    path = write_program("leaving", {"variants": {"only": variant}})
    assert statuses(ck("run", path=path, timeout="0.5s", expect=4)) == ["timeout"]
    number = int(Path("pid").read_text())
    wait_until(lambda: not psutil.pid_exists(number) or not is_running(psutil.Process(number)), 20)


def test_a_mistyped_objective_does_not_pass_over_the_records_in_silence(ck):
    directory = copy_program("double")
    ck("run", path=directory, record="e", repetitions=1)
    assert "did you mean 'gflops'?" in ck("run", path=directory, objective="gflop", expect=1)["error"]
