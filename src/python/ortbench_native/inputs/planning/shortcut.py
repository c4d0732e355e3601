"""Makes the inputs of a model that needs no planning. The planner would give the same ones."""

from collections.abc import Sequence

from ... import _core
from ...core.case import Workload
from ...core.tensors import Feed, InputSet, Port, Tensor

USUAL_FLOATS, UNLIMITED = (-1, 1), "nothing in the graph limits it"


def seed_for(workload: Workload, index: int, item: int = 0) -> int:
    """Returns the seed for the input at `index`, or for one item of it if it is a sequence."""
    return _core.derive_seed(_core.derive_seed(workload.seed, index), item)


def usual_feeds(ports: Sequence[Port], workload: Workload) -> InputSet:
    feeds = []
    for index, port in enumerate(ports):
        shape = tuple(map(int, port.shape or ()))
        tensor = Tensor(port.dtype, shape, USUAL_FLOATS, seed_for(workload, index))
        feeds.append(Feed(port.name, (tensor,), reason=UNLIMITED))
    return tuple(feeds)
