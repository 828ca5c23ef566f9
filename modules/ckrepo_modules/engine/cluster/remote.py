"""What runs inside a Dask worker. Measuring happens in its own child processes, so no kernel can kill the worker."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import dask

from ckrepo.errors import CkError, describe_os_error
from ckrepo.release import VERSION
from ckrepo.timers import TimerRow, collect_timers
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.device.description import Device
from ckrepo_modules.device.selection import choose_devices, find_devices, find_fault
from ckrepo_modules.device.worker import hidden_variables
from ckrepo_modules.engine.cluster.bundles import ProgramLabel, received_problem, received_program
from ckrepo_modules.engine.executor import LocalExecutor
from ckrepo_modules.engine.privacy import scrubbed
from ckrepo_modules.engine.protocol import Measurement, Order, Protocol
from ckrepo_modules.program.description.model import Job, Problem
from ckrepo_modules.program.runner import runner_of, taking_flags

_ABANDONED_AFTER_SECONDS = 120  # a client that was killed never says that it is done


class Reply(NamedTuple):
    value: Any
    error: str | None
    timers: list[TimerRow]


_executors: dict[str, LocalExecutor] = {}
_expiries: dict[str, threading.Timer] = {}
_lock = threading.Lock()


async def serve(function: Callable[..., Any], fine_grained: bool, *arguments: Any) -> Reply:
    """Call the function in a thread, so that the worker goes on answering its scheduler."""

    def call() -> Reply:
        with collect_timers(fine_grained=fine_grained) as timers:
            try:
                return Reply(function(*arguments), None, timers.rows())
            except CkError as error:
                return Reply(None, str(error), [])
            except OSError as error:
                return Reply(None, describe_os_error(error), [])

    return await asyncio.to_thread(call)


def check_version(version: str) -> None:
    if version != VERSION:
        raise CkError(f"it has ck-lite {VERSION}, and the client {version}")


def offer_devices(label: ProgramLabel, wishes: list[str], backends: list[str]) -> list[Device]:
    """The devices that the wishes name, and their twins."""
    # Dask limits its workers' libraries to one thread, which would slow a baseline.
    imposed = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    hidden_variables.update(name for name, value in imposed.items() if os.environ.get(name) == str(value))
    devices = _devices_like(wishes, backends) if backends else choose_devices(wishes, [])
    return [replace(device, toolchain=_toolchain(label, device)) for device in devices]


def _devices_like(wishes: list[str], backends: list[str]) -> list[Device]:
    models, errors = set(), []
    for wish in [[wish] for wish in wishes] or [[]]:  # in a mixed cluster, each worker has only some of them
        try:
            models |= {device.model for device in choose_devices(wish, backends)}
        except CkError as error:
            errors.append(error)
    if not models:
        raise errors[0]
    return [device for device in find_devices(backends) if device.model in models and not find_fault(device)]


def _toolchain(label: ProgramLabel, device: Device) -> str:
    """The client cannot see this machine's compilers and libraries, yet must know when they change."""
    program = received_program(label)
    problem = Problem({name: item.default for name, item in program.params.items() if item.default is not None})
    tools = set()
    for variant in program.variants.values():
        first = {name: values[0] for name, values in variant.tune.items()}
        texts = [{name: value} for name, values in variant.tune.items() for value in values if isinstance(value, str)]
        for change in [{}, *texts]:
            with suppress(CkError):
                job = Job(program, variant, problem, first | change, device)
                tools.add(digest_of(runner_of(job).toolchain(job)))
    return digest_of(sorted(tools))


@contextmanager
def _executor(key: str, device: Device) -> Iterator[LocalExecutor]:
    with _lock:
        if key in _expiries:
            _expiries.pop(key).cancel()
        executor = _executors.setdefault(key, LocalExecutor(device))
    try:
        yield executor
    finally:
        with _lock:
            if key in _executors:
                _expiries[key] = threading.Timer(_ABANDONED_AFTER_SECONDS, close_executor, (key, False))
                _expiries[key].daemon = True
                _expiries[key].start()


def dataset_facts(key: str, device: Device, label: ProgramLabel, problem: Problem) -> dict[str, Any]:
    with _executor(key, device) as executor:
        return executor.with_facts(received_program(label), received_problem(problem)).facts


def measure(key: str, device: Device, orders: list[Order], protocol: Protocol) -> list[tuple[int, Measurement]]:
    with _executor(key, device) as executor:
        jobs = []
        for order in orders:
            program = taking_flags(received_program(order.program), order.tuning)
            problem = received_problem(order.problem)
            jobs.append(Job(program, program.variants[order.variant], problem, order.tuning, executor.device))
        return [(jobs.index(job), _scrubbed(result, job)) for job, result in executor.measure([jobs], protocol)]


def _scrubbed(measurement: Measurement, job: Job) -> Measurement:
    """The client does not know this machine's names and environment."""
    message, log = scrubbed(measurement.message, job), scrubbed(measurement.log, job)
    return replace(measurement, message=message, log=log, compiler=scrubbed(measurement.compiler, job, prose=False))


def close_executor(key: str, abruptly: bool) -> None:
    with _lock:
        executor = _executors.pop(key, None)
        if key in _expiries:
            _expiries.pop(key).cancel()
        else:  # it is measuring
            abruptly = True
    if executor:
        executor.close(abruptly=abruptly)
