"""A comparison as the command line runs it."""

from __future__ import annotations

import sys

from ..core.errors import BenchmarkError, TargetLost
from ..records import Report
from ..sites import Groups, Site
from ..studies.compare import Rules
from .outputs import Outputs
from .progress import ProgressListener
from .status import INTERRUPTED


def run_groups(
    site: Site, groups: Groups, rules: Rules, outputs: Outputs, kind: str
) -> tuple[Report, int]:
    listener = ProgressListener(Report(kind=kind, environment=site.environment))
    try:
        with listener:
            site.compare(groups, rules, listener)
    except (KeyboardInterrupt, TargetLost) as stop:
        return listener.report, deliver_partial(listener.report, outputs, stop)
    return listener.report, outputs.deliver(listener.report)


def deliver_partial(
    report: Report, outputs: Outputs, stop: KeyboardInterrupt | BenchmarkError
) -> int:
    if report.results:
        outputs.deliver(report)
    if isinstance(stop, BenchmarkError):
        raise stop
    print("interrupted", file=sys.stderr)
    return INTERRUPTED
