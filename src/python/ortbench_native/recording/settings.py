"""A recorded session's options, as our settings."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from ..core.case import Settings
from ..core.provider_names import GRAPH_OPTIONS, is_off, short_name
from ..core.schema import OPTIMIZATION_LEVELS
from .entries import SessionEntry

_SPINNING = tuple(f"session.{pool}_op.allow_spinning" for pool in ("intra", "inter"))
_WRITING = ("ep.context_enable", "session.collect_node_memory_stats_to_file")
_RUNTIMES_OWN = ("session.", "optimization.", "mlas.", "ep.")
_SWITCH_OR_COUNT = re.compile(r"\d{1,3}|true|false", re.I)
_PUBLIC_KEYS = (
    "optimization.disable_specified_optimizers", "arena_extend_strategy", "backend_type",
    "cudnn_conv_algo_search", "device_type", "gpu_mem_limit", "precision",
)  # fmt: skip


def settings_of(session: SessionEntry) -> Settings:
    levels = {level: name for name, level in OPTIMIZATION_LEVELS.items()}
    is_parallel, provider = "PARALLEL" in session.execution_mode, short_name(session.provider)
    # Our own setting stands for spinning, so that a flag can change it. A replay writes no files.
    config = {k: value for k, value in session.config.items() if k not in (*_SPINNING, *_WRITING)}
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
        custom_ops=session.custom_ops,
        free_dims=session.free_dims,
        free_denotations=session.free_denotations,
    )
    if provider == "cpu":
        return settings
    # A pointer means nothing in another process.
    options = {
        key: value
        for key, value in session.provider_options.items()
        if value and not re.search("user_compute_stream|external_(alloc|free|empty)", key)
    }
    captures = not is_off(options.pop(GRAPH_OPTIONS.get(provider, ""), "0"))
    return replace(
        settings,
        provider=provider,
        provider_options=options,
        tensors="copied",
        graph=captures or None,
    )


def threads_of(session: SessionEntry) -> int | None:
    """How many really ran. Those of a provider or of parallel mode cannot be told apart."""
    if session.threads > 0:
        return session.threads
    is_plain = short_name(session.provider) == "cpu" and "PARALLEL" not in session.execution_mode
    if session.started_threads is None or not (is_plain and session.own_pool):
        return None
    return session.started_threads + 1


def without_secrets(settings: Settings) -> Settings:
    """An application may keep anything in these entries, so a result shows only the harmless."""

    def harmless(entries: Mapping[str, str], prefixes: tuple[str, ...]) -> dict[str, str]:
        return {
            key: value
            for key, value in entries.items()
            if key in _PUBLIC_KEYS
            or (key.startswith(prefixes) and _SWITCH_OR_COUNT.fullmatch(value))
        }

    return replace(
        settings,
        config=harmless(settings.config, _RUNTIMES_OWN),
        provider_options=harmless(settings.provider_options, ("",)),
    )
