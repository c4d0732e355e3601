"""The memory that was in use while each node ran, where the runtime's trace has it."""

from typing import NamedTuple

from ...workers.trace import Run
from .kernels import NodePath, calls_in


class NodeMemory(NamedTuple):
    peak_bytes: int
    added_bytes: int


def memory_by_node(first_run: Run) -> dict[NodePath, NodeMemory]:
    """Returns each node's memory use in a session's first run.

    Later runs allocate one planned block at their start, so they show no difference between nodes.
    """
    found: dict[NodePath, NodeMemory] = {}
    previous_highest: int | None = None
    for path, _, event in sorted(calls_in(first_run)[0], key=lambda call: call[2].end):
        if "mem_bytes_in_use" not in event.args:
            continue
        peak, highest = int(event.args["mem_bytes_in_use"]), int(event.args["mem_in_use_peak"])
        # If the arena's peak rose during this node, it includes the node's scratch space.
        if previous_highest is not None and highest > previous_highest:
            peak = highest
        previous_highest, earlier = highest, found.get(path, NodeMemory(0, 0))
        added = int(event.args["mem_in_use_delta"])
        found[path] = NodeMemory(max(peak, earlier.peak_bytes), max(added, earlier.added_bytes))
    # Without an arena, the allocator counts nothing.
    return found if any(each.peak_bytes for each in found.values()) else {}
