"""One result in a few lines."""

from collections.abc import Iterator

from ...core.case import Settings
from ...core.text import duration, listing, plural, size
from ...results.records import Result
from ..document import Line, Pairs, Part
from ..figures import NO_INTERVAL, figure_cells, precision_of, supported_titles
from .detail import all_figures
from .engines import loop_note
from .memory import growth_text, has_growth, steps_of
from .recording import headline, models_table

# The figures that matter whenever a result has them.
_NOTABLE = (
    "Tail", "Load", "Provider", "Tensors", "GPU", "Worst chunk", "Real-time factor", "Outputs",
)  # fmt: skip
_MOST_MODELS = 8
_NOTABLE_GROWTH = 0.2


def _has_grown(result: Result) -> bool:
    memory = result.memory
    return bool(memory and has_growth(result) and (memory.leak_bytes_per_run or steps_of(memory)))


def _grown_share(result: Result) -> float:
    assert result.memory is not None
    return result.memory.growth[-1].bytes / result.memory.growth[0].bytes - 1


def single_answers(result: Result) -> Iterator[Line]:
    yield from headline(result)
    if result.memory and _has_grown(result):
        yield Line(growth_text(result.memory))


def main_figures(result: Result) -> Iterator[Part]:
    titles = supported_titles([result], "min", "mean", "p90", "p99", "max")
    spread = listing(f"{title} {text}" for title, text in figure_cells(result, *titles).items())
    start = f"load {duration(result.load_ns or 0)}, first run {duration(result.first_run_ns or 0)}"
    rows = [("Spread", spread), ("Start", start)]
    if result.peak_memory_bytes:
        rows.append(("Memory", f"{size(result.peak_memory_bytes)} at its peak"))
    figures = dict(all_figures(result))
    notable = [*_NOTABLE, *(["Throughput"] if (result.batch or 1) > 1 else [])]
    rows += [(title, figures[title]) for title in notable if title in figures]
    if result.verified and result.data_sets:
        rows.append(("Outputs", "match the expected ones"))
    processes = plural(len(result.processes), "process", "processes")
    doubt = f"; {NO_INTERVAL}" if precision_of(result) is None else ""
    stop = "; interrupted" if result.stop_reason == "interrupted" else ""
    rows.append(("Sampled", f"{plural(result.runs, 'run')} over {processes}{doubt}{stop}"))
    yield Pairs(rows)
    yield from loop_note([result])
    if result.recording:
        table = models_table(result)
        yield table._replace(rows=table.rows[:_MOST_MODELS])


def next_step(result: Result) -> Iterator[Line]:
    """Yields the one thing to do next, unless the note on guessed sizes has said it."""
    if result.memory and result.memory.leak_bytes_per_run:
        text = "look for the leak in the model's custom operators, or try another --runtime"
    elif _has_grown(result) and _grown_share(result) >= _NOTABLE_GROWTH:
        text = "'ortbench tune --objective memory' finds the settings that keep less"
    elif any(each.guessed for each in result.inputs):
        return
    elif result.data_sets and not result.workload.generation and result.engine == Settings().engine:
        text = "'ortbench optimize' looks for a faster model with the same answers"
    else:
        text = "'ortbench tune' looks for faster settings"
    yield Line(f"Next: {text}.", "advice")
