"""The written-out tests agree with SciPy's."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ckrepo_modules.verdict.significance import holm, mann_whitney, processes_needed, sign_test, t_test, welch_test

seeds = st.integers(0, 2**32)


def draw(seed, count, centre=0.0):
    generator = random.Random(seed)
    return [generator.gauss(centre, 1) for _ in range(count)]


@given(seeds, st.integers(2, 25), st.integers(2, 25))
def test_mann_whitney_is_exact_for_small_samples(seed, n, m):
    new, old = draw(seed, n, 1), draw(seed + 1, m)
    assert mann_whitney(new, old).p == pytest.approx(stats.mannwhitneyu(new, old, method="exact").pvalue)


def test_large_samples_get_the_interval_that_listing_all_differences_gives():
    new, old = draw(1, 300, 0.2), draw(2, 200)
    shift = mann_whitney(new, old)
    assert shift.p == pytest.approx(stats.mannwhitneyu(new, old).pvalue)
    differences = sorted(a - b for a in new for b in old)
    rank = int(30000 - 1.959964 * (60000 * 501 / 12) ** 0.5)
    assert shift.interval == pytest.approx((differences[rank - 1], differences[-rank]))


@given(seeds, st.integers(4, 20))
def test_the_interval_leaves_out_zero_exactly_when_the_test_is_significant(seed, count):
    p, (low, high) = mann_whitney(draw(seed, count, 1), draw(seed + 1, count))
    assert (p <= 0.05) == (low > 0 or high < 0)


@given(seeds, st.integers(2, 60))
def test_paired_tests(seed, count):
    differences = draw(seed, count, 0.5)
    expected, shift = stats.ttest_1samp(differences, 0), t_test(differences)
    assert shift.p == pytest.approx(expected.pvalue, abs=1e-12)
    assert shift.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert sign_test(differences).p == pytest.approx(stats.binomtest(sum(d > 0 for d in differences), count).pvalue)


@given(seeds, st.integers(3, 20), st.integers(3, 20))
def test_the_test_of_means_is_welchs_with_the_fewer_degrees_of_freedom(seed, n, m):
    new, old = draw(seed, n, 1), draw(seed + 1, m)
    t = stats.ttest_ind(new, old, equal_var=False).statistic
    assert welch_test(new, old).p == pytest.approx(2 * stats.t.sf(abs(t), min(n, m) - 1), abs=1e-12)


def test_identical_values_are_no_evidence():
    assert mann_whitney([1] * 10, [1] * 10).p == t_test([0.0] * 5).p == sign_test([0.0] * 9).p == 1


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])


@pytest.mark.parametrize("cases", [1, 5, 26, 600, 100_000])
def test_the_processes_needed_survive_the_correction_with_a_swapped_pair(cases):
    count = processes_needed(cases)
    old, new = list(range(count)), [count - 1.5, *range(count + 1, 2 * count)]
    assert mann_whitney(new, old).p * cases < 0.05
