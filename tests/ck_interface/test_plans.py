"""CK's autotuning input, read as a plan."""

import json
from pathlib import Path

import pytest

from ckrepo import CkError
from ckrepo_modules.ck.plans import read_ck_plan
from programs import write_program

KEYS = {"##choices#compiler_vars#NI": "NI", "##choices#compiler_vars#NJ": "NJ", "##choices#env#T": "threads"}


def written(*groups, **keys):
    document = {"choices_order": [names for names, _ in groups], "choices_selection": [one for _, one in groups]}
    Path("explore.json").write_text(json.dumps({"iterations": -1} | document | keys), encoding="utf-8-sig")
    return Path("explore.json")


def rows(*groups, **keys):
    return [tuple(case.values()) for case in read_ck_plan(written(*groups, **keys), KEYS, 100)["cases"]]


def test_loops_nest_with_the_last_group_fastest():
    sizes, threads = {"start": 1, "stop": 2}, (["##env#T"], {"type": "loop", "choice": ["a", "b"]})
    assert rows((["##compiler_vars#N*"], {"type": "loop"} | sizes)) == [(1, 1), (1, 2), (2, 1), (2, 2)]
    together = ["##compiler_vars#N*"], {"type": "parallel-loop"} | sizes
    assert rows(threads, together) == [("a", 1, 1), ("a", 2, 2), ("b", 1, 1), ("b", 2, 2)]
    assert rows(threads, together, iterations="3") == [("a", 1, 1), ("a", 2, 2), ("b", 1, 1)]
    assert rows(threads, (["n"], {"type": "loop-with-next"} | sizes)) == [("a", 1), ("b", 2)]
    assert rows((["n"], {"type": "loop", "start": 0.1, "stop": 0.3, "step": 0.1})) == [(0.1,), (0.2,), (0.3,)]


def test_draws_hold_outer_groups_still_and_follow_the_seed():
    outer, wide = (["##env#T"], {"type": "loop", "choice": ["a", "b"]}), {"start": 1, "stop": 90}
    drawn = rows(outer, (["##compiler_vars#N*"], {"type": "parallel-random", "iterations": 2} | wide))
    assert [row[0] for row in drawn] == list("aabb") and all(row[1] == row[2] for row in drawn)
    assert (
        rows((["n"], wide), iterations=5)
        == rows((["n"], wide), iterations=5)
        != rows((["n"], wide), iterations=5, seed=1)
    )
    along = rows(outer, (["n"], wide | {"type": "random-with-next"}))
    assert [row[0] for row in along] == ["a", "b"]
    assert rows((["n"], wide | {"omit_probability": "1.0"}), iterations=2) == [(), ()]


def test_the_pipeline_names_the_dataset_and_the_passes():
    update = {"dataset_uoa": "images", "dataset_file": "a.pgm", "repeat": 3, "flags": "-O1", "env": {"T": 2}}
    plan = read_ck_plan(written((["n"], {"type": "loop", "choice": [1]}), pipeline_update=update), KEYS, 100)
    assert plan["dataset"] == ["images"]
    assert plan["cases"] == [{"dataset_file": "a.pgm", "env.CT_REPEAT_MAIN": 3, "flags": "-O1", "threads": 2, "n": 1}]


@pytest.mark.parametrize(
    ("group", "reason"),
    [
        ((["n"], {"choice": [1]}), "more than 100 points"),
        ((["n"], {"type": "loop"}), "give n a 'choice'"),
        ((["n"], {"type": "spiral"}), "spiral"),
        ((["n"], {"start": 1, "stop": 2, "step": 0}), "steps of 0"),
        ((["##x*"], {}), "matches none"),
        ((["##compiler_flags#*"], {}), "--compiler-flags"),
    ],
)
def test_what_is_no_plan_is_refused(group, reason):
    with pytest.raises(CkError, match=reason):
        rows(group)


def test_run_measures_the_points(ck):
    variant = {"tune": {"flags": ["-O3", "-O2"]}, "command": ["true", "{n}"]}
    path = write_program("p", {"params": {"n": 1, "M": 1}, "variants": {"a": variant, "b": variant}})
    groups = (
        (["##compiler_flags#base_opt"], {"type": "loop"}),
        (["##choices#run_cmd_key_n"], {"type": "loop", "choice": ["64"]}),
    )
    update = {"cpu_freq": "max", "compiler_vars": {"M": 5}, "cmd_key": "b"}
    points = ck("run", path=path, plan=written(*groups, pipeline_update=update, repetitions=2))["points"]
    assert [point["params"] for point in points] == [{"n": 64, "M": 5, "flags": level} for level in ("-O3", "-O2")]
    assert {(point["variant"], len(point["samples"]["time_ms"])) for point in points} == {("b", 2)}
    assert "--plan" in ck("run", path=path, choices_order=[], expect=1)["error"]
