"""Closed streams, locales and bytes that are not UTF-8 give no traceback."""

import os
import subprocess
from pathlib import Path

import pytest

from programs import COMMAND, write_program

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.mark.parametrize("closed", [(1,), (2,), (0, 1, 2)])
def test_a_command_works_with_its_streams_closed(ck, cli, closed):
    path = write_program("p", {"variants": {"a": {"runner": "command", "command": ["echo", "a"], "expect": "a"}}})
    cli("run", f"--path={path}", "--record=x", "--repetitions=2", preexec_fn=lambda: list(map(os.close, closed)))
    assert [row["status"] for row in ck("table", "experiment:x")["rows"]] == ["ok"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("out", ["con", "json"])
def test_output_that_cannot_be_written_is_an_error(out):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "list", "program", f"--out={out}"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"No space left" in done.stderr and b"Traceback" not in done.stderr


def test_an_ascii_locale_takes_names_in_utf_8(ck, cli):
    variant = {"runner": "command", "command": ["cat", "größe.txt"], "expect": "größe"}
    path = write_program("bänch", {"files": ["größe.txt"], "variants": {"größe": variant}}, größe_txt="größe")
    cli("run", f"--path={path}", "--record=x", "--repetitions=2", "--tags=é", env=ASCII)
    assert "größe" in cli("table", "--tags=é", env=ASCII).stdout


@pytest.mark.parametrize("action", ["plot", "report"])
def test_a_title_that_is_not_utf_8_is_refused(cli, action):
    assert "UTF-8" in cli(action, "experiment:sgemm-h100", os.fsdecode(b"--title=caf\xe9"), expect=1).stderr


def test_a_second_name_is_pointed_to_the_flag_that_takes_one(ck):
    assert "--baseline=experiment:b?" in ck("compare", "experiment:a", cids=["experiment:b"], expect=1)["error"]
