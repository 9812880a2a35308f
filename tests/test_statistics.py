import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pixelq.studies.statistics import Estimate, interquartile_mean
from pixelq.viewing.study_charts import band

samples = st.lists(st.integers(-1000, 1000), min_size=2, max_size=30).map(np.array)


@given(samples)
def test_the_interquartile_mean_drops_a_quarter_at_each_end(values):
    cut = len(values) // 4
    middle = sorted(values)[cut : len(values) - cut]
    assert interquartile_mean(values) == pytest.approx(sum(middle) / len(middle))


@given(samples, samples)
def test_a_difference_mirrors_and_ignores_the_order_of_seeds(first, second):
    forward = Estimate.of(first) - Estimate.of(second)
    backward = Estimate.of(second[::-1]) - Estimate.of(first)
    assert forward.interval == pytest.approx([-end for end in reversed(backward.interval)])
    assert (Estimate.of(first) - Estimate.of(first)).verdict == "no clear difference"


def test_where_nothing_is_trimmed_the_interval_is_welchs():
    first, second = np.array([1.0, 4, 6]), np.array([20.0, 21, 29])
    welch = stats.ttest_ind(second, first, equal_var=False).confidence_interval()
    assert (Estimate.of(second) - Estimate.of(first)).interval == pytest.approx(welch, rel=0.05)


@pytest.mark.parametrize("seeds", [2, 5, 12])
@pytest.mark.parametrize("shape", ["normal", "exponential"])
def test_equal_arms_are_told_apart_at_most_about_one_time_in_twenty(seeds, shape):
    draws = getattr(np.random.default_rng(0), shape)(size=(400, 2, seeds))
    verdicts = [(Estimate.of(one) - Estimate.of(other)).verdict for one, other in draws]
    assert verdicts.count("no clear difference") >= 0.93 * len(draws)


def test_a_real_difference_is_found():
    draws = np.random.default_rng(0).normal(size=(100, 2, 5))
    verdicts = [(Estimate.of(one + 4) - Estimate.of(other)).verdict for one, other in draws]
    assert verdicts.count("better") >= 90


def test_the_edge_cases_of_an_estimate():
    one, same = Estimate.of(np.array([3.0])), Estimate.of(np.array([0.1] * 5))
    assert (one.text(), (one - same).verdict) == ("3", "too few seeds")
    assert (same - same).text("+") == "+0 (+0 to +0)"
    assert (same - Estimate.of(np.array([0.2] * 5))).verdict == "worse"


@pytest.mark.parametrize("size", [1e-12, 1e-6, 1, 1e9])
def test_a_verdict_does_not_depend_on_the_size_of_the_returns(size):
    low, high = (Estimate.of(size * np.array([1, 1.1, 1.2]) * gain) for gain in (1, 2))
    assert ((high - low).verdict, (low - high).verdict) == ("better", "worse")
    one, rounded = (Estimate.of(np.full(3, value)) for value in (size, np.nextafter(size, 2e9)))
    assert (rounded - one).verdict == "no clear difference"
    assert (rounded - one).text("+") == "+0 (+0 to +0)"


@pytest.mark.parametrize(
    ("value", "text"),
    [(1.5e-6, "1.5e-06"), (-0.0123456, "-0.01235"), (999.99, "1,000"), (1e9 + 1, "1,000,000,001")],
)
def test_an_estimate_of_any_size_can_be_read(value, text):
    assert Estimate.of(np.array([value])).text() == text


def test_a_band_starts_where_every_seed_has_a_value():
    middle, low, high = band(np.array([[np.nan, 1, 5], [0, 3, 5]]))
    np.testing.assert_array_equal(middle, [np.nan, 2, 5])
    assert low[1] < 1 < 3 < high[1]
    assert low[2] == high[2] == 5
