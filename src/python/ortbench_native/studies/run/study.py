"""Times each case by itself."""

from collections.abc import Sequence
from functools import partial

from ...models.discovery import find_models
from ...results.records import Report
from ..frontend import Frontend, connected
from ..options import Options, parse_bound
from .bounds import bounded_cases, run_cases


def measure(
    names: Sequence[str], options: Options, frontend: Frontend, bound: str | None = None
) -> Report:
    models, limit = find_models(names), parse_bound(bound)
    cases, searches = bounded_cases(options, models, limit)
    with connected(options, takes_cluster=not searches) as (target, resolved):
        if resolved != options:
            cases, _ = bounded_cases(resolved, models, limit)
        work = partial(run_cases, cases=cases, bound=limit, searches=searches)
        return frontend.run(target, work, cases)
