"""The input shapes that were timed, and which of them were guessed."""

from collections.abc import Iterator, Sequence

from ...core.text import listing, shape_text
from ...results.records import Result
from ..document import Line, Part, Table
from ..folding import fold_rows
from ..labels import case_names

_GUESSED_NOTE = (
    "Guessed sizes are only defaults; set yours with --dim, --shape or --data, or take them from "
    "your application with 'ortbench record'."
)
_MAX_INPUTS = 4


def shapes_text(result: Result) -> str:
    rows = [
        (
            each.name,
            "none" if each.shape is None else shape_text(each.shape),
            " (guessed)" if each.guessed else "",
        )
        for each in result.inputs
    ]
    # If the list is cut short, guessed sizes must stay in it.
    folded = fold_rows(rows)
    folded = sorted(folded, key=lambda row: not row[2]) if len(folded) > _MAX_INPUTS else folded
    text = listing((f"{name} {shape}{mark}" for name, shape, mark in folded), _MAX_INPUTS)
    if result.data_sets > 1:
        return f"{text}, in the first of {result.data_sets:,} data sets"
    return text or "none"


def _source_text(result: Result) -> str:
    if result.recording:
        return "recorded"
    if result.data_sets:
        return f"from {result.workload.data or 'the data beside the model'}"
    if generation := result.workload.generation:
        if generation.text is not None:
            return "from --text"
        if result.workload.data:
            return f"from {result.workload.data}"
    return "partly given" if result.workload.overrides else "generated values"


def shapes(results: Sequence[Result]) -> Iterator[Part]:
    """Yields the input shapes: one line if all cases share them, or else a table.

    Cases with the same shapes share a row.
    """
    cases: dict[str, list[str]] = {}
    for name, result in zip(case_names(results), results, strict=True):
        cases.setdefault(f"{shapes_text(result)}; {_source_text(result)}", []).append(name)
    if len(cases) == 1:
        yield Line(f"Inputs: {next(iter(cases))}")
    elif cases:
        rows = [(listing(dict.fromkeys(names), 2), text) for text, names in cases.items()]
        yield Table(("cases", "inputs"), rows, title="Input shapes")


def guess_note(results: Sequence[Result]) -> Iterator[Line]:
    if any(each.guessed for result in results for each in result.inputs):
        yield Line(_GUESSED_NOTE, "note")
