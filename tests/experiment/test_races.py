"""Points outlast moves, renames and kills while they are being written, and nothing is left over."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ckrepo.names import derived_uid
from ckrepo_modules.experiment.destination import open_for_recording
from ckrepo_modules.experiment.recorder import Recorder
from programs import COMMAND, wait_until, write_program
from work_trees import git

ADD = """
import sys, ckrepo
for n in range(int(sys.argv[2])):
    point = {"choices": {"n": 1}, "characteristics": {"time_ms": n + 1}}
    keys = {"experiment_uoa": "x", "repo_uoa": "local", "search_point_by_features": sys.argv[1], "dict": point}
    print(ckrepo.access({"action": "add", "module_uoa": "experiment", **keys})["point"], flush=True)
"""
KILLED_SWEEP = """
import os, sys
from ckrepo_modules.experiment.destination import open_for_recording
from ckrepo_modules.experiment.recorder import Recorder
with Recorder(open_for_recording(sys.argv[1])) as recorder:
    print(recorder.add({"variant": "a", "params": {}, "status": "ok", "metrics": {}, "samples": {}}), flush=True)
    os.kill(os.getpid(), 9)
"""
KILLED_AT = """
import os, sys, ckrepo
place, name = sys.argv[1].split(".")
setattr(__import__(place), name, lambda *_, **__: os.kill(os.getpid(), 9))
ckrepo.access(sys.argv[2:])
"""


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True)


def ids(ck, cid="experiment:x"):
    return {row["point"] for row in ck("table", cid)["rows"]}


def point():
    return {"variant": "a", "params": {}, "status": "ok", "metrics": {}, "samples": {}}


def leftovers(root):
    return [path for path in Path(root).rglob(".*") if path.name.startswith((".tmp-", ".running-"))]


@pytest.fixture
def team(ck):
    directory = Path(ck("add", "repo:team", path="team")["path"])
    git(directory, "init")
    return directory


def test_mv_onto_a_namesake_loses_no_point_that_is_added_meanwhile(ck, team, cli):
    ck("add", "team:experiment:x")
    with python(ADD, "no", "150") as writer:
        acknowledged = {writer.stdout.readline().strip()}
        while writer.poll() is None:
            if ck("list", "local:experiment:x")["lst"]:
                ck("mv", "local:experiment:x", new_repo_uoa="team")
        acknowledged |= set(writer.stdout.read().split())
    assert len(acknowledged) == 150 and ids(ck, "*:experiment:x") == acknowledged


def test_two_processes_pool_each_sample_once(ck):
    for writer in [python(ADD, "yes", "20") for _ in range(2)]:
        writer.communicate()
    assert [row["samples"] for row in ck("table", "experiment:x")["rows"]] == [40]


def test_cp_and_zip_take_every_point_during_compaction(ck):
    loop = ADD + "    ckrepo.access('compact experiment:x')\n"
    with python(loop, "no", "100000") as writer:
        try:
            for turn in range(15):
                known = {writer.stdout.readline().strip()} | ids(ck)
                ck("cp", "experiment:x", new_data_uoa=f"y{turn}")
                assert known <= ids(ck, f"experiment:y{turn}")
                ck("zip", "repo:local" if turn % 2 else "experiment:x", archive_name="x.zip", overwrite=True)
                with zipfile.ZipFile("x.zip") as archive:
                    packed = b"".join(archive.read(name) for name in archive.namelist() if "/x/" in name).decode()
                assert all(one in packed for one in known)
        finally:
            writer.kill()


def test_a_killed_sweep_is_hidden_from_git_and_follows_its_repository(ck, team):
    recorded = python(KILLED_SWEEP, "team:experiment:x").communicate()[0].split()
    assert "points" not in subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=team, text=True)
    ck("rm", "repo:team")
    ck("add", "repo:renamed", path=team.rename("renamed"))
    assert ids(ck) == set(recorded) != set() and not leftovers("renamed")


def test_an_experiment_made_anew_inherits_nothing(ck):
    python(KILLED_SWEEP, "x").communicate()
    shutil.rmtree(ck("find", "experiment:x")["path"])
    ck("add", "experiment:x")
    assert not ids(ck)


def test_what_a_killed_sweep_of_format_1_left_is_sealed(ck):
    recorded = python(KILLED_SWEEP, "x").communicate()[0].split()
    entry = Path(ck("find", "experiment:x")["path"]).resolve()
    (state := Path(os.environ["CK_LITE_HOME"], "state", "spool")).mkdir(parents=True)
    next(entry.glob("points/*/spool")).rename(state / f"{derived_uid(str(entry))}-1.jsonl")
    assert ids(ck) == set(recorded) and not leftovers(entry) and not list(state.iterdir())


@pytest.mark.parametrize("new", ["local:experiment:y", "team:experiment:y", "team:experiment:x"])
def test_a_running_sweep_follows_mv(ck, team, new):
    ck("add", "team:experiment:x")
    with Recorder(open_for_recording("local:experiment:x")) as recorder:
        first = recorder.add(point())
        ck("mv", "local:experiment:x", cids=[new])
        second = recorder.add(point())
    assert ids(ck, new) == {first, second} and not ck("list", "local:experiment:x")["lst"]
    assert not leftovers(ck("find", new)["path"])


def test_rm_waits_for_a_running_sweep_and_deleting_by_hand_loses_nothing(ck):
    with Recorder(entry := open_for_recording("x")) as recorder:
        first = recorder.add(point())
        assert "a run is recording" in ck("rm", "experiment:x", force=True, expect=1)["error"]
        shutil.rmtree(entry.path)
        second = recorder.add(point())
    assert ids(ck) == {first, second}


def test_a_spooled_point_is_synced(monkeypatch):
    with Recorder(open_for_recording("x")) as recorder:
        monkeypatch.setattr(os, "fsync", (synced := []).append)
        recorder.add(point())
        assert len(synced) == 1


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_sweep_that_is_told_to_end_seals_its_points(ck, stop):
    waiting = Path("waiting").absolute()
    command = ["sh", "-c", f"test {{n}} = 1 || (touch {waiting}; sleep 600); echo done"]
    variant = {"runner": "command", "command": command, "expect": "done"}
    path = write_program("p", {"params": {"n": 1}, "variants": {"a": variant}})
    words = ["run", f"--path={path}", "--n=1,2", "--record=x", "--repetitions=2", "--timeout=1h"]
    with subprocess.Popen([*COMMAND, *words], preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL)) as process:
        wait_until(waiting.exists)
        process.send_signal(stop)
    [sealed] = Path(ck("find", "experiment:x")["path"], "points").iterdir()
    assert process.returncode == -stop and sealed.suffix == ".jsonl"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("os.fsync", ["add", "team:experiment:x", "--dict={characteristics: {t: 1}}"]),
        ("os.fsync", ["cp", "team:experiment:x", "::y"]),
        ("shutil.rmtree", ["rm", "team:experiment:x", "-f"]),
    ],
)
def test_git_stages_nothing_of_a_killed_write_and_a_later_one_clears_it(ck, cli, team, call, words):
    ck("add", "team:experiment:x", dict={"characteristics": {"t": 2}})
    with python(KILLED_AT, call, *words) as process:
        assert process.wait() == -signal.SIGKILL
    assert ".tmp-" not in subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=team, text=True)
    cli("add", "team:experiment:z")
    assert not leftovers(team)


@pytest.mark.parametrize("action", ["check", "compact"])
def test_temporary_files_among_the_segments_are_cleared(ck, action):
    entry = open_for_recording("x")
    (entry.path / "points" / ".tmp-0123456789abcdef").write_text("half a segment")
    ck(action, "experiment:x")
    assert not leftovers(entry.path)
