"""How far two sides' answers are apart, in words and output by output."""

import math
from collections.abc import Iterator, Sequence

from ...core.text import figure, listing, plural
from ...results.records import Agreement, Comparison, Loss, OutputAgreement
from ..document import Line, Part, table_of

NO_DATA_NOTE = Line(
    "The inputs were generated, so the loss does not stand for real data; give --data.", "note"
)
_MAX_OUTPUTS = 12
_WORST_SAMPLES_SHOWN = 3
_CHANGED_ITEMS = {"top1": "predictions", "boxes": "boxes", "equal": "values"}
_STATUSES = {
    "random": "random by design",
    "different": "DIFFERENT",
    "incomparable": "INCOMPARABLE",
    "unknown": "not compared",
}


def cosine_text(cosine: float) -> str:
    """Formats a cosine, rounded down so that a value below 1 is never shown as 1."""
    return f"{math.floor(cosine * 1e5) / 1e5:.5f}"


def _share_text(share: float | None) -> str:
    return "" if share is None else f"{math.floor(round(share * 1000, 6)) / 10:.1f}%"


def _percent(share: float) -> str:
    """Formats a share in percent. Small values keep two significant digits, so none shows as 0."""
    if not share:
        return "0"
    decimals = max(1, 1 - math.floor(math.log10(abs(100 * share))))
    return f"{100 * share:.{decimals}f}" if decimals <= 6 else f"{100 * share:.1e}"


def amount_text(value: float, loss_name: str) -> str:
    return f"{value:.3g}" if loss_name == "kl" else f"{_percent(value)}%"


def limit_text(limit: float, loss_name: str) -> str:
    return f"{limit:g}" if loss_name == "kl" else f"{100 * limit:g}%"


def _ends_text(loss: Loss) -> str:
    if loss.interval is None:
        return ""
    low, high = (amount_text(end, loss.name) for end in loss.interval)
    return f"{low.removesuffix('%')} to {high}"


def loss_text(loss: Loss) -> str:
    """Describes a loss in terms of the model's task, such as the share of predictions changed."""
    amount = amount_text(loss.value, loss.name)
    ends = f" ({_ends_text(loss)})" if loss.interval else ""
    if loss.scores:
        before, after = (f"{score:.4g}" for score in loss.scores)
        function = loss.name.rpartition(":")[2]
        text = f"{function} went from {before} to {after}, a loss of {amount}{ends}"
    elif loss.name == "kl":
        text = f"a KL divergence of {amount} nats per token{ends}"
        if loss.top_token_changes is not None:
            text += f", {_percent(loss.top_token_changes)}% of top tokens changed"
        if loss.perplexity_ratio is not None:
            text += f", {loss.perplexity_ratio:.3f}× the perplexity"
    elif loss.name == "cosine":
        text = f"a mean cosine of {cosine_text(1 - loss.value)}, which is a loss of {amount}{ends}"
    elif loss.name == "error":
        text = f"an RMS error of {amount}{ends}"
    else:
        text = f"{amount} of {_CHANGED_ITEMS.get(loss.name, 'answers')} changed{ends}"
    if loss.lost_samples:
        text += (
            f", with NaN or infinity in {loss.lost_samples:,} of {plural(loss.samples, 'sample')}"
        )
    return text if loss.is_on_data else f"{text}, on generated inputs"


def _status_text(found: Agreement | OutputAgreement) -> str:
    return _STATUSES.get(found.status, found.status)


def agreement_text(outputs: Agreement | None) -> str:
    """Summarises how well the outputs agree, briefly enough for a table cell."""
    if outputs is None:
        return "not compared"
    text = _status_text(outputs)
    if outputs.status == "different" and outputs.loss:
        text += f": {outputs.loss.name} {amount_text(outputs.loss.value, outputs.loss.name)}"
    elif outputs.status in ("close", "different") and outputs.max_abs_error is not None:
        text += f": error {outputs.max_abs_error:.2g}"
        if outputs.cosine is not None:
            text += f", cosine {cosine_text(outputs.cosine)}"
    return text + (f"; adds {listing(outputs.added, 3)}" if outputs.added else "")


def answers_text(outputs: Agreement) -> str:
    """Describes how the answers differ from the baseline's, as a clause that can stand alone."""
    loss = outputs.loss
    if outputs.status == "identical":
        return "identical answers"
    if outputs.status == "close":
        is_reordered = any(each.is_reordered for each in outputs.by_output)
        return f"the same answers, {'in another order' if is_reordered else 'up to rounding'}"
    if loss and loss.scores:
        return loss_text(loss)
    if outputs.status == "random":
        return "the answers were not compared, since the baseline's are random"
    if outputs.status == "unknown":
        return f"the answers were not compared, since {outputs.problem}"
    if outputs.status == "incomparable":
        text = f"DIFFERENT answers (incomparable: {outputs.problem or 'their shapes differ'})"
        return f"{loss_text(loss)}, and {text}" if loss else text
    unmeasured = [
        o for o in outputs.by_output if o.counts and o.problem and o.status == "different"
    ]
    if unmeasured:
        text = f"DIFFERENT answers (output '{unmeasured[0].name}' {unmeasured[0].problem})"
        return f"{loss_text(loss)}, and {text}" if loss else text
    return loss_text(loss) if loss else "DIFFERENT answers"


def answers_clause(outputs: Agreement | None) -> str:
    """Returns the clause about the answers that ends a verdict, with its leading punctuation."""
    if outputs is None:
        return "; the answers were not compared"
    text = answers_text(outputs)
    return f", with {text}" if text.startswith("DIFFERENT") else f"; {text}"


def _cells(each: OutputAgreement) -> dict[str, str]:
    cosines = {"median cosine": each.median_cosine, "worst cosine": each.worst_cosine}
    status, loss = _status_text(each), each.loss
    if each.is_reordered:
        status += ", in another order"
    return {
        "output": each.name + (f" → {each.paired_with}" if each.paired_with else ""),
        "answers": status + (f": it {each.problem}" if each.problem else ""),
        "kind": loss.name if loss else "",
        "loss": amount_text(loss.value, loss.name) if loss else "",
        "95% interval": _ends_text(loss) if loss else "",
        "samples": f"{each.samples:,}" if each.samples else "",
        **{title: "" if v is None else cosine_text(v) for title, v in cosines.items()},
        "top-1": _share_text(None if loss and loss.name == "top1" else each.top1_share),
    }


def _worst_text(loss: Loss) -> str:
    def amount(value: float) -> str:
        return (
            f"its score fell by {figure(value)}" if loss.scores else amount_text(value, loss.name)
        )

    worst = loss.worst[:_WORST_SAMPLES_SHOWN]
    if loss.name in _CHANGED_ITEMS and loss.items == loss.samples:
        return f"Changed samples include {'; '.join(each.sample for each in worst)}"
    named = "; ".join(f"{each.sample} ({amount(each.value)})" for each in worst)
    return f"The worst of {plural(loss.samples, 'sample')}: {named}"


def worst_samples(found: Agreement | None, prefix: str = "") -> Iterator[Line]:
    if found and found.differs and found.loss and found.loss.worst and found.loss.samples > 1:
        yield Line(f"{prefix}{_worst_text(found.loss)}.")


def by_output(
    names: Sequence[str], comparisons: Sequence[Comparison], has_data: bool
) -> Iterator[Part]:
    """Yields a table with a row for each output of each pair whose answers differ.

    On real data, it also includes the pairs whose answers are close but not identical.
    """
    pairs = {name: each.outputs for name, each in zip(names, comparisons, strict=True)}
    rows, notes, left_out = [], list[Line](), 0
    for name, found in pairs.items():
        if found and (found.differs or (has_data and found.status != "identical")):
            # If there are too many outputs, the first to be left out are those that agree, and
            # then those that do not count towards the loss.
            ranked = sorted(
                found.by_output, key=lambda o: (o.status in ("identical", "close"), not o.counts)
            )
            shown = found.by_output if len(ranked) <= _MAX_OUTPUTS else ranked[:_MAX_OUTPUTS]
            left_out += len(ranked) - len(shown)
            pair = {"pair": name} if len(pairs) > 1 else {}
            rows += [pair | _cells(each) for each in shown]
            notes += worst_samples(found, f"{name}: " if pair else "")
    if not rows:
        return
    yield table_of(rows, 4 if len(pairs) > 1 else 3).titled("Answers, by output")
    yield from notes
    if left_out:
        yield Line(f"The result file has {left_out:,} more outputs.", "note")
    if not has_data:
        yield NO_DATA_NOTE
