"""Converts a recorded session's options to our Settings."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from ..core.case import Settings
from ..core.provider_names import GRAPH_OPTIONS, is_off, short_name
from ..core.schema import OPTIMIZATION_LEVELS
from .entries import SessionEntry

_SPINNING_KEYS = tuple(f"session.{pool}_op.allow_spinning" for pool in ("intra", "inter"))
_FILE_WRITING_KEYS = ("ep.context_enable", "session.collect_node_memory_stats_to_file")
_RUNTIME_KEY_PREFIXES = ("session.", "optimization.", "mlas.", "ep.")
_SWITCH_OR_COUNT = re.compile(r"\d{1,3}|true|false", re.I)
_PUBLIC_KEYS = (
    "optimization.disable_specified_optimizers", "arena_extend_strategy", "backend_type",
    "cudnn_conv_algo_search", "device_type", "gpu_mem_limit", "precision",
)  # fmt: skip


def settings_of(session: SessionEntry) -> Settings:
    levels = {level: name for name, level in OPTIMIZATION_LEVELS.items()}
    is_parallel, provider = "PARALLEL" in session.execution_mode, short_name(session.provider)
    # The spinning keys become our `spinning` setting, so that a flag can override them. The keys
    # that make a session write files are dropped, since a replay must not write any.
    config = {
        k: value
        for k, value in session.config.items()
        if k not in (*_SPINNING_KEYS, *_FILE_WRITING_KEYS)
    }
    spins = session.config.get(_SPINNING_KEYS[0])
    flushes = config.pop("session.set_denormal_as_zero", "0") == "1"
    prepacks = config.pop("session.disable_prepacking", "0") != "1"
    settings = Settings(
        prepacking=prepacks,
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
        custom_ops=session.custom_ops,
        free_dims=session.free_dims,
        free_denotations=session.free_denotations,
    )
    if provider == "cpu":
        return settings
    # Options that hold pointers are dropped, since those are invalid in another process.
    options = {
        key: value
        for key, value in session.provider_options.items()
        if value and not re.search("user_compute_stream|external_(alloc|free|empty)", key)
    }
    captures_graph = not is_off(options.pop(GRAPH_OPTIONS.get(provider, ""), "0"))
    return replace(
        settings,
        provider=provider,
        provider_options=options,
        tensors="copied",
        graph=captures_graph or None,
    )


def threads_of(session: SessionEntry) -> int | None:
    """Returns how many intra-op threads the session really had, or None if that is unknown.

    With the default setting, this comes from the number of threads that the session started. That
    fails with another provider or in parallel mode, which start threads of their own.
    """
    if session.threads > 0:
        return session.threads
    is_plain = short_name(session.provider) == "cpu" and "PARALLEL" not in session.execution_mode
    if session.started_threads is None or not (is_plain and session.own_pool):
        return None
    return session.started_threads + 1


def without_secrets(settings: Settings) -> Settings:
    """Keeps only the config entries and provider options that are safe to show in a result.

    An application may store anything in these entries, including secrets.
    """

    def harmless(entries: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
        return {
            key: value
            for key, value in entries.items()
            if key in _PUBLIC_KEYS
            or (key.startswith(prefixes) and _SWITCH_OR_COUNT.fullmatch(value))
        }

    return replace(
        settings,
        config=harmless(settings.config, _RUNTIME_KEY_PREFIXES),
        provider_options=harmless(settings.provider_options, ("",)),
    )
