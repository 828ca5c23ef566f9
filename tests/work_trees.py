"""Real git, on a machine that may have no name to commit under."""

import subprocess


def git(directory, *words):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-C", directory, *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def init_and_commit(directory, *paths):
    for words in (["init", "-q"], ["add", *paths], ["commit", "-qm", "Commit"]):
        git(directory, *words)
