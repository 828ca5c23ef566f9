"""Runs a page of the manual: its `sh` and `python` blocks, in order, after writing the blocks that have a title."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BLOCK = re.compile(r"^```(\w*)(?: title=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TOOLS = {
    "cc": r"--template=(c|native)\b|title=\S+\.c\n|\[cc,|\ncc ",
    "gfortran": r"title=\S+\.f90",
    "git": r"(?m)^git ",
}


def steps(page):
    return [block for block in BLOCK.findall(page) if block[1] or block[0] in ("sh", "python")]


def run_page(page):
    for tool, use in TOOLS.items():
        if re.search(use, page) and not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.invalid"}
    for language, title, text in steps(page):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        else:
            command = ["bash", "-e", "-c", text] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, env=env)
            assert done.returncode == 0, f"{text}\n{done.stdout}{done.stderr}"
