"""Whether two sides give the same answers, in words and output by output."""

import math
from collections.abc import Iterator, Sequence

from ...core.text import listing
from ...records import Agreement, Comparison, OutputAgreement
from ..document import Line, Part, table_of

_MOST_OUTPUTS = 12


def cosine_text(cosine: float) -> str:
    """Rounds down, so that it is never shown as 1 unless it is."""
    return f"{math.floor(cosine * 1e5) / 1e5:.5f}"


def _share_text(share: float | None) -> str:
    return "" if share is None else f"{math.floor(round(share * 1000, 6)) / 10:.1f}%"


def _status_text(found: Agreement | OutputAgreement) -> str:
    if found.status == "random":
        return "random by design"
    text = found.status.upper() if found.status in ("different", "incomparable") else found.status
    return f"{text}, {found.likeness}" if found.likeness else text


def _token_share(found: Agreement) -> float | None:
    """A generation's agreement has no cosine, only the share of steps with the same top token."""
    only = found.by_output[0] if len(found.by_output) == 1 else None
    return only.top1_share if only and only.worst_cosine is None else None


def agreement_text(outputs: Agreement | None) -> str:
    if outputs is None:
        return "not compared"
    text = _status_text(outputs)
    if outputs.status in ("close", "different") and outputs.max_abs_error is not None:
        text += f": error {outputs.max_abs_error:.2g}"
        if outputs.cosine is not None:
            text += f", cosine {cosine_text(outputs.cosine)}"
    if (share := _token_share(outputs)) is not None:
        text += f": {_share_text(share)} agree"
    return text + (f"; adds {listing(outputs.added, 3)}" if outputs.added else "")


def difference_text(outputs: Agreement | None) -> str:
    """Ends a verdict's sentence. It is empty unless the answers differ."""
    if outputs is None or not outputs.differs:
        return ""
    if outputs.status == "incomparable":
        return (
            f", with DIFFERENT answers (incomparable: {outputs.problem or 'their shapes differ'})"
        )
    if (share := _token_share(outputs)) is not None:
        return f", with DIFFERENT answers (the same top token in {_share_text(share)} of steps)"
    if outputs.likeness and outputs.cosine is not None:
        cosine = cosine_text(outputs.cosine)
        return f", with DIFFERENT answers ({outputs.likeness}: worst cosine {cosine})"
    return ", with DIFFERENT answers"


def _cells(each: OutputAgreement) -> dict[str, str]:
    cosines = {"median cosine": each.median_cosine, "worst cosine": each.worst_cosine}
    return {
        "output": each.name + (f" → {each.paired_with}" if each.paired_with else ""),
        "answers": _status_text(each) + (f": it {each.problem}" if each.problem else ""),
        "samples": f"{each.samples:,}" if each.samples else "",
        **{title: "" if v is None else cosine_text(v) for title, v in cosines.items()},
        "top-1": _share_text(each.top1_share),
        "equal": _share_text(each.equal_share),
    }


def by_output(
    names: Sequence[str], comparisons: Sequence[Comparison], has_data: bool
) -> Iterator[Part]:
    """Shows the outputs of each pair whose answers differ, and on real data of close ones too."""
    rows, left_out = [], 0
    for name, comparison in zip(names, comparisons, strict=True):
        found = comparison.outputs
        if found and (found.differs or (has_data and found.status != "identical")):
            # If some must be left out, it is those that agree.
            ranked = sorted(found.by_output, key=lambda each: each.status in ("identical", "close"))
            shown = found.by_output if len(ranked) <= _MOST_OUTPUTS else ranked[:_MOST_OUTPUTS]
            left_out += len(ranked) - len(shown)
            pair = {"pair": name} if len(comparisons) > 1 else {}
            rows += [pair | _cells(each) for each in shown]
    if not rows:
        return
    yield table_of(rows, 3 if len(comparisons) > 1 else 2)
    if left_out:
        yield Line(f"The result file has {left_out:,} more outputs.", "note")
    if not has_data:
        yield Line("The inputs were generated; give --data to judge the quality.", "note")
