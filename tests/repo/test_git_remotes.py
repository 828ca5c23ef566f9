"""Remotes and clones in the states that real ones are in."""

import subprocess
from pathlib import Path

import pytest

from programs import write_program
from work_trees import git


def commit(directory):
    git(directory, "add", "-A")
    git(directory, "commit", "-m", "More")


def add(ck, cid, n):
    ck("add", cid, dict={"choices": {"n": n}, "characteristics": {"time_ms": 1}})


def sizes(ck, cid):
    return sorted(row["n"] for row in ck("table", cid)["rows"])


@pytest.fixture
def upstream(ck):
    directory = Path(ck("add", "repo:up", path="up")["path"])
    git(directory, "init", "-b", "trunk")
    add(ck, "up:experiment:x", 1)
    add(ck, "up:experiment:x", 2)
    commit(directory)
    return directory


def test_a_remote_whose_head_is_unborn_gives_its_only_branch_or_asks_for_one(ck, upstream, capsys):
    git(Path.cwd(), "init", "--bare", "-b", "main", "hub")
    ck("add", "repo:early", url="hub")
    assert "no commits yet" in capsys.readouterr().err and ck("pull", "repo:early")["lst"][0]["outcome"] == "up to date"
    git(upstream, "push", "../hub", "trunk")
    ck("add", "repo:late", url="hub")
    ck("pull", "repo:early")
    assert sizes(ck, "late:experiment:x") == sizes(ck, "early:experiment:x") == [1, 2]
    git(upstream, "push", "../hub", "trunk:other")
    assert "--branch, and one of other, trunk" in ck("add", "repo:third", url="hub", expect=1)["error"]


def test_a_clone_of_a_tag_stays_there(ck, upstream):
    git(upstream, "tag", "v1")
    ck("add", "repo:mine", url="up", branch="v1")
    add(ck, "up:experiment:x", 3)
    commit(upstream)
    assert ck("pull", "repo:mine")["lst"][0]["outcome"].startswith("stays at v1")
    assert sizes(ck, "mine:experiment:x") == [1, 2]


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.parametrize(("renamer", "adder"), [("up", "mine"), ("mine", "up")])
def test_points_follow_an_experiment_that_the_other_side_renamed(ck, upstream, renamer, adder, compacted):
    mine = Path(ck("add", "repo:mine", url="up")["path"])
    ck("ren", f"{renamer}:experiment:x", new_data_uoa="y")
    add(ck, f"{adder}:experiment:x", 3)
    if compacted:
        ck("compact", f"{adder}:experiment:x")
    commit(upstream)
    commit(mine)
    ck("pull", "repo:mine")
    assert [item["data_uoa"] for item in ck("list", "mine:experiment:")["lst"]] == ["y"]
    assert sizes(ck, "mine:experiment:y") == [1, 2, 3]
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=mine)


def test_points_do_not_follow_into_an_unrelated_new_experiment(ck, upstream):
    mine = Path(ck("add", "repo:mine", url="up")["path"])
    ck("rm", "up:experiment:x", force=True)
    add(ck, "up:experiment:z", 9)
    add(ck, "mine:experiment:x", 3)
    commit(upstream)
    commit(mine)
    ck("pull", "repo:mine")
    assert (sizes(ck, "mine:experiment:x"), sizes(ck, "mine:experiment:z")) == ([3], [9])


@pytest.mark.parametrize(("cid", "file"), [("dataset:d", "m.npy"), ("experiment:e", "points/0123456789abcdef.jsonl")])
def test_check_tells_of_an_lfs_pointer_and_leaves_it(ck, cid, file):
    (path := Path(ck("add", cid, common_func=True)["path"], file)).parent.mkdir(exist_ok=True)
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n")
    [problem] = ck("check", cid, repair=True, expect=1)["problems"]
    assert "git lfs pull" in problem["advice"] and path.exists()


def test_a_revision_that_a_shallow_clone_lacks_is_explained(ck, upstream):
    write_program(upstream / "p", {"variants": {"a": {"runner": "command", "command": ["echo"], "expect": "^"}}})
    commit(upstream)
    git(Path.cwd(), "clone", "--depth=1", upstream.as_uri(), "shallow")
    assert "--unshallow" in ck("run", path="shallow/p", against="git:HEAD~1", expect=1)["error"]
