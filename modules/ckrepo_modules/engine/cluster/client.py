"""The client's side: finds the workers' devices, and offers each as an executor.

Work goes to a named worker as a direct call, not as a Dask task. The scheduler would merge equal tasks, retry a
failed one on a different device, and hold one for a lost worker for ever.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ckrepo import CkError, timer
from ckrepo.documents import read_json
from ckrepo.names import random_uid
from ckrepo.release import VERSION
from ckrepo.terminal import say
from ckrepo.timers import active_timers
from ckrepo_modules.device.description import Device
from ckrepo_modules.engine.cluster import bundles
from ckrepo_modules.engine.executor import Executor, Measured
from ckrepo_modules.engine.multi_device import ExecutorLostError
from ckrepo_modules.engine.protocol import Order, Protocol
from ckrepo_modules.program.description.model import Job, Problem, Program

try:
    import distributed

    from ckrepo_modules.engine.cluster import remote
except ImportError as error:
    raise CkError(
        "--cluster needs Dask: install ck-lite's extra [cluster], which is `pip install distributed`"
    ) from error

_CONNECT_SECONDS = 10
_SURVEYED_AT_ONCE = 64
_sending = threading.Semaphore(2)  # a bundle is held in memory here and on the scheduler while it travels


class _Client(distributed.Client):  # type: ignore[misc]
    def __del__(self) -> None:
        """Dask's own would wait 20 s to close a client that never connected, and then print a traceback."""


class Link:
    """Calls to one Dask worker."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self.address = client, address
        self._delivered: set[str] = set()
        self._lock = threading.Lock()
        self._lost = False

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        timers = active_timers()
        try:
            if self._lost:  # the scheduler would spend half a minute trying to reach it again
                raise ConnectionError
            replies = self._client.run(remote.serve, function, timers.fine_grained, *arguments, workers=[self.address])
        except ModuleNotFoundError as error:
            raise CkError(f"worker {self.address} lacks the module {error.name}; install ck-lite there") from error
        except (OSError, KeyError) as error:
            self._lost = True
            raise ExecutorLostError(f"worker {self.address} was lost") from error
        value, problem, rows = replies[self.address]
        if problem is not None:
            raise CkError(f"worker {self.address}: {problem}")
        timers.merge(rows)
        return value

    def deliver(self, bundle: bundles.Bundle) -> None:
        with self._lock:
            if bundle.digest not in self._delivered and not self.call(bundles.has_bundle, bundle.digest):
                with _sending, timer("send files"):
                    self.call(bundles.store_bundle, bundle.digest, bundle.read())
            self._delivered.add(bundle.digest)


class RemoteExecutor(Executor):
    def __init__(self, link: Link, device: Device) -> None:
        self.devices = [device]
        self._link = link
        self._key = random_uid()

    def _send_dataset(self, problem: Problem) -> None:
        if problem.dataset:
            self._link.deliver(bundles.dataset_bundle(problem.dataset))

    def with_facts(self, program: Program, problem: Problem) -> Problem:
        if problem.dataset is None:
            return problem
        self._send_dataset(problem)
        label = bundles.program_label(program)
        return replace(problem, facts=self._link.call(remote.dataset_facts, self._key, self.device, label, problem))

    def measure(self, batches: Iterable[Sequence[Job]], protocol: Protocol) -> Iterator[Measured]:
        if protocol.save_outputs:
            raise CkError("--save-outputs works on this machine's devices, not with --cluster")
        for batch in batches:
            for job in batch:
                self._link.deliver(bundles.program_bundle(job.program))
                self._send_dataset(job.problem)
            orders = [
                Order(bundles.program_label(job.program), job.variant.name, job.problem, job.tuning) for job in batch
            ]
            for place, measurement in self._link.call(remote.measure, self._key, self.device, orders, protocol):
                yield batch[place], measurement

    def close(self, *, abruptly: bool) -> None:
        with suppress(CkError):
            self._link.call(remote.close_executor, self._key, abruptly)


@contextmanager
def cluster_executors(
    address: str, program: Program, wishes: list[str], backends: list[str]
) -> Iterator[list[Executor]]:
    with timer("connect"):
        client = _connect(address)
    with client:
        links = [Link(client, worker) for worker in sorted(client.nthreads())]
        if not links:
            raise CkError(f"the scheduler at {address} has no workers; start one with `dask worker ADDRESS`")

        def survey(link: Link) -> list[Device] | CkError:
            try:
                link.call(remote.check_version, VERSION)
                link.deliver(bundles.program_bundle(program))
                devices: list[Device] = link.call(
                    remote.offer_devices, bundles.program_label(program), wishes, backends
                )
            except CkError as error:
                return error
            return devices

        with timer("find devices"), ThreadPoolExecutor(_SURVEYED_AT_ONCE) as threads:
            answers = dict(zip(links, threads.map(survey, links), strict=True))
        offers = {link: answer for link, answer in answers.items() if not isinstance(answer, CkError)}
        if not offers:
            raise CkError(f"no worker can run this: {answers[links[0]]}")
        for link in answers.keys() - offers.keys():
            say(f"left out: {answers[link]}")
        yield [RemoteExecutor(link, device) for link, device in _share_out(offers)]


def _connect(address: str) -> Any:
    """Dask's own configuration gives the TLS settings."""
    logging.getLogger("distributed").setLevel(logging.ERROR)
    is_file = address.endswith(".json")
    if is_file and not Path(address).is_file():
        raise CkError(f"no scheduler file {address}")
    try:
        where = {"scheduler_file": address} if is_file else {"address": address}
        return _Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (
        OSError,
        ValueError,
        TypeError,
        RuntimeError,
        KeyError,
        AttributeError,
        AssertionError,
        ImportError,
    ) as error:
        cause = " ".join(str(error).split())
        if gap := _version_gap(address):
            raise CkError(f"the Dask scheduler at {address} {gap}; install the same on both ({cause})") from error
        raise CkError(f"cannot reach a Dask scheduler at {address}: {cause}") from error


def _version_gap(address: str) -> str:
    """How the scheduler's versions differ from ours. It answers this question even where a client cannot connect."""

    async def ask() -> Any:
        where = read_json(address)["address"] if address.endswith(".json") else address
        security = distributed.Security().get_connection_args("client")
        async with distributed.rpc(where, timeout=1, connection_args=security) as scheduler:
            return await scheduler.versions(packages=[])

    with suppress(Exception), ThreadPoolExecutor(1) as thread:  # a notebook's own thread has a loop already
        theirs = thread.submit(lambda: asyncio.run(asyncio.wait_for(ask(), 3))).result()["packages"]
        ours = distributed.versions.get_versions()["packages"]
        for name in ("distributed", "dask", "python"):
            if theirs[name] != ours[name]:
                return f"has version {theirs[name]} of {name}, and this machine {ours[name]}"
    return ""


def _share_out(offers: dict[Link, list[Device]]) -> Iterator[tuple[Link, Device]]:
    """Workers on one machine see the same devices. They split them, so that each worker has at least one."""
    neighbours: dict[Any, list[Link]] = {}
    for link, devices in offers.items():
        seen = devices[0].host["machine"], tuple((device.model, device.slot) for device in devices)
        neighbours.setdefault(seen, []).append(link)
    for links in neighbours.values():
        for turn in range(max(len(links), len(offers[links[0]]))):
            link = links[turn % len(links)]
            yield link, offers[link][turn % len(offers[link])]
