import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ckrepo


def names(result):
    return [item["data_uoa"] for item in result["lst"]]


def test_add_writes_the_layout_that_ck_reads(ck, home):
    added = ck("add", "script:one", dict={"a": 1}, tags="x,y")
    local, uid = home / "local", added["data_uid"]
    assert json.loads((local / "script/one/.cm/meta.json").read_text()) == {"a": 1, "tags": ["x", "y"]}
    assert json.loads((local / "script/one/.cm/info.json").read_text())["backup_data_uid"] == uid
    assert (local / "script/.cm/alias-a-one").read_text() == f"{uid}\n"
    assert (local / f"script/.cm/alias-u-{uid}").read_text() == "one\n"
    assert (local / ".cm/alias-a-script").read_text() == "84e27ad9dd12e734\n"
    assert ck("load", f"84e27ad9dd12e734:{uid}")["dict"]["a"] == 1


def test_an_entry_with_no_name_is_named_by_its_uid(ck):
    added = ck("add", "script")
    assert Path(added["path"]).name == added["data_uid"]


def test_update_merges_dicts_and_replaces_lists(ck):
    ck("update", "script:one", dict={"a": {"b": 1, "c": [1, 2]}})
    assert ck("update", "script:one", dict={"a": {"c": [3]}})["dict"] == {"a": {"b": 1, "c": [3]}}
    assert ck("update", "script:one", dict={"z": 1}, substitute="yes")["dict"] == {"z": 1}


def test_a_copy_gets_a_new_uid_and_a_rename_keeps_it(ck, home):
    uid = ck("add", "script:one", dict={"a": 1})["data_uid"]
    copy = ck("cp", "script:one", cids=["::two"])
    assert copy["data_uid"] != uid
    assert copy["dict"] == {"a": 1}
    assert ck("ren", "script:one", new_data_uoa="One")["data_uid"] == uid
    assert names(ck("list", "script")) == ["One", "two"]
    assert not (home / "local/script/.cm/alias-a-one").exists()
    ck("mv", "script:One", cids=["two"], expect=16)


def test_mv_goes_to_another_repository(ck):
    ck("add", "repo:other")
    uid = ck("add", "script:one")["data_uid"]
    moved = ck("mv", "script:one", cids=["other::"])
    assert (moved["repo_uoa"], moved["data_uid"]) == ("other", uid)
    assert ck("find", "script:one")["number_of_entries"] == 1


def test_wildcards_and_searches(ck):
    ck("add", "script:a1", tags="x,y", dict={"deep": {"key": "Value"}})
    ck("add", "script:a2", tags="x")
    ck("add", "script:b1")
    assert names(ck("list", "script:a*")) == ["a1", "a2"]
    assert names(ck("list", "loc*:scr?pt:?1")) == ["a1", "b1"]
    assert names(ck("search", "script", tags="x,y")) == ["a1"]
    assert names(ck("search", "script", tags="X")) == []
    assert names(ck("search", search_dict={"deep": {"key": "Value"}})) == ["a1"]
    assert names(ck("search", "script", search_string="val*", ignore_case=True)) == ["a1"]


def test_rm_of_several_needs_force(ck, cli):
    for name in ("a1", "a2", "b"):
        ck("add", f"script:{name}")
    assert "--force" in cli("rm", "script:a*", expect=1).stderr
    cli("rm", "script:a*", "-f")
    assert names(ck("list", "script")) == ["b"]
    ck("rm", "script", force=True, expect=1)
    ck("rm", "script:a1", force=True, expect=16)


@pytest.mark.parametrize("name", ["../up", "a/b", ".hidden", "x" * 300, "a*", "line\nbreak", " edge", "nul\0"])
def test_a_name_that_is_no_safe_directory_is_refused(ck, name):
    assert "cannot name" in ck("add", module_uoa="script", data_uoa=name, expect=1)["error"]


def test_names_cannot_reach_outside_a_repository(ck, home):
    ck("add", "script:one")
    for module, name in [("script", ".."), ("..", "local"), ("script", "../script/one")]:
        ck("rm", module_uoa=module, data_uoa=name, force=True, expect=16)
    assert (home / "local/script/one").is_dir()


def test_names_must_differ_in_more_than_case(ck):
    ck("add", "script:one")
    assert "letter case" in ck("add", "script:ONE", expect=1)["error"]
    ck("add", "script:one", expect=16)


def test_a_new_module_is_made_on_purpose(ck):
    assert "did you mean 'program'" in ck("add", "progam:x", expect=16)["error"]
    ck("add", "module:note")
    ck("add", "note:x")
    assert names(ck("list", "note")) == ["x"]


def test_a_directory_copied_alone_is_an_entry(ck, home):
    added = ck("add", "script:one")
    other = Path(ck("add", "repo:other")["path"])
    shutil.copytree(added["path"], other / "script" / "one")
    assert ck("load", "other:script:one")["data_uid"] == added["data_uid"]


def test_the_repository_around_the_working_directory_comes_first(ck, monkeypatch):
    ck("add", "script:one")
    Path("project/deep").mkdir(parents=True)
    Path("project/.ckr.json").write_text('{"data_uoa": "local"}')
    monkeypatch.chdir("project/deep")
    assert ck("add", "script:one")["repo_uoa"] == "local-here"
    assert [item["repo_uoa"] for item in ck("list", "script")["lst"]] == ["local-here", "local"]


def test_bundled_entries_are_read_only_and_a_copy_has_its_kernels(ck):
    assert "read-only" in ck("rm", "program:sgemm", force=True, expect=1)["error"]
    assert "read-only" in ck("update", "program:sgemm", tags="x", expect=1)["error"]
    copy = Path(ck("cp", "program:sgemm", cids=["mine"])["path"])
    assert (copy / "sgemm" / "tiled.cl").is_file()


def test_a_program_that_two_repositories_hold_does_not_run(ck):
    ck("add", "program:sgemm", template="python")
    error = ck("run", "program:sgemm", expect=1)["error"]
    assert "local:program:sgemm" in error
    assert "bundled:program:sgemm" in error


def test_one_damaged_entry_does_not_hide_the_others(ck, capsys):
    broken = Path(ck("add", "script:a", tags="x")["path"]) / ".cm" / "meta.json"
    ck("add", "script:b", tags="x")
    broken.write_text("{oops")
    assert names(ck("search", "script", tags="x")) == ["b"]
    assert "script:a" in capsys.readouterr().err
    assert str(broken) in ck("load", "script:a", expect=1)["error"]


def test_metadata_that_is_not_json_leaves_nothing_behind(ck, home):
    ck("add", "script:one", dict={"a": object()}, expect=1)
    assert list((home / "local" / "script").iterdir()) == []


def test_of_several_adds_of_one_name_exactly_one_wins():
    request = {"action": "add", "cid": "script:one"}
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(ckrepo.access, [request] * 8))
    assert sorted(result["return"] for result in results) == [0] + [16] * 7
    winner = next(result for result in results if not result["return"])
    assert ckrepo.access("load script:one")["data_uid"] == winner["data_uid"]


def test_a_part_of_a_name_suggests_the_entries_that_contain_it(ck):
    for name in ("cbench-automotive-susan", "cbench-automotive-bitcount"):
        ck("add", f"dataset:{name}")
    assert ck("find", "dataset:susan", expect=16)["error"].endswith("did you mean 'cbench-automotive-susan'?")
    assert ck("find", "dataset:cbench", expect=16)["error"].count("cbench-") == 2
    assert "banded" not in ck("find", "dataset:cbench", expect=16)["error"]
