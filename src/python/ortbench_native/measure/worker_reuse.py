"""Decides when a worker may be reused, to save the cost of starting a fresh process.

bench/worker_reuse.py measures how much each kind of reuse saves.
"""

from contextlib import suppress

from .. import engines
from ..core.case import Case
from ..stats.stopping import processes_for_runs
from .resolve import Resolver

# A larger model takes so long to load that starting a fresh process adds little.
_MAX_BRIEF_MODEL_BYTES = 16_000_000


def is_brief(case: Case, resolver: Resolver) -> bool:
    """Returns whether starting a process would take a large part of the case's time.

    Such a case's worker is forked, and also probes the inputs. Forks share one memory layout, so
    this only applies to a case that has a single process.
    """
    settings = case.settings
    is_plain = settings.provider == "cpu" and engines.find(settings.engine).runs_any_program
    is_local = not (resolver.target.is_remote or settings.saved_optimized)
    is_plain = is_plain and settings.file_cache == "warm"
    if not (is_plain and is_local and case.plan.runs and processes_for_runs(case) == 1):
        return False
    with suppress(Exception):  # the error is reported when the case is prepared
        source = resolver.source(case.workload.model)
        return source.byte_size <= _MAX_BRIEF_MODEL_BYTES and not source.file.recording
    return False


def has_slow_imports(case: Case, resolver: Resolver) -> bool:
    """Returns whether the case's workers have slow Python imports.

    Such workers are forked after the imports. Each still loads its own model.
    """
    return bool(resolver.loader(case.settings).command(case.settings).slow_imports)
