"""The pytest fixture.

pytest loads this plugin in every project, so the package is imported only when the fixture runs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .api import LossChoice, Model, Report
    from .core.keywords import Keywords


def _assert_no_regression(
    *models: Model,
    slower_by: float | None = 0.02,
    worse_by: Mapping[str, float] | None = None,
    same_answers: bool | None = None,
    max_loss: float | None = None,
    loss: LossChoice = None,
    metric: str | None = None,
    vs: Keywords | Sequence[Keywords] = (),
    **options: Unpack[Keywords],
) -> Report:
    __tracebackhide__ = True
    from .api import compare
    from .core.errors import GateError

    if same_answers is None:
        same_answers = max_loss is None
    try:
        return compare(
            *models,
            metric=metric,
            vs=vs,
            loss=loss,
            max_loss=max_loss,
            fail_if_slower=slower_by,
            fail_if_worse=worse_by,
            fail_if_different=same_answers,
            **options,
        )
    except GateError as error:
        message = f"{error}\n\n{error.report}"
    pytest.fail(message, pytrace=False)


@pytest.fixture
def assert_no_regression() -> Callable[..., Report]:
    """Compares models with the first, and fails unless speed and answers are shown to hold."""
    return _assert_no_regression
