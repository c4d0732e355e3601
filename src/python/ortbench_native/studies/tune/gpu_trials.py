"""Short trials that `tune` runs on a GPU. They add no rows to the report."""

from msgspec.structs import replace

from ...core.case import Case
from ...core.errors import BenchmarkError
from ...core.text import difference
from ...measure.method import Method
from ...measure.paired import Paired
from ...measure.scheduler import Scheduler
from ...results.records import Notice
from ...results.warnings import warning
from .candidates import changed


def failure_of(scheduler: Scheduler, case: Case) -> BenchmarkError | None:
    """Runs the case once, and returns its error if it fails."""
    method = Method()
    method.watches_resources = False
    group = scheduler.group([replace(case, plan=replace(case.plan, runs=1, warmup=0))], method)
    scheduler.measure(group, method)
    return group.sides[0].error


def tf32_effect(scheduler: Scheduler, case: Case) -> Notice | None:
    """Measures TF32 against exact float32, and returns a warning if the outputs differ.

    TF32 trades accuracy for speed, so the choice is left to the user and is not part of the search.
    """
    if "use_tf32" in case.settings.provider_options:
        return None
    case = replace(case, plan=replace(case.plan, duration=0.3, processes=3))
    method = Paired()
    method.watches_resources = False
    group = scheduler.group([changed(case, {"provider_options": {"use_tf32": "0"}}), case], method)
    scheduler.measure(group, method)
    for each in method.conclude(group).comparisons:
        if each.outputs and each.outputs.max_abs_error:
            speed = (
                difference(each.ratio)
                if each.verdict in ("faster", "slower")
                else "not clearly faster"
            )
            return warning("tf32_effect", speed=speed, error=f"{each.outputs.max_abs_error:.2g}")
    return None
