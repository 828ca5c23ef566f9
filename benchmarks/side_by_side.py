"""What the kernel benchmarks share: the product's own `run`, its inputs for the peers, and a table of ratios."""

import argparse
import random
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import ckrepo
from ckrepo_modules.dataset.source import load_dataset, open_dataset
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.selection import all_backends, choose_devices
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.store import Store
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import Problem
from ckrepo_modules.program.loader import load_program


def start(
    description: str, add_flags: Callable[[argparse.ArgumentParser], None] = lambda _: None
) -> tuple[argparse.Namespace, Device, random.Random]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="as for `run`")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the random cases")
    parser.add_argument("--repetitions", type=int, default=15)
    parser.add_argument("--rounds", type=int, default=1, help="take each one's best median of this many, in turns")
    add_flags(parser)
    options = parser.parse_args()
    [device] = choose_devices([options.device] if options.device else [], all_backends())
    print(f"{device.name} ({device.facts['platform']} {device.facts['driver']}), seed {options.seed}")
    return options, device, random.Random(options.seed)


def log_uniform(draw: random.Random, low: float, high: float) -> int:
    return round(low * (high / low) ** draw.random())


def access(action: str, program: str, **keys: Any) -> dict[str, Any]:
    result = ckrepo.access({"action": action, "module_uoa": "program", "data_uoa": program, **keys})
    if result["return"]:
        raise SystemExit(result["error"])
    return result


def inputs_of(program_name: str, point: Mapping[str, Any], device: Device) -> JobData:
    """The very arrays on which `run` measured this point."""
    program = load_program(Path(access("find", program_name)["path"]), program_name)
    variant, seed = program.variant(point["variant"]), point["provenance"]["seed"]
    params = {name: value for name, value in point["params"].items() if name not in variant.tune}
    dataset = open_dataset(point["dataset"]) if point.get("dataset") else None
    contents = load_dataset(dataset, params, seed) if dataset else {}
    facts = {name: value for name, value in contents.items() if isinstance(value, int | float)}
    problem = Problem(params, dataset=dataset, seed=seed, facts=facts)
    return JobData(default_job(program, variant, problem, device), Store())


def has_cuda_torch() -> bool:
    return bool(find_spec("torch")) and __import__("torch").cuda.is_available()


def torch_times_ms(launch: Callable[[], object], repetitions: int) -> list[float]:
    """Time calls on the device, by events, queued ahead and after a warm-up."""
    import torch

    launch()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repetitions + 1)]
    torch.cuda._sleep(10_000_000)  # cycles; holds the stream while Python fills it
    events[0].record()
    for event in events[1:]:
        launch()
        event.record()
    torch.cuda.synchronize()
    return [before.elapsed_time(after) for before, after in pairwise(events)]


def best_medians(rounds: Iterable[Mapping[str, list[float]]]) -> dict[str, float]:
    taken = list(rounds)
    return {name: min(median(times[name]) for times in taken) for name in taken[0]}


class RatioTable:
    """A Markdown table. A peer's cell is its time over ours, so more is better."""

    def __init__(self, *headings: str) -> None:
        self.headings = headings
        self.ratios: dict[str, list[float]] = {}

    def add(self, cells: Iterable[object], times_ms: Mapping[str, float]) -> None:
        peers = [name for name in times_ms if name != "ours"]
        if not self.ratios:
            headings = [*self.headings, *(f"vs {name}" for name in peers)]
            print("\n|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
        for name in peers:
            self.ratios.setdefault(name, []).append(times_ms[name] / times_ms["ours"])
        print("|", " | ".join([*map(str, cells), *(f"{self.ratios[name][-1]:.2f}" for name in peers)]), "|", flush=True)

    def summarise(self) -> None:
        print()
        for name, ratios in self.ratios.items():
            print(f"vs {name}: geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
