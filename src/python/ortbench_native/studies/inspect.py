"""Gathers what `inspect` shows."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ..core.case import Case
from ..core.errors import BenchmarkError, UsageError
from ..core.tensors import Port
from ..core.text import printable
from ..measure.inputs import describe_inputs
from ..measure.resolve import Preparer
from ..records import Declared, Inspection
from ..targets.target import Target
from ..workloads.single_call import Prepared


def _declared(ports: Iterable[Port]) -> tuple[Declared, ...]:
    return tuple(
        Declared(name=p.name, kind="optional " * p.optional + p.kind, dtype=p.dtype, shape=p.shape)
        for p in ports
    )


def inspect_model(case: Case) -> tuple[Inspection, Prepared | None]:
    """A model that cannot be run is still described: that is when its user most needs it."""
    preparer = Preparer([case], Target())
    source, prepared, problem = preparer.source(case.workload.model), None, None
    try:
        prepared = preparer.prepare(case)
    except UsageError:
        raise
    except BenchmarkError as error:
        if source.graph is None:
            raise
        problem = str(error)
    graph = source.graph
    ports = (graph.inputs, graph.outputs) if graph else ((), ())
    inputs, outputs = (prepared.inputs, prepared.outputs) if prepared else ports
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
        inputs=describe_inputs(prepared) if prepared else (),
        data_sets=len(prepared.data) if prepared else 0,
        error=problem,
    )
    return inspection, prepared
