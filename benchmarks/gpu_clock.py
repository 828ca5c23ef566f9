"""ck-lite's times on an NVIDIA GPU beside CUPTI's, as torch's profiler reports them, both with warm caches.

    python benchmarks/gpu_clock.py

One CUDA kernel is run at three lengths. CUPTI times the same source as a CuPy kernel, on arrays of the same size.
"""

from statistics import median

import cupy
import torch

import ck_lite

SOURCE = """
extern "C" __global__ void iterate(int turns, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = x[i];
    for (int turn = 0; turn < turns; turn++) value = value * 0.999999f + 1e-6f;
    y[i] = value;
}"""
COUNT, BLOCK = 1 << 17, 256


def ours_us(turns: int, variant: str) -> float:
    launch = {"kernel": "iterate", "args": ["int32(turns)", "x", "y"], "grid": COUNT // BLOCK, "block": BLOCK}
    program = {
        "params": {"turns": turns},
        "arrays": {"x": {"shape": [COUNT]}, "y": {"shape": [COUNT], "output": True}},
        "variants": {
            "cuda": {"runner": "cuda", "source": SOURCE, "launch": launch},
            "cupy": {"runner": "cupy", "function": call},
        },
    }
    result = ck_lite.access({"action": "run", "program": program, "variant": variant})
    if result["return"]:
        raise SystemExit(result["error"])
    return 1e3 * result["points"][0]["metrics"]["time_ms"]


def call(turns, x, y):
    cupy.RawKernel(SOURCE, "iterate")((COUNT // BLOCK,), (BLOCK,), (cupy.int32(turns), x, y))


def cupti_us(turns: int) -> float:
    x, y = cupy.ones(COUNT, "float32"), cupy.empty(COUNT, "float32")
    call(turns, x, y)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(50):
            call(turns, x, y)
        cupy.cuda.Device().synchronize()
    return median(event.device_time for event in profile.events() if event.name == "iterate")


if __name__ == "__main__":
    print("| turns | CUPTI, µs | a CUDA variant, µs | a CuPy function, µs |\n|---:|---:|---:|---:|")
    for turns in (800, 24_000, 1_200_000):
        print(f"| {turns} | {cupti_us(turns):.2f} | {ours_us(turns, 'cuda'):.2f} | {ours_us(turns, 'cupy'):.2f} |")
