"""Pairs two sides' outputs, and says whether they agree."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ..core.tensors import Tensor, Value
from ..core.text import listing, printable, shape_text
from ..records import Agreement, Output, OutputAgreement

Outputs = Mapping[str, Value]
_WORST_FIRST = ("incomparable", "different", "random", "close", "identical")


def agreement(
    baseline: Sequence[Outputs],
    candidate: Sequence[Outputs],
    rtol: float,
    atol: float,
    batches: Sequence[int | None] = (),
    random: Collection[str] = (),
) -> Agreement:
    """Each side has its outputs for every set. `random` names those that cannot be judged."""
    partners = _partners(list(baseline[0]), list(candidate[0]))
    sizes = [batch or 1 for batch in batches] or [1] * len(baseline)
    found = []
    for name in baseline[0]:
        if (partner := partners.get(name)) is None:
            each = OutputAgreement(name=name, status="incomparable", problem="is missing")
        elif name in random:
            each = OutputAgreement(name=name, status="random")
        else:
            sets = zip(baseline, candidate, sizes, strict=True)
            values = [(one[name], other[partner], size) for one, other, size in sets]
            each = _of_output(name, values, rtol, atol)
        paired_with = printable(partner) if partner and partner != name else None
        found.append(replace(each, name=printable(name), paired_with=paired_with))
    added = tuple(printable(name) for name in candidate[0] if name not in partners.values())
    return _overall(found, added)


def combined(parts: Sequence[tuple[str, Agreement]]) -> Agreement:
    """Of several models, whose names then go before those of their outputs."""
    found = [replace(o, name=f"{name}: {o.name}") for name, each in parts for o in each.by_output]
    return _overall(found, tuple(f"{name}: {o}" for name, each in parts for o in each.added))


def random_outputs(first: Outputs, again: Outputs, rtol: float, atol: float) -> set[str]:
    """The outputs that changed between two runs on the same inputs."""
    return {
        name
        for name, value in first.items()
        if value != again[name]
        and _of_output(name, [(value, again[name], 1)], rtol, atol).status != "close"
    }


def declared_disagreement(
    baseline: Sequence[Output], candidate: Sequence[Output]
) -> Agreement | None:
    """Saved results hold no values, but they show an output that is gone or has a new shape."""
    theirs = {output.name: output for output in candidate}
    partners, found = _partners([output.name for output in baseline], list(theirs)), []
    for one in baseline:
        problem = "is missing"
        if one.name in partners:
            other = theirs[partners[one.name]]
            # Only a reused buffer has a shape that is known not to depend on the values.
            if not (one.reused and other.reused) or one.shape == other.shape:
                continue
            problem = _other_shape(one.shape or (), other.shape or ())
        found.append(OutputAgreement(name=one.name, status="incomparable", problem=problem))
    return _overall(found, ()) if found else None


def _partners(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Outputs pair by name, and those that are left over by position."""
    shared = set(ours) & set(theirs)
    leftovers = ([name for name in names if name not in shared] for names in (ours, theirs))
    return {name: name for name in shared} | dict(zip(*leftovers, strict=False))


def _of_output(
    name: str, values: Sequence[tuple[Value, Value, int]], rtol: float, atol: float
) -> OutputAgreement:
    pairs: list[tuple[Tensor, Tensor, int]] = []
    for one, other, batch in values:
        if problem := _incomparable(one, other):
            return OutputAgreement(name=name, status="incomparable", problem=problem)
        for left, right in zip(one.leaves(), other.leaves(), strict=True):
            assert left.tensor and right.tensor
            pairs.append((left.tensor, right.tensor, batch if one.tensor else 1))
    if all(left == right for left, right, _ in pairs):
        samples = sum(batch for *_, batch in values)
        return OutputAgreement(
            name=name,
            status="identical",
            max_abs_error=0.0,
            samples=samples,
            median_cosine=1.0,
            worst_cosine=1.0,
        )
    from .similarity import measured  # it imports NumPy, which is slow

    return measured(name, pairs, rtol, atol)


def _incomparable(one: Value, other: Value) -> str | None:
    if one.kind != other.kind:
        return f"is of the kind '{other.kind}', not '{one.kind}'"
    if one.kind == "other":
        return "is of a kind that cannot be read"
    if one.tensor and other.tensor and one.tensor.shape != other.tensor.shape:
        return _other_shape(one.tensor.shape, other.tensor.shape)
    if len(one.items) != len(other.items):
        return f"has {len(other.items):,} items, not {len(one.items):,}"
    return next(filter(None, map(_incomparable, one.items, other.items)), None)


def _other_shape(baseline: Sequence[int], candidate: Sequence[int]) -> str:
    return f"has the shape {shape_text(candidate)}, not {shape_text(baseline)}"


def _overall(found: Sequence[OutputAgreement], added: tuple[str, ...]) -> Agreement:
    statuses = {each.status for each in found} | {"identical"}
    status = next(each for each in _WORST_FIRST if each in statuses)
    overall = Agreement(status=status, by_output=tuple(found), added=added)
    if status == "incomparable":
        problems = (f"'{each.name}' {each.problem}" for each in found if each.problem)
        return replace(overall, problem=f"output {listing(problems, 3)}")
    if status == "random":
        return overall
    judged = [each for each in found if each.status != "random"]
    errors = [each.max_abs_error for each in judged if each.max_abs_error is not None]
    cosines = [each.worst_cosine for each in judged if each.worst_cosine is not None]
    likenesses = {each.likeness for each in judged if each.status == "different"}
    likeness = "similar" if likenesses == {"similar"} else None
    has_figures = len(errors) == len(judged)
    return replace(
        overall,
        likeness="unrelated" if "unrelated" in likenesses else likeness,
        max_abs_error=max(errors, default=0.0) if has_figures else None,
        cosine=min(cosines, default=None) if has_figures else None,
    )
