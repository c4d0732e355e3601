"""Describes the inputs that were timed."""

from ..core.case import Workload
from ..core.tensors import Feed, Port, to_array
from ..core.text import printable
from ..results.records import Input
from ..workloads.program import Program


def describe_inputs(program: Program, workload: Workload) -> tuple[Input, ...]:
    """Describes the first input set. Results get shared, so values from user data are left out."""
    ports = {port.name: port for port in program.inputs}
    shows_values = not (program.data or workload.reads_data)
    return tuple(describe_input(f, ports.get(f.name), shows_values) for f in program.sets[0])


def describe_input(feed: Feed, port: Port | None, shows_values: bool) -> Input:
    reason = printable(feed.reason)
    if not feed.tensors:
        dtype = port.dtype if port else ""
        return Input(name=feed.name, dtype=dtype, shape=None, kind="none", reason=reason)
    tensor = feed.tensors[0]
    if tensor.bounds is None:
        values = "given"
        if shows_values and tensor.count <= 16:
            to_text = repr if tensor.dtype == "string" else str
            values = f"[{', '.join(map(to_text, to_array(tensor).ravel()))}]"
        elif shows_values and tensor.dtype in ("int32", "int64"):  # such as positions
            items = to_array(tensor)
            values = f"{items.min()}..{items.max()}"
    else:
        low, high = (f"{end:g}" if isinstance(end, float) else str(end) for end in tensor.bounds)
        values = low if low == high else f"{low}..{high}"
        if tensor.dtype == "string":
            values += " letters"
    kind = "tensor"
    if feed.sequence:
        kind = "sequence"
    elif feed.is_map:
        kind = "map"
    return Input(
        name=feed.name,
        dtype=tensor.dtype,
        shape=tensor.shape,
        kind=kind,
        values=values[:200],
        reason=reason,
        guessed=feed.guessed,
        pairing=printable(feed.pairing),
    )
