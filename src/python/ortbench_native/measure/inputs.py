"""Planned inputs, as a result file describes them."""

from __future__ import annotations

from ..core.tensors import Feed, Port, to_array
from ..core.text import printable
from ..records import Input
from ..workloads.single_call import Prepared


def describe_inputs(prepared: Prepared) -> tuple[Input, ...]:
    """Of the first set."""
    ports = {port.name: port for port in prepared.inputs}
    return tuple(_describe_input(feed, ports.get(feed.name)) for feed in prepared.sets[0])


def _describe_input(feed: Feed, port: Port | None) -> Input:
    reason = printable(feed.reason)
    if not feed.tensors:
        dtype = port.dtype if port else ""
        return Input(name=feed.name, dtype=dtype, shape=None, kind="none", reason=reason)
    tensor = feed.tensors[0]
    if tensor.bounds is None:
        items = to_array(tensor).ravel() if tensor.count <= 16 else None
        shown = repr if tensor.dtype == "string" else str
        values = "given" if items is None else f"[{', '.join(map(shown, items))}]"
    else:
        low, high = (f"{end:g}" if isinstance(end, float) else str(end) for end in tensor.bounds)
        values = low if low == high else f"{low}..{high}"
        values += " letters" if tensor.dtype == "string" else ""
    return Input(
        name=feed.name,
        dtype=tensor.dtype,
        shape=tensor.shape,
        kind="sequence" if feed.sequence else "tensor",
        values=values[:200],
        reason=reason,
    )
