"""A program's names never clash with ck-lite's, and a slip in a flag is explained."""

import pytest

from programs import copy_program, edit, simulated, write_program

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.usefixtures("forked_workers")]
NAMES = "threshold seed budget out status samples time_ms device dataset rng expected lambda flags target params quick"


@pytest.mark.parametrize("name", NAMES.split())
def test_a_parameter_or_tunable_may_have_any_name(ck, name):
    path = simulated(time=f"`{name}`", program={"params": {name: 2}})
    (point,) = ck("run", path=path, record="e", repetitions=1, **{f"param.{name}": 7})["points"]
    assert (point["params"], point["metrics"]["time_ms"]) == ({name: 7}, 7)
    assert ck("replay", "experiment:e", path=path, repetitions=1)["points"][0]["params"] == {name: 7}
    path = simulated("tuned", time=f"10 - `{name}`", tune={name: [1, 2, 3]})
    assert ck("autotune", path=path, param={name: [1, 2]})["best"]["params"][name] == 2
    assert ck("autotune", path=path)["resumed"] == 2
    assert ck("choose", path=path)["configuration"] == {name: 3}
    assert f"#define {name} 3" in ck("export", "experiment:tuned", format="c-header")["text"]


def test_a_function_gets_a_parameter_in_place_of_what_ck_lite_offers(cli):
    description = {
        "params": {"rng": 3, "seed": 1},
        "check": "f.py:check",
        "variants": {"v": {"function": "f.py:check"}},
    }
    path = write_program("p", description, f_py="def check(rng, seed): return (rng, seed) == (4, 5)")
    cli("run", f"--path={path}", "--rng=4", "--param.seed=5", "--repetitions=1")
    assert "--param.seed sets the program's seed" in cli("run", f"--path={path}", "--seed=5", expect=4).stderr


@pytest.mark.parametrize(
    ("action", "keys", "words"),
    [
        ("autotune", {"against": "x"}, "--against is a flag of run"),
        ("run", {"budget": "1s"}, "--budget is a flag of autotune"),
        ("run", {"maximize": True, "minimize": True}, "not both"),
        ("run", {"objective": "tim_ms"}, "did you mean 'time_ms'"),
        ("run", {"observe": "het"}, "did you mean 'heat'"),
        ("run", {"V": 1, "param.V": 2}, "given twice"),
    ],
)
def test_a_slip_in_a_flag_is_named(ck, action, keys, words):
    assert words in ck(action, path=copy_program("double"), expect=1, **keys)["error"]


def test_a_key_in_the_wrong_section_is_named(ck):
    path = copy_program("double")
    edit(path / "program.yaml", "kernel: twice", "options: [-w], kernel: twice")
    assert "launch[0]: unknown key 'options'; indent it one level less" in ck("run", path=path, expect=1)["error"]


def test_all_variants_of_which_none_can_run_here_say_why(ck):
    keys = {"path": simulated(requires="device.type == 'cpu'"), "variant": "all"}
    assert "it requires device.type" in ck("choose", **keys, expect=1)["error"]
    assert [point["status"] for point in ck("run", **keys)["points"]] == ["skipped"]
