"""Programs of several steps, on real sessions."""

import numpy as np
import pytest

from ortbench_native.core import metrics
from ortbench_native.core.case import Case, Plan, Settings, Workload
from ortbench_native.core.tensors import Feed, Port, Value, from_array, to_array
from ortbench_native.measure.resolve import Resolver
from ortbench_native.studies.compare import Paired
from ortbench_native.studies.study import Study
from ortbench_native.targets.target import Target
from ortbench_native.workers.local_process import LocalProcess
from ortbench_native.workers.process import WorkerRefusal
from ortbench_native.workers.protocol import bind_request
from ortbench_native.workers.runtimes import find_runtime
from ortbench_native.workers.worker import Worker
from ortbench_native.workloads.program import Link, Program, Step

START = "g (float[n] x) => (float[n] state) { state = Neg(x) }"
# It fails past 6 elements, so a state that is not reset between runs shows.
GROW = """g (float[n] past, float[1] item) => (float[m] present) {
    longer = Concat <axis = 0> (past, item)
    size = Shape(longer)  limit = Gather(zeros, size)  present = Add(longer, limit) }"""


def feed(name, *values):
    return Feed(name, (from_array(np.float32(values)),))


@pytest.fixture
def program(model):
    """It starts a state in one session, and grows it three times in another."""
    resolver = Resolver(Target())
    start, grow = (
        resolver.source(str(path)) for path in (model(START), model(GROW, zeros=np.zeros(7, "f4")))
    )
    links = Link(0, "state", "past"), Link(1, "present", "past")
    steps = (
        Step(start, ((feed("x", 1, 2),), (feed("x", 5),)), phase="start"),
        Step(grow, ((feed("past", 0), feed("item", 9)),) * 2, 3, "grow", links),
    )
    data = tuple(
        (str(n), {"present": Value("tensor", from_array(np.float32(values)))})
        for n, values in enumerate(([-1, -2, 9, 9, 9], [-5, 9, 9, 9]))
    )
    ports = [(Port(name, "tensor", "float32", ("n",)),) for name in ("x", "present")]
    return Program(steps, *ports, ({}, {}), (None, None), data)


def measured(program, **settings):
    case = Case(Workload(model=program.source.file.name), Settings(**settings), Plan(runs=200))
    study, method = Study(Target()), Paired(program_of=lambda _: program)
    return study.run(study.group([case], method), method).results[0]


@pytest.mark.parametrize("streams", [1, 2])
def test_a_program_is_verified_and_each_phase_is_a_metric(program, monkeypatch, streams):
    phases = [metrics.Metric(n, n, "ns", metrics.mean_of_part(n)) for n in ("start", "grow")]
    monkeypatch.setattr(metrics, "METRICS", (*metrics.METRICS, *phases))
    result = measured(program, threads=1, streams=streams)
    assert (result.error, result.verified, result.runs) == (None, True, 200)
    start, grow = (result.metrics[name].value for name in ("start", "grow"))
    assert min(start, grow) > 0
    # A metric weighs the processes equally, though their counts of runs may differ.
    assert start + grow <= np.mean([process.mean_ns for process in result.processes])


def test_a_python_engine_refuses_a_longer_program(program):
    assert "--engine native" in measured(program, engine="python").error


def test_state_is_handed_on_and_reset_under_asan(program, sanitized):
    worker = Worker(LocalProcess(sanitized("address,undefined")("ortbench-runner")))
    library = find_runtime("installed").library
    for place, source in enumerate(program.sources):
        worker.open(source.file.path, library, Settings(threads=1), extra={"further": place > 0})

    def bind(**change):
        steps = program.steps[0], program.steps[1]._replace(**change)
        request = bind_request(program._replace(steps=steps).step_fields(), 1, True, False)
        worker.ask(request, "binding")

    bind()
    block = worker.run_block(20, 10**10)
    assert [len(part) for part in block.parts.values()] == [20, 20]
    (output,) = worker.probe(1, contents=True).outputs
    assert to_array(output.tensor).tolist() == [-5, 9, 9, 9]
    bind(repeat=6)
    with pytest.raises(WorkerRefusal, match="out of data bounds"):
        worker.run_block(1, 0)
    for link in (Link(0, "absent", "past"), Link(0, "state", "absent"), Link(2, "state", "past")):
        with pytest.raises(WorkerRefusal) as refusal:
            bind(links=(link,))
        assert refusal.value.code == "request"
    worker.close()
