from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo import CkError
from ckrepo_modules.program.loader import load_program
from programs import FIXTURES, copy_program, edit, statuses


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("flops:", "flop:", "unknown key 'flop'; did you mean 'flops'?"),
        ("constraints:", "constraint:", "variants.simple: unknown key 'constraint'; did you mean 'constraints'?"),
        ("global:", "globl:", "variants.simple.launch[0]: unknown key 'globl'; did you mean 'global'?"),
        ("    source: double.cl\n", "", "variants.simple: add the key 'source'"),
        ("double.cl", "duoble.cl", "variants.simple.source: no file 'duoble.cl'; did you mean 'double.cl'?"),
        ("float32, fill", "flaot32, fill", "arrays.x.dtype: no element type 'flaot32'; did you mean 'float32'?"),
        ("fill: random", "fill: rand", "arrays.x.fill: no fill 'rand'; did you mean 'random'?"),
        ("shape: [n], dtype: float32, fill", "shape: n, dtype: float32, fill", "arrays.x.shape: expected a list"),
        ("local: [WG]", "local: [WGS]", "launch[0].local[0]: unknown name 'WGS'; did you mean 'WG'?"),
        ("global: [n // V]", "global: cdiv(n, V)", "put quotes around an expression that has a comma"),
        ("local: [WG]", "local: [min(WG, n]", "'(' was never closed"),
        ("flops: n", "flops: n^2", "yaml: flops: write a power as **"),
        ("flops: n", "tolerance: {rtol: -1}", "0 or more"),
        ("flops: n", "tolerance: {rtol: \"'a'\"}", "must be a number"),
        ("float32, fill: random", "uchar, fill: 300", "uint8, which cannot hold"),
        ("float32, fill: random", "int, fill: 0.5", "int32, which cannot hold"),
        ("flops: n", "flops: 2n", "yaml: flops: bad expression"),
        ("flops: n", "metrics: {score: up}", "metrics.score: give the direction as minimize or maximize"),
        ("flops: n", "tolerance: 1e-3", "tolerance: give it as {rtol:"),
        ("  x:", "\tx:", "spaces, not tabs"),
        ("flops: n", "flops:\N{NO-BREAK SPACE}n", "no-break space"),
        ("int32(n)", "n", "a scalar needs its type, as in int32(n)"),
        ("args: [x,", "args: [xx,", "no array 'xx'; did you mean 'x'?"),
        ("== 0", "= 0", "compare with =="),
        ("reference: reference.py:double", "reference: reference.py", "expected file.py:function"),
        (", output: true", "", "output: true"),
        ("{n: 4096}", "{n: 4096, V: 1}", "'V' is defined twice"),
        ("{n: 4096}", "{n: [1, 2]}", "give one default"),
        ("{n: 4096}", "{n: '4096'}", "a number takes no quotes"),
        ("{n: 4096}", "{n: 0}", "n must be at least 1, not 0"),
        ("V: [1, 2, 4]", "V: []", "tune.V: list at least one value"),
        ("runner: python", "runner: pyhton", "did you mean 'python'?"),
        ("bytes: 8 * n", "bytes: __import__('os')", "no function '__import__'"),
    ],
)
def test_a_mistake_names_its_key_and_the_fix(ck, old, new, message):
    directory = copy_program("double")
    edit(directory / "program.yaml", old, new)
    assert message in ck("run", path=directory, expect=1)["error"]


def test_expressions_run_as_people_type_them(ck):
    directory = copy_program("double")
    edit(directory / "program.yaml", "{n: 4096}", "{n: 4 * 2**10}")
    edit(directory / "program.yaml", "[n // V]", "[cdiv(max(n, 1, 2), V), 1]")
    edit(directory / "program.yaml", "[WG]", "[min(WG, 1024), 1]")
    edit(directory / "program.yaml", "int32(n)", "int32(max(n, 0))")
    assert ck("run", path=directory, repetitions=1)["points"][0]["params"]["n"] == 4096
    assert ck("run", path=directory, repetitions=1, n="128")["points"][0]["params"]["n"] == 128


def test_a_key_with_no_value_is_not_given(ck):
    directory = copy_program("double")
    edit(directory / "program.yaml", "variants:", "description:\nderived:\n  # half: n // 2\nvariants:")
    edit(directory / "program.yaml", "    source:", "    defines:\n    options: null\n    source:")
    assert statuses(ck("run", path=directory, repetitions=1)) == ["ok"]


def test_a_kernel_with_nothing_to_check_is_timed_but_not_verified(ck):
    directory = copy_program("double")
    edit(directory / "program.yaml", "reference: reference.py:double\n", "")
    for role in ("output", "scratch"):
        edit(directory / "program.yaml", "output: true", f"{role}: true")
        (point,) = ck("run", path=directory, repetitions=1)["points"]
        assert (point["status"], point["verified"]) == ("ok", False)


def places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 1.5, "", "n", "x", "all", "a.py:f", "1 +", "../x", "double.cl", "\0"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["n", "x", "shape", 1]), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=400)
@given(st.integers(0, 1000), VALUES)
def test_any_change_to_a_description_loads_or_gets_a_message(place, value):
    directory = Path("double").absolute() if Path("double").exists() else copy_program("double")
    description = yaml.safe_load((FIXTURES / "double" / "program.yaml").read_text())
    candidates = list(places(description))
    parent, key = candidates[place % len(candidates)]
    parent[key] = value
    (directory / "program.yaml").write_text(yaml.safe_dump(description, sort_keys=False))
    try:
        assert load_program(directory, "double").variants
    except CkError as error:
        assert "program.yaml" in str(error)


def test_files_saved_on_windows_run(ck):
    directory = copy_program("double", "a folder with spaces")
    for file in directory.iterdir():
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert statuses(ck("run", path=directory, variant="all", repetitions=1)) == ["ok", "ok"]


def test_adding_and_listing_a_program_run_none_of_its_code(ck):
    directory = copy_program("double")
    (directory / "reference.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')")
    ck("add", "program:mine", path=directory)
    ck("cp", "program:mine", cids=["other"])
    ck("load", "program:mine")
    assert not Path("ran").exists()


def test_a_program_written_for_ck_loads_and_points_to_the_docs(ck):
    ck("add", "program:old", dict={"run_cmds": {"default": {}}, "source_files": ["a.c"]})
    assert "run_cmds" in ck("load", "program:old")["dict"]
    assert "docs/ck-programs.md" in ck("run", "program:old", expect=1)["error"]
