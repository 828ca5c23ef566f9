"""Mistakes that users make in a kernel or its description: each is caught, and the message leads to the fix."""

from pathlib import Path

import numpy as np
import pytest

import ckrepo
from programs import statuses, write_program

pytestmark = pytest.mark.usefixtures("forked_workers")

AXPY = """
__kernel void axpy(int n, float a, __global const float* x, __global float* y) {
    if (get_global_id(0) < n) y[get_global_id(0)] = a * x[get_global_id(0)];
}"""
HISTOGRAM = """
__kernel void count(__global const uchar* x, __global uint* h) {
    if (x[get_global_id(0)] < BINS) atomic_inc(h + x[get_global_id(0)]);
}"""


def axpy(args=("int32(n)", "float32(a)", "x", "y"), source=AXPY, **x):
    return {
        "params": {"n": 64, "a": 2},
        "arrays": {"x": {"shape": ["n"], **x}, "y": {"shape": ["n"], "output": True}},
        "reference": lambda a, x: a * x,
        "variants": {"k": {"source": source, "launch": {"kernel": "axpy", "args": list(args), "global": ["n"]}}},
    }


def histogram(**h):
    launch = {"kernel": "count", "args": ["x", "h"], "global": [4096]}
    return {
        "arrays": {
            "x": {"shape": [4096], "dtype": "uint8"},
            "h": {"shape": [256], "dtype": "uint32", "output": True, **h},
        },
        "reference": lambda x: np.bincount(x, minlength=256),
        "variants": {"k": {"source": HISTOGRAM, "tune": {"BINS": [256, 128]}, "launch": launch}},
    }


def complaint(program, **keys):
    result = ckrepo.access({"action": "run", "program": program, "repetitions": 1, **keys})
    assert result["return"]
    return result["points"][0]["message"] if "points" in result else result["error"]


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (axpy(["float32(n)", "float32(a)", "x", "y"]), "axpy takes `int n`, and 'args' gives it float32(n)"),
        (axpy(["int32(n)", "int32(a)", "x", "y"]), "takes `float a`, and 'args' gives it int32(a)"),
        (axpy(["int32(n)", "float32(a)", "int64(n)", "y"]), "takes `float* x`, and 'args' gives it int64(n)"),
        (axpy(["int32(n)", "float32(a)", "y", "x"]), "takes the output y as `const float* x`"),
        (axpy(dtype="float64"), "takes `float* x`, and 'args' gives it x, an array of float64"),
        (axpy(source=AXPY.replace("const float", "const double")), "takes `double* x`, and 'args' gives it x"),
        (axpy(dtype="int32"), "axpy takes `float* x`, and 'args' gives it x, an array of int32; y["),
        (axpy(source=AXPY.replace("float a", "float unused")), "add 'defines: [a]'"),
        (axpy(dtype="float4"), "give the dtype float and a last dimension of 4"),
        (histogram(), "give that array 'fill: zeros'"),
    ],
)
def test_the_message_names_the_slip(program, cause):
    assert cause in complaint(program)
    assert cause in complaint(program)  # and from the cached binary


@pytest.mark.kernels
def test_an_array_may_be_read_as_another_type_on_purpose(ck):
    source = AXPY.replace("const float* x", "const uint* x").replace(
        "x[get_global_id(0)]", "as_float(x[get_global_id(0)])"
    )
    assert statuses(ck("run", program=axpy(source=source), repetitions=1)) == ["ok"]


def test_random_bytes_take_every_value(ck):
    result = ck("run", program=histogram(fill="zeros"), BINS="all", repetitions=1, expect=4)
    assert statuses(result) == ["ok", "wrong_result"]


@pytest.mark.parametrize(
    ("keys", "least", "most"),
    [
        ({"dtype": "int8"}, -128, 127),
        ({"dtype": "uint8", "fill": "positive"}, 1, 255),
        ({"dtype": "int32"}, 0, 99),
        ({"dtype": "int32", "min": -3, "max": "n // 1000"}, -3, 20),
        ({"dtype": "float32", "min": 5, "max": 6}, 5, 6),
    ],
)
def test_random_values_fill_their_range(ck, keys, least, most):
    program = {
        "params": {"n": 20_000},
        "arrays": {"x": {"shape": ["n"], **keys}},
        "check": lambda x: bool(np.allclose([x.min(), x.max()], [least, most], atol=0.01)),
        "variants": {"nothing": {"function": lambda: None}},
    }
    assert statuses(ck("run", program=program, repetitions=1)) == ["ok"]


@pytest.mark.parametrize(
    "keys", [{"dtype": "uint8", "max": 256}, {"min": 1}, {"dtype": "int32", "max": -5}, {"fill": "normal", "max": 1}]
)
def test_an_impossible_range_is_refused(keys):
    assert "'min' and 'max'" in complaint(axpy(**keys))


def test_rounding_by_one_is_named():
    program = {
        "arrays": {"y": {"shape": [3], "dtype": "uint8", "output": True}},
        "reference": np.array([1, 2, 3]),
        "variants": {"f": {"function": lambda: np.array([1, 3, 3], np.uint8)}},
    }
    assert "by 1 at most; if that is rounding, allow it with 'tolerance: {atol: 1}'" in complaint(program)


TICKETS = """
__kernel void deal(__global int* next, __global int* y) {
    if (next[0] == (int)0xA5A5A5A5) next[0] = 0;  // the poison, which only the first launch finds
    y[0] = ++next[0];
}"""


@pytest.mark.kernels
def test_a_kernel_that_is_right_only_at_its_first_launch_is_wrong_unless_its_work_space_is_reset(ck):
    def program(**fill):
        one = {"shape": [1], "dtype": "int32"}
        return {
            "arrays": {"y": one | {"output": True}, "next": one | {"scratch": True, **fill}},
            "reference": lambda: [1],
            "variants": {"k": {"source": TICKETS, "launch": {"kernel": "deal", "args": ["next", "y"], "global": [1]}}},
        }

    assert "wrong on a later one" in complaint(program())
    assert statuses(ck("run", program=program(fill="zeros"), repetitions=3)) == ["ok"]


def test_a_functions_work_space_is_reset_before_each_repetition(ck):
    def work(count):
        count += 1
        assert count == 6

    program = {"arrays": {"count": {"shape": [1], "scratch": True, "fill": 5}}, "variants": {"f": {"function": work}}}
    assert statuses(ck("run", program=program, repetitions=3)) == ["ok"]


def test_a_notebook_passes_numpy_scalars_and_files_of_its_working_directory(ck):
    Path("axpy.cl").write_text(AXPY)
    for source in ("axpy.cl", Path("axpy.cl")):
        program = axpy([np.int32(64), np.float32(2), "x", "y"], source)
        assert statuses(ck("run", program=program, repetitions=1)) == ["ok"]
    Path("axpy.cl").write_text(AXPY.replace("a *", "a +"))
    assert "elements are wrong" in complaint(program)
    assert complaint(axpy(source="absent.cl")).startswith("the program: variants.k.source: no file 'absent.cl'")


def test_a_notebooks_arrays_of_two_sizes_are_two_problems(ck):
    for size in (10, 20):
        program = {"arrays": {"x": np.ones(size)}, "variants": {"f": {"function": lambda x: x.sum()}}}
        ck("run", program=program, repetitions=1, record="e")
    assert [row["elements"] for row in ck("best", "experiment:e")["rows"]] == [10, 20]


ECHO = """
params: {n: 1000}
variants:
  echo: {tune: {OPT: [a, b]}, command: [echo, "{n}"], expect: '^{n}$'}
"""


def test_sizes_are_written_as_users_write_them(ck):
    path = write_program("echo", ECHO)
    sized = write_program("sized", ECHO.replace("1000}", "1e3, a: 1e3}\narrays: {x: {shape: [n]}}"))
    assert repr(ck("run", path=sized, repetitions=1)["points"][0]["params"]) == "{'n': 1000, 'a': 1000.0, 'OPT': 'a'}"
    points = ck("run", path=path, n="2**4,1<<5..2**6:x2", repetitions=1)["points"]
    assert [point["params"]["n"] for point in points] == [16, 32, 64]
    assert "write a range as" in ck("run", path=path, n="1000:4000:1000", expect=1)["error"]


def test_a_tunable_that_nothing_uses_is_named(ck):
    path = write_program("echo", ECHO)
    assert ck("run", path=path, OPT="all", repetitions=1)["notes"] == [
        "echo: nothing uses OPT, so its values differ only by noise"
    ]
    path = write_program("echo", ECHO.replace("[echo,", '[env, "X={OPT}", echo,'))
    assert ck("run", path=path, OPT="all", repetitions=1)["notes"] == []


def test_a_name_without_braces_in_a_command_is_refused(ck):
    path = write_program("echo", ECHO.replace('"{n}"]', "n]"))
    assert 'write "{n}" for its value' in ck("run", path=path, expect=1)["error"]
    labelled = ECHO.replace('"{n}"]', 'n, "{2 * n}", "{{n}}"]').replace("^{n}$", r"n 2000 \{n}")
    assert statuses(ck("run", path=write_program("echo", labelled), repetitions=1)) == ["ok"]


def reporting(slow_factor=1):
    """Its time is its tunable T, of which 5 is the default."""
    command = ["echo", f"took {{T * ({slow_factor} if T == 1 else 1)}}"]
    variant = {"tune": {"T": [5, 1, 9]}, "command": command, "expect": "took", "metrics": {"time_ms": r"took (\d+)"}}
    return {"params": {"n": 1}, "variants": {"v": variant}}


def test_a_sweep_displaces_the_default_only_by_meeting_it(ck):
    def taken():
        return ck("run", program=reporting(), repetitions=1)["points"][0]["params"]["T"]

    for swept, expected in (("9", 5), ("1", 5), ("5", 5), ("1,5", 1)):
        ck("run", program=reporting(), T=swept, repetitions=1, record="e")
        assert taken() == expected


def test_an_edit_is_compared_at_the_tuned_configuration(ck):
    ck("autotune", program=reporting())
    result = ck("run", program=reporting(3), against=reporting(), repetitions=12, expect=3)
    assert [point["params"]["T"] for point in result["points"]] == [1, 1]
    assert result["rows"][0]["ratio"] == pytest.approx(3) and result["tuned_from"]
    assert ck("run", program=reporting(3), against=reporting(), repetitions=12, untuned=True)["rows"][0]["ratio"] == 1
    assert "--against=git:HEAD" in ck("run", program=reporting(), against="HEAD", expect=16)["error"]


@pytest.mark.parametrize(
    ("tune", "expected"),
    [
        ({"T": [5, 1, 9, 7]}, [1, 1]),
        ({"T": [5, 1, 9], "NEW": [0]}, [1, 1]),
        ({"T": [9, 1, 5]}, [9, 5]),
        ({"T": [5, 9]}, [5, 5]),
    ],
)
def test_a_tuned_side_never_meets_an_untuned_one(ck, tune, expected):
    ck("autotune", program=reporting())
    edited = reporting()
    edited["variants"]["v"]["tune"] = tune
    ck("run", program=edited, repetitions=1, record="plain")
    for sides, order in (((edited, reporting()), 1), ((reporting(), edited), -1)):
        result = ckrepo.access({"action": "run", "program": sides[0], "against": sides[1], "repetitions": 1})
        assert [point["params"]["T"] for point in result["points"]] == expected[::order]


def test_the_baseline_is_not_exported_as_the_best_configuration(ck):
    program = reporting()
    program["variants"]["base"] = program["variants"]["v"] | {"tune": {"T": [1]}, "baseline": True}
    ck("run", program=program, variant="all", repetitions=1, record="e")
    ck("export", "experiment:e", file="tuned.h")
    assert "#define T 5" in Path("tuned.h").read_text()


@pytest.mark.kernels
@pytest.mark.parametrize("keys", [{}, {"cold_cache": True}, {"n": 2**24}])
def test_a_kernel_that_skips_its_work_after_the_first_launch_is_wrong(keys):
    source = AXPY.replace("* y)", "* y, __global int* done)").replace(
        "(0) < n", "(0) < n && done[get_global_id(0)] != 1"
    )
    program = axpy(
        ["int32(n)", "float32(a)", "x", "y", "done"], source.replace(";\n}", ", done[get_global_id(0)] = 1;\n}")
    )
    program["variants"]["k"]["arrays"] = {"done": {"shape": ["len(x)"], "dtype": "int32", "scratch": True}}
    assert "wrong on a later one" in complaint(program, **keys)


@pytest.mark.kernels
def test_a_signature_may_have_typedefs_and_unused_pointers(ck):
    source = "typedef float float64;" + AXPY.replace("float* y", "float64* y, __global double* u, __global double* v")
    program = axpy(["int32(n)", "float32(a)", "x", "y", "dummy", "int64(0)"], source)
    program["arrays"]["dummy"] = {"shape": [1]}
    assert statuses(ck("run", program=program, repetitions=1)) == ["ok"]


def test_a_reference_that_wraps_around_is_suspected():
    program = {
        "arrays": {"x": {"shape": [99], "dtype": "uint8"}, "y": {"shape": [99], "dtype": "uint8", "output": True}},
        "reference": lambda x: (x + x) // 2,
        "variants": {"f": {"function": lambda x: x.copy()}},
    }
    assert "numpy wraps around in uint8" in complaint(program)


def test_a_file_that_a_notebooks_module_reads_must_be_listed_and_then_counts_as_source(ck):
    Path("factor.txt").write_text("2")
    Path("ref.py").write_text("def f(a, x): return float(open('factor.txt').read()) * x")
    program = axpy() | {"reference": "ref.py:f"}
    assert "list that under 'files'" in complaint(program)
    program["files"] = ["factor.txt"]
    assert statuses(ck("run", program=program, repetitions=1)) == ["ok"]
    Path("factor.txt").write_text("3")
    assert "elements are wrong" in complaint(program)


def test_an_edit_of_a_generator_that_replaces_a_shared_array_is_seen(ck):
    description = {
        "arrays": {"x": {"shape": [1]}},
        "variants": {"f": {"function": "own.py:show", "arrays": {"x": {"generator": "own.py:make"}}}},
    }
    code = "import time\ndef make(): time.sleep(0.1); return [{0}]\ndef show(x): assert x[0] == {0}"
    for value in (1, 5):
        path = write_program("p", description, own_py=code.format(value))
        assert statuses(ck("run", path=path, repetitions=1)) == ["ok"]


@pytest.mark.parametrize(("value", "cause"), [("n", 'write "{n}" for its value'), ("{n}", "put quotes around")])
def test_a_parameter_in_the_environment_needs_braces_and_quotes(ck, value, cause):
    path = write_program("p", f"params: {{n: 1}}\nvariants: {{v: {{command: [env], env: {{THREADS: {value}}}}}}}")
    assert cause in ck("run", path=path, expect=1)["error"]


def test_a_command_may_report_its_time_in_seconds(ck):
    program = {"variants": {"v": {"command": ["echo", "0.25"], "metrics": {"time_s": r"([\d.]+)"}}}}
    assert ck("run", program=program, repetitions=1)["points"][0]["metrics"]["time_ms"] == 250


def test_a_function_that_works_in_place_is_told_that_it_changes_its_input():
    program = axpy() | {"variants": {"f": {"function": lambda a, x: np.multiply(x, a, out=x)}}}
    assert "it changes its input x" in complaint(program)
