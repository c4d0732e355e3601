"""Reads a recording's journals, without its tensors."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..core.case import Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of, stamp_of
from ..core.text import listing
from . import entries
from .boot.ortbench_recorder import NOTHING_LOST
from .entries import KindEntry, LoadEntry, MissedEntry, SessionEntry
from .settings import settings_of, threads_of

MOST_CALLS = 2_000_000
_LONGEST_CALL_LINE = 100


class Model(NamedTuple):
    """A recorded model. Sessions with the same model and settings share one, in any process."""

    name: str
    path: Path
    original: str | None
    settings: Settings
    threads: int | None  # how many threads really ran, if that is known
    weights: tuple[str, ...]  # the initializers that the application replaced

    def loadable_path(self) -> Path:
        if not self.weights:
            return self.path
        from .weights import with_given_weights  # imported late, since importing onnx is slow

        return with_given_weights(self.path, self.weights)


class Call(NamedTuple):
    model: int
    kind: KindEntry
    start: int
    ns: int
    own_ns: int
    priority: float
    file: Path | None  # None where its tensors were not kept

    @property
    def elements(self) -> int:
        return sum(math.prod(shape) for *_, shapes in self.kind.inputs for shape in shapes)


def journals_of(folder: Path) -> list[Path]:
    return sorted(folder.glob("processes/*/journal.jsonl"))


def files_of(folder: Path) -> list[Path]:
    found = (path for part in ("models", "processes") for path in (folder / part).rglob("*"))
    return [folder / entries.HEADER, *sorted(path for path in found if path.is_file())]


def read_recording(folder: Path) -> "Recording":
    files = [folder / entries.HEADER, folder / NOTHING_LOST, *journals_of(folder)]
    return _read(folder.absolute(), ascii(stamp_of(files)))


@lru_cache(maxsize=4)
def _read(folder: Path, stamp: str) -> "Recording":
    try:
        return Recording(folder)
    except (OSError, LookupError, msgspec.DecodeError) as error:
        raise BenchmarkError(f"the recording is damaged ({error}); record it again") from error


class Recording:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        content = (folder / entries.HEADER).read_bytes()
        self.header = msgspec.json.decode(content, type=entries.Header)
        if self.header.format > entries.FORMAT:
            raise BenchmarkError("a later release made this recording; upgrade ortbench")
        self._has_lost_calls = self.header.format > 1 and not (folder / NOTHING_LOST).exists()
        # After a failed write, a journal may have lines that were cut short anywhere.
        journals = [] if self._has_lost_calls else journals_of(folder)
        if sum(path.stat().st_size for path in journals) > 2 * MOST_CALLS * _LONGEST_CALL_LINE:
            raise _too_long()
        self.models: list[Model] = []
        self.calls: list[Call] = []
        self.loads: list[LoadEntry] = []
        self.missed, self.versions = Counter[str](), set[str]()
        self.not_followed: set[str] = set()
        self._identities: dict[str, int] = {}
        self._hashes: dict[str, str] = {}
        for journal in journals:
            self._read_journal(journal)
        if len(self.calls) > MOST_CALLS:
            raise _too_long()
        self.calls.sort(key=lambda call: call.start)
        self._leave_out_unusable()
        self.models = _with_unique_names(self.models)

    def _read_journal(self, path: Path) -> None:
        sessions, kinds = dict[int, SessionEntry](), dict[int, tuple[int, KindEntry]]()
        kept = {file.name: file for file in path.parent.iterdir()}
        decode = msgspec.json.Decoder(entries.Entry).decode
        # The last item is empty, or is a line that a crash or a full disk cut short.
        for entry in map(decode, path.read_bytes().split(b"\n")[:-1]):
            if isinstance(entry, tuple):
                kind, start, ns, own_ns, priority, name = entry
                self.calls.append(Call(*kinds[kind], start, ns, own_ns, priority, kept.get(name)))
            elif isinstance(entry, SessionEntry):
                sessions[entry.number] = entry
            elif isinstance(entry, KindEntry):
                kinds[entry.number] = self._model_index(sessions[entry.session]), entry
            elif isinstance(entry, MissedEntry):
                self.missed[entry.cause] += 1
            else:
                self.loads.append(entry)

    def _model_index(self, session: SessionEntry) -> int:
        """Returns the index of the session's model in `models`, and adds the model if it is new."""
        path = self.folder / session.model
        if Path(session.model).is_absolute() or ".." in path.parts[len(self.folder.parts) :]:
            raise LookupError("a model lies outside it")
        if session.model not in self._hashes:
            files = sorted(each for each in path.parent.rglob("*") if each.is_file())
            self._hashes[session.model] = sha256_of(files)
        settings = settings_of(session)
        identity = ascii((self._hashes[session.model], settings))
        if identity not in self._identities:
            self._identities[identity] = len(self.models)
            details = settings, threads_of(session), session.weights
            self.models.append(Model(path.name, path, session.original, *details))
        self.not_followed.update(session.not_followed)
        self.versions.add(session.version)
        return self._identities[identity]

    def _leave_out_unusable(self) -> None:
        """Drops the models that have no stored call, since they cannot be replayed.

        The remaining models are ordered by their first stored call.
        """
        usable = dict.fromkeys(call.model for call in self.calls if call.file)
        new_indices = {old: new for new, old in enumerate(usable)}
        if lost := sum(call.model not in new_indices for call in self.calls):
            self.missed["their inputs could not be stored"] += lost
        self.models = [self.models[old] for old in new_indices]
        self.calls = [
            c._replace(model=new_indices[c.model]) for c in self.calls if c.model in new_indices
        ]

    def check_usable(self) -> None:
        if self._has_lost_calls:
            raise BenchmarkError(
                "calls were lost, since the recording could not be written; free space on its "
                "disk or lower --limit, and record again"
            )
        if not self.calls:
            cause = f" ({listing(self.missed, 2)})" if self.missed else ""
            raise BenchmarkError(
                f"no call of ONNX Runtime was recorded{cause}; record a Python program that runs a "
                "model, without python's -I, -E or -S"
            )

    @cached_property
    def stored(self) -> list[Call]:
        return [call for call in self.calls if call.file]

    @property
    def busiest(self) -> Model:
        self.check_usable()
        times = Counter[int]()
        for call in self.calls:
            times[call.model] += call.ns
        return self.models[times.most_common(1)[0][0]]

    @property
    def inside_ns(self) -> int:
        return sum(call.ns for call in self.calls)

    @property
    def calls_wall_ns(self) -> int:
        """The wall time in which any call was running. Overlapping calls count once."""
        return _covered_ns(self.calls)

    @property
    def load_ns(self) -> int:
        return _covered_ns(self.loads)

    @property
    def runtime_ns(self) -> int:
        """The wall time in which any call or load was under way."""
        return _covered_ns([*self.calls, *self.loads])

    @property
    def application_ns(self) -> int:
        """The application's wall time, minus the recorder's overhead."""
        spans: list[Call | LoadEntry] = [*self.calls, *self.loads]
        first_to_last_ns = max(each.start + each.ns for each in spans) - min(
            each.start for each in spans
        )
        # When calls overlap, so does the overhead of recording them.
        overlap = max(self.inside_ns / max(self.calls_wall_ns, 1), 1)
        own_ns = round(sum(each.own_ns for each in spans) / overlap)
        return max((self.header.wall_ns or first_to_last_ns) - own_ns, self.runtime_ns, 1)

    def models_called(self, name: str) -> list[int]:
        """Returns the indices of the models that `name` refers to.

        `name` is the name shown in reports, the path that the application used, or that path's end.
        """
        absolute, parts = str(Path(name).absolute()), Path(name).parts
        found = [n for n, m in enumerate(self.models) if name == m.name or absolute == m.original]
        found = found or [
            place
            for place, model in enumerate(self.models)
            if parts and Path(model.original or model.path).parts[-len(parts) :] == parts
        ]
        if len({self.models[place].path for place in found}) != 1:
            names = listing(model.name for model in self.models)
            problem = "several models" if found else "no model"
            raise UsageError(f"the recording has {problem} named '{name}'; use one of {names}")
        return found


def _too_long() -> UsageError:
    return UsageError(f"the recording has over {MOST_CALLS:,} calls; record a shorter run")


def _covered_ns(spans: Iterable[Call | LoadEntry]) -> int:
    """Returns the length of the union of the time spans."""
    total, reached = 0, -math.inf
    for span in sorted(spans, key=lambda each: each.start):
        total += int(max(span.start + span.ns - max(span.start, reached), 0))
        reached = max(reached, span.start + span.ns)
    return total


def _with_unique_names(models: Sequence[Model]) -> list[Model]:
    """Renames models that share a file name, by adding their folder and, if needed, a number."""

    def with_folder(model: Model) -> str:
        return "/".join(Path(model.original).parts[-2:]) if model.original else model.name

    def renamed(names: Sequence[str]) -> Iterator[Model]:
        for place, (model, name) in enumerate(zip(models, names, strict=True)):
            number = names[:place].count(name) + 1
            yield model._replace(name=f"{name} ({number})" if names.count(name) > 1 else name)

    counts = Counter(model.name for model in models)
    return list(renamed([with_folder(m) if counts[m.name] > 1 else m.name for m in models]))
