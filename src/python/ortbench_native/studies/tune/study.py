"""Searches for a model's best settings."""

from collections.abc import Sequence

from ...results.records import Report
from ..frontend import Frontend, connected
from ..grouping import one_model
from ..options import Options, cases_of, parse_bound
from .search import Tuner
from .stages import goal_of


def measure(
    names: Sequence[str],
    options: Options,
    frontend: Frontend,
    objective: str | None = None,
    bound: str | None = None,
    budget: float | None = None,
) -> Report:
    model = one_model(names[0])
    goal = goal_of(options, model, objective, parse_bound(bound), budget)
    with connected(options, takes_cluster=False) as (target, options):
        cases = cases_of(options, [model])
        return frontend.run(target, lambda scheduler: Tuner(scheduler, goal).run(cases))
