"""What each engine really used, and how the sides' inputs and outputs were paired."""

from collections.abc import Iterator, Sequence

from ... import engines
from ...core.text import listing
from ...results.records import Comparison, Result
from ..document import Line, Part, table_of
from ..labels import runtime_text, setting_text

_MOST_NOTES = 4


def _has_other_library(results: Sequence[Result]) -> bool:
    return any(engines.find(each.engine).library != engines.default().library for each in results)


def engine_table(results: Sequence[Result]) -> Iterator[Part]:
    """Yields each engine's release and reported settings, unless all are ONNX Runtime."""
    if not _has_other_library(results):
        return
    rows = [
        {
            "engine": each.engine,
            "library": runtime_text(each),
            "loop": engines.find(each.engine).loop,
            "threads": str(each.threads),
            "it reports": setting_text(each.runtime.settings),
        }
        for each in results
        if each.runtime
    ]
    if distinct := list({repr(row): row for row in rows}.values()):
        yield table_of(distinct, 5).titled("Engines")


def loop_note(results: Sequence[Result]) -> Iterator[Line]:
    """Says which times include the cost of an interpreter."""
    if not _has_other_library(results):
        return
    by_loop: dict[str, list[str]] = {}
    for name in dict.fromkeys(each.engine for each in results):
        by_loop.setdefault(engines.find(name).loop, []).append(name)
    by_loop.pop(engines.default().loop, None)
    if by_loop:
        parts = (f"{listing(names)} by a {loop} loop" for loop, names in by_loop.items())
        yield Line(f"Timed with the language's own cost: {'; '.join(parts)}.", "note")


def pairing_notes(name: str, sides: Sequence[Result], comparison: Comparison) -> Iterator[Line]:
    """Says how a pair's inputs and outputs were matched, unless by equal names and layouts."""
    notes = [
        f"input '{each.name}' is {each.pairing}"
        for side in sides
        for each in side.inputs
        if each.pairing
    ]
    for each in comparison.outputs.by_output if comparison.outputs else ():
        hows = [f"'{each.name}'"] if each.paired_with else []
        hows += [f"transposed from {each.layout}"] if each.layout else []
        if hows:
            notes.append(f"output '{each.paired_with or each.name}' is {', '.join(hows)}")
    if notes:
        shown, rest = notes[:_MOST_NOTES], len(notes) - _MOST_NOTES
        shown += [f"{rest} more are in the result file"] if rest > 0 else []
        yield Line(f"{name}: {'; '.join(shown)}.", "note")
