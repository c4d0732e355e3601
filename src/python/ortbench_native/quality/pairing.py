"""Pairs two sides' outputs, and combines the outputs' agreements into one."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..core.conversions import plain_name
from ..core.dtypes import DTYPES
from ..core.text import listing, shape_text
from ..results.records import Agreement, Output, OutputAgreement

_WORST_FIRST = ("incomparable", "different", "random", "unknown", "close", "identical")


class Form(NamedTuple):
    """An output's type and shape, which identify it if its name has changed."""

    dtype: str
    shape: tuple[int, ...] | None

    @property
    def is_float(self) -> bool:
        return self.dtype in DTYPES and DTYPES[self.dtype].family == "float"


def partners(ours: Mapping[str, Form], theirs: Mapping[str, Form]) -> dict[str, str]:
    """Maps each of our outputs to one of theirs: by name, then shape, then rank, then position."""
    found = {name: name for name in ours if name in theirs}
    keys: tuple[Callable[[str, Form], object], ...] = (
        lambda name, form: plain_name(name),
        lambda name, form: (form.is_float, form.shape),
        lambda name, form: (form.is_float, *sorted(form.shape or ())),  # in another layout
        lambda name, form: (form.is_float, len(form.shape or ())),
        lambda name, form: None,
    )
    for key in keys:
        unpaired: dict[object, list[str]] = {}
        taken = set(found.values())
        for name in (name for name in theirs if name not in taken):
            unpaired.setdefault(key(name, theirs[name]), []).append(name)
        for name, form in ours.items():
            if name not in found and unpaired.get(key(name, form)):
                found[name] = unpaired[key(name, form)].pop(0)
    return found


def other_shape(baseline: Sequence[int], candidate: Sequence[int]) -> str:
    return f"has the shape {shape_text(candidate)}, not {shape_text(baseline)}"


def declared_disagreement(
    baseline: Sequence[Output], candidate: Sequence[Output]
) -> Agreement | None:
    """Compares the outputs of two saved results, and returns None if nothing disagrees.

    Saved results hold no values, so only a missing output or a changed shape can be found.
    """
    theirs = {output.name: output for output in candidate}
    forms = ({o.name: Form(o.dtype, o.shape) for o in side} for side in (baseline, candidate))
    paired, found = partners(*forms), []
    for one in baseline:
        problem = "is missing"
        if one.name in paired:
            other = theirs[paired[one.name]]
            # Only a reused buffer has a shape that is known not to depend on the values.
            if not (one.reused and other.reused) or one.shape == other.shape:
                continue
            problem = other_shape(one.shape or (), other.shape or ())
        found.append(OutputAgreement(name=one.name, status="incomparable", problem=problem))
    return overall(found, ()) if found else None


def combined(parts: Sequence[tuple[str, Agreement]]) -> Agreement:
    """Combines several models' agreements. Each output's name is prefixed with its model's."""
    found = [_renamed(o, f"{name}: {o.name}") for name, each in parts for o in each.by_output]
    summary = overall(found, tuple(f"{name}: {o}" for name, each in parts for o in each.added))
    scored = [each.loss for _, each in parts if each.loss and each.loss.scores]
    return replace(summary, loss=max(scored, key=lambda loss: loss.value)) if scored else summary


def _renamed(output: OutputAgreement, name: str) -> OutputAgreement:
    return replace(output, name=name, loss=output.loss and replace(output.loss, output=name))


def overall(found: Sequence[OutputAgreement], added: tuple[str, ...]) -> Agreement:
    statuses = {each.status for each in found}
    # An output with no finite values is ignored if another output's floats were compared. A label
    # output is not enough for that, since even NaN scores produce a label.
    if any(each.samples and each.equal_share is None for each in found):
        statuses.discard("unknown")
    status = next((each for each in _WORST_FIRST if each in statuses), "unknown")
    losses = [each.loss for each in found if each.loss]
    worst = max(losses, key=lambda loss: loss.value, default=None)
    summary = Agreement(status=status, by_output=tuple(found), added=added, loss=worst)
    if status in ("incomparable", "unknown"):
        failed = [each for each in found if each.status == status]
        problems = listing((f"'{each.name}' {each.problem}" for each in failed), 3)
        has_loss = not any(each.counts for each in failed)
        problem = f"output {problems}" if problems else "there is no output"
        return replace(summary, problem=problem, loss=worst if has_loss else None)
    if status == "random":
        return summary
    judged = [each for each in found if each.status not in ("random", "unknown")]
    errors = [each.max_abs_error for each in judged if each.max_abs_error is not None]
    cosines = [each.worst_cosine for each in judged if each.worst_cosine is not None]
    likenesses = {each.likeness for each in judged if each.status == "different"}
    likeness = "similar" if likenesses == {"similar"} else None
    has_figures = len(errors) == len(judged)
    return replace(
        summary,
        likeness="unrelated" if "unrelated" in likenesses else likeness,
        max_abs_error=max(errors, default=0.0) if has_figures else None,
        cosine=min(cosines, default=None) if has_figures else None,
    )
