"""What the jobs of one problem share in a process, starting with its dataset."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ckrepo import timer
from ckrepo_modules.dataset.source import load_dataset
from ckrepo_modules.program.description.model import Problem

T = TypeVar("T")


class Store(dict[Any, Any]):
    """What the jobs of one problem share, by a key that covers all it depends on."""

    def get_or_make(self, key: Any, make: Callable[[], T]) -> T:
        if key not in self:
            self[key] = make()
        made: T = self[key]
        return made


def dataset_contents(problem: Problem, store: Store) -> dict[str, Any]:
    if (dataset := problem.dataset) is None:
        return {}

    def load() -> dict[str, Any]:
        with timer("load dataset"):
            return load_dataset(dataset, {name: problem.params[name] for name in dataset.params}, problem.seed)

    return store.get_or_make(("dataset", problem.key), load)


def dataset_facts(problem: Problem, store: Store) -> dict[str, Any]:
    return {
        name: value for name, value in dataset_contents(problem, store).items() if not isinstance(value, np.ndarray)
    }
