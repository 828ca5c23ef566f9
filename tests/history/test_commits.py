"""`run --commits`, `changes`, `bisect` and the plot, on a real history whose commits report their own times."""

import math
import random
import shutil
from pathlib import Path

import pytest

from ckrepo_modules.history.steps import Reading, find_steps, least_visible
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.repo.sources import own_store
from ckrepo_modules.run.commit_programs import open_commits
from programs import edit, statuses, write_program
from work_trees import git, init_and_commit

pytestmark = pytest.mark.usefixtures("forked_workers")

BUILD = ["sh", "-c", "echo >> {log}; sh -n ../src/time.sh"]


def commit(message="Commit", **files):
    for name, text in files.items():
        Path("src", name.replace("_", ".")).write_text(text)
    git(".", "add", "src")
    git(".", "commit", "--allow-empty", "-qm", message)
    return git(".", "rev-parse", "HEAD").strip()


def history(*times):
    """None does not build, and "" leaves the source alone. The benchmark is never committed."""
    Path("src").mkdir()
    git(".", "init", "-q")
    texts = [f"# {number}\n" + (f"t={time}" if time else "(") for number, time in enumerate(times)]
    commits = [commit() if time == "" else commit(time_sh=text) for time, text in zip(times, texts, strict=True)]
    variant = {"build": BUILD, "command": ["sh", "bench.sh", "{n}"], "metrics": {"time_ms": r"(\d+)"}}
    description = {"params": {"n": 1, "log": "/dev/null"}, "files": ["../src"], "variants": {"v": variant}}
    write_program("bench", description, bench_sh=". ../src/time.sh; echo $(( t * $1 ))")
    return commits


def follow(ck, commits, **keys):
    return ck("run", path="bench", commits=commits, **{"repetitions": 2, "record": "h"} | keys)


def steps(ck, expect, **keys):
    return [
        (row["commit"], round(row["ratio"], 2)) for row in ck("changes", "experiment:h", expect=expect, **keys)["rows"]
    ]


@pytest.mark.parametrize("commits", [None, "HEAD"])
def test_what_was_measured_before_its_commit_is_measured_again_at_it(ck, commits):
    history(100, 100, 100)
    follow(ck, "all", repetitions=6)
    Path("src/time.sh").write_text("t=200")
    follow(ck, None, repetitions=6)
    slow = commit()
    assert [bool(follow(ck, commits, repetitions=6)["points"][-1].get("reused")) for _ in range(2)] == [False, True]
    assert steps(ck, 3) == [(slow, 2)]
    commit()
    assert follow(ck, None, repetitions=6)["points"][0]["reused"]


@pytest.mark.parametrize("first", ["nothing", "before the commit", "one size"])
def test_a_revert_is_measured_at_every_size(ck, first):
    history(100)
    for time in (200, 300):
        commit(time_sh=f"t={time}")
        follow(ck, None, n=[1, 2, 3])
    Path("src/time.sh").write_text("t=200")
    if first == "before the commit":
        follow(ck, None, n=[1, 2, 3])
    revert = commit()
    if first == "one size":
        follow(ck, None, n=1)
    assert [point["provenance"]["git"]["commit"] for point in follow(ck, None, n=[1, 2, 3])["points"]] == [revert] * 3
    commit()
    assert all(point["reused"] for point in follow(ck, None, n=[1, 2, 3])["points"])


def test_the_sources_of_commits_can_be_shared_afterwards(ck):
    history(100, 200)
    follow(ck, "all")
    points = follow(ck, "all", with_sources=True)["points"]
    shutil.rmtree(own_store())
    assert all(point["reused"] for point in points)
    for number, point in enumerate(points):
        ck("checkout", "experiment:h", point=point["point"], path=f"old{number}")
        assert Path(f"old{number}/src/time.sh").read_text().startswith(f"# {number}")


def test_a_range_is_measured_without_touching_the_work_tree_and_its_steps_are_found(ck, cli):
    commits = history(100, 100, "", None, 120, 120, 60, 60)
    Path("src/time.sh").write_text("t=999")
    before = git(".", "status", "--porcelain"), git(".", "reflog")
    result = follow(ck, f"{commits[0]}..HEAD", n=2, log=str(log := Path("builds").absolute()))
    assert [row["time_ms"] for row in result["rows"]] == [200, 200, None, 240, 240, 120, 120]
    assert (statuses(result)[2], len(log.read_text())) == ("build_failed", 6)
    log.unlink()
    assert before == (git(".", "status", "--porcelain"), git(".", "reflog"))
    assert [row["commit"] for row in ck("table", "experiment:h")["rows"]] == commits[1:]
    assert steps(ck, 3) == [(commits[4], 1.2), (commits[6], 0.5)]
    assert steps(ck, 0, last=2) == steps(ck, 0, threshold="30%") == [(commits[6], 0.5)]
    printed = cli("changes", "experiment:h", expect=3).stdout
    assert f"bisect --good={commits[2][:10]} --bad={commits[4][:10]}" in printed
    assert "old fastest_tenth_ms" in printed and "in 6 commits" in printed
    assert "no step of over 3% in the newest 1 of 6 commits" in cli("changes", "experiment:h", "--last=1").stdout
    (axes,) = ck("plot", "experiment:h", file="h.svg")["figure"].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == [one[:7] for one in commits[1:]]
    assert [line.get_xdata()[0] for line in axes.lines if line.get_gid() == "step"] == [3, 5]
    assert 'data-kind="history"' in Path(ck("report", "experiment:h")["file"]).read_text()


def test_a_sample_is_filled_in_and_nights_add_to_it_in_gits_order(ck):
    commits = history(*[100] * 7, 150, 150)
    assert follow(ck, "all", sample=3)["commits"] == commits[::4]
    assert steps(ck, 3) == [(commits[8], 1.5)]
    follow(ck, "all")
    assert all(point.get("reused") for point in follow(ck, "all")["points"])
    night = commit(time_sh="t=400")
    ck("run", path="bench", repetitions=2, record="h")
    Path("src/time.sh").write_text("t=1")
    ck("run", path="bench", repetitions=2, record="h")
    assert steps(ck, 3) == [(commits[7], 1.5), (night, 2.67)]


def test_todays_benchmark_runs_on_commits_from_before_it_was_written_or_changed(ck):
    commits = history(100, 100)
    for name in ("bench.sh", "program.yaml"):  # now it lies beside the code
        Path("src", name).write_text(
            Path("bench", name).read_text().replace("../src/", "./").replace("../src", "time.sh")
        )
    commit()
    edit(Path("src/program.yaml"), "n: 1", "n: 3")
    edit(Path("src/bench.sh"), "t * $1", "2 * t * $1")
    commit()
    times = [
        [row["time_ms"] for row in ck("run", path="src", commits=f"{commits[0]}..", repetitions=1, **keys)["rows"]]
        for keys in ({}, {"benchmark": "bench.sh"})
    ]
    assert times == [[300, 300, 600], [600, 600, 600]]


@pytest.mark.parametrize(
    ("times", "code", "culprits"),
    [
        ((100, 100, None, None, 100, 110, 110, None), 3, [5]),
        ((100, 100, None, 50, "", 50), 0, [2, 3]),
        ((100, None, 101), 0, []),
    ],
)
def test_bisect_steps_round_broken_commits_and_names_none_if_nothing_changed(ck, times, code, culprits):
    commits = history(*times)
    result = ck("bisect", path="bench", good=commits[0], expect=code)
    assert result["candidates"] == [commits[place] for place in culprits]
    assert result["commit"] == (commits[culprits[-1]] if culprits else None)


def test_bisect_gives_the_times_that_its_ratio_comes_from(ck):
    commits = history("$(( 1000 + $$ % 97 ))", "$(( 3000 + $$ * $$ % 499 ))")
    step = ck("bisect", path="bench", good=commits[0], expect=3)["step"]
    assert step["new"] / step["old"] == pytest.approx(step["ratio"], rel=1e-9)


def test_mistakes_name_their_cause(ck):
    commits = history(None, None)
    for keys, cause in [
        ({"commits": "HEAD..HEAD~1"}, "older one first"),
        ({"commits": "nonesuch..HEAD"}, "no commit 'nonesuch'"),
        ({"commits": "all", "benchmark": "../src"}, "every commit would be the same"),
        ({"sample": 3}, "goes with --commits"),
    ]:
        assert cause in ck("run", path="bench", expect=1, **keys)["error"]
    assert "none of 2 commits" in follow(ck, "all", expect=4)["error"]
    assert [ck("changes", "experiment:h")[key] for key in ("commits", "cases")] == [0, 0]
    assert "not an ancestor" in ck("bisect", path="bench", good="HEAD", bad=commits[0], expect=1)["error"]
    assert "the same commit" in ck("bisect", path="bench", good=commits[1], expect=1)["error"]
    assert "fewer than two" in ck("bisect", path="bench", good=commits[0], expect=4)["error"]


def readings(draw, places, level, noise, run=None):
    return [Reading(at, level(at) + draw.gauss(0, noise), 0, run or str(at)) for at in places]


@pytest.mark.parametrize("seed", range(10))
def test_steps_are_found_in_noise_and_neither_a_seam_between_runs_nor_a_bad_night_is_one(seed):
    draw = random.Random(seed)
    planted = readings(draw, range(60), lambda at: 0.05 * (at >= 20) - 0.2 * (at >= 23), 0.005, "sweep")
    assert [step.after for step in find_steps(planted)] == [20, 23]
    first = readings(draw, range(30), lambda _: 0, 0.005, "first")
    for start, drift in ((30, 0.1), (28, 0.5)):
        assert find_steps(first + readings(draw, range(start, 60), lambda _, drift=drift: drift, 0.005, "second")) == []
    again = readings(draw, range(40), lambda at: 1 + 0.1 * (at >= 25), 0.005, "again")
    (step,) = find_steps(first[10:] + again)
    assert (step.after, step.old) == (25, pytest.approx(2.72, rel=0.01))
    nights = readings(draw, range(60), lambda at: 0.5 * (at == 10) + 0.25 * (at >= 40), 0.02)
    assert [step.after for step in find_steps(nights)] == [40]


def test_the_least_visible_step_lies_between_those_that_are_missed_and_found():
    def noisy(step):
        return readings(random.Random(1), range(20), lambda at: math.log1p(step) * (at >= 10), 0.1, "sweep")

    least = least_visible(noisy(0))
    assert not find_steps(noisy(least / 3)) and find_steps(noisy(3 * least))


def test_a_commit_between_two_levels_casts_doubt_on_the_place_of_the_step():
    def step(log, error):
        logs = [0] * 10 + [log] + [0.5] * 10
        (found,) = find_steps([Reading(at, one, error * (at == 10), "sweep") for at, one in enumerate(logs)], 0.3)
        return found.after, found.is_sharp

    assert (step(0.05, 0.01), step(0.15, 0.2)) == ((11, True), (11, False))


def test_a_baseline_in_the_reference_file_does_not_take_the_reference_back(ck):
    ck("add", "program", path="p", template="opencl")
    init_and_commit(".", "p")
    with open_commits(load_program(Path("p").absolute(), "p"), None) as programs:
        assert "p/reference.py" in programs.benchmark


def test_submodules_links_and_large_file_pointers_are_those_of_each_commit(ck):
    history(1)
    Path("library").mkdir()
    Path("library/a").write_text("10\n")
    init_and_commit("library", "a")
    git(".", "-c", "protocol.file.allow=always", "submodule", "add", "-q", "./library", "src/library")
    git(".", "config", "filter.large.smudge", "tail -1")
    Path("src/.gitattributes").write_text("b filter=large\n")
    Path("src/link").symlink_to("b")
    pointer = "version https://git-lfs.github.com/spec/v1\n"
    first = commit(time_sh="t=$(( $(cat ../src/library/a) + $(cat ../src/link) ))", b=f"{pointer}1\n")
    Path("src/library/a").write_text("20\n")
    git("src/library", "commit", "-qam", "More")
    commit(b=f"{pointer}2\n")
    assert [row["time_ms"] for row in follow(ck, f"HEAD,{first}")["rows"]] == [11, 22]


def test_nights_of_shallow_clones_are_ordered_by_date(ck, monkeypatch):
    history(100)
    git(".", "add", "bench")
    for night, time in ((2, 300), (1, 100)):  # measured out of order
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2030-01-0{night}T00:00:00")
        commit(time_sh=f"t={time}")
        git(".", "clone", "-q", "--depth=1", Path.cwd().as_uri(), f"night{night}")
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    for night in (2, 1):
        ck("run", path=f"night{night}/bench", repetitions=1, record="h")
    assert [ratio for _, ratio in steps(ck, 3, path="/")] == [3]


def test_commits_of_one_date_are_ordered_by_git_or_else_said_to_be_in_doubt(ck, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2030-01-01T00:00:00")
    history(100)
    git(".", "add", "bench")
    for night, time in ((1, 100), (2, 300)):
        commit(time_sh=f"t={time}")
        git(".", "clone", "-q", "--depth=1", Path.cwd().as_uri(), f"night{night}")
    for night in (2, 1):
        ck("run", path=f"night{night}/bench", repetitions=1, record="h")
    assert not any("same date" in note for note in ck("changes", "experiment:h", expect=3)["notes"])
    assert any("same date" in note for note in ck("changes", "experiment:h", path="/")["notes"])


@pytest.mark.parametrize("template", ["command", "c", "native", "python", "opencl"])
def test_a_commit_from_before_the_program_is_a_failed_point_without_sources(ck, template):
    Path("notes").write_text("")
    init_and_commit(".", "notes")
    ck("add", "program", path="bench", template=template)
    git(".", "add", "bench")
    git(".", "commit", "-qm", "Add the program")
    points = follow(ck, "all", repetitions=1)["points"]
    outcomes = [(one["status"], "sources" in one["provenance"]) for one in points]
    assert outcomes == [("build_failed", False), ("ok", True)]


def test_changes_and_the_report_say_alike_what_the_noise_can_hide(ck, cli):
    history(100)
    for text in ("t=100", "t=101", "t=102"):  # a few nights tell little about the drift between nights
        commit(time_sh=text)
        ck("run", path="bench", repetitions=2, record="h")
    caveat = f"the noise can hide steps of under {ck('changes', 'experiment:h')['least_visible']:.0%}"
    assert caveat in cli("changes", "experiment:h").stdout
    assert caveat in Path(ck("report", "experiment:h")["file"]).read_text()


def test_commits_that_a_rebase_replaced_make_no_steps(ck, tmp_path_factory):
    old = history(100, 100, 300, 300, 300)
    follow(ck, "all")
    git(".", "reset", "-q", "--hard", old[1])
    assert steps(ck, 3) == [(old[2], 3)]  # a work tree that is only behind hides nothing
    new = [commit(time_sh=f"t=100 # again {number}") for number in range(2)]
    follow(ck, "all")
    git(".", "clone", "-q", "--depth=2", Path.cwd().as_uri(), "shallow")
    for path in (".", "shallow"):
        result = ck("changes", "experiment:h", path=path)
        assert (result["rows"], result["commits"], result["notes"][0][:18]) == ([], 4, "left out 3 commits")
    (axes,) = ck("plot", "experiment:h", file="h.svg")["figure"].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == [one[:7] for one in (*old[:2], *new)]
    assert "left out 3 commits" in Path(ck("report", "experiment:h")["file"]).read_text()
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    assert "several branches" in ck("changes", "experiment:h", path=elsewhere, expect=3)["notes"][-1]
