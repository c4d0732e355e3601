"""The shortcut past the planner must give exactly what the planner gives."""

import subprocess
import sys
from contextlib import closing

import onnx
import pytest
from onnx import helper

from hard_cases import CASES
from ortbench_native import BenchmarkError
from ortbench_native.core.case import Settings, Workload
from ortbench_native.engines.onnxruntime.loader import OnnxRuntimeLoader
from ortbench_native.inputs.planning.extent_rules import EXTENT_RULES
from ortbench_native.inputs.planning.facts import Inference
from ortbench_native.inputs.planning.tracing import uses
from ortbench_native.inputs.planning.value_rules import VALUE_RULES
from ortbench_native.models import data_flow
from ortbench_native.models.discovery import open_model
from ortbench_native.models.source import Source
from ortbench_native.targets.local import LocalTarget
from ortbench_native.workloads.probe import Prober, ProbeSetup
from ortbench_native.workloads.single_call import plan_program, program_like
from tiny_models import build, floats, ints

RULES = VALUE_RULES | EXTENT_RULES
WEIGHTS = {
    "w": floats(4, 4),
    "k": floats(3, 3, 1, 1),
    "c": floats(3),
    "big": floats() * 1e9,
    "flat": ints([2, -1]),
    "cell": floats(1, 4, 4),
}
X, Y = "float[2, 4] x", "(float[2, 4] y)"
# name: (graph, whether the planner is skipped)
MODELS = {
    "one Mul": ("g (float[4, 4] x) => (float[4, 4] y) { y = Mul(x, w) }", True),
    "two inputs": (f"g ({X}, float[2, 4] b) => {Y} {{ y = Mul(x, b) }}", True),
    "products": (f"g ({X}) => {Y} {{ a = MatMul(x, w)  b = MatMul(a, w)  y = Add(b, x) }}", True),
    "a CNN": (
        """g (float[2, 3, 4, 4] x) => (float[2, 48] y) {
            a = Conv(x, k)  b = BatchNormalization(a, c, c, c, c)
            r = Relu(b)  s = Sqrt(r)  y = Reshape(s, flat) }""",
        True,
    ),
    "raw pixels": (
        "g (float[2, 3, 4, 4] x) => (float[2, 3, 4, 4] y) { n = Div(x, big)  y = Conv(n, k) }",
        False,
    ),
    "a scalar": ("g (float16 x) => (float16 y) { y = Relu(x) }", True),
    "an unknown rank": ("g (float[] x) => (float[] y) { y = Relu(x) }", False),
    "a dynamic axis": ("g (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }", False),
    "integers": ("g (int32[4] x) => (int32[4] y) { y = Neg(x) }", False),
    "a name hint": (f"g (float[2, 4] a_Mask) => {Y} {{ y = Relu(a_Mask) }}", False),
    "a domain": (f"g ({X}) => {Y} {{ a = Neg(x)  y = Log(a) }}", False),
    "a factor": (f"g ({X}, float[1] f) => {Y} {{ y = Mul(x, f) }}", False),
    "an added mask": (f"g ({X}, float[2, 4] m) => {Y} {{ a = Mul(m, big)  y = Add(x, a) }}", False),
    "time first": (
        """g (float[2, 2, 4] x) => (float[2, 1, 2, 4] y) {
            y = RNN <hidden_size = 4> (x, cell, cell) }""",
        False,
    ),
    "a branch": (
        f"""g ({X}) => {Y} {{ t = Constant <value = bool {{1}}> ()  y = If (t) <
            then_branch = a () => (float[2, 4] p) {{ p = Log(x) }},
            else_branch = b () => (float[2, 4] q) {{ q = Neg(x) }} > }}""",
        False,
    ),
    "a flawed probe": (f"g ({X}) => {Y} {{ a = Tanh(x)  y = Log(a) }}", False),
}


def prepare(path, has_shortcut, donor=None, **options):
    source, workload = Source(open_model(str(path))), Workload(model=str(path), seed=7, **options)
    if not has_shortcut:
        source.unconstrained_inputs = None
    setup = ProbeSetup(OnnxRuntimeLoader(LocalTarget()), Settings(threads=1), None)
    with closing(Prober(source, [setup])) as prober:
        if donor:
            return program_like(source, donor, workload, prober)
        return plan_program(source, workload, prober)


def assert_same(path, **options):
    """Returns whether the graph stayed unread."""
    quick, full = (prepare(path, has_shortcut, **options) for has_shortcut in (True, False))
    facts = [
        (each.sets, each._replace(sources=(), all_data=None, adapt=None)) for each in (quick, full)
    ]
    assert repr(facts[0]) == repr(facts[1])
    return "graph" not in vars(quick.source)


@pytest.mark.parametrize("name", MODELS)
def test_it_is_taken_only_where_it_gives_the_same(model, name):
    graph, is_taken = MODELS[name]
    assert assert_same(model(graph, **WEIGHTS)) == is_taken


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_it_gives_the_same_for_hard_cases(case, tmp_path):
    case.write(tmp_path)
    if not case.mentions and Source(open_model(str(tmp_path / "model.onnx"))).unconstrained_inputs:
        assert_same(tmp_path / "model.onnx")


def test_flags_and_borrowed_inputs_give_the_same(model):
    one, two = (model(MODELS[name][0], **WEIGHTS) for name in ("products", "two inputs"))
    assert not assert_same(one, overrides={"x": "3"})
    assert assert_same(two, donor=prepare(one, True))


def test_a_corrupt_file_keeps_its_message(model):
    path = model(MODELS["one Mul"][0], **WEIGHTS)
    path.write_bytes(path.read_bytes() + b"\x42\x01\xff")  # an opset that ends within a tag
    with pytest.raises(BenchmarkError, match="not a valid ONNX model"):
        prepare(path, True)


def test_its_operators_follow_the_rule_tables():
    first = {op for op, position in RULES if position == 0}
    later = {op for op, position in RULES if position > 0}
    # It knows when the rules of Add and Mul apply, and that of MatMul never does to floats.
    understood = {"Add": "_added_mask", "Mul": "_factor", "MatMul": "_factor"}
    assert first - understood.keys() - data_flow.RAW_SIGNAL_OPS == data_flow.RULED_FIRST_INPUT
    signals = {op for (op, _), rule in RULES.items() if rule.__name__ == "_raw_signal"}
    assert signals | {"MatMul"} == data_flow.RAW_SIGNAL_OPS
    assert later & data_flow.FREE_LATER_INPUTS == understood.keys()
    assert {(op, rule.__name__) for (op, _), rule in RULES.items() if op in understood} == set(
        understood.items()
    )


def test_it_follows_values_as_far_as_the_tracing_does(model):
    for op in sorted({schema.name for schema in onnx.defs.get_all_schemas()} - {"Constant"}):
        for operands in (["x"], ["x", "half"], ["half", "x"]):
            proto = build("g (float[40] x) => (float[40] y) { y = Log(a) }", half=floats())
            proto.graph.node.insert(0, helper.make_node(op, operands, ["a"]))
            source = Source(open_model(str(model(proto))))
            if source.unconstrained_inputs:
                facts = Inference(source.graph, source.graph.inputs).facts({"x": [40]})
                assert [node.op for _, node, _ in uses("x", False, facts)] == [op]


@pytest.mark.parametrize(("op", "is_random"), [("RandomNormalLike", True), ("Relu", False)])
def test_random_operators_are_seen_without_the_graph(model, op, is_random):
    graph = MODELS["a branch"][0].replace("Neg", op).replace(" q", " Random")
    source = Source(open_model(str(model(graph))))
    assert (source.may_be_random, "graph" in vars(source)) == (is_random, False)


def test_it_needs_neither_numpy_nor_onnx(model):
    script = """if True:
        import sys
        from ortbench_native.models import discovery, source
        from ortbench_native.workloads import single_call
        model = source.Source(discovery.open_model(sys.argv[1]))
        model.read()
        assert model.unconstrained_inputs and not model.may_be_random
        assert not {"numpy", "onnx"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script, model(MODELS["a CNN"][0], **WEIGHTS)], check=True)
