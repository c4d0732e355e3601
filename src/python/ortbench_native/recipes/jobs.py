"""What the builder and its worker tell each other."""

from msgspec import Struct

from ..core.recipe import Recipe

SWITCH_INPUT = "ortbench_switch"  # of a switchable model: the one layer to run in low precision


class Job(Struct, frozen=True, kw_only=True):
    source: str  # the original model
    scratch: str  # a folder for steps that several recipes share
    recipe: Recipe
    output: str = ""
    calibration: tuple[str, ...] = ()  # .npz files, each with one set of inputs
    custom_ops: tuple[str, ...] = ()


class Layer(Struct, frozen=True):
    """The nodes that share one weight. The branches of a merged decoder each have such a node."""

    nodes: tuple[str, ...]
    weights: int  # the number of elements
    work: float  # its multiplications in one run, or a figure in proportion to them
