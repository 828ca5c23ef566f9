"""OpenCL, CUDA, Triton and torch variants take turns on one GPU."""

import subprocess

import pytest

from programs import edit, statuses, write_program

pytestmark = pytest.mark.kernels


@pytest.fixture
def mixed(on_gpu):
    pytest.importorskip("triton")
    variants = {
        "opencl": {"source": "k.cl", "launch": {"kernel": "k", "args": ["x", "y"], "global": "n"}},
        "cuda": {"source": "k.cu", "launch": {"kernel": "k", "args": ["x", "y"], "grid": "n // 256", "block": 256}},
        "triton": {"function": "t.py:k", "grid": "n // 256"},
        "torch": {"runner": "torch", "function": "f.py:f", "baseline": True},
    }
    arrays = {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "output": True}}
    return write_program(
        "p",
        {"params": {"n": 2**20}, "arrays": arrays, "reference": "f.py:f", "variants": variants},
        k_cl="__kernel void k(__global float* x, __global float* y) { int i = get_global_id(0); y[i] = 2 * x[i]; }",
        k_cu="__global__ void k(float* x, float* y) { int i = blockIdx.x * 256 + threadIdx.x; y[i] = 2 * x[i]; }",
        t_py="import triton\nimport triton.language as tl\n@triton.jit\ndef k(x, y):\n"
        "    i = 256 * tl.program_id(0) + tl.arange(0, 256)\n    tl.store(y + i, 2 * tl.load(x + i))",
        f_py="def f(x): return 2 * x",
    )


def test_they_are_recorded_under_one_device_whichever_of_them_run(ck, mixed):
    result = ck("run", path=mixed, variant="all", record="e", processes=2)
    assert statuses(result) == ["ok"] * 4
    assert all(point["metrics"]["clock_mhz"] > 100 and "throttled" in point["metrics"] for point in result["points"])
    for variant in ("opencl", "cuda"):
        assert ck("run", path=mixed, variant=variant, record="e", processes=2)["points"][0]["reused"]


def test_against_a_commit(ck, mixed):
    for words in ("init", "add .", "-c user.name=t -c user.email=t@example.org commit -m first"):
        subprocess.run(["git", *words.split()], cwd=mixed, check=True, capture_output=True)
    edit(mixed / "k.cu", "y[i] =", "__nanosleep(50000); y[i] =")
    result = ck("run", path=mixed, variant="all", against="git:HEAD", processes=3, max_time="3s", expect=3)
    assert statuses(result) == ["ok"] * 8


def test_on_a_cluster(ck, mixed):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as one:
        result = ck("run", path=mixed, variant="all", cluster=one.scheduler_address)
    assert statuses(result) == ["ok"] * 4


def test_energy_can_be_the_objective(ck, on_gpu):
    ck("add", "program:mine", template="cuda")
    best = ck("autotune", "program:mine", n=2**26, observe="energy", objective="energy_j", evaluations=2)["best"]
    assert 30 < best["metrics"]["power_w"] < 2000 and best["metrics"]["energy_j"] > 0
