"""Describes the inputs that were timed."""

from ..core.tensors import Feed, Port, to_array
from ..core.text import printable
from ..records import Input
from ..workloads.program import Program


def describe_inputs(program: Program) -> tuple[Input, ...]:
    """Describes the first set."""
    ports = {port.name: port for port in program.inputs}
    return tuple(describe_input(feed, ports.get(feed.name)) for feed in program.sets[0])


def describe_input(feed: Feed, port: Port | None) -> Input:
    reason = printable(feed.reason)
    if not feed.tensors:
        dtype = port.dtype if port else ""
        return Input(name=feed.name, dtype=dtype, shape=None, kind="none", reason=reason)
    tensor = feed.tensors[0]
    if tensor.bounds is None:
        values = "given"
        if tensor.count <= 16:
            shown = repr if tensor.dtype == "string" else str
            values = f"[{', '.join(map(shown, to_array(tensor).ravel()))}]"
        elif tensor.dtype in ("int32", "int64"):  # such as tokens and positions
            values = f"{(items := to_array(tensor)).min()}..{items.max()}"
    else:
        low, high = (f"{end:g}" if isinstance(end, float) else str(end) for end in tensor.bounds)
        values = low if low == high else f"{low}..{high}"
        values += " letters" if tensor.dtype == "string" else ""
    return Input(
        name=feed.name,
        dtype=tensor.dtype,
        shape=tensor.shape,
        kind="sequence" if feed.sequence else "map" if feed.is_map else "tensor",
        values=values[:200],
        reason=reason,
        guessed=feed.guessed,
    )
