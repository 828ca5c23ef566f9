"""Points outlast crashes, crowds, full disks, copies and merges."""

import json
import math
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo import CkError
from ckrepo.names import random_uid
from ckrepo.repos import write_description
from ckrepo_modules.experiment.batches import add_points
from ckrepo_modules.experiment.destination import open_for_recording
from ckrepo_modules.experiment.points import read_points
from ckrepo_modules.experiment.recorder import Recorder
from ckrepo_modules.experiment.search import find_experiments
from recorded import point, record
from work_trees import git

RECORD_FOR_EVER = """
import itertools, resource, sys
from ckrepo_modules.experiment.destination import open_for_recording
from ckrepo_modules.experiment.recorder import Recorder
entry = open_for_recording("x")
if len(sys.argv) > 1:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
with Recorder(entry) as recorder:
    for n in itertools.count():
        point = {"variant": "a", "params": {"n": n}, "status": "ok", "metrics": {}, "samples": {"t": [1.5] * 200}}
        print(recorder.add(point), flush=True)
"""
ADD_MANY = """
import sys, ckrepo
for n in range(int(sys.argv[2])):
    point = {"choices": {"who": sys.argv[1], "n": n}, "characteristics": {"time_ms": 1}, "tags": sys.argv[1]}
    result = ckrepo.access({"action": "add", "module_uoa": "experiment", "experiment_uoa": "x", "dict": point})
    print(result["point"], flush=True)
"""


def python(code, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", code, *arguments], stdout=subprocess.PIPE, text=True, **options
    )


def ids(ck, name="x"):
    return {row["point"] for row in ck("table", f"experiment:{name}")["rows"]}


def add(ck, n, name="x", **more):
    features = {"board": "the same long description " * 20}
    given = {"choices": {"n": n}, "features": features, "characteristics": {"time_ms": 1.5}, **more}
    return ck("add", "experiment", experiment_uoa=name, dict=given)["point"]


def segments(ck, name="x"):
    return sorted(Path(ck("find", f"experiment:{name}")["path"], "points").glob("*.jsonl"))


def test_four_processes_add_to_one_new_experiment_while_it_is_compacted_and_read(ck):
    writers = [python(ADD_MANY, f"w{index}", "40") for index in range(4)]
    acknowledged = {writers[0].stdout.readline().strip()}
    seen = set()
    while any(writer.poll() is None for writer in writers):
        ck("compact", "experiment:x")
        assert seen <= (seen := ids(ck))
    for writer in writers:
        acknowledged |= set(writer.stdout.read().split())
        assert writer.wait() == 0
    assert len(acknowledged) == 160 and ids(ck) == acknowledged
    assert sorted(ck("load", "experiment:x")["dict"]["tags"]) == ["w0", "w1", "w2", "w3"]


@pytest.mark.parametrize("writer", [(RECORD_FOR_EVER,), (ADD_MANY, "w", "99999")], ids=["sweep", "add"])
def test_kill_9_loses_no_acknowledged_point(ck, writer):
    delays, acknowledged = random.Random(1), set()
    for _ in range(5):
        process = python(*writer)
        first = process.stdout.readline()
        time.sleep(delays.uniform(0, 0.03))
        process.kill()
        acknowledged |= set((first + process.stdout.read()).split())
        process.wait()
        assert acknowledged <= ids(ck)
    ck("check")
    assert sorted(segments(ck)[0].parent.iterdir()) == segments(ck)  # they are sealed by now, and nothing is left over


def test_a_write_that_does_not_fit_gives_an_error_and_loses_nothing(ck):
    process = python(RECORD_FOR_EVER, "20000", stderr=subprocess.PIPE)
    output, errors = process.communicate()
    assert process.returncode == 1 and "File too large" in errors and "are kept in" in errors
    assert len(output.split()) > 10 and ids(ck) == set(output.split())
    ck("check")


@pytest.mark.parametrize("command", [["compact"], ["add", "--dict={characteristics: {t: 1}}"]])
def test_a_command_with_no_room_leaves_the_experiment_as_it_was(ck, cli, command):

    held = {add(ck, n) for n in range(3)}
    before = segments(ck)
    full = cli(
        command[0],
        "experiment:x",
        *command[1:],
        expect=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)),
        env={"PYTHONDONTWRITEBYTECODE": "1"},  # the limit would cut byte code short
    )
    assert "File too large" in full.stderr
    assert sorted(before[0].parent.iterdir()) == before and ids(ck) == held


def test_a_running_sweep_is_visible_and_is_copied_but_keeps_out_of_the_work_tree(ck):
    with Recorder(open_for_recording("x")) as recorder:
        first = recorder.add(point(n=1))
        assert ids(ck) == {first} and not segments(ck)
        assert ck("load_point", "experiment:x")["record"]["params"] == {"n": 1}
        ck("cp", "experiment:x", new_data_uoa="y")
        second = recorder.add(point(n=2))
    assert ids(ck, "y") == {first}
    assert [row["point"] for row in ck("table", "experiment:x")["rows"]] == [first, second]


def test_rm_clears_what_a_killed_run_left(ck):
    process = python(RECORD_FOR_EVER)
    process.stdout.readline()
    process.kill()
    process.communicate()
    ck("rm", "experiment:x", force=True)
    ck("add", "experiment:x")
    assert not ids(ck)


class Clone:
    def __init__(self, path, origin=None):
        self.path = path
        if origin:
            git(origin.path, "clone", origin.path, path)
        else:
            write_description(path, "team", random_uid())
            git(self.path, "init", "-b", "main")

    def __enter__(self):
        os.chdir(self.path)

    def __exit__(self, *_):
        git(self.path, "add", "-A")
        git(self.path, "commit", "--allow-empty", "-m", "Record")

    def merge(self, other):
        os.chdir(self.path)
        git(self.path, "pull", "--no-rebase", "--no-edit", other.path, "main")


def test_two_clones_that_each_create_tag_and_fill_an_experiment_merge_to_the_union(ck, tmp_path):
    with (first := Clone(tmp_path / "first")):
        pass
    second = Clone(tmp_path / "second", first)
    with first:
        held = {add(ck, 1, tags="a,both", meta={"first": 1}), add(ck, 2)}
    with second:
        held |= {add(ck, 1, tags="b,both", meta={"second": 2}), add(ck, 3)}
    first.merge(second)
    assert len(held) == 4 and ids(ck) == held
    meta = ck("load", "experiment:x")["dict"]
    assert sorted(meta["tags"]) == ["a", "b", "both"] and meta["meta"] == {"first": 1, "second": 2}


@pytest.mark.parametrize("swept", [0, 300])
def test_compacting_and_deleting_in_both_clones_does_not_upset_a_merge(ck, tmp_path, swept):
    with (first := Clone(tmp_path / "first")):
        record("x", (point(n=n) for n in range(swept)))
        add(ck, 0), add(ck, 0), add(ck, 0)
        held = ids(ck)
    second = Clone(tmp_path / "second", first)
    for _ in range(3):
        for clone in (first, second):
            with clone:
                held.add(add(ck, 0))
                held -= set(ck("delete_points", "experiment:x", point=min(held & ids(ck)))["deleted"])
                assert ck("compact", "experiment:x")["segments_after"] == 1
                held |= {add(ck, 0), add(ck, 0)}
        first.merge(second)
        second.merge(first)
        assert ids(ck) == held


@pytest.mark.parametrize("size", [0, 2000, 100_000])
def test_git_sees_no_likeness_between_points_that_were_added_with_the_same_content(ck, tmp_path, size):
    features = {"log": random.Random(size).randbytes(size).hex()}
    with (clone := Clone(tmp_path / "clone")):
        held = [add(ck, 0, features=features) for _ in range(30)]
    with clone:
        for path in segments(ck):
            path.unlink()
        held = {add(ck, 0, features=features) for _ in held}
    command = ["git", "show", "--find-renames=50%", "--diff-filter=R", "--name-only", "--format="]
    assert subprocess.check_output(command) == b"" and ids(ck) == held


def test_a_point_that_was_added_in_format_1_opens_whole_beside_a_new_one(ck):
    add(ck, 1)
    [old] = (Path(__file__).parents[1] / "fixtures" / "format-1").glob("*.jsonl")
    shutil.copy(old, segments(ck)[0].parent)
    _, shared, stored = map(json.loads, old.read_text().splitlines())
    del stored["ref"]
    for action in ("check", "compact"):
        ck(action, "experiment:x")
        loaded = ck("load_point", "experiment:x", point=stored["point"])
        assert loaded["record"] == stored | {"provenance": shared["provenance"]}
        assert loaded["dict"]["0001"] == shared["provenance"]["details"]["ck_point"]
        assert ck("get", "experiment:x", flat_keys_list="##choices#n#min", sort_index=0)["table"]["0"] == [[1], [133]]


def test_a_checkout_with_crlf_is_not_damaged(ck):
    held = {add(ck, 1)}
    for path in segments(ck):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    ck("check")
    assert ids(ck) == held


def test_a_directory_alone_is_an_experiment_and_copying_over_gives_the_union(ck, home, monkeypatch, tmp_path):
    gone, kept = add(ck, 1, tags="old"), add(ck, 2)
    theirs = tmp_path / "other" / "local" / "experiment" / "x"
    shutil.copytree(home / "local" / "experiment" / "x", theirs)
    ck("delete_points", "experiment:x", point=gone)
    ck("compact", "experiment:x")
    ck("update", "experiment:x", dict={"tags": ["mine"]})
    with monkeypatch.context() as other:
        other.setenv("CK_LITE_HOME", str(tmp_path / "other"))
        assert ids(ck) == {gone, kept}
        new = add(ck, 3, tags="theirs")
    shutil.copytree(theirs, home / "local" / "experiment" / "x", dirs_exist_ok=True)
    assert ids(ck) == {kept, new}
    assert sorted(ck("load", "experiment:x")["dict"]["tags"]) == ["mine", "theirs"]


def test_the_files_under_cm_depend_on_the_name_alone(ck):
    def files(name):
        return {
            path.name: path.read_bytes() for path in Path(ck("find", f"experiment:{name}")["path"], ".cm").iterdir()
        }

    ck("add", "experiment:x")
    plain = files("x")
    ck("rm", "experiment:x", force=True)
    ck("add", "experiment:y", tags="t", dict={"a": 1}, data_name="A long name")
    ck("ren", "experiment:y", new_data_uoa="x")
    assert files("x") == plain
    assert ck("load", "experiment:x")["dict"] == {"a": 1, "tags": ["t"], "data_name": "A long name"}


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
DOCUMENTS = st.recursive(
    VALUES, lambda inner: st.dictionaries(st.sampled_from("abc"), inner) | st.lists(inner, max_size=2)
)


@settings(max_examples=25)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), DOCUMENTS), max_size=4))
def test_metadata_reads_back_as_last_written(ck, versions):
    name = f"experiment:e{random_uid()}"
    for version in versions:
        loaded = ck("update", name, dict=version, substitute=True)["dict"]
        assert json.dumps(loaded, sort_keys=True) == json.dumps(version, sort_keys=True)


@settings(max_examples=40)
@given(st.dictionaries(st.text(max_size=5), VALUES, max_size=3), st.lists(st.floats(), max_size=8))
def test_any_values_read_back_exactly(ck, params, samples):
    entry = open_for_recording(f"e{random_uid()}")
    with Recorder(entry) as recorder:
        recorder.add({"variant": "a", "params": params, "status": "ok", "metrics": {}, "samples": {"time_ms": samples}})
    [read] = read_points(entry)
    assert repr((read["params"], read["samples"]["time_ms"])) == repr((params, samples))
    assert ck("table", str(entry))["rows"][0]["samples"] == len(samples)
    assert ck("list_points", str(entry))["points"] == [read["point"]]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["import", "delete", "compact"]), st.integers(0, 3)), max_size=8))
def test_imports_deletions_and_compactions_in_any_order_keep_the_right_points(ck, steps):
    entry, living = open_for_recording(f"e{random_uid()}"), set()
    for step, n in steps:
        if step == "import":
            assert add_points(entry, [point(n=one) for one in range(n + 1)]) == len(set(range(n + 1)) - living)
            living |= set(range(n + 1))
        elif step == "delete":
            ck("delete_points", str(entry), where=f"n == {n}")
            living.discard(n)
        else:
            ck("compact", str(entry))
        assert sorted(row["n"] for row in ck("table", str(entry))["rows"]) == sorted(living)
        assert sorted(one["params"]["n"] for one in read_points(entry)) == sorted(living)


def test_a_bulk_add_with_one_bad_point_adds_nothing():
    entry = open_for_recording("x")
    with pytest.raises(CkError, match=r"cannot record.*status"):
        add_points(entry, [point(), point(status="fine")])
    assert read_points(entry) == []


DAMAGE = {
    "cut short": (lambda content: content[:-30], 2, "1 line cannot be read"),
    "last line lost": (lambda content: content[: content.rindex(b'{"point"')], 2, "checksum"),
    "a digit changed": (lambda content: content.replace(b'"n":2', b'"n":7'), 3, "checksum"),
    "a wrong type": (lambda content: content.replace(b'{"n":2}', b"[2]"), 2, "params"),
    "header lost": (lambda content: b"\xff" + content, 3, "line 1"),
    "deep nesting": (lambda content: content + b"[" * 100_000, 3, "cannot be read"),
    "empty": (lambda content: b"", 0, "line 1"),
}


@pytest.mark.parametrize(("spoil", "left", "cause"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_told_every_time_hides_nothing_else_and_can_be_repaired(ck, capsys, spoil, left, cause):
    record("x", [point(n=n) for n in range(3)])
    [path] = segments(ck)
    sound = {add(ck, 8), add(ck, 9)}
    ids(ck)
    path.write_bytes(spoiled := spoil(path.read_bytes()))
    for _ in range(2):
        result = ck("table", "experiment:x")
        assert len(result["rows"]) == 2 + left and path.name in result["warnings"][0]
        assert path.name in capsys.readouterr().err
    ck("compact", "experiment:x")
    assert path.read_bytes() == spoiled
    assert cause in ck("check", expect=1)["problems"][0]["problem"]
    ck("check", "experiment:x", repair=True)
    assert ck("check")["problems"] == [] and sound <= ids(ck) and len(ids(ck)) == 2 + left
    assert [aside.read_bytes() for aside in (path.parent.parent / "damaged").iterdir()] == [spoiled]


def test_check_finds_unreadable_metadata_in_any_module(ck):
    Path(ck("add", "dataset:d", common_func=True)["path"], ".cm", "meta.json").write_text("{")
    next(Path(ck("add", "experiment:x", tags="t")["path"], "meta").iterdir()).write_text("[]")
    assert [problem["entry"] for problem in ck("check", expect=1)["problems"]] == [
        "local:dataset:d",
        "local:experiment:x",
    ]
    ck("check", "experiment:x", repair=True)
    assert ck("load", "experiment:x")["dict"] == {}


def test_a_newer_format_asks_for_an_upgrade_and_is_never_touched(ck):
    add(ck, 1)
    newer = segments(ck)[0].with_name("newer.jsonl")
    newer.write_text('{"ck_lite_format": 3}\n')
    for action in ("table", "list_points", "compact", "check"):
        assert "upgrade ck-lite" in ck(action, "experiment:x", expect=1)["error"]
    ck("check", "experiment:x", repair=True, expect=1)
    assert newer.exists()


def test_a_spoiled_or_unwritable_cache_costs_only_time(ck, home):
    held = {add(ck, 1)}
    ids(ck)
    [cached] = home.glob("cache/experiments/*/tables/*")
    cached.write_bytes(cached.read_bytes().replace(min(held).encode(), b"0" * 16))
    assert ids(ck) == held
    shutil.rmtree(home / "cache")
    (home / "cache").write_text("no directory")
    assert ids(ck) == held


def test_the_search_of_all_experiments_follows_changes(ck):
    def found(*wanted):
        return sorted(entry.name for entry in find_experiments(*wanted))

    for name, source in (("a", "one"), ("b", "two"), ("c", "one")):
        record(name, [point(n=n, source={"source_hash": source}) | {"program": "p"} for n in (1, 2)])
    assert found("another name", ["one"]) == ["a", "c"]
    ck("rm", "experiment:a", force=True)
    record("b", [point(n=3) | {"program": "q"}])
    assert (found("p"), found("q"), found("r")) == (["b", "c"], ["b"], [])


def test_non_finite_numbers_stay_distinct_and_json_output_is_strict(cli):
    record("x", [point(n=1) | {"metrics": {"a": math.nan, "b": math.inf, "c": -math.inf}}])
    [row] = json.loads(cli("table", "experiment:x", "--columns=a,b,c", "--format=json").stdout)
    assert row == {"a": "NaN", "b": "Infinity", "c": "-Infinity"}


@pytest.mark.parametrize("name", ["program:x", "a*", "../x", "X", "nowhere:experiment:x"])
def test_a_name_that_cannot_be_recorded_to_is_refused_at_once(name):
    open_for_recording("x")
    with pytest.raises(CkError):
        open_for_recording(name)


def test_a_cached_tag_search_follows_changes(ck, monkeypatch):
    def tagged():
        return [item["data_uoa"] for item in ck("search", "experiment", tags="t")["lst"]]

    monkeypatch.setattr("ckrepo_modules.experiment.kind._WORTH_CACHING", 1)
    paths = {name: ck("add", f"experiment:{name}", tags="t" if name == "a" else "u")["path"] for name in "abc"}
    time.sleep(2.1)  # fresher directories are not cached
    assert tagged() == tagged() == ["a"]
    ck("update", "experiment:a", dict={"tags": []})
    ck("update", "experiment:b", tags="t")
    Path(paths["c"], ".cm", "meta.json").write_text('{"tags": ["t"]}')
    assert tagged() == ["b", "c"]


def test_nothing_is_changed_through_a_link_in_an_entry(ck, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine.jsonl").write_text("my own notes")
    Path(ck("add", "experiment:x")["path"], "points").symlink_to(outside)
    assert "is a link" in ck("check", "experiment:x", repair=True, expect=1)["error"]
    assert "is a link" in ck("add", "experiment:x", dict={"characteristics": {"t": 1}}, expect=1)["error"]
    assert [path.name for path in outside.iterdir()] == ["mine.jsonl"]
