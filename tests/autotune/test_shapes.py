"""Many shapes tuned together, and the rule that picks among their winners, on the simulated GPU."""

from pathlib import Path

import numpy as np
import pytest

from ckrepo_modules.autotune.workload.fit import Defaults, Workload
from ckrepo_modules.autotune.workload.keep import most_useful
from programs import simulated

pytestmark = pytest.mark.usefixtures("gpu")
# The best X is n / 100, and each factor of two away from that costs more.
BY_SIZE = {"time": "1 + log2(100 * X / n) ** 2 / 10 + Y", "tune": {"X": [1, 2, 4, 8, 16], "Y": [0, 1]}}
SIZES = [100, 200, 400, 800, 1600]


def cases(text):
    Path("shapes.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "shapes.csv"


def chosen(ck, path, sizes, name="X", **keys):
    return [one["configuration"][name] for one in ck("choose", path=path, n=sizes, **keys)["choices"]]


def test_every_winner_meets_every_shape_and_run_follows_the_rule(ck):
    path = simulated(**BY_SIZE)
    result = ck("autotune", path=path, n=SIZES, keep=2, evaluations=5)
    winners = {str(one["best"]["params"] | {"n": 0}) for one in result["searches"]}
    for n in SIZES:
        assert winners <= {str(one["params"] | {"n": 0}) for one in result["points"] if one["params"]["n"] == n}
    small, large = sorted(one["tunables"]["X"] for one in result["rule"]["configurations"])
    assert chosen(ck, path, [7, 100, 1600, 10**6]) == [small, small, large, large]
    run = ck("run", path=path, n=3000)
    assert run["points"][0]["params"]["X"] == large
    assert "the rule for 5 shapes" in run["tuned_from"][0]


def test_one_configuration_is_the_most_robust_and_weights_move_it(ck):
    path = simulated(**BY_SIZE)
    rule = ck("autotune", path=path, cases=cases("n\n100\n1600\n"), keep=1)["rule"]
    assert chosen(ck, path, [100, 1600]) == [4, 4]  # which wins nowhere
    assert [shape["loss"] for shape in rule["shapes"]] == pytest.approx([0.4, 0.4])
    assert (rule["mean_loss"], rule["worst_loss"]) == pytest.approx((0.8, 1.6))  # each end is left with the other's
    ck("autotune", path=path, cases=cases("n,weight\n100,1\n1600,60\n1600,40\n"), keep=1)
    assert chosen(ck, path, [100, 1600]) == [16, 16]


def test_with_no_limit_each_shape_keeps_its_best_and_another_limit_measures_nothing(ck, gpu):
    plans = {"all": {"cases": [{"n": n, "weight": 2} for n in SIZES]}}
    path = simulated(**BY_SIZE, program={"plans": plans})
    ck("autotune", path=path, plan="all")
    assert chosen(ck, path, [*SIZES, 110, 1500]) == [1, 2, 4, 8, 16, 1, 16]
    gpu.launches.clear()
    ck("autotune", path=path, plan="all", keep=1)
    assert (gpu.launches, chosen(ck, path, SIZES)) == ([], [4] * 5)
    assert len(ck("run", path=path, plan="all")["points"]) == 5


def test_later_shapes_of_a_large_space_cost_little(ck):
    tune = {name: [1, 2, 3, 4, 5] for name in "XYZ"}
    path = simulated(time="1 + (X - 4) ** 2 + (Y - 2) ** 2 + (Z - (3 if n < 500 else 4)) ** 2", tune=tune)
    searches = ck("autotune", path=path, n=SIZES, keep=2)["searches"]
    assert [one["value"] for one in searches] == [1] * 5
    assert sum(sum(one["statuses"].values()) for one in searches) < 5 * 125 / 3


def test_a_budget_that_runs_out_still_lets_every_shape_meet_the_winners(ck):
    result = ck("autotune", path=simulated(**BY_SIZE), n=SIZES, keep=2, budget=1e-3)
    assert [one["searched"] for one in result["searches"]].count(True) == 1
    assert all(one["best"] and not one["best"]["provenance"].get("quick") for one in result["searches"])
    assert len(result["rule"]["shapes"]) == 5


def test_a_later_search_of_one_size_holds_there_alone(ck):
    path = simulated(**BY_SIZE)
    ck("autotune", path=path, n=SIZES, keep=1)
    ck("autotune", path=path, n=100)
    assert chosen(ck, path, [100, 101]) == [1, 4]


def test_the_rule_never_breaks_a_constraint(ck):
    path = simulated(time="1 + 8 / X", tune={"X": [2, 8, 4, 1]}, constraints=["n % X == 0"])
    ck("autotune", path=path, n=[64, 128], keep=1)
    assert chosen(ck, path, [8, 12, 6, 7]) == [8, 2, 2, 1]
    ck("autotune", path=path, n=[64, 128, 12], keep=1)
    assert chosen(ck, path, [64, 12]) == [4, 4]


def test_a_configuration_that_is_wrong_at_one_shape_is_not_kept(ck):
    path = simulated(time="X", fault="'wrong' if X == 1 and n == 400 else ''", tune={"X": [3, 1, 2]})
    ck("autotune", path=path, n=SIZES, keep=3)
    assert chosen(ck, path, [100, 400, 401]) == [2, 2, 2]


def test_a_rule_is_for_its_objective_revision_and_texts(ck):
    params = {"n": 4, "mode": {"choices": ["a", "b", "c"]}}
    keys = {"tune": {"X": [3, 1, 2]}, "reports": {"peak_mb": "-X"}, "program": {"params": params}}
    path = simulated(time="1 + abs(X - (1 if mode == 'a' else 2))", **keys)
    ck("autotune", path=path, n=[10, 20], mode="a,b", keep=2)
    assert chosen(ck, path, 15, mode="a,b,c") == [1, 2, 3]
    assert chosen(ck, path, 10, objective="peak_mb") == [3]
    assert not ck("choose", path=simulated(time="2", **keys), n=15)["tuned"]


def test_a_rule_picks_among_variants_unless_it_was_made_for_one(ck):
    variants = {"v": {"time": "X + n / 400"}, "w": {"time": "X + 1"}}
    path = simulated(tune={"X": [2, 1]}, variants=variants)
    ck("autotune", path=path, n=[100, 1600], variant="w", keep=1)
    assert (ck("choose", path=path, n=9)["tuned"], chosen(ck, path, 9, variant="w")) == (False, [1])
    ck("autotune", path=path, n=[100, 1600], keep=2)
    assert [one["variant"] for one in ck("choose", path=path, n=[9, 9000])["choices"]] == ["v", "w"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffN;Weight;layer\r\n100;0,5;first\r\n\r\n1 600;2;last\r\n800;0;unused\r\n",
        'Shapes of the model\nn,weight\n100.0,0.5\n"1,600",2\n'.encode("utf-16"),
        "layer,n,weight\nfirst,100,50%\nsecond,1600,200%\nTotal,,250%\n",
        "n;weight\n100;50,0 %\n1600;200,0 %\n",
    ],
)
def test_cases_are_read_as_spreadsheets_save_them(ck, text):
    shapes = ck("autotune", path=simulated(), cases=cases(text))["rule"]["shapes"]
    assert [(one["problem"]["n"], one["weight"]) for one in shapes] == [(100, 0.5), (1600, 2)]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("size\n1\n", "no line names a parameter"),
        ("n,mm\n1,2\n", "no parameter 'mm'"),
        ('n,calls\n1,"1,200"\n2,3.0\n', "no parameter 'calls'"),
        ('n,weight\n"1,024",1\n', "without a separator for thousands"),
        ("n,wieght\n1,0.5\n", "did you mean 'weight'"),
        ("n\n1\nbig\n", "line 3"),
        ("n\n1.5\n", "line 2"),
        ("n,weight\n1,-1\n", "line 2: a weight"),
        ("n,N\n1,2\n", "two columns"),
        ("n\n", "no shapes"),
        ("n\n" + "\n".join(map(str, range(1, 1002))), "limit of 1,000"),
    ],
    ids=range(11),
)
def test_bad_cases_are_refused_with_the_cause(ck, text, error):
    assert error in ck("autotune", path=simulated(), cases=cases(text), expect=1)["error"]


# The default is the best but at n=400 and n=1100, where X=3 is, for no reason that the sizes show.
FOLLOWS = {"tune": {"X": [1, 2, 3, 4]}, "defaults": {"X": "4 if n > 5000 else 1 + cdiv(n, 100) % 2"}}
WAVES = "1 + (X != (4 if n > 5000 else 1 + cdiv(n, 100) % 2)) / 2"


def test_without_evidence_other_shapes_keep_a_default_that_follows_the_size(ck):
    path = simulated(time=f"0.9 if X == 3 and n in [400, 1100] else {WAVES}", **FOLLOWS)
    rule = ck("autotune", path=path, n=list(range(100, 1300, 100)), keep=3)["rule"]
    assert chosen(ck, path, [400, 1100, 399, 401, 1101, 1550, 1650, 6000]) == [3, 3, 1, 2, 1, 1, 2, 4]
    assert rule["mean_loss"] == rule["default_loss"] == pytest.approx(2 / 12 / 9)


def test_a_rule_leaves_the_default_where_near_shapes_agree(ck):
    path = simulated(time=f"0.5 if X == 3 and n < 650 else {WAVES}", **FOLLOWS)
    rule = ck("autotune", path=path, n=list(range(100, 1300, 100)), keep=3)["rule"]
    assert chosen(ck, path, [150, 250, 950, 1050, 1550, 1650]) == [3, 3, 1, 2, 1, 2]
    assert rule["mean_loss"] < rule["default_loss"] / 2
    assert len(ck("autotune", path=path, n=list(range(100, 1300, 100)), keep=2)["rule"]["configurations"]) == 2


def test_shapes_that_show_no_pattern_can_still_show_a_better_configuration():
    losses = np.array([[0.2, 0.05, *np.roll([0, 9], at)] for at in range(6)])  # the last two win in turns
    shapes = [{"n": 2 * at + 1001} for at in np.cumsum([0, 1, 2, 1, 2, 3]).tolist()]
    workload = Workload(shapes, np.ones(6), losses, losses[:, 0], Defaults(np.zeros(6, int), []))
    (kept, _, form), unseen = workload.make_rule(4)
    *exceptions, (_, otherwise) = form.branches()
    assert (kept[otherwise.argmin()], len(exceptions), unseen.mean()) == (1, 6, pytest.approx(0.05))


def test_cross_validation_forgets_what_the_held_out_shape_found():
    losses = np.array([[0.5, 0], [0.5, 0], [0.5, 0]])
    workload = Workload([{"n": n} for n in (1, 2, 3)], np.ones(3), losses, losses[:, 0])
    assert workload.cross_validated(1, finders=np.array([-1, 2])).tolist() == [0, 0, 0.5]


def test_a_swap_undoes_a_greedy_first_pick():
    losses = np.array([[0.3, 0, 1], [0.3, 1, 0]])
    assert (most_useful(losses, np.ones(2), 1), most_useful(losses, np.ones(2), 2)) == ([0], [1, 2])


def test_cross_validation_tells_a_pattern_from_noise():
    rng = np.random.default_rng(0)
    shapes = [{"m": int(2**m), "n": int(2**n)} for m, n in rng.uniform(4, 12, (40, 2))]

    def loss(winners):
        return Workload(shapes, np.ones(40), 1 - np.eye(2)[winners], np.ones(40)).cross_validated(2).mean()

    assert loss([int(one["m"] > one["n"]) for one in shapes]) <= 0.05
    assert loss(rng.integers(2, size=40)) > 0.3


def test_a_winner_that_fails_in_the_final_stays_out_of_the_rule(ck):
    fault = "'crash' if X < 6 and launch > (60 if X == 1 else 2) else ''"  # after their quick trials
    path = simulated(time="X", tune={"X": [1, 2, 3, 4, 5, 6, 7]}, fault=fault)
    result = ck("autotune", path=path, n=[100], keep=1, strategy="exhaustive")
    assert [one["tunables"] for one in result["rule"]["configurations"]] == [{"X": 6}]


def test_a_rule_for_one_variant_does_not_undo_a_rule_that_keeps_another(ck):
    path = simulated(variants={"slow": {"time": "10 + X"}, "fast": {"time": "X"}}, tune={"X": [2, 1]})
    for variant in ("all", "slow"):
        ck("autotune", path=path, n=[100, 200], keep=1, variant=variant)
    assert [one["variant"] for one in ck("choose", path=path, n=[100, 150])["choices"]] == ["fast", "fast"]
    assert chosen(ck, path, [150], variant="slow") == [1]


def test_narrower_values_do_not_undo_a_rule(ck):
    path = simulated(**BY_SIZE)
    ck("autotune", path=path, n=[100, 1600], keep=2)
    narrow = {"n": [100, 1500], "keep": 2, "X": [1, 2]}
    assert "leaves out v X=16 Y=0" in ck("autotune", path=path, **narrow, expect=1)["error"]
    ck("autotune", path=path, **narrow, record="none")
    ck("autotune", path=path, n=[100, 1600], keep=2, X=[1, 16])
    assert chosen(ck, path, [100, 1600]) == [1, 16]
    path = simulated(**BY_SIZE | {"tune": {"X": [1, 2, 4], "Y": [0, 1]}})
    ck("autotune", path=path, n=[100, 1600], keep=2, X=[1, 2])
    assert chosen(ck, path, [100, 1600]) == [1, 2]


# A smaller X is faster and less accurate, and the error grows with the size.
LOSSY = {"time": "X", "reports": {"error": "n / X"}, "tune": {"X": [1, 2, 4]}}


def test_a_rule_keeps_nothing_that_broke_the_limit_at_a_shape(ck):
    path = simulated(**LOSSY)
    rule = ck("autotune", path=path, n=[10, 20, 100, 150], keep=2, objective="time_ms if error < 90")["rule"]
    assert chosen(ck, path, [10, 100, 120]) == [2, 2, 2]
    assert rule["worst_loss"] == pytest.approx(1)


def test_a_rule_gives_nothing_where_no_configuration_met_the_limit(ck):
    path = simulated(**LOSSY)
    error = ck("autotune", path=path, n=[10, 20, 1000], keep=2, objective="time_ms if error < 90", expect=4)["error"]
    assert "n=1000" in error
    assert ["rule" in one["source"] for one in ck("choose", path=path, n=[20, 1000])["choices"]] == [True, False]


def test_a_default_that_has_no_result_at_a_shape_counts_as_the_worst_there():
    losses, spare = np.array([[0, 1], [0, 1], [np.nan, 0.0]]), np.array([0, 0, 0.5])
    workload = Workload([{"n": n} for n in (1, 2, 3)], np.ones(3), losses, spare, Defaults(np.zeros(3, int), ["True"]))
    assert np.isfinite(workload.make_rule(2)[1]).all()


def test_a_rare_shape_gets_the_configuration_that_was_kept_for_it(ck):
    path = simulated(time="1 + abs(X - (4 if n > 1000 else 2))", tune={"X": [1, 2, 4]})
    shapes = cases("n,weight\n10,100\n20,100\n40,100\n2000,1\n")
    assert len(ck("autotune", path=path, cases=shapes, keep=2, X=[2, 4])["rule"]["configurations"]) == 2
    assert chosen(ck, path, [10, 30, 2000]) == [2, 2, 4]
