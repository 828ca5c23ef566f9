"""Several executors at once: identical devices share the batches, and different ones work side by side."""

import queue
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from ckrepo import CkError
from ckrepo.terminal import say
from ckrepo.timers import active_timers, collect_timers
from ckrepo_modules.engine.build_pool import Build
from ckrepo_modules.engine.executor import Executor, Measured
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.program.description.model import Job, Problem, Program

T = TypeVar("T")


class ExecutorLostError(CkError):
    """An executor's machine has gone. Its unfinished jobs can be done elsewhere."""


def merged(streams: Sequence[Iterator[T]]) -> Generator[T, None, None]:
    """The items of all the streams, as they come. Each is drawn by a thread, since each waits on a device."""
    if len(streams) == 1:
        yield from streams[0]
        return
    inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    timers = active_timers()

    def draw(stream: Iterator[T]) -> None:
        try:
            with collect_timers(fine_grained=timers.fine_grained) as own:
                for item in stream:
                    inbox.put(("item", item))
            inbox.put(("end", own.rows()))
        except BaseException as error:
            inbox.put(("error", error))

    for stream in streams:
        threading.Thread(target=draw, args=(stream,), daemon=True).start()
    running = len(streams)
    while running:
        kind, content = inbox.get()
        if kind == "error":
            raise content
        if kind == "end":
            timers.merge(content)
            running -= 1
        else:
            yield content


class MultiDeviceExecutor(Executor):
    """Executors of one model. Each batch goes to the first that is free."""

    def __init__(self, members: Sequence[Executor]) -> None:
        self._members = list(members)
        self._present = list(members)
        self.devices = [member.device for member in members]
        self.is_local = all(member.is_local for member in members)

    def with_facts(self, program: Program, problem: Problem) -> Problem:
        while True:
            try:
                return self._present[0].with_facts(program, problem)
            except ExecutorLostError as error:
                self._lose(self._present[0], error)

    def prebuild(self, job: Job, timeout: float) -> Build | None:
        return self._present[0].prebuild(job, timeout)  # local members read one cache

    def get_ready(self, job: Job) -> None:
        for member in self._present:
            member.get_ready(job)

    def renew(self) -> None:
        for member in self._present:
            member.renew()

    def stop_building(self) -> None:
        self._present[0].stop_building()

    def measure(self, batches: Iterable[Sequence[Job]], protocol: Protocol) -> Iterator[Measured]:
        waiting = deque(batches)
        while waiting:  # a lost member's jobs can come back after the others have run out
            yield from merged([self._work(member, waiting, protocol) for member in self._present[: len(waiting)]])

    def _work(self, member: Executor, waiting: deque[Sequence[Job]], protocol: Protocol) -> Iterator[Measured]:
        while True:
            try:
                unfinished = list(waiting.popleft())
            except IndexError:
                return
            try:
                for job, measurement in member.measure([tuple(unfinished)], protocol):
                    unfinished.remove(job)
                    yield job, measurement
            except ExecutorLostError as error:
                waiting.appendleft(unfinished)
                self._lose(member, error)
                return

    def _lose(self, member: Executor, error: ExecutorLostError) -> None:
        self._present.remove(member)
        if not self._present:
            raise CkError(f"{error}, and no other worker has its device, {self.device.name}") from error
        say(f"{error}; the other workers take over its points")

    def close(self, *, abruptly: bool) -> None:
        for member in self._members:
            member.close(abruptly=abruptly)


def group_by_model(executors: Iterable[Executor]) -> list[Executor]:
    """One executor for each model of device."""
    by_model: dict[tuple[str, ...], list[Executor]] = {}
    for executor in executors:
        by_model.setdefault(executor.device.model, []).append(executor)
    return [MultiDeviceExecutor(members) if members[1:] else members[0] for members in by_model.values()]
