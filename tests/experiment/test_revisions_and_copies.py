"""Points that must be kept apart (other sources, a cold cache), and copies of an experiment that must not."""

import csv
import json
from pathlib import Path

import pytest

from programs import copy_program
from recorded import on_device, point, record


def measured(source, time, variant="tiled", **params):
    facts = {"source_hash": source, "tunables": ["V"], "swept": ["V"], "action": "autotune", **on_device("Big GPU")}
    return point(variant, time, noise=0, source=facts | params.pop("facts", {}), **params)


def cells(ck, action, columns, name="experiment:x", **keys):
    return [tuple(row.values()) for row in ck(action, name, columns=columns, **keys)["rows"]]


@pytest.fixture
def edited():
    record("x", [measured("old", 1, n=8, V=1), measured("old", 2, n=16, V=1), measured("same", 50, "naive", n=8, V=1)])
    record("x", [measured("new", 20, n=8, V=2)])


def test_only_the_latest_source_of_a_variant_is_ranked_exported_and_drawn(ck, capsys, edited):
    assert cells(ck, "best", "n,V,time_ms") == [(8, 2, 20)]
    assert "left out 2 points measured before the source was last changed" in capsys.readouterr().err
    assert "#define V 2" in ck("export", "experiment:x", format="c-header")["text"]
    assert cells(ck, "table", "variant,n", newest=True) == [("naive", 8), ("tiled", 8)]
    assert "source_hash" in ck("table", "experiment:x")["shown"]
    assert "source_hash" not in ck("table", "experiment:x", newest=True)["shown"]


def test_a_filter_can_choose_an_old_source_and_is_told_so(ck, capsys, edited):
    for where in ("source_hash == 'old' and n > 8", "n == 16"):
        assert cells(ck, "best", "n,time_ms", where=where) == [(16, 2)]
        assert "tiled were measured before the source was last changed" in capsys.readouterr().err


def test_each_device_has_its_own_latest_source(ck, edited):
    record("x", [measured("old", 3, n=8, V=1, facts=on_device("Small GPU"))])
    assert cells(ck, "best", "device,time_ms") == [("Big GPU", 20), ("Small GPU", 3)]


def test_progress_shows_neither_old_sources_nor_finals(ck, edited):
    record("x", [measured("new", 19, n=8, V=2, facts={"details": {"final": True}})])
    ck("plot", "experiment:x", kind="progress", file="p.png", data="p.csv")
    assert [float(row["time_ms"]) for row in csv.DictReader(Path("p.csv").read_text().splitlines())] == [50, 20]


def test_an_edit_that_is_undone_makes_the_first_source_the_latest_again(ck):
    header = (program := copy_program("double")) / "factor.h"
    original = header.read_text()

    def run(text, sizes):
        header.write_text(text)
        return ck("run", path=program, n=sizes, repetitions=2, record="x")["points"]

    first = run(original, "256,512,1024")[0]["provenance"]["source_hash"]
    run(original + "\n// edited\n", "256")
    assert cells(ck, "best", "n") == [(256,)]
    assert [bool(one.get("reused")) for one in run(original, "256,512,1024")] == [False, True, True]
    assert cells(ck, "best", "n,source_hash") == [(n, first) for n in (256, 512, 1024)]
    assert all(one.get("reused") for one in run(original, "256,512,1024"))


def test_a_cold_cache_is_part_of_the_case(ck):
    for name in ("x", "y"):
        record(name, [measured("s", 1, n=8, V=1)])
        assert "cold_cache" not in ck("table", f"experiment:{name}")["shown"]
        record(name, [measured("s", 3, n=8, V=1, facts={"cold_cache": True})])
    ck("export", "experiment:x", file="x.csv")
    ck("import", "experiment:again", file="x.csv")
    for name in ("experiment:x", "experiment:again"):
        assert cells(ck, "best", "cold_cache,time_ms", name) == [(False, 1), (True, 3)]
    assert "cold_cache" in ck("table", "experiment:x")["shown"]
    assert [row["ratio"] for row in ck("compare", "experiment:x", baseline="y")["rows"]] == [1, 1]
    assert "COLD_CACHE" in ck("export", "experiment:x", format="c-header")["text"]


def test_the_table_shows_what_ran_beside_a_gpu_and_no_work_group_limit(ck):
    limited = measured("s", 1, n=8, V=1, facts={"ran_on": "device"})
    limited["metrics"]["kernel_work_group_size"] = 8192
    record("x", [limited, measured("t", 2, "numpy", n=8, facts={"ran_on": "host"})])
    result = ck("table", "experiment:x")
    assert [row["device_type"] for row in result["rows"]] == ["gpu", "cpu"]
    assert "device" in result["shown"] and "kernel_work_group_size" not in result["shown"]
    assert result["rows"][0]["kernel_work_group_size"] == 8192


@pytest.fixture
def shared(ck):
    """Two copies that have grown apart: the team has added 3, and we have deleted 1 and added 4."""
    ck("add", "repo:team")
    record("x", [point(n=1), point(n=2)])
    ck("cp", "experiment:x", new_repo_uoa="team")
    record("team:experiment:x", [point(n=3)])
    ck("delete_points", "experiment:x", where="n == 1")
    record("x", [point(n=4)])
    ck("update", "experiment:x", tags="ours")


def test_a_reader_is_told_of_a_copy_that_holds_more_and_can_read_the_union(ck, capsys, shared):
    for action in ("table", "list_points"):
        ck(action, "experiment:x")
        assert "team:experiment:x has 1 point that local:experiment:x lacks" in capsys.readouterr().err
    assert sorted(cells(ck, "table", "n,experiment", "*:experiment:x")) == [(2, "x"), (3, "x"), (4, "x")]
    assert len(ck("table", "*:experiment:x", pivot=True)["rows"]) == 3
    ck("cp", "team:experiment:x", new_repo_uoa="local")
    assert cells(ck, "table", "n", sort="n") == [(2,), (3,), (4,)] and "lacks" not in capsys.readouterr().err


@pytest.mark.parametrize("action", ["cp", "mv"])
def test_copying_onto_a_namesake_gives_the_union(ck, shared, action):
    assert ck(action, "local:experiment:x", new_repo_uoa="team")["dict"]["tags"] == ["ours"]
    assert cells(ck, "table", "n", "team:experiment:x", sort="n") == [(2,), (3,), (4,)]
    assert len(ck("list", "experiment:x")["lst"]) == (2 if action == "cp" else 1)


def test_nothing_is_united_or_removed_if_a_file_differs_or_both_are_one(ck, shared):
    for repo in ("local", "team"):
        Path(ck("find", f"{repo}:experiment:x")["path"], "notes.txt").write_text(repo)
    assert "notes.txt differs" in ck("mv", "local:experiment:x", new_repo_uoa="team", expect=1)["error"]
    ck("mv", "local:experiment:x", new_repo_uoa="local", expect=16)
    assert cells(ck, "table", "n") == [(2,), (4,)] and cells(ck, "table", "n", "team:experiment:x") == [
        (1,),
        (2,),
        (3,),
    ]


def test_a_baseline_keeps_the_cases_of_its_earlier_source(ck, edited):
    record("new", [measured("newer", 20, n=8, V=2), measured("same", 50, "naive", n=8, V=1)])
    rows = ck("compare", "experiment:new", baseline="x", expect=4)["rows"]
    assert sum(row.get("outcome") == "missing" for row in rows) == 2


def test_an_exported_csv_keeps_the_revisions_apart(ck, edited):
    ck("export", "experiment:x", file="x.csv")
    ck("import", "experiment:y", file="x.csv")
    assert cells(ck, "best", "n,V,time_ms", "experiment:y") == [(8, 2, 20)]


def test_get_reads_copies_as_their_union(ck, shared):
    tables = ck("get", "*:experiment:x", flat_keys_list="##choices#n#min")["table"]
    assert sorted(row[0] for rows in tables.values() for row in rows) == [2, 3, 4]


def test_a_point_that_one_copy_restored_is_in_the_union(ck, shared):
    Path("a.csv").write_text("n,time_ms\n1,2\n2,3\n")
    ck("import", "experiment:y", file="a.csv")
    ck("delete_points", "experiment:y", where="n == 1")
    ck("cp", "experiment:y", new_repo_uoa="team")
    ck("import", "team:experiment:y", file="a.csv")
    assert sorted(cells(ck, "table", "n", "*:experiment:y")) == [(1,), (2,)]


@pytest.mark.parametrize("by_ck", [False, True])
def test_moving_onto_a_namesake_loses_no_metadata(ck, shared, by_ck):
    def give(repo, **meta):
        if by_ck:
            Path(ck("find", f"{repo}:experiment:x")["path"], ".cm", "meta.json").write_text(json.dumps(meta))
        else:
            ck("update", f"{repo}:experiment:x", dict=meta)

    give("local", compiler="gcc", note="mine"), give("team", compiler="clang")
    assert "'compiler' differs" in ck("mv", "local:experiment:x", new_repo_uoa="team", expect=1)["error"]
    give("team", compiler="gcc")
    ck("mv", "local:experiment:x", new_repo_uoa="team")
    assert ck("load", "experiment:x")["dict"] == {"compiler": "gcc", "note": "mine", "tags": ["ours"]}


def test_best_tells_a_renamed_copy_from_its_original(ck):
    record("a", [point()])
    ck("cp", "experiment:a", new_data_uoa="b")
    assert [row["experiment"] for row in ck("best", "experiment:a,b", top=2)["rows"]] == ["a", "b"]
