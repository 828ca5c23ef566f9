import math
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo import CkError
from ckrepo_modules.common.expressions import ExpressionError, evaluate
from ckrepo_modules.common.statistics import interval_rank, median_interval, point_interval
from ckrepo_modules.program.description.schema import Parameter
from ckrepo_modules.program.description.values import parameter_values, tunable_values

OPERATORS = ["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", "and", "or", "&", "|", "^", ">>"]
TEXTS = st.recursive(
    st.sampled_from(["a", "b", "0", "1", "7", "2.5", "True"]),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds(str.format, st.sampled_from(["({})", "(-{})", "(not {})", "abs({})", "({}) ** 2"]), inner)
        | st.builds("({} if {} else {})".format, inner, inner, inner)
        | st.builds("min({}, {})".format, inner, inner)
        | st.builds("sum([a * ({}) for a in range(3) if {}])".format, inner, inner)
    ),
    max_leaves=10,
)


@settings(max_examples=500)
@given(TEXTS, st.integers(-9, 9), st.integers(-9, 9))
def test_an_expression_means_what_it_means_in_python(text, a, b):
    names = {"a": a, "b": b}
    try:
        expected = eval(text, dict(names))
    except (ArithmeticError, TypeError, ValueError):
        with pytest.raises(ExpressionError):
            evaluate(text, names)
    else:
        assert repr(evaluate(text, names)) == repr(expected)


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@settings(max_examples=500)
@given(st.text("ab19 ()[]{}.,:*+-/%'`<=\\\0é", max_size=15))
def test_any_text_gives_a_value_or_an_error(text):
    try:
        assert not callable(evaluate(text, {"a": 2, "b": "text"}))
    except ExpressionError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    "text",
    [
        *("__import__('os')", "a.__class__", "(lambda: 1)()", "open('x')", "f'{a}'", "(b := 1)", "'%9999999999d' % 1"),
        *(
            "9 ** 9 ** 9",
            "1 << 10 ** 12",
            "'x' * 10 ** 12",
            "[0] * 10 ** 12",
            "list(range(10 ** 12))",
            "sum(range(10 ** 30))",
        ),
        *(
            "[0 for i in range(10 ** 6) for j in range(10 ** 6)]",
            "str([[0] * 10 ** 5] * 10 ** 5)",
            "0.5 in range(10 ** 15)",
        ),
        *("(" * 500 + "1" + ")" * 500, "-" * 5000 + "1", "1" + "+1" * 10**5),
    ],
    ids=lambda text: text[:20],
)
def test_code_and_huge_work_are_refused(text):
    with pytest.raises(ExpressionError):
        evaluate(text, {"a": 1})


def test_fields_backticks_and_suggestions():
    assert evaluate("device.type == 'c`p`u' and `Gflops/s` * 2", {"device": {"type": "c`p`u"}, "Gflops/s": 4}) == 8
    assert evaluate("cdiv(7, 2), round_up(7, 4)", {}) == (4, 8)
    with pytest.raises(ExpressionError, match="did you mean 'rows'"):
        evaluate("rws", {"rows": 1})


def values(text, example=1):
    return parameter_values("n", text, Parameter(), example)


@given(st.integers(-50, 50), st.integers(0, 200), st.integers(1, 20))
def test_a_range_includes_both_ends(first, length, step):
    assert values(f"{first}..{first + length}:{step}") == list(range(first, first + length + 1, step))


@given(st.integers(1, 50), st.integers(0, 20), st.integers(2, 5))
def test_a_range_can_multiply(first, steps, factor):
    assert values(f"{first}..{first * factor**steps}:x{factor}") == [first * factor**i for i in range(steps + 1)]


@settings(max_examples=300)
@given(st.text("019.,:x-e ", max_size=9), st.sampled_from([1, 1.0]))
def test_any_range_text_gives_numbers_or_an_error(text, example):
    try:
        assert all(type(value) is type(example) and math.isfinite(value) for value in values(text, example))
    except CkError as error:
        assert " for n: " in str(error)


def test_lists_ranges_and_listed_values():
    assert values("8, 1..3,8,1e3") == [8, 1, 2, 3, 1000]
    assert values("0.1..0.3:0.1", 1.0) == [0.1, 0.2, 0.3]
    assert tunable_values("L", "8,8,4,16", ["4,16", "8,8"]) == ["8,8", "4,16"]
    assert tunable_values("V", "all", [1, 2]) == [1, 2]
    assert tunable_values("F", "", ["-O2", ""]) == [""]
    with pytest.raises(CkError, match="cannot be"):
        tunable_values("F", "-O2; rm x", ["-O2"])


@pytest.mark.parametrize(("count", "rank"), [(5, 0), (6, 1), (10, 2), (20, 6), (30, 10), (1000, 469), (1002, 469)])
def test_the_ranks_of_the_medians_interval(count, rank):
    assert interval_rank(count) == rank


def test_an_interval_covers_the_spread_between_processes():
    samples = [10.0] * 40 + [20.0] * 5
    processes = [process for process in range(5) for _ in range(8)] + [5] * 5
    assert median(samples) == 10
    assert median_interval(samples) == (10, 10)
    assert point_interval(samples, processes) == (10, 20)
