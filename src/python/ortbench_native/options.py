"""Checks the options of a command or an API call, and crosses their lists into cases."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from .core.case import Case, Plan, Settings, Workload
from .core.errors import UsageError
from .core.provider_names import short_name

MOST_CASES = 20_000

_Size = Annotated[int, Meta(ge=0, le=1 << 62)]
_Count = Annotated[int, Meta(ge=1, le=1 << 62)]
_Threads = Annotated[int, Meta(ge=0, le=4096)]
_Positive = Annotated[float, Meta(gt=0, le=1e9)]
_Tolerance = Annotated[float, Meta(ge=0)]


class _Sweep(Struct, frozen=True, kw_only=True):
    """The settings that take a list. An empty one means the default."""

    runtime: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    provider: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    tensors: tuple[Literal["copied", "resident"], ...] = ()
    engine: tuple[Literal["native", "python-binding", "python-iobinding", "python"], ...] = ()
    threads: tuple[_Threads, ...] = ()
    inter_threads: tuple[_Threads, ...] = ()
    execution_mode: tuple[Literal["sequential", "parallel"], ...] = ()
    optimization: tuple[Literal["none", "basic", "extended", "all"], ...] = ()
    arena: tuple[bool, ...] = ()
    memory_pattern: tuple[bool, ...] = ()
    spinning: tuple[bool, ...] = ()
    denormals: tuple[Literal["keep", "flush"], ...] = ()
    streams: tuple[Annotated[int, Meta(ge=1, le=1024)], ...] = ()
    rate: tuple[Annotated[float, Meta(ge=0.01, le=1e7)], ...] = ()


SWEPT_SETTINGS = _Sweep.__struct_fields__


class Options(_Sweep, frozen=True, kw_only=True, forbid_unknown_fields=True):
    affinity: str | None = None
    cores: tuple[_Size | Literal["big", "little"], ...] = ()  # opening a site gives them numbers
    config: dict[str, str] = field(default_factory=dict)
    custom_ops: tuple[str, ...] = ()
    provider_option: dict[str, str] = field(default_factory=dict)

    batch: tuple[_Count, ...] = ()
    dim: dict[str, tuple[_Size, ...]] = field(default_factory=dict)
    shape: dict[str, tuple[tuple[_Size, ...], ...]] = field(default_factory=dict)
    input: dict[str, str] = field(default_factory=dict)
    data: str | None = None
    generate: bool = False
    seed: _Size = 0
    rtol: _Tolerance = Workload(model="").rtol
    atol: _Tolerance = Workload(model="").atol

    runs: _Count | None = None
    duration: _Positive | None = None
    warmup: _Size | None = None
    processes: Annotated[int, Meta(ge=1, le=1000)] | None = None
    refill: bool = False
    timeout: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    cooldown: Annotated[float, Meta(gt=0, le=1e5)] | None = None

    on: str | None = None
    abi: str | None = None
    runner: str | None = None
    device_folder: Annotated[str, Meta(pattern=r"^[^\n\0]+\Z")] | None = None

    def plan(self) -> Plan:
        return Plan(**{name: getattr(self, name) for name in Plan.__struct_fields__})

    def settings(self) -> list[Settings]:
        swept = {name: getattr(self, name) for name in SWEPT_SETTINGS if getattr(self, name)}
        crossed = (
            Settings(
                affinity=self.affinity,
                cores=tuple(sorted({core for core in self.cores if isinstance(core, int)})),
                config=self.config,
                custom_ops=self.custom_ops,
                **dict(zip(swept, values, strict=True)),
            )
            for values in itertools.product(*swept.values())
        )
        # The CPU comes out once, however many ways there are to place tensors.
        return list({repr(each): each for each in map(self._with_provider, crossed)}.values())

    def _with_provider(self, settings: Settings) -> Settings:
        name = short_name(settings.provider)
        if name == "cpu":
            return replace(settings, provider=name, tensors=None)
        options = {}
        for text, value in sorted(self.provider_option.items(), key=lambda item: ":" in item[0]):
            owner, _, key = text.rpartition(":")
            if not owner or short_name(owner) in (name, name.partition("@")[0]):
                options[key] = value
        tensors = settings.tensors or "copied"
        return replace(settings, provider=name, provider_options=options, tensors=tensors)

    def workloads(self, model: str) -> Iterator[Workload]:
        for batch, dims, shapes in itertools.product(
            self.batch or (None,),
            itertools.product(*self.dim.values()),
            itertools.product(*self.shape.values()),
        ):
            yield Workload(
                model=model,
                batch=batch,
                dims=dict(zip(self.dim, dims, strict=True)),
                shapes=dict(zip(self.shape, shapes, strict=True)),
                overrides=self.input,
                data=self.data,
                generate=self.generate,
                seed=self.seed,
                rtol=self.rtol,
                atol=self.atol,
            )

    def cases(self, models: Sequence[str]) -> list[Case]:
        """Models change slowest, so that each one's inputs are planned once."""
        lists = [models, self.batch, *self.dim.values(), *self.shape.values()]
        lists += [getattr(self, name) for name in SWEPT_SETTINGS]
        count = math.prod(len(values) or 1 for values in lists)
        if count > MOST_CASES:
            raise UsageError(
                f"that makes {count:,} cases and the limit is {MOST_CASES:,}; "
                "shorten a list or split the sweep"
            )
        all_settings, plan = self.settings(), self.plan()
        for settings in all_settings:
            _check_settings(settings)
        return [
            Case(workload, settings, plan)
            for model in models
            for workload in self.workloads(model)
            for settings in all_settings
        ]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_options(given: Mapping[str, Any]) -> Options:
    """Takes one value wherever a list is allowed, and None for a default."""
    values = {name: _plain(value) for name, value in given.items() if value is not None}
    for name in {*SWEPT_SETTINGS, "batch", "cores", "custom_ops"} & values.keys():
        values[name] = _as_list(values[name])
    for name, convert in (
        ("dim", _as_list),
        ("shape", _as_shapes),
        ("input", str),
        ("provider_option", _as_option),
    ):
        if isinstance(values.get(name), dict):
            values[name] = {key: convert(value) for key, value in values[name].items()}
    try:
        options = msgspec.convert(values, Options)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        problem = problem.replace("Expected `int`", "needs a whole number")
        problem = problem.replace("Expected `float`", "needs a number")
        name = re.split(r"\W", place)[0]
        raise UsageError(f"{flag_of(name) if name else 'options'}: {problem}") from error
    _check_options(options)
    return options


def _plain(value: Any) -> Any:
    """Paths, ranges and NumPy's numbers become the built-in types that they stand for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return tuple(_plain(item) for item in value)
    return _plain(value.tolist()) if hasattr(value, "tolist") else value


def _as_list(value: Any) -> tuple[Any, ...]:
    items = value if isinstance(value, tuple) else (value,)
    return tuple(dict.fromkeys(items))


def _as_shapes(value: Any) -> tuple[Any, ...]:
    is_list = isinstance(value, tuple) and any(isinstance(item, tuple) for item in value)
    return _as_list(value) if is_list else (value,)


def _as_option(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def _check_providers(options: Options) -> None:
    names = {short_name(name) for name in options.provider} - {"cpu"}
    if not names and (options.tensors or options.provider_option):
        flag = "--tensors" if options.tensors else "--provider-option"
        raise UsageError(f"{flag} does not apply to the CPU; name another --provider")
    names |= {name.partition("@")[0] for name in names}
    for text in options.provider_option:
        if (owner := text.rpartition(":")[0]) and short_name(owner) not in names:
            raise UsageError(f"--provider-option {text} is for '{owner}'; add that to --provider")


def _check_site(options: Options) -> None:
    on = options.on
    if on is not None and not re.fullmatch(r"adb(:.+)?|(ssh|dask)://.+", on):
        raise UsageError(
            f"--on {on} names no place; write adb[:SERIAL], ssh://[USER@]HOST[:PORT] "
            "or dask://HOST:PORT"
        )
    if on is None or on.startswith("dask"):
        for name in ("abi", "runner", "device_folder"):
            if getattr(options, name) is not None:
                raise UsageError(f"{flag_of(name)} needs a device; add --on adb or --on ssh://HOST")
    if on and on.startswith("dask") and any(isinstance(core, str) for core in options.cores):
        raise UsageError("a cluster's hosts may differ in their big cores; give --cores numbers")


def _check_options(options: Options) -> None:
    _check_site(options)
    _check_providers(options)
    if options.runs and options.duration:
        raise UsageError("--runs and --duration both say when to stop; give one of them")
    if options.runs and options.processes and options.runs < options.processes:
        raise UsageError("--runs is the total over all processes; raise it, or lower --processes")
    shaping = [name for name in ("batch", "dim", "shape", "input") if getattr(options, name)]
    if options.data is not None and (shaping or options.generate):
        flag = flag_of(shaping[0] if shaping else "generate")
        raise UsageError(f"--data fixes every input, so {flag} cannot apply; give one of them")
    for name, sizes in (*options.dim.items(), *options.shape.items()):
        if not sizes:
            raise UsageError(f"'{name}' has an empty list of sizes; give at least one")


def _check_settings(settings: Settings) -> None:
    if settings.inter_threads and settings.execution_mode != "parallel":
        raise UsageError("--inter-threads has no effect without --execution-mode parallel; add it")
    if settings.affinity and settings.affinity.count(";") + 2 != settings.threads:
        raise UsageError(
            "--affinity takes one group for each thread after the first; "
            f"'{settings.affinity}' needs --threads {settings.affinity.count(';') + 2}"
        )
    for key, value in settings.implied_config().items():
        if settings.config.get(key, value) != value:
            raise UsageError(f"--config {key} contradicts another flag; give one of them")
    if settings.is_load and settings.engine != "native":
        raise UsageError(f"the {settings.engine} engine has no --streams or --rate; use native")
    if settings.provider != "cpu" and settings.engine in ("python", "python-iobinding"):
        raise UsageError(f"the {settings.engine} engine runs on the CPU only; use --engine native")
