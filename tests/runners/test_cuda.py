"""CUDA C++ variants. They are built everywhere, and run where there is a GPU."""

import json
from pathlib import Path

import pytest
import yaml

from ckrepo_modules.backends.cuda.architectures import occupancy
from programs import edit, statuses, write_program

pytest.importorskip("cuda.bindings", reason="the extra [cuda] is not installed")
VECTORS = {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "output": True}}
HEAD = "__global__ void k(int n, const float* x, float* y) { int i = blockIdx.x * blockDim.x + threadIdx.x; "


def cuda(source, *, arrays=VECTORS, reference="2 * x", n=1000, launch=None, files=None, **keys):
    usual = {"kernel": "k", "args": ["int32(n)", "x", "y"], "grid": "cdiv(n, 128)", "block": 128}
    launches = [usual | own for own in (launch if isinstance(launch, list) else [launch or {}])]
    description = {"params": {"n": n}, "arrays": arrays, "reference": "r.py:reference"}
    description["variants"] = {"v": {"source": "k.cu", "launch": launches, **keys}}
    inputs = ", ".join(name for name, array in arrays.items() if not array.keys() & {"output", "scratch"})
    code = f"import numpy as np\ndef reference({inputs}): return {reference}"
    return write_program("p", description, k_cu=source, r_py=code, **files or {})


FEATURES = {
    "template": lambda: cuda(
        "namespace own { template <typename T, int V, bool ON> __global__ void k(int n, const T* x, T* y) {"
        "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n && ON) y[i] = V * x[i]; } }",
        tune={"V": [2]},
        launch={"kernel": "own::k<float, {V}, {V > 1}>"},
    ),
    "header": lambda: cuda(
        '#include "own.cuh"\n#include <cuda/std/utility>\nextern "C" '
        + HEAD
        + "if (i < n) y[i] = FACTOR * HALF * x[i]; }",
        files={"own_cuh": "#define FACTOR 4"},
        defines={"HALF": 0.5},
        options=["--use_fast_math"],
    ),
    "large shared memory": lambda: cuda(
        HEAD + "extern __shared__ float s[]; int at = 20000 + threadIdx.x; if (i < n) s[at] = x[i]; __syncthreads();"
        "if (i < n) y[i] = 2 * s[at]; }",
        launch={"shared_memory": 90_000},
    ),
    "constant": lambda: cuda(
        "__constant__ float weights[4];" + HEAD + "if (i < n) y[i] = weights[i % 4] * x[i]; }",
        arrays=VECTORS | {"w": {"shape": [4]}},
        reference="np.resize(w, len(x)) * x",
        constants={"weights": "w"},
    ),
    "struct": lambda: cuda(
        "struct Inner { char c; double d; }; struct All { int n; const float* x; float3 f; Inner inner; float2 g; };"
        "__global__ void k(All a, float* y, float* none) { int i = blockIdx.x * blockDim.x + threadIdx.x;"
        "if (i < a.n && !none) y[i] = (a.f.z + a.inner.c + a.inner.d + a.g.y) * a.x[i]; }",
        launch={"args": ["struct(int32(n), x, float3(0, 0, 1), struct(char(3), double(-4)), float2(0, 2))", "y", None]},
    ),
    "several launches": lambda: cuda(
        HEAD + "if (i < n) y[i] = 1.41421356f * x[i]; }",
        arrays=VECTORS | {"t": {"shape": ["n"], "scratch": True}},
        launch=[{"args": ["int32(n)", "x", "t"]}, {"args": ["int32(n)", "t", "y"]}, {"when": "n < 0"}],
    ),
    **{
        dtype: lambda dtype=dtype, header=header, name=name: cuda(
            f"#include <{header}>\n" + HEAD.replace("float", name) + "if (i < n) y[i] = x[i] + x[i]; }",
            arrays={key: array | {"dtype": dtype} for key, array in VECTORS.items()},
        )
        for dtype, header, name in [("half", "cuda_fp16.h", "__half"), ("bfloat16", "cuda_bf16.h", "__nv_bfloat16")]
    },
    "checked on the device": lambda: cuda(HEAD + "if (i < n) y[i] = 2 * x[i]; }", n=2**21 + 3),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_it_builds_with_no_gpu(ck, feature):
    (point,) = ck("compile", path=FEATURES[feature](), arch="sm_90")["points"]
    assert point["resources"] and all(0 < row["registers"] < 64 for row in point["resources"])


@pytest.mark.kernels
@pytest.mark.parametrize("feature", FEATURES)
def test_it_runs_and_is_verified(ck, on_gpu, feature):
    (point,) = ck("run", path=FEATURES[feature](), repetitions=3, cold_cache=feature == "header")["points"]
    assert point["verified"] and "new inputs" in point["checks"] and point["metrics"]["registers"] > 0


def test_the_template_shows_its_ptx_and_sass(ck, cli):
    ck("add", "program:mine", template="cuda")
    points = json.loads(
        cli("compile", "program:mine", "--arch=sm_90", "--EACH=1,8", "--show=ptx", "--out=json").stdout
    )["points"]
    assert [point["ptx"].count("st.global") for point in points] == [1, 8]
    assert ".target sm_90" in points[0]["ptx"]
    text = cli("compile", "program:mine", "--arch=sm_90", "--show=sass").stdout
    assert "FFMA" in text and "registers" in text and "axpy<1>" in text and "100%" in text


def test_compile_tells_of_spills_shared_memory_and_occupancy(ck):
    source = HEAD + "__shared__ float s[1000]; float r[80]; s[i] = x[i]; __syncthreads();\n#pragma unroll\n"
    source += "for (int j = 0; j < 80; j++) r[j] = x[i + j * n];\n__syncthreads();\n#pragma unroll\n"
    source += "for (int j = 0; j < 80; j++) y[i + j * n] = r[j] * r[79 - j] * s[j]; }"
    path = cuda(source, options=["--maxrregcount={R}"], tune={"R": [32, 200]}, launch={"shared_memory": 96})
    tight, loose = (point["resources"][0] for point in ck("compile", path=path, arch="sm_90", R="all")["points"])
    assert (tight["registers"], tight["shared_bytes"], tight["occupancy"]) == (32, 4096, 1) and tight["spill_bytes"] > 0
    assert loose["spill_bytes"] == 0 and loose["occupancy"] < 0.5


@pytest.mark.parametrize(
    ("capability", "threads", "registers", "shared", "share"),
    [
        (9.0, 256, 32, 0, 1),
        (9.0, 256, 128, 0, 0.25),
        (9.0, 32, 16, 0, 0.5),
        (8.6, 1024, 32, 0, 2 / 3),
        (9.0, 128, 32, 10**5, 0.125),
    ],
)
def test_occupancy(capability, threads, registers, shared, share):
    assert occupancy(capability, threads, registers, shared) == pytest.approx(share)


@pytest.mark.parametrize(
    ("source", "launch", "status", "words"),
    [
        (HEAD + "\ny[i] = z; }", {}, "build_failed", 'k.cu(2): error: identifier "z" is undefined'),
        (HEAD + "}", {"kernel": "kk"}, "build_failed", "a name under 'launch' is wrong"),
        (HEAD + "}", {"args": ["x", "y"]}, "launch_failed", "k takes 3 arguments, but 'args' lists 2"),
        (HEAD + "}", {"args": ["int64(n)", "x", "y"]}, "launch_failed", "argument 1 of k has 4 bytes"),
        ("struct S { int n; float* x; }; __global__ void k(S s) {}", {"args": ["x"]}, "launch_failed", "has 16 bytes"),
        (HEAD + "}", {"block": 2048}, "skipped", "beyond the device's limit of 1024"),
        (HEAD + "}", {"block": [1, 1, 128]}, "skipped", "limits of [1024, 1024, 64]"),
        (HEAD + "}", {"block": 0}, "skipped", "cannot be launched"),
        (HEAD + "}", {"shared_memory": 10**6}, "skipped", "shared memory are beyond"),
        (
            HEAD + "__shared__ float s[100000]; s[i] = x[i]; __syncthreads(); y[i] = s[n]; }",
            {},
            "skipped",
            "static shared",
        ),
    ],
)
def test_a_mistake_is_named(ck, source, launch, status, words):
    (point,) = ck("compile", path=cuda(source, launch=launch), arch="sm_90", expect=4 * (status != "skipped"))["points"]
    assert point["status"] == status and words in point["message"]


def test_a_build_error_is_shown_once_and_names_only_the_users_file(ck, capsys):
    ck("compile", path=cuda(HEAD + "y[i] = z; }"), arch="sm_90", out="con", expect=4)
    printed = capsys.readouterr().out
    assert printed.count("k.cu(1): error") == 1 and "kernel.cu" not in printed


def test_a_header_that_an_option_names_is_part_of_the_build(ck):
    path = cuda(HEAD + "y[i] = K * x[i]; }", options=["--pre-include=own.h"], files={"own_h": "#define K 3.0f"})
    assert "0f40400000" in ck("compile", path=path, arch="sm_90", show="ptx")["points"][0]["ptx"]
    edit(path / "own.h", "3.0f", "5.0f")
    assert "0f40A00000" in ck("compile", path=path, arch="sm_90", show="ptx")["points"][0]["ptx"]


def test_an_architecture_or_a_listing_that_does_not_apply_is_refused(ck):
    assert "such as sm_90" in ck("compile", path=FEATURES["half"](), arch="gfx90a", expect=1)["error"]
    assert "is built for sm_90" in ck("compile", "program:transpose", arch="sm_90", expect=1)["error"]
    assert "no PTX" in ck("compile", "program:transpose", show="ptx", expect=1)["error"]


@pytest.mark.kernels
def test_arguments_are_checked_against_the_kernels_sizes(ck, on_gpu):
    path = cuda(HEAD + "}", launch={"args": ["int64(n)", "x", "y"]})
    assert "argument 1 of k has 4 bytes" in ck("run", path=path, expect=4)["points"][0]["message"]
    edit(path / "program.yaml", "- int64(n)", "")
    assert "takes 3 arguments" in ck("run", path=path, expect=4)["points"][0]["message"]


@pytest.mark.kernels
def test_the_template_runs_tunes_and_records_beside_opencl_on_one_device(ck, on_gpu):
    path = Path(ck("add", "program:mine", template="cuda")["path"])
    assert ck("autotune", "program:mine", n=100_000, evaluations=6)["best"]["verified"]
    assert ck("choose", "program:mine")["tuned"]
    (path / "k.cl").write_text(
        "__kernel void k(__global float* x, __global float* y) { y[get_global_id(0)] += 2.5f * x[get_global_id(0)]; }"
    )
    edit(
        path / "program.yaml",
        "  numpy:",
        "  opencl: {source: k.cl, launch: {kernel: k, args: [x, y], global: n}}\n  numpy:",
    )
    result = ck("run", "program:mine", variant="all", n=100_000, record="e", processes=2)
    assert statuses(result) == ["ok"] * 3 and len(result["devices"]) == 1
    assert [point["metrics"].get("clock_mhz", 0) > 100 for point in result["points"]] == [True, True, False]
    assert len({row["device"] for row in ck("table", "experiment:e", device="gpu")["rows"]}) == 1


def test_compile_adds_static_to_dynamic_shared_memory_for_each_variant(ck):
    source = HEAD + "__shared__ float s[10000]; s[i] = x[i]; __syncthreads(); y[i] = s[n]; }"
    description = yaml.safe_load((file := cuda(source) / "program.yaml").read_text())
    fits = description["variants"]["v"]
    description["variants"]["large"] = fits | {"launch": fits["launch"][0] | {"shared_memory": 200_000}}
    file.write_text(yaml.safe_dump(description, sort_keys=False))
    small, large = ck("compile", path=file, arch="sm_90", variant="all")["points"]  # they share one binary
    assert (small["status"], small["resources"][0]["shared_bytes"]) == ("ok", 40_000)
    assert large["status"] == "skipped" and "240,000 bytes of shared memory" in large["message"]
