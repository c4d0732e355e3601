"""A program: what one sample times, with inputs that a worker is known to accept."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ..core.case import Case, Settings, Workload
from ..core.samples import AllData
from ..core.tensors import InputSet, Port, Value
from ..models.source import Source
from ..results.records import DecoderCall, Notice
from ..workers.protocol import Fields, call_fields, feed_fields, pairs

if TYPE_CHECKING:
    from ..recording.reading import Recording
    from .generation.request import Request


class GenerationPlan(NamedTuple):
    """What a generation needs beside its models."""

    fields: Fields  # the fields of the `bind` request, without the tokens
    request: "Request"
    cache: str
    language: tuple[int, bool]  # the vocabulary's size, and whether there is an encoder
    calls: tuple[int, ...]  # how often one generation calls each model
    weight_bytes: int
    final_caches: InputSet
    token_bytes: int  # the bytes that each token adds to the caches
    context: int | None  # the context length that the prompt must fit in
    answer: Sequence[Sequence[int]] = ()  # tokens that are fed in place of the model's choices
    own_answer: Sequence[Sequence[int]] = ()  # the tokens that the model chooses by itself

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
    adapters: tuple[int, ...]  # indices into ReplayPlan.adapters


class ReplayPlan(NamedTuple):
    """What a replay needs beside its models."""

    recording: "Recording"
    names: tuple[str, ...]  # of the models
    calls: tuple[ReplayedCall, ...]
    order: tuple[int, ...]  # indices into `calls`
    pauses_ns: tuple[int, ...]  # the pause before each entry of `order`
    adapters: tuple[InputSet, ...]  # further inputs, which many calls share
    captured: tuple[int, ...] = ()  # the models whose sessions capture a graph

    def all_feeds(self, call: ReplayedCall) -> InputSet:
        return (*call.feeds, *(feed for index in call.adapters for feed in self.adapters[index]))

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
    """One call of one model, unless it has a `generation` or a `replay`."""

    sources: tuple[Source, ...]  # each gets a session
    sets: tuple[InputSet, ...]  # runs cycle through these; for a generation, they show the prompt
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    dims: tuple[dict[str, int], ...]  # `dims`, `batches` and `data` have one entry for each set
    batches: tuple[int | None, ...]
    data: tuple[tuple[str, Mapping[str, Value]], ...] = ()  # a set's name and expected outputs
    feedback: tuple[tuple[str, str], ...] = ()  # an output, and the input that it feeds next
    spare_sets: tuple[InputSet, ...] = ()  # bound after `sets`; only probed, never timed
    unused_outputs: tuple[str, ...] = ()  # the application ignores these, so they may be empty
    decoder_call: DecoderCall | None = None
    generation: GenerationPlan | None = None
    replay: ReplayPlan | None = None
    notices: tuple[Notice, ...] = ()  # about its inputs
    order: tuple[int, ...] = ()  # the order in which runs take the sets; empty for their own order
    all_data: AllData | None = None  # all the user's data, from which the timed sets are drawn
    adapt: Callable[[InputSet], InputSet] | None = None  # fits a set of `all_data` to this model
    donors_first_set: InputSet = ()  # before `adapt`, where that may have transposed its values
    untimed_expected: AllData | None = None  # sets with expected outputs, if not all are timed
    # An application's default session uses the runtime's default thread pool, even under taskset.
    keeps_default_threads: bool = False

    @property
    def source(self) -> Source:
        return self.sources[0]

    @property
    def timing_order(self) -> Sequence[int]:
        return self.order or range(len(self.sets))

    def worker_positions(self) -> dict[int, int]:
        """Maps each set's index to its position in the worker, which holds them in timing order."""
        return {index: position for position, index in enumerate(self.timing_order)}

    def first_of_each_shape(self) -> list[int]:
        """Returns the index of the first set with each distinct combination of shapes."""
        indices: dict[object, int] = {}
        for index, feeds in enumerate(self.sets):
            shapes = tuple((f.name, *(tensor.shape for tensor in f.tensors)) for f in feeds)
            indices.setdefault(shapes, index)
        return list(indices.values())

    def with_sets(self, indices: Sequence[int]) -> "Program":
        """Returns the program on these of its sets, in this order, with no expected outputs."""
        return self._replace(
            sets=tuple(self.sets[n] for n in indices),
            dims=tuple(self.dims[n] for n in indices),
            batches=tuple(self.batches[n] for n in indices),
            data=tuple((self.data[n][0], {}) for n in indices) if self.data else (),
            order=(),
            untimed_expected=None,
        )

    def case_of(self, source: Source, case: Case) -> Case:
        """Returns the case for one of the program's models.

        In a replay, each model keeps its recorded value of any setting in which the recording's
        models differ, unless a flag sets it.
        """
        if self.replay is None:
            return case
        recorded = self.replay.recording.models[self.sources.index(source)].settings
        kept = {
            name: getattr(recorded, name)
            for name in case.workload.own_settings
            if getattr(case.settings, name) == getattr(Settings(), name)
        }
        settings = replace(case.settings, **kept)
        # Entries that might be secrets are not stored in the case, so they come from the recording.
        settings = replace(settings, config=recorded.config | settings.config)
        if settings.provider == recorded.provider:
            options = recorded.provider_options | settings.provider_options
            settings = replace(settings, provider_options=options)
        return Case(Workload(model=source.file.name), settings, case.plan)

    def captures(self, source: Source) -> bool:
        """Returns whether this model's session captures a graph when graph capture is on."""
        return self.replay is None or self.sources.index(source) in self.replay.captured

    def bind_fields(self) -> Fields:
        if self.generation:
            return {"generation": self.generation.bind_fields()}
        if self.replay:
            return {"replay": self.replay.bind_fields()}
        sets = (*(self.sets[index] for index in self.timing_order), *self.spare_sets)
        fields = {"feedback": pairs(dict(self.feedback)), "spare": len(self.spare_sets)}
        return call_fields(sets) | fields
