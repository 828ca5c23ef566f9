"""Which tunables matter."""

import math
import random
from itertools import product

import pytest

from recorded import point, record

TUNED = {"tunables": list("ABC"), "swept": list("ABC")}


def shares(ck, **keys):
    return {row["tunable"]: row["share"] for row in ck("importance", "experiment:e", **keys)["rows"]}


def test_shares_are_those_of_the_variance_of_the_logarithm_at_each_size(ck, capsys):
    space = product((1, 1000), (0, 1), (0, 1), (0, 1, 2))
    record(
        "e", [point(time=n * math.exp(a + 2 * b), noise=0, n=n, A=a, B=b, C=c, source=TUNED) for n, a, b, c in space]
    )
    record("e", [point(time=1e6, status="wrong_result", n=1, A=0, B=0, C=3, source=TUNED)])
    found = shares(ck, out="con")
    assert list(found) == ["B", "A", "C"]
    assert found == pytest.approx({"B": 0.8, "A": 0.2, "C": 0}, abs=0.005)
    assert "B 80% 2" in " ".join(capsys.readouterr().out.split())
    assert shares(ck, objective="A + 1")["A"] > 0.99
    assert ck("importance", "experiment:e", objective="time_ms if C < 2")["objective"] == "time_ms if C < 2"


def test_a_search_that_dwells_on_good_values_does_not_shift_the_credit(ck):
    """A goes with B in nearly all of the sample, and the slow value of B is rare; C has many values and no effect."""
    generator = random.Random(1)
    pairs = [(0, 0)] * 50 + [(1, 1)] * 6 + [(1, 0), (0, 1)] * 2
    space = [(a, b, place % 30, place) for place, (a, b) in enumerate(generator.sample(pairs, len(pairs)))]
    source = {"tunables": list("ABCD"), "swept": list("ABCD")}
    record("e", [point(time=1 + 3 * b, noise=0.2, A=a, B=b, C=c, D=d, source=source) for a, b, c, d in space])
    found = shares(ck)
    assert found.pop("B") > 0.9
    assert max(found.values()) < 0.03


def test_each_variant_has_its_own(ck):
    space = list(product((1, 2), (1, 2)))
    record("e", [point("p", a, A=a, B=b, source=TUNED) for a, b in space])
    record("e", [point("q", 100 * b, A=a, B=b, source=TUNED) for a, b in space])
    rows = ck("importance", "experiment:e")["rows"]
    assert {(row["variant"], row["tunable"]) for row in rows if row["share"] > 0.9} == {("p", "A"), ("q", "B")}


def test_an_experiment_with_no_tunable_gets_advice(ck):
    record("e", [point(n=1), point(n=2)])
    assert "import --tunables" in ck("importance", "experiment:e", expect=1)["error"]
