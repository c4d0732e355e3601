"""Lines of text, as strings or through the model's tokenizer."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ..core.errors import UsageError
from ..core.tensors import numpy_dtype
from ..models.decoders import tokenizer
from ..models.decoders.config import Config
from ..models.decoders.decoder import Decoder
from ..models.decoders.files import TOKENIZER_CONFIG, config_beside, file_beside, tokenizer_for
from ..models.decoders.ports import is_decoder
from .reading import Lines, Request, Sample, Samples

_PADDING_TOKENS = ("[PAD]", "<pad>", "<|endoftext|>")


def _as_encoder(request: Request, config: Config) -> Decoder:
    return Decoder(request.source, request.ports, (), config)


def takes_tokens(request: Request) -> bool:
    port = _as_encoder(request, Config({})).port("ids")
    return port is not None and (port.shape or (1,))[-1] != 1


def read(request: Request) -> Samples:
    (path,) = request.files
    lines, what = lines_in(path), f"lines of {path.name}"
    strings = [port for port in request.ports if port.dtype == "string"]
    if len(strings) != 1:
        return tokenised(request, len(lines), lambda n: [lines.text(n)], what, lines.name)
    shape = [1] * max(len(strings[0].shape or ()), 1)

    def sample(number: int) -> Sample:
        return {strings[0].name: np.array([lines.text(number)], object).reshape(shape)}

    return Samples(len(lines), sample, what, lines.name)


def lines_in(path: Path) -> Lines:
    if not (lines := Lines(path)):
        raise UsageError(f"{path} has no text; give one sample on each line")
    return lines


def tokenised(
    request: Request,
    total: int,
    texts_of: Callable[[int], Sequence[str]],
    what: str,
    name_of: Callable[[int], str],
) -> Samples:
    """Returns samples that are tokenised on demand. `texts_of` gives each one's text or pair."""
    name, graph = request.source.file.name, request.source.graph
    model = _as_encoder(request, config_beside(name))
    if (ids_port := model.port("ids")) is None:
        raise UsageError("it takes neither token ids nor one string; give other data than text")
    if graph and is_decoder(request.ports, graph.outputs, {}):
        raise UsageError("it is a decoder, which takes running text; give a .txt file")
    asked = request.workload.tokenizer
    file = tokenizer_for(name, asked)
    declared_length = (ids_port.shape or ("",))[-1]
    # For a hub model, this call downloads the tokenizer's configuration beside the tokenizer.
    file_beside(name, TOKENIZER_CONFIG)
    text_tokenizer, limit = tokenizer.load_with_limit(file)
    if model.context:
        # In RoBERTa-style models, position ids start at 2.
        limit = model.context - 2 if model.context % 64 == 2 else model.context
    longest = declared_length if isinstance(declared_length, int) else limit
    if longest:
        text_tokenizer.enable_truncation(longest)
    vocabulary_size = model.table_rows("ids")

    def sample(number: int) -> Sample:
        encoded = text_tokenizer.encode(*texts_of(number))
        if vocabulary_size and max(encoded.ids, default=0) >= vocabulary_size:
            raise UsageError(
                f"{file} has more tokens than the model's {vocabulary_size:,}; name its own"
            )
        by_role = {
            "ids": encoded.ids,
            "mask": encoded.attention_mask,
            "encoder_mask": encoded.attention_mask,
            "types": encoded.type_ids,
            "positions": range(len(encoded.ids)),
        }
        return {
            port.name: np.array([by_role[role]], numpy_dtype(port.dtype))
            for port in request.ports
            if (role := model.roles.get(port.name, "")) in by_role
        }

    pad_ids = (
        token for token in map(text_tokenizer.token_to_id, _PADDING_TOKENS) if token is not None
    )
    reason = f"{what}, through {asked or file.name}"
    if longest:
        reason += f", cut at {longest:,} tokens"
    return Samples(total, sample, reason, name_of, {ids_port.name: next(pad_ids, 0)})
