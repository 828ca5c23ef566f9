"""Requests that get the answers that CK 2.6.4 gives. Where CK is installed, it is asked too."""

import json
from pathlib import Path

import pytest

import ckrepo
from ckrepo.repos import write_description
from programs import write_program

N, T = "##choices#n#min", "##characteristics#t"
POOL = {"search_point_by_features": "yes"}
ALL = POOL | {"record_all_subpoints": "yes"}
ADDS = [(1, [2.0] * 3, {}, 1), (3, [1.0], POOL, 1), (3, [0.5], POOL, 1), (3, [3.5], ALL, 2), (3, [1.0], ALL, 3)]
GETS = [
    ({"data_uoa": "none"}, None),
    ({"tags": "none"}, None),
    ({"flat_keys_list": [T + "#exp"], "flat_features": {"##choices#n": 1, "##choices#s": "ab"}}, [[2.0]]),
    ({"flat_features": {"##choices#n": 1}}, None),
    ({"features": {"choices": {"n": 3}}, "features_keys_to_ignore": ["##choices#s*"], "sort_index": ""}, [[3]]),
    ({"search_dict": {"meta": {"board": "big"}}, "ignore_case": "yes"}, [[1], [3]]),
    ({"search_dict": {"meta": {"board": "big"}}}, None),
    ({"flat_keys_index": T, "flat_keys_index_end_range": "#halfrange"}, [[0.5, 1.5], [2.0, 0.0]]),
]


@pytest.fixture(params=["ck-lite", "CK"])
def access(request, ck, monkeypatch, tmp_path):
    if request.param == "ck-lite":
        yield ck
        return
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "benchmarks")
    from real_ck import RealCk, ck_python

    if not ck_python():
        pytest.skip("CK 2.6.4 is not installed; see benchmarks/real_ck.py")
    write_description(tmp_path / "local", "local", "9a3280b14a4285c9")
    with RealCk(tmp_path / "ck-home", tmp_path / "local") as real:
        yield lambda action, **keys: real.access(action=action, **keys)


def test_experiments_answer_as_in_ck(access):
    own = {"module_uoa": "experiment"}
    for n, times, keys, sub_point in ADDS:
        point = {"choices": {"n": n, "s": "Ab"}, "meta": {"board": "Big"}}
        point["characteristics_list"] = [{"t": time} for time in times]
        assert access("add", **own, experiment_uoa="x", dict=point, **keys)["sub_point"] == sub_point
    for keys, rows in GETS:
        result = access("get", **{**own, "data_uoa": "x", "flat_keys_list": [N], "sort_index": 0, **keys})
        assert result["table"] == ({"0": rows} if rows else {}), keys
    assert len(access("search", **own, search_dict={"meta": {"board": "BIG"}}, ignore_case="yes")["lst"]) == 1
    access("update", **own, data_uoa="x", dict={"a": 1}, ignore_update="yes", sort_keys="yes")
    assert access("load", **own, data_uoa="x")["dict"]["a"] == 1


def test_a_script_finds_the_small_functions_of_cks_kernel(capsys):
    assert ckrepo.save_json_to_file({"json_file": "a.json", "dict": {"é": 1}}) == {"return": 0}
    assert ckrepo.load_json_file({"json_file": "a.json"}) == {"return": 0, "dict": {"é": 1}}
    Path("a.json").write_text("{")
    assert ckrepo.load_json_file({"json_file": "a.json"})["return"] == 1
    assert len(ckrepo.gen_uid({})["data_uid"]) == 16
    ckrepo.out("hello")
    with pytest.raises(SystemExit, match="16"):
        ckrepo.err(ckrepo.load_json_file({"json_file": "none.json"}))
    with pytest.raises(KeyboardInterrupt):
        ckrepo.jerr({"return": 1, "error": "again"})
    assert capsys.readouterr().out == "hello\nError: none.json: No such file or directory\nError: again\n"


def test_a_point_that_failed_its_own_check_cannot_win_and_cks_rates_have_our_names(ck):
    directory = Path(ck("add", "experiment:x")["path"])
    for n, (rate, match) in enumerate([(40, [1, 0]), (20, [1, 1]), (5, [1, 1])]):
        flat = {"##choices#n#all": [n], "##characteristics#run#Gflops/s#all": [rate]}
        flat["##characteristics#run#RESULTS#match#all"] = match
        (directory / f"ckp-{n:016}.flat.json").write_text(json.dumps(flat))
    rows = ck("table", "experiment:x", where="gflops > 10", sort="gflops")["rows"]
    assert [(row["n"], row["status"]) for row in rows] == [(1, "ok"), (0, "wrong_result")]
    assert [row["n"] for row in ck("best", "experiment:x", objective="gflops")["rows"]] == [1]


def test_a_commands_execution_time_keeps_cks_key(ck):
    variant = {"runner": "command", "command": ["cp", "given.json", "out.json"], "metrics": "out.json"}
    description = {"files": ["given.json"], "variants": {"a": variant}}
    ck("run", path=write_program("p", description, given_json='{"execution_time": 7.5}'), record="x", repetitions=2)
    key = "##characteristics#run#execution_time#mean"
    assert ck("get", "experiment:x", flat_keys_list=[key])["table"] == {"0": [[7.5]]}
