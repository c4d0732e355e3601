"""Reads a recording's journals, without its tensors."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ..core.case import Settings
from ..core.errors import BenchmarkError, UsageError
from ..core.files import sha256_of, stamp_of
from ..core.provider_names import short_name
from ..core.schema import OPTIMIZATION_LEVELS
from ..core.text import listing
from . import entries
from .entries import KindEntry, LoadEntry, MissedEntry, SessionEntry

MOST_CALLS = 2_000_000
_LONGEST_CALL_LINE = 100
_SPINNING = tuple(f"session.{pool}_op.allow_spinning" for pool in ("intra", "inter"))


class Model(NamedTuple):
    """Sessions of one model on the same settings count as one, in whichever process."""

    name: str
    path: Path
    original: str | None
    settings: Settings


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
    return _read(
        folder.absolute(), ascii(stamp_of([folder / entries.HEADER, *journals_of(folder)]))
    )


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
        journals = journals_of(folder)
        if sum(path.stat().st_size for path in journals) > 2 * MOST_CALLS * _LONGEST_CALL_LINE:
            raise _too_long()
        self.models: list[Model] = []
        self.calls: list[Call] = []
        self.loads: list[LoadEntry] = []
        self.missed, self.versions = Counter[str](), set[str]()
        self._identities: dict[str, int] = {}
        self._hashes: dict[str, str] = {}
        for journal in journals:
            self._read_journal(journal)
        if len(self.calls) > MOST_CALLS:
            raise _too_long()
        self.calls.sort(key=lambda call: call.start)
        self._leave_out_unusable()
        self.models = _named_apart(self.models)

    def _read_journal(self, path: Path) -> None:
        sessions, kinds = dict[int, SessionEntry](), dict[int, tuple[int, KindEntry]]()
        kept = {file.name: file for file in path.parent.iterdir()}
        decode = msgspec.json.Decoder(entries.Entry).decode
        # A line with no end was cut off by a crash or a full disk.
        for entry in map(decode, path.read_bytes().split(b"\n")[:-1]):
            if isinstance(entry, tuple):
                kind, start, ns, own_ns, priority, name = entry
                self.calls.append(Call(*kinds[kind], start, ns, own_ns, priority, kept.get(name)))
            elif isinstance(entry, SessionEntry):
                sessions[entry.number] = entry
            elif isinstance(entry, KindEntry):
                kinds[entry.number] = self._place_of(sessions[entry.session], entry), entry
            elif isinstance(entry, MissedEntry):
                self.missed[entry.cause] += 1
            else:
                self.loads.append(entry)

    def _place_of(self, session: SessionEntry, kind: KindEntry) -> int:
        path = self.folder / session.model
        if Path(session.model).is_absolute() or ".." in path.parts[len(self.folder.parts) :]:
            raise LookupError("a model lies outside it")
        if session.model not in self._hashes:
            files = sorted(each for each in path.parent.rglob("*") if each.is_file())
            self._hashes[session.model] = sha256_of(files)
        settings = _settings_of(session, kind)
        identity = ascii((self._hashes[session.model], settings))
        if identity not in self._identities:
            self._identities[identity] = len(self.models)
            self.models.append(Model(path.name, path, session.original, settings))
        self.versions.add(session.version)
        return self._identities[identity]

    def _leave_out_unusable(self) -> None:
        """A model with no stored call cannot be replayed. The rest go by their first call."""
        usable = dict.fromkeys(call.model for call in self.calls if call.file)
        places = {old: new for new, old in enumerate(usable)}
        if lost := sum(call.model not in places for call in self.calls):
            self.missed["their inputs could not be stored"] += lost
        self.models = [self.models[old] for old in places]
        self.calls = [c._replace(model=places[c.model]) for c in self.calls if c.model in places]

    def check_not_empty(self) -> None:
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
        self.check_not_empty()
        times = Counter[int]()
        for call in self.calls:
            times[call.model] += call.ns
        return self.models[times.most_common(1)[0][0]]

    @property
    def inside_ns(self) -> int:
        return sum(call.ns for call in self.calls)

    @property
    def calls_wall_ns(self) -> int:
        """Calls that ran at once count once."""
        return _covered(self.calls)

    @property
    def load_ns(self) -> int:
        return _covered(self.loads)

    @property
    def application_ns(self) -> int:
        """Its wall time, less what recording it cost."""
        spans: list[Call | LoadEntry] = [*self.calls, *self.loads]
        seen = max(each.start + each.ns for each in spans) - min(each.start for each in spans)
        own_ns = sum(each.own_ns for each in spans)
        return max((self.header.wall_ns or seen) - own_ns, _covered(spans), 1)

    def models_called(self, name: str) -> list[int]:
        """By the name that we show, the application's own path, or the end of that path."""
        whole, parts = str(Path(name).absolute()), Path(name).parts
        found = [n for n, m in enumerate(self.models) if name == m.name or whole == m.original]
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


def _covered(spans: Iterable[Call | LoadEntry]) -> int:
    total, reached = 0, -math.inf
    for span in sorted(spans, key=lambda each: each.start):
        total += int(max(span.start + span.ns - max(span.start, reached), 0))
        reached = max(reached, span.start + span.ns)
    return total


def _named_apart(models: Sequence[Model]) -> list[Model]:
    """Models with one file name are told apart by their folders, and failing that by a number."""

    def with_folder(model: Model) -> str:
        return "/".join(Path(model.original).parts[-2:]) if model.original else model.name

    def renamed(names: Sequence[str]) -> Iterator[Model]:
        for place, (model, name) in enumerate(zip(models, names, strict=True)):
            number = names[:place].count(name) + 1
            yield model._replace(name=f"{name} ({number})" if names.count(name) > 1 else name)

    counts = Counter(model.name for model in models)
    return list(renamed([with_folder(m) if counts[m.name] > 1 else m.name for m in models]))


def _settings_of(session: SessionEntry, kind: KindEntry) -> Settings:
    levels = {level: name for name, level in OPTIMIZATION_LEVELS.items()}
    is_parallel, provider = "PARALLEL" in session.execution_mode, short_name(session.provider)
    # Our own setting stands for these entries, so that a flag can change it.
    config = {key: value for key, value in session.config.items() if key not in _SPINNING}
    spins = session.config.get(_SPINNING[0])
    flushes = config.pop("session.set_denormal_as_zero", "0") == "1"
    settings = Settings(
        threads=max(session.threads, 0),
        inter_threads=max(session.inter_threads, 0) if is_parallel else 0,
        execution_mode="parallel" if is_parallel else "sequential",
        optimization=levels.get(session.optimization, "all"),
        arena=session.arena,
        memory_pattern=session.memory_pattern,
        spinning=None if spins is None else spins != "0",
        denormals="flush" if flushes else "keep",
        pool="own" if session.own_pool else "shared",
        config=config,
        run_config=kind.run_config,
        custom_ops=session.custom_ops,
        free_dims=session.free_dims,
        free_denotations=session.free_denotations,
    )
    if provider == "cpu":
        return settings
    # A pointer means nothing in another process, and recorded shapes cannot be one graph.
    options = {
        key: value
        for key, value in session.provider_options.items()
        if value and not any(word in key for word in ("stream", "external", "graph"))
    }
    return replace(settings, provider=provider, provider_options=options, tensors="copied")
