"""Works out a generation's prompt, its lengths and the inputs of its encoder, if it has one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...core.case import Workload
from ...core.errors import UsageError, unknown_name
from ...core.samples import AllData
from ...core.tensors import Array, Feed, Port, Tensor, from_array, numpy_dtype, to_array
from ...inputs.planning.overrides import Override, read_overrides, with_shape
from ...inputs.planning.shortcut import USUAL_FLOATS, seed_for
from ...models.decoders import tokenizer
from ...models.decoders.decoder import Decoder
from ...models.decoders.ports import axes_of, unsupported_input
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
    ids: Array  # the decoder's tokens for each batch item: `depth` earlier ones, then the prompt
    depth: int
    tokens: int
    prompt: Feed | None  # as shown to the user; it goes to the encoder if that takes text
    encoder_feeds: dict[str, Feed]
    overrides: dict[str, Override]
    sound_seconds: float | None = None  # the length of the user's audio, without padding

    @property
    def batch(self) -> int:
        return len(self.ids)

    @property
    def prompt_tokens(self) -> int | None:
        return self.prompt.tensors[0].shape[1] if self.prompt else None

    @property
    def total(self) -> int:
        """The length of the decoder's sequence at the end, including the last generated token."""
        return int(self.ids.shape[1]) + self.tokens

    @property
    def audio_seconds(self) -> float | None:
        """The length of the audio in one batch item."""
        if self.sound_seconds:
            return self.sound_seconds
        features = self.encoder_feeds.get("input_features")
        return features.tensors[0].shape[-1] * _SECONDS_PER_FRAME if features else None


def request_of(workload: Workload, graphs: Graphs, like: Request | None = None) -> Request:
    """Builds the request. With `like`, its prompt and its number of new tokens are reused."""
    asked = workload.generation
    assert asked is not None
    ports = {port.name: port for graph in reversed(graphs.every) for port in graph.inputs}
    reader = graphs.encoder or graphs.embedding or graphs.first
    text_port = reader.port("ids")
    if graphs.encoder:
        ports[_START_TOKENS.name] = _START_TOKENS
    if text_port:  # the prompt may have any length, even if the graph takes one token at a time
        ports[text_port.name] = replace(text_port, shape=_START_TOKENS.shape)
    elif not graphs.encoder:
        raise unsupported_input(
            graphs.first.port("embeds") or graphs.first.inputs[0],
            "is no list of token ids; name a decoder, with any embed_tokens.onnx beside it",
        )
    names = {axis for port in ports.values() for axis in axes_of(port) if isinstance(axis, str)}
    if unknown := workload.dims.keys() - names:
        raise unknown_name("dynamic dimension", next(iter(unknown)), sorted(names))
    overrides = read_overrides(workload, list(ports.values()))
    exact, seconds = _exact_prompt(workload, text_port, overrides), None
    if workload.data and not exact:
        data = read_data(workload, graphs)
        if text_port:
            exact = _prompt_from(data.sets, workload, graphs)
        elif (sound := data.sets.read(0).feeds[0]).name not in overrides:
            # Every piece of audio is padded to the same length and generates the same number of
            # tokens, so timing the first is enough.
            overrides[sound.name], seconds = sound, data.piece_seconds
    batch = _batch_size(workload, graphs, exact, overrides)
    start = _start_tokens(graphs, overrides, batch) if graphs.encoder else None
    length, tokens = _lengths(workload, graphs, exact, start, batch)
    if like:
        ids, prompt = like.ids, like.prompt
    else:
        ids, prompt = _prompt_tokens(workload, graphs, text_port, overrides, exact, (batch, length))
        if start is not None:
            ids = start
    if prompt and text_port:
        tensor = from_array(to_array(prompt.tensors[0]).astype(numpy_dtype(text_port.dtype)))
        prompt = replace(prompt, name=text_port.name, tensors=(tensor,))
    feeds = encoder_feeds(workload, graphs.encoder, prompt, overrides, batch)
    used = (prompt.name if prompt else None, "decoder_input_ids")
    rest = {name: override for name, override in overrides.items() if name not in used}
    return Request(ids, asked.depth, like.tokens if like else tokens, prompt, feeds, rest, seconds)


def _exact_prompt(
    workload: Workload, port: Port | None, overrides: dict[str, Override]
) -> tuple[Array, str] | None:
    asked = workload.generation
    assert asked is not None
    given = overrides.get(port.name) if port else None
    is_given = [asked.prompt is not None, asked.text is not None, isinstance(given, Feed)]
    if port is None and any(is_given):
        raise UsageError("its encoder takes no text; leave out --prompt and --text")
    if sum(is_given) > 1:
        raise UsageError(
            "--prompt, --text and an --input of token ids each set the prompt; give one"
        )
    if asked.text is not None:
        return np.array([tokenizer.encode(asked.companions, asked.text)]), "the tokens of --text"
    return (to_array(given.tensors[0]), given.reason) if isinstance(given, Feed) else None


def _prompt_from(data: AllData, workload: Workload, graphs: Graphs) -> tuple[Array, str]:
    """Returns a prompt from --data, and its reason. A text shorter than --prompt is repeated."""
    asked = workload.generation
    assert asked is not None
    room = (graphs.later.context or _MOST_TOKENS) - asked.depth
    room = room - asked.tokens if asked.tokens else max(room - USUAL_TOKENS, room // 2)
    length = min(asked.prompt or max(min(USUAL_PROMPT, room), 1), _MOST_TOKENS)
    ids = usual_prompt(data, graphs.encoder is None, length)
    reason = "a line of median length" if graphs.encoder else "the start of the text"
    return np.resize(ids, (1, length if asked.prompt else len(ids))), f"{reason}, from --data"


def _batch_size(
    workload: Workload, graphs: Graphs, exact: tuple[Array, str] | None, given: dict[str, Override]
) -> int:
    rows = [len(exact[0])] if exact else []
    if graphs.encoder:
        for port in graphs.encoder.inputs:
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
    return _repeated_to_batch(_checked_ids(ids, graphs.vocabulary), batch)


def _repeated_to_batch(rows: Array, batch: int) -> Array:
    return rows if len(rows) == batch else np.repeat(rows[:1], batch, axis=0)


def _checked_ids(ids: Array, vocabulary: int) -> Array:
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
    """Returns the lengths of the prompt and the answer. Defaults shrink to fit a short context."""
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
    input_length = asked.depth + (prompt if start is None else start.shape[1])
    if batch * max(input_length + tokens, prompt) > _MOST_TOKENS:
        raise UsageError(f"the limit is {_MOST_TOKENS:,} tokens over the batch; give fewer")
    if input_length + tokens > context:
        raise UsageError(
            f"{input_length:,} tokens and {tokens:,} new ones are past its context of {context:,}; "
            "lower --prompt, --depth or --tokens"
        )
    return prompt, tokens


def _prompt_tokens(
    workload: Workload,
    graphs: Graphs,
    port: Port | None,
    overrides: dict[str, Override],
    exact: tuple[Array, str] | None,
    shape: tuple[int, int],
) -> tuple[Array, Feed | None]:
    """Returns the --depth tokens followed by the prompt, and the prompt alone as a feed."""
    assert workload.generation is not None
    if port is None:
        return np.zeros((shape[0], 0), np.int64), None
    vocabulary = (graphs.encoder and graphs.encoder.table_rows("ids")) or graphs.vocabulary
    any_token = Tensor("int64", (), (0, vocabulary - 1))
    if exact:
        prompt, reason = _repeated_to_batch(exact[0], shape[0]), exact[1]
    else:
        given = overrides.get(port.name)
        scalar, reason = (given, _RANDOM_IN_RANGE) if given else (any_token, _RANDOM_TOKENS)
        assert isinstance(scalar, Tensor)
        prompt = to_array(replace(scalar, shape=shape, seed=seed_for(workload, 0)))
    prompt = _checked_ids(prompt, vocabulary)
    depth = replace(
        any_token, shape=(shape[0], workload.generation.depth), seed=seed_for(workload, 1)
    )
    feed = Feed(port.name, (from_array(prompt),), reason=reason)
    return np.hstack([to_array(depth), prompt]), feed


def encoder_feeds(
    workload: Workload,
    encoder: Decoder | None,
    prompt: Feed | None,
    overrides: dict[str, Override],
    batch: int,
) -> dict[str, Feed]:
    if encoder is None:
        return {}
    feeds = {}
    for index, port in enumerate(encoder.inputs):
        role, given = encoder.roles.get(port.name), overrides.get(port.name)
        if prompt and role == "ids":
            feeds[port.name] = prompt
        elif isinstance(given, Feed):
            tensors = (
                from_array(_repeated_to_batch(to_array(each), batch)) for each in given.tensors
            )
            feeds[port.name] = replace(given, tensors=tuple(tensors))
        elif prompt and role in ("mask", "encoder_mask", "types"):
            value = 0 if role == "types" else 1
            tensor = given or Tensor(port.dtype, (), (value, value))
            tensor = with_shape(tensor, prompt.tensors[0].shape)
            feeds[port.name] = Feed(port.name, (tensor,), reason="nothing is padded")
        elif "float" in port.dtype:
            tensor = given or Tensor(port.dtype, (), USUAL_FLOATS)
            tensor = with_shape(tensor, _feature_shape(encoder, port, batch, workload))
            tensor = replace(tensor, seed=seed_for(workload, 2 + index))
            feeds[port.name] = Feed(port.name, (tensor,), reason=_RANDOM_FEATURES)
        else:
            raise unsupported_input(port, "of the encoder is unknown; give its values with --input")
    return feeds


def _feature_shape(encoder: Decoder, port: Port, batch: int, workload: Workload) -> tuple[int, ...]:
    config, defaults = encoder.config, dict[int, int | None]()
    if port.name == "input_features":
        # Whisper's first convolutions halve the number of frames.
        positions = config.number("max_source_positions")
        defaults = {1: config.number("num_mel_bins"), 2: positions and 2 * positions}
    elif port.name == "pixel_values":
        defaults = dict(enumerate(config.image_shape(), 1))
    sizes = [batch]
    for index, axis in enumerate(axes_of(port)[1:], 1):
        size = axis if isinstance(axis, int) else workload.dims.get(axis) or defaults.get(index)
        if not size:
            raise unsupported_input(port, f"has an axis of unknown size; give --dim '{axis}=N'")
        sizes.append(size)
    return tuple(sizes)
