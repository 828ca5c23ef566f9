"""CK's interface to experiments, CK's own data, and CK itself where it is installed."""

import json
import shutil
from pathlib import Path

import pytest

from ckrepo_modules.ck.flat import series_of_flat, with_statistics
from recorded import on_device, point, record

TIME = "##characteristics#run#execution_time"


def add(ck, given, **keys):
    return ck("add", "experiment", experiment_uoa="x", dict=given, **keys)


def timed(n, *seconds, **more):
    return {"choices": {"n": n}, "characteristics_list": [{"run": {"execution_time": one}} for one in seconds], **more}


def view(listing, point_id, part="flat"):
    return json.loads(Path(listing["path"], f"ckp-{point_id}.{part}.json").read_text())


def snapshot(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def ragged(home):
    """An experiment in CK's layout, with a stale count, differing keys and failures."""
    directory = home / "local" / "experiment" / "x"
    (directory / ".cm").mkdir(parents=True)
    (directory / ".cm" / "meta.json").write_text('{"points": "9", "tags": ["old"]}')
    run = "##characteristics#run#"
    points = [
        {"##choices#n": ["8"] * 2, TIME: [0.25, 0.75], run + "a#Gflops/s": [2, 4], run + "match": [1, 1, 0]},
        {"##choices#n": [16], TIME: [-1.0], run + "a#size": [1], run + "b#size": [2], run + "file": ["k.cl"]},
        {"##choices#n": [32], TIME: [1.0], run + "run_success": ["yes", "no"], run + "fail_reason": ["return code 3"]},
        {"##pipeline_state#fail": ["yes"], "##characteristics#compile#compilation_success": ["no"]},
    ]
    for index, series in enumerate(points):
        flat = {f"{key}#all": samples for key, samples in series.items()}
        (directory / f"ckp-{index:016}.flat.json").write_text(json.dumps(flat))
    return directory


@pytest.fixture
def real_ck(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "benchmarks")
    from real_ck import RealCk, ck_python

    if not ck_python():
        pytest.skip("CK 2.6.4 is not installed; see benchmarks/real_ck.py")
    return lambda repository: RealCk(tmp_path / "ck-home", Path(repository).resolve())


def test_cks_points_get_short_names_times_and_statuses(ck, ragged):
    rows = ck("table", "experiment:x")["rows"]
    assert [(row["n"], row["time_ms"], row["status"]) for row in rows] == [
        (8, 500, "wrong_result"),
        (16, None, "ok"),
        (32, 1000, "crashed"),
        (None, None, "build_failed"),
    ]
    assert (rows[0]["Gflops/s"], rows[0]["match"], rows[0]["verified"]) == (3, 0, False)
    assert (rows[1]["a_size"], rows[1]["b_size"], rows[1]["file"], rows[2]["message"]) == (
        1,
        2,
        "k.cl",
        "return code 3",
    )
    assert len(ck("table", "experiment:x", where="`Gflops/s` > 2")["rows"]) == 1
    assert "backticks" in ck("table", "experiment:x", where="Gflops/s > 2", expect=1)["error"]


def test_all_of_cks_points_are_listed_in_place_and_beside_ours(ck, ragged):
    listing = ck("list_points", "experiment:x")
    assert listing["path"] == str(ragged) and listing["points_count"] == 4
    before = snapshot(ragged)
    ours = add(ck, timed(64, 2.0))["point"]
    listing = ck("list_points", "experiment:x")
    assert listing["points_count"] == 5 and before.items() <= snapshot(ragged).items()
    assert view(listing, ours)[TIME + "#min"] == 2 and view(listing, "0" * 16)[TIME + "#all"] == [0.25, 0.75]


def test_a_damaged_file_of_cks_is_told_and_can_be_deleted(ck, ragged):
    (ragged / f"ckp-{1:016}.flat.json").write_text('{"##choices')
    result = ck("table", "experiment:x")
    assert len(result["rows"]) == 3 and "not valid JSON" in result["warnings"][0]
    assert "delete_points" in ck("check", expect=1)["problems"][0]["advice"]
    ck("delete_points", "experiment:x", point=f"{1:016}")
    ck("check")
    assert ck("load", "experiment:x")["dict"] == {"points": "3", "tags": ["old"]}


def test_an_added_point_comes_back_as_ck_gives_it(ck):
    given = timed("8", 1.0, 3.0, features={"list": [1, {"c": 2}]}, characteristics={"frames": "@@1.5,2.5"})
    added = add(ck, given | {"tags": "a,b", "meta": {"kind": "demo"}})
    loaded = ck("load_point", "experiment:x")["dict"]
    assert (
        loaded["features_flat"]
        == added["flat_features"]
        == {"##choices#n": "8", "##features#list@0": 1, "##features#list@1#c": 2}
    )
    assert [loaded["flat"][f"{TIME}#{end}"] for end in ("all", "mean", "range_percent", "repeats")] == [[1, 3], 2, 2, 2]
    assert loaded["flat"]["##characteristics#frames#all"] == [1.5, 2.5]
    assert view(ck("list_points", "experiment:x"), added["point"], "0001") == loaded["0001"]
    [row] = ck("table", "experiment", tags="a,b")["rows"]
    assert (row["n"], row["time_ms"], row["origin"], row["verified"]) == (8, 2000, "added", False)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"choices": [1]},
        {"characteristics_list": [1]},
        {"characteristics": {"t": "@@x"}},
        {"choices": {"a": object()}},
    ],
)
def test_a_bad_point_is_refused_and_leaves_nothing(ck, given):
    add(ck, given, expect=1)
    assert ck("list", "local:experiment:*")["lst"] == []


def test_a_number_that_was_recorded_as_text_is_a_metric(ck):
    add(ck, {"characteristics": {"execution_time": "0.250", "rate": " 1e3", "version": "1.10"}})
    [row] = ck("table", "experiment:x")["rows"]
    assert (row["time_ms"], row["rate"], row["version"]) == (250, 1000, "1.10")


def test_runs_are_pooled_only_on_request(ck):
    add(ck, timed(8, 1.0))
    newest = add(ck, timed(8, 2.0))["point"]
    assert ck("list_points", "experiment:x")["points"] == [newest]
    assert add(ck, timed(8, 3.0), search_point_by_features="yes")["dict_flat"][TIME + "#all"] == [2, 3]
    assert add(ck, timed(9, 4.0), search_point_by_features="yes")["dict_flat"][TIME + "#all"] == [4]
    assert ck("list_points", "experiment:x", all=True)["points_count"] == 3


def test_points_without_choices_do_not_replace_each_other(ck):
    added = [add(ck, {"characteristics": {"y": y}})["point"] for y in range(3)]
    assert ck("list_points", "experiment:x")["points"] == sorted(added)


def test_points_of_an_edited_program_are_listed_without_the_older_ones(ck):
    record("x", [point(n=n, source={"source_hash": source}) for n, source in ((1, "old"), (2, "new"), (3, "new"))])
    newer = ck("table", "experiment:x", where="n > 1")["rows"]
    assert ck("list_points", "experiment:x")["points"] == sorted(row["point"] for row in newer)


def test_views_follow_the_programs_keys_and_hide_failures(ck):
    keys = {"##characteristics#rate": "2 * time_ms", "##choices#file": "variant + '.cl'", "##choices#gone": "lws"}
    made = point(count=3, source={"ck_keys": keys}, n=1)
    record("x", [made, point(status="crashed", n=2)])
    listing = ck("list_points", "experiment:x")
    [listed] = listing["points"]
    flat = view(listing, listed)
    assert flat["##characteristics#rate#all"] == [2 * time for time in made["samples"]["time_ms"]]
    assert flat["##choices#file#all_unique"] == ["a.cl"] and "##choices#gone#all" not in flat
    both = ck("list_points", "experiment:x", failed=True)
    assert sorted(view(both, one)["##pipeline_state#fail#min"] for one in both["points"]) == ["no", "yes"]
    record("x", [point(n=1, seed=2)])
    again = ck("list_points", "experiment:x")
    assert [path.name[4:20] for path in Path(again["path"]).glob("*.flat.json")] == again["points"] != [listed]


def test_get_gives_a_table_for_each_experiment_and_points_to_delete(ck):
    for n in (3, 1, 2):
        add(ck, timed(n, n / 2, 9.0, meta={"kind": "demo"}))
    record("y", [point(n=7)])
    keys = ["##choices#n#min", TIME + "#all", "##nothing#min"]
    got = ck("get", "experiment", meta={"kind": "demo"}, flat_keys_list=keys, sort_index=0)
    assert got["table"] == {"0": [[1, 0.5, None], [2, 1.0, None], [3, 1.5, None]]}
    assert [about["features"]["##choices#n"] for about in got["mtable"]["0"]] == [1, 2, 3]
    assert ck("get", "local:experiment:*", flat_keys_index="##choices#n")["table"]["1"] == [[7]]
    ck("delete_points", "experiment", points=got["points"][:2])
    assert ck("list_points", "experiment:x")["points"] == [got["points"][2]["point_uid"]]


def test_a_mistaken_deletion_deletes_nothing(ck):
    kept = add(ck, timed(1, 1.0))["point"]
    assert "say which" in ck("delete_points", "experiment:x", expect=1)["error"]
    assert "no point 'zz'" in ck("delete_points", "experiment:x", point=[kept, "zz"], expect=1)["error"]
    assert ck("delete_points", "experiment:x", points=[])["deleted"] == []
    assert ck("load_point", "experiment:x", point=kept[:6])["point"] == kept


def test_an_export_reads_back_the_same_and_replaces_nothing(ck, monkeypatch):
    record("x", [point(source=on_device("GPU"), n=1), point("b", status="timeout", source=on_device("GPU"), n=2)])
    columns = {"columns": "point,variant,n,status,time_ms,gflops,device,samples", "sort": "n"}
    rows = ck("table", "experiment:x", **columns)["rows"]
    ck("export", "experiment:x", format="ck", file="out")
    assert "exists" in ck("export", "experiment:x", format="ck", file="out", expect=1)["error"]
    assert "neither empty" in ck("export", "experiment:x", format="ck", file=".", expect=1)["error"]
    monkeypatch.chdir("out")
    assert ck("table", "out:experiment:x", **columns)["rows"] == rows


def test_ck_itself_reads_an_export(ck, real_ck):
    record("x", [point(n=n) for n in range(3)])
    add(ck, timed(9, 1.0, 2.0, tags="shared"))
    ck("export", "experiment:x", format="ck", file="out")
    named = {"module_uoa": "experiment", "data_uoa": "x"}
    get = {"flat_keys_list": ["##choices#n#min", TIME + "#mean"], "sort_index": 0}
    with real_ck("out") as theirs:
        points = theirs.access(action="list_points", **named)["points"]
        assert len(points) == 4 and points == ck("list_points", "experiment:x")["points"]
        assert theirs.access(action="get", **named, **get)["table"] == ck("get", "experiment:x", **get)["table"]
        loaded = theirs.access(action="load_point", point=points[0], **named)["dict"]
        assert loaded == ck("load_point", "experiment:x", point=points[0])["dict"]
        assert len(theirs.access(action="search", module_uoa="experiment", tags="shared")["lst"]) == 1
        pooled = theirs.access(
            action="add",
            module_uoa="experiment",
            experiment_uoa="x",
            dict=timed(9, 3.0),
            search_point_by_features="yes",
        )
        assert pooled["dict_flat"][TIME + "#all"] == [1, 2, 3]


def test_ck_itself_computes_the_same_flat_keys(ck, real_ck):
    given = timed("8", 1.0, 3.5, 2.0, features={"a": [1, {"b": "x"}], "on": True}, pipeline_state={"fail": "no"})
    Path("theirs").mkdir()
    with real_ck("theirs") as theirs:
        expected = theirs.access(action="add", module_uoa="experiment", experiment_uoa="x", dict=given)
    ours = add(ck, given)
    assert ours["flat_features"] == expected["flat_features"]
    estimated = TIME + "#exp"  # `add` leaves out the density estimate, which would load numpy
    assert ours["dict_flat"] == {key: value for key, value in expected["dict_flat"].items() if estimated not in key}


def test_a_published_repository_opens_in_place_and_stays_unchanged(ck, samples, tmp_path):
    repository = shutil.copytree(samples / "ck" / "repo", tmp_path / "published")
    before = snapshot(repository)
    ck("add", "repo:published", path=repository)
    assert len(ck("table", "published:experiment:*")["rows"]) == 36
    sgemm = "experiment:SGEMM_NT-explore-f-n"
    rows = {row["point"]: row for row in ck("table", sgemm)["rows"]}
    row = rows["040d5aa3dbcd85ad"]
    assert (row["matrix_order"], row["file"], row["device"], row["Gflops/s"]) == (
        96,
        "SGEMM_NT_4x1.cl",
        "Mali-T628",
        pytest.approx(10.545),
    )
    assert all(row["time_ms"] > 0 for row in rows.values())
    assert len(ck("table", sgemm, where="match == 0")["rows"]) == 5
    best = ck("best", sgemm, by="matrix_order", objective="Gflops/s", where="matrix_order == 256")["rows"]
    assert [row["point"] for row in best] == ["9a63d5f99ca761d6"]
    assert set(ck("load_point", sgemm, point_idx=0)["dict"]) == {"flat", "features", "features_flat", "0001"}
    assert len(ck("get", sgemm, flat_keys_list=[TIME + "#min"])["table"]["0"]) == 33
    ck("check")
    assert snapshot(repository) == before


def test_statistics_are_those_that_ck_stored(samples):
    flat = json.loads(next(samples.glob("ck/repo/experiment/*/ckp-040d5aa3dbcd85ad.flat.json")).read_text())
    stored = {key: value for key, value in flat.items() if "Gflops/s#" in key or "max_abs_diff#" in key}
    computed = with_statistics(series_of_flat(stored), density=True)
    assert computed.keys() == stored.keys()
    for key, value in stored.items():
        assert computed[key] == pytest.approx(value), key


def test_get_gives_every_statistic_of_a_point_cached_or_not(ck):
    runs = [{"run": {"execution_time": time, "note": note}} for time, note in ((3.0, "b"), (1.0, "a"), (3.5, 2))]
    ck("add", "experiment:x", dict={"choices": {"n": 4, "on": True}, "characteristics_list": runs})
    flat = ck("load_point", "experiment:x")["dict"]["flat"]
    assert (flat[TIME + "#min"], flat["##characteristics#run#note#min"]) == (1.0, "b")
    for keys in ({"flat_keys_list": [*flat, "##absent#min"]}, {"flat_keys_index_end": ""}, {"flat_keys_index": TIME}):
        got = ck("get", "experiment:x", expand_list=True, **keys)
        first = [value[0] if isinstance(value := flat.get(key), list) else value for key in got["real_keys"]]
        assert got["real_keys"] and got["table"]["0"][0] == first
        assert got["mtable"]["0"][0]["features"] == {"##choices#n": 4, "##choices#on": True}


def test_get_follows_additions_deletions_compaction_and_damage(ck):
    def sizes(**keys):
        got = ck("get", "experiment:x", flat_keys_list=["##choices#n#min"], sort_index=0, **keys)
        return [n for (n,) in got["table"]["0"]]

    ids = [ck("add", "experiment:x", dict={"choices": {"n": n}, "characteristics": {"t": 1}})["point"] for n in (1, 2)]
    assert sizes(prune_points=ids[1:]) == [2] and sizes() == [1, 2]
    ck("add", "experiment:x", dict={"choices": {"n": 3}, "characteristics": {"t": 1}})
    ck("delete_points", "experiment:x", point=ids[0])
    assert sizes() == [2, 3]
    ck("compact", "experiment:x")
    [path] = Path(ck("find", "experiment:x")["path"], "points").iterdir()
    sound = path.read_bytes()
    for content, held in ((sound.replace(b'"n":3', b'"n":7'), [2, 7]), (sound, [2, 3])) * 2:
        path.write_bytes(content)
        assert sizes() == held


def test_points_without_a_timestamp_export_for_rocsparse(ck, ragged):
    for file in ragged.glob("ckp-*"):
        file.unlink()
    for n in (1, 2):
        flat = {"##choices#n#all": [n], f"{TIME}#all": [0.5]}
        (ragged / f"ckp-{n:016}.flat.json").write_text(json.dumps(flat))
    assert len(json.loads(ck("export", "experiment:x", format="rocsparse")["text"])["results"]) == 2
