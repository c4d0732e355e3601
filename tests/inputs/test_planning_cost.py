"""Planning many inputs takes a number of steps in proportion to them."""

import cProfile
import pstats

import pytest

from ortbench_native.core.case import Workload
from ortbench_native.inputs.planning.extent_rules import EXTENT_RULES
from ortbench_native.inputs.planning.planner import Decisions, Planner
from ortbench_native.inputs.planning.value_rules import VALUE_RULES
from ortbench_native.models.discovery import open_model
from ortbench_native.models.source import Source
from tiny_models import floats


def joined(count, declaration, join, is_chained):
    """The integers index a table of 7 rows."""
    inputs = ", ".join(f"{declaration.format(n)} x{n}" for n in range(count))
    if is_chained:
        nodes = ["j0 = Identity(x0)"] + [f"j{n} = {join}(j{n - 1}, x{n})" for n in range(1, count)]
    else:
        nodes = [f"j{count - 1} = {join}({', '.join(f'x{n}' for n in range(count))})"]
    last = "Gather(t, " if "int" in declaration else "Log("
    return f"g ({inputs}) => (float[] y) {{ {'  '.join(nodes)}  y = {last}j{count - 1}) }}"


def plan(path):
    graph = Source(open_model(str(path))).graph
    return Planner(graph.inputs, graph, Workload(model=str(path))).propose(Decisions())


@pytest.mark.parametrize(
    ("form", "bounds"),
    [
        (("int64[batch, 1]", "Concat <axis = 1>", False), (0, 6)),
        (("int64[batch, 1]", "Concat <axis = 1>", True), (0, 6)),
        (("float[rows{}, 4]", "Max", True), (0.1, 1)),
        (("float[rows{}, 4]", "Sum", False), (-1, 1)),
        (("float[1, time{0}, frames{0}]", "Concat <axis = 1>", False), (0.1, 1)),
    ],
    ids=str,
)
def test_four_times_the_inputs_take_about_four_times_the_calls(model, form, bounds):
    calls = []
    for count in (150, 600):
        profile = cProfile.Profile()
        proposal = profile.runcall(plan, model(joined(count, *form), t=floats(7)))
        calls.append(pstats.Stats(profile).total_calls)
        assert {feed.tensors[0].bounds for feed in proposal.feeds} == {bounds}
    assert calls[1] < 5 * calls[0]


def test_late_operands_of_a_long_sum_are_still_tied_together(model):
    inputs = [f"float[1] x{n}" for n in range(40)] + ["float[a] p", "float[1] q", "float[b] r"]
    names = ", ".join(each.split()[1] for each in inputs)
    axes = plan(model(f"g ({', '.join(inputs)}) => (float[] y) {{ y = Sum({names}) }}")).layout.axes
    assert axes.leader("b") == "a"


def test_the_joins_that_tracing_jumps_over_have_no_rules():
    assert not {"Concat", "Max", "Min"} & {op for op, _ in VALUE_RULES | EXTENT_RULES}
