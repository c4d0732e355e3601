"""Whether a model is quantised."""

import re
from collections.abc import Iterator

from ...core.errors import BenchmarkError
from ...models.discovery import open_model
from ...models.source import Source
from ...results.records import Notice
from ...results.warnings import warning

_QUANTIZED_OPERATOR = re.compile(r"[qQ]uantize|Integer|NBits|Bnb4|FpQ4|(^|\.)Q[A-Z]")


def about_quantization(name: str) -> Iterator[Notice]:
    """Yields a warning if a model that the user says is quantised has no quantised operator."""
    try:
        graph = Source(open_model(name)).graph
    except BenchmarkError:
        return  # the model's own result reports the error
    if graph and not any(map(_QUANTIZED_OPERATOR.search, graph.operator_counts())):
        yield warning("not_quantized", model=name)
