"""One measurement at a time on each piece of hardware, across all of a machine's ck-lite processes."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from ckrepo import timer
from ckrepo.names import derived_uid
from ckrepo.terminal import say

# Not TMPDIR or the user's home, which differ between users and between the jobs of a cluster.
_DIRECTORY = "/tmp"
_PATIENCE_SECONDS = 3
_say_once = cache(say)  # a search takes the lock for each configuration


@contextmanager
def hold_hardware(slots: Iterable[str]) -> Iterator[None]:
    """The system drops a lock when its holder dies, so none is ever stale."""
    with ExitStack() as held:
        for slot in sorted(set(slots)):  # one order, so that two holders cannot wait for each other
            # Whoever waits holds the turnstile, so that a busy holder cannot take the lock straight back.
            with _locked(slot, "turnstile"):
                held.enter_context(_locked(slot, "lock"))
        yield


@contextmanager
def _locked(slot: str, role: str) -> Iterator[None]:
    directory = os.environ.get("CK_LITE_LOCKS") or _DIRECTORY  # containers can share one
    path = f"{directory}/ck-lite-{derived_uid(slot)}.{role}"
    os.makedirs(directory, exist_ok=True)  # noqa: PTH103
    with suppress(FileExistsError):  # O_CREAT alone is refused on another user's file in /tmp
        created = os.open(path, os.O_CREAT | os.O_EXCL)
        os.fchmod(created, 0o666)
        os.close(created)
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        if not _try_lock(descriptor):
            with timer("wait for device"):
                _wait(descriptor, slot)
        yield
    finally:
        os.close(descriptor)


def _wait(descriptor: int, slot: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not _try_lock(descriptor):
        if time.monotonic() > deadline:
            _say_once(
                f"waiting for another ck-lite process, which is measuring on the {'CPU' if slot == 'cpu' else 'GPU'}"
            )
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        time.sleep(0.005)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
