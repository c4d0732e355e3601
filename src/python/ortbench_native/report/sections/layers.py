"""The nodes at which two sides' answers part."""

from collections.abc import Iterator

from ...core.text import figure, plural
from ...results.records import Agreement, LayerError
from ..document import Line, Part, Table

_SHOWN_LAYERS = 5


def _named(layer: LayerError) -> str:
    return f"{layer.node} ({layer.operator})"


def layer_parts(found: Agreement | None) -> Iterator[Part]:
    if found is None or found.paired_tensors is None:
        return
    if not found.paired_tensors:
        yield Line("The two have no inner tensor in common, so no layer can be named.")
        return
    if found.first_non_finite:
        yield Line(f"The first NaN or infinity comes from {_named(found.first_non_finite)}.")
    if found.first_different is None:
        tensors = plural(found.paired_tensors, "inner tensor")
        why = "" if found.agrees else ", so the difference may come from fusing them"
        yield Line(f"All {tensors} that both have are the same, up to rounding{why}.")
        return
    first = found.first_different
    yield Line(f"The answers first differ in tensor {first.tensor}, from {_named(first)}.")
    rows = [
        (each.node, each.operator, f"{figure(100 * each.loss)}%", f"{figure(100 * each.total)}%")
        for each in found.layers[:_SHOWN_LAYERS]
    ]
    yield Table(
        ("node", "operator", "error added", "error so far"),
        rows,
        2,
        "The nodes that add most error",
    )
