"""Builds candidates, judges and times them, and confirms the best on what it has not seen."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...core.errors import BenchmarkError, TargetLost
from ...core.recipe import Recipe
from ...core.samples import AllData
from ...core.text import plural
from ...measure.scheduler import Scheduler
from ...quality.subject import Scorer
from ...report.sections.answers import answers_text, limit_text
from ...results.events import Advanced, Finished, Started
from ...results.records import Agreement, Candidate, Comparison, Optimization, Part, Result
from ...stats.ratios import statistic_of
from ..tune.stages import Confirmation, Goal
from . import choices, limits
from .delivery import Delivery
from .ranking import FloatLayers, RankedLayer
from .splitting import Split, split_data
from .tasks import LanguageModel, Task
from .timing import Timer
from .workshop import Workshop

# When each stage must end, as a share of the budget.
_BUILDING_ENDS, _FIRST_RACE_ENDS, _REFINING_ENDS, _LAST_RACE_ENDS = 0.22, 0.45, 0.72, 0.8
_CONFIRMATION_ENDS = 0.96
_PASS_SHARE, _RANKING_SHARE = 0.03, 0.08  # for one pass over the search's data, and one ranking
_QUICK_SETS, _SMOOTH_SETS, _SMOOTH_LOSSES = 48, 128, ("cosine", "error", "kl")
_RANKING_RUNS = 400  # more would hardly change the order of the layers
_SWITCHABLE_COST = 2.5  # a run of the switchable model, over one of the original
_WORTH_WRITING = 0.97  # of the original's cost
_WORTH_REFINING = 0.9  # of the cost of the best candidate that is within the limit
_MOST_REFINED, _MOST_REFINEMENTS, _MOST_CONFIRMATIONS = 2, 5, 3
_STEP_TIMEOUT_S = 300.0


class Request(NamedTuple):
    objective: str
    max_loss: float | None
    budget_s: float
    recipe: Recipe | None


class Optimizer:
    def __init__(
        self, scheduler: Scheduler, task: Task, request: Request, delivery: Delivery
    ) -> None:
        self._scheduler, self._task, self._request = scheduler, task, request
        self._delivery, self._began = delivery, time.monotonic()
        self._goal = Goal(request.objective, None, request.budget_s)
        self._timer = Timer(scheduler, task, self._goal, self._began)
        self._candidates: dict[Recipe, Candidate] = {}
        self._refiners: dict[Recipe, FloatLayers] = {}
        self._judged_fully: set[Recipe] = set()
        self._loss_name, self._reserved_s = "", 0.0
        self._split: Split | None = None
        self._limit = request.max_loss or 0.0
        self._record = Optimization(
            model=task.source.file.name, objective=request.objective, max_loss=0
        )

    def run(self) -> None:
        measure = self._task.measure
        loss_key = measure.digest if isinstance(measure, Scorer) else measure
        shop = self._shop = Workshop(self._scheduler, self._task, self._delivery.path, loss_key)
        is_finished = False
        try:
            self._delivery.add_graphs(list(shop.graphs))
            self._delivery.add_companions(self._task.companions())
            self._plan()
            if self._request.recipe:
                self._apply(self._request.recipe)
            else:
                self._search()
            is_finished = True
        finally:
            shop.close(is_finished)
        if (taken := time.monotonic() - self._began) > 1.1 * self._request.budget_s:
            self._scheduler.warn("over_budget", seconds=f"{taken:.0f}")

    def _plan(self) -> None:
        task, request = self._task, self._request
        self._scheduler.sink(Started([task.case], 0, 1))
        original = self._timer.time_original()
        self._scheduler.sink(Finished(Part(results=(original,))))
        data, graph = task.data, task.source.graph
        assert graph is not None
        may_lose = data is not None and data.total > 1 and request.max_loss != 0
        is_on_cpu, is_generation = (
            task.case.settings.provider == "cpu",
            isinstance(task, LanguageModel),
        )
        self._recipes = (
            [request.recipe]
            if request.recipe
            else choices.recipes_for(
                choices.contents_of(graph), request.objective, is_generation, is_on_cpu, may_lose
            )
        )
        if data:
            calibrates = any(each.needs_calibration for each in self._recipes)
            most = max(int(_PASS_SHARE * request.budget_s / task.set_seconds(self._timer.run_s)), 2)
            seed, searches = task.case.workload.seed, not request.recipe and data.total > 1
            self._split = split_data(
                data, seed, calibrates, self._shop.remembered("most sets", most), searches
            )
        sets = self._split.confirmation.total if self._split else 1
        judging_s = 2 * (self._timer.side_s + sets * task.set_seconds(self._timer.run_s))
        self._reserved_s = judging_s + 2 * Confirmation.FEWEST_ROUNDS * self._timer.side_s
        self._shop.start(task.sets_for_builder(self._split))
        self._note(
            sets={name: part.total for name, part in self._split._asdict().items()}
            if self._split
            else {},
            model_bytes=sum(each.byte_size for each in self._shop.graphs.values()),
            peak_memory_bytes=original.peak_memory_bytes,
        )

    def _seconds_until(self, share: float) -> float:
        """Every stage before the confirmation also ends in time for that."""
        end_s = share * self._request.budget_s
        if share < _CONFIRMATION_ENDS:
            end_s = min(
                end_s, share / _LAST_RACE_ENDS * (self._request.budget_s - self._reserved_s)
            )
        return self._began + end_s - time.monotonic()

    def _note(self, **fields: object) -> None:
        """Saves the state of the search, so that an interruption shows what was found."""
        candidates = tuple(self._candidates.values())
        self._record = replace(self._record, max_loss=self._limit, candidates=candidates, **fields)
        self._scheduler.sink(Finished(Part(optimization=self._record)))
        self._scheduler.sink(Advanced(1 - self._seconds_until(1) / self._request.budget_s))

    def _update(self, recipe: Recipe, **fields: object) -> None:
        self._candidates[recipe] = replace(self._candidates[recipe], **fields)

    def _build(self, recipe: Recipe) -> bool:
        is_first = not self._candidates  # that one is tried however small the budget is
        self._candidates.setdefault(recipe, Candidate(recipe=recipe))
        timeout_s = self._task.case.plan.timeout or _STEP_TIMEOUT_S
        if not is_first:
            timeout_s = min(timeout_s, max(self._seconds_until(_LAST_RACE_ENDS) / 2, 10))
        try:
            self._scheduler.sink(Started([self._shop.build(recipe, timeout_s)], 0, 1))
            self._update(recipe, model_bytes=self._shop.bytes_of(recipe))
        except BenchmarkError as error:
            self._update(recipe, error=str(error))
        self._note()
        return not self._candidates[recipe].error

    def _search_data(self, is_quick: bool) -> AllData | None:
        if self._split is None:
            return None
        data = self._split.search if self._split.search.total else self._split.confirmation
        if is_quick:
            return data.spread(min(_QUICK_SETS, max(data.total // 4, 2)))
        # A share of changed answers takes many samples to measure, and a mean error takes few.
        return data.spread(_SMOOTH_SETS) if self._loss_name in _SMOOTH_LOSSES else data

    def _judge(self, recipes: Sequence[Recipe], is_quick: bool = False) -> None:
        for recipe, found in self._shop.judge(
            recipes, self._search_data(is_quick), "search"
        ).items():
            if isinstance(found, BenchmarkError):
                self._update(recipe, error=str(found))
                continue
            self._settle_limit(found)
            self._update(recipe, answers=found, is_within=limits.passes_search(found, self._limit))
            if not is_quick:
                self._judged_fully.add(recipe)
        self._note()

    def _judge_leaders(self) -> None:
        """Judges the best candidates on all the search's data, until one is within the limit."""
        ranked = [*self._ranked(is_within=True), *self._ranked(is_within=False)]
        for each in sorted(ranked, key=lambda each: each.relative_cost or 1):
            may_pass = each.is_within or limits.may_pass(each.answers, self._limit)
            if (
                may_pass
                and each.recipe not in self._judged_fully
                and self._seconds_until(_REFINING_ENDS) > 0
            ):
                self._judge([each.recipe])
            if self._candidates[each.recipe].is_within:
                return

    def _settle_limit(self, found: Agreement) -> None:
        """The default limit depends on the kind of loss, which the first answers show."""
        self._loss_name = found.loss.name if found.loss else self._loss_name
        if self._request.max_loss is None and self._split and found.loss:
            is_kl = found.loss.name == "kl"
            self._limit = limits.DEFAULT_KL_LIMIT if is_kl else limits.DEFAULT_LIMIT

    def _race(self, recipes: Sequence[Recipe], ends: float) -> None:
        if not recipes:
            return
        cases = [self._shop.case_of(each) for each in recipes]
        rows = self._timer.race(cases, self._seconds_until(ends))
        if isinstance(original := rows[self._task.case.workload.model], BenchmarkError):
            raise original
        for recipe, case in zip(recipes, cases, strict=True):
            if isinstance(row := rows[case.workload.model], BenchmarkError):
                self._update(recipe, error=str(row))
                continue
            self._update(
                recipe,
                relative_time=row.relative_time,
                relative_cost=self._cost(recipe, row, original),
                peak_memory_bytes=row.peak_memory_bytes,
            )
        self._note()

    def _cost(self, recipe: Recipe, row: Result, original: Result) -> float | None:
        if self._request.objective == "size":
            return self._shop.bytes_of(recipe) / self._record.model_bytes
        if metric := self._goal.process_metric:
            ours, theirs = statistic_of(row, metric), statistic_of(original, metric)
            return ours / theirs if ours and theirs else None
        return row.relative_time

    def _ranked(self, is_within: bool) -> list[Candidate]:
        """Returns the candidates that beat the original, best first."""
        found = (each for each in self._candidates.values() if each.is_within == is_within)
        better = (c for c in found if not c.error and (c.relative_cost or 1) < _WORTH_WRITING)
        return sorted(better, key=lambda each: each.relative_cost or 1)

    def _search(self) -> None:
        built: list[Recipe] = []
        for place, recipe in enumerate(self._recipes):
            if built and self._seconds_until(_BUILDING_ENDS) < 0:
                changes = f"{plural(len(self._recipes) - place, 'recipe')} went untried"
                self._scheduler.warn(
                    "not_tried", changes=changes, cause="the time ran out", lacked_time=True
                )
                break
            if self._build(recipe):
                built.append(recipe)
        self._judge(built, is_quick=True)
        self._race([each for each in built if not self._candidates[each].error], _FIRST_RACE_ENDS)
        self._judge_leaders()
        refined: list[Recipe] = []
        for _ in range(_MOST_REFINED):
            if (promising := self._most_promising()) and self._seconds_until(_REFINING_ENDS) > 0:
                refined += (best := self._refine(promising))
                self._race(best, _REFINING_ENDS)
        finalists = [each.recipe for each in self._ranked(is_within=True)[:3]]
        if refined and len(finalists) > 1:
            self._race(finalists, _LAST_RACE_ENDS)
        self._confirm_best()

    def _best_cost(self) -> float:
        return next((each.relative_cost or 1 for each in self._ranked(is_within=True)), 1.0)

    def _most_promising(self) -> Candidate | None:
        """Returns a recipe that is fast but loses too much, and may win with some float layers."""
        best = self._best_cost()
        hopeful = {
            each.recipe: (each, loss.value)
            for each in self._ranked(is_within=False)
            if (each.relative_cost or 1) < _WORTH_REFINING * best
            and (loss := limits.loss_of(each.answers))
            if each.recipe not in self._refiners and not each.recipe.kept_float
        }

        def expected_gain(pair: tuple[Candidate, float]) -> float:
            # A rough guess: the further a loss is over the limit, the less of its gain survives.
            surviving = min(self._limit / (pair[1] or self._limit), 1) ** 0.25
            return float((1 - (pair[0].relative_cost or 1)) * surviving)

        if not (hopeful and self._limit):
            return None
        chosen = max(hopeful.values(), key=expected_gain)
        return chosen[0] if 1 - expected_gain(chosen) < best else None

    def _refine(self, start: Candidate) -> list[Recipe]:
        """Leaves the fewest layers in float that bring the loss within the limit."""
        loss = limits.loss_of(start.answers)
        assert loss is not None and self._split is not None
        layers = self._rank_layers(start.recipe, loss.name)
        refiner = self._refiners[start.recipe] = FloatLayers(layers, loss.name, self._limit)
        to_beat = _WORTH_WRITING * self._best_cost()
        latest, best = start, list[Recipe]()
        for _ in range(_MOST_REFINEMENTS if layers else 0):
            loss = limits.loss_of(latest.answers)
            kept = refiner.after(limits.cautious_loss(loss) if loss else 1, latest.is_within)
            recipe = replace(start.recipe, kept_float=kept)
            is_late = self._seconds_until(_REFINING_ENDS if best else _LAST_RACE_ENDS) < 0
            gain = (1 - (start.relative_cost or 1)) * refiner.share_saved(kept)
            if latest is not start and not latest.is_within and not best and 1 - gain > to_beat:
                break  # what could still pass would be no better than what has
            if recipe in self._candidates or is_late or not self._build(recipe):
                break
            self._judge([recipe])
            if (latest := self._candidates[recipe]).is_within:
                best = [recipe]  # each later proposal leaves less in float than those that passed
        return best

    def _rank_layers(self, recipe: Recipe, loss_name: str) -> list[RankedLayer]:
        assert self._split is not None
        run_s = _SWITCHABLE_COST * self._task.ranking_seconds(self._timer.run_s)
        seconds = min(_RANKING_SHARE * self._request.budget_s, self._seconds_until(_REFINING_ENDS))
        timeout_s = max(self._seconds_until(_REFINING_ENDS), 10)
        runs = min(int(seconds / run_s), _RANKING_RUNS), int(timeout_s / 2 / run_s)
        try:
            harms = self._shop.harm_by_layer(recipe, self._split.search, loss_name, runs, timeout_s)
        except TargetLost:
            raise
        except BenchmarkError as error:
            changes = f"the layers of '{recipe.title}' were not ranked"
            self._scheduler.warn("not_tried", changes=changes, cause=error, lacked_time=False)
            return []
        is_by_time = self._request.objective in ("latency", "throughput")
        return [RankedLayer(x, harm, x.work if is_by_time else x.weights) for x, harm in harms]

    def _confirm_best(self) -> None:
        reason = self._why_none()
        for _ in range(_MOST_CONFIRMATIONS):
            if not (ranked := self._ranked(is_within=True)):
                break
            recipe = ranked[0].recipe
            if (refusal := self._confirm(recipe, must_win=True)) is None:
                return
            reason = f"the best candidate ({recipe.title}) {refusal}"
            self._update(recipe, is_within=False, rejection=refusal)
            if self._seconds_until(_LAST_RACE_ENDS) > 0:
                self._try_stricter(recipe)
        self._note(reason=reason)

    def _try_stricter(self, rejected: Recipe) -> None:
        refiner = self._refiners.get(replace(rejected, kept_float=()))
        if refiner is None or not rejected.kept_float:
            return
        recipe = replace(rejected, kept_float=refiner.stricter())
        if recipe not in self._candidates and self._build(recipe):
            self._judge([recipe])
            self._race([recipe] if self._candidates[recipe].is_within else [], _LAST_RACE_ENDS)

    def _why_none(self) -> str:
        tried = [each for each in self._candidates.values() if not each.error]
        if self._candidates and not tried:
            return "every recipe failed on it"
        if self._ranked(is_within=False):
            return "every recipe that gains on it loses too much"
        reason = "no recipe gains on it" if tried else "no recipe applies to it"
        if self._split is None or not self._split.search.total:
            return f"{reason} without changing its answers; give --data to try quantisation"
        return reason if self._request.max_loss != 0 else f"{reason} without changing its answers"

    def _apply(self, recipe: Recipe) -> None:
        if not self._build(recipe):
            raise BenchmarkError(f"the recipe failed: {self._candidates[recipe].error}")
        if refusal := self._confirm(recipe, must_win=False):
            self._note(reason=f"with this recipe, the model {refusal}")

    def _confirm(self, recipe: Recipe, must_win: bool) -> str | None:
        """Writes the model if fresh samples and processes confirm it. Otherwise returns why not."""
        data = self._split.confirmation if self._split else None
        found = self._shop.judge([recipe], data, "confirmation")[recipe]
        if isinstance(found, BenchmarkError):
            return f"failed on fresh samples: {found}"
        self._settle_limit(found)
        limit = limit_text(self._limit, found.loss.name if found.loss else "")
        # Without data or a limit, a recipe that the user gave is applied on trust.
        is_judged = must_win or data is not None or self._request.max_loss is not None
        if is_judged and not limits.is_within(found, self._limit):
            return f"is beyond {limit} on fresh samples: {answers_text(found)}"
        if must_win and not limits.has_enough_data(found, self._limit):
            samples = plural(found.loss.samples if found.loss else 0, "fresh sample")
            return f"cannot be shown to be within {limit} on {samples}; give more --data"
        try:
            comparison = self._timer.confirm(
                self._shop.case_of(recipe), self._seconds_until(_CONFIRMATION_ENDS)
            )
        except TargetLost:
            raise
        except BenchmarkError as error:
            return f"failed when it was timed again: {error}"
        self._scheduler.sink(Finished(Part(comparisons=(replace(comparison, outputs=found),))))
        if must_win and not self._has_won(comparison):
            return "was no better than the original in fresh processes"
        further = self._delivery.write(self._shop.folder_of(recipe), recipe)
        self._note(
            file=self._delivery.name,
            recipe=recipe,
            kept_float=recipe.kept_float,
            winner=comparison.candidate,
            is_loss_shown=limits.is_shown(found, self._limit),
            further_files=tuple(further),
        )
        self._note(application=self._timer.time_application(self._delivery.name))
        return None

    def _has_won(self, comparison: Comparison) -> bool:
        is_better = comparison.verdict == "faster" and comparison.ratio < _WORTH_WRITING
        return is_better or self._request.objective == "size"  # a size is known exactly
