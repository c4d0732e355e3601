"""Measures cases one after another. A case that fails is a row, and the rest go on."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.case import Case
from ..core.errors import BenchmarkError, UsageError
from ..measure.busy import BusyMeter
from ..measure.listener import Listener
from ..measure.resolve import Preparer
from ..measure.solo import Cooldown, measure_alone
from ..measure.trial import Trial
from ..records import Report
from ..targets.target import Target


def run_sweep(
    cases: Sequence[Case],
    target: Target,
    listener: Listener,
    earlier: Report | None = None,
) -> None:
    """Hands each result to the listener at once, the partial one on an interrupt included."""
    target.on_transfer = listener.transferred
    preparer, environment, pause = Preparer(cases, target), target.environment, Cooldown()
    finished_before = {result.id: result for result in earlier.results} if earlier else {}
    has_one_model = len({case.workload.model for case in cases}) == 1
    for index, case in enumerate(cases):
        listener.started(case.workload.label, index, len(cases))
        preparer.keep_only([case.workload])
        trial, meter = Trial(case, preparer), BusyMeter()
        if finished_before and trial.identity in finished_before:
            listener.finished(finished_before[trial.identity], is_new=False)
            continue
        pause.before(case)
        try:
            # The first worker starts while another tries the inputs: a third of a small case.
            wait_for_worker = trial.launch()
            trial.prepare()
            wait_for_worker()
            measure_alone(trial, meter, listener.advanced)
        except BenchmarkError as error:
            if isinstance(error, UsageError) and has_one_model and index == 0:
                raise UsageError(f"{case.workload.model}: {error}") from error
            trial.error = error
        except Exception as error:  # one odd model must not cost a sweep its other rows
            trial.error = BenchmarkError(f"ortbench itself failed on it ({error!r}); please report")
        except KeyboardInterrupt:
            trial.stop_reason = "interrupted"
            if trial.tally.samples.count:
                listener.finished(trial.result(environment, meter.other_cores))
            raise
        finally:
            trial.close()
        if trial.error and not trial.tally.samples.count:
            target.raise_if_lost()  # that is no fault of the model's
        listener.finished(trial.result(environment, meter.other_cores))
        if trial.error:
            target.raise_if_lost()
    preparer.keep_only([])
