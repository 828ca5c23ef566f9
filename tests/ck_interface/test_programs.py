"""CK's program entries, run in place."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

import ckrepo
from ckrepo.settings import settings_path
from ckrepo_modules.ck import programs as translation
from ckrepo_modules.runners.command.passes import repeats_its_work
from programs import FIXTURES, statuses

pytestmark = [
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
    pytest.mark.usefixtures("forked_workers"),
]
SCALE = "program:scale"


@pytest.fixture
def repo(ck):
    """One of its packages is packed, as CK's often are."""
    path = Path(shutil.copytree(FIXTURES.parent / "ck-programs", "theirs")).absolute()
    with tarfile.open(path / "package/lib-twice/twice.tar.bz2", "w:bz2") as archive:
        for name in ("src/twice.c", "../escaped.c"):
            archive.add(path / "package/lib-twice/twice.c", name)
    (path / "package/lib-twice/twice.c").unlink()
    ck("add", "repo:theirs", path=path)
    return path


def with_meta(repo, **keys):
    file = repo / "program/scale/.cm/meta.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


def sums(result):
    return [point["metrics"]["sum"] for point in result["points"]]


def test_a_program_runs_in_place_with_its_own_time_for_one_pass(ck, repo):
    before = sorted(repo.rglob("*"))
    result = ck("run", SCALE, repetitions=1)
    (point,) = result["points"]
    assert (point["variant"], point["dataset"], point["verified"]) == ("default", "numbers", True)
    assert point["params"] == {"FACTOR": 3, "OFFSET": 0, "word": "", "dataset_file": "small.txt", "flags": "-O3"}
    wanted = {"time_ms": 1, "passes": 32, "execution_time_kernel_0": 0.0005, "sum": 180}
    assert {name: point["metrics"][name] for name in wanted} == pytest.approx(wanted)
    assert all(flag in point["options"].split() for flag in ("-std=c99", "-lm", "-ldl", "-DTIMED"))
    assert "post_process_via_ck" in result["notes"][0] and sorted(repo.rglob("*")) == before


def test_cks_flags_set_the_problem_and_a_point_replays(ck, repo):
    keys = {"env.OFFSET": "0,5", "compiler_vars": {"FACTOR": 1}, "env.CT_REPEAT_MAIN": 3, "flags": "-O2 -funroll-loops"}
    result = ck("run", SCALE, dataset_uoa="numbers", dataset_file="large.txt", repetitions=1, record="e", **keys)
    assert sums(result) == [600, 605] and result["points"][0]["metrics"]["passes"] == 3
    assert sums(ck("replay", "experiment:e", point=result["points"][1]["point"], repetitions=1)) == [605]
    table = ck("get", "experiment:e", flat_keys_list=["##choices#env#OFFSET#min"])["table"]
    assert sorted(table["0"]) == [[0], [5]]


@pytest.mark.parametrize("keys", [{"flags": "-O3 -Wl,-s"}, {"env.LD_PRELOAD": "libm.so.6"}])
def test_a_record_can_bring_only_optimisation_flags_and_numbers(ck, repo, keys):
    ck("run", SCALE, repetitions=1, record="e", **keys)
    assert "does not list" in ck("replay", "experiment:e", expect=1)["error"]


def test_an_optimised_build_that_computes_something_else_fails(ck, repo):
    result = ck("run", SCALE, repetitions=1, expect=4, **{"env.MISCOMPILED": "0.001,1"})
    assert statuses(result) == ["ok", "wrong_result"]
    assert "'181.000000' in line 1, where the unoptimised build has '180.000000'" in result["points"][1]["message"]


def test_commands_around_the_run_standard_input_and_an_ignored_status(ck, repo):
    (point,) = ck("run", SCALE, cmd_key="piped", repetitions=1)["points"]
    assert point["verified"] and point["metrics"]["time_ms"] == 500
    assert point["metrics"]["printed"] == round(60 * (10 + 20 + 10**0.5))


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_other_spellings_of_keys_and_macros(ck, repo):
    result = ck("run", "program:spellings", repetitions=1)
    assert sums(result) == [502] and result["points"][0]["metrics"]["time_ms"] == 250
    assert "pre_process_via_ck" in result["notes"][0]


@pytest.mark.parametrize(("name", "variable"), [("CK_CXX", "CXX"), ("CK_FC", "FC"), ("CK_NVCC", "CUDACXX")])
def test_each_language_has_its_compiler(repo, name, variable):
    with_meta(repo, compiler_env=name)
    description, _ = translation.translate(repo / "program/scale")
    assert description["variants"]["default"]["build"][:2] == [f"${variable}", "-std=c99"]


def test_the_fixtures_have_every_key_that_is_translated():
    text = "".join(file.read_text() for file in (FIXTURES.parent / "ck-programs").glob("program/*/.cm/meta.json"))
    forms = translation._Meta, translation._Command, translation._RunTime, translation._Dependency
    assert not [key for form in forms for key in form.__struct_fields__ if f'"{key}":' not in text]


def test_macros_take_values_and_no_value_is_read_as_shell_code(ck, repo):
    keys = {"word": ["{x}", '"; touch hacked; "'], "env.WANTED": 0}
    result = ck("run", SCALE, cmd_key="counted", repetitions=1, expect=4, **keys, **{"env.CT_REPEAT_MAIN": 1})
    assert statuses(result) == ["ok", "crashed"] and "status 1" in result["points"][1]["message"]


def test_a_macro_outside_quotes_gives_as_many_arguments_as_in_a_shell(ck, repo):
    (repo / "program/scale/job.sh").write_text('echo "{\\"count\\": $#}" > report.json')
    run = {"run_cmd_main": 'sh ../job.sh $#run_cmd_key_a#$ "$#run_cmd_key_a#$"', "fine_grain_timer_file": "report.json"}
    with_meta(repo, no_compile="yes", run_vars={}, run_cmds={"default": {"run_time": run}})
    points = ck("run", SCALE, a=["", "-n 5"], repetitions=1)["points"]
    assert [point["metrics"]["count"] for point in points] == [1, 3]


def test_a_flag_overrides_a_commands_own_variable_which_overrides_the_programs(ck, repo):
    run = {"run_cmd_main": 'test "$<<N>>$ $(cat $DATA | wc -l)" = "$WANTED 1"'}
    commands = {"default": {"run_time": run}, "own": {"run_time": run, "run_vars": {"N": 2}}}
    (repo / "program/scale/line").write_text("one\n")
    with_meta(repo, no_compile="yes", run_vars={"N": 1, "DATA": "$#src_path#$line"}, run_cmds=commands)
    keys = {"variant": "all", "repetitions": 1}
    assert statuses(ck("run", SCALE, env={"WANTED": 2}, expect=4, **keys)) == ["crashed", "ok"]
    assert statuses(ck("run", SCALE, env={"WANTED": 3, "N": 3}, **keys)) == ["ok", "ok"]


def test_a_log_of_both_streams_checks_both(ck, repo):
    source = '#include <stdio.h>\nint main() { fputs("hello", stderr);\n#ifdef __OPTIMIZE__\nputs("odd");\n#endif\n}'
    (repo / "program/scale/scale.c").write_text(source)
    run = {"run_cmd_main": "$#BIN_FILE#$", "run_cmd_out1": "log", "run_cmd_out2": "log"}
    run |= {"run_correctness_output_files": ["log"], "post_process_cmd": "grep hello log"}
    with_meta(repo, run_vars={}, compile_deps={}, run_cmds={"default": {"run_time": run}})
    assert statuses(ck("run", SCALE, flags="-O0,-O1", repetitions=1, expect=4)) == ["ok", "wrong_result"]


def test_each_command_gets_a_dataset_of_its_own_tags(ck, repo):
    points = ck("run", SCALE, variant="default,counted", word="{x}", repetitions=1, env={"WANTED": 0})["points"]
    assert [(point["variant"], point["dataset"]) for point in points] == [("default", "numbers"), ("counted", "count")]


def test_a_quicker_command_does_not_become_the_default(ck, repo):
    meta = json.loads((repo / "program/scale/.cm/meta.json").read_text())
    slow = meta["run_cmds"]["piped"]
    with_meta(repo, run_cmds={"default": slow, "quick": meta["run_cmds"]["default"]})
    ck("run", SCALE, variant="all", repetitions=1, record="e")
    assert ck("choose", SCALE)["variant"] == "default"


def test_a_script_needs_no_build(ck, repo):
    (repo / "program/scale/job.py").write_text("import sys; sys.exit(sys.argv[1:] != ['a b'])")
    command = {"run_time": {"run_cmd_main": "$<<CK_ENV_COMPILER_PYTHON_FILE>>$ ../job.py 'a b'"}}
    with_meta(repo, no_compile="yes", run_vars={}, run_cmds={"default": command})
    assert ck("run", SCALE, repetitions=1)["points"][0]["options"] == ""


def test_the_converted_program_is_the_same_program(ck, repo):
    original = ck("run", SCALE, repetitions=1)["points"][0]
    ck("convert", SCALE, to="mine")
    ck("convert", SCALE)
    assert "already" in ck("convert", SCALE, expect=1)["error"]
    shutil.rmtree(repo / "package")
    for point in (ck("run", path="mine", repetitions=1)["points"][0], ck("run", SCALE, repetitions=1)["points"][0]):
        assert point["provenance"]["source_hash"] == original["provenance"]["source_hash"] and point["verified"]
    assert not list(Path().rglob("escaped.c"))


def test_a_copy_stays_in_cks_form(ck, repo):
    copy = Path(ck("cp", SCALE, cids=["local:program:mine"])["path"])
    assert {path.name for path in copy.iterdir()} == {path.name for path in (repo / "program/scale").iterdir()}


def test_a_missing_library_is_named_and_a_setting_meets_it(ck, repo):
    shutil.rmtree(repo / "package/lib-twice")
    assert "the library lib,rtl,twice" in ck("run", SCALE, expect=1)["error"]
    Path("own.c").write_text("double twice(double x) { return 4 * x; }")
    settings_path().write_text(f"libraries: {{'lib,twice': {Path('own.c').absolute()}}}")
    assert sums(ck("run", SCALE, repetitions=1)) == [360]


def test_the_compiler_comes_from_cc(ck, repo, monkeypatch):
    monkeypatch.setitem(os.environ, "CC", "cc -DOTHER")
    assert ck("compile", SCALE)["points"][0]["options"].startswith("cc -DOTHER ")


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"use_compile_script": "yes"}, "build commands of its own"),
        ({"compile_cmds": {"default": {"cmd": "make"}}}, "(compile_cmds)"),
        ({"link_cmds": {"default": {"cmd": "make"}}}, "(link_cmds)"),
        ({"run_deps": {"x": {"tags": "lib,nonesuch"}}}, "the library lib,nonesuch"),
        ({"compiler_env": "CK_JAVAC"}, "built with CK_JAVAC"),
        ({"source_files": ["gone.c"]}, "gone.c is missing"),
        ({"source_files": "scale.c"}, "source_files"),
        ({"extra_ld_vars": "$<<CK_ENV_LIB_X>>$"}, "CK_ENV_LIB_X"),
        ({"run_cmds": {"a": {"run_time": {"run_cmd_main": "x", "pre_process_via_ck": {"a": 1}}}}}, "Python hook"),
        ({"run_cmds": {"a": {"run_time": {"run_cmd_main": "x $#odd#$"}}}}, "$#odd#$"),
        ({"run_cmds": {"a": {"run_time": {"run_cmd_main": "x 'y"}}}}, "cannot split"),
        ({"run_cmds": {"a": {"run_time": {"run_cmd_main": "x"}, "dataset_tags": ["tiff"]}}}, "tags tiff"),
    ],
)
def test_what_cannot_run_is_refused_with_the_reason(ck, repo, keys, reason):
    with_meta(repo, **keys)
    assert reason in ckrepo.access({"action": "run", "cid": SCALE})["error"]


def test_a_secret_is_not_made_a_parameter(ck, repo):
    assert "pass a secret" in ck("run", SCALE, env={"API_TOKEN": "x"}, expect=1)["error"]


def test_a_wait_for_a_core_is_not_taken_for_merged_passes():
    assert repeats_its_work(512, 19, lambda passes: 36 if passes > 512 else 19)
    assert not repeats_its_work(512, 0.1, lambda passes: 0.1)
