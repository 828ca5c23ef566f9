"""Strategies, replayed on recorded points."""

import itertools
import json
import math
import random
import subprocess
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo_modules.autotune.constraints import ConstrainedGrid
from ckrepo_modules.autotune.model.strategy import ModelSearch
from ckrepo_modules.autotune.strategy import Experience, Search, Space
from programs import simulated
from recorded import on_device, point, record

STRATEGIES = ["model", "random", "exhaustive"]
SIZES = [1, 2, 4, 8, 16, 32, 64, 128]


def bowl(x, y, z, centre=(16, 4, 32)):
    return 1 + sum(math.log2(value / best) ** 2 for value, best in zip((x, y, z), centre, strict=True)) / 4


def tuned(time, variant="v", *, device="A", status="ok", problem=(), **params):
    source = on_device(device) | {"tunables": list(params), "swept": list(params)}
    return point(variant, time, status=status, noise=0, count=1, source=source, **params, **dict(problem))


def bowl_points(time=bowl, **more):
    return [tuned(time(x, y, z), x=x, y=y, z=z, **more) for x, y, z in itertools.product(SIZES, repeat=3)]


def order(ck, name, **keys):
    return [(one["variant"], one["params"]) for one in ck("autotune", f"experiment:{name}", **keys)["points"]]


def needed(ck, name, **keys):
    """The median number of evaluations that finding the optimum takes."""
    results = [ck("autotune", f"experiment:{name}", evaluations=60, seed=seed, **keys) for seed in range(5)]
    return median(result["best_at"] if result["value"] == result["optimum"] else math.inf for result in results)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("values", [[1], [0, 1], ["float", "double"], ["a", "b,c", ""], [-1, 0, 0.5, True, "x"]])
def test_every_strategy_stops_when_the_space_runs_out(ck, strategy, values):
    pairs = list(itertools.product(values, [64, 128]))
    record("e", (tuned(2 + place, T=value, WG=size, one=7) for place, (value, size) in enumerate(pairs)))
    result = ck("autotune", "experiment:e", evaluations=50, strategy=strategy)
    assert (
        result["space_size"] == len(pairs) == len({one["point"] for one in result["points"]}) == len(result["points"])
    )
    assert result["best"]["metrics"]["time_ms"] == 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_one_seed_gives_one_order_however_the_points_were_recorded(ck, strategy):
    for name, shuffle in (("a", list), ("b", lambda points: random.Random(1).sample(points, len(points)))):
        record(name, shuffle(bowl_points()))
        record(f"{name}-guide", shuffle(bowl_points(lambda x, y, z: bowl(x, y, 8), device="B")[::3]))
    for warm in ("none", "{}-guide"):
        first, again, shuffled = (
            order(ck, name, strategy=strategy, evaluations=25, seed=3, warm_start=warm.format(name)) for name in "aab"
        )
        assert first == again == shuffled
    assert (order(ck, "a", strategy=strategy, evaluations=25, seed=4) == first) == (strategy == "exhaustive")


def test_a_replay_sees_only_what_it_evaluates_and_records_nothing(ck):
    record("a", bowl_points())
    seen = order(ck, "a", evaluations=20)
    record("b", (one if ("v", one["params"]) in seen else tuned(0.01, **one["params"]) for one in bowl_points()))
    assert order(ck, "b", evaluations=20) == seen
    assert len(ck("table", "experiment:a")["rows"]) == 512


def test_the_objective_gflops_gives_the_same_search_as_time(ck):
    record("e", bowl_points())
    assert order(ck, "e", evaluations=25, objective="gflops") == order(ck, "e", evaluations=25)
    assert ck("autotune", "experiment:e", strategy="exhaustive", maximize=True)["value"] == bowl(1, 128, 1)


def test_the_model_finds_one_optimum_in_512_within_a_few_dozen_evaluations(ck):
    record("e", bowl_points())
    assert needed(ck, "e") <= 25


def test_failures_do_not_poison_the_model(ck):
    record(
        "e",
        (one | {"status": "crashed"} if one["params"]["x"] * one["params"]["y"] > 64 else one for one in bowl_points()),
    )
    assert needed(ck, "e") <= 40


def test_a_good_guide_saves_work_even_if_it_is_partial(ck):
    record("e", bowl_points())
    guide = bowl_points(lambda *values: 3 * bowl(*values, centre=(16, 8, 32)), device="B")
    record("guide", random.Random(0).sample(guide, 60))
    assert needed(ck, "e", warm_start="guide") < needed(ck, "e")


def test_a_misleading_guide_leaves_the_independent_search_intact(ck):
    record("e", bowl_points())
    record("guide", bowl_points(lambda *values: 1 / bowl(*values), device="B"))
    misled = order(ck, "e", evaluations=45, warm_start="guide")
    assert misled[0][1] == {"x": 1, "y": 128, "z": 1}
    assert all(one in misled for one in order(ck, "e", evaluations=22))


def test_a_hopeless_variant_gets_few_evaluations_and_a_close_one_its_chance(ck):
    record("e", bowl_points(variant="close", time=lambda *values: 1.3 * bowl(*values, centre=(2, 2, 2))))
    record("e", bowl_points(variant="best"))
    record("e", [tuned(500 + size, "slow", w=size) for size in range(200)])
    result = ck("autotune", "experiment:e", evaluations=80)
    assert (result["space_size"], result["value"]) == (1224, 1)
    assert sum(one["variant"] == "slow" for one in result["points"]) <= 2


def test_the_model_climbs_in_a_space_too_large_to_list_with_proposals_in_flight():
    tunables = {f"p{i}": list(range(1, 11)) for i in range(12)}
    space = Space({"v": ConstrainedGrid(tunables, [" + ".join(tunables) + " <= 70"])})
    strategy, costs = ModelSearch(Search(space, np.random.default_rng(0))), {}
    for _ in range(25):
        for configuration in reversed([strategy.ask() for _ in range(6)]):
            assert configuration in space and configuration not in costs
            costs[configuration] = 1 + sum(math.log(value / 4) ** 2 for value in space.params(configuration).values())
            strategy.tell(configuration, costs[configuration])
    assert min(costs.values()) < 1.5  # the best of 10,000 random ones is above this


VALUES = st.lists(st.integers(-2, 48) | st.sampled_from([0.5, 1e-9, 10**400, "a", "b", None]), min_size=1, max_size=4)
COSTS = st.sampled_from([math.inf, math.inf, 0.0, -3.0, 1.0, 1.0, 2.5, 1e300])


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(st.lists(st.lists(VALUES, max_size=2), min_size=1, max_size=3), st.lists(COSTS, min_size=1), st.integers(1, 6))
def test_the_model_proposes_each_configuration_once_whatever_comes_back(variants, costs, in_flight):
    grids = {f"v{at}": ConstrainedGrid(dict(zip("xy", lists, strict=False)), []) for at, lists in enumerate(variants)}
    space, rng, results = Space(grids), np.random.default_rng(0), itertools.cycle(costs)
    rows = {name: grid.sample(4, rng) for name, grid in grids.items()}
    guide = Experience("", rows, {name: np.array([1, *(next(results) for _ in one[1:])]) for name, one in rows.items()})
    strategy, proposed = ModelSearch(Search(space, rng, [guide] * (in_flight % 2))), []
    while batch := [one for _ in range(in_flight) if (one := strategy.ask())]:
        proposed += batch
        for configuration in reversed(batch):
            strategy.tell(configuration, next(results))
    assert sorted(proposed) == sorted(space)


def test_points_of_several_problems_need_a_choice(ck):
    record("e", (tuned(n * x, x=x, problem={"n": n}) for n in (1, 2) for x in (1, 2, 3)))
    assert '--where="n == 1"' in ck("autotune", "experiment:e", expect=1)["error"]
    assert ck("autotune", "experiment:e", where="n == 2")["value"] == 2


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ({"strategy": "randon"}, 1, "did you mean 'random'"),
        ({"objective": "tme_ms"}, 1, "did you mean"),
        ({"objective": "status"}, 1, "not a number"),
        ({"objective": "gbps"}, 4, "is ok and has gbps"),
        ({"warm_start": "absent"}, 16, "absent"),
        ({"seed": -1}, 1, "0 or more"),
    ],
)
def test_a_wrong_option_is_named(ck, keys, code, words):
    record("e", [tuned(1, x=1), tuned(2, x=2)])
    assert words in ck("autotune", "experiment:e", expect=code, **keys)["error"]


def test_a_measured_space_replays_from_the_command_line(ck, cli, samples):
    for device in ("a4000", "a100"):
        ck("import", f"experiment:{device}", file=samples / "spaces" / f"convolution_{device}.csv.gz")
    shown = cli("autotune", "experiment:a4000", "--evaluations=30", "--warm-start=a100").stdout
    assert shown.startswith("evaluated 30 of 4,362 recorded configurations\nguided by a100\n")


def test_t4_keeps_every_status_and_sample_through_a_round_trip(ck, import_points):
    statuses = ["ok", "wrong_result", "build_failed", "launch_failed", "timeout", "skipped"]
    record("e", (tuned(1.5, status=status, x=x, problem={"n": 8}) for x, status in enumerate([*statuses, "crashed"])))
    back = import_points(ck("export", "experiment:e", format="t4")["text"])
    assert [one["status"] for one in back] == [*statuses, "crashed"]
    assert (back[0]["params"], back[0]["samples"]["time_ms"]) == ({"n": 8, "x": 0}, [1.5])


def test_json_holds_the_best_of_each_problem(ck):
    record("e", (tuned(1 + abs(x - n), x=x, problem={"n": n}) for n in (1, 2) for x in (1, 2, 3)))
    best = json.loads(ck("export", "experiment:e", format="json")["text"])["best"]
    assert [(one["problem"], one["configuration"]) for one in best] == [({"n": n}, {"x": n}) for n in (1, 2)]


def test_a_c_header_compiles_and_keeps_text_as_text(ck):
    odd = 'a"b\\\n*/ ??/ #error'
    record("e", (tuned(1, odd, X=-n, T="unsigned int", S=odd, B=True, device=odd, problem={"n": n}) for n in (1, 2)))
    ck("export", "experiment:e", file="best.h")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "best.h"\nint main(void) { printf("%d %d %s", 1-X, (int)sizeof(T) + B, S); }'
    )
    subprocess.run(["cc", "-std=c99", "-DTUNED_N_2", "main.c"], check=True)
    assert subprocess.run(["./a.out"], capture_output=True, text=True).stdout == f"3 5 {odd}"
    assert "define one of" in subprocess.run(["cc", "main.c"], capture_output=True, text=True).stderr


def test_a_replay_lets_no_point_win_that_best_would_not(ck):
    record("e", [tuned(1, x=1) | {"message": "not verified: the reference is constant"}, tuned(2, x=2)])
    assert ck("autotune", "experiment:e")["best"]["params"] == {"x": 2}


def test_the_model_finds_an_optimum_at_the_edge_of_failures(ck, gpu):
    """Larger tiles are ever faster, until they no longer fit, which is so for most of the space."""
    tune = {name: list(range(1, 17)) for name in "XYZ"}
    path = simulated(time="1 + 9 / X + 9 / Y + 9 / Z", fault="'crash' if X * Y * Z > 216 else ''", tune=tune)
    assert ck("autotune", path=path, evaluations=50)["value"] <= 1.05 * 5.5
