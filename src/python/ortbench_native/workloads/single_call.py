"""The program of one call: a model, with inputs that a worker is known to accept."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.tensors import Port, Value
from ..models.data_places import find_data, kind_of
from ..models.decoders.ports import is_decoder
from ..models.planning.operators import RECURRENCES
from ..models.planning.outcome import Outcome
from ..models.planning.shortcut import usual_feeds
from ..models.sharing import shared_feeds
from ..models.source import Source
from ..models.states import given_partners
from ..records import Notice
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


def _is_attention_cache(source: Source, states: Mapping[str, str]) -> bool:
    """This operator keeps a cache's shape while other inputs say how much of it is in use."""
    consumers = source.graph.consumers if source.graph else {}
    readers = [node for name in states for node, _ in consumers.get(name, ())]
    return any(node.op == "GroupQueryAttention" for node in readers)


def with_own_inputs(source: Source, workload: Workload, prober: Prober) -> Program:
    places = find_data(workload, source.file.path)
    session, is_unconstrained = _open(source, prober)
    if not places and (program := _as_decoder(source, session, workload, prober)):
        return program

    def plan(ports: tuple[Port, ...], asked: Workload) -> Program:
        return _planned(
            source, session._replace(inputs=ports), asked, prober, places, is_stream=True
        )

    has_tensors = bool(places) and kind_of(places) in ("tensors", "recording")
    states = states_of(session, workload, has_tensors)
    if states and (workload.feedback or not _is_attention_cache(source, states)):
        program = stream_program(session, workload, states, plan, prober, has_tensors)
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
    is_stream: bool = False,
) -> Program:
    attempt = cache(prober.attempt)  # the search begins with the same inputs
    if is_unconstrained and not places and not workload.shapes_its_inputs:
        feeds = usual_feeds(session.inputs, workload)
        if attempt(feeds) == Outcome():
            batch = _fixed_batch(session.inputs, session.outputs)
            return Program(
                (Step(source, (feeds,)),), session.inputs, session.outputs, ({},), (batch,)
            )
    from ..models.planning.planner import Planner, with_unknown_ranks
    from ..models.planning.search import search
    from .real_work import with_real_work

    inputs = tuple(with_unknown_ranks(session.inputs, source.graph))
    planner = Planner(inputs, source.graph, workload)
    notices: tuple[Notice, ...] = ()
    expected: tuple[tuple[str, Mapping[str, Value]], ...] = ()
    if places:
        from .user_data import Subject, read_data

        subject = Subject(source, inputs, session.outputs, attempt, is_stream)
        data, notices = read_data(places, subject, workload)
        sets, expected = tuple(e.feeds for e in data), tuple((e.name, e.expected) for e in data)
        axes = planner.axes_for(sets[0])
        batch_axes = axes.batch_axes
    else:
        feeds, layout = search(planner, attempt)
        if source.graph:
            feeds, notices = with_real_work(source.graph, feeds, set(workload.overrides), prober)
        sets, axes, batch_axes = (feeds,), layout.axes, layout.batch_axes
    dims = tuple(axes.sizes_in(feeds) for feeds in sets)
    fixed = None if _is_time_first(source, inputs) else _fixed_batch(inputs, session.outputs)
    batches = tuple(axes.batch_in(sizes, set(batch_axes)) or fixed for sizes in dims)
    steps = (Step(source, sets),)
    return Program(steps, inputs, session.outputs, dims, batches, expected, notices=notices)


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
    sets, dims, proposals = [], [], {}
    for given in donor.sets:
        shared = shared_feeds(given, inputs)
        if is_unconstrained:
            own, axes = usual_feeds(inputs, workload), None
        else:
            shapes = {
                n: f.tensors[0].shape for n, f in shared.items() if f.tensors and not f.is_map
            }
            if (key := tuple(shapes.items())) not in proposals:  # many sets have the same shapes
                rest = Workload(model=workload.model, shapes=shapes, seed=workload.seed)
                proposals[key] = Planner(inputs, source.graph, rest).propose(Decisions())
            own, axes = proposals[key].feeds, proposals[key].layout.axes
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
    feedback = tuple(workload.feedback.items()) if donor.data else ()
    given_partners(dict(feedback), inputs, session.outputs)
    if donor.data and donor.steps[0].feedback:
        states = states_of(session, workload, has_data=False)
        feedback = tuple((output, name) for name, output in states.items())
    notices = donor.notices
    if not (donor.data or is_unconstrained) and source.graph:
        from .real_work import with_real_work

        # The inputs must stay the donor's, so this only checks whether they make this model work.
        notices += with_real_work(source.graph, sets[0], {p.name for p in inputs}, prober)[1]
    steps = (Step(source, tuple(sets), feedback=feedback),)
    return Program(
        steps, inputs, session.outputs, tuple(dims), donor.batches, data, notices=notices
    )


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
