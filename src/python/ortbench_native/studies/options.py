"""Validates the options of a command or an API call, and expands their lists into cases."""

import itertools
import math
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from .. import engines
from ..core import schema, values
from ..core.case import Case, Plan, Settings, Workload
from ..core.errors import UsageError, errors_about
from ..core.provider_names import GRAPH_OPTIONS, is_library, is_off, short_name
from ..core.schema import OPTIONS, Option
from ..recording.entries import is_recording
from ..results.records import Bound

MOST_CASES = 20_000
_DEVICE_OPTIONS = "tensors", "provider_option", "graph", "flush_l2"
# Matches the config and provider option keys whose value really is a list of numbers.
_LIST_VALUED_KEY = re.compile("affinit|profile_m|shape|ids$")

# Holds only the options that were given. The value of an option that sweeps is a tuple or, for a
# KEY=VALUE option, a dict with a tuple for each key.
Options = dict[str, Any]


def parse_options(given: Mapping[str, Any]) -> Options:
    """Validates the options. A single value is accepted for a list, and None means the default."""
    options: Options = {}
    for name, value in given.items():
        if value is None:
            continue
        if name not in OPTIONS:
            raise UsageError(f"options: there is no option '{name}'; check its spelling")
        value = checked(OPTIONS[name], value)
        if value is not False and value not in ((), {}):
            options[name] = value
    _check_single_values(options)
    _check_providers(options)
    _check_combinations(options)
    return options


def parse_changes(given: Mapping[str, Any]) -> Options:
    """Validates the options of one --vs side. `with_changes` checks their combinations later."""
    if others := given.keys() - {option.name for option in schema.CHANGEABLE}:
        name = min(others)
        flag = OPTIONS[name].flag if name in OPTIONS else f"'{name}'"
        raise UsageError(f"--vs takes settings and sizes, and {flag} is neither; move it out")
    changes = {name: checked(OPTIONS[name], v) for name, v in given.items() if v is not None}
    _check_single_values(changes)
    return changes


def with_changes(options: Options, changes: Options) -> Options:
    """Applies a side's changes to the baseline's options, and validates the result.

    A flag of the form KEY=VALUE adds to the baseline's entries. Other flags replace their value.
    """
    merged = options | changes
    merged |= {name: options.get(name, {}) | changes[name] for name in changes if OPTIONS[name].key}
    if "provider" in changes and set(map(short_name, changes["provider"])) == {"cpu"}:
        merged = {k: v for k, v in merged.items() if k not in _DEVICE_OPTIONS or k in changes}
    _check_providers(merged)
    _check_combinations(merged)
    return merged


def single_valued(options: Options) -> Iterator[Options]:
    """Yields the options once for each combination of their lists' values."""
    lists = [(o, key, items) for o in OPTIONS.values() for key, items in _swept_lists(options, o)]
    for chosen in itertools.product(*(items for *_, items in lists)):
        single = dict(options)
        for (option, key, _), value in zip(lists, chosen, strict=True):
            single[option.name] = single[option.name] | {key: (value,)} if option.key else (value,)
        yield single


def plan_of(options: Options) -> Plan:
    return Plan(**next(_combinations(options, schema.MEASURING)))


def workloads_of(options: Options, model: str) -> list[Workload]:
    return [Workload(model=model, **fields) for fields in _combinations(options, schema.INPUTS)]


def settings_of(options: Options) -> list[Settings]:
    # `big` and `little` become numbers only once the target is open.
    cores = tuple(sorted({core for core in options.get("cores", ()) if isinstance(core, int)}))
    combinations = _combinations(options | {"cores": cores}, schema.SESSION)
    found = (_with_own_provider_options(Settings(**fields)) for fields in combinations)
    # Remove duplicates: device options such as --tensors do not multiply the CPU's settings.
    return list({repr(settings): settings for settings in found}.values())


def cases_of(options: Options, models: Sequence[str]) -> list[Case]:
    """Returns every combination of a model, a workload and settings.

    The model is the outermost loop, so that each model's inputs are planned only once.
    """
    if "max" in options.get("rate", ()):
        raise UsageError("only 'run' searches for the highest rate; give --rate a number")
    lists = [items for option in OPTIONS.values() for _, items in _swept_lists(options, option)]
    count = len(models) * math.prod(map(len, lists))
    if count > MOST_CASES:
        raise UsageError(
            f"that makes {count:,} cases and the limit is {MOST_CASES:,}; "
            "shorten a list or split the sweep"
        )
    all_settings, plan = settings_of(options), plan_of(options)
    for settings in all_settings:
        _check_settings(settings)
    return [
        _with_recorded_settings(Case(workload, settings, plan), options)
        for model in models
        for workload in workloads_of(options, model)
        for settings in _for_format(model, all_settings, has_choice="engine" in options)
    ]


def _for_format(model: str, all_settings: list[Settings], has_choice: bool) -> list[Settings]:
    """Returns the settings whose engine reads the model, which its suffix shows.

    Unless --engine was given, the suffix chooses the engine.
    """
    own = engines.for_suffix(model)
    if not has_choice:
        if own == engines.default():
            return all_settings
        for settings in all_settings:
            own.check(settings)
        return [replace(settings, engine=own.name) for settings in all_settings]
    suffix = next((each for each in own.suffixes if model.lower().endswith(each)), own.suffixes[0])
    readable = [each for each in all_settings if suffix in engines.find(each.engine).suffixes]
    return readable or all_settings  # with no reader, the case fails and names the readers


def _with_recorded_settings(case: Case, options: Options) -> Case:
    name = case.workload.model
    if not is_recording(Path(name)):
        if case.workload.replacements:
            raise UsageError(f"{name} is no recording; leave out --replace, and name both models")
        return case
    from ..recording.cases import as_recorded
    from ..recording.reading import read_recording

    with errors_about(name):
        (recording := read_recording(Path(name))).check_usable()
    return as_recorded(case, recording, options)


def _swept_lists(options: Options, option: Option) -> list[tuple[str, tuple[Any, ...]]]:
    """Returns (key, values) for each list that an option sweeps. The key is "" if it has none."""
    if not option.sweeps or option.name not in options:
        return []
    return list(options[option.name].items()) if option.key else [("", options[option.name])]


def _combinations(options: Options, section: Iterable[Option]) -> Iterator[dict[str, Any]]:
    """Yields a record's fields for each combination of the section's lists."""
    choices = {}
    for option in section:
        if option.name in options:
            given = options[option.name]
            if option.sweeps and option.key:
                combinations = itertools.product(*given.values())
                given = [dict(zip(given, sizes, strict=True)) for sizes in combinations]
            choices[option.field or option.name] = given if option.sweeps else [given]
    for chosen in itertools.product(*choices.values()):
        yield dict(zip(choices, chosen, strict=True))


def _with_own_provider_options(settings: Settings) -> Settings:
    name = short_name(settings.provider)
    if name == "cpu":
        on_cpu: dict[str, Any] = {"tensors": None, "graph": None, "flush_l2": False}
        return replace(settings, provider=name, provider_options={}, **on_cpu)
    own = {}
    # Options of the form PROVIDER:KEY are applied last, so they override a plain KEY.
    for text, value in sorted(settings.provider_options.items(), key=lambda item: ":" in item[0]):
        owner, _, key = text.rpartition(":")
        if not owner or short_name(owner) in (name, name.partition("@")[0]):
            own[key] = value
    tensors = settings.tensors or "copied"
    return _with_graph(replace(settings, provider=name, provider_options=own, tensors=tensors))


def _with_graph(settings: Settings) -> Settings:
    """Moves a provider's own option for graph capture into `graph`, as if --graph was given."""
    keys = {GRAPH_OPTIONS.get(settings.provider.partition("@")[0])}
    if is_library(settings.provider):  # the library's provider is not known yet
        keys = set(GRAPH_OPTIONS.values())
    options, config = dict(settings.provider_options), dict(settings.config)
    given = [options.pop(key) for key in settings.provider_options if key in keys]
    given += [config.pop(key) for key in settings.config if key.rpartition(".")[2] in keys]
    requested = {not is_off(value) for value in given} | {settings.graph} - {None}
    if len(requested) > 1:
        raise UsageError("--graph and the provider's own option contradict each other; give one")
    return replace(
        settings, provider_options=options, config=config, graph=next(iter(requested), None)
    )


def parse_bound(text: str | None) -> Bound | None:
    try:
        return None if text is None else Bound(*values.bound(text))
    except ArgumentTypeError as error:
        raise UsageError(f"--bound: {error}") from error


def _to_builtin(value: Any) -> Any:
    """Converts paths to strings, lists and ranges to tuples, and NumPy values to Python's."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return tuple(_to_builtin(item) for item in value)
    return _to_builtin(value.tolist()) if hasattr(value, "tolist") else value


def checked(option: Option, value: Any) -> Any:
    if option.kind.type is Any:
        return value
    value = _to_builtin(value)
    if option.name == "columns" and isinstance(value, tuple):
        value = ",".join(map(str, value))
    if not option.key:
        return _checked_values(option, value)
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise UsageError(f"{option.flag}: needs a dictionary whose keys are names")
    if option.name == "provider_option":
        value = {key: int(item) if isinstance(item, bool) else item for key, item in value.items()}
    if option.name in ("input", "provider_option"):
        value = {key: str(item) for key, item in value.items()}
    return {key: _checked_values(option, item) for key, item in value.items()}


def _checked_values(option: Option, value: Any) -> Any:
    kind = option.kind
    wanted: Any = int if kind.type is tuple else kind.type
    if kind.limits:
        wanted = Annotated[wanted, msgspec.Meta(**kind.limits)]
    is_list = isinstance(value, tuple)
    if kind.type is tuple:  # a single shape is itself a tuple, so a list is a tuple of tuples
        wanted = tuple[wanted, ...]
        is_list = is_list and any(isinstance(item, tuple) for item in value)
    try:
        if option.sweeps or option.repeats or option.name == "cores":
            items = value if is_list else (value,)
            checked = (i if i in kind.words else msgspec.convert(i, wanted) for i in items)
            return tuple(dict.fromkeys(checked))
        return msgspec.convert(value, wanted)
    except msgspec.ValidationError as error:
        problem = str(error).partition(" - at `$")[0]
        problem = problem.replace("Expected `int`", "needs a whole number")
        problem = problem.replace("Expected `float`", "needs a number")
        advice = f"; {kind.hint}" if kind.hint else ""
        raise UsageError(f"{option.flag}: {problem}{advice}") from error


def _first_flag(options: Options, *names: str) -> str | None:
    return next((OPTIONS[name].flag for name in names if name in options), None)


def _check_providers(options: Options) -> None:
    names = set(map(short_name, options.get("provider", ()))) - {"cpu"}
    if not names and (flag := _first_flag(options, *_DEVICE_OPTIONS)):
        raise UsageError(f"{flag} does not apply to the CPU; name another --provider")
    names |= {name.partition("@")[0] for name in names}
    for text in options.get("provider_option", ()):
        if (owner := text.rpartition(":")[0]) and short_name(owner) not in names:
            raise UsageError(f"--provider-option {text} is for '{owner}'; add that to --provider")


def _check_single_values(options: Options) -> None:
    """Rejects a comma list in an option that does not sweep.

    Users may expect a sweep, as with other flags, but ONNX Runtime would get the list as one
    string.
    """
    for name in ("config", "run_config", "provider_option"):
        for key, value in options.get(name, {}).items():
            items = value.split(",")
            is_list = all(
                re.fullmatch(r"\s*(-?[\d.]+|true|false)\s*", item, re.I) for item in items
            )
            if is_list and len(items) > 1 and not _LIST_VALUED_KEY.search(key):
                flag, second = OPTIONS[name].flag, items[1].strip()
                raise UsageError(
                    f"{flag} {key} takes one value, not the list '{value}'; compare two with "
                    f"--vs '{flag} {key}={second}'"
                )


def _check_combinations(options: Options) -> None:
    if "runs" in options and "duration" in options:
        raise UsageError("--runs and --duration both say when to stop; give one of them")
    if options.get("runs", math.inf) < options.get("processes", 1):
        raise UsageError("--runs is the total over all processes; raise it, or lower --processes")
    if "data" in options and (flag := _first_flag(options, "random_inputs", "phase")):
        raise UsageError(f"--data gives the inputs, so {flag} cannot apply; give one of them")
    data_options = (
        "tokenizer", "image_size", "image_layout", "image_scale", "sample_rate", "columns",
        "header",
    )  # fmt: skip
    if "data" not in options and (flag := _first_flag(options, *data_options)):
        raise UsageError(f"{flag} says how to read --data; add that, or leave it out")
    if len(options.get("image_size", ())) > 2:
        raise UsageError("--image-size needs a height and a width, such as 480x640")
    if "feedback" in options and "no_feedback" in options:
        raise UsageError("--feedback and --no-feedback contradict each other; give one of them")
    for name, sizes in (*options.get("dim", {}).items(), *options.get("shape", {}).items()):
        if not sizes:
            raise UsageError(f"'{name}' has an empty list of sizes; give at least one")
    for name in options.get("engine", ()):
        if name not in (offered := engines.file_engine_names()):
            raise UsageError(f"--engine: needs one of {', '.join(offered)}, not '{name}'")


def _check_settings(settings: Settings) -> None:
    if settings.inter_threads and settings.execution_mode != "parallel":
        raise UsageError("--inter-threads has no effect without --execution-mode parallel; add it")
    if settings.pause and (settings.rate or settings.streams > 1):
        raise UsageError("--pause is for one caller; leave it out, or --rate and --streams")
    if settings.affinity and settings.pool == "shared":
        raise UsageError("--affinity pins a session's own pool; leave out --pool shared")
    if settings.affinity and settings.affinity.count(";") + 2 != settings.threads:
        raise UsageError(
            "--affinity takes one group for each thread after the first; "
            f"'{settings.affinity}' needs --threads {settings.affinity.count(';') + 2}"
        )
    for key, value in settings.implied_config().items():
        if settings.config.get(key, value) != value:
            raise UsageError(f"--config {key} contradicts another flag; give one of them")
    engines.find(settings.engine).check(settings)


def is_range(text: str) -> bool:
    """Returns whether the text is a range A..B, and not a path with a `..` folder in it."""
    return ".." in text and not any(
        part == ".." for part in text.replace("\\", "/").split("/")[:-1]
    )
