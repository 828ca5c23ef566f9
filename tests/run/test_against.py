"""Which cases `run --against` times, and that each side runs its own code."""

import shutil
import sys
from pathlib import Path

import pytest

import ckrepo
from ckrepo_modules.verdict.judge import headline
from programs import compiled, edit, times, write_program
from work_trees import init_and_commit

pytestmark = pytest.mark.usefixtures("forked_workers")


def commit():
    init_and_commit(".", "p", "library")


def reporting(name, times):
    """A variant whose time is its tunable T, times the factor in its own file."""
    return {
        "tune": {"T": times},
        "command": ["sh", f"{name}.sh", "{T}"],
        "expect": r"\d",
        "metrics": {"time_ms": r"(\d+)"},
    }


def write(*names):
    variants = {
        "plain": reporting("plain", [50, 10]),
        "quick": reporting("quick", [2, 1]),
        "spare": reporting("spare", [90]),
    }
    scripts = {f"{name}_sh": "echo $(( $1 * 1 ))" for name in variants}
    Path("library").mkdir(exist_ok=True)
    Path("library/__init__.py").write_text("def answer(): return 1")
    return write_program("p", {"variants": {name: variants[name] for name in names}}, **scripts)


def against_head(path, **keys):
    result = ckrepo.access({"action": "run", "path": path, "against": "git:HEAD", "repetitions": 14, **keys})
    assert "rows" in result, result["error"]
    return result["return"], {row["case"]: headline(row) for row in result["rows"]}


def test_the_old_winner_and_edited_variants_are_timed_without_being_named(ck):
    path = write("plain", "quick", "spare")
    commit()
    ck("autotune", path=path, strategy="exhaustive")
    edit(path / "quick.sh", "* 1", "* 3")
    edit(path / "spare.sh", "* 1", "/ 2")
    assert against_head(path) == (3, {"plain T=10": "same", "quick T=1": "slower", "spare T=90": "faster"})


def test_a_new_variant_is_unmatched_and_a_removed_one_is_missing():
    write("plain", "quick")
    commit()
    outcomes = {"plain T=50": "same", "spare T=90": "unmatched", "quick T=2": "missing"}
    assert against_head(write("plain", "spare"), variant="all") == (4, outcomes)
    assert against_head(write("spare")) == (3, {"spare T=90 vs plain": "slower"})


def test_the_default_of_a_losing_variant_is_not_taken_for_its_best(ck):
    path = write("plain", "quick")
    edit(path / "plain.sh", "* 1", "/ 3")  # quick enough to enter the final as the yardstick
    edit(path / "program.yaml", "time_ms", "time_us")
    assert len(ck("autotune", path=path, strategy="exhaustive")["finalists"]) == 4
    assert ck("run", path=path, variant="plain", repetitions=1)["points"][0]["params"] == {"T": 10}
    assert ck("best", "experiment:p", variant="plain")["rows"][0]["T"] == 10
    assert ck("compare", "experiment:p", baseline_variant="plain")["counts"] == {"faster": 2}


def test_run_says_why_it_does_not_take_a_search(ck):
    path = write("plain", "quick")
    assert ck("run", path=path, repetitions=1)["notes"] == []
    ck("autotune", path=path, variant="quick")
    assert "quick was tuned, but never compared with plain" in ck("run", path=path, repetitions=1)["notes"][0]
    edit(path / "quick.sh", "* 1", "* 2")
    assert "quick counts as untuned, as its source has changed" in ck("run", path=path, repetitions=1)["notes"][0]


@pytest.mark.parametrize(
    "code",
    [
        "import sys\nsys.path.insert(0, __file__.rpartition('/')[0] + '/..')\nfrom library import answer",
        "from library import answer",
        "def answer():\n    import library\n    return library.answer()",
    ],
    ids=["by its own path", "by PYTHONPATH", "at each call"],
)
def test_each_revision_imports_its_own_library(ck, monkeypatch, code):
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=":")
    write()
    description = {"arrays": {"y": {"shape": [1], "output": True}}, "reference": "f.py:one"}
    description["variants"] = {"v": {"function": "f.py:answer"}}
    path = write_program("p", description, f_py=f"{code}\ndef one(): return 1")
    commit()
    assert "imports ../library; list that under 'files'" in ck("run", path=path, expect=1)["error"]
    edit(path / "program.yaml", "variants:", "files: [../library]\nvariants:")
    commit()
    edit(Path("library/__init__.py"), "1", "22")
    result = ck("run", path=path, against="git:HEAD", repetitions=2, expect=4)
    assert [point["status"] for point in result["points"]] == ["wrong_result", "ok"]


def with_library(directory, monkeypatch, files):
    """A Python command whose time is what its library, which is found by PYTHONPATH, says."""
    Path(directory, "src").mkdir(parents=True)
    Path(directory, "src/mylib.py").write_text("TIME = 20")
    monkeypatch.setenv("PYTHONPATH", str(Path(directory, "src").absolute()))
    variant = {"command": [sys.executable, "-S", "bench.py"], "metrics": {"time_ms": r"(\d+)"}}
    description = {"files": files, "variants": {"v": variant}}
    return write_program(Path(directory, "bench"), description, bench_py="import mylib\nprint(mylib.TIME)")


def test_each_revision_of_a_command_imports_its_own_listed_library(monkeypatch):
    path = with_library(".", monkeypatch, ["../src"])
    init_and_commit(".", ".")
    edit(Path("src/mylib.py"), "20", "300")
    assert against_head(path) == (3, {"v": "slower"})


def test_a_revision_that_would_run_the_work_trees_code_is_refused(ck, monkeypatch):
    path = with_library(".", monkeypatch, [])
    init_and_commit(".", ".")
    keys = {"path": path, "against": "git:HEAD", "repetitions": 1}
    assert ck("run", **keys)["rows"][0]["ratio"] == 1
    edit(Path("src/mylib.py"), "20", "300")
    assert "would use the other side's ../src/mylib.py" in ck("run", **keys, record="e", expect=1)["error"]
    assert "bench@HEAD" not in str(ck("table", "experiment:e")["rows"])


def test_a_revision_cannot_run_what_was_built_in_the_work_tree(ck):
    path = write_program("p", {"variants": {"v": {"command": [str(Path("app").absolute())]}}})
    init_and_commit(".", ".")
    shutil.copy("/bin/true", "app")
    assert "other side's ../app" in ck("run", path=path, against="git:HEAD", repetitions=1, expect=1)["error"]


def test_a_second_checkout_cannot_run_the_first_ones_code(ck, monkeypatch):
    old, new = (with_library(name, monkeypatch, []) for name in ("old", "new"))
    edit(Path("new/src/mylib.py"), "20", "300")
    assert "other side's ../src/mylib.py" in ck("run", path=new, against=str(old), repetitions=1, expect=1)["error"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_compiler_flags_reach_the_old_side_and_each_commit(ck):
    keys = {"path": compiled(), "repetitions": 1, "processes": 1}
    init_and_commit(".", "compiled")
    assert times(ck("run", against="git:HEAD", flags="-Os", **keys)) == [7, 7]
    assert times(result := ck("run", commits="HEAD", flags="-Os", record="e", **keys)) == [7]
    assert times(ck("run", against=f"point:{result['points'][0]['point']}", **keys)) == [7, 7]


def test_against_a_point_takes_the_file_of_its_dataset_and_its_variables(ck):
    Path("times").mkdir()
    for name, text in (("a", "5"), ("b", "9")):
        Path("times", name).write_text(text)
    ck("import", "dataset:times", file="times", plain=True, tags="time")
    variant = {"dataset_tags": "time", "command": ["sh", "v.sh", "{dataset.file}"], "metrics": {"time_ms": r"(\d+)"}}
    keys = {"path": write_program("p", {"variants": {"v": variant}}, v_sh="echo $(cat $1)$DIGIT"), "repetitions": 1}
    (point,) = ck("run", **keys, dataset_file="b", env={"DIGIT": 3}, record="e")["points"]
    assert times(ck("run", **keys, against=f"point:{point['point']}")) == [93, 93]
