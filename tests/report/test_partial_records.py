"""A report of an experiment whose problems do not all have the same rivals, as after a killed command."""

import random
import re
from pathlib import Path

import pytest

from programs import simulated
from recorded import point, record

BUNDLED = sorted(path.name for path in (Path(__file__).parents[2] / "entries/experiment").glob("*-h100"))


@pytest.fixture(autouse=True)
def _without_plots(monkeypatch):
    monkeypatch.setattr("ckrepo_modules.report.action.draw_pictures", lambda *_: [])


def conclusion(ck, name):
    return Path(ck("report", f"experiment:{name}")["file"]).read_text().partition('id="summary"')[0]


@pytest.mark.parametrize("seed", range(8))
def test_any_subset_of_points_has_a_row_for_each_problem_with_a_rival(ck, seed):
    source, draw = {"origin": "measured", "baseline": "lib"}, random.Random(seed).random
    kinds = [("lib", {}), ("a", {}), ("b", {"source": source | {"quick": True}}), ("c", {"status": "crashed"})]
    made = [(n, *kind) for n in range(8) for kind in kinds if draw() < 0.5]
    record("e", [point(name, n=n, **{"source": source} | keys) | {"program": "p"} for n, name, keys in made])
    names = [{name for own, name, _ in made if own == n} - {"c"} for n in range(8)]
    expected = [f"n={n}" for n in range(8) if len(names[n]) > 1]
    assert re.findall(r"<summary>(n=\d)</summary>", conclusion(ck, "e")) == (expected if len(expected) > 1 else [])


@pytest.mark.parametrize("name", [name for name in BUNDLED if not name.startswith("ceilings")])
def test_a_bundled_experiment_states_the_ratio_to_its_baseline(ck, name):
    assert re.search(r'<dd class="baseline">\s*<div><strong>[\d.,]+× as fast', text := conclusion(ck, name))
    assert f"ck_lite.kernel(&#39;program:{name.removesuffix('-h100')}&#39;" in text


def test_the_winner_of_an_imported_search_is_named_without_its_constants(ck):
    Path("f.csv").write_text("block,filter_width,time_ms\n16,15,2\n32,15,1\n")
    ck("import", "experiment:e", file="f.csv")
    assert "Best: <strong>block=32</strong>" in conclusion(ck, "e")


def test_the_rule_is_the_one_that_choose_follows(ck, gpu):
    fast, slow = ({"time": f"{pace} * n * X", "tune": {"X": [2, 1]}} for pace in (1, 2))
    path = simulated(variants={"fast": fast, "slow": slow})
    Path("shapes.csv").write_text("n\n16\n8\n")
    for variant in ("all", "slow"):
        ck("autotune", path=path, cases="shapes.csv", keep=1, variant=variant, record="e")
    assert ck("choose", path=path, n=8)["variant"] == "fast"
    assert re.findall("<li>(#.*?)</li>", conclusion(ck, "e")) == ["#1 fast X=1"]


@pytest.mark.usefixtures("gpu")
def test_rules_for_different_texts_each_speak_for_their_own_shapes(ck):
    params = {"n": 4, "mode": {"choices": ["a", "b"]}}
    path = simulated(time="1 + abs(X - (2 if mode == 'a' else 3))", tune={"X": [1, 2, 3]}, program={"params": params})
    for mode in "ab":
        ck("autotune", path=path, n=[8, 16], mode=mode, keep=1, record="e")
    assert re.findall("<li>(#.*?)</li>", conclusion(ck, "e")) == ["#1 v X=3", "#1 v X=2"]
    assert "every shape" not in conclusion(ck, "e")
    legend = ck("plot", "experiment:e", where="mode == 'a'")["figure"].findobj(lambda one: hasattr(one, "get_text"))
    assert "#1 v X=2" in [one.get_text() for one in legend]


@pytest.mark.parametrize(("objective", "is_doubted"), [("peak_mb", False), ("peak_mb * time_ms", True)])
def test_a_noisy_time_casts_doubt_only_on_what_follows_from_it(ck, objective, is_doubted):
    made = [point(name, 1, noise=0.2, count=7, seed=2) for name in "ab"]
    record("e", [one | {"metrics": one["metrics"] | {"peak_mb": size}} for size, one in enumerate(made, 1)])
    page = Path(ck("report", "experiment:e", objective=objective)["file"]).read_text()
    assert ("noisy ±" in page.partition('id="summary"')[0]) == is_doubted


def test_the_runner_up_is_the_second_best_even_as_a_quick_trial(ck):
    full, quick = ({"tunables": ["X"], "swept": ["X"], "quick": is_quick} for is_quick in (False, True))
    record("e", [point(time=x, noise=0, source=quick if x == 2 else full, X=x) for x in (1, 2, 6)])
    page = Path(ck("report", "experiment:e")["file"]).read_text()
    assert "a X=2, 2 ms (quick trial)" in page.partition('<dd class="runner-up">')[2].partition("</dd>")[0]
    assert "What matters" not in page  # one tunable explains all
