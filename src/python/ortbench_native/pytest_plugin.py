"""The pytest fixture. Every project loads this, so it imports nothing until it is used."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .api import Model
    from .keywords import Keywords
    from .records import Report


def _assert_no_regression(
    *models: Model,
    slower_by: float = 0.02,
    same_answers: bool = True,
    metric: str | None = None,
    **options: Unpack[Keywords],
) -> Report:
    __tracebackhide__ = True
    from .analysis.verdicts import DEFAULT_MARGIN
    from .api import compare_for
    from .report.gate import Gate

    gate = Gate(DEFAULT_MARGIN, metric, slower_by, same_answers)
    findings = gate.findings(report := compare_for(gate, models, options))
    if failures := [each.text for each in findings if each.kind != "warning"]:
        pytest.fail("\n".join([*failures, "", str(report)]), pytrace=False)
    for each in findings:
        warnings.warn(each.text.removeprefix("warning: "), stacklevel=2)
    return report


@pytest.fixture
def assert_no_regression() -> Callable[..., Report]:
    """Compares models with the first, and fails on a proven slowdown or on changed answers."""
    return _assert_no_regression
