"""`run` as a pull request's gate: several programs, one table, and a base that may be broken."""

from pathlib import Path

import pytest

from ckrepo_modules.verdict.judge import headline
from programs import edit, statuses, times, write_program
from work_trees import git, init_and_commit

pytestmark = pytest.mark.usefixtures("forked_workers")

SIDE_BY_SIDE = {"against": "git:HEAD", "repetitions": 8, "processes": 1}


def add(ck, name, script="echo 10", tags=None, **params):
    variant = {"command": ["sh", "v.sh"], "metrics": {"time_ms": r"(\d+)"}}
    path = ck("add", f"program:{name}", tags=tags)["path"]
    return write_program(path, {"params": params, "variants": {"v": variant}}, v_sh=script)


def test_programs_are_chosen_by_list_wildcard_or_tags_and_one_failure_stops_no_other(ck):
    add(ck, "my-b", tags="ci", n=1)
    add(ck, "my-a", "exit 1", tags="ci")
    edit(add(ck, "my-c") / "program.yaml", "variants", "varients")
    result = ck("run", "program:my-c,my-b,my-a", n=5, repetitions=1, record="e", expect=4)
    assert [(one["program"], one["params"]) for one in result["points"]] == [("my-b", {"n": 5}), ("my-a", {})]
    assert "varients" in result["errors"]["my-c"]
    assert statuses(ck("run", program_tags="ci", repetitions=1, expect=4)) == ["crashed", "ok"]
    assert ck("run", "program:my-?", repetitions=1, expect=4)["programs"] == ["my-a", "my-b", "my-c"]
    assert "none of these programs" in ck("run", program_tags="ci", m=5, expect=1)["error"]


def test_a_program_takes_among_several_all_that_it_takes_alone(ck):
    add(ck, "my-script", "echo $MS")
    built = {"build": ["cc", "-o", "v", "v.c"], "command": ["./v"], "metrics": {"time_ms": r"(\d+)"}}
    code = '#include <stdio.h>\nint main(void) { printf("%d", MS); }'
    write_program(ck("add", "program:my-built")["path"], {"variants": {"v": built}}, v_c=code)
    keys = {"flags": "-DMS=7", "env.MS": 3, "rows": 50}
    *own, spmv = ck("run", "program:my-built,my-script,spmv", repetitions=1, **keys)["points"]
    assert ([point["metrics"]["time_ms"] for point in own], spmv["params"]["rows"]) == ([7, 3], 50)


def test_several_programs_give_one_table_that_can_be_compared_again(ck, cli):
    paths = [add(ck, "my-a"), add(ck, "my-b")]
    init_and_commit(paths[0].parent, ".")
    edit(paths[1] / "v.sh", "10", "20")
    rows = ck("run", "program:my-*", **SIDE_BY_SIDE, file="ratios.svg", record="e", expect=3)["rows"]
    assert [(row["case"], row["verdict"]) for row in rows] == [("my-a v", "same"), ("my-b v", "slower")]
    assert "my-b v" in Path("ratios.svg").read_text()
    assert ck("compare", "experiment:e", expect=3)["rows"] == rows
    assert ck("compare", "experiment:e", threshold="150%")["counts"] == {"same": 2}
    flags = [f"--{key}={value}" for key, value in SIDE_BY_SIDE.items()]
    assert cli("run", "program:my-*", *flags, "--format=markdown", expect=3).stdout.startswith("**1 slower, 1 same")


def test_a_change_that_mends_or_adds_a_program_passes(ck):
    failing, unreadable = add(ck, "my-a", "exit 1"), add(ck, "my-b")
    edit(unreadable / "program.yaml", "variants", "varients")
    init_and_commit(failing.parent, ".")
    assert [headline(row) for row in ck("run", "program:my-*", **SIDE_BY_SIDE, expect=4)["rows"]] == [
        "unmatched",
        "failed",
    ]
    edit(failing / "v.sh", "exit 1", "echo 10")
    edit(unreadable / "program.yaml", "varients", "variants")
    added = add(ck, "my-c")
    assert "does not track" in ck("run", "program:my-c", **SIDE_BY_SIDE, expect=1)["error"]
    git(added, "add", ".")
    comparison = ck("run", "program:my-*", **SIDE_BY_SIDE)["comparison"]
    assert comparison["counts"] == {"unmatched": 3}
    assert comparison["notes"][-1].startswith("for my-c, nothing is compared")


def test_a_renamed_program_is_compared_with_its_old_self(ck):
    paths = [add(ck, name, f"{f'# {name}' * 40}\necho 10") for name in ("my-a", "my-b")]
    edit(paths[1] / "v.sh", "10", "5")
    init_and_commit(paths[0].parent, ".")
    ck("ren", "program:my-a", new_data_uoa="my-y")
    ck("ren", "program:my-b", new_data_uoa="my-x")
    edit(paths[0].with_name("my-y") / "v.sh", "10", "20")
    for name in ("README.md", "LICENSE", "notes.txt"):
        (paths[0].with_name("my-y") / name).write_text(name * 200)
    git(paths[0].parent, "add", ".")
    comparison = ck("run", "program:my-*", **SIDE_BY_SIDE, expect=3)["comparison"]
    assert [(row["case"], round(row["ratio"], 6)) for row in comparison["rows"]] == [("my-x v", 1), ("my-y v", 2)]
    assert "for my-y, my-y@HEAD is my-a, which git sees as renamed" in comparison["notes"]


def test_a_program_that_takes_the_place_of_an_unrelated_one_is_new(ck):
    old = add(ck, "my-a")
    init_and_commit(old.parent, ".")
    ck("rm", "program:my-a", force=True)
    add(ck, "my-b", "# its description is the same\n" * 10 + "echo 20")
    git(old.parent, "add", ".")
    assert ck("run", "program:my-*", **SIDE_BY_SIDE)["comparison"]["counts"] == {"unmatched": 1}


def test_the_record_of_a_change_that_mends_its_base_passes_again(ck):
    failing = add(ck, "mine", "exit 1")
    init_and_commit(failing.parent, ".")
    edit(failing / "v.sh", "exit 1", "echo 10")
    counts = ck("run", "program:mine", **SIDE_BY_SIDE, record="gate")["comparison"]["counts"]
    assert ck("compare", "experiment:gate")["counts"] == counts == {"unmatched": 1}


def test_compare_settles_by_measuring_only_when_asked(ck):
    log = Path("log").absolute()
    path = add(ck, "mine", f"echo >> {log}; echo 100")
    ck("run", "program:mine", repetitions=6, record="old")
    edit(path / "v.sh", "100", "110")
    ck("run", "program:mine", repetitions=6, record="new")
    edit(path / "v.sh", "110", "1")
    log.unlink()
    offered = ck("compare", "experiment:new", baseline="old")
    assert (offered["counts"], "--settle" in offered["notes"][-1], log.exists()) == ({"inconclusive": 1}, True, False)
    (row,) = ck("compare", "experiment:new", baseline="old", settle=True, expect=3)["rows"]
    assert (row["old"], row["new"], row["method"]) == (100, 110, "paired processes")


@pytest.mark.parametrize("lost", ["environment", "outside files"])
def test_compare_does_not_settle_sides_whose_difference_it_cannot_put_back(ck, monkeypatch, lost):
    file = Path("factor").absolute()
    add(ck, "mine", f"echo $(( OMP_NUM_THREADS * $(cat {file}) ))")
    file.write_text("100")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    ck("run", "program:mine", repetitions=2, record="old")
    monkeypatch.setenv("OMP_NUM_THREADS", "2") if lost == "environment" else file.write_text("200")
    ck("run", "program:mine", repetitions=2, record="new")
    result = ck("compare", "experiment:new", baseline="old", settle=True)
    assert [(row["old"], row["new"], row["verdict"]) for row in result["rows"]] == [(100, 200, "inconclusive")]
    assert f"could not be settled: the sides may differ in {lost}," in result["notes"][-1]
    (difference,) = ck("replay", "experiment:old", as_recorded=True, repetitions=2)["differences"]
    assert lost.split()[0] in difference
    assert ck("replay", "experiment:new", as_recorded=True, repetitions=2)["differences"] == []


def test_compare_settles_sides_that_shared_an_environment_which_has_changed_since(ck, monkeypatch):
    path = add(ck, "mine", "echo 100")
    ck("run", "program:mine", repetitions=2, record="old")
    edit(path / "v.sh", "100", "110")
    ck("run", "program:mine", repetitions=2, record="new")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert ck("compare", "experiment:new", baseline="old", settle=True, expect=3)["counts"] == {"slower": 1}


def test_a_dataset_goes_to_the_programs_that_read_one_by_its_tags(ck):
    for name, text in (("first", "5"), ("second", "9")):
        Path(name).write_text(text)
        ck("import", f"dataset:{name}", file=name, plain=True, tags="time")
    add(ck, "my-a")
    variant = {"dataset_tags": ["time"], "command": ["cat", "{dataset.file}"], "metrics": {"time_ms": r"(\d+)"}}
    write_program(ck("add", "program:my-b")["path"], {"variants": {"w": variant}})
    assert times(ck("run", "program:my-*", dataset_uoa="second", repetitions=1)) == [10, 9]
    (point,) = ck("run", "program:my-*", cmd_key="w", dataset="second", repetitions=1, record="e")["points"]
    assert times(ck("run", "program:my-b", against=f"point:{point['point']}", repetitions=1)) == [9, 9]
