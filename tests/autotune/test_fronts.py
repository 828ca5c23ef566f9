"""The search for a Pareto front, and objectives with a limit, on the simulated GPU."""

import csv
import json
import random
from pathlib import Path

import pytest

from ckrepo_modules.common.front import front_of
from programs import simulated, tunables

pytestmark = pytest.mark.usefixtures("gpu")
# X trades time for energy, and Y and Z only waste both.
WASTE = "(1 + abs(Y - 3) / 4 + abs(Z - 5) / 5)"
TRADE = {"time": f"X * {WASTE}", "reports": {"energy_j": f"12 / X * {WASTE}"}}
SMALL = TRADE | {"tune": {"X": [2, 1, 3, 4], "Y": [1, 3], "Z": [5]}}
BOTH = "time_ms,energy_j"


def test_the_front_is_found_in_a_tenth_of_the_space(ck):
    path = simulated(**TRADE, tune={"X": [1, 2, 3, 4], "Y": list(range(1, 11)), "Z": list(range(1, 11))})
    result = ck("autotune", path=path, pareto=BOTH, evaluations=40)
    assert list(map(tunables, result["front"])) == [{"X": x, "Y": 3, "Z": 5} for x in (1, 2, 3, 4)]
    assert not any(point["provenance"].get("quick") for point in result["front"])
    assert ck("choose", path=path)["configuration"]["X"] == 1


def test_a_limit_picks_from_the_front_and_measures_nothing(ck, gpu, capsys):
    path, limit = simulated(**SMALL), "time_ms if energy_j < 5"
    ck("autotune", path=path, pareto=BOTH, out="con")
    assert "the front has 4 configurations" in capsys.readouterr().out
    gpu.launches.clear()
    assert ck("choose", path=path, objective=limit)["configuration"] == {"X": 3, "Y": 3, "Z": 5}
    assert ck("choose", path=path, objective="energy_j if time_ms <= 2", n=9)["configuration"]["X"] == 2
    assert ck("best", "experiment:made", objective=limit)["rows"][0]["X"] == 3
    assert "has energy_j < 1;" in ck("choose", path=path, objective="time_ms if energy_j < 1", expect=1)["error"]
    assert len(ck("autotune", "experiment:made", pareto=BOTH)["front"]) == 4
    assert len(ck("autotune", path=path, pareto=BOTH)["front"]) == 4
    assert gpu.launches == []


def test_a_search_for_an_objective_with_a_limit(ck):
    path = simulated(**SMALL)
    assert tunables(ck("autotune", path=path, objective="time_ms if energy_j < 5")["best"])["X"] == 3
    assert "chosen by time_ms if energy_j < 5," in ck("choose", path=path)["source"] + ","
    assert "energy_j < 1" in ck("autotune", path=path, objective="time_ms if energy_j < 1", expect=4)["error"]


def test_a_wrong_result_is_not_on_the_front_and_directions_count(ck):
    keys = {"time": "X", "reports": {"score": "X", "peak_mb": "X % 2"}, "fault": "'wrong' if X == 2 else ''"}
    path = simulated(**keys, tune={"X": [1, 2, 3, 4]})
    assert "needs a direction" in ck("autotune", path=path, pareto="time_ms,score", expect=1)["error"]
    for pareto, flags, front in [
        ("time_ms,score", {"maximize": True}, [1, 3, 4]),
        ("time_ms,score,peak_mb", {"minimize": True}, [1, 4]),
    ]:
        assert [point["params"]["X"] for point in ck("autotune", path=path, pareto=pareto, **flags)["front"]] == front


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"pareto": "time_ms"}, "two or three"),
        ({"pareto": "time_ms,time_ms"}, "two or three"),
        ({"pareto": "time_ms,enrgy_j"}, "did you mean 'energy_j'"),
        ({"pareto": BOTH, "keep": 2}, "one problem at a time"),
    ],
)
def test_bad_fronts_are_refused(ck, keys, error):
    assert error in ck("autotune", path=simulated(**SMALL), expect=1, **keys)["error"]


@pytest.mark.parametrize("count", [2, 3])
def test_the_front_is_all_that_nothing_beats(count):
    rng = random.Random(count)
    for _ in range(50):
        costs = list({tuple(rng.randrange(6) for _ in range(count)) for _ in range(20)})
        beaten = {one for one in costs for other in costs if other != one and min(map(int.__sub__, one, other)) >= 0}
        assert front_of({one: one for one in costs}) == sorted(set(costs) - beaten)


def test_a_front_and_a_map_are_what_their_searches_draw(ck):
    def drawn(name):
        kind = ck("plot", f"experiment:{name}", data=True)["kind"]
        return kind, list(csv.DictReader(Path(f"{name}.csv").read_text().splitlines()))

    ck("autotune", path=simulated(**SMALL), pareto=BOTH, record="front")
    kind, rows = drawn("front")
    assert (kind, [row["Y"] for row in rows if row["front"] == "True"]) == ("pareto", ["3"] * 4)
    params = {"params": {"n": 4, "m": {"like": "n"}}}
    path = simulated(time="1 + abs(X - (2 if m > n else 1))", tune={"X": [1, 2, 3]}, program=params)
    ck("autotune", path=path, n=[10, 100], m=[5, 50], keep=2, record="map")
    kind, rows = drawn("map")
    assert (kind, [(row["n"], row["m"]) for row in rows if row["X"] == "2"]) == ("winners", [("10", "50")])


@pytest.mark.parametrize("ending", ["", " else None"])
def test_a_limit_is_stored_and_shown_as_it_was_typed(ck, ending):
    limit = "time_ms if energy_j < 5"
    assert ck("autotune", path=simulated(**SMALL), objective=limit + ending)["objective"] == limit
    assert json.loads(ck("export", "experiment:made", format="json")["text"])["best"][0]["objective"] == limit
    assert f"not {limit};" in ck("compare", "experiment:made", baseline="made", settle=True, expect=1)["error"]


def test_a_limit_may_stand_in_brackets(ck):
    assert tunables(ck("autotune", path=simulated(**SMALL), objective="time_ms if(energy_j<5)")["best"])["X"] == 3


def test_a_function_is_not_exported_for_an_objective_that_nothing_was_chosen_by(ck):
    path, limit = simulated(**SMALL), "time_ms if energy_j < 5"
    ck("autotune", path=path)
    error = ck("export", "experiment:made", format="python", objective=limit, expect=1)["error"]
    assert f"were made for time_ms; run `autotune --objective='{limit}'`" in error
    ck("autotune", path=path, objective=limit)
    assert '"X": 3' in ck("export", "experiment:made", format="python", objective=limit)["text"].replace("'", '"')


def test_a_front_within_a_limit(ck, capsys):
    front = ck("autotune", path=simulated(**SMALL), pareto="time_ms if energy_j < 5,energy_j", out="con")["front"]
    assert [point["params"]["X"] for point in front] == [3, 4]
    assert "else None" not in capsys.readouterr().out


def test_a_default_that_nothing_holds_to_the_limit_is_pointed_out(ck):
    (note,) = ck("choose", path=simulated(**SMALL), objective="time_ms if energy_j < 5")["notes"]
    assert "may not have energy_j < 5" in note


def test_of_equal_results_every_view_of_the_front_has_the_one_that_the_search_named(ck):
    path = simulated(time="X", reports={"energy_j": "12 / X"}, tune={"X": [1, 2, 3], "Y": [1, 2, 3]})
    front = {point["point"] for point in ck("autotune", path=path, pareto=BOTH)["front"]}
    ck("plot", "experiment:made", data=True)
    rows = csv.DictReader(Path("made.csv").read_text().splitlines())
    assert {row["point"] for row in rows if row["front"] == "True"} == front
    assert {point["point"] for point in ck("autotune", "experiment:made", pareto=BOTH)["front"]} == front


def test_the_plot_of_a_front_marks_the_best_within_a_limit(ck):
    ck("autotune", path=simulated(**SMALL), pareto=BOTH)
    axes = ck("plot", "experiment:made", objective="time_ms if energy_j < 5")["figure"].axes[0]
    assert [line.get_xydata().tolist() for line in axes.lines if line.get_marker() == "*"] == [[[4, 3]]]
    assert "loosen the limit" in ck("plot", "experiment:made", objective="time_ms if energy_j < 1", expect=1)["error"]


def test_a_size_at_which_nothing_met_the_limit_does_not_get_the_winner_of_another(ck):
    path, limit = simulated(time="X", reports={"error": "n / X"}, tune={"X": [1, 2]}), "time_ms if error < 90"
    ck("autotune", path=path, n=[10, 1000], objective=limit, expect=4)
    assert "has error < 90;" in ck("choose", path=path, n=1000, objective=limit, expect=1)["error"]
    assert not ck("choose", path=path, n=1000)["tuned"]
