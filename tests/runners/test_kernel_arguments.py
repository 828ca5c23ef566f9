"""What a launch can pass: vectors, complex numbers, null pointers, constant tables, and macros of its own."""

import json
import subprocess

import numpy as np
import pytest

import ckrepo
from oclgrind import needs_oclgrind
from programs import COMMAND, statuses, write_program

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("forked_workers")]


def passing(parameter, argument, elements, expected, **keys):
    """A program whose kernel stores these expressions of its parameter `a`."""
    stores = "".join(f"y[{index}] = {element};" for index, element in enumerate(elements))
    source = f"typedef struct {{ float re, im; }} pair;\n__kernel void k({parameter}, __global float* y) {{ {stores} }}"
    return {
        "params": {"n": 3, "T": "short2"},
        "arrays": {"y": {"shape": [len(elements)], "output": True}},
        "reference": np.array(expected, float),
        "variants": {"v": {"source": source, "launch": {"kernel": "k", "args": [argument, "y"], "global": [1]}} | keys},
    }


def run(program, **keys):
    return ckrepo.access({"action": "run", "program": program, "repetitions": 1, **keys})


def outcome(program):
    result = run(program)
    return result["points"][0].get("message", "ok") if "points" in result else result["error"]


@pytest.mark.parametrize(
    ("parameter", "argument", "elements", "expected"),
    [
        ("float2 a", "float2(2, n / 2)", ["a.x", "a.y"], [2, 1.5]),
        ("float2 a", "complex64(2, -n)", ["a.x", "a.y"], [2, -3]),
        ("float2 a", "complex64(2 + 0.5j)", ["a.x", "a.y"], [2, 0.5]),
        ("float2 a", "complex64(n)", ["a.x", "a.y"], [3, 0]),
        ("float2 a", np.complex64(1 - 2j), ["a.x", "a.y"], [1, -2]),
        ("pair a", "complex64(1, 2)", ["a.re", "a.im"], [1, 2]),
        ("int3 a", "int3(1, -2, max(n, 1))", ["a.x", "a.y", "a.z"], [1, -2, 3]),
        ("int3 a", "int3(n)", ["a.x", "a.y", "a.z"], [3, 3, 3]),
        ("short2 a", "T(4, 5)", ["a.x", "a.y"], [4, 5]),
        ("float16 a", "float16(list(range(16)))", ["a.s1", "a.sf"], [1, 15]),
        ("char a", "int8(-n)", ["a"], [-3]),
        ("__global const float* a", "null", ["a ? 1 : 2"], [2]),
        ("__global const float* a", None, ["a ? 1 : 2"], [2]),
    ],
)
def test_an_argument_arrives(parameter, argument, elements, expected):
    assert outcome(passing(parameter, argument, elements, expected)) == "ok"


@pytest.mark.parametrize(
    ("parameter", "argument", "cause"),
    [
        ("float2 a", "int2(1, 2)", "takes `float2 a`, and 'args' gives it int2(1, 2)"),
        ("float2 a", "float4(1)", "takes `float2 a`, and 'args' gives it float4(1)"),
        ("float2 a", "float32(1)", "takes `float2 a`, and 'args' gives it float32(1)"),
        ("float2 a", "float2(1, 2, 3)", "has 3 values, but float2 takes 2 values, or one"),
        ("float2 a", "float32(1, 2)", "has 2 values, but float32 takes one value"),
        ("float2 a", "null", "takes `float2 a`, and 'args' gives it null"),
        ("int3 a", "int3(1, 2, n / 2)", "which int32 cannot hold; use // for integer"),
        ("int3 a", "int3(1, 2, 2**31)", "which int32 cannot hold"),
        ("int3 a", "int5(1)", "no element type 'int5'"),
    ],
)
def test_an_argument_that_cannot_be_meant_is_named(parameter, argument, cause):
    assert cause in outcome(passing(parameter, argument, ["1"], [1]))


STAGES = """
params: {n: 64}
arrays: {x: {shape: [n]}, y: {shape: [n], output: true}}
reference: reference.py:f
variants:
  v:
    source: k.cl
    tune: {MATH: ["", -cl-mad-enable -DOFFSET=0, -DOFFSET=1]}
    defines: {FACTOR: 2}
    options: ["{MATH}", "-DWEIGHTS={1,2}"]
    arrays: {t: {shape: [n], scratch: true}}
    launch:
      - {kernel: scale, args: [x, t, float2(0, 0), NULL], global: [n]}
      - {kernel: scale, args: [t, y, float2(0, 0), null], global: [n], defines: {FACTOR: n // 16}}
      - {kernel: scale, args: [t, y, float2(0, 0), null], global: [n], defines: {FACTOR: "'@'"}, when: n < 0}
"""
SCALE = """
#ifndef OFFSET
#define OFFSET 0
#endif
__kernel void scale(__global const float* x, __global float* y, float2 unused, __global float* absent) {
    const float weights[] = WEIGHTS;
    y[get_global_id(0)] = weights[0] * FACTOR * x[get_global_id(0)] + OFFSET;
}"""


def test_each_launch_has_its_macros_and_a_tunable_chooses_options(ck):
    path = write_program("p", STAGES, k_cl=SCALE, reference_py="def f(x, n): return 2 * (n // 16) * x")
    result = ck("run", path=path, MATH="all", repetitions=1, expect=4)
    assert statuses(result) == ["ok", "ok", "wrong_result"]
    assert result["points"][1]["options"].endswith("-cl-mad-enable -DOFFSET=0 -DWEIGHTS={1,2} scale: -DFACTOR=4")
    assert statuses(ck("run", path=path, n="64,128", repetitions=1)) == ["ok", "ok"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["{MATHS}"], "options: unknown name 'MATHS'; did you mean 'MATH'?"),
        ([{"MATH": None}], "put quotes around an option that has braces"),
        (["-I{MATH}"], "an expression cannot choose where headers are"),
        (["{MATH}"], "an expression cannot choose where headers are (-Iother)"),
    ],
)
def test_a_slip_in_an_option_is_named(options, cause):
    assert cause in outcome(passing("int a", "int(1)", ["a"], [1], options=options, tune={"MATH": ["-Iother"]}))


def tables(*sizes):
    names = [f"t{index}" for index in range(len(sizes))]
    parameters = "".join(f"__constant float* {name}, " for name in names)
    ends = " + ".join(f"{name}[{size - 1}]" for name, size in zip(names, sizes, strict=True))
    description = {
        "arrays": {name: {"shape": [size]} for name, size in zip(names, sizes, strict=True)}
        | {"y": {"shape": [1], "output": True}},
        "reference": "reference.py:f",
        "variants": {"v": {"source": "k.cl", "launch": {"kernel": "k", "args": [*names, "y"], "global": [1]}}},
    }
    source = f"__kernel void k({parameters}__global float* y) {{ y[0] = {ends}; }}"
    return write_program("p", description, k_cl=source, reference_py=f"def f({', '.join(names)}): return {ends}")


def test_a_constant_table_of_64_kib_works_on_every_device(ck):
    assert set(statuses(ck("run", path=tables(16384), device="all", repetitions=2))) == {"ok"}


@needs_oclgrind
@pytest.mark.parametrize(("sizes", "status"), [((16384,), "ok"), ((8192, 8192), "ok"), ((16385,), "skipped")])
def test_constant_memory_can_be_filled_where_the_limit_is_enforced(sizes, status):
    words = "run", "--path", tables(*sizes), "--repetitions=1", "--out=json"
    done = subprocess.run(["oclgrind", *COMMAND, *words], capture_output=True, text=True)
    assert statuses(json.loads(done.stdout)) == [status]
