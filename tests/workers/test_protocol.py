"""One conformance suite for every native worker, on the oldest and the newest runtime."""

import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ortbench_native import _core
from ortbench_native.core.case import Settings
from ortbench_native.core.dtypes import DTYPES
from ortbench_native.core.errors import BenchmarkError
from ortbench_native.core.tensors import Feed, Port, Tensor, from_array, to_array
from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from ortbench_native.engines.onnxruntime.sessions import open_session
from ortbench_native.workers.commands import RUNNER
from ortbench_native.workers.local_process import LocalProcess
from ortbench_native.workers.process import WorkerError
from ortbench_native.workers.protocol import FRAME_HEADER, MAGIC, Message, encode
from ortbench_native.workers.worker import Worker
from support import UNDER_TSAN, hard_case
from tiny_models import floats

SECOND = 10**9
RANDOM_X = Feed("x", (Tensor("float32", (2, 4), (-1, 1), 7),))


@pytest.fixture(params=["runner", "runner on 1.20", "runner with ASan and UBSan"])
def opened(request, sanitized):
    """Opens a model in a worker that must exit cleanly afterwards."""
    is_old = "1.20" in request.param
    runtime = find_runtime(request.getfixturevalue("oldest_runtime") if is_old else "installed")
    command = [RUNNER]
    if "ASan" in request.param:
        command = sanitized("address,undefined")("ortbench-runner")
    yield from opener(command, runtime)


@pytest.fixture
def opened_with_tsan(sanitized):
    command = [*UNDER_TSAN, *sanitized("thread")("ortbench-runner")]
    yield from opener(command, find_runtime("installed"))


def opener(command, runtime):
    worker = Worker(LocalProcess(command))
    yield lambda path: (worker, open_session(worker, path, runtime.library, Settings(threads=1)))
    child, log = worker.process._child, worker.process._log
    child.stdin.close()
    status = child.wait(60)
    log.seek(0)
    said = log.read().decode()
    worker.close()
    assert status == 0, said


def test_open_describes_the_model(opened, dense):
    _, session = opened(dense)
    assert session.inputs == (Port("x", "tensor", "float32", ("batch", 4)),)
    assert session.outputs == (Port("y", "tensor", "float32", ("batch", 3)),)
    assert session.load_ns > 0


def test_the_model_gets_the_bytes_that_python_sees(opened, dense):
    worker, _ = opened(dense)
    worker.bind([(RANDOM_X,)])
    (output,) = worker.probe(contents=True).outputs
    expected = to_array(RANDOM_X.tensors[0]) @ floats(4, 3)
    np.testing.assert_allclose(to_array(output.tensor), expected, atol=1e-6)


@pytest.mark.parametrize(
    "dtype",
    ["float16", "bfloat16", "double", "int8", "uint16", "int64", "uint64", "bool", "string"],
)
def test_each_type_passes_through_unchanged(opened, model, dtype):
    worker, _ = opened(model(f"g ({dtype}[5] x) => ({dtype}[5] y) {{ y = Identity(x) }}"))
    kind = DTYPES[dtype.replace("double", "float64")]
    tensor = Tensor(kind.name, (5,), kind.limits if kind.is_integral else (1, 9), 3)
    worker.bind([(Feed("x", (tensor,)),)])
    assert worker.probe(contents=True).outputs[0].tensor == from_array(to_array(tensor))


def test_blocks_end_at_either_limit(opened, dense):
    worker, _ = opened(dense)
    worker.bind([(RANDOM_X,)])
    worker.reuse_outputs(["y"])
    block = worker.run_block(17, 60 * SECOND)
    assert len(block.samples) == 17
    assert 0 < block.total_ns <= block.elapsed_ns
    assert len(worker.run_block(1000, 0).samples) == 1


def test_refill_changes_the_inputs_between_runs(opened, model):
    worker, _ = opened(model("g (float[2, 4] x) => (float[2, 4] y) { y = Neg(x) }"))
    for refill, seed in ((False, 7), (True, _core.derive_seed(7, 3))):
        worker.bind([(RANDOM_X,)], refill=refill)
        worker.run_block(3, 60 * SECOND)
        found = to_array(worker.probe(contents=True).outputs[0].tensor)
        np.testing.assert_array_equal(found, -to_array(replace(RANDOM_X.tensors[0], seed=seed)))


def test_sets_are_cycled(opened, model):
    graph = "g (int64[1] i) => (float[1] y) { y = Gather(w, i) }"
    worker, _ = opened(model(graph, w=floats(3)))
    worker.bind([(Feed("i", (from_array(np.array([index])),)),) for index in (0, 1, 9)])
    assert len(worker.run_block(2, 60 * SECOND).samples) == 2
    with pytest.raises(WorkerError, match="out of data bounds"):
        worker.run_block(1, 0, lead_in=1, first_set=1)


def test_sequences_go_in_and_maps_come_out(opened, tmp_path):
    worker, _ = opened(hard_case("sequence_input", tmp_path / "in"))
    worker.bind([(Feed("parts", RANDOM_X.tensors * 3, sequence=True),)], refill=True)
    worker.run_block(2, 60 * SECOND)
    assert worker.probe().outputs[0].tensor.shape == (6, 4)
    opened(hard_case("zipmap_output", tmp_path / "out"))
    worker.bind([(Feed("x", (from_array(floats(2, 3)),)),)])
    (maps,) = worker.probe(contents=True).outputs
    assert [to_array(item.items[0].tensor).tolist() for item in maps.items] == [[10, 20, 30]] * 2


def changing_shapes_under_load(opened, folder):
    worker, _ = opened(hard_case("output_shape_changes_each_run", folder))
    worker.bind([(Feed("x", (Tensor("float32", (512,), (0, 1)),)),)], streams=4, refill=True)
    assert len(worker.run_block(400, 60 * SECOND).samples) == 400
    paced = worker.run_block(50, 60 * SECOND, rate=2000)
    assert len(paced.samples) + paced.unserved == 50
    assert paced.total_ns >= paced.service_ns
    worker.reuse_outputs(["y"])  # wrong for this model, so some stream's run must fail
    with pytest.raises(WorkerError):
        worker.run_block(400, 60 * SECOND)


def test_streams_have_buffers_of_their_own(opened, tmp_path):
    changing_shapes_under_load(opened, tmp_path)


def test_streams_are_free_of_races(opened_with_tsan, tmp_path):
    changing_shapes_under_load(opened_with_tsan, tmp_path)


@pytest.mark.parametrize(
    "tensor",
    [
        Tensor("float32", (2, 4), contents=b"short"),
        Tensor("float32", (-2, 4), (0, 1)),
        Tensor("float32", (1 << 62, 4), (0, 1)),
        Tensor("float32", (2, 4), (1, 0)),
        Tensor("float32", (2, 4), (0, float("inf"))),
        Tensor("string", (2,), contents=(b"one",)),
    ],
)
def test_a_bad_tensor_is_refused_and_the_worker_goes_on(opened, dense, tensor):
    worker, _ = opened(dense)
    with pytest.raises(WorkerError, match="cannot make input 'x'"):
        worker.bind([(Feed("x", (tensor,)),)])
    with pytest.raises(WorkerError, match="no inputs are bound"):
        worker.run_block(1, 0)
    worker.bind([(RANDOM_X,)])
    assert worker.probe().ns > 0


def test_a_failed_open_leaves_no_stale_model(opened, dense, tmp_path):
    worker, _ = opened(dense)
    with pytest.raises(BenchmarkError, match="cannot load the model"):
        opened(tmp_path / "absent.onnx")
    with pytest.raises(WorkerError, match="no model is open"):
        worker.bind([(RANDOM_X,)])


OPERATIONS = st.sampled_from(
    ["providers", "compile", "open", "bind", "probe", "reuse", "block", "end_profile", "other"]
)


@given(st.lists(st.tuples(OPERATIONS, st.binary(max_size=40)), min_size=5, max_size=20))
def test_malformed_requests_get_errors(sanitized, requests):
    bodies = [encode({"op": op}) + noise for op, noise in requests]
    frames = b"".join(FRAME_HEADER.pack(MAGIC, len(body)) + body for body in bodies)
    command = sanitized("address,undefined")("ortbench-runner")
    done = subprocess.run(command, input=frames + b"this is no frame", capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    replies, rest = [], done.stdout
    while rest:
        end = FRAME_HEADER.size + FRAME_HEADER.unpack_from(rest)[1]
        replies.append(Message(rest[FRAME_HEADER.size : end]))
        rest = rest[end:]
    assert ["error" in reply for reply in replies] == [False] + [True] * (len(bodies) + 1)
