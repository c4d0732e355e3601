import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ortbench_native.core.text import duration, natural_key
from ortbench_native.results.records import PERCENTILES
from ortbench_native.stats import ratios, stopping, verdicts
from ortbench_native.stats.distribution import Distribution, bin_width, unsupported_percentiles
from ortbench_native.stats.intervals import Estimate, mean_interval, t_critical, trimmed_mean


def distribution_of(samples, pieces):
    distribution = Distribution()
    for piece in np.array_split(samples, min(pieces, len(samples))):
        distribution.add(piece)
    return distribution


@given(st.lists(st.integers(1, 10**11), min_size=2, max_size=300), st.integers(1, 9))
def test_few_samples_give_exact_figures(values, pieces):
    samples = np.array(values)
    latency = distribution_of(samples, pieces).latency()
    assert (latency.min, latency.max) == (min(values), max(values))
    assert latency.mean == pytest.approx(samples.mean())
    assert latency.stddev == pytest.approx(samples.std(ddof=1), abs=1e-3)
    for name, share in PERCENTILES.items():
        assert (
            getattr(latency, name) == sorted(values)[math.ceil(round(share * len(values), 6)) - 1]
        )


@pytest.mark.parametrize("typical_ns", [2e3, 5e6])
def test_many_samples_stay_small_and_close(typical_ns):
    samples = (typical_ns * np.random.default_rng(0).lognormal(0, 0.7, 3_000_000)).astype(np.int64)
    distribution = distribution_of(samples, 100)
    for share in PERCENTILES.values():
        assert distribution.percentile(share) == pytest.approx(
            np.quantile(samples, share), rel=3e-4
        )
    assert len(distribution.buckets(10**9)) < 50_000
    assert len(distribution.histogram()) <= 256
    assert sum(count for _, count in distribution.histogram()) == len(samples)


def test_a_bin_holds_whole_ticks_of_a_coarse_clock():
    coarse, fine = [(ns, 50) for ns in range(1000, 2500, 100)], [(1003, 1), (1700, 1), (2399, 1)]
    assert bin_width([coarse], 1000, 2400, bins=40) == 100
    assert bin_width([coarse], 1000, 2400, bins=10) == 200
    assert bin_width([fine], 1000, 2399, bins=40) == 35
    assert bin_width([fine, coarse], 1000, 2400, bins=40) == 100


def test_a_percentile_needs_ten_runs_beyond_it():
    assert unsupported_percentiles(19) == tuple(PERCENTILES)
    assert unsupported_percentiles(100) == ("p95", "p99", "p999")
    assert unsupported_percentiles(10_000) == ()


@given(st.floats(1e-5, 0.5), st.integers(1, 300))
def test_t_matches_scipy(alpha, freedom):
    assert t_critical(alpha, freedom) == pytest.approx(stats.t.isf(alpha / 2, freedom), rel=1e-6)


def test_warm_up_ends_when_runs_stop_getting_faster():
    series = [900, 500, 300, 200, 150, 120, 100, 100, 101, 100, 99, 100]
    assert next(n for n in range(len(series) + 1) if stopping.is_steady(series[:n])) == 11
    assert stopping.is_still_speeding_up([900, 500])
    assert not stopping.is_still_speeding_up([500, 495])


def test_precision_needs_several_processes_that_agree():
    assert not stopping.is_precise([1000] * 4)
    assert stopping.is_precise([1000, 1002, 999, 1001, 1000])
    assert not stopping.is_precise([1000, 1100, 950, 1050, 1000])


def judged(estimate, pairs=20, alpha=0.05):
    return verdicts.judge(
        "a", "b", estimate, pairs=pairs, alpha=alpha, margin=0.01, method="blocks"
    )


@pytest.mark.parametrize(
    ("centre", "error", "verdict"),
    [
        (0.02, 0.002, "slower"),
        (-0.004, 0.001, "faster"),
        (0.001, 0.002, "same"),
        (0.01, 0.02, "inconclusive"),
    ],
)
def test_verdicts(centre, error, verdict):
    comparison = judged(Estimate(centre, error, 19))
    assert comparison.verdict == verdict
    assert (comparison.more_time_factor is not None) == (verdict == "inconclusive")


def test_the_suggested_time_settles_an_inconclusive_verdict():
    factor = judged(Estimate(0.001, 0.02, 19)).more_time_factor
    assert judged(Estimate(0.001, 0.02 / math.sqrt(1.01 * factor), 19)).verdict == "same"


def test_two_pairs_give_no_interval():
    comparison = judged(trimmed_mean([0.5, 0.5]), pairs=2)
    assert (comparison.interval, comparison.verdict) == (None, "inconclusive")


def test_the_gate_needs_the_whole_interval_beyond_it():
    assert verdicts.is_regression(judged(Estimate(0.05, 0.005, 19)), 0.02)
    assert not verdicts.is_regression(judged(Estimate(0.03, 0.008, 19)), 0.02)


@pytest.mark.parametrize(
    ("rounds", "sides", "tail"), [(40, 1, 100), (16, 1, 2), (40, 3, 3), (6, 1, 100)]
)
def test_early_looks_and_many_sides_keep_false_alarms_at_five_percent(rounds, sides, tail):
    noise = np.random.default_rng(1).standard_t(tail, (1000, sides, rounds)) * 0.01
    looks = dict.fromkeys(verdicts.early_looks(rounds), verdicts.EARLY_ALPHA)
    looks[rounds] = verdicts.LAST_ALPHA
    alarms = sum(
        any(
            judged(trimmed_mean(side[:n]), n, alpha / sides).verdict in ("faster", "slower")
            for side in trial
            for n, alpha in looks.items()
        )
        for trial in noise.tolist()
    )
    assert 10 <= alarms <= 50


def test_unpaired_estimate_is_yuen_s():
    one, other = np.random.default_rng(0).lognormal(0, 0.05, (2, 15))
    estimate = ratios.difference(
        trimmed_mean(np.log(one).tolist()), trimmed_mean(np.log(other).tolist())
    )
    expected = stats.ttest_ind(np.log(other), np.log(one), equal_var=False, trim=0.2)
    assert estimate.centre / estimate.standard_error == pytest.approx(expected.statistic)


def test_durations_change_unit_without_losing_digits():
    texts = [duration(ns) for ns in (31, 999.6, 1834, 99_960, 2.5e9)]
    assert texts == ["31 ns", "1.00 µs", "1.83 µs", "100 µs", "2.50 s"]


def test_natural_order():
    assert sorted(["m10", "M3", "m2"], key=natural_key) == ["m2", "M3", "m10"]


def test_a_means_interval_is_students():
    values = [10.0, 11.0, 12.5, 10.5]
    right = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
    assert mean_interval(values) == pytest.approx(right)


@pytest.mark.parametrize(
    ("centre", "verdict"), [(0, "same"), (0.006, "inconclusive"), (-0.006, "inconclusive")]
)
def test_same_needs_both_ends_within_the_margin(centre, verdict):
    estimate = Estimate(centre, 0.008 / t_critical(0.05, 9), 9)
    found = verdicts.judge("a", "b", estimate, pairs=10, alpha=0.05, margin=0.01, method="blocks")
    assert found.verdict == verdict
