"""What an observer plugin provides: metrics of a job beyond its time, which `--observe=NAME` asks for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

from ckrepo.registry import registry
from ckrepo_modules.common.metrics import Metric
from ckrepo_modules.program.runner import Job, Sample

__all__ = ["Job", "Metric", "Observer", "Repeat"]

Repeat = Callable[[int], list[Sample]]  # runs the job that many times, and returns when the device has finished


class Observer(ABC):
    """Registered with the hook `ck_observers`. Its file must be quick to import."""

    metrics: Sequence[Metric] = ()  # what `observe` returns, with units and directions

    @abstractmethod
    def observe(self, job: Job, repeat: Repeat) -> Mapping[str, float]:
        """Measure a verified job, in the worker, while the device is locked. These runs are not the timed ones."""


def find_observer(name: str) -> Observer:
    observer: Observer = registry().find_provided("ck_observers", name, "observer")()
    return observer


def observed_metrics(names: Iterable[str]) -> dict[str, Metric]:
    return {metric.name: metric for name in names for metric in find_observer(name).metrics}
