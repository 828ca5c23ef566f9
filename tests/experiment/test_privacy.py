"""Nothing that tells who measured, or where, reaches what gets shared."""

import os
import sys
import zipfile
from pathlib import Path

import pytest

from programs import write_program

pytestmark = pytest.mark.usefixtures("forked_workers")

TOKEN = "ghp_A1b2C3d4E5f6G7h8I9j0K1l2"
ENVIRONMENT = {"USER": "mallorca", "DEPLOY": TOKEN, "DB_PASS": "pw42", "CLIENT": "acme7x", "CERT": "first1\nsecond2"}


def shared_text(ck):
    ck("zip", "experiment:e", archive_name="e.zip")
    ck("report", "experiment:e", file="e.html")
    with zipfile.ZipFile("e.zip") as archive:
        packed = b"".join(map(archive.read, archive.namelist())).decode()
    return packed + Path("e.html").read_text() + ck("export", "experiment:e", format="csv")["text"]


@pytest.mark.parametrize(
    "script",
    [
        f"print(os.uname().nodename, *map(os.environ.get, {list(ENVIRONMENT)}), file=sys.stderr); sys.exit(1)",
        "raise OSError('/home/mallorca/x', os.uname().nodename, dict(os.environ), os.environ['DEPLOY'][:20])",
    ],
    ids=["printed", "traceback"],
)
def test_what_a_failing_command_prints_names_nobody(ck, monkeypatch, script):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    variant = {"runner": "command", "command": [sys.executable, "fail.py"], "expect": "x"}
    path = write_program("p", {"files": ["fail.py"], "variants": {"a": variant}}, fail_py=f"import os, sys\n{script}")
    [point] = ck("run", path=path, record="e", expect=4)["points"]
    assert "$DEPLOY" in point["log"]
    text = shared_text(ck)
    for private in ("mallorca", TOKEN[:16], "pw42", "acme7x", "second2", f" {os.uname().nodename} "):
        assert private not in text


def test_a_path_in_a_parameter_loses_its_user_and_is_still_chosen_and_replayed(ck):
    variant = {"runner": "command", "command": ["echo", "{data}", "{LIB}"], "expect": "/home/mallorca/in /home/mall"}
    variant["tune"] = {"LIB": ["/opt/wrong", "/home/mallorca/lib"]}
    path = write_program("p", {"params": {"data": "/home/mallorca/in"}, "variants": {"a": variant}})
    points = ck("run", path=path, LIB="all", record="e", repetitions=2, expect=4)["points"]
    assert "mallorca" not in shared_text(ck)
    assert ck("choose", path=path)["params"]["LIB"] == "/home/mallorca/lib"
    [right] = (point["point"] for point in points if point["status"] == "ok")
    assert ck("replay", "experiment:e", point=right, path=path, repetitions=2)["points"][0]["status"] == "ok"
