"""Whether a model is quantised."""

import re
from collections.abc import Iterator

from ..core.errors import BenchmarkError
from ..core.text import printable
from ..records import Notice
from .discovery import open_model
from .source import Source

_QUANTIZED_OPERATOR = re.compile(r"[qQ]uantize|Integer|NBits|Bnb4|FpQ4|(^|\.)Q[A-Z]")


def about_quantization(name: str) -> Iterator[Notice]:
    """For a model that the user says is quantised."""
    try:
        graph = Source(open_model(name)).graph
    except BenchmarkError:
        return  # its row reports that
    if graph is None:
        problem = "is an .ort file, whose graph is not read, so check yourself that it is quantised"
    elif not any(map(_QUANTIZED_OPERATOR.search, graph.operator_counts())):
        problem = "has no quantised operator, so its time is not an int8 figure; quantise it first"
    else:
        return
    yield Notice("not_quantized", printable(f"{name} {problem}"))
