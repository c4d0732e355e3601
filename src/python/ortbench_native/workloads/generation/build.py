"""Builds the program for a generation."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...core.case import Case
from ...core.tensors import Array, Feed, Port, byte_size_of, from_array, numpy_dtype, to_array
from ...models.decoders import weights
from ...models.source import Source
from ...workers.protocol import Fields
from ..program import GenerationPlan, Program
from .graphs import Graphs, open_graphs
from .request import Request, encoder_feeds, request_of
from .wiring import Wiring

_TOKENS = Port("tokens", "tensor", "int64", ("batch", "tokens"))
_MIN_CHUNK_TOKENS = 128


def generation_program(
    case: Case, source_of: Callable[[str], Source], like: Program | None = None
) -> Program:
    """Builds a generation's program.

    It reuses the prompt of `like` if the two models have the same vocabulary size, and both or
    neither have an encoder.
    """
    graphs = open_graphs(case.workload, source_of)
    other = like.generation if like else None
    is_compatible = other and other.language == _language(graphs)
    request = request_of(case.workload, graphs, other.request if other and is_compatible else None)
    graph = graphs.later.source.graph
    plan = _plan_of(case, graphs, request)
    plan = plan._replace(weight_bytes=weights.bytes_read(graph) if graph else 0)
    shown = tuple(request.encoder_feeds.values())
    if not shown and request.prompt:
        shown = (request.prompt,)
    sources = tuple(each.source for each in graphs.every)
    return Program(sources, (shown,), (), (_TOKENS,), ({},), (request.batch,), generation=plan)


def _plan_of(case: Case, graphs: Graphs, request: Request) -> GenerationPlan:
    wiring = Wiring(graphs, request, case.workload, case.settings.cache)
    prompt, chunk = request.ids.shape[1] - request.depth, _chunk_tokens(graphs, request)
    fields = wiring.fields() | {"depth": request.depth, "prompt": prompt, "piece": chunk}
    fields["tokens"] = request.tokens
    decoder_calls = 1 if wiring.cache == "none" else -(-prompt // chunk)
    decoder_calls += request.tokens - 1
    calls = dict.fromkeys(graphs.every, 1)
    calls[graphs.later] = decoder_calls if graphs.first is graphs.later else decoder_calls - 1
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
    """Builds the `bind` fields that run a generation on tokens other than the timed ones."""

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
        """Returns the fields that give `prompt` to the encoder and feed `answer` to the decoder.

        Without `answer`, the decoder is fed the tokens that it chooses itself.
        """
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


def _chunk_tokens(graphs: Graphs, request: Request) -> int:
    """Returns the most tokens that one prefill call takes."""
    if graphs.first.token_axes[1] == 1 or (request.depth and graphs.later.token_axes[1] == 1):
        return 1
    length = int(request.ids.shape[1])
    # Filling a deep cache in one call would determine the peak memory, so it is filled in chunks.
    # The attention operator accepts such chunks only for a batch of one.
    return max(length - request.depth, _MIN_CHUNK_TOKENS) if request.batch == 1 else length


def with_answer(program: Program, answer: Sequence[Sequence[int]]) -> Program:
    """Returns a program that feeds `answer` after the prompt, whatever the model would choose."""
    assert program.generation is not None
    return program._replace(generation=program.generation._replace(answer=answer))
