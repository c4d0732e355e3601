"""What one generation is asked to do: its tokens, its lengths, and any encoder's inputs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...core.case import Workload
from ...core.errors import UsageError, unknown_name
from ...core.samples import AllData
from ...core.tensors import Array, Feed, Port, Tensor, from_array, numpy_dtype, to_array
from ...models.decoders import tokenizer
from ...models.decoders.decoder import Decoder
from ...models.decoders.ports import axes_of, cannot_drive
from ...models.planning.overrides import Override, read_overrides, with_shape
from ...models.planning.shortcut import USUAL_FLOATS, seed_for
from .graphs import Graphs
from .user_data import read_data, usual_prompt

USUAL_PROMPT, USUAL_TOKENS = 128, 32
_RANDOM_TOKENS, _RANDOM_IN_RANGE, _RANDOM_FEATURES = GENERATED_REASONS = (
    "random tokens",
    "random tokens within --input",
    "generated features",
)
_MOST_TOKENS = 1 << 22  # over the whole batch
_START_TOKENS = Port("decoder_input_ids", "tensor", "int64", ("batch", "sequence"))
_SECONDS_PER_FRAME = 0.01  # of Whisper's spectrogram


class Request(NamedTuple):
    ids: Array  # the decoder's, for each batch item: the depth and then its prompt
    depth: int
    tokens: int
    prompt: Feed | None  # as it is shown; it is the encoder's where there is one that takes text
    encoder_feeds: dict[str, Feed]
    overrides: dict[str, Override]
    sound_seconds: float | None = None  # of the user's own, without its padding

    @property
    def batch(self) -> int:
        return len(self.ids)

    @property
    def prompt_tokens(self) -> int | None:
        return self.prompt.tensors[0].shape[1] if self.prompt else None

    @property
    def total(self) -> int:
        """The tokens that the decoder holds at the end, with the last one that it chose."""
        return int(self.ids.shape[1]) + self.tokens

    @property
    def audio_seconds(self) -> float | None:
        """Of one batch item."""
        if self.sound_seconds:
            return self.sound_seconds
        features = self.encoder_feeds.get("input_features")
        return features.tensors[0].shape[-1] * _SECONDS_PER_FRAME if features else None


def request_of(workload: Workload, graphs: Graphs, like: Request | None = None) -> Request:
    """With `like`, the tokens are that one's."""
    asked = workload.generation
    assert asked is not None
    ports = {port.name: port for graph in reversed(graphs.every) for port in graph.inputs}
    reader = graphs.encoder or graphs.embedding or graphs.first
    text_port = reader.port("ids")
    if graphs.encoder:
        ports[_START_TOKENS.name] = _START_TOKENS
    if text_port:  # the prompt's length is free, even where the graph takes one token at a time
        ports[text_port.name] = replace(text_port, shape=_START_TOKENS.shape)
    elif not graphs.encoder:
        raise cannot_drive(
            graphs.first.port("embeds") or graphs.first.inputs[0],
            "is no list of token ids; name a decoder, with any embed_tokens.onnx beside it",
        )
    names = {axis for port in ports.values() for axis in axes_of(port) if isinstance(axis, str)}
    for name in workload.dims.keys() - names:
        raise unknown_name("dynamic dimension", name, sorted(names))
    overrides = read_overrides(workload, list(ports.values()))
    exact, seconds = _exact_prompt(workload, text_port, overrides), None
    if workload.data and not exact:
        data = read_data(workload, graphs)
        if text_port:
            exact = _prompt_from(data.sets, workload, graphs)
        elif (sound := data.sets.read(0).feeds[0]).name not in overrides:
            # Every piece is padded to one length and gets as many tokens, so one stands for all.
            overrides[sound.name], seconds = sound, data.piece_seconds
    batch = _batch(workload, graphs, exact, overrides)
    start = _start_tokens(graphs, overrides, batch) if graphs.encoder else None
    length, tokens = _lengths(workload, graphs, exact, start, batch)
    if like:
        ids, prompt = like.ids, like.prompt
    else:
        ids, prompt = _tokens(workload, graphs, text_port, overrides, exact, (batch, length))
        ids = ids if start is None else start
    if prompt and text_port:
        tensor = from_array(to_array(prompt.tensors[0]).astype(numpy_dtype(text_port.dtype)))
        prompt = replace(prompt, name=text_port.name, tensors=(tensor,))
    feeds = encoder_feeds(workload, graphs.encoder, prompt, overrides, batch)
    rest = {
        k: v for k, v in overrides.items() if k not in (prompt and prompt.name, "decoder_input_ids")
    }
    return Request(ids, asked.depth, like.tokens if like else tokens, prompt, feeds, rest, seconds)


def _exact_prompt(
    workload: Workload, port: Port | None, overrides: dict[str, Override]
) -> tuple[Array, str] | None:
    asked = workload.generation
    assert asked is not None
    given = overrides.get(port.name) if port else None
    ways = [asked.prompt is not None, asked.text is not None, isinstance(given, Feed)]
    if port is None and any(ways):
        raise UsageError("its encoder takes no text; leave out --prompt and --text")
    if sum(ways) > 1:
        raise UsageError(
            "--prompt, --text and an --input of token ids each set the prompt; give one"
        )
    if asked.text is not None:
        return np.array([tokenizer.encode(asked.companions, asked.text)]), "the tokens of --text"
    return (to_array(given.tensors[0]), given.reason) if isinstance(given, Feed) else None


def _prompt_from(data: AllData, workload: Workload, graphs: Graphs) -> tuple[Array, str]:
    """A text that is shorter than --prompt is repeated."""
    asked = workload.generation
    assert asked is not None
    room = (graphs.later.context or _MOST_TOKENS) - asked.depth
    room = room - asked.tokens if asked.tokens else max(room - USUAL_TOKENS, room // 2)
    length = min(asked.prompt or max(min(USUAL_PROMPT, room), 1), _MOST_TOKENS)
    ids = usual_prompt(data, graphs.encoder is None, length)
    reason = "a line of median length" if graphs.encoder else "the start of the text"
    return np.resize(ids, (1, length if asked.prompt else len(ids))), f"{reason}, from --data"


def _batch(
    workload: Workload, graphs: Graphs, exact: tuple[Array, str] | None, given: dict[str, Override]
) -> int:
    rows = [len(exact[0])] if exact else []
    for port in graphs.encoder.inputs if graphs.encoder else ():
        if isinstance(feed := given.get(port.name), Feed) and feed.tensors:
            rows += feed.tensors[0].shape[:1]
    fixed = graphs.first.token_axes[0]
    batch = workload.batch or max([*rows, fixed if isinstance(fixed, int) else 1])
    if set(rows) - {1, batch}:
        raise UsageError(f"--input has {max(rows)} rows, but the batch is {batch}; make them agree")
    if isinstance(fixed, int) and fixed != batch:
        raise UsageError(f"its batch is fixed at {fixed}, so {batch} cannot apply; leave it out")
    return batch


def _start_tokens(graphs: Graphs, overrides: dict[str, Override], batch: int) -> Array:
    given = overrides.get(_START_TOKENS.name)
    if given and not isinstance(given, Feed):
        raise UsageError(f"--input {_START_TOKENS.name} needs a list, such as [[0]]")
    usual = np.array([graphs.later.config.start_tokens()])
    ids = to_array(given.tensors[0]) if isinstance(given, Feed) else usual
    return _for_batch(_checked(ids, graphs.vocabulary), batch)


def _for_batch(rows: Array, batch: int) -> Array:
    return rows if len(rows) == batch else np.repeat(rows[:1], batch, axis=0)


def _checked(ids: Array, vocabulary: int) -> Array:
    if not ids.size or ids.min() < 0 or ids.max() >= vocabulary:
        raise UsageError(
            f"its token ids run from 0 to {vocabulary - 1:,}; give at least one of those"
        )
    return ids.astype(np.int64)


def _lengths(
    workload: Workload,
    graphs: Graphs,
    exact: tuple[Array, str] | None,
    start: Array | None,
    batch: int,
) -> tuple[int, int]:
    """The prompt's and the answer's. A default shrinks to fit a short context."""
    asked = workload.generation
    assert asked is not None
    if asked.depth and graphs.encoder:
        raise UsageError("--depth is for models with no encoder; leave it out")
    context = graphs.later.context or _MOST_TOKENS
    prompt = exact[0].shape[1] if exact else asked.prompt
    room = context - asked.depth - ((prompt or 0) if start is None else start.shape[1])
    tokens = asked.tokens or max(min(USUAL_TOKENS, room if prompt else room // 2), 1)
    if graphs.encoder:
        limit = graphs.encoder.context or _MOST_TOKENS
        if (prompt := prompt or min(USUAL_PROMPT, limit)) > limit:
            raise UsageError(f"a prompt of {prompt:,} is past its context of {limit:,}; shorten it")
    prompt = prompt or max(min(USUAL_PROMPT, room - tokens), 1)
    held = asked.depth + (prompt if start is None else start.shape[1])
    if batch * max(held + tokens, prompt) > _MOST_TOKENS:
        raise UsageError(f"the limit is {_MOST_TOKENS:,} tokens over the batch; give fewer")
    if held + tokens > context:
        raise UsageError(
            f"{held:,} tokens and {tokens:,} new ones are past its context of {context:,}; "
            "lower --prompt, --depth or --tokens"
        )
    return prompt, tokens


def _tokens(
    workload: Workload,
    graphs: Graphs,
    port: Port | None,
    overrides: dict[str, Override],
    exact: tuple[Array, str] | None,
    shape: tuple[int, int],
) -> tuple[Array, Feed | None]:
    """Returns the tokens of the depth and the prompt, and the prompt alone as a feed."""
    assert workload.generation is not None
    if port is None:
        return np.zeros((shape[0], 0), np.int64), None
    vocabulary = (graphs.encoder and graphs.encoder.table_rows("ids")) or graphs.vocabulary
    whole = Tensor("int64", (), (0, vocabulary - 1))
    if exact:
        prompt, reason = _for_batch(exact[0], shape[0]), exact[1]
    else:
        given = overrides.get(port.name)
        scalar, reason = (given, _RANDOM_IN_RANGE) if given else (whole, _RANDOM_TOKENS)
        assert isinstance(scalar, Tensor)
        prompt = to_array(replace(scalar, shape=shape, seed=seed_for(workload, 0)))
    prompt = _checked(prompt, vocabulary)
    depth = replace(whole, shape=(shape[0], workload.generation.depth), seed=seed_for(workload, 1))
    feed = Feed(port.name, (from_array(prompt),), reason=reason)
    return np.hstack([to_array(depth), prompt]), feed


def encoder_feeds(
    workload: Workload,
    encoder: Decoder | None,
    prompt: Feed | None,
    overrides: dict[str, Override],
    batch: int,
) -> dict[str, Feed]:
    feeds = {}
    for index, port in enumerate(encoder.inputs) if encoder else ():
        assert encoder is not None
        role, given = encoder.roles.get(port.name), overrides.get(port.name)
        if prompt and role == "ids":
            feeds[port.name] = prompt
        elif isinstance(given, Feed):
            tensors = (from_array(_for_batch(to_array(each), batch)) for each in given.tensors)
            feeds[port.name] = replace(given, tensors=tuple(tensors))
        elif prompt and role in ("mask", "encoder_mask", "types"):
            value = int(role != "types")
            tensor = given or Tensor(port.dtype, (), (value, value))
            tensor = with_shape(tensor, prompt.tensors[0].shape)
            feeds[port.name] = Feed(port.name, (tensor,), reason="nothing is padded")
        elif "float" in port.dtype:
            tensor = given or Tensor(port.dtype, (), USUAL_FLOATS)
            tensor = with_shape(tensor, _feature_shape(encoder, port, batch, workload))
            tensor = replace(tensor, seed=seed_for(workload, 2 + index))
            feeds[port.name] = Feed(port.name, (tensor,), reason=_RANDOM_FEATURES)
        else:
            raise cannot_drive(port, "of the encoder is unknown; give its values with --input")
    return feeds


def _feature_shape(encoder: Decoder, port: Port, batch: int, workload: Workload) -> tuple[int, ...]:
    config, usual = encoder.config, dict[int, int | None]()
    if port.name == "input_features":
        # Whisper's first convolutions halve the frames.
        positions = config.number("max_source_positions")
        usual = {1: config.number("num_mel_bins"), 2: positions and 2 * positions}
    elif port.name == "pixel_values":
        usual = dict(enumerate(config.image_shape(), 1))
    sizes = [batch]
    for place, axis in enumerate(axes_of(port)[1:], 1):
        size = axis if isinstance(axis, int) else workload.dims.get(axis) or usual.get(place)
        if not size:
            raise cannot_drive(port, f"has an axis of unknown size; give --dim '{axis}=N'")
        sizes.append(size)
    return tuple(sizes)
