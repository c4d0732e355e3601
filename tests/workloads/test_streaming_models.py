"""A streaming model gets its state back in each run."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from ortbench_native.core.case import Case, Plan, Settings, Workload
from ortbench_native.core.tensors import to_array
from ortbench_native.measure.output_check import OutputCheck
from ortbench_native.measure.resolve import Resolver
from ortbench_native.measure.side import Side
from ortbench_native.targets.local import LocalTarget
from support import QUICK, need
from tiny_models import floats, ints


def counter(state="state", output="new_state"):
    """It fails in its 40th run in a row, which shows that the state arrives."""
    return f"""g (float[n, 4] x, int64[1] {state}) => (float[n, 4] y, int64[1] {output}) {{
        {output} = Add({state}, one)
        row = Gather(table, {output})
        y = Add(x, row)
    }}"""


COUNTER_WEIGHTS = {"one": ints([1]), "table": floats(40, 4)}
BRIEF = {"warmup": 0, "processes": 1}


@pytest.mark.parametrize("engine", ["native", "python", "python-binding"])
def test_the_state_is_carried_from_run_to_run(run_one, model, engine):
    path = model(counter(), **COUNTER_WEIGHTS)
    result = run_one(path, runs=30, engine=engine, **BRIEF)
    assert (result.error, result.feedback) == (None, {"new_state": "state"})
    assert "out of data bounds" in run_one(path, runs=50, engine=engine, **BRIEF).error
    assert run_one(path, runs=50, engine=engine, no_feedback=True, **BRIEF).error is None


@pytest.mark.parametrize(
    ("state", "output"),
    [("h", "hn"), ("r1i", "r1o"), ("cached_key_0", "new_cached_key_0"), ("cache", "cache_next")],
)
def test_states_are_found_by_their_names(run_one, model, state, output):
    assert run_one(model(counter(state, output), **COUNTER_WEIGHTS), **BRIEF).feedback == {
        output: state
    }


def test_other_pairs_need_the_flag(cli, run_one, model):
    path = model(counter("image_in", "image_out"), **COUNTER_WEIGHTS)
    assert run_one(path, **BRIEF).feedback == {}
    assert run_one(path, feedback={"image_out": "image_in"}, runs=50, **BRIEF).error
    cli("run", path, "--feedback", "y=image_in").assert_refused(2, "matching pair")
    cli("run", path, "--feedback", "image_ou=image_in").assert_refused(2, "did you mean")


def test_a_state_that_starts_small_is_timed_at_its_full_size(run_one, model):
    graph = """g (float[b, 3, 8, 8] src, float[b, c, h, w] r1i)
        => (float[b, 3, 8, 8] pha, float[b, c, h, w] r1o) {
        pha = Add(src, r1i)
        r1o = Tanh(pha)
    }"""
    result = run_one(model(graph))
    assert (result.feedback, result.inputs[1].shape) == ({"r1o": "r1i"}, (1, 3, 8, 8))


def test_a_resident_state_is_fed_back(run_one, model, webgpu):
    graph = """g (float[1, 4] x, float[1, 4] state) => (float[1, 4] y, float[1, 4] new_state) {
        new_state = Add(x, state)
        y = Tanh(new_state)
    }"""
    result = run_one(model(graph), provider="webgpu", tensors="resident", runs=10)
    assert (result.error, result.feedback) == (None, {"new_state": "state"})


@pytest.fixture(scope="session")
def silero(tmp_path_factory):
    folder = tmp_path_factory.mktemp("silero")
    install = "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, "silero-vad>=6"
    need(not subprocess.run([sys.executable, *install]).returncode, "silero-vad is out of reach")
    return folder / "silero_vad/data/silero_vad.onnx"


@pytest.mark.network
def test_silero_matches_a_python_loop(silero):
    workload = Workload(model=str(silero), shapes={"input": (1, 576)})
    case, resolver = Case(workload, Settings(threads=1), Plan(warmup=0)), Resolver(LocalTarget())
    side, program = Side(case, resolver), resolver.program(case)
    feeds = {feed.name: to_array(feed.tensors[0]) for feed in program.sets[0]}
    assert (feeds["state"].shape, feeds["state"].any(), feeds["sr"]) == ((2, 1, 128), False, 16000)
    try:
        side.prepare(OutputCheck(case, program))
        side.start_process()
        side.worker.run_block(25, 10**10)
        ours = [to_array(each.tensor) for each in side.worker.probe(contents=True).outputs]
    finally:
        side.close()
    session, states = onnxruntime.InferenceSession(silero), []
    for _ in range(26):
        theirs = session.run(None, feeds)
        feeds["state"] = theirs[1]
        states.append(theirs[1])
    assert np.abs(states[-1] - states[-2]).max() > 1e-3  # so a run too few would show
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


@pytest.mark.network
def test_a_chunk_gives_the_real_time_factor_and_the_streams(cli, run_one, silero):
    result = run_one(silero, chunk=0.032, batch=2, runs=200)
    value = {name: each.value for name, each in result.metrics.items()}
    assert value["real_time_factor"] == pytest.approx(result.latency_ns.mean / 32e6, rel=0.01)
    assert value["streams_per_core"] == pytest.approx(2 * 32e6 / value["cpu_ns"])
    assert "Worst chunk" in cli("run", silero, "--chunk", "32ms", *QUICK).out
