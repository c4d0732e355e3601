"""The program of a recording: all its calls, in order, on all its models."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from .. import _core, engines
from ..core.case import Case
from ..core.errors import BenchmarkError, UsageError, errors_about
from ..core.tensors import InputSet, Value
from ..core.text import listing, plural, printable
from ..models.sharing import shared_feeds
from ..models.source import Source
from ..recording.reading import Call, Model, Recording, read_recording
from ..recording.tensors import read_adapter, read_call
from ..records import Notice
from .program import Program, ReplayedCall, ReplayPlan, Step

_LONGEST_PAUSE_NS = 100_000_000  # by then, every idle pool has stopped spinning
_OVERLAPPED_FROM = 1.1


def replay_program(case: Case, folder: Path, source_of: Callable[[str], Source]) -> Program:
    _check_request(case)
    recording = read_recording(folder)
    replacements = _replacements(recording, case.workload.replacements)
    sources = [
        _source(replacements.get(place), model, source_of)
        for place, model in enumerate(recording.models)
    ]
    calls, adapters = [], dict[tuple[Path, tuple[str, ...]], int]()
    for call in recording.stored:
        feeds, recorded = read_call(call)
        outputs = call.kind.outputs
        if call.model in replacements:
            with errors_about(replacements[call.model], UsageError):
                feeds, outputs = _fitted(sources[call.model], feeds, outputs)
            recorded = dict[str, Value]()
        assert call.file is not None
        files = ((call.file.with_name(Path(a.file).name), a.inputs) for a in call.kind.adapters)
        active = tuple(adapters.setdefault(each, len(adapters)) for each in files)
        calls.append(
            ReplayedCall(call.model, feeds, outputs, recorded, call.kind.run_config, active)
        )
    # Several callers, or arrivals, stand for an application that is kept busy.
    pauses = _pauses(recording) if case.settings.streams == 1 and not case.settings.rate else None
    plan = ReplayPlan(
        recording,
        tuple(printable(replacements.get(n, m.name)) for n, m in enumerate(recording.models)),
        tuple(calls),
        tuple(_stand_ins(recording)),
        pauses or (0,) * len(recording.calls),
        tuple(read_adapter(*each) for each in adapters),
    )
    firsts = {call.model: call.feeds for call in reversed(calls)}
    steps = tuple(Step(source, (firsts[place],)) for place, source in enumerate(sources))
    program = Program(steps, (), (), ({},), (None,), notices=tuple(_notices(recording)))
    return program._replace(replay=plan, keeps_default_threads=True)


def _check_request(case: Case) -> None:
    workload, settings = case.workload, case.settings
    if workload.shapes_its_inputs or workload.data or workload.generate or workload.feedback:
        raise UsageError(
            "a recording has its own inputs; leave out the flags that set them, or name one model"
        )
    if not engines.find(settings.engine).is_native or settings.tensors == "resident":
        raise UsageError("a recording is replayed natively from host memory; leave out that flag")


def _replacements(recording: Recording, asked: Mapping[str, str]) -> dict[int, str]:
    return {place: new for old, new in asked.items() for place in recording.models_called(old)}


def _source(new: str | None, recorded: Model, source_of: Callable[[str], Source]) -> Source:
    """Each model gets a source of its own, since two may share a file but not their settings."""
    with errors_about(new or recorded.name, UsageError if new else None):
        return source_of(new or str(recorded.loadable_path())).twin()


def _fitted(
    source: Source, feeds: InputSet, outputs: Sequence[str]
) -> tuple[InputSet, tuple[str, ...]]:
    """Inputs match by name and then by position, as in any comparison."""
    if (skeleton := source.file.skeleton) is None:
        return feeds, tuple(outputs)
    weights = set(_core.weight_names(skeleton.content))
    ports = [port for port in skeleton.inputs() if port.name not in weights]
    shared = shared_feeds(feeds, ports)
    if missing := [port.name for port in ports if port.name not in shared and not port.optional]:
        raise BenchmarkError(
            f"it needs {listing(missing)}, which the application never gave; record with this model"
        )
    names = tuple(port.name for port in skeleton.outputs())
    return tuple(shared.values()), tuple(outputs) if set(outputs) <= set(names) else names


def _stand_ins(recording: Recording) -> Iterator[int]:
    """For each call, a stored one: itself, one of its shapes, or its model's nearest in size."""
    own = {call.file: place for place, call in enumerate(recording.stored)}
    alike: dict[object, list[int]] = defaultdict(list)
    by_size: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def kind_of(call: Call) -> object:
        kind = call.kind
        return call.model, kind.inputs, kind.outputs, tuple(kind.run_config.items()), kind.adapters

    for place, call in enumerate(recording.stored):
        alike[kind_of(call)].append(place)
        bisect.insort(by_size[call.model], (call.elements, place))
    for number, call in enumerate(recording.calls):
        if call.file:
            yield own[call.file]
        elif places := alike.get(kind_of(call)):
            yield places[number % len(places)]
        else:
            sizes, elements = by_size[call.model], call.elements
            at = bisect.bisect(sizes, (elements, 0))
            yield min((abs(n - elements), place) for n, place in sizes[max(at - 1, 0) : at + 1])[1]


def _pauses(recording: Recording) -> tuple[int, ...]:
    """The application's time between its calls, cut so that it at most doubles a replay."""
    calls = recording.calls
    gaps = [_LONGEST_PAUSE_NS if len(recording.models) > 1 else 0]
    gaps += (max(b.start - a.start - a.ns - a.own_ns, 0) for a, b in itertools.pairwise(calls))
    longest, allowed = _LONGEST_PAUSE_NS, recording.inside_ns
    while sum(min(gap, longest) for gap in gaps) > allowed:
        longest //= 2
    return tuple(min(gap, longest) for gap in gaps)


def _notices(recording: Recording) -> Iterator[Notice]:
    if names := sorted(recording.not_followed):
        yield Notice(
            "settings_not_followed",
            f"the application used {printable(listing(names))}, which a replay cannot, so the time "
            "is without that; hold it against the recorded time",
        )
    if missed := recording.missed:
        yield Notice(
            "calls_missed",
            f"{plural(missed.total(), 'call')} could not be recorded ({listing(missed, 2)}), so "
            "the total leaves them out; make them with session.run and NumPy arrays",
        )
    if (overlap := recording.inside_ns / max(recording.calls_wall_ns, 1)) > _OVERLAPPED_FROM:
        yield Notice(
            "calls_overlapped",
            f"the application made about {overlap:.1f} calls at once, and the replay makes one "
            "at a time; add --streams to see the effect of that load",
        )
