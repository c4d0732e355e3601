"""Reads the user's text or audio, which supplies the prompt and the data to compare models on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.case import Workload
from ...core.errors import UsageError, errors_about
from ...core.samples import AllData, DataSet, SampleFacts
from ...core.tensors import Array, Feed, from_array, to_array
from ...inputs import passages
from ...inputs.data_places import find_data, kind_of
from ...inputs.reading import Request
from ...inputs.texts import lines_in
from ...models.decoders import tokenizer
from ...models.decoders.decoder import Decoder
from ...models.decoders.files import TOKENIZER, local_file, tokenizer_for
from .graphs import Graphs

_MOST_SAMPLED_LINES = 201


class GenerationData(NamedTuple):
    sets: AllData  # each has one feed: token ids, or an encoder's features
    piece_seconds: float | None = None  # the mean length of a piece of audio, without padding


def read_data(workload: Workload, graphs: Graphs) -> GenerationData:
    places, encoder = find_data(workload, Path()), graphs.encoder
    with errors_about(f"--data {workload.data}"):
        if encoder and encoder.port("ids") is None:
            if kind_of(places) != "sound":
                raise UsageError("its encoder takes no text; give sound, or use --input")
            return _sound(places, workload, encoder)
        if kind_of(places) != "texts":
            raise UsageError("the model takes text; give a .txt file")
        return GenerationData(_texts(places[0], workload, graphs))


def usual_prompt(data: AllData, is_running_text: bool, length: int) -> Array:
    """Returns the start of a continuous text, or else a line of median length."""
    if is_running_text:
        chunks = [_tokens(data, 0)]
        while sum(map(len, chunks)) < length and len(chunks) < data.total:
            chunks.append(_tokens(data, len(chunks)))
        return np.concatenate(chunks)[:length]
    indices = range(0, data.total, -(-data.total // _MOST_SAMPLED_LINES))
    return sorted((_tokens(data, index) for index in indices), key=len)[len(indices) // 2]


def _tokens(data: AllData, number: int) -> Array:
    return np.asarray(to_array(data.read(number).feeds[0].tensors[0])[0])


def _sound(places: list[Path], workload: Workload, encoder: Decoder) -> GenerationData:
    from ...inputs import sound  # it loads libraries that text does not need

    def reject_input(name: str) -> Feed:
        raise UsageError(f"input '{name}' is not Whisper's; give its values with --input")

    samples = sound.read(
        Request(places, encoder.source, encoder.inputs, workload, reject_input, False)
    )

    def read(number: int) -> DataSet:
        ((port, features), *_), name = samples.read(number).items(), samples.name(number)
        feed = Feed(port, (from_array(np.asarray(features)),), reason=samples.reason)
        return DataSet(name, (feed,), samples=[SampleFacts(name)])

    return GenerationData(AllData(samples.total, read), (samples.seconds or 0) / samples.total)


def _texts(path: Path, workload: Workload, graphs: Graphs) -> AllData:
    """Returns chunks of the text for a decoder, or one prompt per line if there is an encoder."""
    if TOKENIZER in workload.companions and not workload.tokenizer:
        text_tokenizer = tokenizer.load(local_file(workload.companions[TOKENIZER]))
    else:
        text_tokenizer = tokenizer.load(tokenizer_for(workload.model, workload.tokenizer))
    if graphs.encoder is None:
        context = graphs.later.context  # the last generated token must also fit
        return passages.chunks(path, text_tokenizer, graphs.vocabulary, context and context - 1)
    lines = lines_in(path)
    if graphs.encoder.context:
        text_tokenizer.enable_truncation(graphs.encoder.context)

    def read(number: int) -> DataSet:
        name, ids = lines.name(number), np.array([text_tokenizer.encode(lines.text(number)).ids])
        return DataSet(name, (Feed("prompt", (from_array(ids),)),), samples=[SampleFacts(name)])

    return AllData(len(lines), read)
