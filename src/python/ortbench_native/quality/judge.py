"""Compares one side's answers with the baseline's, call by call."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..core.conversions import transposition
from ..core.errors import UsageError
from ..core.samples import DataSet, SampleFacts
from ..core.tensors import Array, Value, from_array, to_array
from ..core.text import printable
from ..results.records import Agreement, Loss, OutputAgreement
from .arrays import Outputs, array_of, comparable, form_of, structural_problem
from .box_layouts import find_layout
from .boxes import Boxes
from .kinds import Kind, kind_of
from .output import OutputTally
from .padding import Splitter
from .pairing import other_shape, overall, partners
from .scoring import ScoreFall
from .subject import Measure, Scorer, Subject

# An output's kind is detected from its first samples. Calls are buffered until either of these
# limits is reached.
_FIRST_SAMPLES, _FIRST_BYTES = 32, 32_000_000


class _Call(NamedTuple):
    data: DataSet
    baseline: Outputs
    candidate: Outputs
    again: Outputs | None


@contextmanager
def _without_float_warnings() -> Iterator[None]:
    """Silences NumPy's warnings, since NaN and overflow are expected here and are reported."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


class Judge:
    def __init__(
        self,
        subject: Subject,
        rtol: float,
        atol: float,
        measure: Measure = None,
        is_converted: bool = False,
    ) -> None:
        """If the candidate `is_converted` to another format, its channel axes may have moved."""
        self._is_converted = is_converted
        self._transposed: dict[str, str] = {}  # says how, for each such output of the baseline
        self._subject, self._tolerances, self._measure = subject, (rtol, atol), measure
        self._buffered: list[_Call] | None = []
        self._partners: dict[str, str] = {}
        self._added: tuple[str, ...] = ()
        self._tallies: dict[str, OutputTally] = {}
        # The baseline compared with its own second session.
        self._repeat_tallies: dict[str, OutputTally] = {}
        self._counted_outputs: set[str] = set()
        self._problems: dict[str, str] = {}
        self._boxes: Boxes | None = None
        self._scores = ScoreFall(measure) if isinstance(measure, Scorer) else None

    def add(
        self, data: DataSet, baseline: Outputs, candidate: Outputs, again: Outputs | None = None
    ) -> None:
        """Adds one call's outputs.

        `again` holds the outputs of a second session of the baseline, which reveal any random
        outputs.
        """
        call = _Call(data, baseline, candidate, again)
        with _without_float_warnings():
            if self._buffered is None:
                self._add(call)
                return
            self._buffered.append(call)
            samples = sum(len(each.data.samples) for each in self._buffered)
            size = sum(v.byte_size for each in self._buffered for v in each.baseline.values())
            if samples >= _FIRST_SAMPLES or size >= _FIRST_BYTES:
                self._start_tallies()

    def _start_tallies(self) -> None:
        calls, self._buffered = self._buffered or [], None
        sides = calls[0].baseline, calls[0].candidate
        self._partners = partners(*({n: form_of(v) for n, v in side.items()} for side in sides))
        self._added = tuple(printable(n) for n in sides[1] if n not in self._partners.values())
        kinds = {name: self._kind_of(name, calls) for name in sides[0]}
        self._boxes = self._find_boxes(calls)
        if self._boxes:
            kinds |= dict.fromkeys(self._boxes.layout.names, Kind("boxes"))
        measures = self._measures(kinds)
        self._counted_outputs = set(measures)
        for name, kind in kinds.items():
            measure = measures.get(name, "boxes")
            loss = None if measure == "boxes" else kind.new_loss(measure)
            self._tallies[name] = OutputTally(kind, loss, *self._tolerances)
            self._repeat_tallies[name] = OutputTally(Kind("error"), None, *self._tolerances)
            if name not in self._partners:
                self._problems[name] = "is missing"
        for call in calls:
            self._add(call)

    def _kind_of(self, name: str, calls: Sequence[_Call]) -> Kind:
        seen = []
        for call in calls:
            value, _ = comparable(call.baseline[name], call.baseline[name])
            splitter = Splitter(call.data, self._subject)
            seen += [array for _, array in _split_samples(name, value, splitter, call.data)]
        return kind_of(name, seen, self._subject)

    def _find_boxes(self, calls: Sequence[_Call]) -> Boxes | None:
        if self._measure not in (None, "boxes") and not self._scores:
            return None
        seen = [(_tensors(call.baseline), call.data.batch) for call in calls]
        if (layout := find_layout(seen, self._subject, self._measure == "boxes")) is None:
            return None
        tables = (layout.table(sample) for each in seen for sample in layout.samples(*each))
        return Boxes(layout, [t for t in tables if t is not None and len(t)], *self._tolerances)

    def _measures(self, kinds: dict[str, Kind]) -> dict[str, str]:
        """Returns the name of the loss for each output that counts towards the side's loss."""
        if self._scores:
            return {}
        own = {n: kind.name for n, kind in kinds.items() if n not in self._subject.uncounted}
        own = own or {name: kind.name for name, kind in kinds.items()}
        if not isinstance(asked := self._measure, str):
            return own
        float_outputs = [name for name, kind in own.items() if kind != "equal"]
        compatible_kinds = ("top1", "kl") if asked in ("top1", "kl") else (asked,)
        matching = [name for name, kind in own.items() if kind in compatible_kinds]
        if asked in ("cosine", "error"):
            matching = float_outputs
        elif asked != "boxes":
            matching = matching or (list(own) if asked == "equal" else float_outputs)
        if not matching:
            what = "detections in a known layout" if asked == "boxes" else "floats"
            raise UsageError(
                f"--loss {asked} needs {what}, and no output has any; leave it out, or give a "
                "function of your own as FILE.py:FUNCTION"
            )
        return dict.fromkeys(matching, asked)

    def _in_baselines_layout(self, call: _Call) -> _Call:
        candidate = dict(call.candidate)
        for name, partner in self._partners.items():
            ours, theirs = call.baseline[name].tensor, candidate[partner].tensor
            if ours and theirs and (move := transposition(theirs.shape, ours.shape)):
                tensor = from_array(to_array(theirs).transpose(move.axes))
                candidate[partner] = replace(candidate[partner], tensor=tensor)
                self._transposed[name] = move.text
        return call._replace(candidate=candidate)

    def _add(self, call: _Call) -> None:
        if self._is_converted:
            call = self._in_baselines_layout(call)
        splitter = Splitter(call.data, self._subject)
        for name, value in call.baseline.items():
            if call.again is not None and self._repeat_tallies[name].status != "different":
                repeats = self._repeat_tallies[name]
                if self._compare(name, value, call.again[name], repeats, splitter, call.data):
                    repeats.status = "different"
            if name in self._problems:
                continue
            other, tally = call.candidate[self._partners[name]], self._tallies[name]
            if problem := self._compare(name, value, other, tally, splitter, call.data):
                if self._boxes and name in self._boxes.layout.names and other.tensor:
                    tally.status = "different"  # the candidate found a different number of boxes
                else:
                    self._problems[name] = problem
        if self._boxes:
            self._add_boxes(self._boxes, call)
        if self._scores:
            self._add_scores(self._scores, call, splitter)

    def _compare(
        self,
        name: str,
        one: Value,
        other: Value,
        tally: OutputTally,
        splitter: Splitter,
        data: DataSet,
    ) -> str | None:
        """Adds both values to the tally. Returns why they cannot be compared, or else None."""
        one, other = comparable(one, other)
        if problem := structural_problem(one, other):
            return problem
        for ours, theirs in zip(one.leaves(), other.leaves(), strict=True):
            assert ours.tensor and theirs.tensor
            if ours.tensor.shape != theirs.tensor.shape:
                return other_shape(ours.tensor.shape, theirs.tensor.shape)
        tokens = self._tokens(splitter, data)
        sides = (_split_samples(name, value, splitter, data) for value in (one, other))
        for (names, left), (_, right) in zip(*sides, strict=True):
            if left.shape != right.shape:
                return "holds numbers of another kind"
            tally.add(names, left, right, next(tokens, None))
        return None

    def _tokens(self, splitter: Splitter, data: DataSet) -> Iterator[Array]:
        for feed in data.feeds:
            if feed.name == self._subject.next_token_input:
                yield from (ids for _, ids in splitter.split(feed.name, to_array(feed.tensors[0])))

    def _renamed(self, candidate: Outputs) -> Outputs:
        """Returns the candidate's outputs, under both their own names and the baseline's."""
        return {**candidate, **{ours: candidate[theirs] for ours, theirs in self._partners.items()}}

    def _add_boxes(self, boxes: Boxes, call: _Call) -> None:
        if any(name in self._problems for name in boxes.layout.names):
            return
        sides = (_tensors(side) for side in (call.baseline, self._renamed(call.candidate)))
        ours, theirs = (boxes.layout.samples(side, call.data.batch) for side in sides)
        names = [sample.name for sample in call.data.samples] if len(ours) > 1 else [call.data.name]
        if len(ours) != len(theirs):
            boxes.problem, boxes.has_same_rows = "has its detections in another layout", False
            return
        for name, one, other in zip(names, ours, theirs, strict=False):
            boxes.add(name, one, other)

    def _add_scores(self, scores: ScoreFall, call: _Call, splitter: Splitter) -> None:
        samples = call.data.samples
        sides = []
        for outputs in (call.baseline, self._renamed(call.candidate)):
            by_sample: list[dict[str, Array]] = [{} for _ in samples]
            for name, array in _tensors(outputs).items():
                pieces = [piece for _, piece in splitter.split(name, array)]
                rows = [piece[at : at + 1] for piece in pieces for at in range(len(piece))]
                is_split = len(rows) == len(samples) and rows[0].ndim == array.ndim
                for place, own in enumerate(by_sample):
                    own[name] = rows[place] if is_split else array
            sides.append(by_sample)
        for each in zip(samples, *sides, strict=True):
            scores.add(*each)

    def result(self) -> Agreement:
        with _without_float_warnings():
            if self._buffered:
                self._start_tallies()
            summary = overall([self._result_of(name) for name in self._tallies], self._added)
            if self._scores:
                return replace(summary, loss=self._finished_loss(self._scores.result(), None))
        return summary

    def _result_of(self, name: str) -> OutputAgreement:
        found, boxes = self._tallies[name].result(printable(name)), self._boxes
        if boxes and name in boxes.layout.names:
            found = _with_boxes(found, boxes)
        if name in self._problems:
            found = OutputAgreement(
                name=found.name, status="incomparable", problem=self._problems[name]
            )
        elif self._repeat_tallies[name].status == "different":
            found = OutputAgreement(name=found.name, status="random")
        partner, counts = self._partners.get(name, name), name in self._counted_outputs
        return replace(
            found,
            paired_with=printable(partner) if partner != name else None,
            layout=self._transposed.get(name),
            counts=counts,
            loss=self._finished_loss(found.loss, found.name) if counts else None,
        )

    def _finished_loss(self, loss: Loss | None, output: str | None) -> Loss | None:
        if loss is None or self._subject.is_on_data:
            return loss and replace(loss, output=output)
        return replace(loss, output=output, is_on_data=False, interval=None, worst=())


def _with_boxes(found: OutputAgreement, boxes: Boxes) -> OutputAgreement:
    """Returns the output's agreement with the boxes loss added.

    Detections may come in any order, so element-wise figures are dropped if the outputs differ.
    """
    if boxes.problem:
        return OutputAgreement(name=found.name, status="incomparable", problem=boxes.problem)
    loss, is_reordered = boxes.result(), found.status == "different" and boxes.has_same_rows
    if found.status == "different":
        status = "close" if is_reordered else "different"
        found = OutputAgreement(name=found.name, status=status, samples=found.samples)
    problem = None if loss else "has no box that either side is sure of"
    return replace(found, loss=loss, problem=problem, is_reordered=is_reordered)


def _tensors(outputs: Outputs) -> dict[str, Array]:
    values = {name: comparable(value, value)[0] for name, value in outputs.items()}
    return {name: array_of(value.tensor) for name, value in values.items() if value.tensor}


def _split_samples(
    name: str, value: Value, splitter: Splitter, data: DataSet
) -> Iterator[tuple[Sequence[str], Array]]:
    """Yields an output's samples with their names. Each tensor in a sequence or map is a sample."""
    if value.tensor:
        yield from splitter.split(name, array_of(value.tensor))
    else:
        yield from (([data.name], array_of(v.tensor)[None]) for v in value.leaves() if v.tensor)


def agreement(
    baseline: Sequence[Outputs], candidate: Sequence[Outputs], rtol: float, atol: float
) -> Agreement:
    """Compares a few calls' outputs that are already in memory, with no facts about the model."""
    judge = Judge(Subject(is_on_data=False), rtol, atol)
    for one, other in zip(baseline, candidate, strict=True):
        judge.add(DataSet("", (), samples=[SampleFacts("")]), one, other)
    return judge.result()
