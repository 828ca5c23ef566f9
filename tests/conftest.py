import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ckrepo
from programs import COMMAND

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many child processes compiles the package anew

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has its own CK_LITE_HOME and works in its own directory."""
    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("CK_LITE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CK_LITE_LOCKS", str(tmp_path))  # tests time nothing, so they need not wait for each other
    return tmp_path / "home"


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip("the public sample files are not beside the checkout, in ../shared/samples")
    return SAMPLES


@pytest.fixture
def ck():
    """`ck("run", "program:sgemm", n=64)` goes through access(), and checks the return code."""

    def call(action, cid=None, *, expect=0, **keys):
        result = ckrepo.access({"action": action, "cid": cid, **keys})
        assert result["return"] == expect, result.get("error")
        return result

    return call


@pytest.fixture
def cli():
    """`cli("list", "program")` runs the command in a new process, and checks its exit status."""

    def call(*words, expect=0, env=None, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, words)],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            env=os.environ | (env or {}),
            timeout=600,
            **options,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return call


@pytest.fixture
def import_points(ck, tmp_path):
    """Import a Path or some text into a new experiment, and return its whole points."""
    from ckrepo_modules.experiment.selection import select_table

    def call(source, *, into=None, newest=False, **options):
        name = into or f"imported-{os.urandom(4).hex()}"
        if isinstance(source, str):
            (tmp_path / name).write_bytes(source.encode())
            source = tmp_path / name
        ck("import", f"experiment:{name}", file=source, **options)
        table = select_table(ckrepo.Target("", "experiment", name))
        return (table.newest()[0] if newest else table).points()

    return call
