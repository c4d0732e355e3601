"""A program: the steps that one sample times, with inputs that a worker is known to accept."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ..core.case import Case, Settings, Workload
from ..core.samples import AllData
from ..core.tensors import InputSet, Port, Value
from ..models.source import Source
from ..records import DecoderCall, Notice
from ..workers.protocol import Fields, feed_fields, pairs, step_fields

if TYPE_CHECKING:
    from ..recording.reading import Recording
    from .generation.request import Request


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
    feedback: tuple[tuple[str, str], ...] = ()  # an output, and its input in the next run
    spare_sets: tuple[InputSet, ...] = ()  # they follow the sets, and are only ever probed


class GenerationPlan(NamedTuple):
    """Takes the place of the steps, which then only list the models and show the prompt."""

    fields: Fields  # of the `bind` request, less the tokens
    request: "Request"
    cache: str
    language: tuple[int, bool]  # the vocabulary's size, and whether there is an encoder
    calls: tuple[int, ...]  # of each model
    weight_bytes: int
    final_caches: InputSet
    token_bytes: int  # that each token adds to the caches
    context: int | None  # that the prompt must fit
    answer: Sequence[Sequence[int]] = ()  # it is fed in place of the model's own choices
    own_answer: Sequence[Sequence[int]] = ()  # what the model says without that

    def bind_fields(self) -> Fields:
        answers = self.answer or [()] * self.request.batch
        rows = zip(self.request.ids.tolist(), answers, strict=True)
        return self.fields | {"sequence": [{"ids": (*ids, *answer)} for ids, answer in rows]}


class ReplayedCall(NamedTuple):
    model: int
    feeds: InputSet
    outputs: tuple[str, ...]
    recorded: Mapping[str, Value]  # the outputs that the application got
    run_config: Mapping[str, str]
    adapters: tuple[int, ...]  # places in the plan's


class ReplayPlan(NamedTuple):
    """Takes the place of the steps, which then only list the models."""

    recording: "Recording"
    names: tuple[str, ...]  # of the models
    calls: tuple[ReplayedCall, ...]
    order: tuple[int, ...]  # places in `calls`
    pauses_ns: tuple[int, ...]  # before each of those
    adapters: tuple[InputSet, ...]  # further inputs, which many calls share
    captured: tuple[int, ...] = ()  # the models whose sessions capture a graph

    def all_feeds(self, call: ReplayedCall) -> InputSet:
        return (*call.feeds, *(feed for place in call.adapters for feed in self.adapters[place]))

    def bind_fields(self) -> Fields:
        calls = [
            {
                "session": call.model,
                "feed": [feed_fields(feed) for feed in call.feeds if feed.tensors],
                "output": list(call.outputs),
                "run_config": pairs(call.run_config),
                "adapters": call.adapters,
            }
            for call in self.calls
        ]
        return {
            "call": calls,
            "order": self.order,
            "pauses": self.pauses_ns,
            "adapter": [{"feed": list(map(feed_fields, feeds))} for feeds in self.adapters],
            "captured": self.captured,
        }


class Program(NamedTuple):
    steps: tuple[Step, ...]
    inputs: tuple[Port, ...]  # of the first step
    outputs: tuple[Port, ...]  # of the last step
    dims: tuple[dict[str, int], ...]  # like the next two, one for each set
    batches: tuple[int | None, ...]
    data: tuple[tuple[str, Mapping[str, Value]], ...] = ()  # a set's name and expected outputs
    unused_outputs: tuple[str, ...] = ()  # the application ignores these, so they may be empty
    decoder_call: DecoderCall | None = None
    generation: GenerationPlan | None = None
    replay: ReplayPlan | None = None
    notices: tuple[Notice, ...] = ()  # about its inputs
    order: tuple[int, ...] = ()  # in which runs take the sets, where that is not their own
    all_data: AllData | None = None  # the timed sets are drawn from it
    adapt: Callable[[InputSet], InputSet] | None = None  # fits a set of that to this model
    untimed_expected: AllData | None = None  # sets with expected outputs, if not all are timed
    # An application's default session has the runtime's own pool, even under taskset.
    keeps_default_threads: bool = False

    @property
    def source(self) -> Source:
        return self.steps[0].source

    @property
    def sets(self) -> tuple[InputSet, ...]:
        return self.steps[0].sets

    @property
    def timing_order(self) -> Sequence[int]:
        return self.order or range(len(self.sets))

    def bound_places(self) -> dict[int, int]:
        """For each set, the number by which a worker knows it."""
        return {index: place for place, index in enumerate(self.timing_order)}

    def first_of_each_shape(self) -> list[int]:
        """The places of the sets whose shapes no earlier set has."""
        places: dict[object, int] = {}
        for place, feeds in enumerate(self.sets):
            shapes = tuple((f.name, *(tensor.shape for tensor in f.tensors)) for f in feeds)
            places.setdefault(shapes, place)
        return list(places.values())

    def case_of(self, source: Source, case: Case) -> Case:
        """A recorded model keeps each setting in which the models differ, unless a flag sets it."""
        if self.replay is None:
            return case
        recorded = self.replay.recording.models[self.sources.index(source)].settings
        kept = {
            name: getattr(recorded, name)
            for name in case.workload.own_settings
            if getattr(case.settings, name) == getattr(Settings(), name)
        }
        settings = replace(case.settings, **kept)
        # The case itself lacks the entries that might be secrets.
        settings = replace(settings, config=recorded.config | settings.config)
        if settings.provider == recorded.provider:
            options = recorded.provider_options | settings.provider_options
            settings = replace(settings, provider_options=options)
        return Case(Workload(model=source.file.name), settings, case.plan)

    def captures(self, source: Source) -> bool:
        """Whether this model's session takes part, where the side captures graphs."""
        return self.replay is None or self.sources.index(source) in self.replay.captured

    @property
    def sources(self) -> list[Source]:
        """Each gets one session, however many steps call it."""
        return list(dict.fromkeys(step.source for step in self.steps))

    def step_fields(self) -> list[Fields]:
        return [
            step_fields(
                (
                    *(step.sets[index] for index in self.order or range(len(step.sets))),
                    *step.spare_sets,
                ),
                self.sources.index(step.source),
                step.repeat,
                step.phase,
                step.links,
            )
            | {"feedback": pairs(dict(step.feedback)), "spare": len(step.spare_sets)}
            for step in self.steps
        ]

    def bind_fields(self) -> Fields:
        if self.generation:
            return {"generation": self.generation.bind_fields()}
        if self.replay:
            return {"replay": self.replay.bind_fields()}
        return {"step": self.step_fields()}
