"""A result depends on its variant's revision, which leaves out what cannot change it."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from ckrepo_modules.experiment import order
from programs import copy_program, edit, simulated, statuses, write_program
from work_trees import init_and_commit

pytestmark = pytest.mark.usefixtures("gpu")
SHARED = {"derived": {"base": 100, "step": "base // 10", "spare": 1}}


def program():
    variants = {"v": {"time": "base + abs(V - 3) * step", "tune": {"V": [1, 2, 3]}}, "other": {"time": 999}}
    return simulated(variants=variants, program=SHARED)


def reused(ck, path):
    points = ck("run", path=path, variant="v", V="all", record="e", repetitions=1)["points"]
    return [bool(point.get("reused")) for point in points]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("params:", "# a comment\ndescription: words\nparams:"),
        ("params:", "plans: {big: {params: {n: 9}}}\nparams:"),
        ("  other:", "  third: {runner: simulated, time: 5000}\n  other:"),
        ("time: 999", "time: 998"),
        ("spare: 1", "spare: 2"),
        ("arrays:", "arrays:\n  unused: {shape: [3]}"),
        ("  v:\n", "  v:\n    note: hello\n    constraints: [V < 9]\n    defaults: {V: 1}\n"),
    ],
)
def test_an_edit_that_cannot_change_a_result_keeps_points_and_tuning(ck, old, new):
    path = program()
    reused(ck, path)
    edit(path / "program.yaml", old, new)
    assert ck("choose", path=path)["configuration"] == {"V": 3}
    assert reused(ck, path) == [True] * 3


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("program.yaml", "* step", "* step * 1"),
        ("program.yaml", "base: 100", "base: 101"),
        ("program.yaml", "base // 10", "base // 5"),
        ("program.yaml", "- 16", "- 32"),
        ("program.yaml", "params:", "tolerance: {rtol: 0.1}\nparams:"),
        ("program.yaml", "flops: 1", "flops: 2"),
        ("reference.py", "2 * x", "x + x"),
    ],
)
def test_an_edit_that_can_change_a_result_drops_them(ck, file, old, new):
    path = program()
    reused(ck, path)
    edit(path / file, old, new)
    chosen = ck("choose", path=path)
    assert not chosen["tuned"] and "its source has changed" in chosen["notes"][0]
    assert reused(ck, path) == [False] * 3


@pytest.mark.parametrize("signature", ["x, spare", "x, **others"])
def test_a_derived_value_that_python_code_takes_counts(ck, signature):
    path = program()
    edit(path / "reference.py", "(x)", f"({signature})")
    reused(ck, path)
    edit(path / "program.yaml", "spare: 1", "spare: 2")
    assert reused(ck, path) == [False] * 3


def test_a_new_value_measures_only_the_new_configurations(ck):
    path = program()
    reused(ck, path)
    edit(path / "program.yaml", "      - 1\n", "      - 7\n      - 1\n")
    assert ck("choose", path=path, n=8)["configuration"] == {"V": 3}
    assert reused(ck, path) == [False, True, True, True]
    assert len(ck("best", "experiment:e", top=9)["rows"]) == 4


def test_a_changed_constraint_skips_or_measures_what_it_now_decides(ck):
    path = simulated(tune={"V": [1, 2, 3]}, constraints=["V != 2"])
    assert statuses(ck("run", path=path, V="all", record="e", repetitions=1)) == ["ok", "skipped", "ok"]
    edit(path / "program.yaml", "V != 2", "V != 3")
    assert statuses(ck("run", path=path, V="all", record="e", repetitions=1)) == ["ok", "ok", "skipped"]


def test_a_clock_that_ran_ahead_keeps_neither_an_old_revision_nor_an_old_choice(ck, monkeypatch):
    class Ahead(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) + timedelta(hours=1)

    path = program()
    with monkeypatch.context() as patch:
        patch.setattr(order, "datetime", Ahead)
        reused(ck, path)
    ck("run", path=path, V="all", record="e", repetitions=1, objective="time_ms", maximize=True)
    assert ck("choose", path=path)["configuration"] == {"V": 1}
    edit(path / "program.yaml", "base: 100", "base: 200")
    reused(ck, path)
    assert [row["time_ms"] for row in ck("best", "experiment:e")["rows"]] == [200]
    edit(path / "program.yaml", "base: 200", "base: 100")
    assert reused(ck, path) == [False, True, True]
    assert [row["time_ms"] for row in ck("best", "experiment:e", minimize=True)["rows"]] == [100]


def test_a_point_has_its_commit_and_says_whether_the_tree_was_dirty(ck):
    def state(**keys):
        ck("run", path=path, record="e", repetitions=1, again=True, **keys)
        row = ck("table", "experiment:e")["rows"][-1]
        return row.get("commit"), row.get("dirty")

    path = program()
    assert state() == (None, None)
    init_and_commit(".", ".")
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert state() == (head, False)
    edit(path / "program.yaml", "params:", "# x\nparams:")
    assert state() == (head, True)
    sides = ck("run", path=path, against="git:HEAD", record="e", repetitions=2)["points"]
    assert [point["provenance"]["git"] for point in sides] == [
        {"commit": head, "dirty": dirty} for dirty in (True, False)
    ]
    subprocess.run(["git", "checkout", "-q", "."], check=True)
    path = shutil.copytree(path, "untracked")
    assert state() == (head, True)


def test_a_point_has_its_compilers_version(ck):
    version = subprocess.check_output(["cc", "-dumpversion"], text=True).strip()
    built = {"build": ["cc", "main.c"], "command": ["./a.out"]}
    path = write_program("c", {"variants": {"v": built}}, main_c="int main() { return 0; }")
    assert version in ck("run", path=path, repetitions=1)["points"][0]["provenance"]["compiler"]
    kernel, function = ck("run", path=copy_program("double"), variant="all", repetitions=1)["points"]
    assert kernel["provenance"]["device"]["driver"] in kernel["provenance"]["compiler"]
    assert function["provenance"]["compiler"].startswith("Python 3.")
