"""What a search measures and in which order, on the simulated GPU."""

import pytest

from programs import simulated, t1_file, tunables

pytestmark = pytest.mark.usefixtures("gpu")
BOWL = {"time": "1 + (X - n) ** 2 + (Y - 2) ** 2", "tune": {"X": [1, 2, 3, 4, 5, 6], "Y": [1, 2, 3]}}


def test_every_point_is_recorded_in_order_and_quick_trials_are_marked(ck):
    result = ck("autotune", path=simulated(**BOWL))
    assert tunables(result["best"]) == {"X": 4, "Y": 2}
    table = ck("table", "experiment:made")
    assert [row["point"] for row in table["rows"][:18]] == [point["point"] for point in result["points"]]
    assert [row["quick"] for row in table["rows"]] == [True] * 18 + [False] * len(result["finalists"])
    assert "quick" in table["shown"]
    assert ck("export", "experiment:made", format="c-header", where="X == 6")["text"].count("a quick trial") == 1


def test_the_objective_gflops_gives_the_same_best_as_time(ck):
    assert tunables(ck("autotune", path=simulated(**BOWL), objective="gflops")["best"]) == {"X": 4, "Y": 2}


def test_a_far_slower_configuration_gets_one_launch(ck, gpu):
    result = ck("autotune", path=simulated(time="X", tune={"X": [1, 1000]}))
    assert gpu.launches.count({"X": 1000}) == 1
    assert result["points"][1]["samples"]["time_ms"] == [1000]


def test_the_leaders_take_turns_and_a_lucky_one_loses(ck, gpu):
    path = simulated(time="100 if X == 1 else 90 if launch <= 8 else 110", tune={"X": [2, 1]})
    result = ck("autotune", path=path)
    assert [point["metrics"]["time_ms"] for point in result["points"]] == [90, 100]
    assert tunables(result["best"]) == {"X": 1} == ck("choose", path=path)["configuration"]
    assert "".join(str(launch["X"]) for launch in gpu.launches).count("12") > 1


def test_a_leader_that_fails_its_final_makes_way(ck):
    path = simulated(time="100 * X", fault="'crash' if X == 1 and launch > 9 else ''", tune={"X": [1, 50]})
    result = ck("autotune", path=path)
    assert [point["status"] for point in (*result["points"], *result["finalists"])] == ["ok", "ok", "ok", "crashed"]
    assert tunables(result["best"]) == {"X": 50} == ck("choose", path=path)["configuration"]


def test_each_variant_starts_from_its_own_default(ck):
    path = simulated(**BOWL, variants={"v": {}, "w": {"defaults": {"X": "n", "Y": 2}}})
    points = ck("autotune", path=path, evaluations=3)["points"]
    assert tunables(next(point for point in points if point["variant"] == "w")) == {"X": 4, "Y": 2}


def test_evaluations_count_the_points_already_recorded(ck):
    def reused(**keys):
        return [bool(point.get("reused")) for point in ck("autotune", path=simulated(**BOWL), **keys)["points"]]

    assert reused(evaluations=5) == [False] * 5
    assert reused(evaluations=7) == [True] * 5 + [False] * 2
    assert reused(evaluations=3, again=True) == [False] * 3


def test_a_search_with_nothing_new_measures_nothing(ck, gpu):
    first = ck("autotune", path=simulated(**BOWL))
    gpu.launches.clear()
    assert ck("autotune", path=simulated(**BOWL))["best"]["point"] == first["best"]["point"]
    assert gpu.launches == []


def test_other_sizes_guide_the_search_unless_told_not_to(ck):
    path = simulated(**BOWL | {"time": "n + (X - 5) ** 2 + (Y - 2) ** 2"})
    first, second = ck("autotune", path=path, n="4,8")["searches"]
    assert (first["warm_start"], len(second["warm_start"])) == ([], 1)
    assert tunables(ck("autotune", path=path, n=16, evaluations=2, record="other")["best"]) == {"X": 5, "Y": 2}
    assert ck("autotune", path=path, n=32, evaluations=2, warm_start="none")["warm_start"] == []


def test_a_t1_file_narrows_the_space(ck):
    file = t1_file({"X": "[2, 3, 9]", "most": "[5]", "n": "[3]"}, "X + Y <= most")
    result = ck("autotune", path=simulated(**BOWL), space=file)
    assert (result["space_size"], result["best"]["params"]) == (5, {"n": 3, "X": 3, "Y": 2})


def test_a_configuration_that_fails_only_in_the_final_counts_as_failed(ck):
    path = simulated(tune={"X": [1]}, fault="'crash' if launch > 60 else ''")
    assert ck("autotune", path=path, expect=4)["error"] == "no configuration worked: 1 crashed"
