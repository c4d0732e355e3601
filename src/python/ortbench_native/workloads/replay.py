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
from ..inputs.sharing import shared_feeds
from ..models.source import Source
from ..recording.reading import Call, Model, Recording, read_recording
from ..recording.tensors import read_adapter, read_call
from ..results.records import Notice
from ..results.warnings import warning
from .program import Program, ReplayedCall, ReplayPlan

_LONGEST_PAUSE_NS = 100_000_000  # by then, every idle thread pool has stopped spinning
_OVERLAP_WARNING_RATIO = 1.1


def replay_program(case: Case, folder: Path, source_of: Callable[[str], Source]) -> Program:
    _check_request(case)
    recording = read_recording(folder)
    replacements = _replacements(recording, case.workload.replacements)
    sources = [
        _source(replacements.get(index), model, source_of)
        for index, model in enumerate(recording.models)
    ]
    calls, adapters = [], dict[tuple[Path, tuple[str, ...]], int]()
    for call in recording.stored:
        feeds, recorded = read_call(call)
        outputs = call.kind.outputs
        if call.model in replacements:
            with errors_about(replacements[call.model], UsageError):
                feeds, outputs = _fit_to_replacement(sources[call.model], feeds, outputs)
            recorded = dict[str, Value]()
        assert call.file is not None
        files = ((call.file.with_name(Path(a.file).name), a.inputs) for a in call.kind.adapters)
        active = tuple(adapters.setdefault(each, len(adapters)) for each in files)
        calls.append(
            ReplayedCall(call.model, feeds, outputs, recorded, call.kind.run_config, active)
        )
    # Several streams or an arrival rate simulate a busy application, so they get no pauses.
    pauses = _pauses(recording) if case.settings.streams == 1 and not case.settings.rate else None
    plan = ReplayPlan(
        recording,
        tuple(printable(replacements.get(n, m.name)) for n, m in enumerate(recording.models)),
        tuple(calls),
        tuple(_stored_call_indices(recording)),
        pauses or (0,) * len(recording.calls),
        tuple(read_adapter(*each) for each in adapters),
    )
    first_feeds = next(call.feeds for call in calls if call.model == 0)
    notices = tuple(_notices(recording))
    program = Program(tuple(sources), (first_feeds,), (), (), ({},), (None,), notices=notices)
    return program._replace(replay=plan, keeps_default_threads=True)


def _check_request(case: Case) -> None:
    workload, settings = case.workload, case.settings
    if workload.shapes_its_inputs or workload.data or workload.generate or workload.feedback:
        raise UsageError(
            "a recording has its own inputs; leave out the flags that set them, or name one model"
        )
    if not engines.find(settings.engine).runs_any_program or settings.tensors == "resident":
        raise UsageError("a recording is replayed natively from host memory; leave out that flag")


def _replacements(recording: Recording, asked: Mapping[str, str]) -> dict[int, str]:
    return {index: new for old, new in asked.items() for index in recording.models_called(old)}


def _source(new: str | None, recorded: Model, source_of: Callable[[str], Source]) -> Source:
    """Returns a separate source for each model, since two may share a file but not settings."""
    with errors_about(new or recorded.name, UsageError if new else None):
        return source_of(new or str(recorded.loadable_path())).copy_for_session()


def _fit_to_replacement(
    source: Source, feeds: InputSet, outputs: Sequence[str]
) -> tuple[InputSet, tuple[str, ...]]:
    """Fits a recorded call's inputs and output names to a replacement model.

    Inputs are matched by name and then by position, as in any comparison.
    """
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


def _stored_call_indices(recording: Recording) -> Iterator[int]:
    """Yields, for each recorded call, the index of the stored call that is replayed for it.

    That is the call itself if its tensors were stored. Otherwise it is a stored call with the same
    shapes and options, or else the same model's stored call that is nearest in size.
    """
    by_file = {call.file: index for index, call in enumerate(recording.stored)}
    by_kind: dict[object, list[int]] = defaultdict(list)
    by_size: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def kind_of(call: Call) -> object:
        kind = call.kind
        return call.model, kind.inputs, kind.outputs, tuple(kind.run_config.items()), kind.adapters

    for index, call in enumerate(recording.stored):
        by_kind[kind_of(call)].append(index)
        bisect.insort(by_size[call.model], (call.elements, index))
    for number, call in enumerate(recording.calls):
        if call.file:
            yield by_file[call.file]
        elif indices := by_kind.get(kind_of(call)):
            yield indices[number % len(indices)]
        else:
            sizes, elements = by_size[call.model], call.elements
            at = bisect.bisect(sizes, (elements, 0))
            yield min((abs(n - elements), index) for n, index in sizes[max(at - 1, 0) : at + 1])[1]


def _pauses(recording: Recording) -> tuple[int, ...]:
    """Returns the application's pause before each call.

    The longest pauses are shortened until the pauses at most double the time of a replay.
    """
    calls = recording.calls
    gaps = [_LONGEST_PAUSE_NS if len(recording.models) > 1 else 0]
    gaps += (max(b.start - a.start - a.ns - a.own_ns, 0) for a, b in itertools.pairwise(calls))
    longest, allowed = _LONGEST_PAUSE_NS, recording.inside_ns
    while sum(min(gap, longest) for gap in gaps) > allowed:
        longest //= 2
    return tuple(min(gap, longest) for gap in gaps)


def _notices(recording: Recording) -> Iterator[Notice]:
    if names := sorted(recording.not_followed):
        yield warning("settings_not_followed", settings=listing(names))
    if missed := recording.missed:
        yield warning(
            "calls_missed", calls=plural(missed.total(), "call"), causes=listing(missed, 2)
        )
    if (overlap := recording.inside_ns / max(recording.calls_wall_ns, 1)) > _OVERLAP_WARNING_RATIO:
        yield warning("calls_overlapped", overlap=f"{overlap:.1f}")
