"""What a runner plugin provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import home
from ckrepo.registry import Registry, registry
from ckrepo_modules.device.backend import HOST, Device, Sample
from ckrepo_modules.device.worker import PointFailure
from ckrepo_modules.program.description.compiler_flags import FLAGS, USUAL_LEVEL
from ckrepo_modules.program.description.model import Job, Program
from ckrepo_modules.program.description.reader import Reader
from ckrepo_modules.program.description.schema import Array, Section

__all__ = ["Job", "Launcher", "PointFailure", "Reader", "Runner", "Sample", "Section", "Trial", "Verdict"]

# It takes a buffer for each of the variant's arrays, and the queue or stream to use, or None for the backend's own.
Launcher = Callable[[dict[str, Any], Any], None]

REFUSED = "the driver refused its rewritten binary: "  # starts the message of the one failure that has a fallback


class Verdict(NamedTuple):
    """A run that passed. `verified` is False if the program gave nothing to check it against."""

    sample: Sample
    metrics: dict[str, float]
    verified: bool
    remark: str = ""  # why it is not verified, though the program names a check


class Trial(ABC):
    """A job that is built and ready to run, in a worker process. Its methods raise PointFailure."""

    # A checksum of outputs that were found right. The engine hands it from the first process to the others.
    passed: object = None
    checks: Sequence[str] = ()  # those of its own, for the record
    is_confined = False  # all its work is done on the job's device and timed by ck-lite, so its rate has a ceiling

    @abstractmethod
    def verify(self) -> Verdict:
        """Run once, and check the outputs."""

    @abstractmethod
    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        """Run `count` times, timing each."""

    def check_repeats(self, seconds: float) -> None:
        """Check more runs for about this long, where one right run says little about the next."""
        return

    def verify_again(self) -> None:
        """Get ready to be sampled, in a process other than the one that verified the job."""
        self.verify()

    def sample_and_check(self, count: int, *, cold_cache: bool) -> list[Sample]:
        """As `sample`, and then check that the job is still right."""
        samples = self.sample(count, cold_cache=cold_cache)
        self.verify()
        return samples

    def load(self, data: Any) -> bool:
        """Take another `JobData`'s input values in place of the present ones, for the next `verify`.

        False if the trial cannot. The engine then starts another.
        """
        return False

    def follows_inputs(self, data: Any) -> bool:
        """Whether it can show, with no reference, that it takes up this other `JobData` and keeps nothing."""
        return False

    def check_work(self, usual_ms: float) -> None:
        """Raise if the timed runs, which took about this long, did far less work than the checked ones."""
        return

    def outputs(self) -> Mapping[str, Any]:
        """Run once, and return the output arrays."""
        return {}


class Runner(ABC):
    """Builds and times variants. `build` and `start` run in a worker process; the rest must be quick to import."""

    Keys: type[Section] = Section  # the keys that it adds to a variant
    backend = HOST  # the name of the backend on whose devices it runs
    also_on_host = False  # where the device is not that backend's, it runs on the host instead
    imports: Sequence[str] = ()  # slow modules that its jobs need, which the workers then import side by side
    library = ""  # the one whose arrays its `launcher` takes as they are, in place of their buffers
    is_isolated = False  # its jobs run on a device or in a process of their own
    runs_commands = False  # each run is a new process, which `--env.X` reaches and a warm-up does not
    metrics: Collection[str] | None = None  # those of its own, if they are known before a job has run

    def backend_on(self, device: Device) -> str:
        return HOST if self.also_on_host and not device.serves(self.backend) else self.backend

    def read(self, keys: Any, arrays: Mapping[str, Array], reader: Reader) -> Any:
        """Check the variant's keys, noting the files they name. The result becomes `job.variant.settings`."""
        return keys

    def may_change_worker(self, job: Job) -> bool:
        """Whether running the job may change the process in unseen ways, so that no other action can use it."""
        return not self.is_isolated

    def has_setup(self, settings: Any) -> bool:
        """Whether its trial prepares something once, and adds the time of that to `JobData.setup_ms`."""
        return False

    def tunables_taken(self, settings: Any) -> Collection[str]:
        """The tunables that it uses itself, though no file of the variant names them."""
        return ()

    def work_groups(self, settings: Any) -> list[str]:
        """Expressions for the work-groups along each side of its last launch; none if that is not known."""
        return []

    def objection(self, job: Job) -> str | None:
        """Why the device cannot run the job, where that is known without building it."""
        return None

    def options(self, job: Job) -> str:
        """The build options, for the record."""
        return ""

    def compiler(self, job: Job) -> str:
        """The name and version of what builds the job, for the record."""
        return ""

    def with_flags(self, settings: Any) -> Any:
        """These settings, changed so that a tunable `flags` reaches the compiler; None if it cannot."""
        return None

    def flag_compiler(self, job: Job) -> list[str]:
        """The command of the compiler that gets the job's `flags`, if any does."""
        return []

    def toolchain(self, job: Job) -> object:
        """Plain data that changes with whatever, outside the program and the driver, affects the result."""
        return None

    def build_id(self, job: Job) -> str | None:
        """A hash of all that the build depends on; None if there is nothing to build."""
        return None

    def build(self, job: Job) -> dict[str, Any]:
        """Build into `build_path(build_id)`, unless that exists. Returns `log`, and whatever `compile` should show.

        An `objection` among them says why the device cannot launch this job, where only the build shows that.
        Builds that return the same `binary` count as one in a search of compiler flags.
        """
        return {}

    def check_launches(self, job: Job) -> None:
        """For `compile`: raise PointFailure if the build already shows that a launch would fail. In a worker."""
        return

    def listing(self, job: Job, kind: str) -> str | None:
        """The built code as text, of the kind that `compile --show` names; None if it has none such. In a worker."""
        return None

    @abstractmethod
    def start(self, job: Job, data: Any) -> Trial:
        """Build if need be, and make the job ready to run. `data` is its `JobData`."""

    def launcher(self, job: Job, data: Any) -> Launcher | None:
        """What runs the job on an application's arrays, in its process, from any thread; None if nothing can.

        A buffer is a numpy array on the host, a pyopencl buffer, or in CUDA what `int` turns into an address.
        `data` has the arrays' layouts, but not the values of the inputs.
        """
        return None


def find_runner(name: str) -> Runner:
    return _runner_in(registry(), name)


@lru_cache(maxsize=64)  # every job asks many times
def _runner_in(plugins: Registry, name: str) -> Runner:
    runner: Runner = plugins.find_provided("ck_runners", name, "runner")()
    return runner


def runner_of(job: Job) -> Runner:
    return find_runner(job.variant.runner)


def backend_of(job: Job) -> str:
    return runner_of(job).backend_on(job.device)


def taking_flags(program: Program, given: Container[str]) -> Program:
    """If `flags` is among the names given, the program with that tunable in each variant that has a compiler.

    No file holds that tunable, so another revision, or a copy on another machine, needs this too.
    """
    return _with_flags(program) if FLAGS in given else program


@lru_cache(maxsize=64)  # workers know a program by its identity
def _with_flags(program: Program) -> Program:
    variants = dict(program.variants)
    for name, variant in program.variants.items():
        is_free = FLAGS not in {*program.params, *variant.tune, *variant.derived, *variant.arrays}
        if is_free and (settings := find_runner(variant.runner).with_flags(variant.settings)):
            variants[name] = replace(variant, settings=settings, tune=variant.tune | {FLAGS: [USUAL_LEVEL]})
    return program if variants == program.variants else replace(program, variants=variants)


@lru_cache(maxsize=64)
def has_setup(program: Program) -> bool:
    """Whether any variant prepares something once. All then have a `setup_ms`, so that they can be ranked with it."""
    return any(
        find_runner(variant.runner).has_setup(variant.settings) or program.generates_own_arrays(variant)
        for variant in program.variants.values()
    )


def runners_metrics(program: Program) -> set[str] | None:
    """What its runners report beside the time. None if that is not known before a job has run."""
    reported = [find_runner(variant.runner).metrics for variant in program.variants.values()]
    return None if None in reported else {name for own in reported for name in own or ()}


def runs_on_host(job: Job) -> bool:
    return backend_of(job) == HOST


def runs_on_gpu(job: Job) -> bool:
    """A Python or command variant beside a GPU does not."""
    return job.device.type != "cpu" and not runs_on_host(job)


def build_path(build_id: str) -> Path:
    return home.cache_dir() / "builds" / build_id
