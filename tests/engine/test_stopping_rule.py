"""`run --against` goes on until its verdict is clear."""

import random

from ckrepo_modules.engine.protocol import Measurement
from ckrepo_modules.engine.stopping_rule import is_settled, is_steady


def sides(ratios, noise, count):
    """A process for each ratio, with `count` rounds in each."""
    generator = random.Random(0)
    processes = [process for process in range(len(ratios)) for _ in range(count)]
    new = [ratios[process] * generator.lognormvariate(0, noise) for process in processes]
    return [Measurement(None, samples={"time_ms": times}, processes=processes) for times in (new, [1.0] * len(new))]


def test_a_process_samples_for_longer_under_noise_unless_the_change_is_large():
    assert is_steady(*sides([1.1], 0.01, 17), 0.05)
    assert not is_steady(*sides([1.1], 0.3, 17), 0.05)
    assert is_steady(*sides([1.1], 0.3, 1000), 0.05)
    assert is_steady(*sides([5], 0.3, 17), 0.05)


def test_processes_are_added_until_sameness_or_a_change_is_clear():
    assert is_settled(*sides([1.0, 1.01, 0.99] * 2, 0.01, 17), 0.05, 1)
    assert not is_settled(*sides([1.0, 1.1, 0.9] * 2, 0.01, 17), 0.05, 1)
    scattered = sides([1.06, 1.1, 1.14] * 2, 0.01, 17)
    assert is_settled(*scattered, 0.05, 1)
    assert not is_settled(*scattered, 0.05, 100)
