"""The program of one call: a model, with inputs that a worker is known to accept."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.samples import AllData, DataSet
from ..core.tensors import InputSet, Port, Value
from ..inputs.data_places import find_data, kind_of
from ..inputs.planning.outcome import Outcome
from ..inputs.planning.shortcut import usual_feeds
from ..inputs.sharing import shared_feeds
from ..models.decoders.ports import is_decoder
from ..models.operators import RECURRENCES
from ..models.source import Source
from ..models.states import feedback_pairs
from ..workers.worker import Session
from .probe import Prober
from .program import Program
from .sampling import timing_order
from .stream import states_of, stream_program

_MOST_TRIED_SHAPES = 16


def _open(source: Source, prober: Prober) -> tuple[Session, bool]:
    """Opens the model, and returns its session and whether its inputs need no planning."""
    try:
        session = prober.open(meanwhile=source.read)
    except BenchmarkError:
        _ = source.graph  # for a corrupt file, this raises a clearer error than the runtime's
        raise
    return session, source.unconstrained_inputs == frozenset(session.inputs)


def _fixed_batch(inputs: Sequence[Port], outputs: Sequence[Port]) -> int | None:
    """Returns the size of a fixed first axis that all inputs and outputs share, as the batch."""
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
    """Returns whether GroupQueryAttention reads one of these states.

    Its cache can keep one shape, like a stream's state, while other inputs say how much is in use.
    """
    consumers = source.graph.consumers if source.graph else {}
    readers = [node for name in states for node, _ in consumers.get(name, ())]
    return any(node.op == "GroupQueryAttention" for node in readers)


def plan_program(source: Source, workload: Workload, prober: Prober) -> Program:
    places = find_data(workload, source.file.path)
    session, is_unconstrained = _open(source, prober)
    if not places and (program := _try_decoder_program(source, session, workload, prober)):
        return program
    if places and kind_of(places) == "texts" and is_decoder(session.inputs, session.outputs, {}):
        from .decoder_text import text_program  # it imports onnx, which is slow

        return text_program(source, session, workload, prober, places[0])

    def plan(ports: tuple[Port, ...], asked: Workload) -> Program:
        return _planned_program(
            source, session._replace(inputs=ports), asked, prober, places, is_stream=True
        )

    has_tensors = bool(places) and kind_of(places) in ("tensors", "recording")
    states = states_of(session, workload, has_tensors)
    if states and (workload.feedback or not _is_attention_cache(source, states)):
        program = stream_program(session, workload, states, plan, prober, has_tensors)
        if program:
            return program
    return _planned_program(source, session, workload, prober, places, is_unconstrained)


def _try_decoder_program(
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


def _planned_program(
    source: Source,
    session: Session,
    workload: Workload,
    prober: Prober,
    places: Sequence[Path],
    is_unconstrained: bool = False,
    is_stream: bool = False,
) -> Program:
    attempt = cache(prober.attempt)  # cached, since the search below starts with the same inputs
    if is_unconstrained and not places and not workload.shapes_its_inputs:
        feeds = usual_feeds(session.inputs, workload)
        if attempt(feeds) == Outcome():
            batch = _fixed_batch(session.inputs, session.outputs)
            return Program((source,), (feeds,), session.inputs, session.outputs, ({},), (batch,))
    from ..inputs.planning.planner import Planner, with_unknown_ranks
    from ..inputs.planning.search import search
    from .data_dependent import activate_dependent_nodes

    inputs = tuple(with_unknown_ranks(session.inputs, source.graph))
    planner = Planner(inputs, source.graph, workload)
    fixed = None if _is_time_first(source, inputs) else _fixed_batch(inputs, session.outputs)
    if places:
        from .user_data import Subject, read_data

        subject = Subject(source, inputs, session.outputs, attempt, is_stream)
        data = read_data(places, subject, workload)
        sets, notices = tuple(each.feeds for each in data.timed), data.notices
        axes = planner.axes_for(sets[0])
        batch_axes = axes.batch_axes
    else:
        (feeds, layout), notices = search(planner, attempt), ()
        if source.graph:
            feeds, notices = activate_dependent_nodes(
                source.graph, feeds, set(workload.overrides), prober
            )
        sets, axes, batch_axes = (feeds,), layout.axes, layout.batch_axes

    def batch_in(sizes: dict[str, int]) -> int | None:
        return axes.batch_in(sizes, set(batch_axes)) or fixed

    dims = tuple(axes.sizes_in(feeds) for feeds in sets)
    batches = tuple(map(batch_in, dims))
    program = Program((source,), sets, inputs, session.outputs, dims, batches, notices=notices)
    if not places:
        return program

    def read(number: int) -> DataSet:
        found = data.everything.read(number)
        if found.samples:
            return found
        return found.with_rows_as_samples(batch_in(axes.sizes_in(found.feeds)) or 1)

    return program._replace(
        data=tuple((each.name, each.expected) for each in data.timed),
        order=timing_order(sets, workload.seed),
        all_data=AllData(data.everything.total, read),
        untimed_expected=data.untimed_expected,
    )


def program_like(source: Source, donor: Program, workload: Workload, prober: Prober) -> Program:
    session, is_unconstrained = _open(source, prober)
    if donor.decoder_call and donor.all_data:
        from .decoder_text import text_program_like  # it imports onnx, which is slow

        return text_program_like(source, session, workload, prober, donor.all_data)
    if donor.decoder_call and (
        program := _try_decoder_program(source, session, workload, prober, donor)
    ):
        return _with_donors_values(program, donor, prober)
    if donor.feedback and not donor.data and (states := states_of(session, workload, False)):
        return _stream_like(source, session, donor, workload, prober, states)
    inputs = session.inputs
    if not is_unconstrained:
        from ..inputs.planning.planner import Decisions, Planner, with_unknown_ranks

        inputs = tuple(with_unknown_ranks(inputs, source.graph))
    proposals = {}
    is_converted = source.file.other_format != donor.source.file.other_format

    def fitted(given: InputSet) -> tuple[InputSet, dict[str, int]]:
        """Fits one of the donor's sets to this model, and returns it with the sizes of its axes."""
        shared = shared_feeds(given, inputs, is_converted)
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
        return feeds, axes.sizes_in(feeds) if axes else {}

    def adapt(given: InputSet) -> InputSet:
        shared = shared_feeds(given, inputs, is_converted)
        return tuple(shared.values()) if len(shared) == len(inputs) else fitted(given)[0]

    sets, dims = zip(*map(fitted, donor.sets), strict=True)
    # Every set is run before it is timed anyway, so a few are enough to show that the inputs fit.
    for index in donor.first_of_each_shape()[:_MOST_TRIED_SHAPES]:
        _check_runs(sets[index], donor, prober)
    # The expected outputs apply only to the donor. A comparison reports agreement instead.
    data = tuple((name, dict[str, Value]()) for name, _ in donor.data)
    feedback = tuple(workload.feedback.items()) if donor.data else ()
    feedback_pairs(dict(feedback), inputs, session.outputs)
    if donor.data and donor.feedback:
        states = states_of(session, workload, has_data=False)
        feedback = tuple((output, name) for name, output in states.items())
    notices = donor.notices
    if not (donor.data or is_unconstrained) and source.graph:
        from .data_dependent import activate_dependent_nodes

        # The inputs must stay the donor's, so this only warns if they leave data-dependent nodes
        # idle.
        notices += activate_dependent_nodes(
            source.graph, sets[0], {p.name for p in inputs}, prober
        )[1]
    program = Program(
        (source,),
        sets,
        inputs,
        session.outputs,
        dims,
        donor.batches,
        data,
        feedback,
        notices=notices,
    )
    if is_converted:
        program = program._replace(donors_first_set=donor.sets[0])
    return program._replace(order=donor.order, all_data=donor.all_data, adapt=adapt)


def _check_runs(feeds: InputSet, donor: Program, prober: Prober) -> None:
    if (outcome := prober.attempt(feeds)).error and not outcome.timed_out:
        raise BenchmarkError(
            f"it fails on the inputs of {donor.source.file.name} ({outcome.error}); "
            "give inputs that suit both with --input or --data"
        )


def _with_donors_values(program: Program, donor: Program, prober: Prober) -> Program:
    """Replaces each input with the donor's, if the donor has one of the same name and shape."""
    donor_feeds, feeds = {feed.name: feed for feed in donor.sets[0]}, []
    for port, feed in zip(program.inputs, program.sets[0], strict=True):
        given = donor_feeds.get(feed.name)
        has_same_shapes = given and [t.shape for t in given.tensors] == [
            t.shape for t in feed.tensors
        ]
        feeds.append(
            shared_feeds((given,), [port])[port.name] if given and has_same_shapes else feed
        )
    _check_runs(tuple(feeds), donor, prober)
    return program._replace(sets=(tuple(feeds),))


def _stream_like(
    source: Source,
    session: Session,
    donor: Program,
    workload: Workload,
    prober: Prober,
    states: Mapping[str, str],
) -> Program:
    """Builds a streaming program that takes the donor's input chunks, but has its own state."""
    donor_states = {name for _, name in donor.feedback}
    chunks = tuple(feed for feed in donor.sets[0] if feed.name not in donor_states)
    shared = shared_feeds(chunks, [port for port in session.inputs if port.name not in states])
    shapes = {name: feed.tensors[0].shape for name, feed in shared.items() if feed.tensors}
    asked = replace(workload, batch=None, dims={}, shapes=shapes, overrides={})

    def plan(ports: tuple[Port, ...], started: Workload) -> Program:
        own = _planned_program(source, session._replace(inputs=ports), started, prober, ())
        feeds = tuple(shared.get(feed.name, feed) for feed in own.sets[0])
        return own._replace(sets=(feeds,), batches=donor.batches)

    if program := stream_program(session, asked, states, plan, prober):
        return program
    raise BenchmarkError(
        f"its state cannot be fed back on the inputs of {donor.source.file.name}; add --no-feedback"
    )
