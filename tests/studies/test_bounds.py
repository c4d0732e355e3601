"""Bounds on latency, the search for the highest rate, and tuning under load."""

import json
import random

import pytest

from ortbench_native.measure.meters import BusyMeter
from ortbench_native.stats.rate_search import TRIALS, find_limit
from support import tune


@pytest.mark.parametrize(
    ("flags", "status", "start"),
    [
        (["--bound", "p99=2ms"], 0, "keeps p99 ≤ 2.00 ms in runs back to back: p99 is 1.00 ms"),
        (["--bound", "p50=0.9ms"], 3, "MISSES p50 ≤ 900 µs"),
        (["--bound", "p99=2ms", "--rate", 700], 3, "MISSES p99 ≤ 2.00 ms at 700 arrivals"),
        (["--bound", "p99=900s", "--rate", 1100], 3, "MISSES p99 ≤ 900 s at 1100 arrivals"),
    ],
)
def test_the_verdict_comes_first_and_sets_the_status(cli, dense, scripted, flags, status, start):
    scripted(lambda process: 1e6)
    ran = cli("run", dense, "--duration", 2, *flags)
    assert (ran.status, ran.out.startswith(f"{dense} {start}")) == (status, True), ran.out


def test_one_case_of_a_sweep_that_misses_trips_it(cli, dense, scripted):
    scripted(lambda process: 1e6 * process.shape[0])
    ran = cli("run", dense, "--batch", "1,4", "--bound", "p90=2ms", "--runs", 200, "--json", "-")
    assert (ran.status, [row["keeps_bound"] for row in ran.report["results"]]) == (3, [True, False])


def test_too_few_runs_do_not_show_that_a_bound_is_kept(cli, dense, scripted):
    scripted(lambda process: 1e6)
    ran = cli("run", dense, "--bound", "p90=2ms", "--runs", 20, "--json", "-")
    assert (ran.status, ran.report["results"][0]["keeps_bound"]) == (1, None)
    assert "NOT SHOWN to keep p90" in ran.err


def test_the_highest_rate_is_kept_and_a_quarter_more_is_not(cli, dense, scripted, tmp_path):
    scripted(lambda process: 1e6)
    bound, saving = ("--bound", "p99=5ms"), ("--json", tmp_path / "r.json", "--resume")
    ran = cli("run", dense, *bound, "--rate", "max", *saving)
    (row,) = json.loads((tmp_path / "r.json").read_bytes())["results"]
    found = row["metrics"]["max_rate_per_s"]
    # Queueing theory puts the limit of this queue at 570 arrivals per second.
    assert 470 < found["value"] == row["settings"]["rate"] < 570 < found["interval"][1] < 700
    assert (ran.status, f"up to {found['value']:g} arrivals" in ran.out) == (0, True)
    again = (
        cli("run", dense, *bound, "--rate", found["value"] * k, "--seed", 9) for k in (1, 1.25)
    )
    assert [each.status for each in again] == [0, 3]
    assert "1 case already done" in cli("run", dense, *bound, "--rate", "max", *saving).err


def test_saved_rates_are_gated_the_right_way_up(cli, dense, scripted, tmp_path):
    for name, ns in (("fast", 1e6), ("slow", 2e6)):
        scripted(lambda process, ns=ns: ns)
        cli(
            "run", dense, "--bound", "p99=8ms", "--rate", "max", "--json", tmp_path / f"{name}.json"
        )
    files, gate = [tmp_path / "fast.json", tmp_path / "slow.json"], ("--fail-if-slower", "5%")
    assert [cli("compare", *each, *gate).status for each in (files, files[::-1])] == [3, 0]


def test_a_bound_that_no_rate_keeps(cli, dense, scripted):
    scripted(lambda process: 1e6)
    ran = cli("run", dense, "--bound", "p99=0.5ms", "--rate", "max", "--json", "-")
    assert (ran.status, "no rate that was tried" in ran.err) == (3, True)
    assert "max_rate_per_s" not in ran.report["results"][0]["metrics"]


@pytest.mark.parametrize("limit", [80, 300, 900])
def test_noisy_trials_still_put_the_answer_just_below_the_limit(limit):
    noise = random.Random(0)
    found = [
        find_limit(1000, lambda rate: rate < limit * noise.lognormvariate(0, 0.08)).safe
        for _ in range(200)
    ]
    assert sum(rate < limit < 1.25 * rate for rate in found) >= 190


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --rate max", "--bound"),
        ("run --rate max,5 --bound p99=1s", "other rates"),
        ("compare --rate max --threads 1,2", "only 'run'"),
        ("run --bound p42=1ms", "a percentile and a time"),
        ("tune --rate 5 --objective throughput", "fixes the throughput"),
    ],
)
def test_wrong_flags(cli, dense, words, cause):
    command, *flags = words.split()
    cli(command, dense, *flags).assert_refused(2, cause)


def test_tune_under_a_rate_adds_the_stream_that_it_needs(cli, dense, scripted, tmp_path):
    scripted(lambda process: 1e7)
    ran, report, winner = tune(cli, dense, tmp_path, "--rate", 150, "--bound", "p99=200ms")
    assert (ran.status, winner["settings"]["streams"]) == (0, 2)
    assert report["tuning"]["objective"] == "latency"


def test_tune_drops_a_change_that_another_made_useless(cli, dense, scripted, tmp_path):
    def latency(process):
        flushes = "session.set_denormal_as_zero" in process.config
        return 1e8 * (0.5 if flushes else 0.8 if process.opened.integer("threads") == 1 else 1)

    scripted(latency)
    ran, _, winner = tune(cli, dense, tmp_path)
    assert (winner["settings"]["denormals"], winner["settings"]["threads"]) == ("flush", 0)
    assert "Use denormals=flush: 2.00× faster" in ran.out


@pytest.mark.parametrize("cores", [0.0, 64.0])
def test_tune_doubts_its_advice_on_a_busy_machine(
    cli, dense, scripted, tmp_path, monkeypatch, cores
):
    scripted(lambda process: 1e8)
    monkeypatch.setattr(BusyMeter, "other_cores", cores)
    ran, *_ = tune(cli, dense, tmp_path)
    assert ("favours fewer threads" in ran.err) == bool(cores)


def test_a_rate_that_fails_in_fresh_processes_is_lowered_until_it_holds(cli, dense, scripted):
    # The search's trials get one process each, and then the machine is slower for good.
    scripted(lambda process: 1e6 if process.number <= TRIALS else 2e6)
    (row,) = cli("run", dense, "--bound", "p99=8ms", "--rate", "max", "--json", "-").report[
        "results"
    ]
    assert row["keeps_bound"]
    assert cli("run", dense, "--bound", "p99=8ms", "--rate", row["settings"]["rate"]).status == 0
