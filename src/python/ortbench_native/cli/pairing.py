"""A comparison as the command line runs it."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from ..case import Case
from ..measure.comparison import Comparer, Rules
from ..measure.machine import describe_environment
from ..records import Report
from .outputs import Outputs
from .progress import ProgressListener
from .status import INTERRUPTED


def run_groups(
    groups: Sequence[Sequence[Case]], rules: Rules, outputs: Outputs, kind: str
) -> tuple[Report, int]:
    listener = ProgressListener()
    comparer = Comparer(describe_environment(), listener, kind)
    try:
        with listener:
            comparer.run(groups, rules)
    except KeyboardInterrupt:
        return comparer.report, deliver_partial(comparer.report, outputs)
    return comparer.report, outputs.deliver(comparer.report)


def deliver_partial(report: Report, outputs: Outputs) -> int:
    if report.results:
        outputs.deliver(report)
    print("interrupted", file=sys.stderr)
    return INTERRUPTED
