"""Planned inputs must be valid and do the real work, whatever the names say."""

import tracemalloc

import numpy as np
import onnx
import pytest

from ortbench_native.core.case import Workload
from ortbench_native.core.dtypes import DTYPES
from ortbench_native.core.tensors import Port, numpy_dtype, to_array
from ortbench_native.inputs.planning.expressions import evaluate, operands_of
from ortbench_native.inputs.planning.overrides import read_overrides
from ortbench_native.models.skeleton import read_skeleton
from support import codes_without_noise, need
from tiny_models import build, floats, ints, put_tensor

F = np.float32
ZERO, ONE = ints(0), ints(1)

# name: (graph, weights, {input: its values as shown})
VALUES = {
    "an index named like a mask": (
        "g (int64[1, s] attention_mask) => (float[1, s, 4] y) { y = Gather(t, attention_mask) }",
        {"t": floats(11, 4)},
        {"attention_mask": "0..10"},
    ),
    "a mask named like ids": (
        """g (float[1, s] x, int64[1, s] input_ids) => (float[1, s] y) {
            m = Cast <to = 1> (input_ids)  off = Sub(one, m)  p = Mul(off, big)
            z = Add(x, p)  y = Softmax(z) }""",
        {"one": F(1), "big": F(-1e9)},
        {"input_ids": "1"},
    ),
    "a mask whose true means padding": (
        """g (float[1, s] x, bool[1, s] mask) => (float[1, s] y) {
            z = Where(mask, low, x)  y = Softmax(z) }""",
        {"low": F(-np.inf)},
        {"mask": "0"},
    ),
    "ids that are also compared with padding": (
        """g (int64[1, s] a) => (float[1, s] y) {
            pad = Equal(a, zero)  e = Gather(t, a)  y = Where(pad, low, e) }""",
        {"t": floats(30), "zero": ZERO, "low": F(-1e9)},
        {"a": "0..29"},
    ),
    "a scaled and shifted index": (
        "g (int32[s] a) => (float[s] y) { b = Mul(a, three)  c = Sub(b, six)  y = Gather(t, c) }",
        {"t": floats(10), "three": ints(3, np.int32), "six": ints(6, np.int32)},
        {"a": "2..5"},
    ),
    "two inputs that add up to an index": (
        "g (int64[s] a, int64[s] b) => (float[s] y) { c = Add(a, b)  y = Gather(t, c) }",
        {"t": floats(9)},
        {"a": "0..4", "b": "0..4"},
    ),
    "an index on another axis of an activation": (
        """g (float[2, 3] x, int64[2, 40] i) => (float[2, 40] y) {
            wide = Concat <axis = 1> (x, x)  y = GatherElements <axis = 1> (wide, i) }""",
        {},
        {"i": "0..5"},
    ),
    "an index inside a loop": (
        """g (int64[20] i) => (float[?, 20] y) { y = Loop(n, go) <body = b (int64 k, bool c)
            => (bool d, float[20] row) { d = Identity(c)  row = Gather(t, i) }> }""",
        {"t": floats(4), "n": ints(2), "go": np.array(True)},
        {"i": "0..3"},
    ),
    "a divisor behind an offset": (
        "g (int64[99] a, int64[99] b) => (int64[99] y) { c = Sub(b, four)  y = Mod(a, c) }",
        {"four": ints(4)},
        {"b": "5..8"},
    ),
    "a logarithm's domain": (
        "g (float[99] x) => (float[99] y) { y = Log(x) }",
        {},
        {"x": "0.1..1"},
    ),
    "a length with no telling name": (
        """g (float[b, t] x, int64[b] q) => (float[b, t] y) {
            s = Shape(x)  n = Gather(s, one)  r = Range(zero, n, one)  c = Unsqueeze(q, last)
            m = Less(r, c)  f = Cast <to = 1> (m)  y = Mul(x, f) }""",
        {"zero": ZERO, "one": ONE, "last": ints([1])},
        {"q": "128"},
    ),
    "one size of a reshape": (
        """g (float[6, 4] x, int64[1] n) => (float[?, ?] y) {
            s = Concat <axis = 0> (n, two)  y = Reshape(x, s) }""",
        {"two": ints([2])},
        {"n": "12"},
    ),
    "a reshape that weights follow": (
        "g (float[24] x, int64[2] s) => (float[?, ?] y) { h = Reshape(x, s)  y = MatMul(h, w) }",
        {"w": floats(8, 5)},
        {"s": "[3, 8]"},
    ),
    "a slice's bounds in one vector": (
        """g (float[50] x, int64[2] v) => (float[?] y) {
            a, b = Split <num_outputs = 2> (v)  y = Slice(x, a, b) }""",
        {},
        {"v": "[0, 50]"},
    ),
    "axes": (
        "g (float[3, 1, 4] x, int64[1] a) => (float[?, ?] y) { y = Squeeze(x, a) }",
        {},
        {"a": "1"},
    ),
    "a label that selects rows": (
        "g (float[9] x, int64[9] f) => (float[?] y) { c = Equal(f, k)  y = Compress(x, c) }",
        {"k": ints(100)},
        {"f": "100"},
    ),
    "a flag that skips the work": (
        """g (float[4, 4] x, bool skip) => (float[4, 4] y) {
            y = If(skip) <then_branch = a () => (float[4, 4] p) { p = Identity(x) },
                          else_branch = b () => (float[4, 4] q) { q = MatMul(x, x) }> }""",
        {},
        {"skip": "0"},
    ),
    "a trip count whose counter is an index": (
        """g (int64 n, float[5] x) => (float[?] y) { y = Loop(n, go) <body = b (int64 k, bool c)
            => (bool d, float row) { d = Identity(c)  row = Gather(x, k) }> }""",
        {"go": np.array(True)},
        {"n": "5"},
    ),
    "a domain that only a trial finds": (
        "g (float[64] x) => (float[64] y) { h = Tanh(x)  y = Sqrt(h) }",
        {},
        {"x": "0.1..1"},
    ),
}

SHAPES = {
    "an image that a classifier fixes": (
        """g (float[n, 1, h, w] x) => (float[n, 2] y) {
            c = Conv <strides = [2, 2]> (x, k)  f = Flatten(c)  y = MatMul(f, m) }""",
        {"k": floats(2, 1, 2, 2), "m": floats(2 * 14 * 14, 2)},
        [(1, 1, 28, 28)],
    ),
    "a multiple of 64": (
        """g (float[n, 1, h, w] x) => (float[n, 1, h, w] y) {
            p = MaxPool <kernel_shape = [64, 64], strides = [64, 64]> (x)
            r = Resize(p, , s)  y = Add(x, r) }""",
        {"s": np.array([1, 1, 64, 64], F)},
        [(1, 1, 192, 192)],
    ),
    "channels last": (
        """g (float[?, ?, ?, ?] x) => (float[] y) {
            t = Transpose <perm = [0, 3, 1, 2]> (x)  y = Conv(t, k) }""",
        {"k": floats(2, 5, 3, 3)},
        [(1, 224, 224, 5)],
    ),
    "an image with no batch axis": (
        "g (uint8[height, width, 3] x) => (float[height, width, 3] y) { y = Cast <to = 1> (x) }",
        {},
        [(224, 224, 3)],
    ),
    "rows that another input picks from": (
        "g (float[N, 4] x, int64[E] i) => (float[E, 4] y) { y = Gather(x, i) }",
        {},
        [(128, 4), (128,)],
    ),
    "raw audio": (
        "g (float[b, n, 1] x) => (float[] y) { y = STFT(x, hop, , frame) }",
        {"hop": ints(160), "frame": ints(256)},
        [(1, 16000, 1)],
    ),
    "a mask whose formula assumes one new token": (
        """g (float[1, s, 4] x, float[1, p, 4] old, float[1, "p + 1"] m) => (float[1, 4] y) {
            all = Concat <axis = 1> (old, x)  z = MatMul(m, all)  y = Squeeze(z, first) }""",
        {"first": ints([0])},
        [(1, 128, 4), (1, 128, 4), (1, 256)],
    ),
    "a least size": (
        "g (float[1, 2, t] x) => (float[1, 1, ?] y) { y = Conv(x, k) }",
        {"k": floats(1, 2, 400)},
        [(1, 2, 400)],
    ),
    "a sliced position table": (
        """g (float[b, s, 4] x) => (float[b, s, 4] y) {
            n = Shape <start = 1, end = 2> (x)  p = Slice(t, start, n)  y = Add(x, p) }""",
        {"t": floats(77, 4), "start": ints([0])},
        [(1, 77, 4)],
    ),
    "a feature axis named like a batch": (
        "g (float[rows, batch] x) => (float[rows, 2] y) { y = Gemm <transB = 1> (x, w) }",
        {"w": floats(2, 9)},
        [(1, 9)],
    ),
    "a sum that no name gives away": (
        """g (float[1, s, 4] x, float[1, p, 4] old, float[1, 1, c] m) => (float[1, 1, 4] y) {
            all = Concat <axis = 1> (old, x)  y = MatMul(m, all) }""",
        {},
        [(1, 128, 4), (1, 128, 4), (1, 1, 256)],
    ),
    "a whole number of frames": (
        "g (float[t] x) => (float[?, 48] y) { y = Reshape(x, s) }",
        {"s": ints([-1, 48])},
        [(144,)],
    ),
    "an unknown rank behind other operators": (
        "g (float[] x) => (float[] y) { r = Relu(x)  y = LSTM <hidden_size = 2> (r, w, u) }",
        {"w": floats(1, 8, 3), "u": floats(1, 8, 2)},
        [(128, 1, 3)],
    ),
    "a size that only the runtime's error gives": (
        "g (float[1, d] x) => (float[1, d] y) { y = com.microsoft.BiasGelu(x, b) }",
        {"b": floats(37)},
        [(1, 37)],
    ),
    "a demand in a branch that is not taken": (
        """g (float[1, s] x) => (float[] y) { n = Size(x)  single = Equal(n, one)
            y = If(single) <then_branch = a () => (float[] p) { p = Squeeze(x, last) },
                            else_branch = b () => (float[] q) { q = Identity(x) }> }""",
        {"one": ONE, "last": ints([1])},
        [(1, 128)],
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name, model, run_one):
    graph, weights, expected = VALUES[name]
    result = run_one(model(graph, **weights))
    assert (result.error, codes_without_noise(result)) == (None, set())
    assert {each.name: each.values for each in result.inputs if each.name in expected} == expected


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(name, model, run_one):
    graph, weights, expected = SHAPES[name]
    result = run_one(model(graph, **weights))
    assert (result.error, codes_without_noise(result)) == (None, set())
    assert [each.shape for each in result.inputs] == expected


def test_constraints_are_read_through_local_functions(model, run_one):
    proto = build("g (int64[s] a) => (float[s] y) { y = local.Lookup(t, a) }", t=floats(13))
    text = '<domain: "local", opset_import: ["": 21]> Lookup (t, i) => (o) { o = Gather(t, i) }'
    proto.functions.append(onnx.parser.parse_function(text))
    assert run_one(model(proto)).inputs[0].values == "0..12"


def test_nodes_out_of_order_fail_the_checker_but_run(model, run_one):
    graph = (
        "g (int64[s] a) => (float[s] y) { y = Gather(wide, a)  wide = Concat <axis = 0> (t, t) }"
    )
    assert run_one(model(graph, t=floats(3))).inputs[0].values == "0..5"


def test_a_model_that_accepts_nothing_is_refused_with_the_runtime_s_reason(model, run_one):
    graph = "g (float[4] x) => (float[1] y) { i = ArgMax(x)  j = Add(i, far)  y = Gather(x, j) }"
    result = run_one(model(graph, far=ints(100)))
    assert result.status == "failed"
    assert "out of data bounds" in result.error
    assert "--input" in result.error


def test_outputs_that_stay_bad_give_warnings(model, run_one):
    graph = """g (float[4] x) => (float[4] y, int64[1, ?] z) {
        nothing = Sub(x, x)  y = Log(nothing)  z = NonZero(nothing) }"""
    result = run_one(model(graph))
    assert result.status == "ok"
    assert codes_without_noise(result) == {
        "non_finite_output",
        "empty_output",
        "data_dependent_work",
    }


def test_batch_sets_the_batch_axis_only(model, run_one):
    graph = "g (float[t, n, 3] x) => (float[t, 1, n, 2] y) { y = LSTM <hidden_size = 2> (x, w, r) }"
    result = run_one(model(graph, w=floats(1, 8, 3), r=floats(1, 8, 2)), batch=4)
    assert (result.inputs[0].shape, result.batch) == ((128, 4, 3), 4)
    assert result.per_item_ns == pytest.approx(result.latency_ns.mean / 4)
    assert result.items_per_s == pytest.approx(result.throughput_per_s * 4)


def test_a_given_shape_carries_to_the_inputs_that_are_tied_to_it(model, run_one):
    path = model("g (float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = Add(a, b) }")
    result = run_one(path, shape={"a": (3, 5)})
    assert ([each.shape for each in result.inputs], result.batch) == ([(3, 5), (3, 5)], 3)


def test_the_user_s_sizes_are_never_changed_to_make_a_model_run(model, run_one):
    graph, weights, _ = SHAPES["a sliced position table"]
    assert run_one(model(graph, **weights), dim={"s": 78}).status == "failed"


@pytest.mark.parametrize(
    ("given", "shown", "shape"),
    [
        ("2..3", "2..3", (1, 4)),
        (-1.5, "-1.5", (1, 4)),
        ("[1,2,3,4.5]", "[1.0, 2.0, 3.0, 4.5]", (1, 4)),
    ],
)
def test_overrides(dense, run_one, given, shown, shape):
    (x,) = run_one(dense, input={"x": given}).inputs
    assert (x.values, x.shape) == (shown, shape)


def test_an_override_from_a_file_sets_the_shape(dense, run_one, tmp_path):
    np.save(tmp_path / "x.npy", floats(6, 4))
    result = run_one(dense, input={"x": tmp_path / "x.npy"})
    assert (result.outputs[0].shape, result.batch) == ((6, 3), 6)


@pytest.mark.parametrize("name", ["uint2", "int2", "float8_e8m0fnu", "float8_e4m3fn", "uint4"])
def test_the_newest_types_keep_their_names_and_values(model, run_one, name, tmp_path):
    array = np.array([1, 1, 2 if "float" in name else 0], numpy_dtype(name))
    proto = build("g (float[3] x) => (float[3] y) { y = Cast <to = 1> (x) }")
    proto.graph.input[0].type.tensor_type.elem_type = DTYPES[name].onnx_number
    proto.ir_version, proto.opset_import[0].version = 13, 25
    path = model(proto)
    result = run_one(path)
    need("IR version" not in (result.error or ""), "this ONNX Runtime is too old for the type")
    assert (result.error, result.inputs[0].dtype) == (None, name)
    put_tensor(path.parent / "test_data_set_0/input_0.pb", array)
    put_tensor(path.parent / "test_data_set_0/output_0.pb", array.astype(F))
    assert run_one(path).verified


def test_dimension_expressions():
    assert evaluate("floor(h/2) + 2*w - 1", {"h": 9, "w": 3}) == 9
    assert operands_of("past + new") == ["past", "new"]
    assert [operands_of(name) for name in ("batch-size", "x[0]", "a b", "exit()")] == [None] * 4


def test_planning_never_holds_the_weights(model, run_one):
    table = np.zeros((50_000, 256), F)
    proto = build("g (int64[s] i) => (float[s, 256] y) { y = Gather(t, i) }")
    proto.graph.node.insert(
        0, onnx.helper.make_node("Constant", [], ["t"], value=onnx.numpy_helper.from_array(table))
    )
    path = model(proto)
    tracemalloc.start()
    read_skeleton(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 100
    assert run_one(path).inputs[0].values == "0..49999"


@pytest.mark.slow
def test_a_model_over_two_gigabytes(model, run_one):
    proto = build("g (int64[s] i) => (float[s, 1024] y) { y = Gather(t, i) }")
    table = proto.graph.initializer.add(name="t", data_type=1, dims=[550_000, 1024])
    table.data_location = table.EXTERNAL
    table.external_data.add(key="location", value="weights")
    path = model(proto)
    with (path.parent / "weights").open("wb") as file:
        file.truncate(550_000 * 4096)  # sparse
    result = run_one(path)
    assert (result.error, result.inputs[0].values) == (None, "0..549999")
    assert result.model_bytes > 2**31


@pytest.mark.parametrize(
    ("dtype", "text", "values"),
    [
        ("string", '["a (b)", "true,]"]', ["a (b)", "true,]"]),
        ("float32", "(NaN, -Infinity, 1e-2,)", [np.nan, -np.inf, np.float32(0.01)]),
        ("bool", "[true, False]", [True, False]),
    ],
)
def test_a_typed_list_keeps_its_values(dtype, text, values):
    workload = Workload(model="", overrides={"x": text})
    (feed,) = read_overrides(workload, [Port("x", "tensor", dtype, ("n",))]).values()
    np.testing.assert_array_equal(to_array(feed.tensors[0]).tolist(), values)


@pytest.mark.parametrize(
    ("name", "counts_up"),
    [("position_ids", True), ("input_pos", True), ("pos_tags", False), ("repos", False)],
)
def test_only_positions_count_up(model, run_one, name, counts_up):
    result = run_one(model(f"g (int64[1, 8] {name}) => (int64[1, 8] y) {{ y = Neg({name}) }}"))
    assert ("count up" in result.inputs[0].reason) == counts_up
