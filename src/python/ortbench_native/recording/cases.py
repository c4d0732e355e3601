"""Applies a recording's session settings to a case, as defaults."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from ..core import schema
from ..core.case import Case, Settings
from .reading import Recording
from .settings import without_secrets

_SLOWDOWN_ALLOWED = 20
_USUAL_TIMEOUT_S = 300


def as_recorded(case: Case, recording: Recording, options: Mapping[str, Any]) -> Case:
    """Returns the case with the recorded settings applied.

    A setting that all the models share becomes the case's setting. One that differs between them is
    listed in `own_settings`, so that each model keeps its own. A flag overrides the recorded value
    for every model.
    """
    given = {each.field or each.name for each in schema.SESSION if each.name in options}
    if "provider" in given:
        given |= {"provider_options", "tensors", "graph"}
    if "execution_mode" in given:
        given.add("inter_threads")
    recorded = [asdict(without_secrets(model.settings)) for model in recording.models]
    shared, per_model = {}, []
    for name, default in asdict(Settings()).items():
        first, *others = (each[name] for each in recorded)
        if name == "custom_ops":  # one process loads the libraries of all the models
            libraries = (library for each in recorded for library in each[name])
            shared[name] = case.settings.custom_ops or tuple(dict.fromkeys(libraries))
        elif any(value != first for value in others):
            if name not in given:
                per_model.append(name)
        elif name not in given and first != default:
            shared[name] = first
        elif name == "config":
            shared[name] = first | getattr(case.settings, name)
    # One run replays the whole recording, so it may need more than the default timeout.
    timeout = _SLOWDOWN_ALLOWED * recording.inside_ns / 1e9
    plan = case.plan
    if not plan.timeout and timeout > _USUAL_TIMEOUT_S:
        plan = replace(plan, timeout=float(round(timeout)))
    workload = replace(case.workload, own_settings=tuple(per_model))
    return Case(workload, replace(case.settings, **shared), plan)
