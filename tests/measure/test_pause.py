"""An idle gap before each sample."""

import os

import pytest

from ortbench_native import compare
from support import need


@pytest.mark.parametrize("engine", ["native", "python"])
def test_a_pause_takes_time_outside_the_samples(dense, run_one, engine):
    result = run_one(dense, engine=engine, pause=0.03, runs=5)
    assert result.timed_ns > 5 * 0.03e9 > 10 * result.latency_ns.p50
    assert result.metrics["pause_cpu_ns"].value < 0.01e9


def test_spinning_threads_burn_cpu_in_the_pauses(chain):
    need(len(os.sched_getaffinity(0)) > 1, "this needs two cores")
    options = {"threads": 2, "pause": 0.02, "runs": 18, "metric": "pause_cpu_ns"}
    report = compare(chain(4, 256), spinning=[True, False], **options)
    spinning, sleeping = (row.metrics["pause_cpu_ns"].value for row in report.results)
    assert spinning > 3 * sleeping and report.comparisons[0].ratio < 1 / 3


def test_a_pause_is_for_one_caller(cli, dense):
    cli("run", dense, "--pause", "10ms", "--rate", 5).assert_refused(2, "--pause")
    cli("compare", dense, dense, "--metric", "pause_cpu_ns").assert_refused(2, "--pause")
