"""Triton variants. They are built everywhere, and run where there is a GPU."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from programs import edit, statuses, write_program

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="the extra [triton] is not installed")

SOURCE = """
import triton
import triton.language as tl
from helper import times

@triton.autotune([triton.Config({"BLOCK": 16})], key=["count"])
@triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None, "half": lambda args: args["count"] // 2})
@triton.jit
def scale(x_ptr, y_ptr, bias, count, factor, stride, half, on, BLOCK: tl.constexpr, HAS_BIAS: tl.constexpr,
          KIND: tl.constexpr, offset=2):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.static_assert(not HAS_BIAS)
    value = times(tl.load(x_ptr + i * stride, i < count).to(KIND), factor)
    tl.store(y_ptr + i, value + offset, (i < count) & on & (half == count // 2))
"""
HELPER = "import triton\n@triton.jit\ndef times(a, b):\n    return a * b\n"
ARGS = {"x_ptr": "x", "y_ptr": "y", "bias": None, "count": "n", "factor": 2.5, "stride": 1, "on": "n > 0"}


def scale(dtype="float32", **keys):
    arrays = {"x": {"shape": ["n"], "dtype": dtype}, "y": {"shape": ["n"], "dtype": dtype, "output": True}}
    variant = {"function": "k.py:scale", "grid": "cdiv(n, BLOCK)", "args": ARGS | {"KIND": "tl.float32"}}
    description = {"params": {"n": 1000}, "arrays": arrays, "reference": "r.py:f"}
    description["variants"] = {"v": variant | {"tune": {"BLOCK": [256], "num_warps": [2]}} | keys}
    return write_program("p", description, k_py=SOURCE, helper_py=HELPER, r_py="def f(x): return 2.5 * x + 2")


def test_the_template_builds_with_no_gpu_and_other_sizes_share_its_binary(ck):
    path = Path(ck("add", "program:mine", template="triton")["path"])
    (point,) = ck("compile", "program:mine", arch="sm_90", show="ptx")["points"]
    (used,) = point["resources"]
    assert "wgmma" in point["ptx"] and used["registers"] > 64 and used["shared_bytes"] > 48 << 10
    assert len(ck("compile", "program:mine", arch="sm_90", n="256,512,4096")["points"]) == 1
    edit(path / "matmul.py", "left, right, total", "left, rihgt, total")
    (point,) = ck("compile", "program:mine", arch="sm_90", expect=4)["points"]
    assert point["status"] == "build_failed" and "rihgt is not defined" in point["message"]


def test_a_heuristic_under_any_name_sets_an_option_from_a_shape(ck):
    pick = 'pick = triton.heuristics({"num_warps": lambda args: args["x"].shape[0] // 64})'
    source = f"import triton\n{pick}\n@pick\n@triton.jit\ndef k(x, y):\n    triton.language.store(y, 1.0)\n"
    (scale(function="own.py:k", args={}, grid=1) / "own.py").write_text(source)
    points = ck("compile", path="p", arch="sm_90", show="ptx", n="256,1024")["points"]
    assert [re.search(r"reqntid (\d+)", point["ptx"])[1] for point in points] == ["128", "512"]


def test_a_variable_that_an_import_sets_makes_no_second_build(ck, home):
    edit(
        (path := scale(tune={"BLOCK": [256]})) / "k.py",
        "import triton\n",
        "import os, triton\nos.environ['XLA_OWN'] = '1'\n",
    )
    ck("compile", path=path, arch="sm_90", show="ptx")
    assert len(list((home / "cache" / "builds").iterdir())) == 1


def test_decorators_helpers_and_each_kind_of_argument(ck):
    (point,) = ck("compile", path=scale(), arch="sm_90", show="ptx")["points"]
    assert ".reqntid 64" in point["ptx"]
    edit(Path("p/helper.py"), "a * b", "a / b")
    assert "div." in ck("compile", path="p", arch="sm_90", show="ptx")["points"][0]["ptx"]
    (point,) = ck("compile", path=scale(args=["x", "y"]), arch="sm_90", expect=4)["points"]
    assert "'bias'" in point["message"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"function": "k.py:scael"}, "did you mean 'scale'"),
        ({"args": {"xptr": "x"}}, "no parameter 'xptr'; did you mean 'x_ptr'"),
        ({"args": {"count": "m"}}, "unknown name 'm'"),
        ({"grid": [1, 1, 1, 1]}, "one to three sizes"),
    ],
)
def test_a_mistake_is_named_before_any_code_runs(ck, keys, words):
    assert words in ck("compile", path=scale(**keys), arch="sm_90", expect=1)["error"]


def test_a_script_gives_its_own_kernel_in_a_dict():
    Path("script.py").write_text(
        SOURCE.replace("from helper import times", HELPER)
        + "import ck_lite, yaml\nprogram = yaml.safe_load(open('p/program.yaml'))\n"
        "program['variants']['v']['function'], program['reference'] = scale, lambda x: x\n"
        "print(ck_lite.access({'action': 'compile', 'program': program, 'arch': 'sm_90'})['points'][0]['status'])"
    )
    scale()
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "ok\n"


@pytest.mark.kernels
@pytest.mark.parametrize(("dtype", "n"), [("float32", 1000), ("bfloat16", 2**22), ("float16", 2**22 + 1)])
def test_it_runs_and_is_verified(ck, on_gpu, dtype, n):
    (point,) = ck("run", path=scale(dtype), n=n)["points"]
    assert (
        point["verified"] and point["metrics"]["registers"] and point["provenance"]["compiler"].startswith("Triton 3")
    )


@pytest.mark.kernels
def test_a_kernel_gets_the_work_space_of_its_descriptors(ck, on_gpu):
    source = """
import triton
import triton.language as tl
@triton.jit
def k(x, y, n):
    read = tl.make_tensor_descriptor(x, [n, n], [n, 1], [32, 32])
    written = tl.make_tensor_descriptor(y, [n, n], [n, 1], [32, 32])
    place = [32 * tl.program_id(0), 32 * tl.program_id(1)]
    written.store(place, 2 * read.load(place))
"""
    arrays = {"x": {"shape": ["n", "n"]}, "y": {"shape": ["n", "n"], "output": True}}
    variants = {"v": {"function": "k.py:k", "grid": ["n // 32", "n // 32"]}}
    description = {"params": {"n": 256}, "arrays": arrays, "reference": "r.py:f", "variants": variants}
    assert ck("run", path=write_program("p", description, k_py=source, r_py="def f(x): return 2 * x"))["points"][0][
        "verified"
    ]


@pytest.mark.kernels
def test_the_template_tunes_and_records_beside_cublas(ck, on_gpu):
    ck("add", "program:mine", template="triton")
    assert ck("autotune", "program:mine", n=512, evaluations=4)["best"]["verified"]
    result = ck("run", "program:mine", variant="all", n=500, record="e", processes=2)
    assert statuses(result) == ["ok", "ok"]
    assert {point["provenance"]["device"]["type"] for point in result["points"]} == {"gpu"}
