"""Says whether a mutant's result differs from its original's, by running both plainly. It imports nothing of ck-lite.

A runner below takes sets of inputs. It runs twice on each, first on whatever the output holds and then on a
cleared one, and yields the output each time.
"""

import inspect
import multiprocessing
import os
import runpy
import shutil
import signal
import subprocess
import tempfile
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pyopencl as cl

from ckrepo_modules.backends.opencl.devices import find_platforms

RIGHT, UNBUILT, DIFFERS, STRAYS, CRASHES, HANGS = "right", "unbuilt", "differs", "strays", "crashes", "hangs"
_CPU_SECONDS = 1
_MARGIN = 1 << 16  # bytes on each side of a kernel's array


class OutcomeError(Exception):
    """The outcome is known without a comparison."""


@contextmanager
def _time_limit():
    """It ends the process. CPU time does not depend on how busy the machine is."""
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@cache
def _context(platform):
    found = next(one for one in cl.get_platforms() if one.name == platform)
    return cl.Context(found.get_devices()[:1])


def opencl(inputs, output, blank, *, platform, source, options, launches, zeros_before=False):
    """The margins hold NaN, then other numbers, so that a result that depends on them differs.

    With `zeros_before`, the memory before each array is as a process often finds it, and may be written.
    """
    queue = cl.CommandQueue(_context(platform))
    try:
        program = cl.Program(queue.context, source).build(options, cache_dir=False)
        kernels = [cl.Kernel(program, name) for name, *_ in launches]
    except cl.Error:
        raise OutcomeError(UNBUILT) from None
    sizes = {name: values.nbytes for name, values in (blank | inputs[0]).items()}
    wholes = {name: cl.Buffer(queue.context, 0, size + 2 * _MARGIN) for name, size in sizes.items()}
    buffers = {name: wholes[name].get_sub_region(_MARGIN, size) for name, size in sizes.items()}
    rng = np.random.default_rng(0)

    def write(arrays):
        for name, values in arrays.items():
            cl.enqueue_copy(queue, wholes[name], values, dst_offset=_MARGIN)

    write(blank)
    for turn, given in enumerate(inputs):
        margins = {name: rng.uniform(1, 2, _MARGIN // 4).astype("f4").view("u1") for name in sizes}
        if turn == 0:
            margins |= {name: np.full(_MARGIN, 255, "u1") for name in given if name != output}
        fronts = dict.fromkeys(sizes, np.zeros(_MARGIN, "u1")) if zeros_before else margins
        for name, size in sizes.items():
            cl.enqueue_copy(queue, wholes[name], fronts[name])
            cl.enqueue_copy(queue, wholes[name], margins[name], dst_offset=_MARGIN + size)
        for cleared in ({}, {output: np.zeros_like((blank | given)[output])}):
            write(cleared | given)
            with _time_limit():
                for kernel, (_, arguments, global_size, local_size) in zip(kernels, launches, strict=True):
                    values = (buffers[one] if isinstance(one, str) else one for one in arguments)
                    kernel(queue, global_size, local_size, *values)
                queue.finish()
            for name, size in sizes.items():
                cl.enqueue_copy(queue, whole := np.empty(size + 2 * _MARGIN, "u1"), wholes[name])
                before, inside, after = np.split(whole, [_MARGIN, _MARGIN + size])
                if (not zeros_before and (before != fronts[name]).any()) or (after != margins[name]).any():
                    raise OutcomeError(STRAYS)
                if name == output:
                    yield inside.view((blank | given)[name].dtype)
                elif name in given and inside.tobytes() != given[name].tobytes():
                    raise OutcomeError(STRAYS)


def python(inputs, output, blank, *, file, function, setup, names):
    def call(code, offered):
        return code(**{name: offered[name] for name in inspect.signature(code).parameters})

    try:
        module = runpy.run_path(file)
    except Exception:
        raise OutcomeError(UNBUILT) from None
    arrays = {name: values.copy() for name, values in (blank | inputs[0]).items()}
    for given in inputs:
        for cleared in ({}, {output: 0}):
            for name, values in (cleared | given).items():
                arrays[name][...] = values
            with _time_limit():
                prepared = call(module[setup], names | arrays) if setup else {}
                result = call(module[function], names | arrays | prepared)
            if any(not np.array_equal(arrays[name], given[name]) for name in given if name != output):
                raise OutcomeError(STRAYS)
            yield np.array(arrays[output] if result is None else result[output] if isinstance(result, dict) else result)


def command(inputs, output, blank, *, directory, build, words):
    """Each array is a file, NAME.bin. With no output array, the result is what the command prints."""
    with tempfile.TemporaryDirectory() as scratch:
        here = Path(shutil.copytree(directory, Path(scratch, "run")))
        if build and subprocess.run(build, cwd=here, capture_output=True).returncode:
            raise OutcomeError(UNBUILT)
        limited = ["sh", "-c", f'ulimit -S -c 0; ulimit -S -t {_CPU_SECONDS}; exec "$@"', "sh", *words]
        for given in inputs * 2:
            for name, values in given.items():
                values.tofile(here / f"{name}.bin")
            done = subprocess.run(limited, cwd=here, capture_output=True, env=os.environ | {"STATE": scratch})
            if done.returncode:
                unparsed = b"syntax error" in done.stderr
                raise OutcomeError(UNBUILT if unparsed else HANGS if done.returncode == -signal.SIGXCPU else CRASHES)
            if output:
                yield np.fromfile(here / f"{output}.bin", blank[output].dtype)
                (here / f"{output}.bin").unlink()
            else:
                yield np.array(done.stdout.strip())


def _serve(pipe):
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # for what compilers and crashes print
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    find_platforms()
    while True:
        run = pipe.recv()
        try:
            pipe.send(list(run()))
        except OutcomeError as outcome:
            pipe.send(str(outcome))
        except Exception:
            pipe.send(CRASHES)


class Oracle:
    """Runs mutants in a process that it replaces when one may have damaged it."""

    def __init__(self):
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["numpy", "pyopencl", "scipy.sparse"])
        self._process = None

    def results(self, run):
        """The outputs of a runner with its arguments, or the outcome if it gives none."""
        if not self._process:
            self._pipe, theirs = self._context.Pipe()
            self._process = self._context.Process(target=_serve, args=[theirs], daemon=True)
            self._process.start()
            theirs.close()
        self._pipe.send(run)
        try:
            results = self._pipe.recv()
        except EOFError:
            return HANGS if self.close() == -signal.SIGPROF else CRASHES
        if results == STRAYS:
            self.close()
        return results

    def outcome(self, run, original, *, exact):
        if isinstance(results := self.results(run), str):
            return results
        return RIGHT if all(_same(*pair, exact) for pair in zip(results, original, strict=True)) else DIFFERS

    def close(self):
        process, self._process = self._process, None
        if process:
            process.kill()
            process.join()
            return process.exitcode
        return None


def _same(actual, expected, exact):
    """Unless it must be `exact`, a sum may be taken in another order."""
    if exact or actual.shape != expected.shape or actual.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return bool((np.abs(actual - expected) <= 32 * np.finfo(expected.dtype).eps * np.abs(expected).max()).all())
