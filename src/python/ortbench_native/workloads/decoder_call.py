"""Builds the inputs for one prefill or decode call of a decoder, as it occurs in a generation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError, unknown_name
from ..core.tensors import Feed, InputSet, Port, Shape, Tensor, from_array, numpy_dtype
from ..core.text import natural_key
from ..inputs.planning.overrides import Override, given_shapes, read_overrides, with_shape
from ..inputs.planning.planner import Decisions, Planner
from ..inputs.planning.shortcut import USUAL_FLOATS, seed_for
from ..models.decoders.decoder import Decoder
from ..models.decoders.files import config_beside
from ..models.decoders.ports import STEPPED_ROLES, CacheSizes, axes_of, is_cross, stepped_shape
from ..models.source import Source
from ..results.records import DecoderCall
from ..workers.worker import Session
from .probe import Prober
from .program import Program

_DEFAULT_LENGTH = 128


class _InconsistentSizes(BenchmarkError):
    """The sizes that the user gave do not match any call that a generation could make."""


def decoder_program(
    source: Source, session: Session, workload: Workload, prober: Prober, like: Program | None
) -> Program | None:
    """Returns the program for one decoder call, or None to fall back to the general planner.

    There is no fallback after a usage error, or if the user gave --phase. The error is raised.
    """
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
    # After its first call, a merged decoder outputs empty constants for the cross-attention caches.
    unused = tuple(port.name for port in session.outputs if is_cross(port) and call.state.cached)
    batches = (call.batch,)
    program = Program((source,), (feeds,), session.inputs, session.outputs, (dims,), batches)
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


class _GivenSizes(NamedTuple):
    """The sizes that the user set, with any flag."""

    dims: Mapping[str, int]
    shapes: Mapping[str, Shape]

    def size(self, port: Port | None, index: int | None) -> int | None:
        if port is None or index is None or index >= len(axes := axes_of(port)):
            return None
        if len(shape := self.shapes.get(port.name, ())) == len(axes):
            return shape[index]
        axis = axes[index]
        return axis if isinstance(axis, int) else self.dims.get(axis)


class Call:
    def __init__(
        self, source: Source, session: Session, workload: Workload, like: Program | None
    ) -> None:
        self._workload = workload
        config = config_beside(source.file.name)
        self._decoder = decoder = Decoder(source, session.inputs, session.outputs, config)
        names = {axis for port in session.inputs for axis in axes_of(port) if isinstance(axis, str)}
        if not like and (unknown := workload.dims.keys() - names):
            raise unknown_name("dynamic dimension", next(iter(unknown)), sorted(names))
        self._overrides: dict[str, Override] = (
            {} if like else read_overrides(workload, session.inputs)
        )
        shapes = {} if like else given_shapes(workload, self._overrides)
        self._given = _GivenSizes(_sizes_of_axes(session.inputs, shapes) | workload.dims, shapes)
        tokens = decoder.port("ids", "embeds")
        self.batch = self._given.size(tokens, 0) or workload.batch or 1
        if like:
            self.batch = like.batches[0] or 1
        elif workload.batch not in (None, self.batch):
            raise _InconsistentSizes(
                f"its batch is {self.batch}, so --batch cannot apply; leave it out"
            )
        self._sizes: CacheSizes = decoder.cache_sizes(self.batch, self._given.dims)
        state_pairs = decoder.state_pairs(session.outputs, workload.feedback)
        others = [port for port in session.inputs if port.name not in decoder.roles]
        caches = [p for p in others if p.name in state_pairs or (is_cross(p) and "past" in p.name)]
        # Sorting gives the same order for any exporter, so two sides get the same cache values.
        self._caches = sorted(caches, key=lambda port: natural_key(port.name))
        self._other_inputs = [port for port in others if port not in caches]
        self._has_encoder = bool(decoder.port("encoded") or any(map(is_cross, caches)))
        self.state = like.decoder_call if like and like.decoder_call else self._choose_state()

    def _given_cache_length(self, cross_attention: bool) -> int | None:
        ports = [port for port in self._caches if is_cross(port) == cross_attention]
        sizes = (self._given.size(port, self._sizes.length_axis(port)) for port in ports)
        return next((size for size in sizes if size is not None), None)

    def _choose_state(self) -> DecoderCall:
        decoder, given = self._decoder, self._given
        tokens, mask = decoder.port("ids", "embeds"), decoder.port("mask")
        new, total = given.size(tokens, 1), given.size(mask, 1)
        cached = self._given_cache_length(cross_attention=False)
        # Some exporters give the mask's length axis the same name as the new tokens' axis.
        if mask and mask.name not in given.shapes and axes_of(mask)[1:] == decoder.token_axes[1:]:
            total = None
        if total is not None:
            if new is None and cached is not None:
                new = total - cached
            elif new is not None and cached is None:
                cached = total - new
        phase = self._workload.phase or self._likely_phase(new, cached)
        if phase == "decode" and not self._caches:
            raise UsageError("it takes no cache, so it has no decode step; use --phase prefill")
        context = decoder.context
        default = min(_DEFAULT_LENGTH, context - 1) if context else _DEFAULT_LENGTH
        if phase == "decode":
            new = new or 1
            if cached is None:
                cached = total - new if total else default
        else:
            if self._has_encoder:
                default = len(decoder.config.start_tokens())
            new, cached = new or total or default, cached or 0
        if new < 1 or cached < 0 or total not in (None, new + cached):
            raise _InconsistentSizes(
                "the mask must cover the cache and the new tokens; change a size"
            )
        if context and new + cached > context:
            message = f"{new + cached:,} tokens are past its context of {context:,}; give fewer"
            raise _InconsistentSizes(message)
        encoded = self._encoded_length() if self._has_encoder else None
        return DecoderCall(phase=phase, new=new, cached=cached, encoded=encoded)

    def _likely_phase(self, new: int | None, cached: int | None) -> str:
        branch = self._decoder.port("branch")
        given = self._workload.overrides.get(branch.name, "") if branch else ""
        is_first = cached == 0 or given.strip("[] ").lower() in ("0", "false")
        return "prefill" if is_first or (new or 1) > 1 or not self._caches else "decode"

    def _encoded_length(self) -> int:
        given = (self._given.size(self._decoder.port(r), 1) for r in ("encoded", "encoder_mask"))
        default = self._decoder.config.number("max_source_positions") or _DEFAULT_LENGTH
        length = next(filter(None, given), None)
        return length or self._given_cache_length(cross_attention=True) or default

    def feeds(self) -> tuple[Feed, ...]:
        ports = [port for port in self._decoder.inputs if port not in self._other_inputs]
        feeds = {port.name: self._feed(port) for port in ports}
        if self._other_inputs:
            shapes = {name: feed.tensors[0].shape for name, feed in feeds.items() if feed.tensors}
            feeds |= {feed.name: feed for feed in self._other_feeds(_sizes_of_axes(ports, shapes))}
        return tuple(feeds[port.name] for port in self._decoder.inputs)

    def _other_feeds(self, sizes: Mapping[str, int]) -> tuple[Feed, ...]:
        names, asked = {port.name for port in self._other_inputs}, self._workload
        axes = {axis for port in self._other_inputs for axis in axes_of(port)}
        workload = Workload(
            model=asked.model,
            dims={axis: size for axis, size in (asked.dims | dict(sizes)).items() if axis in axes},
            shapes={name: shape for name, shape in asked.shapes.items() if name in names},
            overrides={name: text for name, text in asked.overrides.items() if name in names},
            seed=asked.seed,
        )
        return Planner(self._other_inputs, None, workload).propose(Decisions()).feeds

    def _feed(self, port: Port) -> Feed:
        if isinstance(given := self._overrides.get(port.name), Feed):
            return given
        tensor, reason = (
            self._cache_tensor(port) if port in self._caches else self._tensor_for_role(port)
        )
        if self._given.shapes.get(port.name, tensor.shape) != tensor.shape:
            raise _InconsistentSizes(
                f"the shape of '{port.name}' does not fit the others; leave it out"
            )
        if given:
            tensor = replace(with_shape(given, tensor.shape), seed=tensor.seed)
            reason = "given by --input"
        is_dynamic = any(isinstance(axis, str) for axis in axes_of(port))
        guessed = is_dynamic and not self._guessed_lengths().isdisjoint(tensor.shape[1:])
        return Feed(port.name, (tensor,), reason=reason, guessed=guessed)

    def _guessed_lengths(self) -> set[int]:
        decoder, state = self._decoder, self.state
        new = self._given.size(decoder.port("ids", "embeds"), 1)
        total = self._given.size(decoder.port("mask"), 1)
        if state.phase == "decode":
            is_set = bool(total) or self._given_cache_length(cross_attention=False) is not None
        else:
            is_set = bool(total or new)
        lengths = set() if is_set else {state.cached or state.new, state.cached + state.new}
        if state.encoded == _DEFAULT_LENGTH and _DEFAULT_LENGTH not in self._given.dims.values():
            lengths.add(_DEFAULT_LENGTH)
        return lengths - {1}

    def _cache_tensor(self, port: Port) -> tuple[Tensor, str]:
        state, seed = self.state, seed_for(self._workload, 2 + self._caches.index(port))
        length = (state.encoded or 0) if is_cross(port) and state.cached else state.cached
        shape = self._sizes.shape(port, length)
        if not state.cached:
            return Tensor(port.dtype, shape, (0, 0)), "nothing is cached yet"
        bounds = USUAL_FLOATS if "float" in port.dtype else (0, 0)
        return Tensor(port.dtype, shape, bounds, seed), f"the cache of {length:,} tokens"

    def _tensor_for_role(self, port: Port) -> tuple[Tensor, str]:
        role, state, axes = self._decoder.roles[port.name], self.state, axes_of(port)
        total = (state.encoded or 0) if role == "encoder_mask" else state.new + state.cached
        if role in ("embeds", "encoded"):
            length = state.new if role == "embeds" else (state.encoded or 0)
            hidden = self._given.size(port, 2) or self._decoder.config.number(
                "hidden_size", "d_model"
            )
            shape = self.batch, length, hidden or _DEFAULT_LENGTH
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
