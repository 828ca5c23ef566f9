"""What a rule's picks lose against each shape's own best. shapes.py runs this, with a JSON file that gives the task.

It shares no search with `autotune`, and launches kernels in its own process, so it can time ten times as many. A small
space is timed whole. In a larger one, each shape gets the tuned shapes' winners and a random sample. Then, until
nothing is new or the time is up, it gets the other shapes' winners and the neighbours of its three leaders.
Last, the leaders, the pick and the default take turns in a final, and their outputs must agree.
"""

import json
import math
import sys
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import fmean, median, stdev

import numpy as np

from ckrepo import Target
from ckrepo.actions import OtherKeys
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.live.task import TuningRequest
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.store import Store
from ckrepo_modules.program.description.schema import Plan
from ckrepo_modules.program.limits import skip_reason
from ckrepo_modules.program.runner import PointFailure, runner_of
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.flags import ProgramFlags, open_program

SAMPLE = 48
LEADERS = 3
FINAL_SECONDS = 6  # for all shapes


class Shape:
    def __init__(self, task, pick):
        (self.variant,) = task.space.grids
        self.task, self._store, self.times = task, Store(), {}
        self.judged = {"the rule": task.space.find(self.variant, pick), "the default": task.defaults[0]}

    def _start(self, configuration):
        job = self.task.job(configuration)
        return runner_of(job).start(job, JobData(job, self._store))

    def measure(self, configuration, build):
        best, self.times[configuration] = min(self.times.values(), default=math.inf), math.inf
        if not (skip_reason(self.task.job(configuration)) or (build and isinstance(build.result(), PointFailure))):
            with suppress(PointFailure):
                trial = self._start(configuration)
                if (taken := min(times_of(trial, 2))) < 1.3 * best + 0.005:
                    taken = median(times_of(trial, 7))
                self.times[configuration] = taken

    def leaders(self):
        return [one for one in sorted(self.times, key=self.times.get)[:LEADERS] if self.times[one] < math.inf]

    def losses(self):
        trials = {one: self._start(one) for one in dict.fromkeys([*self.leaders(), *self.judged.values()])}
        samples = {one: [] for one in trials}
        for _ in range(3):
            for one, trial in trials.items():
                samples[one] += times_of(trial, 12)[2:]
        times = {one: median(own) for one, own in samples.items()}
        best = min(times, key=times.get)
        found, wanted = (trials[one].outputs()["c"][:64].astype(float) for one in (best, self.judged["the default"]))
        if not np.allclose(found, wanted, atol=0.01 * np.abs(wanted).max()):
            print(f"  the output of {self.task.job(best).params} is wrong, so the losses below are too high")
        return {name: times[one] / times[best] - 1 for name, one in self.judged.items()}


def times_of(trial, count):
    return [sample["time_ms"] for sample in trial.sample(count, cold_cache=False)]


def search(shapes, starts, executor, deadline):
    """Says whether it ended because nothing was new."""
    first = shapes[0]
    common = [first.task.space.find(first.variant, params) for params in starts]
    common += islice(first.task.space.shuffled(np.random.default_rng(0)), SAMPLE)
    while True:
        jobs = {}
        for shape in shapes:
            space = shape.task.space
            near = (one for leader in shape.leaders() for one in space.neighbours(leader))
            new = [one for one in (*shape.judged.values(), *common, *near) if one not in shape.times and one in space]
            jobs |= {(shape, one): shape.task.job(one) for one in new}
        if not jobs:
            return True
        builds = {key: not skip_reason(job) and executor.prebuild(job, 60) for key, job in jobs.items()}
        for (shape, configuration), build in builds.items():
            if time.monotonic() > deadline:
                return False
            shape.measure(configuration, build)
        common = [one for shape in shapes for one in shape.leaders()[:1]]


def main(file):
    started, task = time.monotonic(), json.loads(file.read_text())
    flags = ProgramFlags(variant=[task["variant"]], device=[task["device"]])
    program = open_program(Target.parse(task["program"], "program"), flags)
    request = TuningRequest(program, flags, SearchFlags(), OtherKeys({}, {}), Plan(cases=task["shapes"]))
    with open_executors(program, flags) as (executor,):
        tasks = [request.task(problem, executor) for problem in request.problems]
        shapes = list(map(Shape, tasks, task["picks"]))
        ended = search(shapes, task["starts"], executor, started + task["seconds"] - FINAL_SECONDS)
        executor.stop_building()
        losses = [shape.losses() for shape in shapes]
    counts = [len(shape.times) for shape in shapes]
    print(f"  own best: {min(counts)} to {max(counts)} of {tasks[0].space.size:,} configurations a shape, ", end="")
    print(f"in {time.monotonic() - started:.0f} s; {'nothing was left to try' if ended else 'the time ran out'}")
    for name in losses[0]:
        own = [one[name] for one in losses]
        error = stdev(own) / math.sqrt(len(own))
        print(f"  on the other shapes {name} loses {fmean(own):.1%} (standard error {error:.1%}), worst {max(own):.1%}")
    times = [[[*one.choices, taken] for one, taken in shape.times.items()] for shape in shapes]
    file.with_name("times.json").write_text(json.dumps({"losses": losses, "times": times}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
