"""A trial whose arrays lie in a backend's buffers. Its runner only launches; the checks and the timing are here."""

import random
import time
import zlib
from abc import abstractmethod
from collections.abc import Callable
from itertools import chain, cycle, islice, repeat
from statistics import median, quantiles
from typing import Any

from ckrepo import timer
from ckrepo_modules.engine.buffers import GuardedBuffers, evict_caches
from ckrepo_modules.engine.protocol import SETTLED_MS
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.comparison import judge
from ckrepo_modules.program.data.draws import plain_draws
from ckrepo_modules.program.data.dtypes import Values, as_bytes
from ckrepo_modules.program.data.elements import would_pass
from ckrepo_modules.program.data.expected import Expected, expected_outputs
from ckrepo_modules.program.data.poison import OTHER_FILLS, Poison, holds_poison, poison_byte
from ckrepo_modules.program.runner import PointFailure, Sample, Trial, Verdict

_MOST_RECHECKS = 32
_START = 1 << 15  # elements
_LESS_WORK, _JITTER_MS, _WORK_TRIALS = 10, 0.05, 11
_TURNS = (True, False, False, False)  # in one trial: whether a run gets new inputs
_RECHECKED_BYTES = 1 << 20  # a race seldom spares every element of a large output


class BufferTrial(Trial):
    """`used` names the arrays that a launch gets, and `self.buffers[name]` gives their buffers."""

    is_confined = True
    checks = ("guard zones",)
    commands = 1  # that one launch gives the device
    timer_name = "launch"  # the row of --stats that its launches count in

    def __init__(self, data: JobData, used: list[str] | None = None, *, private: bool = False) -> None:
        self.job, self.data = data.job, data
        self.used = list(data.job.variant.arrays) if used is None else used
        self.buffers = GuardedBuffers(data, private=private)
        self.context = self.buffers.context
        self._launch_seconds = 0.0  # of the latest repetition
        self._checked_ms = 0.0  # the longest of the later runs on poison or on new inputs
        self._timed_data = data
        self._is_first = True  # no other process has verified the job

    def bind(self) -> None:
        """Take the buffers as they now are, before some launches. It is not timed."""
        return

    @abstractmethod
    def launch(self) -> Any:
        """Start one repetition. What it returns goes to the `time` method of the backend's context."""

    def reset(self) -> None:
        """Get ready for one repetition. It is not timed."""
        return

    def fetch(self, name: str) -> Values:
        """An output of the latest launch."""
        return self.buffers.fetch(name)

    def is_in_buffer(self, name: str) -> bool:
        """Whether the latest launch left this output in its buffer, where the device can check it."""
        return name in self.used

    def time(self, count: int, before: Callable[[], None], commands: int) -> list[Sample]:
        return self.context.time(self.launch, count, before, commands)

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        with self.context.errors():
            self.bind()
            self.buffers.wrote_last(self)
            restorations = self.buffers.restorations(self.used)

            def before() -> None:
                for restoration in restorations:
                    self.context.copy(*restoration)
                self.reset()
                if cold_cache:
                    evict_caches(self.context, self.data)

            if cold_cache:  # once ahead, since a backend may build a kernel for it
                evict_caches(self.context, self.data)
            with timer(self.timer_name):
                samples = self.time(count, before, self.commands + len(restorations) + cold_cache)
        self._launch_seconds = samples[-1]["time_ms"] / 1e3
        return samples

    def _run_on(self, poison: Poison, names: list[str], cold_cache: bool = False) -> Sample:
        with timer("verify"):
            self.buffers.poison(names, poison)
        return self.sample(1, cold_cache=cold_cache)[0]

    def outputs(self) -> dict[str, Values]:
        with self.context.errors():
            self._run_on(poison_byte, self.used)
            return {name: self.fetch(name) for name in self.data.outputs}

    def verify(self) -> Verdict:
        """The poison can be the right value, as 165 is in most images. Then a run on zeros shows if it was written."""
        with self.context.errors():
            if self.data is not self._timed_data:  # with no poison: a result that was kept would then be redone
                sample = self.sample(1, cold_cache=False)[0]
                self._checked_ms = max(self._checked_ms, sample["time_ms"])
                self._check_intact()
                return self._judge(sample)[0]
            self._is_first = self.passed is None
            sample = self._run_on(poison_byte, self.used)
            self._check_intact()
            verdict, holds = self._judge(sample)
            if holds:
                self._run_on(lambda dtype: 0, self.used)
                try:
                    self._judge(sample)
                except PointFailure as failure:
                    advice = "if it is meant to, give that array a 'fill'"
                    message = f"it leaves part of its output unwritten: {failure}; {advice}"
                    raise PointFailure("wrong_result", message) from failure
        return verdict

    def verify_again(self) -> None:
        """Its last run here is checked in any case."""
        self._is_first = False
        with self.context.errors():
            self.buffers.poison([name for name in self.used if name not in self.data.outputs], poison_byte)

    def _check_intact(self) -> None:
        if self._is_first:
            with timer("verify"):
                self.buffers.check_intact(self.used)

    def load(self, data: JobData) -> bool:
        if any(data.layout(name) != self.data.layout(name) for name in self.used):
            return False
        if not self.buffers.wrote_last(self):  # another job may have left the very result that is expected next
            self._run_on(poison_byte, self.used)
        self.buffers.renew_guards(self.used)
        self.data = self.buffers.data = data
        self.passed = None
        return True

    def _judge(self, sample: Sample) -> tuple[Verdict, bool]:
        """The verdict, and whether an output holds the poison. Outputs that have passed before need no reference."""
        fetched: dict[str, Values] = {}

        def fetch(name: str) -> Values:
            if name not in fetched:
                fetched[name] = self.fetch(name)
            return fetched[name]

        def screen(name: str, expected: Any) -> Any:
            dtype = self.data.layout(name)[1]
            return (
                self.context.screen(self.buffers[name], dtype, expected, self.buffers.shared)
                if self.is_in_buffer(name)
                else None
            )

        checksums = self._checksums(fetch)
        if checksums and checksums == self.passed:
            return Verdict(sample, {}, verified=True), False
        verdict = judge(self.data, sample, fetch, screen)
        self.passed = checksums
        arrays = self.job.variant.arrays
        return verdict, any(not arrays[name].has_data and holds_poison(values) for name, values in fetched.items())

    def _checksums(self, fetch: Callable[[str], Values]) -> tuple[object, ...]:
        with timer("verify"):
            return tuple(
                (self.is_in_buffer(name) and self.context.checksum(self.buffers[name], self.buffers.size(name)))
                or zlib.crc32(as_bytes(fetch(name)).data)
                for name in self.data.outputs
            )

    def follows_inputs(self, data: JobData) -> bool:
        """A kernel can keep things only in its buffers. So it keeps nothing if its result on new inputs is another
        than before, and the same whether or not those were poisoned.
        """
        expected, passed = expected_outputs(self.data), self.passed
        with self.context.errors():
            if not self.load(data):
                return False
            self._checked_ms = max(self._checked_ms, self.sample(1, cold_cache=False)[0]["time_ms"])
            unpoisoned = self._checksums(self.fetch)
            self._run_on(poison_byte, self.used)
            if unpoisoned == self._checksums(self.fetch) and any(
                self._differs(name, one) for name, one in expected.items()
            ):
                return True
            self.data = self.buffers.data = self._timed_data
            self.passed = passed
            self._run_on(poison_byte, self.used)
        return False

    def _differs(self, name: str, expected: Expected) -> bool:
        """The start of an output nearly always tells, and is quicker to fetch."""
        start = self.buffers.fetch(name, _START) if self.is_in_buffer(name) else None
        return not ((start is None or would_pass(start, expected)) and would_pass(self.fetch(name), expected))

    def _run_again(self, cold_cache: bool = False, fill: Poison = poison_byte) -> Sample:
        """A checked run, on poisoned outputs but with the work space as the last launch left it."""
        self.buffers.renew_guards([name for name in self.used if name not in self.data.outputs])
        sample = self._run_on(fill, [name for name in self.data.outputs if name in self.used], cold_cache)
        try:
            self._judge(sample)
        except PointFailure as failure:
            cause = "a data race, or something left by the launch before"
            cause += "" if fill is poison_byte else "; if it builds on its output's old values, give that a 'fill'"
            raise PointFailure(
                failure.status, f"correct on the first launch, but wrong on a later one ({cause}): {failure}"
            ) from failure
        return sample

    def sample_and_check(self, count: int, *, cold_cache: bool) -> list[Sample]:
        is_kept = self._launch_seconds * 1e3 > SETTLED_MS  # the poison then makes no difference to its time
        samples = self.sample(count - is_kept, cold_cache=cold_cache) if count > is_kept else []
        with self.context.errors():
            checked = self._run_again(cold_cache)
            self._check_intact()
        self._checked_ms = max(self._checked_ms, checked["time_ms"])
        return [*samples, checked] if is_kept else samples

    def check_repeats(self, seconds: float) -> None:
        if not self.data.outputs or self._launch_seconds > seconds:
            return
        size, deadline = sum(map(self.buffers.size, self.data.outputs)), time.monotonic() + seconds
        with self.context.errors():
            for fill in islice(cycle(OTHER_FILLS), max(1, min(_MOST_RECHECKS, _RECHECKED_BYTES // max(size, 1)))):
                self._run_again(fill=fill)
                if time.monotonic() + self._launch_seconds > deadline:
                    return

    def check_work(self, usual_ms: float) -> None:
        """A job that caches its result is right on new inputs and on poison, and quick only when they come again.

        On a busy machine the first run after a pause is often slow too. So each run on new inputs takes a random place
        among repeated ones, which follow a warm-up. Load then cannot slow all of the former and few of the latter.
        """
        slow_ms = _LESS_WORK * usual_ms + _JITTER_MS
        if self._checked_ms < slow_ms:
            return
        outputs, fresh, repeated = [name for name in self.data.outputs if name in self.used], [], []
        with self.context.errors():
            for data in islice(chain(islice(plain_draws(self._timed_data), 1, None), repeat(self.data)), _WORK_TRIALS):
                # This also makes the inputs, before the warm-up.
                if any(data.layout(name) != self.data.layout(name) for name in self.used):
                    return
                self._time_repeated()
                for is_fresh in random.sample(_TURNS, len(_TURNS)):
                    if not is_fresh:
                        repeated.append(self._time_repeated())
                        continue
                    self.data = self.buffers.data = data
                    fresh.append(self._run_on(poison_byte, outputs)["time_ms"])
                    if fresh[-1] < slow_ms:
                        return
        if min(fresh) > _LESS_WORK * quantiles(repeated)[-1]:
            times = f"{min(fresh):.3g} ms on new inputs or outputs, but {median(repeated):.3g} ms on repeated ones"
            raise PointFailure("wrong_result", f"it caches its result, so its work is not timed: it takes {times}")

    def _time_repeated(self) -> float:
        self.buffers.upload_again()
        return self.sample(1, cold_cache=False)[0]["time_ms"]
