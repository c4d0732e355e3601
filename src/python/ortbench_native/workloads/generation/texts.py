"""The user's text, on which language models are compared."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...core.case import Workload
from ...core.errors import UsageError, errors_about
from ...core.samples import AllData, DataSet, SampleFacts
from ...core.tensors import Feed, from_array
from ...models.data_places import find_data, kind_of
from ...models.decoders import tokenizer
from ...models.decoders.files import TOKENIZER, local_file, tokenizer_for
from ...models.samples import passages
from ...models.samples.texts import numbered_lines
from ...models.source import Source
from .graphs import open_graphs


def text_sets(workload: Workload, source_of: Callable[[str], Source]) -> AllData:
    """Chunks of running text for a decoder, or one prompt a line for a model with an encoder."""
    places, graphs = find_data(workload, Path()), open_graphs(workload, source_of)
    with errors_about(f"--data {workload.data}"):
        if kind_of(places) != "texts":
            raise UsageError("language models are compared on text; give a .txt file")
        if TOKENIZER in workload.companions and not workload.tokenizer:
            words = tokenizer.load(local_file(workload.companions[TOKENIZER]))
        else:
            words = tokenizer.load(tokenizer_for(workload.model, workload.tokenizer))
        if graphs.encoder is None:
            context = graphs.later.context  # which must also hold the token that is chosen last
            return passages.chunks(places[0], words, graphs.vocabulary, context and context - 1)
        if graphs.encoder.port("ids") is None:
            raise UsageError("its encoder takes no text; give its input with --input")
        lines, numbers = numbered_lines(places[0])
    if graphs.encoder.context:
        words.enable_truncation(graphs.encoder.context)

    def read(number: int) -> DataSet:
        name, ids = f"line {numbers[number]:,}", np.array([words.encode(lines[number]).ids])
        return DataSet(name, (Feed("prompt", (from_array(ids),)),), samples=[SampleFacts(name)])

    return AllData(len(lines), read)
