"""Measures one case over a range of releases or commits."""

from collections.abc import Sequence

from ...measure.scheduler import Scheduler
from ...results.records import Report
from ...stats.ratios import check_metric, metric_named
from ..frontend import Frontend, connected
from ..options import Options
from .cases import versions_of
from .changes import DEFAULT_MARGIN
from .search import Bisection


def measure(
    names: Sequence[str],
    options: Options,
    frontend: Frontend,
    git: str | None = None,
    metric: str | None = None,
    margin: float = DEFAULT_MARGIN,
) -> Report:
    with connected(options, takes_cluster=False) as (target, options):
        versions = versions_of(names[0], options, git)
        metric = metric and metric_named(metric)
        check_metric(metric, list(versions.values()))

        def work(scheduler: Scheduler) -> None:
            Bisection(scheduler, versions, margin, metric).run()

        return frontend.run(target, work, list(versions.values()))
