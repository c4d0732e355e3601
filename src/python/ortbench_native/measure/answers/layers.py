"""Finds where two sides' answers part, by running copies of their models that show every tensor."""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from ...core.dtypes import DTYPES
from ...core.errors import BenchmarkError, UsageError
from ...core.tensors import Array, Feed, InputSet, dtype_of, from_array, to_array
from ...core.text import printable
from ...models import exposing
from ...models.discovery import open_model
from ...models.source import Source
from ...quality.layers import ErrorSum, pair_tensors
from ...results.records import Agreement, LayerError
from ...workers.process import WorkerError
from ..side import Side

_MOST_WORST_SETS, _MOST_SEARCHED_SETS = 3, 5000
_MOST_LAYERS = 50


def check_has_layers(side: Side) -> None:
    program = side.program
    if program.replay or program.generation or program.source.file.skeleton is None:
        raise UsageError("--layers needs single .onnx files; name those, with --data for inputs")


class _Exposed:
    """A process with a copy of a side's model, which returns the tensors that were asked for."""

    def __init__(
        self,
        side: Side,
        stack: ExitStack,
        names: Sequence[str],
        given: dict[str, int] | None = None,
    ) -> None:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "model", "exposed.onnx")
        exposing.save_exposed(side.program.source.file, path, names, given)
        source, self._names = Source(open_model(str(path))), names
        self._side = stack.enter_context(closing(Side(side.case, side.resolver)))
        side.target.send_model(source.file)
        self._side.open([source])

    def run(self, feeds: InputSet) -> dict[str, Array]:
        """Returns the tensors that hold floats."""
        try:
            self._side.worker.bind([feeds])
            values = self._side.worker.probe(contents=True).outputs
        except WorkerError as error:
            raise BenchmarkError(
                f"its layers cannot be compared: {error}; leave out --layers"
            ) from error
        tensors = {name: value.tensor for name, value in zip(self._names, values, strict=True)}
        return {
            name: to_array(tensor)
            for name, tensor in tensors.items()
            if tensor and tensor.count and DTYPES[tensor.dtype].family == "float"
        }


def _chosen_inputs(sides: Sequence[Side], found: Agreement) -> Iterator[list[InputSet]]:
    """Yields each side's form of the first set, and of the sets with the worst samples."""
    yield [side.program.sets[0] for side in sides]
    data = sides[0].program.all_data
    worst = {each.sample for each in found.loss.worst[:_MOST_WORST_SETS]} if found.loss else set()
    if not (data and worst and data.total > 1):
        return
    searched = itertools.islice(data.sets(), _MOST_SEARCHED_SETS)
    chosen = (each for each in searched if any(printable(s.name) in worst for s in each.samples))
    for each in itertools.islice(chosen, _MOST_WORST_SETS):
        yield [s.program.adapt(each.feeds) if s.program.adapt else each.feeds for s in sides]


def with_layers(baseline: Side, candidate: Side, found: Agreement) -> Agreement:
    """Adds the nodes that cause the difference.

    A whole run shows where the sides first differ. But a later node may only magnify an earlier
    one's error, so each node's own error is measured on the baseline's inputs to it.
    """
    skeletons = [side.program.source.file.skeleton for side in (baseline, candidate)]
    steps, other_steps = (exposing.inner_tensors(each.model) for each in skeletons if each)
    our_names, their_names = (exposing.plain_names(list(each)) for each in (steps, other_steps))
    same_name = {our_names[n]: their_names[n] for n in our_names if n in their_names}
    total, own = defaultdict[str, ErrorSum](ErrorSum), defaultdict[str, ErrorSum](ErrorSum)
    pairs: dict[str, str] = {}
    with ExitStack() as stack:
        read = {*our_names.values()}, {*their_names.values()}
        ours = _Exposed(baseline, stack, [name for name in steps if name in read[0]])
        theirs = _Exposed(candidate, stack, [name for name in other_steps if name in read[1]])
        isolated = None
        for our_feeds, their_feeds in _chosen_inputs([baseline, candidate], found):
            expected, actual = ours.run(our_feeds), theirs.run(their_feeds)
            if isolated is None:
                pairs = pair_tensors(expected, actual, same_name)
                if not pairs:
                    break
                types = {name: dtype_of(actual[name]).number for name in pairs.values()}
                dtypes = {name: actual[name].dtype for name in pairs.values()}
                isolated = _Exposed(candidate, stack, list(pairs.values()), types)
            if not all(a in expected and b in actual for a, b in pairs.items()):
                continue  # a tensor is empty for this set
            given = (
                Feed(b, (from_array(expected[a].astype(dtypes[b])),)) for a, b in pairs.items()
            )
            alone = isolated.run((*their_feeds, *given))
            for name, other in pairs.items():
                total[name].add(expected[name], actual[other])
                own[name].add(expected[name], alone.get(other, actual[other]))

    def described(tensor: str) -> LayerError:
        step = exposing.main_step(tensor, steps, set(pairs))
        return LayerError(
            node=printable(step.node),
            operator=printable(step.operator),
            tensor=printable(tensor),
            loss=own[tensor].value,
            total=total[tensor].value,
        )

    tolerance = baseline.case.workload.rtol
    worst = sorted((name for name in pairs if own[name].value), key=lambda name: -own[name].value)
    by_node: dict[str, LayerError] = {}
    for each in map(described, worst[: 2 * _MOST_LAYERS]):
        by_node.setdefault(each.node, each)
    return replace(
        found,
        layers=tuple(by_node.values())[:_MOST_LAYERS],
        paired_tensors=len(pairs),
        first_different=next((described(n) for n in pairs if total[n].value > tolerance), None),
        first_non_finite=next((described(n) for n in pairs if total[n].has_non_finite), None),
    )
