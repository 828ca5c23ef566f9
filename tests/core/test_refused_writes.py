"""A disk that is really full, and directories that the system really refuses."""

import os
import shutil
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import ckrepo
from programs import COMMAND

POINT = "--dict='{choices: {n: 1}, characteristics: {time_ms: 2}}'"


@pytest.fixture
def disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=512k", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small file system")
    yield disk
    subprocess.run(["umount", disk], check=True)


def fill(disk, blocks_left):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        for _ in range(os.statvfs(disk).f_bavail - blocks_left):
            filler.write(bytes(os.statvfs(disk).f_frsize))


def holdings(ck):
    """The entries that hold something, the repositories' directories, and the counts of samples."""
    rows = ck("table", "local:experiment:*")["rows"]
    datasets = [item["data_uoa"] for item in ck("list", "local:dataset:")["lst"]]
    clones = [path.name for path in Path(os.environ["CK_LITE_HOME"]).glob("repos/*")]
    return sorted((row["experiment"], row["samples"]) for row in rows), datasets, clones


@pytest.mark.parametrize(
    "command",
    [
        f"add experiment:x {POINT}",
        f"add experiment:x {POINT} --search-point-by-features",
        f"add experiment:new {POINT}",
        "import experiment:x --file=times.csv",
        "import experiment:new --file=times.csv",
        "import dataset:new --file=matrix.mtx",
        "compact experiment:x",
        "cp experiment:x --new-data-uoa=new",
        "unzip --file=sent.zip",
        "add repo:new --zip=sent.zip",
    ],
)
def test_wherever_the_disk_fills_a_command_does_all_or_says_so_and_does_nothing(ck, home, disk, monkeypatch, command):
    Path("times.csv").write_text("n,time_ms\n" + "".join(f"{n},1.5\n" for n in range(50)))
    Path("matrix.mtx").write_text("%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2\n")
    for words in (*(f"add experiment:{name} {POINT}" for name in ("x", "x", "sent")), "zip experiment:sent"):
        assert ckrepo.access(words)["return"] == 0
    ck("rm", "experiment:sent", force=True)
    before = holdings(ck)
    shutil.copytree(home, "start")
    assert ckrepo.access(command)["return"] == 0
    after = holdings(ck)
    monkeypatch.setenv("CK_LITE_HOME", str(disk / "home"))
    for blocks_left in count():
        shutil.rmtree(disk / "home", ignore_errors=True)
        shutil.copytree("start", disk / "home")
        fill(disk, blocks_left)
        result = ckrepo.access(command)
        (disk / "filler").unlink()
        assert holdings(ck) == (before if result["return"] else after)
        assert not ck("check", "repo:local")["problems"] and not list(disk.rglob(".tmp-*"))
        if not result["return"]:
            break
        assert str(disk) in result["error"] and "make room" in result["error"] and ".tmp-" not in result["error"]
    assert blocks_left


def test_a_sweep_that_fills_the_disk_keeps_what_it_measured_and_goes_on_later(ck, disk, monkeypatch):
    monkeypatch.setenv("CK_LITE_HOME", str(disk / "home"))
    ck("add", "program:p", template="opencl")
    ck("add", "experiment:x")
    sweep = {"n": "1024..20480:1024", "repetitions": 2, "record": "x"}
    fill(disk, 5)
    assert "are kept in" in ck("run", "program:p", expect=1, **sweep)["error"]
    kept = len(ck("table", "experiment:x")["rows"])
    (disk / "filler").unlink()
    assert 0 < kept == sum(point.get("reused", False) for point in ck("run", "program:p", **sweep)["points"])
    assert len(ck("table", "experiment:x")["rows"]) == 20


@pytest.fixture
def user(tmp_path):
    """Runs a command that permissions bind: under root, it gives up the right to override them."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if prefix and (not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("this user can write to anything")

    def call(*words, expect=0):
        done = subprocess.run([*prefix, *COMMAND, *words], capture_output=True, text=True)
        assert done.returncode == expect and "Traceback" not in done.stderr, done.stderr
        return done

    yield call
    subprocess.run(["chmod", "-R", "u+rwX", tmp_path], check=True)


def add(ck, cid):
    return ck("add", cid, dict={"characteristics": {"time_ms": 1}, "tags": "t"})


def test_a_read_only_experiment_is_read_and_refuses_changes(ck, home, user):
    held = add(ck, "experiment:x")["point"]
    subprocess.run(["chmod", "-R", "a-w", home / "local"], check=True)
    assert user("list_points", "experiment:x").stdout.split() == [held]
    for words in (["delete_points", f"--point={held}"], ["compact"], ["add", "--dict={characteristics: {t: 1}}"]):
        assert "read-only" in user(*words, "experiment:x", expect=1).stderr
    refused = user("zip", "experiment:x", f"--archive_name={home}/local/x.zip", expect=1)
    assert "x.zip: Permission denied" in refused.stderr


def test_a_private_entry_or_repository_is_told_and_hides_no_other(ck, user):
    team = Path(ck("add", "repo:team")["path"])
    add(ck, "experiment:mine")
    Path(add(ck, "team:experiment:private")["path"]).chmod(0)
    for action in ("search", "table"):
        done = user(action, "experiment", "--tags=t", "--out=json")
        assert '"mine"' in done.stdout and "team:experiment:private is left out" in done.stderr
    team.chmod(0)
    done = user("list", "experiment")
    assert "mine" in done.stdout and "'team' is only partly searched" in done.stderr
    assert "Permission denied" in user("list", "team:experiment:", expect=1).stderr


def test_a_home_that_cannot_be_written_is_named_as_the_cause(ck, home, user):
    home.mkdir()
    home.chmod(0o555)
    assert "set CK_LITE_HOME" in user("add", "experiment:x", expect=1).stderr
    home.chmod(0o755)
    add(ck, "experiment:x")
    home.chmod(0o555)
    assert "1 row" in user("table", "experiment:x").stdout
    assert "cache" in user("list_points", "experiment:x", expect=1).stderr.partition(";")[2]
