"""A strategy: try the neighbours of the best so far, and a random configuration when they run out."""

import math
from itertools import chain

from ckrepo_modules.autotune.strategy import Configuration, Search


class Climb:
    def __init__(self, search: Search) -> None:
        self.space = search.space
        self.shuffled = search.space.shuffled(search.rng)
        self.seen: set[Configuration] = set()
        self.best_cost = math.inf
        self.nearby: list[Configuration] = []

    def ask(self) -> Configuration | None:
        for configuration in chain(self.nearby, self.shuffled):
            if configuration not in self.seen:
                self.seen.add(configuration)
                return configuration
        return None

    def tell(self, configuration: Configuration, cost: float) -> None:
        self.seen.add(configuration)
        if cost < self.best_cost:
            self.best_cost, self.nearby = cost, list(self.space.neighbours(configuration))
