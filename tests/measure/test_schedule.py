"""The schedule and the native supervisor, exactly, on scripted workers."""

import itertools
import random
from collections import Counter

import pytest

from ortbench_native import compare, run
from ortbench_native.core.case import Case, Plan, Settings, Workload
from ortbench_native.measure.paired import Paired
from ortbench_native.measure.scheduler import Scheduler
from ortbench_native.results.events import Collector
from ortbench_native.stats.verdicts import rounds_for_time
from ortbench_native.studies.options import cases_of, parse_options
from ortbench_native.targets.local import LocalTarget
from scripted import Crash
from support import codes
from tiny_models import floats, put_tensor

MS = 1_000_000


@pytest.fixture
def pair(chain):
    return str(chain(1)), str(chain(1))


def test_a_lone_case_shares_its_time_among_fresh_processes(scripted, dense):
    machine = scripted(lambda _: MS)
    (result,) = run(dense, duration=0.36, processes=3, warmup=0).results
    assert [block.runs for block in machine.blocks] == [50, 50, 20] * 3
    assert len({block.number for block in machine.blocks}) == 3
    assert (result.timed_ns, result.latency_ns.p50, machine.alive) == (360 * MS, MS, [])
    assert result.metrics["cpu_ns"].value == MS


def test_sides_alternate_and_only_one_is_awake(scripted, pair):
    machine = scripted(lambda _: MS)
    report = compare(*pair, duration=0.4, processes=4, warmup=0)
    rounds = [list(g) for _, g in itertools.groupby(machine.blocks, lambda b: (b.number + 1) // 2)]
    assert len(rounds) == report.comparisons[0].pairs == 4
    for blocks in rounds:
        assert all(one.model != other.model for one, other in itertools.pairwise(blocks))
    assert {(block.awake, block.lead_in) for block in machine.blocks} == {(1, 1)}
    assert (report.comparisons[0].ratio, report.comparisons[0].verdict) == (1, "same")


def test_counted_runs_are_exact_on_every_side(scripted, pair):
    machine = scripted(lambda process: MS if process.model == pair[0] else 3 * MS)
    report = compare(*pair, runs=100, processes=6, warmup=0)
    runs = Counter()
    for block in machine.blocks:
        runs[block.model] += block.runs
    assert runs == dict.fromkeys(pair, 100)
    assert report.comparisons[0].ratio == pytest.approx(3)


@pytest.mark.parametrize(
    ("fault", "word"), [(Crash, "crashed (SIGSEGV)"), (ValueError("odd"), "a run failed after")]
)
def test_a_side_that_fails_in_a_round_is_a_row(scripted, pair, chain, fault, word):
    third = str(chain(1))

    def sample_ns(process):
        if process.model == pair[1] and process.runs == 30:
            raise fault
        return MS

    machine = scripted(sample_ns)
    report = compare(*pair, third, duration=0.6, processes=6, warmup=0)
    assert [result.status for result in report.results] == ["ok", "failed", "ok"]
    assert word in report.results[1].error
    assert 0 < report.results[1].runs <= 30
    assert [(each.candidate, each.pairs) for each in report.comparisons] == [
        (report.results[2].id, 6)
    ]
    assert machine.alive == []


def test_an_interrupt_keeps_every_finished_block(scripted, dense):
    def sample_ns(process):
        if process.runs == 120:
            raise KeyboardInterrupt
        return MS

    scripted(sample_ns)
    with pytest.raises(KeyboardInterrupt) as stop:
        run(dense, duration=10, processes=1, warmup=0)
    (result,) = stop.value.report.results
    assert (result.runs, result.stop_reason) == (100, "interrupted")


def test_a_later_process_is_warm_once_it_is_as_fast_as_the_last(scripted, dense):
    scripted(lambda process: 4 * MS * max(1, 4 - process.runs))
    (result,) = run(dense, runs=60, processes=2).results
    assert [process.warmup_runs for process in result.processes] == [8, 4]


def test_a_side_that_is_slow_in_most_runs_is_judged_by_its_median(scripted, pair):
    """Its fastest runs are as fast as the baseline's, so those alone would not show it."""
    scripted(lambda each: 1e5 * (1.5 if each.model == pair[1] and each.runs % 3 else 1))
    (comparison,) = compare(*pair, duration=0.3, processes=8).comparisons
    assert (comparison.ratio, comparison.verdict) == (pytest.approx(1.5), "slower")


def test_a_small_slowdown_of_the_median_alone_is_found(scripted, pair):
    """The fastest third of its runs are no slower, and the processes differ among themselves."""
    noise = random.Random(0)
    spread = [noise.gauss(0, 0.01) for _ in range(100)]

    def sample_ns(each):
        usual = 1 + 0.05 + spread[each.number]
        return 1e5 * (usual * (1.015 if each.model == pair[1] else 1) if each.runs % 3 else 1)

    scripted(sample_ns)
    (comparison,) = compare(*pair, duration=0.3, processes=12).comparisons
    assert comparison.ratio == pytest.approx(1.015, abs=0.008)
    assert comparison.verdict != "same"


@pytest.mark.parametrize(
    ("start_ms", "is_threaded", "rounds"),
    [(11, False, 32), (30, False, 13), (30, True, 17), (400, True, 7), (5000, False, 6)],
)
def test_rounds_follow_what_a_process_costs(start_ms, is_threaded, rounds):
    assert rounds_for_time(3000 * MS, start_ms * MS, is_threaded) == rounds


def test_any_metric_can_be_compared(scripted, pair):
    def sample_ns(process):
        machine.cpu_share = 2 if process.model == pair[1] else 1
        return MS

    machine = scripted(sample_ns)
    scheduler, method = Scheduler(LocalTarget()), Paired(metric="cpu_ns")
    cases = [Case(Workload(model=model), Settings(), Plan(runs=60)) for model in pair]
    (comparison,) = scheduler.run(scheduler.group(cases, method), method).comparisons
    assert (comparison.metric, comparison.ratio) == ("cpu_ns", pytest.approx(2))


def test_a_model_replaced_between_cases_gets_its_new_hash(scripted, dense, model):
    other = model("g (float[batch, 4] x) => (float[batch, 4] y) { y = Neg(x) }")
    hashes = [run(path, runs=1).results[0].model_sha256 for path in (dense, other)]

    def sample_ns(_):
        dense.write_bytes(other.read_bytes())
        return MS

    scripted(sample_ns)
    report = run(dense, threads=[1, 2], runs=1)
    assert [result.model_sha256 for result in report.results] == hashes
    assert codes(report) == {"model_replaced"}


def test_a_model_replaced_between_processes_fails_its_row(scripted, dense, model):
    other = model("g (float[batch, 4] x) => (float[batch, 4] y) { y = Neg(x) }")

    def sample_ns(_):
        dense.write_bytes(other.read_bytes())
        return MS

    scripted(sample_ns)
    (result,) = run(dense, runs=4, processes=2).results
    assert (result.status, result.model_sha256, result.runs) == ("failed", None, 2)
    assert "replaced" in result.error


def test_a_model_that_is_only_touched_is_not_replaced(scripted, dense):
    scripted(lambda _: dense.touch() or MS)
    assert run(dense, runs=4, processes=2).results[0].status == "ok"


def test_replaced_data_is_read_again(scripted, dense):
    path = dense.parent / "test_data_set_0/input_0.pb"
    put_tensor(path, floats(2, 4))
    scripted(lambda _: put_tensor(path, floats(5, 4)) or MS)
    assert [result.batch for result in run(dense, threads=[1, 2], runs=1).results] == [2, 5]


def test_one_process_serves_a_rounds_growing_shapes(dense, scripted):
    machine, collector = scripted(lambda process: 1e6 * process.shape[0]), Collector(None)
    scheduler = Scheduler(LocalTarget(), collector)
    cases = cases_of(parse_options({"batch": [1, 4, 2], "runs": 6, "processes": 3}), [str(dense)])
    method = Paired(program_of=scheduler.resolver.program)
    method.shares_processes = True
    scheduler.run_groups([[case, case] for case in cases], method)
    rows = [row for part in collector.parts for row in part.results]
    assert [(row.latency_ns.p50, row.runs, len(row.processes)) for row in rows[::2]] == [
        (batch * 10**6, 6, 3) for batch in (1, 4, 2)
    ]
    # The first two shapes share their processes. A smaller shape would inherit their peak memory.
    assert (len({block.number for block in machine.blocks}), machine.alive) == (2 * 3 * 2, [])


@pytest.mark.parametrize(
    ("times", "lead_ins"), [((90, 110), (1, 1)), ((40, 300), (1, 0)), ((110, 120), (0, 0))]
)
def test_only_a_far_slower_side_goes_without_a_lead_in(scripted, pair, times, lead_ins):
    machine = scripted(lambda process: MS * times[pair.index(process.model)])
    compare(*pair, runs=18, processes=3)
    assert tuple(max(b.lead_in for b in machine.blocks if b.model == m) for m in pair) == lead_ins
