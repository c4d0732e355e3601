"""Measures what the default thread count costs in a container with a CPU quota."""

from msgspec.structs import replace

from ...core.case import Case, Plan
from ...core.text import difference, plural
from ...measure.paired import Paired
from ...measure.scheduler import Scheduler
from ...report.figures import percentile_text
from ...targets.cluster import Cluster

_PLAN = Plan(duration=2.5, processes=5)


def warn_of_default_threads(scheduler: Scheduler, case: Case) -> None:
    """The runtime starts a thread for each of the host's cores, whatever the quota allows."""
    if isinstance(scheduler.target, Cluster):
        return
    quota, settings = scheduler.target.environment.cgroup_quota_cores, case.settings
    is_plain = settings.provider == "cpu" and settings.streams == 1 and not settings.rate
    if quota is None or settings.threads or not is_plain:
        return
    fewer, threads = (
        max(int(quota), 1),
        scheduler.resolver.loader(settings).default_threads(settings),
    )
    if threads <= max(quota, fewer):
        return
    default = replace(case, plan=replace(_PLAN, timeout=case.plan.timeout))
    method = Paired()
    method.compares_answers = method.watches_resources = False
    group = scheduler.group(
        [replace(default, settings=replace(settings, threads=fewer)), default], method
    )
    scheduler.measure(group, method)
    part = method.conclude(group)
    if not part.comparisons:
        return
    comparison, effect = part.comparisons[0], "not clearly slower than"
    if comparison.verdict in ("faster", "slower"):
        effect = f"{difference(comparison.ratio)} than"
    fewer_tail, tail = (percentile_text(each, "p99").rstrip("*") for each in part.results)
    scheduler.warn(
        "default_threads_cost",
        quota=f"{quota:g}",
        threads=plural(threads, "thread"),
        effect=effect,
        fewer=plural(fewer, "thread"),
        tail=tail,
        fewer_tail=fewer_tail,
    )
