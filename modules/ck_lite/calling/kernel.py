"""The callable that `ck_lite.kernel` returns."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Never

import numpy as np

from ck_lite.calling.adapters import Adapter, Form, adapter_of, form_of, kind_of
from ck_lite.calling.call import Call, can_be_left_out
from ck_lite.calling.data import CallData, UncallableError, callers_arrays, keeping_imports
from ck_lite.calling.sizes import infer_params
from ck_lite.calling.staging import is_same_device, reached_here
from ck_lite.choosing import read_program
from ck_lite.remembered import keep, lock
from ckrepo import CkError
from ckrepo.errors import describe_os_error, suggest
from ckrepo.values import Count, convert
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.device.backend import HOST, Device
from ckrepo_modules.program.data.store import Store, dataset_facts
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.program.runner import REFUSED, PointFailure, backend_of, find_runner
from ckrepo_modules.run.executors import open_executors
from ckrepo_modules.run.fallback import fallback_note
from ckrepo_modules.run.flags import ProgramFlags
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.run.tuned import Tuning

_FLAGS = ("variant", "device", "dataset", "objective", "amortize", "maximize", "minimize")


class _Describers(dict[type, Callable[[Any], Any]]):
    """For each type of argument, what gives all of a value that a ready call depends on."""

    def __missing__(self, own: type) -> Callable[[Any], Any]:
        if issubclass(own, float | np.floating):
            self[own] = lambda value: (own, value or str(value))  # -0.0 equals 0.0
        else:
            self[own] = kind.form if (kind := kind_of(own)) else lambda value: (own, value)
        return self[own]


_describers = _Describers()


class Kernel:
    """A program as a function of its arrays and parameters, by name. It returns the output, or a dict of several."""

    def __init__(self, program: Program, flags: ProgramFlags, ranking: ObjectiveFlags) -> None:
        self._program, self._flags, self._ranking = program, flags, ranking
        for name in flags.variant or ():
            self._program.variant(name)
        self._arrays = callers_arrays(self._program)
        self._calls: dict[tuple[Any, ...], Call] = {}
        self._tunings: dict[tuple[str, ...], Tuning] = {}  # for each model of device
        self._store = Store()
        self._told: set[str] = set()

    def __repr__(self) -> str:
        return f"<kernel {self._program.name}({', '.join(self._arrays)})>"

    def __call__(self, /, *unnamed: Never, **arguments: Any) -> Any:
        if unnamed:
            raise CkError(f"{self._program.name} takes its arrays by name: {', '.join(self._arrays)}")
        return self._call_for(arguments).run(arguments)

    def choose(self, /, **arguments: Any) -> dict[str, Any]:
        """The `variant` and `params` that a call with these arguments runs, and their `source`. It builds them."""
        call = self._call_for(arguments)
        return {"variant": call.job.variant.name, "params": call.job.params, "source": call.source}

    def _call_for(self, arguments: dict[str, Any]) -> Call:
        try:
            key = (*arguments, *[_describers[type(value)](value) for value in arguments.values()])
            return self._calls[key]
        except KeyError:
            pass
        except (TypeError, RuntimeError):  # a list, say, or a sparse tensor
            key = ()
        with lock, keeping_imports():
            try:
                call = self._calls.get(key) or self._prepare(arguments)
            except OSError as error:
                raise CkError(describe_os_error(error)) from error
            return keep(self._calls, key, call) if key else call

    def _prepare(self, arguments: dict[str, Any]) -> Call:
        arrays = {name: value for name, value in arguments.items() if name in self._arrays}
        given = {name: value for name, value in arguments.items() if name not in arrays}
        self._check_names(arrays, given)
        adapter = adapter_of(arrays)
        forms = {name: form_of(name, array) for name, array in arrays.items()}
        layouts = {name: (tuple(form.shape), adapter.type_name(form.dtype)) for name, form in forms.items()}
        return self._first_callable(infer_params(self._program, given, layouts), adapter, forms)

    def _check_names(self, arrays: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        program, known = self._program, [*self._arrays, *self._program.params]
        for name, value in given.items():
            if any(name in variant.tune for variant in program.variants.values()):
                raise CkError(f"{name} is a tunable, which tuning sets; pass only arrays and parameters")
            if name not in known and (not program.spec.dataset or name in program.arrays):
                raise CkError(f"{program.name} takes no argument {name!r}{suggest(name, known)}")
            if not isinstance(value, int | float | str) and not isinstance(value, np.generic):
                raise CkError(f"{name} must be one number or word, not a {type(value).__name__}")
        for name in self._arrays:
            if name not in arrays and not can_be_left_out(program.arrays[name]):
                raise CkError(f"{program.name} needs the array {name}")

    def _first_callable(self, params: dict[str, Any], adapter: Adapter, forms: dict[str, Form]) -> Call:
        """What `run` would take, if the program had only the variants that can run on these arrays."""
        device, program, refused = self._device(adapter), self._program, {}
        names = self._flags.variant or list(program.variants)
        for name in names if adapter.backend != HOST else ():
            runner = find_runner(program.variants[name].runner)
            if (backend := runner.backend_on(device)) != adapter.backend:
                refused[name] = f"it runs on {backend}, but the arrays are on {adapter.backend}"
            elif runner.library not in ("", adapter.name):
                refused[name] = f"it takes the arrays of {runner.library}"
        by_driver: dict[str, str] = {}
        while left := [name for name in names if name not in refused]:
            job, source, notes = self._choose(left, params, device)
            if by_driver and not suits(job):
                break
            if (backend := backend_of(job)) != adapter.backend:
                job = replace(job, device=reached_here(device, backend))
            try:
                call = Call(CallData(job, self._store), adapter, forms, source)
            except UncallableError as error:
                refused[job.variant.name] = str(error)
            except PointFailure as failure:
                if self._flags.variant or not str(failure).startswith(REFUSED):
                    raise
                refused[job.variant.name] = by_driver[job.variant.name] = str(failure)
            else:
                notes += [fallback_note(name, reason, job.variant.name) for name, reason in by_driver.items()]
                for note in (note for note in notes if note not in self._told):
                    self._told.add(note)
                    warnings.warn(note, RuntimeWarning, stacklevel=5)
                return call
        name, reason = next(iter((by_driver or refused).items()))
        raise CkError(f"no variant of {program.name} can run on these arrays; {name}: {reason}")

    def _choose(self, variants: list[str], params: dict[str, Any], device: Device) -> tuple[Job, str, list[str]]:
        """The job, where it comes from, and if it is the default, why a recorded choice was passed over."""
        if device.model not in self._tunings:
            self._tunings[device.model] = Tuning(self._program, device, self._ranking)
        tuning, sources = self._tunings[device.model].among(variants), {}

        def verified(default: Job, among: str) -> Job:
            job = tuning.choose(default, among)
            if (origin := tuning.origins.get(job)) and not origin.choice["verified"]:
                return default
            sources[job] = origin
            return job

        sweep = Sweep(tuning.program, self._flags, params)
        case, *others = sweep.cases
        if others:
            raise CkError("a kernel runs one problem at a time; give each parameter one value")
        problem = replace(case.problem, facts=dataset_facts(case.problem, self._store))
        job = sweep.jobs(replace(case, problem=problem), device, verified)[0]
        if reason := skip_reason(job):
            raise CkError(f"{job.variant.name} cannot run here: {reason}")
        return (job, str(sources[job]), []) if sources.get(job) else (job, "the program's default", list(tuning.notes))

    def _device(self, adapter: Adapter) -> Device:
        device = adapter.device() or self._usual_device
        if self._flags.device and not is_same_device(device, self._usual_device):
            raise CkError(f"the arrays are on {device.name}, but this kernel is for {self._usual_device.name}")
        return replace(device, host=device.host | {"memory": 2**63})  # a call needs no room for a reference

    @cached_property
    def _usual_device(self) -> Device:
        """The one that `run` would take."""
        with open_executors(self._program, self._flags) as executors:
            return executors[0].device


def open_kernel(program: Any, given: dict[str, Any]) -> Kernel:
    for name in given.keys() - _FLAGS:
        raise CkError(
            f"ck_lite.kernel takes only {', '.join(_FLAGS)}, not {name}; arrays and parameters go to the call"
        )
    named: Any = {name: [str(given[name])] for name in _FLAGS[:3] if given.get(name) is not None}
    ranking = {name: given[name] for name in _FLAGS[3:] if given.get(name) is not None}
    if "amortize" in ranking:
        ranking["amortize"] = convert(ranking["amortize"], Count, "amortize")
    return Kernel(read_program(program), ProgramFlags(**named), ObjectiveFlags(**ranking))
