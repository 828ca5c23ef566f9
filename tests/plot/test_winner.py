"""Pictures and reports show the objective and the winner that the search chose."""

import csv
import re
from pathlib import Path

import pytest

from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.experiment.choices import ALL_VARIANTS, decide
from ckrepo_modules.experiment.destination import open_for_recording
from ckrepo_modules.experiment.recorder import Recorder
from recorded import point, record, scored

pytestmark = pytest.mark.usefixtures("forked_workers")

SWEPT = {"tunables": ["V"], "swept": ["V"]}
PROGRAM = """
variants:
  only:
    tune: {V: [1, 2, 3, 4, 6]}
    command: [sh, -c, "echo score $((60 - ({V} - 3) * ({V} - 3) * 22))"]
    expect: score
    metrics: {score: 'score (-?\\d+)'}
"""


def numbers(ck, **keys):
    ck("plot", "experiment:e", data=True, file="e.svg", **keys)
    return list(csv.DictReader(Path("e.csv").read_text().splitlines()))


def conclusion(ck, **keys):
    page = Path(ck("report", "experiment:e", **keys)["file"]).read_text()
    return re.findall(r'<(?:strong|span class="failed")[^>]*>([^<]+)<', page.partition('id="summary"')[0])


@pytest.mark.parametrize("kind", ["bar", "line", "heatmap", "distribution"])
def test_a_plot_that_ranks_nothing_needs_no_direction(ck, kind):
    record("e", [scored(n - 2, name, n=n) for name in "ab" for n in (1, 2, 3)])
    assert {round(float(row["score"])) for row in numbers(ck, y="score", kind=kind)} == {-1, 0, 1}


def test_with_no_flag_they_show_what_the_search_chose(ck):
    Path("p").mkdir()
    Path("p/program.yaml").write_text(PROGRAM)
    ck("autotune", path="p", objective="score", maximize=True, record="e")
    (winner,) = ck("best", "experiment:e")["rows"]
    assert (winner["V"], winner["score"]) == (3, 60)
    assert {row["winner"] for row in numbers(ck)} == {winner["point"]}
    assert "the best is only V=3" in Path("e.svg").read_text()
    assert [(row["point"], float(row["score"])) for row in numbers(ck, x="variant", by="variant")] == [
        (winner["point"], 60)
    ]
    assert conclusion(ck)[:2] == ["only V=3", "60 score"]


def test_a_lucky_trial_does_not_pass_for_the_winner(ck):
    search = SWEPT | {"action": "autotune", "source_hash": "s", "format_1_hash": "s"}
    trials = [point(time=v, noise=0, V=v, source=search | {"quick": True}) for v in (1, 2)]
    final = point(time=3, noise=0, V=2, source=search) | {"point": "f" * 16}
    record("e", [*trials, final])
    with Recorder(open_for_recording("e")) as recorder:
        recorder.add_choices([decide(trials, Objective(), ALL_VARIANTS, "2026", finalists=[final])])
    assert [row["point"] for row in numbers(ck, x="variant", by="variant")] == [final["point"]]
    assert {row["winner"] for row in numbers(ck)} == {final["point"]}
    assert conclusion(ck)[:2] == ["a V=2", "3 ms"]
    assert "2 quick trials looked better, with 1 ms at best" in Path("e.html").read_text()
    (frame,) = ck("plot", "experiment:e", kind="heatmap", x="V", by="variant")["figure"].axes[0].patches
    assert frame.get_center().tolist() == [1, 0]


def test_the_best_of_a_cell_follows_the_objective_whatever_is_drawn(ck):
    record("e", [scored(10 * v, "a", v, n=n, V=v, source=SWEPT) for n in (1, 2) for v in (1, 2)])
    assert "--maximize" in ck("plot", "experiment:e", y="score", x="n", by="variant", expect=1)["error"]
    for keys, time in (({}, 1), ({"objective": "score", "maximize": True}, 2)):
        drawn = numbers(ck, y="time_ms", x="n", by="variant", **keys)
        assert [round(float(row["time_ms"])) for row in drawn] == [time, time]
    assert conclusion(ck, objective="score", maximize=True)[:2] == ["a V=2", "20 score"]


@pytest.mark.parametrize(
    ("y", "label"), [("energy_j", "energy (J)"), ("score", "score (dB)"), ("gflops", "Performance (GFLOP/s)")]
)
def test_an_axis_has_the_unit_of_its_metric(ck, y, label):
    made = scored(1, source={"metrics": {"score": {"unit": "dB", "direction": None}}})
    made["metrics"]["energy_j"] = 2
    record("e", [made])
    assert ck("plot", "experiment:e", y=y)["figure"].axes[0].get_ylabel() == label


@pytest.mark.parametrize("kind", ["bar", "line", "heatmap", "distribution", "progress"])
def test_a_quick_trial_is_marked(ck, kind):
    search = SWEPT | {"action": "autotune"}
    record("e", [point(name, v, V=v, source=search | {"quick": v == 1}) for name in "ab" for v in (1, 2)])
    drawn = numbers(ck, kind=kind)
    assert {row["quick"].lower() for row in drawn if float(row["time_ms"]) < 1.5} == {"true"}
    assert "true" not in {row["quick"].lower() for row in drawn if float(row["time_ms"]) > 1.5}
    assert "quick trial" in Path("e.svg").read_text()
    assert conclusion(ck)[2].startswith("It is only a quick trial")
