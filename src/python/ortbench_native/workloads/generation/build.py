"""Puts a generation's program together."""

from collections.abc import Callable, Sequence

from ...core.case import Case
from ...core.tensors import Port
from ...models.decoders import weights
from ...models.source import Source
from ..program import GenerationPlan, Program, Step
from .graphs import Graphs, open_graphs
from .request import Request, request_of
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
    graph = graphs.later.source.graph
    plan = GenerationPlan(
        fields,
        request,
        wiring.cache,
        _language(graphs),
        calls=tuple(calls.values()),
        weight_bytes=weights.bytes_read(graph) if graph else 0,
        final_caches=wiring.final_caches(),
    )
    shown = tuple(request.encoder_feeds.values()) or tuple(filter(None, [request.prompt]))
    steps = tuple(
        Step(each.source, (shown if each is graphs.later else (),)) for each in graphs.every
    )
    return Program(steps, (), (_TOKENS,), ({},), (request.batch,), generation=plan)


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
