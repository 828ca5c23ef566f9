import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from programs import write_program

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "plugin"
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
SQUARES = """
arrays:
  x: {shape: [1000], fill: random}
  y: {shape: [1000], output: true}
reference: squares.py:squares
variants:
  square: {runner: ufunc, ufunc: square, args: [x, y]}
  wrong: {runner: ufunc, ufunc: negative, args: [x, y]}
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")
    install = ["install", "--no-index", "--no-build-isolation", "--target", folder / "site", source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    return folder / "site"


@pytest.fixture
def plugged(installed, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{installed}:{Path('site').absolute()}")


def add_plugin(name, source):
    metadata = Path(f"site/{name}-1.dist-info")
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[ck_lite]\n{name} = {name}\n")
    Path(f"site/{name}.py").write_text(f"from ckrepo import Action, hookimpl\n{source}")


@pytest.mark.usefixtures("plugged")
def test_the_example_runner_strategy_exporter_importer_plot_and_action(cli):
    directory = write_program("query", QUERY)
    tuned = json.loads(cli("autotune", "--path", directory, "--strategy=climb", "--record=e", "--out=json").stdout)
    assert sorted(point["params"]["step"] for point in tuned["points"]) == [1, 2, 5]
    assert tuned["best"]["verified"]
    assert cli("export", "experiment:e", "--format=shell").stdout == f"export step={tuned['best']['params']['step']}\n"
    write_program("query", QUERY.replace("// 2", "// 3"))
    assert "wrong_result" in cli("run", "--path", directory, expect=4).stdout

    Path("times.txt").write_text("\nreal\t0m1.250s\nuser\t0m0.001s\n\nreal\t1m0.750s\n")
    cli("import", "experiment:times", "--file=times.txt")
    cli("plot", "experiment:times", "--kind=ecdf", "--file=out.svg", "--data=out.csv")
    assert Path("out.csv").read_text().split() == ["case,time_ms", "command,1250.0", "command,60750.0"]
    assert cli("tally", "experiment:times", "--by=variant").stdout.split() == ["value", "points", "command", "1"]
    assert "--by=VALUE" in cli("tally", "--help").stdout


@pytest.mark.usefixtures("plugged")
def test_the_example_backend_and_observer(cli):
    directory = write_program("squares", SQUARES)
    (directory / "squares.py").write_text("def squares(x):\n    return x * x\n")
    flags = ["--variant=all", "--observe=faults", "--repetitions=2", "--record=e", "--out=json"]
    right, wrong = json.loads(cli("run", "--path", directory, *flags, expect=4).stdout)["points"]
    assert (right["status"], right["verified"], wrong["status"]) == ("ok", True, "wrong_result")
    assert right["provenance"]["device"]["name"] == "Mapped files"
    [best] = json.loads(cli("best", "experiment:e", "--objective=page_faults", "--out=json").stdout)["rows"]
    assert (best["variant"], best["page_faults"]) == ("square", right["metrics"]["page_faults"])


@pytest.mark.usefixtures("plugged")
def test_the_example_point_files_are_read_checked_and_deleted(cli):
    directory = Path(json.loads(cli("add", "experiment:e", "--out=json").stdout)["path"])
    (directory / "timing-1.json").write_text('{"variant": "a", "time_ms": 1.5}')
    (directory / "timing-2.json").write_text("{}")
    table = cli("table", "experiment:e", "--format=csv", "--columns=variant,time_ms")
    assert table.stdout.split() == ["variant,time_ms", "a,1.5"] and "timing-2.json" in table.stderr
    checked = cli("check", "experiment:e", expect=1)
    assert "timing-2.json: it needs a variant" in checked.stdout + checked.stderr
    cli("delete_points", "experiment:e", "--where=variant == 'a'")
    assert [file.name for file in directory.glob("timing-*")] == ["timing-2.json"]


@pytest.mark.usefixtures("plugged")
def test_list_module_shows_who_provides_what(cli):
    plugins = {plugin["name"]: plugin for plugin in json.loads(cli("list", "module", "--out=json").stdout)["plugins"]}
    assert plugins["example"]["package"] == "ck-example"
    assert plugins["example"]["provides"]["runners"] == ["sqlite", "ufunc"]
    assert "opencl" in plugins["runners"]["provides"]["runners"]


@pytest.mark.usefixtures("plugged")
@pytest.mark.parametrize(
    "source",
    [
        "import no_such_module",
        "raise SystemExit(1)",
        "@hookimpl\ndef ck_actions(): raise ValueError('oops')",
        "@hookimpl\ndef ck_actions(): return ['text']",
        "@hookimpl\ndef ck_actions(stray): return []",
        "@hookimpl\ndef ck_actoins(): return []",
    ],
)
def test_a_plugin_that_fails_is_named_and_the_rest_work(cli, source):
    add_plugin("broken", source)
    cli("add", "experiment:e")
    assert "plugin 'broken' failed to load" in cli("tally", "experiment:e").stderr
    assert "failed: " in cli("list", "module").stdout


@pytest.mark.usefixtures("plugged")
def test_a_plugin_whose_parts_fail_to_import_breaks_no_built_in_one(cli):
    hooks = {"actions": "[Action('lazy', 'missing:f')]", "importers": "{'lazy': 'missing:x'}"}
    add_plugin("lazy", "\n".join(f"@hookimpl\ndef ck_{hook}(): return {value}" for hook, value in hooks.items()))
    assert "No module named 'missing'" in cli("lazy", expect=1).stderr
    Path("a.csv").write_text("n,time_ms\n1,2\n")
    assert "plugin 'lazy'" in cli("import", "experiment:e", "--file=a.csv").stderr
    assert "tally" in cli("help").stdout


@pytest.mark.usefixtures("plugged")
def test_a_plugin_can_add_a_module_with_its_own_list(cli):
    add_plugin("notes", "@hookimpl\ndef ck_actions(): return [Action('list', lambda: {'lst': ['own']}, 'note')]")
    assert json.loads(cli("list", "note").stdout)["lst"] == ["own"]
    cli("add", "note:x")


@pytest.mark.usefixtures("plugged")
def test_a_plugin_can_be_switched_off(cli, home):
    home.mkdir()
    (home / "settings.yaml").write_text("disabled_plugins: [example, report]")
    assert "no action 'tally'" in cli("tally", expect=1).stderr
    assert "no action 'report'" in cli("report", expect=1).stderr
    assert cli("list", "module").stdout.count("switched off") == 2
