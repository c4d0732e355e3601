"""The program of a streaming model: each run takes the state that the previous run output."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError
from ..core.tensors import Feed, InputSet, Port, Tensor
from ..models.decoders.ports import axes_of
from ..models.states import feedback_pairs, stream_state_pairs
from ..workers.worker import Session
from .probe import Prober
from .program import Program

Plan = Callable[[tuple[Port, ...], Workload], Program]  # finds inputs for these ports


def states_of(session: Session, workload: Workload, has_data: bool) -> dict[str, str]:
    """Maps each state input to the output that feeds it.

    If the data supplies the inputs, state included, nothing is fed back without --feedback.
    """
    given = feedback_pairs(workload.feedback, session.inputs, session.outputs)
    if workload.no_feedback or (has_data and not given):
        return {}
    found = stream_state_pairs(session.inputs, session.outputs)
    return {
        name: output for name, output in found.items() if output not in workload.feedback
    } | given


def stream_program(
    session: Session,
    workload: Workload,
    states: Mapping[str, str],
    plan: Plan,
    prober: Prober,
    is_in_data: bool = False,
) -> Program | None:
    """Returns a program that feeds the states back, or None if they fail or keep growing."""
    zeros = {name: "0" for name in states if name not in workload.overrides and not is_in_data}
    started = replace(workload, overrides=workload.overrides | zeros)
    try:
        program = plan(_with_small_states(session.inputs, states, workload), started)
    except BenchmarkError:  # the state has a size that only the graph knows
        program = plan(session.inputs, started)
    sets = [
        _with_stable_states(feeds, session, states, prober, not is_in_data)
        for feeds in program.sets
    ]
    if None in sets:
        if workload.feedback:
            raise UsageError(
                "its state grows from run to run, or cannot be fed back; check --feedback, "
                "or use 'ortbench generate' for a decoder"
            )
        return None
    described = tuple(
        tuple(
            _with_state_reason(feed, states[feed.name]) if feed.name in zeros else feed
            for feed in feeds or ()
        )
        for feeds in sets
    )
    feedback = tuple((output, name) for name, output in states.items())
    return program._replace(sets=described, feedback=feedback, inputs=session.inputs)


def _with_state_reason(feed: Feed, output: str) -> Feed:
    return replace(feed, reason=f"the first state; then {output} is fed back")


def _with_small_states(
    inputs: Sequence[Port], states: Mapping[str, str], workload: Workload
) -> tuple[Port, ...]:
    """Returns the inputs with sizes for the states' dynamic axes.

    One dynamic axis of each state is taken to be the batch. Any others start at size 1.
    """
    data = [port for port in inputs if port.name not in states and len(port.shape or ()) > 1]
    batch = axes_of(data[0])[0] if data else 1

    def with_small_axes(port: Port) -> Port:
        axes = axes_of(port)
        dynamic = [axis for axis in axes if isinstance(axis, str)]
        is_set = port.name in (*workload.shapes, *workload.overrides)
        if port.name not in states or not dynamic or is_set:
            return port
        batch_axis = batch if batch in dynamic else dynamic[0]
        kept_dynamic = {axis: axis for axis in workload.dims if not _is_shared(axis, data)}
        sizes = dict.fromkeys(dynamic, 1) | kept_dynamic | {batch_axis: batch}
        return replace(port, shape=tuple(sizes[a] if isinstance(a, str) else a for a in axes))

    return tuple(map(with_small_axes, inputs))


def _is_shared(axis: str, ports: Sequence[Port]) -> bool:
    return any(axis in axes_of(port) for port in ports)


def _with_stable_states(
    feeds: InputSet, session: Session, states: Mapping[str, str], prober: Prober, may_resize: bool
) -> InputSet | None:
    """Gives each state the shape that it keeps from run to run, since some start smaller.

    Returns None if a run fails or the shapes do not settle.
    """
    names = [port.name for port in session.outputs]
    for _ in range(2):
        if (outputs := prober.output_shapes(feeds)) is None:
            return None
        shapes = {name: outputs[names.index(output)] for name, output in states.items()}
        changed = {
            feed.name: Tensor(feed.tensors[0].dtype, shapes[feed.name], (0, 0))
            for feed in feeds
            if feed.name in states and feed.tensors and feed.tensors[0].shape != shapes[feed.name]
        }
        if not changed:
            return feeds
        if not may_resize:
            return None
        feeds = tuple(
            replace(f, tensors=(changed[f.name],)) if f.name in changed else f for f in feeds
        )
    return None
