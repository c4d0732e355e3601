"""Expands the models and swept options of `generate` into groups of cases."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...core.case import Case, Generation
from ...core.errors import UsageError, errors_about
from ...core.schema import OPTIMIZATION_LEVELS, SWEPT_SETTINGS
from ...core.text import printable
from ...models.decoders.config import Config, section
from ...models.decoders.files import config_of, find_decoder
from ...targets.target import Target
from ..grouping import check_sides, groups_across
from ..options import MOST_CASES, Options, cases_of, parse_options

_GENAI_OPTIONS = {
    "intra_op_num_threads": "threads",
    "enable_cpu_mem_arena": "arena",
    "enable_mem_pattern": "memory_pattern",
}
_GENAI_ONLY = (
    *_GENAI_OPTIONS, "inter_op_num_threads", "graph_optimization_level", "custom_ops_library",
    "provider_options", "config_entries", "log_id", "log_severity_level", "log_verbosity_level",
    "enable_profiling", "use_env_allocators",
)  # fmt: skip


def generation_groups(
    names: Sequence[str],
    options: Options,
    lists: Mapping[str, Sequence[Any]],
    text: str | None,
    target: Target,
) -> list[list[Case]]:
    """Returns the groups of cases to compare.

    With several models, each model is a side. With one model, the sides are the values of the first
    swept setting, if there is one. `lists` holds the values of --prompt, --tokens, --depth and
    --cache.
    """
    if text is not None and any("\ud800" <= character <= "\udfff" for character in text):
        raise UsageError(f"--text '{printable(text)}' is not valid text; check its encoding")
    by_model = [_cases(name, options, lists, text, target) for name in names]
    if len({len(cases) for cases in by_model}) > 1:
        raise UsageError("the models' own providers make different cases of them; give --provider")
    swept = [name for name in SWEPT_SETTINGS if len(options.get(name, ())) > 1]
    if len(lists["cache"]) > 1:
        swept.append("cache")
    if len(names) > 1:
        groups = list(map(list, zip(*by_model, strict=True)))
    else:
        groups = groups_across(by_model[0], swept[0]) if swept else [[c] for c in by_model[0]]
    check_sides(groups)
    return groups


def _cases(
    name: str,
    options: Options,
    lists: Mapping[str, Sequence[Any]],
    text: str | None,
    target: Target,
) -> list[Case]:
    with errors_about(name):
        decoder, companions = find_decoder(name)
        config = config_of(companions)
        defaults = _session_options(config, Path(decoder).parent, "provider" in options)
        if config.genai and "threads" not in defaults:
            machine = target.environment
            # This is onnxruntime-genai's default, within the cores that we may use.
            usable = len(options.get("cores") or machine.available_cores)
            defaults["threads"] = (max(min(16, machine.logical_cores // 2, usable), 1),)
        entries = {
            key: defaults.get(key, {}) | options.get(key, {}) for key in ("config", "run_config")
        }
        merged = defaults | options | {key: value for key, value in entries.items() if value}
    if set(merged.get("provider", ())) - {"cpu"}:
        merged.setdefault("tensors", ("resident",))
    cases = cases_of(merged, [decoder])
    values = [dict.fromkeys(lists[key] or [None]) for key in ("prompt", "tokens", "depth", "cache")]
    found = []
    for prompt, tokens, depth, cache in itertools.product(*values):
        asked = Generation(
            prompt=prompt, tokens=tokens, depth=depth or 0, text=text, companions=companions
        )
        for case in cases:
            workload = replace(case.workload, generation=asked)
            found.append(Case(workload, replace(case.settings, cache=cache), case.plan))
        if len(found) > MOST_CASES:
            raise UsageError(f"that makes over {MOST_CASES:,} cases; shorten a list")
    return found


def _session_options(config: Config, folder: Path, has_provider: bool) -> Options:
    """Returns the options that onnxruntime-genai would read from `genai_config.json`.

    The user's flags override them.
    """
    genai_options = section(config.genai_decoder, "session_options")
    converted: dict[str, Any] = {
        name: genai_options.get(key) for key, name in _GENAI_OPTIONS.items()
    }
    levels = {level: name for name, level in OPTIMIZATION_LEVELS.items()}
    converted["optimization"] = levels.get(str(genai_options.get("graph_optimization_level")))
    if library := genai_options.get("custom_ops_library"):
        converted["custom_ops"] = str(folder / str(library))
    entries = {key: value for key, value in genai_options.items() if key not in _GENAI_ONLY}
    converted["config"] = _texts(entries | section(genai_options, "config_entries"))
    converted["run_config"] = _texts(section(config.genai_decoder, "run_options"))
    providers = genai_options.get("provider_options")
    first = providers[0] if isinstance(providers, list) and providers else None
    if first and isinstance(first, dict) and not has_provider:
        name = next(iter(first))
        # The loop's shapes change with every step, so no graph can be captured.
        kept = {k: v for k, v in section(first, name).items() if "graph" not in k.lower()}
        converted |= {"provider": name, "provider_option": kept if name.lower() != "cpu" else {}}
    with errors_about("genai_config.json"):
        return parse_options(converted)


def _texts(entries: Mapping[str, object]) -> dict[str, str]:
    return {key: str(int(v) if isinstance(v, bool) else v) for key, v in entries.items()}
