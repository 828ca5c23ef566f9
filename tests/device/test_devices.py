import json
import subprocess
from pathlib import Path

import pytest

from programs import COMMAND, copy_program, statuses, write_program

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
needs_pocl = pytest.mark.skipif(not POCL.exists(), reason="Debian's pocl-opencl-icd is not installed")


def test_the_default_is_the_first_working_device(ck):
    devices = ck("list", "device")["lst"]
    default = next(device for device in devices if device["usable"])
    assert [device for device in devices if device["default"]] == [default]
    directory = copy_program("double")
    for wish in (None, default["index"], default["type"], default["name"].upper()):
        assert ck("run", path=directory, device=wish, repetitions=1)["device"]["name"] == default["name"]


def test_device_all_runs_the_sweep_on_each(ck):
    usable = [device["name"] for device in ck("list", "device")["lst"] if device["usable"]]
    result = ck("run", path=copy_program("double"), device="all", n="64,128", repetitions=1, record="e")
    assert set(statuses(result)) == {"ok"}
    assert sorted(row["device"] for row in ck("table", "experiment:e")["rows"]) == sorted(list(set(usable)) * 2)


def test_without_opencl_the_error_says_what_to_install_and_the_rest_works(cli):
    Path("empty").mkdir()
    env = {"OCL_ICD_VENDORS": str(Path("empty").absolute())}
    error = cli("run", "program:sgemm", env=env, expect=1).stderr
    assert "[cpu]" in error
    assert "pocl-opencl-icd" in error
    assert "No OpenCL device" in cli("list", "device", env=env).stdout
    cli("add", "program:mine", "--template=command", env=env)
    cli("run", "program:mine", "--repetitions=1", env=env)
    cli("run", "program:sgemm", "--variant=blas", "--n=8", env=env)


@needs_pocl
def test_a_device_that_cannot_build_is_shown_and_passed_over(cli):
    broken = {"POCL_EXTRA_BUILD_FLAGS": "-Dx=)"}
    devices = json.loads(cli("list", "device", "--out=json", env=broken).stdout)["lst"]
    (pocl,) = (device for device in devices if device["platform"].startswith("Portable"))
    assert "cannot build" in pocl["fault"]
    directory = copy_program("double")
    if any(device["usable"] for device in devices):
        assert "Portable" not in cli("run", "--path", directory, "--device=all", env=broken).stdout
    error = cli("run", "--path", directory, env=broken | {"OCL_ICD_VENDORS": str(POCL)}, expect=1).stderr
    assert "cannot build" in error
    assert "install" in error


def test_two_processes_with_different_homes_never_measure_at_once(monkeypatch):
    busy = Path("busy").absolute()
    variant = {"runner": "command", "command": ["sh", "-c", f"mkdir '{busy}' && sleep 0.05 && rmdir '{busy}'"]}
    directory = write_program("exclusive", {"params": {"n": 1}, "variants": {"only": variant}})
    processes = []
    for home in ("one", "two"):
        monkeypatch.setenv("CK_LITE_HOME", str(Path(home).absolute()))
        processes.append(subprocess.Popen([*COMMAND, "run", f"--path={directory}", "--n=1..4", "--repetitions=4"]))
    assert [process.wait(600) for process in processes] == [0, 0]


def test_a_file_in_the_working_directory_cannot_replace_a_library(ck):
    Path("numpy.py").write_text("raise SystemExit")
    ck("run", path=copy_program("double"), repetitions=1)


def test_drivers_work_where_only_ck_lite_home_can_be_written(cli):
    env = {"HOME": "/dev/null/home", "XDG_CACHE_HOME": ""}
    devices = json.loads(cli("list", "device", "--out=json", env=env).stdout)["lst"]
    assert devices == json.loads(cli("list", "device", "--out=json").stdout)["lst"]
    cli("run", "--path", copy_program("double"), "--repetitions=1", env=env)


def test_a_directory_for_locks_is_created(ck, monkeypatch, tmp_path):
    monkeypatch.setenv("CK_LITE_LOCKS", str(tmp_path / "new" / "locks"))
    ck("add", "program:p", template="python")
    ck("run", "program:p", repetitions=1)
    assert list((tmp_path / "new" / "locks").iterdir())
