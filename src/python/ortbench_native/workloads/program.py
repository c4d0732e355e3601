"""A program: the steps that one sample times, with inputs that a worker is known to accept."""

from collections.abc import Mapping
from typing import NamedTuple

from ..core.tensors import InputSet, Port, Value
from ..models.source import Source
from ..workers.protocol import Fields, step_fields


class Link(NamedTuple):
    """Feeds the latest output of a step, which may be the same step, to an input."""

    step: int
    output: str
    input: str


class Step(NamedTuple):
    source: Source
    sets: tuple[InputSet, ...]  # runs cycle through them; a linked input starts with its own value
    repeat: int = 1
    phase: str = ""  # a block's `parts` has this step's share of each sample under this name
    links: tuple[Link, ...] = ()


class Program(NamedTuple):
    steps: tuple[Step, ...]
    inputs: tuple[Port, ...]  # of the first step
    outputs: tuple[Port, ...]  # of the last step
    dims: tuple[dict[str, int], ...]  # like the next two, one for each set
    batches: tuple[int | None, ...]
    data: tuple[tuple[str, Mapping[str, Value]], ...] = ()  # a set's name and expected outputs

    @property
    def source(self) -> Source:
        return self.steps[0].source

    @property
    def sets(self) -> tuple[InputSet, ...]:
        return self.steps[0].sets

    @property
    def sources(self) -> list[Source]:
        """Each gets one session, however many steps call it."""
        return list(dict.fromkeys(step.source for step in self.steps))

    def step_fields(self) -> list[Fields]:
        return [
            step_fields(
                step.sets, self.sources.index(step.source), step.repeat, step.phase, step.links
            )
            for step in self.steps
        ]
