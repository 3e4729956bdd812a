"""The intervals and p-values, against simulations and against textbook tests."""

import runpy

import numpy as np
import pytest
from scipy import stats

from agrizoo.comparison.intervals import Bootstrap, Ratios


def means(values):
    """Return the bootstrap of a mean, from runs x images values."""
    values = np.atleast_2d(values).astype(float)[..., None]
    return Bootstrap(Ratios(values, np.ones_like(values)), limits=(-100, 100))


@pytest.mark.parametrize("case", [("accuracy", 0.8, 60, 1), ("mean IoU", 0.6, 30, 3)])
def test_about_95_intervals_in_100_hold_the_true_value(case, root):
    script = runpy.run_path(str(root / "benchmarks/intervals.py"))
    score, difference, false_alarms = script["coverage"](script["Case"](*case), 250)
    assert 0.92 <= score <= 0.98 and 0.92 <= difference <= 0.98 and false_alarms <= 0.08


def test_a_paired_difference_agrees_with_the_paired_t_test():
    rng = np.random.default_rng(0)
    first = rng.normal(30, 5, 40)
    second = first + rng.normal(0.3, 1, 40)
    expected, found = stats.ttest_rel(second, first), means(second).minus(means(first))
    assert found.interval == pytest.approx(expected.confidence_interval(), abs=0.03)
    assert np.log(found.p_value) == pytest.approx(np.log(expected.pvalue), rel=0.15)


def test_where_only_the_seeds_differ_it_is_welchs_test():
    first, second = [30.0, 31.0, 33.0], [34.0, 34.5, 36.0]
    expected = stats.ttest_ind(second, first, equal_var=False)
    found = means(np.outer(second, np.ones(20))).minus(means(np.outer(first, np.ones(20))))
    assert found.interval == pytest.approx(expected.confidence_interval())
    assert found.p_value == pytest.approx(expected.pvalue)


def test_little_evidence_never_looks_certain():
    right, wrong = means(np.ones(4)), means(np.zeros(4))
    assert right.score(is_proportion=True).interval == pytest.approx(
        stats.binomtest(4, 4).proportion_ci(0.95, "wilson")
    )
    assert right.minus(wrong).p_value == stats.binomtest(4, 4).pvalue
    assert right.minus(right) == (0, (0, 0), 1)
    assert means([5]).score().interval == (-100, 100)
