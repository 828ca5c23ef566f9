"""What an application pays for `ck_lite.choose` and `ck_lite.kernel`.

    python benchmarks/calling.py [--parts=choose,call,layer]

choose  for a program with no points recorded, and one with 100,000
call    the host's time for a warm call of a small CUDA kernel, beside an autotuned Triton kernel and torch's own
layer   a torch layer on the bundled SGEMM, beside the same layer on cuBLAS float32, by the host's clock
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat
from pathlib import Path
from statistics import median
from typing import Any

import ck_lite
from against_release import (
    CONFIGURATIONS,
    ROOT,
    SETTLING_SECONDS,
    SMALL_CODE,
    Version,
    heading,
    names_from,
    record_many,
)
from side_by_side import access, has_cuda_torch

ROUNDS = 41
BURST = 200  # launches; with many more the driver's queue fills, and the GPU's pace would be timed


def microseconds(
    calls: Mapping[str, Callable[[], object]], count: int, wait: Callable[[], None] = lambda: None
) -> dict[str, float]:
    """For one call of each: the median of rounds that they take in turns. `wait` follows each round, untimed."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 + ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(count):
                call()
            times[name].append((time.perf_counter() - start) / count * 1e6)
            wait()
    return {name: median(own[1:]) for name, own in times.items()}


def choose(scratch: Path) -> None:
    version, sizes = Version(ROOT, scratch / "code", argparse.Namespace(cpu=False)), 100_000 // CONFIGURATIONS
    shutil.move(record_many(version, sizes), version.experiment("many"))
    os.environ["CK_LITE_HOME"] = str(version.home)
    paths = {name: str(version.home / name) for name in ("other", "small")}
    shutil.copytree(paths["small"], paths["other"])
    Path(paths["other"], "code.py").write_text(SMALL_CODE.replace("2 * x", "x + x"))
    time.sleep(SETTLING_SECONDS)
    assert [ck_lite.choose(path, n=700)["tuned"] for path in paths.values()] == [False, True]
    unseen = iter(range(701, sizes))
    heading("ck_lite.choose", "no points", "100,000 points")
    for title, size, count in [("warm", repeat(700), 200), ("a new size", unseen, 1)]:
        calls = {
            name: partial(lambda path, size: ck_lite.choose(path, n=next(size)), path, size)
            for name, path in paths.items()
        }
        before, after = microseconds(calls, count).values()
        print(f"| {title} | {before:,.1f} µs | {after:,.1f} µs | {after / before:.2f} |")


def triton_axpy() -> Any:
    import triton
    import triton.language as tl

    globals()["tl"] = tl  # where Triton looks for it

    @triton.autotune([triton.Config({"BLOCK": block}) for block in (256, 1024)], key=["n"])
    @triton.jit
    def axpy(n, a, x, y, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, a * tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)

    return lambda x, y: axpy[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x.numel(), 2.5, x, y)


def call(_: Path) -> None:
    import cupy
    import torch

    access("add", "axpy", template="cuda")
    ours, theirs = ck_lite.kernel("program:axpy"), triton_axpy()
    x, y = torch.ones(4096, device="cuda"), torch.zeros(4096, device="cuda")
    u, v = cupy.ones(4096, "float32"), cupy.zeros(4096, "float32")
    calls = {
        "ck_lite.kernel, torch": lambda: ours(x=x, y=y),
        "ck_lite.kernel, CuPy": lambda: ours(x=u, y=v),
        "triton.autotune": lambda: theirs(x, y),
        "torch's add_": lambda: y.add_(x, alpha=2.5),
    }
    times = microseconds(calls, BURST, torch.cuda.synchronize)
    assert (v == 2.5 * BURST * (1 + ROUNDS)).all()
    print("\n| y = a * x + y, warm | on the host | over ours |\n|---|---:|---:|")
    for name, own in times.items():
        print(f"| {name} | {own:.1f} µs | {own / times['ck_lite.kernel, torch']:.2f} |")


def layer(_: Path) -> None:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    sgemm = ck_lite.kernel("program:sgemm")

    class Linear(torch.nn.Linear):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return sgemm(a=x, b=self.weight).add_(self.bias)

    def finished(model: torch.nn.Module, x: torch.Tensor) -> Callable[[], object]:
        return lambda: (model(x), torch.cuda.synchronize())

    print("\n| Linear and ReLU, n | variant | cuBLAS float32 (error) | ours (error) | speed-up |\n" + "|---" * 5 + "|")
    for n in (256, 1024, 4096, 8192):
        models = {
            name: torch.nn.Sequential(kind(n, n, device="cuda"), torch.nn.ReLU()).requires_grad_(False)
            for name, kind in {"cuBLAS": torch.nn.Linear, "ours": Linear}.items()
        }
        models["ours"].load_state_dict(models["cuBLAS"].state_dict())
        x, linear = torch.randn(n, n, device="cuda"), models["ours"][0]
        exact = (x.double() @ linear.weight.double().T + linear.bias).relu()
        times = microseconds({name: finished(model, x) for name, model in models.items()}, 3)
        cells = [
            f"{times[name] / 1e3:.3f} ms ({(model(x) - exact).norm() / exact.norm():.1e})"
            for name, model in models.items()
        ]
        variant = sgemm.choose(a=x, b=linear.weight)["variant"]
        print(f"| {n} | {variant} | {' | '.join(cells)} | {times['cuBLAS'] / times['ours']:.2f} |")


PARTS = {"choose": choose, "call": call, "layer": layer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", type=names_from(PARTS), default=list(PARTS))
    for part in parser.parse_args().parts:
        if part != "choose" and not has_cuda_torch():
            print(f"\n{part}: needs torch and an NVIDIA GPU")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["CK_LITE_HOME"] = scratch
            PARTS[part](Path(scratch))


if __name__ == "__main__":
    main()
