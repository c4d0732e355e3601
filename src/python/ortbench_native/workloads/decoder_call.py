"""One call of a decoder, in a state that occurs while it generates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError, unknown_name
from ..core.tensors import Feed, InputSet, Port, Shape, Tensor, from_array, numpy_dtype
from ..core.text import natural_key
from ..models.decoders.decoder import Decoder
from ..models.decoders.files import config_beside
from ..models.decoders.ports import STEPPED_ROLES, CacheSizes, axes_of, is_cross, stepped_shape
from ..models.planning.overrides import Override, given_shapes, read_overrides, with_shape
from ..models.planning.planner import Decisions, Planner
from ..models.planning.shortcut import USUAL_FLOATS, seed_for
from ..models.source import Source
from ..records import DecoderCall
from ..workers.worker import Session
from .probe import Prober
from .program import Program, Step

_USUAL_LENGTH = 128


class _Inconsistent(BenchmarkError):
    """The user's sizes describe no call that a generation makes."""


def decoder_program(
    source: Source, session: Session, workload: Workload, prober: Prober, like: Program | None
) -> Program | None:
    """Returns None where the general planner must do, unless the user asked for a phase."""
    try:
        call = Call(source, session, workload, like)
        feeds = call.feeds()
        outcome = prober.attempt(feeds)
        if outcome.error and not outcome.timed_out:
            raise BenchmarkError(
                f"a {call.state.phase} call fails ({outcome.error}); check the sizes"
            )
    except BenchmarkError as error:
        if workload.phase or isinstance(error, UsageError):
            raise
        return None
    dims = dims_of(session.inputs, feeds)
    # After its first call, a merged decoder gives empty constants for the encoder's caches.
    unused = tuple(port.name for port in session.outputs if is_cross(port) and call.state.cached)
    steps, batches = (Step(source, (feeds,)),), (call.batch,)
    program = Program(steps, session.inputs, session.outputs, (dims,), batches)
    return program._replace(decoder_call=call.state, unused_outputs=unused)


def dims_of(ports: Sequence[Port], feeds: InputSet) -> dict[str, int]:
    return _sizes_of_axes(ports, {f.name: f.tensors[0].shape for f in feeds if f.tensors})


def _sizes_of_axes(ports: Sequence[Port], shapes: Mapping[str, Shape]) -> dict[str, int]:
    return {
        axis: size
        for port in ports
        for axis, size in zip(axes_of(port), shapes.get(port.name, ()), strict=False)
        if isinstance(axis, str)
    }


class _Given(NamedTuple):
    """The sizes that the user set, by whichever flag."""

    dims: Mapping[str, int]
    shapes: Mapping[str, Shape]

    def size(self, port: Port | None, place: int | None) -> int | None:
        if port is None or place is None or place >= len(axes := axes_of(port)):
            return None
        if len(shape := self.shapes.get(port.name, ())) == len(axes):
            return shape[place]
        return axis if isinstance(axis := axes[place], int) else self.dims.get(axis)


class Call:
    def __init__(
        self, source: Source, session: Session, workload: Workload, like: Program | None
    ) -> None:
        self._workload = workload
        config = config_beside(source.file.name)
        self._decoder = decoder = Decoder(source, session.inputs, session.outputs, config)
        names = {axis for port in session.inputs for axis in axes_of(port) if isinstance(axis, str)}
        for name in () if like else workload.dims.keys() - names:
            raise unknown_name("dynamic dimension", name, sorted(names))
        self._overrides: dict[str, Override] = (
            {} if like else read_overrides(workload, session.inputs)
        )
        shapes = {} if like else given_shapes(workload, self._overrides)
        self._given = _Given(_sizes_of_axes(session.inputs, shapes) | workload.dims, shapes)
        tokens = decoder.port("ids", "embeds")
        self.batch = self._given.size(tokens, 0) or workload.batch or 1
        if like:
            self.batch = like.batches[0] or 1
        elif workload.batch not in (None, self.batch):
            raise _Inconsistent(f"its batch is {self.batch}, so --batch cannot apply; leave it out")
        self._sizes: CacheSizes = decoder.cache_sizes(self.batch, self._given.dims)
        own = decoder.partners(session.outputs, workload.feedback)
        others = [port for port in session.inputs if port.name not in decoder.roles]
        caches = [p for p in others if p.name in own or (is_cross(p) and "past" in p.name)]
        # In the same order for any exporter, so that two sides get the same values.
        self._caches = sorted(caches, key=lambda port: natural_key(port.name))
        self._others = [port for port in others if port not in caches]
        self._has_encoder = bool(decoder.port("encoded") or any(map(is_cross, caches)))
        self.state = like.decoder_call if like and like.decoder_call else self._state()

    def _length_of(self, is_of_encoder: bool) -> int | None:
        ports = [port for port in self._caches if is_cross(port) == is_of_encoder]
        sizes = (self._given.size(port, self._sizes.length_axis(port)) for port in ports)
        return next((size for size in sizes if size is not None), None)

    def _state(self) -> DecoderCall:
        decoder, given = self._decoder, self._given
        tokens, mask = decoder.port("ids", "embeds"), decoder.port("mask")
        new, cached, total = given.size(tokens, 1), self._length_of(False), given.size(mask, 1)
        # Some exporters give the mask's axis the name of the new tokens'.
        if mask and mask.name not in given.shapes and axes_of(mask)[1:] == decoder.token_axes[1:]:
            total = None
        if total is not None and (new is None) != (cached is None):
            new, cached = (total - (cached or 0), cached) if new is None else (new, total - new)
        phase = self._workload.phase or self._likely_phase(new, cached)
        if phase == "decode" and not self._caches:
            raise UsageError("it takes no cache, so it has no decode step; use --phase prefill")
        context = decoder.context
        usual = min(_USUAL_LENGTH, context - 1) if context else _USUAL_LENGTH
        if phase == "decode":
            new = new or 1
            cached = (total - new if total else usual) if cached is None else cached
        else:
            usual = len(decoder.config.start_tokens()) if self._has_encoder else usual
            new, cached = new or total or usual, cached or 0
        if min(new - 1, cached) < 0 or total not in (None, new + cached):
            raise _Inconsistent("the mask must cover the cache and the new tokens; change a size")
        if context and new + cached > context:
            message = f"{new + cached:,} tokens are past its context of {context:,}; give fewer"
            raise _Inconsistent(message)
        encoded = self._encoded_length() if self._has_encoder else None
        return DecoderCall(phase=phase, new=new, cached=cached, encoded=encoded)

    def _likely_phase(self, new: int | None, cached: int | None) -> str:
        branch = self._decoder.port("branch")
        given = self._workload.overrides.get(branch.name, "") if branch else ""
        is_first = cached == 0 or given.strip("[] ").lower() in ("0", "false")
        return "prefill" if is_first or (new or 1) > 1 or not self._caches else "decode"

    def _encoded_length(self) -> int:
        given = (self._given.size(self._decoder.port(r), 1) for r in ("encoded", "encoder_mask"))
        usual = self._decoder.config.number("max_source_positions") or _USUAL_LENGTH
        return next(filter(None, given), None) or self._length_of(True) or usual

    def feeds(self) -> tuple[Feed, ...]:
        ports = [port for port in self._decoder.inputs if port not in self._others]
        feeds = {port.name: self._feed(port) for port in ports}
        if self._others:
            shapes = {name: feed.tensors[0].shape for name, feed in feeds.items() if feed.tensors}
            feeds |= {feed.name: feed for feed in self._other_feeds(_sizes_of_axes(ports, shapes))}
        return tuple(feeds[port.name] for port in self._decoder.inputs)

    def _other_feeds(self, sizes: Mapping[str, int]) -> tuple[Feed, ...]:
        names, asked = {port.name for port in self._others}, self._workload
        axes = {axis for port in self._others for axis in axes_of(port)}
        workload = Workload(
            model=asked.model,
            dims={axis: size for axis, size in (asked.dims | dict(sizes)).items() if axis in axes},
            shapes={name: shape for name, shape in asked.shapes.items() if name in names},
            overrides={name: text for name, text in asked.overrides.items() if name in names},
            seed=asked.seed,
        )
        return Planner(self._others, None, workload).propose(Decisions()).feeds

    def _feed(self, port: Port) -> Feed:
        if isinstance(given := self._overrides.get(port.name), Feed):
            return given
        tensor, reason = self._cache(port) if port in self._caches else self._by_role(port)
        if self._given.shapes.get(port.name, tensor.shape) != tensor.shape:
            raise _Inconsistent(f"the shape of '{port.name}' does not fit the others; leave it out")
        if given:
            tensor, reason = (
                replace(with_shape(given, tensor.shape), seed=tensor.seed),
                "given by --input",
            )
        is_open = any(isinstance(axis, str) for axis in axes_of(port))
        guessed = is_open and not self._guessed_lengths().isdisjoint(tensor.shape[1:])
        return Feed(port.name, (tensor,), reason=reason, guessed=guessed)

    def _guessed_lengths(self) -> set[int]:
        decoder, state = self._decoder, self.state
        new, total = (self._given.size(decoder.port(*r), 1) for r in (("ids", "embeds"), ("mask",)))
        is_set = total or (self._length_of(False) is not None if state.phase == "decode" else new)
        lengths = set() if is_set else {state.cached or state.new, state.cached + state.new}
        if state.encoded == _USUAL_LENGTH and _USUAL_LENGTH not in self._given.dims.values():
            lengths.add(_USUAL_LENGTH)
        return lengths - {1}

    def _cache(self, port: Port) -> tuple[Tensor, str]:
        state, seed = self.state, seed_for(self._workload, 2 + self._caches.index(port))
        length = (state.encoded or 0) if is_cross(port) and state.cached else state.cached
        shape = self._sizes.shape(port, length)
        if not state.cached:
            return Tensor(port.dtype, shape, (0, 0)), "nothing is cached yet"
        bounds = USUAL_FLOATS if "float" in port.dtype else (0, 0)
        return Tensor(port.dtype, shape, bounds, seed), f"the cache of {length:,} tokens"

    def _by_role(self, port: Port) -> tuple[Tensor, str]:
        role, state, axes = self._decoder.roles[port.name], self.state, axes_of(port)
        total = state.encoded or 0 if role == "encoder_mask" else state.new + state.cached
        if role in ("embeds", "encoded"):
            length = state.new if role == "embeds" else state.encoded or 0
            hidden = self._given.size(port, 2) or self._decoder.config.number(
                "hidden_size", "d_model"
            )
            shape = self.batch, length, hidden or _USUAL_LENGTH
            seed = seed_for(self._workload, int(role == "encoded"))
            return Tensor(port.dtype, shape, USUAL_FLOATS, seed), f"{length:,} tokens' vectors"
        if role in (*STEPPED_ROLES, "encoder_mask"):
            sizes = stepped_shape(port, role, self.batch, state.new, total)
        else:
            sizes = tuple(axis if isinstance(axis, int) else 1 for axis in axes)
        if role == "ids":
            bounds = 0, (self._decoder.vocabulary or 2) - 1
            return Tensor(port.dtype, sizes, bounds, seed_for(self._workload, 0)), "the new tokens"
        if role in ("positions", "cache_position"):
            positions = np.arange(state.cached, total, dtype=numpy_dtype(port.dtype))
            return from_array(np.broadcast_to(positions, sizes)), "the new tokens' positions"
        value, reason = {
            "mask": (1, "every token is seen"),
            "encoder_mask": (1, "every token is seen"),
            "types": (0, "one kind of token"),
            "past_length": (state.cached, "the tokens in the cache"),
            "total_length": (total, "all tokens"),
            "last_position": (total - 1, "the last token's position"),
            "branch": (int(state.cached > 0), "whether there is a cache"),
            "logits_to_keep": (1, "only the last token's are needed"),
        }[role]
        return Tensor(port.dtype, sizes, (value, value)), reason
