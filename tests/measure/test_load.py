"""Several streams, and arrivals at a rate."""

import pytest

from ortbench_native.core.case import Settings
from tiny_models import floats, ints

EVERYTHING = Settings(
    threads=3, inter_threads=2, execution_mode="parallel", optimization="basic", arena=False,
    memory_pattern=False, spinning=False, config={"a": 'quote " and \\'}, streams=2,
)  # fmt: skip


def test_streams_share_the_runs(dense, run_one):
    result = run_one(dense, streams=3, runs=1000)
    assert (result.runs, result.load) == (1000, None)


@pytest.mark.parametrize("options", [{"streams": 3}, {"rate": 20000}])
def test_a_late_failure_in_a_stream_fails_the_row(model, run_one, options):
    graph = """g (float[1] x) => (float[1] y) {
        u = RandomUniformLike <low = 0.0, high = 1.002, seed = 1.0> (x)  i = Cast <to = 7> (u)
        j = Mul(i, far)  y = Gather(t, j) }"""
    result = run_one(model(graph, t=floats(2), far=ints(9)), runs=20_000, warmup=0, **options)
    assert result.status == "failed"
    assert "out of data bounds" in result.error


def test_a_rate_is_kept(dense, run_one):
    result = run_one(dense, rate=1000, duration=1)
    assert result.throughput_per_s == pytest.approx(1000, rel=0.2)
    assert not result.load.overloaded


def test_overload_is_reported_as_overload(chain, cli):
    ran = cli("run", chain(200), "--rate", 100_000, "--duration", 0.1, "--threads", 1)
    assert "OVERLOADED" in ran.out
    assert "lower --rate" in ran.err
