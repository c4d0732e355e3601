"""Puts a generation's program together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...core.case import Case
from ...core.tensors import Array, Feed, Port, byte_size_of, from_array, numpy_dtype, to_array
from ...models.decoders import weights
from ...models.source import Source
from ...workers.protocol import Fields
from ..program import GenerationPlan, Program, Step
from .graphs import Graphs, open_graphs
from .request import Request, encoder_feeds, request_of
from .wiring import Wiring

_TOKENS = Port("tokens", "tensor", "int64", ("batch", "tokens"))
_SHORTEST_PIECE = 128


def generation_program(
    case: Case, source_of: Callable[[str], Source], like: Program | None = None
) -> Program:
    """It takes the prompt of `like`, if the two models have one vocabulary."""
    graphs = open_graphs(case.workload, source_of)
    other = like.generation if like else None
    is_alike = other and other.language == _language(graphs)
    request = request_of(case.workload, graphs, other.request if other and is_alike else None)
    graph = graphs.later.source.graph
    plan = _plan_of(case, graphs, request)
    plan = plan._replace(weight_bytes=weights.bytes_read(graph) if graph else 0)
    shown = tuple(request.encoder_feeds.values()) or tuple(filter(None, [request.prompt]))
    steps = tuple(
        Step(each.source, (shown if each is graphs.later else (),)) for each in graphs.every
    )
    return Program(steps, (), (_TOKENS,), ({},), (request.batch,), generation=plan)


def _plan_of(case: Case, graphs: Graphs, request: Request) -> GenerationPlan:
    wiring = Wiring(graphs, request, case.workload, case.settings.cache)
    prompt, piece = request.ids.shape[1] - request.depth, _piece(graphs, request)
    fields = wiring.fields() | {"depth": request.depth, "prompt": prompt, "piece": piece}
    fields["tokens"] = request.tokens
    decoder_calls = 1 if wiring.cache == "none" else -(-prompt // piece)
    decoder_calls += request.tokens - 1
    calls = dict.fromkeys(graphs.every, 1)
    calls[graphs.later] = decoder_calls - (graphs.first is not graphs.later)
    if graphs.embedding:
        calls[graphs.embedding] = decoder_calls
    return GenerationPlan(
        fields,
        request,
        wiring.cache,
        _language(graphs),
        calls=tuple(calls.values()),
        weight_bytes=0,
        final_caches=wiring.caches_of(request.total),
        token_bytes=byte_size_of(wiring.caches_of(1)),
        context=(graphs.encoder or graphs.later).context,
    )


class Passages:
    """Gives the fields that bind a generation on other tokens than the timed ones."""

    def __init__(self, case: Case, source_of: Callable[[str], Source], timed: Request) -> None:
        self._case, self._timed = case, timed._replace(depth=0)
        self._graphs = open_graphs(case.workload, source_of)
        fixed = self._graphs.first.token_axes[0]
        self._batch = fixed if isinstance(fixed, int) else 1

    def _fields(self, request: Request, answer: Array | None = None) -> Fields:
        request = request._replace(ids=np.repeat(request.ids[:1], self._batch, axis=0))
        rows = [] if answer is None else [answer[0].tolist()] * self._batch
        return _plan_of(self._case, self._graphs, request)._replace(answer=rows).bind_fields()

    def in_one_call(self, ids: Array) -> Fields:
        fields = self._fields(self._timed._replace(ids=ids, tokens=1))
        return fields | {"returns_prompt_logits": True}

    def token_by_token(self, ids: Array) -> Fields:
        return self._fields(self._timed._replace(ids=ids[:, :1], tokens=ids.shape[1]), ids[:, 1:])

    def answer_to(self, prompt: Feed, answer: Array | None) -> Fields:
        """The prompt is an encoder's. Without `answer`, the decoder is fed its own choices."""
        encoder = self._graphs.encoder
        assert encoder is not None
        workload, given, text = self._case.workload, self._timed.overrides, None
        if port := encoder.port("ids"):
            ids = np.repeat(to_array(prompt.tensors[0]), self._batch, axis=0)
            text = Feed(port.name, (from_array(ids.astype(numpy_dtype(port.dtype))),))
        else:
            given = given | {prompt.name: prompt}
        feeds = encoder_feeds(workload, encoder, text, given, self._batch)
        return self._fields(self._timed._replace(prompt=text, encoder_feeds=feeds), answer)


def _language(graphs: Graphs) -> tuple[int, bool]:
    return graphs.vocabulary, graphs.encoder is not None


def _piece(graphs: Graphs, request: Request) -> int:
    """The most tokens that one call takes."""
    if graphs.first.token_axes[1] == 1 or (request.depth and graphs.later.token_axes[1] == 1):
        return 1
    known = int(request.ids.shape[1])
    # Filling a deep cache in one call would set the peak memory. Attention takes pieces of one
    # sequence only.
    return max(known - request.depth, _SHORTEST_PIECE) if request.batch == 1 else known


def with_answer(program: Program, answer: Sequence[Sequence[int]]) -> Program:
    """These tokens are fed after the prompt, whichever the model itself would choose."""
    assert program.generation is not None
    return program._replace(generation=program.generation._replace(answer=answer))
