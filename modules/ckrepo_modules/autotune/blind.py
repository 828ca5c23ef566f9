"""The strategies that learn nothing from results."""

from collections.abc import Iterator

from ckrepo.errors import CkError
from ckrepo_modules.autotune.strategy import Configuration, Search


class InOrder:
    blind = True

    def __init__(self, order: Iterator[Configuration]) -> None:
        self._order = order
        self._told: set[Configuration] = set()

    def ask(self) -> Configuration | None:
        return next((configuration for configuration in self._order if configuration not in self._told), None)

    def tell(self, configuration: Configuration, cost: float) -> None:
        self._told.add(configuration)


def exhaustive(search: Search) -> InOrder:
    """Every configuration, in a fixed order."""
    if not search.space.exact:
        raise CkError("this space is too large to list, so it cannot be searched exhaustively; leave out --strategy")
    return InOrder(iter(search.space))


def random(search: Search) -> InOrder:
    """Every configuration, in random order."""
    return InOrder(search.space.shuffled(search.rng))
