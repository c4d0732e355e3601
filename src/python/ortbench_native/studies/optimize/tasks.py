"""What `optimize` needs of a workload: how its models are timed, and how they are judged."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import asdict, replace

from ... import _core
from ...core.case import Case, Settings
from ...core.errors import BenchmarkError, UsageError, errors_about
from ...core.files import sha256_of
from ...core.samples import AllData, DataSet
from ...core.tensors import from_array
from ...inputs.passages import tokens_of
from ...measure.answers.calls import Calls
from ...measure.answers.generations import TimedRequest
from ...measure.answers.judging import judge_sides
from ...measure.answers.single_calls import SingleCalls
from ...measure.generation_meter import GenerationMeter
from ...measure.group import Group
from ...measure.meters import Meter
from ...measure.preparing import assign_program
from ...measure.scheduler import Scheduler
from ...measure.side import Side
from ...models.decoders import files
from ...models.decoders.ports import is_decoder
from ...models.discovery import open_model
from ...models.source import Source
from ...quality.arrays import Outputs
from ...quality.subject import Measure
from ...recording.entries import is_recording
from ...recording.reading import read_recording
from ...recording.settings import without_secrets
from ...results.records import Agreement
from ...workloads.generation.graphs import open_graphs
from ...workloads.generation.user_data import read_data
from ...workloads.program import Program
from ..generate import methods
from ..generate.cases import generation_groups
from ..options import Options, cases_of
from .splitting import Split

_MOST_TIMED_SETS = 12
_TIMED_PROMPT, _TIMED_TOKENS, _RANKING_TOKENS = 32, 12, 32
_MOST_REMEMBERED_BYTES = 200_000_000
_JUDGING_S = 0.001  # to read one set, and to compare its answers


class Task(ABC):
    meter: Callable[[], Meter] = Meter
    application: tuple[str, str] | None = None  # a recording, and this model's name in it

    def __init__(self, case: Case, scheduler: Scheduler, measure: Measure) -> None:
        self.case, self.measure = case, measure
        self._scheduler, self._resolver = scheduler, scheduler.resolver
        self.source = self._resolver.source(case.workload.model)

    @property
    @abstractmethod
    def data(self) -> AllData | None: ...

    @abstractmethod
    def assign_programs(self, group: Group) -> None: ...

    @abstractmethod
    def calls(self, sides: Sequence[Side], data: AllData | None) -> Calls: ...

    @abstractmethod
    def single_call(self) -> Program | None:
        """Returns the original's program of one call on the data, on which layers are ranked."""

    def set_seconds(self, run_s: float) -> float:
        """Estimates the time to answer one set of the data, from that of a timed run."""
        return run_s + _JUDGING_S

    def ranking_seconds(self, run_s: float) -> float:
        """Estimates the time to answer one of the sets on which layers are ranked."""
        return self.set_seconds(run_s)

    def for_ranking(self, data: AllData) -> AllData:
        return data

    def sets_for_builder(self, split: Split | None) -> AllData | None:
        """Returns the sets to calibrate on, or else one set from which to size the layers."""
        if split is None:
            return None
        return (
            split.calibration
            if split.calibration.total
            else split.search.part([0][: split.search.total])
        )

    def graphs(self, output: str) -> dict[str, Source]:
        """Returns the graphs that a recipe rewrites, by the name of their new file."""
        return {output: self.source}

    def companions(self) -> dict[str, Path]:
        """Returns the files that are needed beside the new model, by their names there."""
        return {}

    def case_for(self, name: str, path: Path) -> Case:
        """Returns the case of a candidate, which is shown under this name."""
        self._resolver.add(name, Source(open_model(str(path))._replace(name=name)))
        return replace(self.case, workload=replace(self.case.workload, model=name))

    def judge(
        self, cases: Sequence[Case], data: AllData | None
    ) -> list[Agreement | BenchmarkError]:
        """Compares the candidates' answers with the original's."""
        group = Group([self.case, *cases], self._resolver)
        self.assign_programs(group)
        baseline, *others = group.sides
        found = {}
        if working := [side for side in others if not side.error and not baseline.error]:
            calls = self.calls([baseline, *working], data)
            found = judge_sides(baseline, working, calls, self.measure, self._scheduler.sink)
        if baseline.error:
            raise baseline.error
        return [side.error or found[side] for side in others]


class _RememberingCalls(SingleCalls):
    """Keeps the original's answers while they are small, since every candidate needs them."""

    def __init__(self, baseline: Program, known: dict[int, Outputs]) -> None:
        super().__init__(baseline, has_limit=True)
        self._known = known

    def answers(self, side: Side, chunk: Sequence[DataSet]) -> list[Outputs]:
        if side.program.source is not self._baseline.source:
            return super().answers(side, chunk)
        keys = [hash(each.feeds) for each in chunk]
        if all(key in self._known for key in keys):
            return [self._known[key] for key in keys]
        found = super().answers(side, chunk)
        size = max(sum(value.byte_size for value in each.values()) for each in found)
        if size * (len(self._known) + len(found)) < _MOST_REMEMBERED_BYTES:
            self._known.update(zip(keys, found, strict=True))
        return found


class SingleModel(Task):
    def __init__(self, case: Case, scheduler: Scheduler, measure: Measure) -> None:
        super().__init__(case, scheduler, measure)
        whole = self._resolver.program(case)
        # Any run of sets in this order mixes small and large ones evenly.
        self._program = whole.with_sets(whole.timing_order[:_MOST_TIMED_SETS])
        self._original_answers: dict[int, Outputs] = {}

    @property
    def data(self) -> AllData | None:
        return self._program.all_data

    def assign_programs(self, group: Group) -> None:
        for side in group.sides:
            with side.guarded():
                source = self._resolver.source(side.case.workload.model)
                assign_program(side, self._program._replace(sources=(source,)))
        group.pin_together()

    def calls(self, sides: Sequence[Side], data: AllData | None) -> Calls:
        program = self._program._replace(all_data=data)
        if data is None or program.feedback or program.source.may_be_random:
            return SingleCalls(program, has_limit=True)
        return _RememberingCalls(program, self._original_answers)

    def single_call(self) -> Program:
        return self._program


class LanguageModel(Task):
    """It is timed by its decode step, and judged by the KL divergence on the user's text."""

    meter = GenerationMeter

    def __init__(self, case: Case, scheduler: Scheduler, measure: Measure) -> None:
        super().__init__(case, scheduler, measure)
        self._graphs = open_graphs(case.workload, self._resolver.source)
        self._data = read_data(case.workload, self._graphs).sets if case.workload.data else None
        self._first_name = ""

    @property
    def data(self) -> AllData | None:
        return self._data

    def assign_programs(self, group: Group) -> None:
        first = None
        for side in group.sides:
            with side.guarded():
                methods.assign_generation(side, methods.program_of(side, first))
                first = first or side.program
        group.asked_metrics = ("decode_step_ns",)
        group.pin_together()

    def calls(self, sides: Sequence[Side], data: AllData | None) -> Calls:
        if data is None:
            return TimedRequest(sides[0].program, is_on_data=False)
        return methods.calls_on(data, sides[0], sides[1:], self._scheduler.sink)

    def single_call(self) -> Program | None:
        if len(self._graphs.every) > 1:
            return None
        workload = replace(self.case.workload, generation=None)
        return self._resolver.program(replace(self.case, workload=workload))

    def set_seconds(self, run_s: float) -> float:
        return 5 * run_s  # a passage has many more tokens than a timed run, but takes them at once

    def ranking_seconds(self, run_s: float) -> float:
        return run_s / 4

    def for_ranking(self, data: AllData) -> AllData:
        """Shortens the passages, since each is run once for every layer."""

        def read(number: int) -> DataSet:
            whole = data.read(number)
            start = from_array(tokens_of(whole.feeds)[:, :_RANKING_TOKENS])
            return whole._replace(feeds=(replace(whole.feeds[0], tensors=(start,)),))

        return AllData(data.total, read)

    def sets_for_builder(self, split: Split | None) -> None:
        """Nothing is calibrated, and in a decode step each weight is used once."""

    def graphs(self, output: str) -> dict[str, Source]:
        if len(self._graphs.every) == 1:
            return {output: self.source}
        # An export's graphs find each other by their names, which differ only in a suffix.
        part = files.part_of(self.source.file.path.name)
        if part and (files.part_of(output) != part):
            raise UsageError(f"it is one of several graphs; start the name of --output with {part}")
        if self._graphs.first is self._graphs.later:
            return {output: self.source}
        self._first_name = "decoder_model" + output.removeprefix(part or "")
        return {output: self.source, self._first_name: self._graphs.first.source}

    def companions(self) -> dict[str, Path]:
        names = self.case.workload.companions.items()
        found = {role: files.local_file(name) for role, name in names if role not in files.GRAPHS}
        for graph in filter(None, (self._graphs.encoder, self._graphs.embedding)):
            file = graph.source.file
            part = files.part_of(file.path.name)
            found[f"{part}.onnx" if part else file.path.name] = file.path
            found |= {
                each.relative_to(file.path.parent).as_posix(): each for each in file.side_files
            }
        return found

    def case_for(self, name: str, path: Path) -> Case:
        case = super().case_for(name, path)
        assert case.workload.generation is not None
        companions = dict(case.workload.companions)
        if self._first_name:
            companions[files.FIRST_DECODER] = str(path.with_name(self._first_name))
        generation = replace(case.workload.generation, companions=companions)
        return replace(case, workload=replace(case.workload, generation=generation))


def task_for(model: str, options: Options, scheduler: Scheduler, measure: Measure) -> Task:
    if is_recording(Path(model)):
        if "data" in options:
            raise UsageError("a recording has its own inputs; leave out --data, or name one model")
        busiest = read_recording(Path(model)).busiest
        model, options = str(busiest.loadable_path()), options | {"data": model}
    if len(cases := cases_of(options, [model])) > 1:
        raise UsageError("optimize takes no lists; give each option one value")
    with errors_about(model):
        scheduler.resolver.check(cases)
        source = scheduler.resolver.source(model)
        if (skeleton := source.file.skeleton) is None:
            raise UsageError("only an .onnx file can be rewritten; give that")
        weights = set(_core.weight_names(skeleton.content))
        inputs = [port for port in skeleton.inputs() if port.name not in weights]
        if "data" in options and is_recording(Path(options["data"])):
            return _recorded_task(cases[0], options, scheduler, measure)
        if not is_decoder(inputs, skeleton.outputs(), {}):
            return SingleModel(cases[0], scheduler, measure)
        lists = {"prompt": (_TIMED_PROMPT,), "tokens": (_TIMED_TOKENS,), "depth": (), "cache": ()}
        ((case,),) = generation_groups([source.file.name], options, lists, None, scheduler.target)
        return LanguageModel(case, scheduler, measure)


def _recorded_task(case: Case, options: Options, scheduler: Scheduler, measure: Measure) -> Task:
    """Times the model with the settings that the application gave it, unless flags change them."""
    folder, file = options["data"], scheduler.resolver.source(case.workload.model).file
    recorded = read_recording(Path(folder)).models
    own_hash = sha256_of([file.path])
    same = [each for each in recorded if sha256_of([each.loadable_path()]) == own_hash]
    same = same or [each for each in recorded if each.path.name == file.path.name]
    if not same:
        return SingleModel(case, scheduler, measure)
    defaults = asdict(Settings())
    given = {
        name: value for name, value in asdict(case.settings).items() if value != defaults[name]
    }
    settings = replace(without_secrets(same[0].settings), **given)
    task = SingleModel(replace(case, settings=settings), scheduler, measure)
    task.application = folder, same[0].name
    return task
