"""What the manual of the last release shows still works on today's code.

This takes as long as today's manual does, so pytest collects it only when it is named, as in `.ci/run`.
"""

import json
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from manual import run_page, steps
from programs import write_program
from work_trees import git

ROOT = Path(__file__).parents[2]
RELEASE = "f43978a93898d1a23eb04d58e933cd0a56c4edcf"  # 0.2.0
HAS_RELEASE = shutil.which("git") and not subprocess.run(["git", "-C", ROOT, "cat-file", "-e", RELEASE]).returncode

pytestmark = pytest.mark.skipif(not HAS_RELEASE, reason=f"needs git, and a clone that holds the commit {RELEASE[:7]}")


def released(*paths):
    """The text of each file under the paths, as it was released."""
    names = git(ROOT, "ls-tree", "-r", "--name-only", RELEASE, *paths).splitlines() if HAS_RELEASE else []
    return {name: git(ROOT, "show", f"{RELEASE}:{name}") for name in names if not name.endswith(".png")}


PAGES = {name: text for name, text in released("README.md", "docs").items() if name.endswith(".md")}
QUERY = """
params: {n: 100}
variants:
  sum:
    runner: sqlite
    tune: {step: [1, 2, 5]}
    setup:
      - CREATE TABLE t AS WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < :n) SELECT i FROM c
    query: SELECT sum(i * :step) / :step FROM t
    answer: n * (n + 1) // 2
"""


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if steps(text)])
def test_the_commands_of_a_page_run(name):
    run_page(PAGES[name])


@pytest.mark.parametrize("name", sorted(set(re.findall(r"`(ckrepo(?:_modules)?(?:\.\w+)+)", "".join(PAGES.values())))))
def test_a_name_that_the_manual_gives_can_be_imported(name):
    assert pkgutil.resolve_name(name)


def test_the_example_plugin_works_through_every_hook(cli, monkeypatch):
    for name, text in released("docs/examples/plugin").items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    install = ["install", "--no-index", "--no-build-isolation", "--target=site", "./docs/examples/plugin"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))

    directory = write_program("query", QUERY)
    tuned = json.loads(cli("autotune", "--path", directory, "--strategy=climb", "--record=e", "--out=json").stdout)
    assert sorted(point["params"]["step"] for point in tuned["points"]) == [1, 2, 5]
    assert tuned["best"]["verified"]
    write_program("query", QUERY.replace("// 2", "// 3"))
    assert "wrong_result" in cli("run", "--path", directory, expect=4).stdout

    Path("times.txt").write_text("\nreal\t0m1.250s\nuser\t0m0.001s\n\nreal\t1m0.750s\n")
    cli("import", "experiment:times", "--file=times.txt")
    cli("plot", "experiment:times", "--kind=ecdf", "--file=out.svg", "--data=out.csv")
    assert Path("out.csv").read_text().split() == ["case,time_ms", "command,1250.0", "command,60750.0"]
    assert cli("tally", "experiment:times", "--by=variant").stdout.split() == ["value", "points", "command", "1"]
