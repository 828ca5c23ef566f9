"""The ways in which wrong GPU kernels have passed for right. Each costs one point, in CUDA, Triton and torch."""

from importlib.util import find_spec

import pytest

from programs import write_program

VECTORS = {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "output": True}}
STATE = {"state": {"shape": ["n + 1"], "scratch": True}}
OK, WRONG = "ok", "wrong_result"
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")


def program(variant, cases, n, arrays=VECTORS, reference="2 * x", **files):
    description = {"params": {"n": n}, "arrays": arrays, "reference": "r.py:f", "bytes": "4 * n"}
    description["variants"] = {"v": variant | {"tune": {"CASE": list(range(len(cases)))}}}
    return write_program("p", description, r_py=f"def f(x): return {reference}", **files)


def outcomes(ck, path, cases, **keys):
    points = ck("run", path=path, CASE="all", timeout="10s", expect=4, **keys)["points"]
    return dict(zip(cases, (point["status"] for point in points), strict=True))


CUDA = {
    "0": OK,
    "if (i == 5) y[-(1LL << 40)] = 1": "crashed",
    "if (i == 5) return": WRONG,
    "y[n] = x[n]": WRONG,
    "if (i == 0) ((float*)x)[0] = 9": WRONG,
    "if (i < n) y[i] = 2 * fabsf(x[i]); return": WRONG,
    "if (i < n) y[i] = 2 * __half2float(__float2half(x[i])); return": WRONG,
    "if (i < n && !isnan(y[i])) return": WRONG,
    "static __device__ int calls; if (i == 0 && ++calls > 40) return": WRONG,
    "static __device__ float k[99]; if (i < 99) { if (!k[i]) k[i] = x[i]; y[i] = 2 * k[i]; return; }": WRONG,
    "1": OK,
}


def cuda_program(cases, n):
    source = "#include <cuda_fp16.h>\n__global__ void k(int n, const float* x, float* y) {"
    source += "int i = blockIdx.x * blockDim.x + threadIdx.x;"
    source += "".join(f"\n#if CASE == {number}\n{case};\n#endif\n" for number, case in enumerate(cases))
    launch = {"kernel": "k", "args": ["int32(n)", "x", "y"], "grid": "cdiv(n, 128)", "block": 128}
    return program({"source": "k.cu", "launch": launch}, cases, n, k_cu=source + "if (i < n) y[i] = 2 * x[i]; }")


@pytest.mark.kernels
@pytest.mark.parametrize("n", [1001, 2**21 + 3])
def test_cuda(ck, on_gpu, n):
    assert outcomes(ck, cuda_program(CUDA, n), CUDA) == CUDA


@pytest.mark.kernels
def test_a_hang_costs_one_point(ck, on_gpu):
    cases = {"while (((volatile float*)x)[0] < 5)": "timeout", "0": OK}
    assert outcomes(ck, cuda_program(cases, 1001), cases) == cases


TRITON = {
    "pass": OK,
    "tl.store(y - 2**40 + i, v)": "crashed",
    "mask = i < n - 1": WRONG,
    "mask = i < n + 1": WRONG,
    "tl.store(x + i, v + 1, i == 0)": WRONG,
    "v = tl.abs(v)": WRONG,
    "v = v.to(tl.float16).to(tl.float32)": WRONG,
    "old = tl.load(y + i, mask); mask = mask & (old != old)": WRONG,
    "kept = tl.load(state + i, mask); v = tl.where(kept == kept, kept, v); tl.store(state + i, v, mask)": WRONG,
    "tl.store(state + i, v, mask)": OK,
}


def triton_program(n):
    source = "import triton\nimport triton.language as tl\n@triton.jit\ndef k(x, y, state, n, CASE: tl.constexpr):\n"
    source += "    i = tl.program_id(0) * 128 + tl.arange(0, 128)\n    mask = i < n\n    v = tl.load(x + i, mask)\n"
    for number, case in enumerate(TRITON):
        source += f"    if CASE == {number}:\n" + "".join(f"        {line}\n" for line in case.split("; "))
    variant = {"function": "k.py:k", "grid": "cdiv(n, 128)", "arrays": STATE}
    return program(variant, TRITON, n, k_py=source + "    tl.store(y + i, 2 * v, mask)\n")


@needs_triton
@pytest.mark.kernels
@pytest.mark.parametrize("n", [1001, 2**21 + 3])
def test_triton(ck, on_gpu, n):
    assert outcomes(ck, triton_program(n), TRITON) == TRITON


TORCH = {
    "return 2 * x": OK,
    "torch.mul(x, 2, out=y)": OK,
    "return torch.empty_like(x)": WRONG,
    "out = torch.empty_like(x); torch.mul(x[1:], 2, out=out[1:]); return out": WRONG,
    "y[1:] = 2 * x[1:]": WRONG,
    "x *= 2; return x.clone()": WRONG,
    "return 2 * x.abs()": WRONG,
    "return 2 * x.half().float()": WRONG,
    "return kept.setdefault(CASE, 2 * x)": WRONG,
    "kept[CASE] = kept.get(CASE, 0) + 1; return (2 if kept[CASE] < 30 else 1) * x": WRONG,
    "y.isnan().any() and torch.mul(x, 2, out=y); return None": WRONG,
    "threading.Timer(0.001, torch.mul, (x, 2), {'out': y}).start()": OK,
}


@needs_torch
@pytest.mark.kernels
@pytest.mark.parametrize(("device", "n"), [("cpu", 1001), ("gpu", 1001), ("gpu", 2**21 + 3)])
def test_torch(ck, request, device, n):
    if device == "gpu":
        request.getfixturevalue("on_gpu")
    source = "import threading, torch\nkept = {}\ndef k(x, y, CASE):\n"
    source += "".join(f"    if CASE == {number}: {case}\n" for number, case in enumerate(TORCH))
    path = program({"runner": "torch", "function": "k.py:k"}, TORCH, n, k_py=source)
    assert outcomes(ck, path, TORCH, device=device, repetitions=40) == TORCH


HALF_A_MAXIMUM = {
    "cuda": {"source": "k.cu", "launch": {"kernel": "k", "args": ["int32(n)", "x", "y"], "grid": 1, "block": 1}},
    "triton": {"function": "t.py:k", "grid": 1},
    "torch": {"runner": "torch", "function": "k.py:k"},
}


@needs_triton
@needs_torch
@pytest.mark.kernels
@pytest.mark.parametrize("runner", HALF_A_MAXIMUM)
def test_a_reduction_that_leaves_out_its_last_element(ck, on_gpu, runner):
    path = program(
        HALF_A_MAXIMUM[runner],
        range(2),
        8192,
        VECTORS | {"y": {"shape": [1], "output": True}},
        "x.max()",
        k_cu="__global__ void k(int n, float* x, float* y) { *y = -1; while (n-- > CASE) *y = max(*y, x[n - CASE]); }",
        t_py="import triton\nimport triton.language as tl\n@triton.jit\ndef k(x, y, CASE: tl.constexpr):\n"
        "    i = tl.arange(0, 8192)\n    tl.store(y, tl.max(tl.load(x + i, i < 8192 - CASE, -1)))",
        k_py="def k(x, n, CASE): return x[: n - CASE].max()",
    )
    assert outcomes(ck, path, range(2)) == {0: OK, 1: WRONG}
