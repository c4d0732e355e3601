"""Connects the inputs and outputs of a generation's calls to the native loop's numbered slots."""

from msgspec.structs import replace

from ...core.case import Workload
from ...core.dtypes import DTYPES
from ...core.errors import BenchmarkError, UsageError
from ...core.tensors import Feed, Port, Shape, Tensor
from ...inputs.planning.overrides import with_shape
from ...models.decoders import weights
from ...models.decoders.decoder import Decoder
from ...models.decoders.ports import (
    STEPPED_ROLES,
    axes_of,
    is_cross,
    stepped_shape,
    unsupported_input,
)
from ...workers.protocol import Fields, feed_fields
from .graphs import Graphs
from .request import Request

_LOGITS_SLOT = 0
# Placeholders in a shape, which the native loop replaces with the numbers of tokens.
_NEW_TOKENS, _ALL_TOKENS = -1, -2
_STEPPED_TYPES = ("int64", "int32", "float32", "bool", "uint8")


def _constant(port: Port, shape: Shape, value: int) -> Feed:
    return Feed(port.name, (Tensor(port.dtype, shape, (value, value)),))


class Wiring:
    def __init__(
        self, graphs: Graphs, request: Request, workload: Workload, cache: str | None
    ) -> None:
        """`cache` is "shared", "growing", or None for the model's default."""
        self._graphs, self._request, self._feedback = graphs, request, workload.feedback
        later = graphs.later
        self._sizes = later.cache_sizes(request.batch, workload.dims)
        self._slots: list[Fields] = [{}]
        self._passed_slots: dict[
            str, int
        ] = {}  # by input, the slots passed from one call to another
        state_pairs = later.state_pairs(later.outputs, workload.feedback)
        producers = [each for each in (graphs.first, graphs.encoder) if each and each is not later]
        produced = {
            name
            for each in producers
            for name in later.state_pairs(each.outputs, workload.feedback)
        }
        self._caches = {
            port.name: port
            for port in later.inputs
            if port.name in state_pairs or (port.name in produced and is_cross(port))
        }
        self._cross = {name for name, p in self._caches.items() if graphs.encoder and is_cross(p)}
        self._growing = {
            name
            for name, port in self._caches.items()
            if name not in self._cross and self._sizes.length_axis(port) is not None
        }
        self.cache = self._kind_of_cache(cache)

    def _kind_of_cache(self, asked: str | None) -> str:
        later, graph = self._graphs.later, self._graphs.later.source.graph
        if not self._growing:
            if asked:
                raise UsageError("it has no cache that grows; leave out --cache")
            return "fixed" if self._caches.keys() - self._cross else "none"
        can_share = (
            graph and later is self._graphs.first and weights.can_share(graph, self._growing)
        )
        if asked == "shared" and not can_share:
            raise UsageError("only GroupQueryAttention can share its cache; use --cache growing")
        return asked or ("shared" if can_share and later.config.shares_cache else "growing")

    def caches_of(self, tokens: int) -> tuple[Feed, ...]:
        """Returns the growing caches, with the shapes that they have at this number of tokens."""
        return tuple(
            _constant(port, self._sizes.shape(port, tokens), 0)
            for name, port in self._caches.items()
            if name in self._growing
        )

    def fields(self) -> Fields:
        graphs, has_cache = self._graphs, self.cache != "none"
        if self._request.depth and not has_cache:
            raise UsageError("it has no cache to fill; leave out --depth, and lengthen --prompt")
        passes = {
            "encoder": self._encoder_pass(graphs.encoder) if graphs.encoder else {},
            "first": self._decoder_pass(graphs.first, is_first=True),
            "later": self._decoder_pass(graphs.later, is_first=False) if has_cache else {},
        }
        return {"slot": self._slots, **passes}

    def _add_slot(self, start: Feed | None = None, **flags: bool) -> int:
        self._slots.append({"start": feed_fields(start), **flags} if start else dict(flags))
        return len(self._slots) - 1

    def _cache_slot(self, name: str) -> int:
        """Returns a cache's slot. A growing cache starts empty, and a fixed-size state as zeros."""
        if name not in self._passed_slots:
            port, is_shared = self._caches[name], self.cache == "shared" and name in self._growing
            shape = self._sizes.shape(port, self._request.total if is_shared else 0)
            self._passed_slots[name] = self._add_slot(
                _constant(port, shape, 0), cache=True, shared=is_shared, grows=name in self._growing
            )
        return self._passed_slots[name]

    def _call(self, graph: Decoder, inputs: dict[str, int], outputs: dict[str, int]) -> Fields:
        return {
            "session": self._graphs.every.index(graph),
            "input": [{"name": name, "slot": slot} for name, slot in inputs.items()],
            "output": [{"name": name, "slot": slot} for name, slot in outputs.items()],
        }

    def _outputs_for_decoder(self, producer: Decoder, role: str) -> dict[str, int]:
        """Maps each output of `producer` that the decoder takes to its slot.

        Outputs match the decoder's inputs by name. If none matches the input that has `role`, that
        input takes the first output.
        """
        first, outputs = self._graphs.first, {}
        for port in first.inputs:
            names = [each.name for each in producer.outputs if each.name == port.name]
            if not names and first.roles.get(port.name) == role:
                names = [producer.outputs[0].name]
            if names:
                if port.name not in self._passed_slots:
                    self._passed_slots[port.name] = self._add_slot()
                outputs[names[0]] = self._passed_slots[port.name]
        return outputs

    def _cache_outputs(self, producer: Decoder, names: set[str]) -> dict[str, int]:
        state_pairs = self._graphs.later.state_pairs(producer.outputs, self._feedback)
        return {
            output: self._cache_slot(name) for name, output in state_pairs.items() if name in names
        }

    def _encoder_pass(self, encoder: Decoder) -> Fields:
        feeds = self._request.encoder_feeds.items()
        inputs = {name: self._add_slot(feed) for name, feed in feeds if feed.tensors}
        outputs = self._outputs_for_decoder(encoder, "encoded") | self._cache_outputs(
            encoder, self._cross
        )
        return {"call": [self._call(encoder, inputs, outputs)]}

    def _decoder_pass(self, decoder: Decoder, is_first: bool) -> Fields:
        stepped: list[Fields] = []
        calls, embedding = [], self._graphs.embedding
        if embedding:
            inputs = self._inputs(embedding, is_first, stepped)
            calls.append(
                self._call(embedding, inputs, self._outputs_for_decoder(embedding, "embeds"))
            )
        inputs = self._inputs(decoder, is_first, stepped)
        if decoder.logits is None:
            raise BenchmarkError("it has no output of logits; export it with its language head")
        # After its first call, a merged decoder outputs empty constants for the cross-attention
        # caches.
        updated = self._caches.keys() - (set() if is_first else self._cross)
        outputs = {decoder.logits.name: _LOGITS_SLOT} | self._cache_outputs(decoder, updated)
        return {"input": stepped, "call": [*calls, self._call(decoder, inputs, outputs)]}

    def _inputs(self, graph: Decoder, is_first: bool, stepped: list[Fields]) -> dict[str, int]:
        slots = {}
        for port in graph.inputs:
            role = graph.roles.get(port.name, "")
            if port.name in self._request.overrides:
                if role in STEPPED_ROLES or port.name in self._caches:
                    raise UsageError(
                        f"'{port.name}' changes with every step; leave out its --input"
                    )
                if (feed := self._given_input(port)).tensors:
                    slots[port.name] = self._add_slot(feed)
            elif role in STEPPED_ROLES:
                slots[port.name] = self._add_slot()
                stepped.append(self._stepped_input(port, role) | {"slot": slots[port.name]})
            elif port.name in self._caches:
                slots[port.name] = self._cache_slot(port.name)
            elif port.name in self._passed_slots:
                slots[port.name] = self._passed_slots[port.name]
            elif not port.optional:
                slots[port.name] = self._add_slot(self._constant_input(graph, port, role, is_first))
        return slots

    def _given_input(self, port: Port) -> Feed:
        if isinstance(given := self._request.overrides[port.name], Feed):
            return given
        return Feed(port.name, (with_shape(given, self._sizes.shape(port, 1)),))

    def _stepped_input(self, port: Port, role: str) -> Fields:
        if port.dtype not in _STEPPED_TYPES:
            raise unsupported_input(port, "has a type that cannot be made for each step; use int64")
        if role == "mask" and port.shape and isinstance(axes_of(port)[-1], int):
            raise unsupported_input(port, "has a fixed width; export the model with a growing mask")
        shape = stepped_shape(port, role, self._request.batch, _NEW_TOKENS, _ALL_TOKENS)
        return {"role": role, "type": DTYPES[port.dtype].number, "shape": shape}

    def _constant_input(self, graph: Decoder, port: Port, role: str, is_first: bool) -> Feed:
        """Returns the feed for an input that is the same in every call of its pass."""
        ones = tuple(axis if isinstance(axis, int) else 1 for axis in axes_of(port))
        if role == "branch":
            return _constant(port, ones, 0 if is_first else 1)
        if role == "logits_to_keep":
            return _constant(port, ones, 1)
        if role == "encoder_mask" and (prompt := self._request.prompt) and self._graphs.encoder:
            return _constant(port, prompt.tensors[0].shape, 1)
        if graph is self._graphs.embedding and port.name.endswith("_features"):
            empty = replace(port, shape=(0, *(port.shape or ())[1:]))  # there is no image or sound
            return _constant(port, self._sizes.shape(empty, 0), 0)
        if role in ("encoded", "encoder_mask") or is_cross(port):
            advice = "put encoder_model.onnx and decoder_model.onnx beside it"
            raise unsupported_input(port, f"comes from another graph; {advice}")
        raise unsupported_input(
            port,
            "is no part of a known layout; pair it with an output by --feedback OUTPUT=INPUT, "
            "or give its values with --input",
        )
