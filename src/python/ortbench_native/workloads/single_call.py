"""The program of one call: a model, with inputs that a worker is known to accept."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.tensors import Port, Value
from ..models.data_places import find_data
from ..models.decoders.ports import is_decoder
from ..models.planning.operators import RECURRENCES
from ..models.planning.outcome import Outcome
from ..models.planning.shortcut import usual_feeds
from ..models.sharing import shared_feeds
from ..models.source import Source
from ..models.states import given_partners
from ..workers.worker import Session
from .probe import Prober
from .program import Program, Step
from .stream import states_of, stream_program


def _open(source: Source, prober: Prober) -> tuple[Session, bool]:
    """Also says whether the model leaves nothing to plan."""
    try:
        session = prober.open(meanwhile=source.read)
    except BenchmarkError:
        _ = source.graph  # for a corrupt file, this raises a plainer error than the runtime's
        raise
    return session, source.unconstrained_inputs == frozenset(session.inputs)


def _fixed_batch(inputs: Sequence[Port], outputs: Sequence[Port]) -> int | None:
    """A fixed first axis counts as the batch where all inputs and outputs share it."""
    shapes = [port.shape for port in inputs if port.shape and len(port.shape) > 1]
    leading = {shape[0] for shape in shapes} | {port.shape[0] for port in outputs if port.shape}
    # A colour image may have no batch axis, with its channels first or last.
    has_image = any(len(shape) == 3 and 3 in (shape[0], shape[2]) for shape in shapes)
    size = leading.pop() if shapes and len(leading) == 1 and not has_image else None
    return size if isinstance(size, int) and size else None


def _is_time_first(source: Source, inputs: Sequence[Port]) -> bool:
    consumers = source.graph.consumers if source.graph else {}
    shaped = [port for port in inputs if len(port.shape or ()) > 1]
    readers = [node for port in shaped for node, _ in consumers.get(port.name, ())]
    return any(node.op in RECURRENCES and not node.attribute("layout") for node in readers)


def with_own_inputs(source: Source, workload: Workload, prober: Prober) -> Program:
    places = find_data(workload, source.file.path)
    session, is_unconstrained = _open(source, prober)
    if not places and (program := _as_decoder(source, session, workload, prober)):
        return program

    def plan(ports: tuple[Port, ...], asked: Workload) -> Program:
        return _planned(source, session._replace(inputs=ports), asked, prober, places)

    if states := states_of(session, workload, bool(places)):
        program = stream_program(session, workload, states, plan, prober)
        if program:
            return program
    return _planned(source, session, workload, prober, places, is_unconstrained)


def _as_decoder(
    source: Source,
    session: Session,
    workload: Workload,
    prober: Prober,
    like: Program | None = None,
) -> Program | None:
    if not is_decoder(session.inputs, session.outputs, workload.feedback):
        if workload.phase:
            raise UsageError(
                "it is no decoder with a cache, so it has no phases; leave out --phase"
            )
        return None
    from .decoder_call import decoder_program  # it imports onnx, which is slow

    return decoder_program(source, session, workload, prober, like)


def _planned(
    source: Source,
    session: Session,
    workload: Workload,
    prober: Prober,
    places: Sequence[Path],
    is_unconstrained: bool = False,
) -> Program:
    attempt = cache(prober.attempt)  # the search begins with the same inputs
    if is_unconstrained and not places and not workload.shapes_its_inputs:
        feeds = usual_feeds(session.inputs, workload)
        if attempt(feeds) == Outcome():
            batch = _fixed_batch(session.inputs, session.outputs)
            return Program(
                (Step(source, (feeds,)),), session.inputs, session.outputs, ({},), (batch,)
            )
    from ..models.data_sets import read_set
    from ..models.planning.planner import Planner, overridable_ports, with_unknown_ranks
    from ..models.planning.search import search

    inputs = tuple(with_unknown_ranks(session.inputs, source.graph))
    planner = Planner(inputs, source.graph, workload)
    overridable = overridable_ports(source.graph)
    data = [read_set(place, inputs, session.outputs, overridable) for place in places]
    if data:
        sets = tuple(each.feeds for each in data)
        axes = planner.axes_for(sets[0])
        batch_axes = axes.batch_axes
    else:
        proposal = search(planner, attempt)
        sets, axes, batch_axes = (proposal.feeds,), proposal.layout.axes, proposal.layout.batch_axes
    dims = tuple(axes.sizes_in(feeds) for feeds in sets)
    fixed = None if _is_time_first(source, inputs) else _fixed_batch(inputs, session.outputs)
    batches = tuple(axes.batch_in(sizes, set(batch_axes)) or fixed for sizes in dims)
    expected = tuple((each.name, each.expected) for each in data)
    return Program((Step(source, sets),), inputs, session.outputs, dims, batches, expected)


def with_inputs_of(source: Source, donor: Program, workload: Workload, prober: Prober) -> Program:
    session, is_unconstrained = _open(source, prober)
    if donor.decoder_call and (program := _as_decoder(source, session, workload, prober, donor)):
        return _with_donors_values(program, donor, prober)
    if (
        donor.steps[0].feedback
        and not donor.data
        and (states := states_of(session, workload, False))
    ):
        return _stream_like(source, session, donor, workload, prober, states)
    inputs = session.inputs
    if not is_unconstrained:
        from ..models.planning.planner import Decisions, Planner, with_unknown_ranks

        inputs = tuple(with_unknown_ranks(inputs, source.graph))
    sets, dims = [], []
    for given in donor.sets:
        shared = shared_feeds(given, inputs)
        if is_unconstrained:
            own, axes = usual_feeds(inputs, workload), None
        else:
            shapes = {name: feed.tensors[0].shape for name, feed in shared.items() if feed.tensors}
            rest = Workload(model=workload.model, shapes=shapes, seed=workload.seed)
            own, layout = Planner(inputs, source.graph, rest).propose(Decisions())
            axes = layout.axes
        feeds = tuple(shared.get(feed.name, feed) for feed in own)
        outcome = prober.attempt(feeds)
        if outcome.error and not outcome.timed_out:
            raise BenchmarkError(
                f"it fails on the inputs of {donor.source.file.name} ({outcome.error}); "
                "give inputs that suit both with --input or --data"
            )
        sets.append(feeds)
        dims.append(axes.sizes_in(feeds) if axes else {})
    # The expected outputs are the donor's own; a comparison reports agreement instead.
    data = tuple((name, dict[str, Value]()) for name, _ in donor.data)
    # With data, only --feedback names any state.
    feedback = tuple(workload.feedback.items()) if donor.data else ()
    given_partners(dict(feedback), inputs, session.outputs)
    steps = (Step(source, tuple(sets), feedback=feedback),)
    return Program(steps, inputs, session.outputs, tuple(dims), donor.batches, data)


def _with_donors_values(program: Program, donor: Program, prober: Prober) -> Program:
    """Takes each input that has the same name and shape in the donor."""
    theirs, feeds = {feed.name: feed for feed in donor.sets[0]}, []
    for port, feed in zip(program.inputs, program.sets[0], strict=True):
        given = theirs.get(feed.name)
        is_alike = given and [t.shape for t in given.tensors] == [t.shape for t in feed.tensors]
        feeds.append(shared_feeds((given,), [port])[port.name] if given and is_alike else feed)
    if (outcome := prober.attempt(tuple(feeds))).error and not outcome.timed_out:
        raise BenchmarkError(
            f"it fails on the inputs of {donor.source.file.name} ({outcome.error}); "
            "give inputs that suit both with --input or --data"
        )
    return program._replace(steps=(program.steps[0]._replace(sets=(tuple(feeds),)),))


def _stream_like(
    source: Source,
    session: Session,
    donor: Program,
    workload: Workload,
    prober: Prober,
    states: Mapping[str, str],
) -> Program:
    """Two streaming models share their chunks, but each has a state of its own."""
    their_states = {name for _, name in donor.steps[0].feedback}
    chunks = tuple(feed for feed in donor.sets[0] if feed.name not in their_states)
    shared = shared_feeds(chunks, [port for port in session.inputs if port.name not in states])
    shapes = {name: feed.tensors[0].shape for name, feed in shared.items() if feed.tensors}
    asked = replace(workload, batch=None, dims={}, shapes=shapes, overrides={})

    def plan(ports: tuple[Port, ...], started: Workload) -> Program:
        own = _planned(source, session._replace(inputs=ports), started, prober, ())
        feeds = tuple(shared.get(feed.name, feed) for feed in own.sets[0])
        return own._replace(steps=(Step(source, (feeds,)),), batches=donor.batches)

    if program := stream_program(session, asked, states, plan, prober):
        return program
    raise BenchmarkError(
        f"its state cannot be fed back on the inputs of {donor.source.file.name}; add --no-feedback"
    )
