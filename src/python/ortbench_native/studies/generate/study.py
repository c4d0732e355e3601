"""Times whole generations. Several models, or one model's settings, are compared."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...core.errors import UsageError
from ...core.schema import GENERATION
from ...models.discovery import find_models
from ...results.records import Report
from ..compare.gate import gate_of
from ..frontend import Frontend, connected
from ..options import Options
from .cases import generation_groups
from .methods import PairedGenerating, generate


def measure(
    names: Sequence[str], options: Options, frontend: Frontend, text: str | None = None, **own: Any
) -> Report:
    lists = {option.name: own.pop(option.name, ()) for option in GENERATION if option.sweeps}
    gate = gate_of(**own)
    with connected(options) as (target, options):
        groups = generation_groups(names or find_models([]), options, lists, text, target)
        workloads = [case.workload for case in groups[0]]
        frontend.protect(n for each in workloads for n in (each.model, *each.companions.values()))
        if len(groups[0]) == 1 and (gate.is_set or gate.metric or gate.loss):
            raise UsageError(
                "there is nothing to compare; give a second model, or a list such as --threads 1,2"
            )
        paired = PairedGenerating(
            gate.margin, gate.slower_by, gate.metric, gate.loss, gate.worse_by
        )
        work = partial(generate, groups=groups, paired=paired)
        cases = [case for group in groups for case in group]
        return frontend.run(target, work, cases, judge=gate.outcome)
