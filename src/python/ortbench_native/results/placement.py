"""Tells from the placement of a model's nodes how much of a run's work is on the CPU."""

from ..core.provider_names import is_gpu
from .records import Provider, Result

# A GPU provider leaves these operators on the CPU when they compute shapes. That work is too small
# to use the thread pool.
_SHAPE_OPERATORS = frozenset({
    "Add", "Cast", "Concat", "ConstantOfShape", "Div", "Equal", "Expand", "Gather", "Mul", "Range",
    "Reshape", "Shape", "Slice", "Split", "Squeeze", "Sub", "Unsqueeze", "Where",
})  # fmt: skip


def has_only_shapes_on_cpu(provider: Provider) -> bool:
    """Returns whether the CPU only does shape arithmetic, which copies nothing from the device."""
    reads_device = "MemcpyToHost" in provider.copy_nodes
    return not reads_device and _SHAPE_OPERATORS.issuperset(provider.cpu_operators)


def has_idle_pool(result: Result) -> bool:
    provider = result.provider
    if provider is None or not provider.nodes:
        return False
    return is_gpu(provider.name) and _SHAPE_OPERATORS.issuperset(provider.cpu_operators)
