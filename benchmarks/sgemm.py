"""Time `program:sgemm` beside cuBLAS float32 or OpenBLAS, on the same operands and in the same cache state.

squares    large squares, in their first launches
thin       40 drawn shapes with one of m and n from 1 to 128, and the other sides from 500 to 12,000
deep       10 with m and n from 1 to 1,024, and k from 30,000 to 500,000
small      10 with all sides from 64 to 700
general    20 shapes that are the same in every run
sustained  the squares again, after five seconds of launches

"ours" is what `run` takes on a device with no records, all passes counted. On an NVIDIA GPU, "cuda" is what a call on
torch's arrays takes. A ratio is the peer's time over ours. The share of the memory ceiling is that of moving A, B and C
once at the rate of `program:ceilings`' copy; warm caches can exceed it. Every result is held to the entry's tolerance.
"""

# ruff: noqa: E402
import argparse
import math
import os
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, median

# Read when numpy loads; they hold OpenBLAS to a slower kernel.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.pop(variable, None)

import sgemm_sides
from against_release import names_from
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.build_pool import BuildPool
from ckrepo_modules.engine.idle_threads import wait_for_idle_threads
from ckrepo_modules.program.defaults import default_job, usual_job
from ckrepo_modules.program.description.model import Job, Problem, Program
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.loader import load_program
from sgemm_sides import Operands, Shape, Side
from side_by_side import access, has_cuda_torch, log_uniform, start

PARTS = ["squares", "thin", "deep", "small", "general", "sustained"]
PEERS = {"cuBLAS": sgemm_sides.cublas, "OpenBLAS": sgemm_sides.openblas, "CLBlast": sgemm_sides.clblast}
OURS = ["ours", "cuda"]
SQUARES = {"gpu": [4096, 8192], "cpu": [2048]}
GENERAL = {"gpu": (500, 6000, 978431), "cpu": (200, 3000, 478401)}  # the range of the sides, and the seed
SUSTAINED_SECONDS, BURST_MS, LONG_MS, BUILD_SECONDS = 5, 150, 0.1, 120


def shapes_of(part: str, device: Device, seed: int) -> list[Shape]:
    """Each part draws on its own, so that a seed gives it the same shapes whichever others run."""
    draw = random.Random(f"{part} {seed}")

    def drawn(count: int, *ranges: tuple[int, int]) -> list[Shape]:
        return [tuple(log_uniform(draw, *ends) for ends in ranges) for _ in range(count)]

    if part == "thin":
        thin, wide = (1, 128), (500, 12_000)
        return sorted(drawn(20, thin, wide, wide) + drawn(20, wide, thin, wide), key=min)
    if part == "deep":
        return drawn(10, (1, 1024), (1, 1024), (30_000, 500_000))
    if part == "small":
        return drawn(10, *[(64, 700)] * 3)
    if part == "general":
        *ends, fixed = GENERAL[device.type]
        draw.seed(fixed)
        corners = [(m, n, k) for m in ends for n in ends for k in ends]
        return [*corners, (1000, 1023, 517), (2999, 1201, 2503), *drawn(10, *[ends] * 3)]
    return [(n, n, n) for n in SQUARES[device.type]]


def job_of(side: str, program: Program, shape: Shape, device: Device) -> Job | None:
    """None if the side is a variant that cannot take this shape."""
    problem = Problem({**dict(zip("mnk", shape, strict=True)), "inputs": "normal"})
    if side == "cuda":
        program = replace(program, variants={name: one for name, one in program.variants.items() if one.runner == side})
    if side in OURS:
        return usual_job(program, problem, device)
    name, *settings = side.split(":")
    given = {key: int(value) for key, value in (setting.split("=") for setting in settings)}
    job = default_job(program, program.variant(name), problem, device, given)
    return None if skip_reason(job) else job


def median_times(sides: dict[str, Side], cold: bool, options: argparse.Namespace, on_cpu: bool) -> dict[str, float]:
    """Each side's best median, of bursts that they take in turns. Those of a slow product are shorter."""
    best = dict.fromkeys(sides, math.inf)
    for _ in range(options.rounds):
        for name, side in sides.items():
            count = options.repetitions
            if on_cpu:
                wait_for_idle_threads()
                known = side.times_ms(1, cold)[0] if best[name] == math.inf else best[name]
                count = min(count, math.ceil(BURST_MS / known))
            best[name] = min(best[name], median(side.times_ms(count, cold)))
    return best


def sustained_time(side: Side, repetitions: int) -> float:
    end = time.monotonic() + SUSTAINED_SECONDS
    while time.monotonic() < end:
        side.times_ms(repetitions, False)
    return median(side.times_ms(repetitions, False))


class Table:
    """One part's rows. The first side is ours, and the others follow in the order given."""

    def __init__(self, part: str, sides: list[str], ceiling_gbps: float) -> None:
        self.part, self.sides, self.ceiling_gbps = part, sides, ceiling_gbps
        own = [side for side in sides if side in OURS] or sides[:1]
        self.pairs = [(one, peer) for peer in sides if peer not in own for one in own]
        self.rows: dict[str, list[tuple[dict[str, float], float]]] = defaultdict(list)
        headings = [part, "caches", *(f"{side}: µs (error)" for side in sides), "TFLOP/s", "of the ceiling"]
        headings += [*(f"{one} vs {peer}" for one, peer in self.pairs), "configuration"]
        print("\n|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")

    def add(self, shape: Shape, caches: str, times_ms: dict[str, float], errors: dict[str, float], what: str) -> None:
        m, n, k = shape
        least_ms, first_ms = 4e-6 * (m * k + n * k + m * n) / self.ceiling_gbps, times_ms.get(self.sides[0], math.nan)
        self.rows[caches].append((times_ms, least_ms))
        verdicts = {side: "WRONG" if math.isnan(error) else f"{error:.1e}" for side, error in errors.items()}
        cells = [f"{m} x {n} x {k}", caches]
        cells += [f"{1e3 * times_ms[side]:,.1f} ({verdicts[side]})" if side in times_ms else "" for side in self.sides]
        cells += [f"{2e-9 * m * n * k / first_ms:.3g}", f"{least_ms / first_ms:.0%}"]
        cells += [f"{times_ms[b] / times_ms[a]:.2f}" if {a, b} <= set(times_ms) else "" for a, b in self.pairs]
        print("|", " | ".join([*cells, what]), "|", flush=True)

    def summary(self) -> Iterator[str]:
        for caches, all_rows in self.rows.items():
            for one, peer in self.pairs:
                if rows := [(times[one], times[peer], least) for times, least in all_rows if {one, peer} <= set(times)]:
                    ratios = [theirs / own for own, theirs, _ in rows]
                    long = [theirs / own for own, theirs, _ in rows if max(own, theirs) > LONG_MS]
                    shares = [f"{geometric_mean(row[2] / row[side] for row in rows):.0%}" for side in (0, 1)]
                    figures = [
                        f"{geometric_mean(ratios):.2f}",
                        f"{min(ratios):.2f}",
                        f"{min(long):.2f}" if long else "",
                    ]
                    yield " | ".join([self.part, caches, f"{one} vs {peer}", str(len(rows)), *figures, *shares])


def describe_blas() -> Iterator[str]:
    from threadpoolctl import threadpool_info

    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            kernel = pool.get("architecture", "its own")
            yield f"numpy: {pool['internal_api']} {pool['version']}, {kernel} kernel, {pool['num_threads']} threads"


def add_flags(parser: argparse.ArgumentParser) -> None:
    def shapes(text: str) -> list[Shape]:
        return [(int(m), int(n), int(k)) for m, n, k in (shape.split("x") for shape in text.split(","))]

    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--parts", type=names_from(PARTS), help="by default all, unless --shapes is given")
    parser.add_argument("--shapes", type=shapes, help="a part of your own, as 1x4096x4096,64x64x65536")
    parser.add_argument("--caches", type=names_from(["warm", "cold"]), help="by default warm, and on a GPU cold too")
    parser.add_argument(
        "--sides",
        type=lambda text: text.split(","),
        help=f"of {', '.join([*OURS, *PEERS])} and the variants, as tiled or tiled:BM=64:BN=64",
    )


def main() -> None:
    began = time.monotonic()
    options, device, _ = start(__doc__, add_flags)
    on_cpu = device.type == "cpu"
    torch = __import__("torch") if device.serves("cuda") and has_cuda_torch() else None
    names = options.sides or (["ours", "OpenBLAS"] if on_cpu else [*OURS, "cuBLAS"] if torch else ["ours", "CLBlast"])
    states = options.caches or (["warm"] if on_cpu or "CLBlast" in names else ["warm", "cold"])
    if "CLBlast" in names and "cold" in states:
        raise SystemExit("CLBlast is timed back to back, so only with --caches=warm")
    if "OpenBLAS" in names:
        print(*describe_blas(), sep="\n")
    parts = {"given": options.shapes} if options.shapes else {}
    parts |= {part: shapes_of(part, device, options.seed) for part in options.parts or ([] if parts else PARTS)}

    entry = Path(access("find", "sgemm")["path"])
    program = load_program(entry, "sgemm")
    jobs = {
        shape: {name: job for name in names if name not in PEERS and (job := job_of(name, program, shape, device))}
        for shapes in parts.values()
        for shape in shapes
    }
    with closing(BuildPool(device)) as builders:
        builds = [(job, builders.submit(job, BUILD_SECONDS)) for own in jobs.values() for job in own.values()]
        for job, build in builds:
            if isinstance(failure := build.result(), Exception):
                raise SystemExit(f"{job.variant.name} {job.tuning}: {failure}\n{failure.log}")
    [copy] = access("run", "ceilings", variant="copy", device=device.index)["points"]
    print(f"memory ceiling {copy['metrics']['gbps']:,.0f} GB/s; ready after {time.monotonic() - began:.0f} s")

    summary, wrong = [], []
    for part, shapes in parts.items():
        taken = [name for name in names if part != "sustained" or name != "cuda" or "ours" not in names]
        table = Table(part, taken, copy["metrics"]["gbps"])
        for shape in shapes:
            operands = Operands(shape, options.seed, entry, torch)
            sides = {name: sgemm_sides.ours(job, operands) for name, job in jobs[shape].items() if name in taken}
            sides |= {name: PEERS[name](device, operands) for name in taken if name in PEERS}
            if part == "sustained":
                times = {"warm": {name: sustained_time(side, options.repetitions) for name, side in sides.items()}}
            else:
                times = {state: median_times(sides, state == "cold", options, on_cpu) for state in states}
            errors = operands.errors({name: side.result() for name, side in sides.items()})
            wrong += [f"{name} at {shape}" for name, error in errors.items() if math.isnan(error)]
            job = jobs[shape].get(taken[0])
            what = " ".join([job.variant.name, *(f"{key}={value}" for key, value in job.tuning.items())]) if job else ""
            for state, times_ms in times.items():
                table.add(shape, state, times_ms, errors, what)
            del operands, sides  # before the next ones take as much memory again
        summary += table.summary()

    print("\n| part | caches | sides | shapes | mean | least | least over 100 µs | our share of the ceiling | theirs |")
    print("|---" * 9 + "|", *(f"| {line} |" for line in summary), sep="\n")
    print(f"\nGeometric means; seed {options.seed}; {time.monotonic() - began:.0f} s")
    if wrong:
        raise SystemExit(f"wrong results: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
