"""Collects the logits of language models that are all fed the same tokens."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ...core.samples import AllData, DataSet, SampleFacts
from ...core.tensors import Array, Feed, Port, Value, from_array, to_array
from ...inputs.passages import tokens_of
from ...quality.arrays import Outputs
from ...quality.subject import Measure, Subject
from ...results.records import Agreement
from ...workers.protocol import Fields
from ...workloads.generation.build import Passages
from ...workloads.program import GenerationPlan, Program
from ..side import Side
from .calls import Calls, outputs_of

_TRIAL_TOKENS = 48
# Feeding token by token counts as worse if its loss is over this many times the loss in one call.
_STEPPED_LOSS_RATIO = 3


def plan_of(program: Program) -> GenerationPlan:
    assert program.generation is not None
    return program.generation


class _Generations(Calls):
    def __init__(self, is_on_data: bool, next_token_input: str | None = None) -> None:
        # The last axis must have a fixed size, but its value does not matter.
        logits = Port("logits", "tensor", "float32", ("batch", "tokens", 0))
        self._subject = Subject(
            outputs=[logits], next_token_input=next_token_input, is_on_data=is_on_data
        )
        self._passages: dict[Side, Passages] = {}

    def subject(self, part: Hashable) -> Subject:
        return self._subject

    def measure(self, asked: Measure) -> Measure:
        return asked or "kl"

    def passages(self, side: Side) -> Passages:
        if side not in self._passages:
            request = plan_of(side.program).request
            self._passages[side] = Passages(side.case, side.resolver.source, request)
        return self._passages[side]

    @staticmethod
    def run(side: Side, fields: Fields, data: DataSet) -> tuple[Array, Outputs]:
        """Returns the token that the side itself chose at each step, and its logits."""
        side.bind({"generation": fields | {"returns_logits": True}})
        tokens, *steps = (to_array(v.tensor) for v in outputs_of(side, 0, data) if v.tensor)
        # Exporters pad the same vocabulary to different widths.
        vocabulary = plan_of(side.program).language[0]
        logits = np.concatenate([step[: data.batch, :, :vocabulary] for step in steps], axis=1)
        return tokens, {"logits": Value("tensor", from_array(logits))}


class TimedRequest(_Generations):
    """The generation that is timed, in which every side is fed the baseline's answer."""

    total = 1

    def __init__(self, baseline: Program, is_on_data: bool) -> None:
        super().__init__(is_on_data)
        self._batch = plan_of(baseline).request.batch

    def sets(self) -> Iterator[DataSet]:
        samples = [SampleFacts(f"sequence {row + 1}") for row in range(self._batch)]
        yield DataSet("", (), batch=self._batch, samples=samples)

    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        return [self.run(side, plan_of(side.program).bind_fields(), data)[1] for data in chunk]


class RunningText(_Generations):
    """Feeds each passage of a text in one call, or else token by token.

    It goes token by token if `is_stepped` is set, or if a model returns only its last token's
    logits.
    """

    def __init__(self, data: AllData, is_stepped: bool) -> None:
        super().__init__(is_on_data=True, next_token_input="input_ids")
        self._data, self.total, self._is_stepped = data, data.total, is_stepped
        self._last_only: set[Side] = set()

    def sets(self) -> Iterator[DataSet]:
        return self._data.sets()

    def is_stepped(self, data: DataSet) -> bool:
        return self._is_stepped

    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        return [self._answer(side, data) for data in chunk]

    def _answer(self, side: Side, data: DataSet) -> Outputs:
        ids, passages = tokens_of(data.feeds), self.passages(side)
        if not (self.is_stepped(data) or side in self._last_only):
            _, outputs = self.run(side, passages.in_one_call(ids), data)
            if (logits := outputs["logits"].tensor) and logits.shape[1] == ids.shape[1]:
                return outputs
            self._last_only.add(side)
        return self.run(side, passages.token_by_token(ids), data)[1]


class CacheLossCheck(RunningText):
    """Feeds the start of the text both in one call and token by token.

    A single call never reads the cache, so it cannot show a loss that the cache causes.
    """

    def __init__(self, data: AllData) -> None:
        first = data.read(0)
        start = Feed("input_ids", (from_array(tokens_of(first.feeds)[:, :_TRIAL_TOKENS]),))
        names = "in one call", "token by token"
        super().__init__(AllData(2, lambda n: first._replace(name=names[n], feeds=(start,))), False)
        self.needs_steps = False  # True if some side's loss is much higher token by token

    def is_stepped(self, data: DataSet) -> bool:
        return data.name == "token by token"

    def part_of(self, data: DataSet) -> Hashable:
        return self.is_stepped(data)

    def conclude(self, candidate: Side, parts: dict[Hashable, Agreement]) -> Agreement:
        whole, steps = parts[False], parts[True]
        if whole.loss and steps.loss and not steps.agrees:
            loses_more = steps.loss.value > _STEPPED_LOSS_RATIO * whole.loss.value
            self.needs_steps |= whole.agrees or loses_more
        return steps


class Prompts(_Generations):
    """Each line goes to the encoder, and every decoder is fed the baseline's answer to it."""

    def __init__(self, data: AllData) -> None:
        super().__init__(is_on_data=True)
        self._data, self.total = data, data.total
        self._answers: dict[str, Array] = {}

    def sets(self) -> Iterator[DataSet]:
        return self._data.sets()

    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        found = []
        for data in chunk:
            fields = self.passages(side).answer_to(data.feeds[0], self._answers.get(data.name))
            tokens, outputs = self.run(side, fields, data)
            self._answers.setdefault(data.name, tokens)
            found.append(outputs)
        return found
