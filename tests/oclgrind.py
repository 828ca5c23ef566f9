"""Runs a program on Oclgrind, a simulated device that reports data races and stray accesses."""

import shutil
import subprocess
from pathlib import Path

import pytest

from programs import COMMAND

needs_oclgrind = pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")


def complaints(*words):
    """The exit status of `run`, and Oclgrind's log."""
    log = Path("oclgrind.log").absolute()
    checker = ["oclgrind", "--data-races", "--uniform-writes", "--log", log]
    done = subprocess.run([*checker, *COMMAND, "run", *words, "--repetitions=1"], capture_output=True, text=True)
    assert "Oclgrind Simulator" in done.stdout, done.stdout + done.stderr
    return done.returncode, log.read_text()
