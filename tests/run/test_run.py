import json
import os
from pathlib import Path

import numpy as np
import pytest

from ckrepo_modules.device import idle_worker
from programs import copy_program, edit, statuses, write_program
from work_trees import init_and_commit

pytestmark = pytest.mark.usefixtures("forked_workers")


@pytest.fixture
def double():
    return copy_program("double")


def test_a_run_is_verified_and_timed(ck, double):
    result = ck("run", path=double)
    (point,) = result["points"]
    assert result["device"]["type"] in ("cpu", "gpu")
    assert (point["variant"], point["status"], point["verified"]) == ("simple", "ok", True)
    assert point["params"] == {"n": 4096, "V": 1, "WG": 64}
    metrics = point["metrics"]
    assert metrics["time_ms"] == np.median(point["samples"]["time_ms"]) > 0
    assert metrics["gflops"] == pytest.approx(4096 / metrics["time_ms"] / 1e6)
    assert metrics["gbps"] == pytest.approx(8 * metrics["gflops"])
    assert metrics["max_abs_diff"] == 0
    assert len(point["samples"]["time_ms"]) >= 10
    assert set(point["processes"]) == {0}


def test_a_tiny_kernel_keeps_its_precision(ck, double):
    (point,) = ck("run", path=double, n=64)["points"]
    assert min(point["samples"]["time_ms"]) > 0
    assert np.isfinite(point["metrics"]["gflops"])


def test_lists_and_ranges_make_a_sweep(ck, double):
    result = ck("run", path=double, n="128..256:128", V="2,4", variant="all", repetitions=3)
    found = [(point["params"]["n"], point["params"].get("V"), point["status"]) for point in result["points"]]
    assert found == [
        (128, 2, "ok"),
        (128, 4, "skipped"),
        (128, None, "ok"),
        (256, 2, "ok"),
        (256, 4, "ok"),
        (256, None, "ok"),
    ]
    assert "n % (V * WG) == 0" in result["points"][1]["message"]
    assert len(result["points"][0]["samples"]["time_ms"]) == 3


def test_a_plan_is_a_named_sweep_that_flags_override(ck, double):
    points = ck("run", path=double, plan="small")["points"]
    assert [(point["params"]["n"], len(point["samples"]["time_ms"])) for point in points[::2]] == [
        (256, 4),
        (512, 4),
        (768, 4),
    ]
    assert len(ck("run", path=double, plan="small", n=512, variant="numpy")["points"]) == 1


def test_the_table_shows_the_device_the_interval_and_the_ratio_to_the_baseline(cli, double):
    lines = cli("run", "--path", double, "--variant=all").stdout.splitlines()
    assert lines[0].startswith("double on ")
    for heading in ("variant", "time ms", "95% interval", "GFLOP/s", "GB/s", "max error", "vs numpy"):
        assert heading in lines[1]
    assert " 1x" in lines[3]


CALLS = """
import os, time

def call(name, log):
    with open(log, "a") as stream:
        stream.write(f"{name} {os.getpid()}\\n")

def a(log): call("a", log)
def b(log): call("b", log)
"""


def logging_program():
    log = Path("calls.log").absolute()
    variants = {name: {"runner": "python", "function": f"calls.py:{name}"} for name in "ab"}
    return write_program("logging", {"params": {"log": str(log)}, "variants": variants}, calls_py=CALLS), log


def test_variants_take_turns_in_one_reused_process(ck):
    directory, log = logging_program()
    ck("run", path=directory, variant="all", repetitions=10)
    names, processes = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert "".join(names).count("ab") >= 5
    assert len(set(processes)) == 1
    assert int(processes[0]) != os.getpid()


def test_recording_spreads_the_samples_over_processes(ck):
    directory, log = logging_program()
    (point,) = ck("run", path=directory, record="e")["points"]
    assert len(set(point["processes"])) == len({line.split()[1] for line in log.read_text().splitlines()}) >= 6
    assert len(point["processes"]) == len(point["samples"]["time_ms"])
    assert point["verified"] is False


def reporting_program(expression, directory="reporting"):
    """A command that reports made-up times, so that statistics can be tested without the clock."""
    (count := Path(f"../{directory}.count").resolve()).write_text("0")  # the command's own directory is reset
    script = f'read n < {count}; n=$((n + 1)); echo $n > {count}; echo "took $(({expression})) ms"'
    variant = {
        "runner": "command",
        "command": ["sh", "report.sh"],
        "metrics": {"time_ms": r"took (\d+)"},
        "expect": "took",
    }
    return write_program(directory, {"variants": {"only": variant}}, report_sh=script)


def test_a_noisy_result_says_so(cli):
    assert "noisy" in cli("run", "--path", reporting_program("n % 2 ? 10 : 20"), "--repetitions=10").stdout
    assert "noisy" not in cli("run", "--path", reporting_program("10"), "--repetitions=10").stdout


def test_max_noise_samples_on_until_the_interval_is_tight(ck):
    directory = reporting_program("n % 4 ? 100 : 150")
    (point,) = ck("run", path=directory, repetitions=6, max_noise="2%", max_time="10m")["points"]
    assert len(point["samples"]["time_ms"]) > 6
    (point,) = ck("run", path=reporting_program("n * 100"), repetitions=6, max_noise="2%", max_time="1ms")["points"]
    assert len(point["samples"]["time_ms"]) == 6


def test_against_gives_a_verdict_and_an_exit_status(ck):
    old, new = reporting_program("100 + n % 2", "old"), reporting_program("120 + n % 2", "new")
    (row,) = ck("run", path=new, against=str(old), expect=3)["rows"]
    assert (row["verdict"], row["ratio"]) == ("slower", pytest.approx(1.2, rel=0.02))
    assert ck("run", path=old, against=str(new))["rows"][0]["verdict"] == "faster"


def test_against_a_git_revision(ck):
    directory = reporting_program("100 + n % 2")
    init_and_commit(".", ".")
    edit(directory / "report.sh", "100", "50")
    assert ck("run", path=directory, against="git:HEAD")["rows"][0]["verdict"] == "faster"
    assert "nonesuch" in ck("run", path=directory, against="git:nonesuch", expect=1)["error"]


def test_a_recorded_point_is_reused_only_while_all_that_made_it_is_the_same(ck, double):
    def reused(**keys):
        keys = {"n": 256, "repetitions": 3} | keys
        return [bool(point.get("reused")) for point in ck("run", path=double, record="e", **keys)["points"]]

    assert reused() == [False]
    assert reused(n="256,512") == [True, False]
    assert reused(repetitions=2) == [True]
    for change in ({"repetitions": 5}, {"seed": 1}, {"again": True}, {"V": 2}, {"cold_cache": True}):
        assert reused(**change) == [False]
    for file, comment in (("factor.h", "// x"), ("reference.py", "# x")):
        assert reused() == [True]
        (double / file).write_text(f"{(double / file).read_text()}\n{comment}\n")
        assert reused() == [False]


def test_a_changed_header_is_built_again(ck, double):
    ck("run", path=double)
    edit(double / "factor.h", "2", "3")
    assert statuses(ck("run", path=double, expect=4)) == ["wrong_result"]


def test_a_changed_reference_is_computed_again(ck, double):
    edit(double / "reference.py", "    return", "    __import__('time').sleep(0.1)\n    return")  # slow enough to cache
    ck("run", path=double)
    edit(double / "reference.py", "2 * x", "3 * x")
    assert statuses(ck("run", path=double, expect=4)) == ["wrong_result"]


def test_a_record_holds_no_user_name_or_path(ck, double, home):
    edit(double / "reference.py", "def double(x):", "def double(x):\n    assert x.dtype == 'float64'")
    edit(double / "double.cl", "FACTOR *", "OOPS *")
    result = ck("run", path=double, variant="all", record="e", repetitions=1, expect=4)
    assert statuses(result) == ["build_failed", "crashed"]
    text = json.dumps(result["points"])
    for private in (str(double), str(home), os.uname().nodename + '"'):
        assert private not in text


def test_an_experiment_that_cannot_be_written_fails_before_measuring(ck):
    directory, log = logging_program()
    ck("run", path=directory, record="bundled:experiment:new", expect=1)
    ck("run", path=directory, record="no/slash", expect=1)
    assert not log.exists()


def test_save_outputs(ck, double):
    ck("run", path=double, variant="all", n=128, save_outputs="out")
    first, second = (np.load(file)["y"] for file in sorted(Path("out").iterdir()))
    assert first.shape == (128,)
    assert first.any()
    assert np.array_equal(first, second)


def test_compile_shows_resources_and_builds_each_binary_once(ck, cli, double):
    assert [point["params"]["V"] for point in ck("compile", path=double, V="1,2", n="256,512")["points"]] == [1, 2]
    assert "local bytes" in cli("compile", "--path", double).stdout
    elsewhere = json.loads(cli("run", "--path", double, "--stats=100", "--out=json").stdout)
    rows = [row["name"] for row in elsewhere["stats"]["rows"]]
    assert "load binary" in rows
    assert "build" not in rows


def test_compile_hands_the_idle_worker_on(ck, double):
    ck("run", path=double, repetitions=1)
    (worker,) = idle_worker._idle
    ck("compile", path=double)
    assert list(idle_worker._idle) == [worker] and worker.alive


def test_the_heavy_hitters_include_the_workers_and_add_up(ck, double, home):
    result = ck("run", path=double, stats=100)
    rows = {row["name"]: row["seconds"] for row in result["stats"]["rows"]}
    assert {"build", "generate inputs", "transfer", "kernel simple:twice", "reference", "verify"} <= rows.keys()
    assert sum(rows.values()) == pytest.approx(result["stats"]["elapsed"], rel=0.1)
    assert "kernel simple:twice" in [row["name"] for row in result["points"][0]["timers"]]


def test_replay_says_what_differs(ck, double):
    ck("add", "program:double", path=double)
    (old,) = ck("run", "program:double", n=512, V=2, record="e", repetitions=6)["points"]
    result = ck("replay", "experiment:e", repetitions=6)
    assert (result["points"][0]["params"], result["differences"]) == (old["params"], [])
    assert result["rows"][0]["ratio"] > 0
    edit(Path(ck("find", "program:double")["path"]) / "factor.h", "2", "2.0f")
    assert "source differs" in ck("replay", "experiment:e", point=old["point"][:6], repetitions=1)["differences"][0]


def test_replay_takes_only_values_that_the_program_lists(ck, double):
    ck("run", path=double, V=8, record="e", repetitions=1)
    assert "V='8'" in ck("replay", "experiment:e", path=double, expect=1)["error"]


def test_the_settings_file_gives_defaults(ck, double, home):
    home.mkdir()
    (home / "settings.yaml").write_text("repetitions: 7\ndevice: cpu")
    assert len(ck("run", path=double)["points"][0]["samples"]["time_ms"]) == 7
    (home / "settings.yaml").write_text("device: nonesuch")
    ck("run", path=double, expect=1)
    ck("run", path=double, device="cpu")
