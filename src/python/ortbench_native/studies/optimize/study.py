"""Searches for the best model within a loss, and writes it."""

from collections.abc import Sequence

from ...core.errors import UsageError
from ...measure.scheduler import Scheduler
from ...results.records import Report
from ..compare.loss_choice import measure_named
from ..frontend import Frontend, connected
from ..grouping import one_model
from ..options import Options
from .delivery import Delivery, read_recipe
from .search import Optimizer, Request
from .tasks import task_for

_DEFAULT_BUDGET_S = 300.0


def measure(
    names: Sequence[str],
    options: Options,
    frontend: Frontend,
    output: str | None = None,
    max_loss: float | None = None,
    loss: object = None,
    objective: str = "latency",
    budget: float = _DEFAULT_BUDGET_S,
    recipe: str | None = None,
    overwrite: bool = False,
) -> Report:
    if output is None:
        raise UsageError("there is nowhere to write the model; add --output fast.onnx")
    model = one_model(names[0])
    request = Request(objective, max_loss, budget, read_recipe(recipe) if recipe else None)
    delivery = Delivery(output, overwrite, [model, *filter(None, [options.get("data")])], recipe)
    with connected(options, takes_cluster=False) as (target, options):

        def work(scheduler: Scheduler) -> None:
            task = task_for(model, options, scheduler, measure_named(loss))
            Optimizer(scheduler, task, request, delivery).run()

        return frontend.run(target, work)
