"""Which settings of a sweep are best for each model."""

from collections.abc import Iterator, Sequence

from ...core.text import duration, figure, plural
from ...results.records import Result
from ..document import Line
from ..figures import latency_of, median_text, precision_of
from ..labels import case_names, labels_of, name_of, shared_folder, varying

# The settings that a user chooses for speed. Other labels, such as a size or a rate, set the task.
_CHOICES = (
    "engine", "runtime", "threads", "inter-threads", "execution-mode", "optimization", "arena",
    "memory-pattern", "prepacking", "spinning", "denormals", "pool", "streams", "provider",
    "provider-options", "tensors", "graph", "cache",
)  # fmt: skip
_MOST_LINES = 12


def _best_text(results: Sequence[Result], choices: Sequence[str]) -> str:
    """Describes the best of the results, which differ only in `choices`."""
    if "streams" in choices and not results[0].load:
        best = max(results, key=lambda each: each.items_per_s or 0)
        rate = figure(best.items_per_s or 0)
        return f"does most with {name_of(best, choices)}: {rate} items/s"
    best, second, *_ = ranked = sorted(results, key=lambda each: latency_of(each).p50)
    text = f"is fastest with {name_of(best, choices)}: {median_text(best)}"
    margins = [precision_of(best), precision_of(second)]
    gap = latency_of(second).p50 / latency_of(best).p50 - 1
    if None not in margins and gap <= sum(filter(None, margins)):
        return f"{text}, and {name_of(second, choices)} is as fast, within the noise"
    slowest = ranked[-1]
    return f"{text}, against {duration(latency_of(slowest).p50)} with {name_of(slowest, choices)}"


def _best_settings(results: Sequence[Result]) -> list[str]:
    """Returns a sentence for each model and size that was timed with several settings."""
    names, folder = varying(results), shared_folder(results)
    choices = [name for name in names if name in _CHOICES]
    task = ["model", *(name for name in names if name not in ("model", *choices))]
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(name_of(result, task, folder), []).append(result)
    several = {name: group for name, group in groups.items() if len(group) > 1 and choices}
    return [f"{name} {_best_text(group, choices)}" for name, group in several.items()]


def sweep_summary(results: Sequence[Result]) -> str:
    if len(best := _best_settings(results)) == 1 and "model" not in varying(results):
        return best[0]
    named = sorted(zip((latency_of(r).p50 for r in results), case_names(results), strict=True))
    span = " to ".join(f"{duration(median)} ({name})" for median, name in (named[0], named[-1]))
    subject = "" if "model" in varying(results) else f" of {labels_of(results[0])['model']}"
    return f"Over {plural(len(results), 'case')}{subject}, the median runs from {span}"


def further_best_settings(results: Sequence[Result]) -> Iterator[Line]:
    """Yields each model's best settings, unless the headline has them."""
    if len(results) < 2 or results[0].bound:
        return
    best = _best_settings(results)
    if best != [sweep_summary(results)]:
        yield from (Line(f"{text}.") for text in best[:_MOST_LINES])
    if len(best) > _MOST_LINES:
        yield Line(f"The table has {len(best) - _MOST_LINES:,} more.", "note")
