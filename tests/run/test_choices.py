"""One winner: `run`, `choose`, `best`, `export`, `plot` and `report` give what a search or a sweep decided."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ck_lite
from ckrepo_modules.experiment.nearest import nearest_first, place_of
from programs import edit, simulated, statuses, tunables

pytestmark = pytest.mark.usefixtures("gpu")
VALLEY = {"time": "100 + abs(V - 3) * 10", "tune": {"V": [1, 2, 3, 4]}}
SCORED = {"time": "V", "reports": {"score": "[-138, 60, 5][V - 1]"}, "tune": {"V": [1, 2, 3]}}


@pytest.fixture
def winner(ck):
    """The value of V on which all readers agree."""

    def ask(path, experiment="made", **keys):
        exported = json.loads(ck("export", f"experiment:{experiment}", format="json", **keys)["text"])["best"]
        answers = {
            "run": tunables(ck("run", path=path, repetitions=1, **keys)["points"][0])["V"],
            "choose": ck("choose", path=path, **keys)["params"]["V"],
            "ck_lite.choose": ck_lite.choose(path, **keys)["params"]["V"],
            "best": ck("best", f"experiment:{experiment}", **keys)["rows"][0]["V"],
            "export": exported[0]["configuration"]["V"],
        }
        assert len(set(answers.values())) == 1, answers
        return answers["run"]

    return ask


def sweep(ck, path, record="made", **keys):
    return ck("run", path=path, record=record, repetitions=1, **keys)


def test_a_search_for_another_objective_is_followed_everywhere(ck, winner):
    path = simulated(**SCORED)
    result = ck("autotune", path=path, objective="score", maximize=True)
    assert result["value"] == 60
    assert winner(path) == winner(path, objective="score") == 2
    assert winner(path, objective="score", minimize=True) == winner(path, objective="time_ms") == 1
    ck("plot", "experiment:made", kind="progress", file="p.png", data=True)
    with Path("p.csv").open() as stream:
        assert {row["winner"] for row in csv.DictReader(stream)} == {result["best"]["point"]}
    ck("report", "experiment:made", file="r.html")
    assert "Chosen: <strong>v V=2</strong>" in Path("r.html").read_text()
    sweep(ck, path, V="all")
    assert winner(path) == 2  # a sweep that names no objective keeps to the search's
    ck("autotune", path=path)
    assert (winner(path), winner(path, objective="score")) == (1, 2)


def test_an_unknown_direction_is_asked_for_before_measuring_unless_the_program_declares_it(ck, gpu, winner):
    assert "--maximize or --minimize" in ck("autotune", path=simulated(**SCORED), objective="score", expect=1)["error"]
    assert gpu.launches == []
    path = simulated(**SCORED, program={"metrics": {"score": {"unit": "points", "direction": "maximize"}}})
    sweep(ck, path, V="all")
    assert (winner(path), winner(path, objective="score"), winner(path, objective="score / time_ms")) == (1, 2, 2)
    assert "needs a direction" in ck("best", "experiment:made", objective="score * time_ms", expect=1)["error"]


def test_a_choice_gives_way_only_to_one_that_measured_its_winner(ck, winner):
    path = simulated(**VALLEY | {"time": "100 + abs(V - 3) * 10 if launch < 1000 else 1"})
    ck("autotune", path=path)
    narrow = ck("autotune", path=path, V="1,2")
    assert (tunables(narrow["best"]), narrow["unmet"]) == ({"V": 2}, "v V=3")
    sweep(ck, path, V="1,4", again=True)
    assert winner(path) == 3


def test_a_faster_point_from_another_run_wins_only_beside_the_winner(ck, gpu, winner):
    path = simulated(**VALLEY | {"time": "100 + abs(V - 3) * 10 if launch < 1000 else V"})
    sweep(ck, path, V="all")
    gpu.counts.update(dict.fromkeys(gpu.counts, 1000))  # the device has become quicker
    sweep(ck, path, V="1,2", again=True)
    assert winner(path) == 3
    sweep(ck, path, V="2,3", again=True)
    assert winner(path) == 2


def test_a_new_search_measures_the_standing_winner_first(ck):
    path = simulated(time="100 - X", tune={"X": "range(50)"})
    ck("autotune", path=path, strategy="exhaustive")
    result = ck("autotune", path=path, strategy="random", evaluations=3, record="other", warm_start="none")
    assert [tunables(point)["X"] for point in result["points"][:2]] == [0, 49]


def test_a_sweep_that_did_not_meet_the_default_decides_nothing(ck):
    path = simulated(**VALLEY, variants={"first": {}, "other": {"time": "10 - V"}})
    sweep(ck, path, variant="first", V="2,3")
    assert not ck("choose", path=path)["tuned"]
    sweep(ck, path, variant="other", V="all")
    chosen = ck("choose", path=path)
    assert (chosen["variant"], chosen["source"]) == ("first", "the program's default")
    assert "other was tuned, but never compared with first" in chosen["notes"][0]
    assert ck("choose", path=path, variant="other")["configuration"] == {"V": 4}
    sweep(ck, path, variant="all")
    assert [ck("choose", path=path)[key] for key in ("variant", "configuration")] == ["other", {"V": 4}]


def test_a_cold_point_leaves_the_warm_winner(ck, winner):
    path = simulated(**VALLEY)
    sweep(ck, path, V="all")
    sweep(ck, path, V=3, cold_cache=True)
    assert winner(path) == 3
    assert tunables(ck("run", path=path, cold_cache=True, repetitions=1)["points"][0]) == {"V": 3}


def test_a_choice_carries_to_the_nearest_size_where_it_is_valid(ck):
    path = simulated(time="100 + abs(V - (2 if n < 50 else 4))", tune=VALLEY["tune"], constraints=["n % V == 0"])
    sweep(ck, path, V="all", n="12,120")
    taken = {n: ck("choose", path=path, n=n) for n in (24, 60, 62, 61)}
    assert {n: (one["params"]["V"], one.get("measured_at")) for n, one in taken.items()} == {
        24: (2, {"n": 12}),
        60: (4, {"n": 120}),
        62: (2, {"n": 12}),
        61: (1, None),
    }
    assert "local:experiment:made, measured at n=120" in ck("run", path=path, n=60, repetitions=1)["tuned_from"][0]
    assert tunables(ck("run", path=path, n=60, untuned=True, repetitions=1)["points"][0]) == {"V": 1}


def test_a_choice_does_not_carry_to_a_size_with_another_default(ck):
    path = simulated(**VALLEY, defaults={"V": "1 if n < 1000 else 4"})
    sweep(ck, path, V="all")
    assert [ck("choose", path=path, n=n)["params"]["V"] for n in (500, 5000)] == [3, 4]


def test_a_choice_is_for_its_own_device(ck, monkeypatch):
    monkeypatch.setenv("SIMULATED_GPUS", "One,Two")
    sweep(ck, simulated(**VALLEY), V="all", device="two")
    choices = ck("choose", path="made", device="all")["choices"]
    assert [(one["device"], one["params"]["V"]) for one in choices] == [("One", 1), ("Two", 3)]


def test_a_winner_that_fails_or_is_deleted_is_withdrawn(ck, gpu):
    path = simulated(**VALLEY, fault="'wrong' if launch > 1000 else ''")
    sweep(ck, path, V="all", n="4,9")
    ck("delete_points", "experiment:made", where="V == 3 and n == 9")
    assert ck("choose", path=path, n=9)["measured_at"] == {"n": 4}
    gpu.counts.update(dict.fromkeys(gpu.counts, 1000))
    sweep(ck, path, again=True, expect=4)
    assert not ck("choose", path=path)["tuned"]


def test_a_value_that_the_program_does_not_list_is_never_taken(ck):
    path = simulated(**VALLEY)
    sweep(ck, path, V="all")
    simulated(**VALLEY | {"tune": {"V": [1, 2]}})
    chosen = ck("choose", path=path)
    assert chosen["params"]["V"] == 1 and "does not list it" in chosen["notes"][0]


def test_choices_outlast_compaction_and_copying_and_a_repeated_sweep_adds_none(ck, winner):
    path = simulated(**SCORED)
    ck("autotune", path=path, objective="score", maximize=True)
    sweep(ck, path, V="all")
    directory = Path(ck("find", "experiment:made")["path"])
    before = sorted(directory.glob("points/*"))
    sweep(ck, path, V="all")
    assert sorted(directory.glob("points/*")) == before
    assert ck("compact", "experiment:made")["segments_after"] == 1
    ck("zip", "experiment:made")
    ck("rm", "experiment:made", force=True)
    ck("unzip", file="made.zip")
    assert winner(path) == 2


def test_the_first_valid_configuration_is_the_default(ck):
    tune = {"A": [0, 1, 2], "B": [0, 2, 1], "C": [0, 1, 2]}
    path = simulated(tune=tune, derived={"both": "A * 10 + B"}, constraints=["A != B", "both != 2", "C == 2 * (B > 0)"])
    assert tunables(ck("run", path=path, repetitions=1)["points"][0]) == {"A": 0, "B": 1, "C": 2}
    edit(path / "program.yaml", "A != B", "A > 2")
    assert statuses(ck("run", path=path, repetitions=1)) == ["skipped"]


def test_choose_measures_nothing_and_raises_in_python(ck, cli, gpu):
    path = simulated(**VALLEY)
    assert (ck_lite.choose(path, n=7)["params"], gpu.launches) == ({"n": 7, "V": 1}, [])
    with pytest.raises(ck_lite.CkError, match="V is a tunable"):
        ck_lite.choose(path, V=2)
    with pytest.raises(ck_lite.CkError, match="did you mean 'sgemm'"):
        ck_lite.choose("program:sgem")
    assert "from the program's default" in cli("choose", "program:leftindex", "--n=50").stdout
    sweep(ck, path, V="all")
    assert list(ck_lite.dataframe("made")["V"]) == [1, 2, 3, 4]


@given(st.lists(st.tuples(st.integers(1, 64), st.integers(1, 64)), min_size=1, unique=True))
def test_problems_come_in_the_order_of_their_distance(sizes):
    (m, n), *others = sizes
    known = sorted((place_of(one), one) for one in [(("m", 0), ("n", 1)), *((("m", a), ("n", b)) for a, b in others)])
    found = [one for _, one in nearest_first(known, range(len(known)), (("m", m), ("n", n)))]
    distances = [max(a / m, m / a) * max(b / n, n / b) for (_, a), (_, b) in found]
    assert len(found) == len(others) and distances == pytest.approx(sorted(distances))


def test_another_objective_is_decided_for_each_size(ck):
    path = simulated(time="V", reports={"score": "abs(V - n)"}, tune={"V": [1, 2, 3]})
    sweep(ck, path, V="all", n="1..3")
    chosen = ck("choose", path=path, n="1..3", objective="score", minimize=True)["choices"]
    assert [(one["params"]["n"], one["params"]["V"]) for one in chosen] == [(1, 1), (2, 2), (3, 3)]


def test_a_replayed_search_does_not_mix_warm_and_cold_points(ck):
    path = simulated(**VALLEY)
    sweep(ck, path, V="all")
    sweep(ck, path, V="all", cold_cache=True)
    assert "the points differ in cold_cache" in ck("autotune", "experiment:made", expect=1)["error"]
    assert ck("autotune", "experiment:made", where="not cold_cache")["space_size"] == 4
