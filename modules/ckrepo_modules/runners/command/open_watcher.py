"""Learns from Linux which files a command and its children open. It is part of the launcher.

A seccomp filter pauses each `open` and `exec` until the launcher has read the path, and then lets it go on. That needs
no privilege and no help from the tool, so one mechanism finds headers, libraries, modules, scripts and data.
"""

import _socket
import ctypes
import fcntl
import os
import struct

UNSEEN = ""  # stands for files that could not be learnt
READ, WRITE, EXECUTE = 1, 2, 4
OWN = 8  # it was written before it was read, so it is no input

_COMMON = {56: "openat", 437: "openat2", 221: "execve", 281: "execveat"}
_X86 = {2: "open", 85: "creat", 257: "openat", 437: "openat2", 59: "execve", 322: "execveat"}
# The audit code of each architecture, the number of seccomp(), and those of the calls to watch.
_MACHINES = {"x86_64": (0xC000003E, 317, _X86), "aarch64": (0xC00000B7, 277, _COMMON)}
_FIRST_KERNEL = (5, 5)  # that can let a paused call go on
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_FLAGS = 4 | 8  # add no mitigation that slows the command; give a listener
_AT_FDCWD = -100
_NOTIFICATION = struct.Struct("QIIiIQ6Q")


class OpenWatcher:
    """Make it before the fork. Then the child calls `install`, and the parent `attach`."""

    def __init__(self) -> None:
        self.count = 0
        self._known: dict[str, int] = {}  # each path, with how it was opened
        self.fresh: dict[str, int] = {}  # those that have not been reported
        self._ours, self._theirs = _socket.socketpair()
        self._listeners: list[int] = []
        system = os.uname()
        is_recent = tuple(int(part) for part in system.release.partition("-")[0].split(".")[:2]) >= _FIRST_KERNEL
        self._machine = _MACHINES.get(system.machine) if is_recent else None

    def install(self) -> None:
        if not self._machine:
            self._theirs.close()
            return
        code, seccomp, calls = self._machine
        steps = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 0, len(calls) + 2, code), (_LOAD, 0, 0, 0)]
        steps += [(_JUMP_IF_EQUAL, len(calls) - place, 0, number) for place, number in enumerate(calls)]
        steps += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
        instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(instructions))
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        if (listener := libc.syscall(*map(ctypes.c_long, (seccomp, _SET_MODE_FILTER, _FLAGS)), program)) >= 0:
            self._theirs.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])
        self._theirs.close()

    def attach(self) -> list[int]:
        """The descriptor to poll, or none where the system allows no watching."""
        self._theirs.close()
        passed = self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]
        self._ours.close()
        self._listeners = [struct.unpack("i", content)[0] for _, _, content in passed]
        if not self._listeners:
            self.fresh[UNSEEN] = READ
        return self._listeners

    def answer(self) -> None:
        notification = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self._listeners[0], _RECEIVE, notification)
        except OSError:  # a signal has ended the call
            return
        identity, process, _, number, code, _, *arguments = _NOTIFICATION.unpack(notification)
        try:
            assert self._machine
            opened = _opened(process, self._machine[2][number], arguments) if code == self._machine[0] else None
        except (OSError, OverflowError):
            opened = None
        try:
            fcntl.ioctl(self._listeners[0], _SEND, bytearray(struct.pack("QqiI", identity, 0, 0, _CONTINUE)))
        except OSError:
            return
        self.count += 1
        for path, how in opened or [(UNSEEN, READ)]:
            before = self._known.get(path, 0)
            if (now := before | how | (OWN if how == WRITE and not before else 0)) != before:
                self.fresh[path] = self._known[path] = now

    def take(self) -> dict[str, int]:
        taken, self.fresh = self.fresh, {}
        return taken

    def close(self) -> None:
        for listener in self._listeners:
            os.close(listener)


def _opened(process: int, call: str, arguments: list[int]) -> list[tuple[str, int]]:
    """The process's own program comes too, since the system opens the interpreter of a script unseen."""
    folder, address, flags = arguments[:3] if call in ("openat", "openat2", "execveat") else (_AT_FDCWD, *arguments[:2])
    memory = os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        path = os.fsdecode(os.pread(memory, 4096, address).partition(b"\0")[0])
        flags = int.from_bytes(os.pread(memory, 4, flags), "little") if call == "openat2" else flags
    finally:
        os.close(memory)
    if not path.startswith("/"):
        folder = ctypes.c_int(folder).value
        base = os.readlink(f"/proc/{process}/{'cwd' if folder == _AT_FDCWD else f'fd/{folder}'}")  # noqa: PTH115
        path = f"{base}/{path}" if path else base
    if call.startswith("exec"):
        how = READ | EXECUTE
    elif call == "creat" or flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        how = WRITE
    else:
        how = 0 if flags & os.O_PATH else READ | (WRITE if flags & os.O_RDWR else 0)
    return [(path, how), *([] if how & EXECUTE else [(os.readlink(f"/proc/{process}/exe"), READ)])]  # noqa: PTH115
