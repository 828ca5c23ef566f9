"""When `ck_lite.choose` looks again."""

import shutil

import pytest

import ck_lite
from programs import edit, simulated

pytestmark = pytest.mark.usefixtures("gpu")
VALLEY = {"time": "100 + abs(V - 3) * 10", "tune": {"V": [1, 2, 3]}}


def chosen(path):
    return ck_lite.choose(path, n=5)["params"]["V"]


@pytest.mark.parametrize("how", ["refresh", "access", "command"])
def test_an_edit_shows_after_a_refresh_or_any_command(ck, cli, how):
    path = simulated(**VALLEY)
    assert chosen(path) == 1
    simulated(tune={"V": [2, 3]})
    assert chosen(path) == ck_lite.choose(path, n=6)["params"]["V"] == 1
    {"refresh": ck_lite.refresh, "access": lambda: ck("version"), "command": lambda: cli("version")}[how]()
    assert chosen(path) == 2


def test_new_tuning_shows_and_an_answer_is_the_callers_own(ck):
    path = simulated(**VALLEY)
    assert chosen(path) == 1
    ck("run", path=path, V="all", record="e")
    expected = ck("choose", path=path, n=5)
    spoilt = ck_lite.choose(path, n=5)
    for value in [*spoilt["choices"][0].values(), *spoilt.values(), spoilt]:
        if isinstance(value, dict | list):
            value.clear()
    assert ck_lite.choose(path, n=5) == expected and expected["params"]["V"] == 3


def test_another_directory_or_home_has_its_own_answers(ck, monkeypatch, tmp_path):
    ck("run", path=(path := simulated(**VALLEY)), V="all", record="e")
    edit(shutil.copytree(path, tmp_path / "made") / "program.yaml", "- 3\n", "- 4\n")
    assert chosen("made") == chosen(path) == 3
    monkeypatch.chdir(tmp_path)
    assert chosen("made") == 1
    monkeypatch.setenv("CK_LITE_HOME", str(tmp_path / "other"))
    assert chosen(path) == 1


@pytest.mark.parametrize("keys", [{}, {"n": [3, 9]}, {"n": None}, {"variant": "v", "n": 7}, {"param": {"n": 2}}])
def test_the_answer_is_that_of_the_action(ck, keys):
    ck("run", path=(path := simulated(**VALLEY)), V="all", record="e")
    assert ck_lite.choose(path, **keys) == ck("choose", path=path, **keys)


@pytest.mark.parametrize(
    ("program", "keys", "cause"), [(3, {}, "a directory or a dict"), ("made", {"V": 1}, "is a tunable")]
)
def test_a_mistake_is_explained(program, keys, cause):
    simulated(**VALLEY)
    with pytest.raises(ck_lite.CkError, match=cause):
        ck_lite.choose(program, **keys)
