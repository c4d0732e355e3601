"""Lines of text, as strings or through the model's tokenizer."""

import io
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...core.errors import UsageError
from ...core.tensors import numpy_dtype
from ..decoders import tokenizer
from ..decoders.config import Config
from ..decoders.decoder import Decoder
from ..decoders.files import config_beside, tokenizer_for
from ..decoders.ports import is_decoder
from .reading import Request, Sample, Samples, text_of

_USUAL_CONTEXT = 512
_PADDING_WORDS = ("[PAD]", "<pad>", "<|endoftext|>")


def _as_encoder(request: Request, config: Config) -> Decoder:
    return Decoder(request.source, request.ports, (), config)


def takes_tokens(request: Request) -> bool:
    port = _as_encoder(request, Config({})).port("ids")
    return port is not None and (port.shape or (1,))[-1] != 1


def read(request: Request) -> Samples:
    (path,) = request.files
    lines, numbers = numbered_lines(path)

    def name(number: int) -> str:
        return f"line {numbers[number]:,}"

    strings = [port for port in request.ports if port.dtype == "string"]
    if len(strings) != 1:
        return from_lines(request, lines, f"lines of {path.name}", name)
    shape = [1] * max(len(strings[0].shape or ()), 1)
    return Samples(
        len(lines),
        lambda n: {strings[0].name: np.array([lines[n]], object).reshape(shape)},
        f"lines of {path.name}",
        name,
    )


def numbered_lines(path: Path) -> tuple[list[str], Sequence[int]]:
    """Returns the lines that are not blank, and their numbers in the file."""
    lines, numbers = list[str](), array("q")
    for number, line in enumerate(io.StringIO(text_of(path), newline=None), 1):
        if line.strip():
            lines.append(line.strip())
            numbers.append(number)
    if not lines:
        raise UsageError(f"{path} has no text; give one sample on each line")
    return lines, numbers


def from_lines(
    request: Request, lines: Sequence[str], what: str, name_of: Callable[[int], str]
) -> Samples:
    name, graph = request.source.file.name, request.source.graph
    model = _as_encoder(request, config_beside(name))
    if (ids_port := model.port("ids")) is None:
        raise UsageError("it takes neither token ids nor one string; give other data than text")
    if graph and is_decoder(request.ports, graph.outputs, {}):
        raise UsageError("it is a decoder, which takes running text; give a .txt file")
    asked = request.workload.tokenizer
    file = tokenizer_for(name, asked)
    fixed = (ids_port.shape or ("",))[-1]
    # RoBERTa and its kin have two positions more than they can use.
    context = model.context - 2 * (model.context % 64 == 2) if model.context else _USUAL_CONTEXT
    longest = fixed if isinstance(fixed, int) else context
    words = tokenizer.load(file)
    words.enable_truncation(longest)
    rows = model.table_rows("ids")

    def sample(number: int) -> Sample:
        encoded = words.encode(lines[number])
        if rows and max(encoded.ids, default=0) >= rows:
            raise UsageError(f"{file} has more tokens than the model's {rows:,}; name its own")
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

    pads = (token for token in map(words.token_to_id, _PADDING_WORDS) if token is not None)
    reason = f"{what}, through {asked or file.name}, cut at {longest:,} tokens"
    return Samples(len(lines), sample, reason, name_of, {ids_port.name: next(pads, 0)})
