"""The search of compiler flags beside OpenTuner (`pip install opentuner`), or else beside random search.

    python benchmarks/compiler_flags.py DIR [DIR ...] --seconds=60

Each directory holds a program with a command variant that GCC or Clang builds. The peer gets `--seconds`.
ck-lite searches once in that time and once in half of it, with its pruning and confirmation.
The peer chooses among the same flags, by a plain loop that compiles, runs once and checks nothing. All answers are then
checked, and timed in turns with -O3, by one `run`.
"""

import argparse
import json
import math
import os
import random
import resource
import shlex
import shutil
import subprocess
import tempfile
import time
import warnings
from contextlib import chdir, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import ckrepo
from ckrepo_modules.autotune.compiler.bench import undisturbed_times
from ckrepo_modules.dataset.source import load_dataset, plain_files
from ckrepo_modules.device.selection import choose_devices
from ckrepo_modules.program.description.layout import place_for
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.run.flags import ProgramFlags
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.runners.command.arguments import arguments_from, build_steps, fill_in

Options = dict[str, list[str]]
LEVELS = ["-O3", "-O2"]


def access(action: str, path: Path, **keys: Any) -> dict[str, Any]:
    result = ckrepo.access({"action": action, "module_uoa": "program", "path": path, **keys})
    if result["return"] and "points" not in result:
        raise SystemExit(result["error"])
    return result


def children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class PlainLoop:
    """What a user of the peer would write: compile in one directory, and read the program's time."""

    def __init__(self, path: Path, usual: dict[str, Any], directory: Path) -> None:
        sweep = Sweep(load_program(path, path.name), ProgramFlags(variant=[usual["variant"]]), {"flags": "-O3"})
        case, self.directory = sweep.cases[0], directory
        if dataset := case.problem.dataset:
            case = replace(case, problem=replace(case.problem, facts=load_dataset(dataset, case.problem.params, 0)))
        self.job: Job = sweep.jobs(case, choose_devices([], [])[0], lambda job, _: job)[0]
        files = sweep.program.files | (plain_files(dataset, case.problem.params, whole=True) if dataset else {})
        for name, source in files.items():
            shutil.copyfile(source, place_for(directory, name))
        for step in build_steps(self.job, once=True):
            subprocess.run(step, cwd=directory, check=True, capture_output=True)
        own = self.job.variant.settings
        self.env = os.environ | {name: fill_in(value, self.job.names) for name, value in own.env.items()}
        self.env |= {own.repeat_variable: str(int(usual["metrics"]["passes"]))} if own.repeat_variable else {}
        self.limit = 0.1 + 3 * usual["metrics"].get("wall_ms", usual["metrics"]["time_ms"]) / 1e3
        self.times: dict[str, float] = {}

    def seconds(self, flags: list[str]) -> float:
        job, took = replace(self.job, tuning=self.job.tuning | {"flags": shlex.join(flags)}), math.inf
        own = job.variant.settings
        with suppress(subprocess.SubprocessError, OSError, ValueError):
            for step in build_steps(job):
                subprocess.run(step, cwd=self.directory, check=True, capture_output=True, timeout=30)
            with (self.directory / fill_in(own.stdin or os.devnull, job.names)).open("rb") as stdin:
                started, used = time.perf_counter(), children_seconds()
                subprocess.run(
                    arguments_from(own.command, job.names), cwd=self.directory, env=self.env, stdin=stdin,
                    check=True, capture_output=True, timeout=self.limit,
                )  # fmt: skip
            took = time.perf_counter() - started
            if own.timer_file and (file := self.directory / own.timer_file).exists():
                took = json.loads(file.read_text())["execution_time"]
            took = min(took, children_seconds() - used)  # as ck-lite allows for a wait for the core
        self.times[job.tuning["flags"]] = took
        return took


def by_random(loop: PlainLoop, options: Options, seconds: float, seed: int) -> None:
    """CK's own way: each flag is left out nine times in ten."""
    draw, deadline = random.Random(seed), time.monotonic() + seconds
    while time.monotonic() < deadline:
        loop.seconds([draw.choice(LEVELS), *(draw.choice(flags) for flags in options.values() if draw.random() < 0.1)])


def by_opentuner(loop: PlainLoop, options: Options, seconds: float, seed: int) -> None:
    """Its default techniques, seeded with -O2 and -O3."""
    import opentuner
    from opentuner.api import TuningRunManager
    from opentuner.measurement.interface import DefaultMeasurementInterface

    warnings.filterwarnings("ignore", module="opentuner")  # about its use of SQLAlchemy
    random.seed(seed)
    choices = {name: ["", *flags] for name, flags in options.items()} | {"-O": [*LEVELS, *options.get("-O", ())]}
    space = opentuner.ConfigurationManipulator([opentuner.EnumParameter(*item) for item in choices.items()])
    arguments = opentuner.default_argparser().parse_args(["--no-dups", "--quiet", "--database=sqlite://"])
    interface = DefaultMeasurementInterface(args=arguments, manipulator=space, project_name="flags")
    interface.seed_configurations = lambda: [dict.fromkeys(choices, "") | {"-O": level} for level in LEVELS]
    manager, deadline = TuningRunManager(interface, arguments), time.monotonic() + seconds
    while time.monotonic() < deadline:
        if wanted := manager.get_next_desired_result():
            data = wanted.configuration.data
            took = loop.seconds([data["-O"], *(data[name] for name in options if data[name] and name != "-O")])
            manager.report_result(wanted, opentuner.Result(time=took, state="OK" if took < math.inf else "ERROR"))


def contest(path: Path, peer: Any, seconds: float, seed: int) -> list[float]:
    usual = access("run", path, flags="-O3", repetitions=3)["points"][0]
    options = access("autotune", path, compiler_flags=True, dry_run=True)["options"]
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        peer(loop := PlainLoop(path, usual, Path(directory)), options, seconds, seed)
    ours = [  # with one seed, the second search would find the first one's builds in the cache
        access("autotune", path, compiler_flags=True, budget=seconds * halves / 2, seed=seed + halves, record="none")
        for halves in (1, 2)
    ]
    # The peer's best of those that are right. Its five leaders all take part, as one run each ranks them badly.
    theirs = sorted(loop.times, key=loop.times.__getitem__)[:5]
    sets = list(dict.fromkeys(["-O3", *(one["compiler_flags"] for one in ours), *theirs]))
    points = access("run", path, flags=sets, repetitions=40)["points"]
    times = {
        point["params"]["flags"]: median(undisturbed_times(point)) if point["status"] == "ok" else math.inf
        for point in points
    }
    winner = min(theirs, key=times.__getitem__)
    gains = [times["-O3"] / times[one["compiler_flags"]] for one in ours] + [max(times["-O3"] / times[winner], 1)]
    print(path.name)
    for gain, one in zip(gains, ours, strict=False):
        print(f"  ck-lite {gain:.2f}x in {one['seconds']:.0f} s, {one['built']} sets: {one['compiler_flags']}")
    print(f"  peer {gains[-1]:.2f}x in {seconds:.0f} s, {len(loop.times)} sets, {len(winner.split())} flags")
    return gains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--random", action="store_true", default=not find_spec("opentuner"), help="as the peer")
    given = parser.parse_args()
    print(f"beside {'random search' if given.random else 'OpenTuner'}, seed {given.seed}")
    peer = by_random if given.random else by_opentuner
    gains = [contest(path.resolve(), peer, given.seconds, given.seed) for path in given.paths]
    means = map(geometric_mean, zip(*gains, strict=True))
    print("geometric mean: ck-lite {:.2f}x in half the time and {:.2f}x in the same, peer {:.2f}x".format(*means))
    print(f"{len(os.sched_getaffinity(0))} usable cores, and a load average of {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
