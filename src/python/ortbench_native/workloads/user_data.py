"""Turns --data of any kind into sets of inputs."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..core.case import Workload
from ..core.errors import BenchmarkError, UsageError, errors_about
from ..core.files import sha256_of
from ..core.samples import AllData, DataSet
from ..core.tensors import Feed, InputSet, Port, Shape
from ..core.text import listing
from ..inputs import batches, rows
from ..inputs.data_places import kind_of, passed_over
from ..inputs.data_sets import read_set
from ..inputs.planning.outcome import Outcome
from ..inputs.planning.planner import Planner, overridable_ports
from ..inputs.planning.search import search
from ..inputs.reading import Request, Samples
from ..inputs.sharing import shared_feeds
from ..models.source import Source
from ..recording.reading import read_recording
from ..recording.tensors import read_call
from ..results.records import Notice
from ..results.warnings import warning
from .sampling import timed_sets


class Subject(NamedTuple):
    """The model that the data is for."""

    source: Source
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    attempt: Callable[[InputSet], Outcome]
    is_stream: bool


class UserData(NamedTuple):
    everything: AllData
    timed: list[DataSet]
    notices: tuple[Notice, ...]
    untimed_expected: AllData | None = None


def read_data(places: Sequence[Path], subject: Subject, workload: Workload) -> UserData:
    kind = kind_of(places)
    if kind not in ("tensors", "recording"):
        with errors_about(f"--data {workload.data}"):
            request = _request(places, subject, workload)
            samples = import_module(f"..inputs.{kind}", __package__).read(request)
        data = _batched(samples, subject, workload)
        ignored = [*samples.ignored, *passed_over(workload.data or "", places)]
        return UserData(data, _choose_timed(data, workload), tuple(_ignored_warning(ignored)))
    if workload.dims or workload.shapes or workload.overrides:
        raise UsageError("--data fixes every input; leave out --dim, --shape and --input")
    files = (
        _from_recording(places[0], subject) if kind == "recording" else _from_files(places, subject)
    )
    timed = _choose_timed(files, workload)
    notices = tuple(_ignored_warning(list(dict.fromkeys(n for each in timed for n in each.arrays))))
    # Expected outputs apply to the sets as they were saved, so those are checked, and not batches.
    is_partly_timed = bool(workload.batch) or len(timed) < files.total
    expected = files if is_partly_timed and any(each.expected for each in timed) else None
    if not workload.batch:
        return UserData(files, timed, notices, expected)
    data = _batched(rows.from_sets(files), subject, workload)
    return UserData(data, _choose_timed(data, workload), notices, expected)


def _from_files(places: Sequence[Path], subject: Subject) -> AllData:
    ports = subject.inputs, subject.outputs, overridable_ports(subject.source.graph)
    return AllData(len(places), lambda number: read_set(places[number], *ports))


def _choose_timed(data: AllData, workload: Workload) -> list[DataSet]:
    timed = timed_sets(data, workload.seed)
    if len(timed) < data.total:
        note = f"; a random {len(timed):,} of {data.total:,} sets are timed"
        feeds = tuple(replace(feed, reason=feed.reason + note) for feed in timed[0].feeds)
        timed[0] = timed[0]._replace(feeds=feeds)
    return timed


def _ignored_warning(names: Sequence[str]) -> Iterator[Notice]:
    if names:
        yield warning("data_ignored", names=listing(names))


def _request(places: Sequence[Path], subject: Subject, workload: Workload) -> Request:
    @cache
    def feeds() -> dict[str, Feed]:
        planner = Planner(subject.inputs, subject.source.graph, workload)
        return {feed.name: feed for feed in search(planner, subject.attempt).feeds}

    source, ports = subject.source, subject.inputs
    return Request(places, source, ports, workload, lambda name: feeds()[name], subject.is_stream)


def _batched(samples: Samples, subject: Subject, workload: Workload) -> AllData:
    with errors_about(f"--data {workload.data}"):
        first = samples.read(0)
        ports = {
            port.name: _with_batch_axis(port, first[port.name])
            for port in subject.inputs
            if port.name in first
        }
        if clash := ports.keys() & workload.overrides.keys():
            raise UsageError(f"it gives '{min(clash)}'; leave out that --input")
        size = batches.batch_size(list(ports.values()), workload.batch)

    @cache
    def planned_feeds(shapes: tuple[tuple[str, Shape], ...]) -> dict[str, Feed]:
        """Plans the inputs that the samples do not supply, such as a state or a sample rate."""
        asked = replace(workload, batch=None, shapes=workload.shapes | dict(shapes))
        planner = Planner(subject.inputs, subject.source.graph, asked)
        return {feed.name: feed for feed in search(planner, subject.attempt).feeds}

    def read(number: int) -> DataSet:
        with errors_about(f"--data {workload.data}"):
            batch, facts = batches.read_batch(samples, ports, size, number)
            feeds = {
                p.name: _with_declared_rank(batch[p.name], p)
                for p in subject.inputs
                if p.name in batch
            }
            if len(feeds) < len(subject.inputs):
                shapes = tuple((n, f.tensors[0].shape) for n, f in feeds.items() if not f.is_map)
                feeds = planned_feeds(shapes) | feeds
        ordered = tuple(feeds[port.name] for port in subject.inputs)
        name = f"{facts[0].name} to {facts[-1].name}" if len(facts) > 1 else facts[0].name
        return DataSet(name, ordered, batch=size, samples=facts)

    return AllData(math.ceil(samples.total / size), read)


def _with_batch_axis(port: Port, sample: object) -> Port:
    """Adds a batch axis to an input that takes one image or waveform, since samples have one."""
    rank = len(getattr(sample, "shape", ()))
    if port.shape and rank == len(port.shape) + 1:
        return replace(port, shape=(1, *port.shape))
    return port


def _with_declared_rank(feed: Feed, port: Port) -> Feed:
    tensor = feed.tensors[0]
    if port.shape and len(tensor.shape) == len(port.shape) + 1:
        return replace(feed, tensors=(replace(tensor, shape=tensor.shape[1:]),))
    return feed


def _from_recording(folder: Path, subject: Subject) -> AllData:
    """Returns the stored calls of the recorded model that corresponds to the subject.

    The model is matched by its file's contents, then by its file name, then by its inputs. If none
    of these match and the recording has only one model, that model is used.
    """
    (recording := read_recording(folder)).check_usable()
    file, names = subject.source.file, {port.name for port in subject.inputs}
    first_calls = {call.model: call for call in reversed(recording.stored)}
    own_hash = sha256_of([file.path])

    def fits(model_index: int) -> bool:
        feeds, _ = read_call(first_calls[model_index])
        try:
            shared_feeds(feeds, subject.inputs)
        except BenchmarkError:
            return False
        if {feed.name for feed in feeds} != names:
            return False
        return not subject.attempt(_fit_recorded_feeds(feeds, subject)).error

    tests: Mapping[str, Callable[[int], bool]] = {
        "file": lambda n: sha256_of([recording.models[n].path]) == own_hash,
        "name": lambda n: recording.models[n].path.name == file.path.name and fits(n),
        "inputs": fits,
        "nothing": lambda n: len(recording.models) == 1,
    }
    found = ([n for n in first_calls if test(n)] for test in tests.values())
    matches = next(filter(None, found), [])
    if len({recording.models[n].path for n in matches}) != 1:
        models = listing(model.name for model in recording.models)
        raise UsageError(
            f"it is not clear which of the recording's models ({models}) this stands for; name the "
            "recording as the MODEL, with --replace OLD=NEW"
        )
    calls = [call for call in recording.stored if call.model in matches]
    return AllData(
        len(calls),
        lambda n: DataSet(f"call {n + 1:,}", _fit_recorded_feeds(read_call(calls[n])[0], subject)),
    )


def _fit_recorded_feeds(feeds: InputSet, subject: Subject) -> InputSet:
    shared = shared_feeds(feeds, subject.inputs)
    if missing := [p.name for p in subject.inputs if p.name not in shared and not p.optional]:
        raise UsageError(
            f"the recording has nothing for {listing(missing)}; record with this model"
        )
    return tuple(shared.get(port.name, Feed(port.name, ())) for port in subject.inputs)
