"""The graphs that take part in a generation."""

from collections.abc import Callable
from typing import NamedTuple

from ... import _core
from ...core.case import Workload
from ...core.errors import BenchmarkError, errors_about
from ...models.decoders import files
from ...models.decoders.decoder import Decoder
from ...models.source import Source
from ...models.states import feedback_pairs


class Graphs(NamedTuple):
    first: Decoder  # takes the prompt
    later: Decoder  # takes each later token; often the same graph as `first`
    encoder: Decoder | None
    embedding: Decoder | None

    @property
    def every(self) -> list[Decoder]:
        return list(
            dict.fromkeys(filter(None, (self.later, self.first, self.encoder, self.embedding)))
        )

    @property
    def vocabulary(self) -> int:
        rows = self.embedding.table_rows("ids") if self.embedding else None
        sizes = self.later.vocabulary, rows
        if not (known := list(filter(None, sizes))):
            raise BenchmarkError("its vocabulary's size is unknown; put config.json beside it")
        return min(known)


def open_graphs(workload: Workload, source_of: Callable[[str], Source]) -> Graphs:
    assert workload.generation is not None
    companions = workload.generation.companions
    config = files.config_of(companions)

    def graph(source: Source) -> Decoder:
        if (skeleton := source.file.skeleton) is None:
            raise BenchmarkError("the graph of an .ort file is not read; give the .onnx file")
        weights = set(_core.weight_names(skeleton.content))
        inputs = [port for port in skeleton.inputs() if port.name not in weights]
        return Decoder(source, inputs, skeleton.outputs(), config)

    def companion(role: str) -> Decoder | None:
        if role not in companions:
            return None
        with errors_about(companions[role]):
            return graph(source_of(companions[role]))

    later = graph(source_of(workload.model))
    first = companion(files.FIRST_DECODER) or later
    feedback_pairs(workload.feedback, later.inputs, [*later.outputs, *first.outputs])
    # The folder may hold an encoder or an embedding graph that this decoder does not use.
    takes_encoding = first.port("encoded") or any("cross" in port.name for port in first.inputs)
    encoder = companion(files.ENCODER) if takes_encoding else None
    return Graphs(
        first, later, encoder, companion(files.EMBEDDING) if first.port("embeds") else None
    )
