"""Gathers what `inspect` shows."""

import math
from collections.abc import Iterable

from ...core.case import Case
from ...core.errors import BenchmarkError, UsageError
from ...core.tensors import Port
from ...core.text import printable
from ...measure.inputs import describe_inputs
from ...measure.resolve import Resolver
from ...results.records import Declared, Inspection
from ...targets.local import LocalTarget
from ...workloads.program import Program


def _declared(ports: Iterable[Port]) -> tuple[Declared, ...]:
    return tuple(
        Declared(
            name=port.name,
            kind=f"optional {port.kind}" if port.optional else port.kind,
            dtype=port.dtype,
            shape=port.shape,
        )
        for port in ports
    )


def inspect_model(case: Case) -> tuple[Inspection, Program | None]:
    """Returns a model's description, and its program if inputs could be planned for it.

    A model that cannot be run is still described, since that is when the user most needs it.
    """
    resolver = Resolver(LocalTarget())
    resolver.check([case])
    source, program, problem = resolver.source(case.workload.model), None, None
    if source.file.recording:
        raise UsageError("it is a recording; name a file in its models folder, or use run")
    try:
        program = resolver.program(case)
    except UsageError:
        raise
    except BenchmarkError as error:
        if source.graph is None:
            raise
        problem = str(error)
    graph = source.graph
    ports = (graph.inputs, graph.outputs) if graph else ((), ())
    inputs, outputs = (program.inputs, program.outputs) if program else ports
    shapes = [kind.tensor_type.shape.dim for kind in graph.weights.values()] if graph else []
    inspection = Inspection(
        model=printable(source.file.name),
        model_bytes=source.byte_size,
        ir_version=graph.ir_version if graph else None,
        opsets=graph.opsets if graph else {},
        parameters=sum(math.prod(d.dim_value for d in dims) for dims in shapes) if graph else None,
        operators=dict(graph.operator_counts().most_common()) if graph else {},
        declared_inputs=_declared(inputs),
        declared_outputs=_declared(outputs),
        inputs=describe_inputs(program, case.workload) if program else (),
        data_sets=len(program.data) if program else 0,
        error=problem,
    )
    return inspection, program
