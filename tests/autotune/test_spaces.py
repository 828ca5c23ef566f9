import itertools
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo import CkError
from ckrepo_modules.autotune.constraints import ConstrainedGrid
from ckrepo_modules.autotune.space import Space
from ckrepo_modules.autotune.vectorised import Scope, truth_of
from ckrepo_modules.common.expressions import ExpressionError, parse_expression
from programs import t1_file

WHOLE = st.integers(-4, 9) | st.sampled_from([2**31, 2**53, 2**53 + 1, -(2**53), 2**62, 10**30, True, False])
REAL = st.sampled_from([0.0, -0.0, 0.1, -2.5, 3.0, 2.0**53, 1e308, 5e-324])
TEXT = st.sampled_from(["", "float", "3"])
KINDS = [st.integers(-4, 9), WHOLE, REAL, TEXT, WHOLE | REAL | TEXT]
VALUES = st.one_of([st.lists(kind, min_size=1, max_size=4) for kind in KINDS])
OPERATORS = ["+", "-", "*", "/", "//", "%"] * 3 + ["**", "<<", "&", "and", "or", "and", "or", "==", "!=", "<", ">="]
FORMS = [
    "(not {})",
    "(-{})",
    "abs({})",
    "int({})",
    "str({})",
    "({} < {} <= {})",
    "({} if {} else {})",
    "({} in [1, {}])",
]
FORMS += ["min({}, {})", "max({}, {}, {})", "cdiv({}, {})", "round_up({}, {})", "any([a % {} for a in [1, b]])"]
FORMS += [f"({{}} {operator} {{}})" for operator in OPERATORS]
EXPRESSIONS = st.recursive(
    st.sampled_from("aabbcd") | (st.integers(-2, 4) | WHOLE | REAL | TEXT).map(lambda value: f"({value!r})"),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner, inner),
    max_leaves=14,
)


@settings(max_examples=600)
@given(EXPRESSIONS, VALUES, VALUES)
def test_the_numpy_filter_agrees_with_the_scalar_evaluator(text, a, b):
    expression, derived = parse_expression(text), parse_expression("a // b")
    rows = list(itertools.product(range(len(a)), range(len(b))))
    scope = Scope({"a": a, "b": b}, {"c": 3}, {"d": derived})
    column = truth_of(expression, scope, dict(zip("ab", np.array(rows).T, strict=True)))
    holds, failed = (np.broadcast_to(part, len(rows)).tolist() for part in column)
    for (i, j), found, fails in zip(rows, holds, failed, strict=True):
        try:
            expected = bool(expression({"a": a[i], "b": b[j], "c": 3} | _d(a[i], b[j])))
        except ExpressionError:
            expected = "fails"
        assert ("fails" if fails else found) == expected, (a[i], b[j])


def _d(a, b):
    """Where `d` has no value, reading it fails as an unknown name."""
    try:
        return {"d": a // b}
    except (ArithmeticError, TypeError):
        return {}


def configurations(tunables, *constraints, **more):
    grid = ConstrainedGrid(tunables, constraints, **more)
    listed = sorted(tuple(grid.params(row).values()) for row in grid)
    assert grid.size == len(listed)
    return listed


@given(
    st.lists(st.lists(st.integers(1, 12), min_size=1, max_size=4, unique=True), min_size=4, max_size=4),
    st.lists(st.sampled_from(["a % b == 0", "b * c <= 24", "c != d", "a + d > b", "d < 9", "2 > 1", "a / c < 2"])),
)
def test_a_grid_holds_what_a_python_loop_finds(values, constraints):
    product = list(itertools.product(*values))
    valid = [all(eval(rule, dict(zip("abcd", one, strict=True))) for rule in constraints) for one in product]
    tunables = dict(zip("abcd", values, strict=True))
    assert configurations(tunables, *constraints) == sorted(itertools.compress(product, valid))
    grid = ConstrainedGrid(tunables, constraints)
    assert grid.allows(np.array(list(itertools.product(*(range(len(one)) for one in values))))).tolist() == valid
    space = Space({"v": grid})
    assert sorted(space.shuffled(np.random.default_rng(0))) == sorted(space)


def test_floor_division_keeps_pythons_order():
    sides, blocks = [64, 128, 256], [4, 8, 16]
    tunables = {"BM": sides, "BN": sides, "BK": [8, 16], "TM": blocks, "TN": blocks, "WG": [64, 128, 256, 512]}
    assert len(configurations(tunables, "WG == BM * BN // TM // TN")) == 122


def test_products_beyond_64_bits_do_not_wrap():
    assert configurations({"a": [2**32, 3]}, "a * a > 9") == [(2**32,)]


@pytest.mark.parametrize(
    "constraints",
    [["b and a % b == 0"], ["0 < b <= a // b * b == a"], ["b > 0", "rest == 0"], ["a + b + c > 6", "a % b == 0"]],
)
def test_a_guard_keeps_a_division_by_zero_from_counting(constraints):
    found = configurations({"a": [6], "b": [0, 3, 4], "c": [0]}, *constraints, derived={"rest": "a % b"})
    assert found == [(6, 3, 0)]


def test_an_unguarded_division_by_zero_names_its_values():
    with pytest.raises(CkError, match=r"by zero for a=6 b=0"):
        configurations({"a": [6], "b": [3, 0]}, "a % b == 0")


def test_a_misspelt_name_is_refused_even_behind_a_short_circuit():
    with pytest.raises(CkError, match="did you mean 'BM'"):
        configurations({"BM": [1]}, "BM == 1 or bm == 2")


VAST = {f"p{i}": list(range(1, 11)) for i in range(12)}


def test_a_vast_space_of_loosely_tied_tunables_is_counted_exactly():
    grid = ConstrainedGrid(VAST, ["p0 < p1", "p2 * p3 == 12"])
    assert grid.size == grid.listed == 45 * 4 * 10**8


def test_a_vast_tangled_space_is_sampled_evenly_in_little_memory():
    ways = Counter({0: 1})
    for _ in VAST:
        ways = sum(
            (Counter({total + value: count for total, count in ways.items()}) for value in range(1, 11)), Counter()
        )
    tracemalloc.start()
    grid = ConstrainedGrid(VAST, [" + ".join(VAST) + " < 60"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert grid.size == pytest.approx(sum(count for total, count in ways.items() if total < 60), rel=0.03)
    values = grid.sample(20_000, np.random.default_rng(0)) + 1
    assert values.sum(axis=1).max() < 60
    assert np.ptp(values.mean(axis=0)) < 0.2  # the tunables are interchangeable


def test_a_needle_in_a_vast_space_is_refused_with_advice():
    with pytest.raises(CkError, match="too many to list"):
        ConstrainedGrid(VAST, [" + ".join(VAST) + " == 12"])


def test_a_t1_file_is_counted(cli):
    file = t1_file({"x": "[1] + list(range(2, 9, 2))", "y": "[2**i for i in range(3)]", "t": ["a"]}, "2 <= x / y <= 4")
    assert cli("autotune", f"--space={file}").stdout == "6 valid configurations\n"


def test_a_count_may_pass_64_bits(ck):
    assert ck("autotune", space=t1_file({f"f{i}": "[0, 1]" for i in range(200)}))["space_size"] == 2**200


@pytest.mark.parametrize(
    ("values", "words"),
    [("[]", "has 0 values"), ("4", "must be a list"), ("range(10**9)", "more than"), ("open('x')", "no function")],
)
def test_bad_t1_values_are_named(ck, values, words):
    assert words in ck("autotune", space=t1_file({"x": values}), expect=1)["error"]


def test_another_json_file_is_no_t1_file(ck):
    Path("other.json").write_text('{"results": []}')
    assert "ConfigurationSpace is missing" in ck("autotune", space="other.json", expect=1)["error"]


@pytest.mark.parametrize(
    ("name", "size"), [("gemm", 116_928), ("hotspot", 82_984), ("convolution", 4_362), ("dedispersion", 11_130)]
)
def test_published_t1_files_give_their_counts(ck, samples, name, size):
    assert ck("autotune", space=samples / "tuning" / f"t1_{name}.json")["space_size"] == size
