"""What all studies share: a group is resumed or else measured, and handed to the sink."""

import operator
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..analysis.merging import part_of
from ..core.case import Case
from ..core.errors import BenchmarkError, TargetLost, UsageError
from ..measure.events import Finished, Sink, Started, Transferred, ignore
from ..measure.gpu_meter import GpuMeter
from ..measure.group import Group
from ..measure.meters import Meter
from ..measure.preparing import give_program
from ..measure.resolve import Resolver
from ..measure.rounds import measure_series
from ..measure.stopping import StoppingRule, UntilPrecise
from ..measure.summary import results_of
from ..records import Notice, Part, Report, Result, is_whole
from ..targets.target import Target

Groups = Sequence[Sequence[Case]]
_LONGEST_SERIES = 4  # its groups all finish together, so a kill would lose them all


class Method:
    """How a group is prepared, stopped and judged. This one gives each case its own inputs."""

    salt: object = None  # whatever else could change its conclusion, so that --resume notices
    watches_gpu = True  # that takes further untimed runs
    shares_processes = False  # between neighbouring groups that differ only in their shapes

    def __init__(self, meter: Callable[[], Meter] = Meter) -> None:
        self.meter = meter  # makes one for each side

    def prepare(self, group: Group) -> None:
        for side in group.sides:
            with side.guarded():
                program = side.own_program() if side.is_alone else group.resolver.program(side.case)
                give_program(side, program)

    def before_timing(self, group: Group, sink: Sink) -> None:
        """Does any untimed work on the sides, once they all have their programs."""

    def stopping_rule(self) -> StoppingRule:
        return UntilPrecise()

    def conclude(self, group: Group) -> Part:
        """It is also called for a group that was cut short."""
        return Part(results=tuple(results_of(group).values()))

    def follow_up(self, study: "Study", cases: Sequence[Case], part: Part) -> Part | None:
        """Returns what further measuring adds to a finished group, which is saved by then."""
        return None

    def resumed(self, part: Part) -> Part | None:
        """Takes an earlier command's rows, or returns None to measure them again."""
        return part if all(map(is_whole, part.results)) else None

    def refuses_first(self, groups: Groups) -> bool:
        """True where a flag that does not fit the first group cannot fit any other."""
        return len({case.workload.model for group in groups for case in group}) == 1


class Study:
    def __init__(self, target: Target, sink: Sink = ignore, earlier: Report | None = None) -> None:
        """What `earlier` holds is not measured again."""
        self.target, self.sink, self.earlier = target, sink, earlier
        self.resolver = Resolver(target)
        self._earlier_rows = {row.id: row for row in earlier.results} if earlier else {}
        self._has_measured = False
        if sink is not ignore:
            target.on_transfer = lambda *progress: sink(Transferred(*progress))

    def sweep(self, cases: Sequence[Case], method: Method | None = None) -> None:
        self.run_groups([[case] for case in cases], method or Method())

    def run_alone(self, case: Case, method: Method | None = None, refuses: bool = False) -> Result:
        method = method or Method()
        return self.run(self.group([case], method), method, refuses).results[0]

    def run_groups(self, groups: Groups, method: Method) -> None:
        """A case that fails is a row, and the rest go on."""
        self.resolver.check([case for group in groups for case in group])
        done = 0
        for series in _in_series(groups) if method.shares_processes else [[g] for g in groups]:
            self.sink(Started(series[0], done, len(groups)))
            for name in self.resolver.keep_only([case for cases in series for case in cases]):
                message = f"{name} was replaced during the command; each row has the hash it timed"
                self.sink(Finished(Part(warnings=(Notice("model_replaced", message),))))
            refuses = done == 0 and method.refuses_first(groups)
            self.run_series([self.group(cases, method) for cases in series], method, refuses)
            done += len(series)
        self.resolver.keep_only([])

    def group(self, cases: Sequence[Case], method: Method) -> Group:
        group = Group(cases, self.resolver, method.salt)
        for side in group.sides:
            side.meters += [method.meter(), GpuMeter()] if method.watches_gpu else [method.meter()]
        return group

    def find(self, ids: Sequence[str], method: Method) -> Part | None:
        """Returns a group as an earlier command left it, if that finished it."""
        if self.earlier is None or not all(each in self._earlier_rows for each in ids):
            return None
        return method.resumed(part_of(self.earlier, (self._earlier_rows[each] for each in ids)))

    def run(self, group: Group, method: Method, refuses: bool = False) -> Part:
        return self.run_series([group], method, refuses)[0]

    def run_series(self, groups: Sequence[Group], method: Method, refuses: bool) -> list[Part]:
        """Hands the groups to the sink at once, even where they were cut short."""
        parts: dict[Group, Part] = {}
        for group in groups if self.earlier else ():
            if part := self.find(group.ids, method):
                parts[group] = part
                self.sink(Finished(part, is_resumed=True))
        if waiting := [group for group in groups if group not in parts]:
            self._measure_or_salvage(waiting, method, refuses)
        for group in waiting:
            parts[group] = method.conclude(group)
            self.sink(Finished(parts[group]))
            group.sides[0].remember_speed()
        for group in groups:
            if more := method.follow_up(self, group.cases, parts[group]):
                self.sink(Finished(more))
                parts[group] = replace(parts[group], comparisons=more.comparisons)
        return [parts[group] for group in groups]

    def _measure_or_salvage(self, groups: Sequence[Group], method: Method, refuses: bool) -> None:
        if self._has_measured:
            time.sleep(groups[0].cases[0].plan.cooldown or 0)
        self._has_measured = True
        try:
            self._measure(groups, method, refuses)
        except (KeyboardInterrupt, TargetLost) as stop:
            for group in groups:
                if isinstance(stop, TargetLost):
                    for side in group.running:
                        side.error = stop if side.tally.samples.count else None
                group.stop("interrupted")
                self.sink(Finished(replace(method.conclude(group), tuning=None)))
            raise

    def measure(self, group: Group, method: Method, refuses: bool = False) -> None:
        """With `refuses`, a wrong request ends the command instead of failing a row."""
        self._measure([group], method, refuses)

    def _measure(self, groups: Sequence[Group], method: Method, refuses: bool) -> None:
        try:
            for group in groups:
                method.prepare(group)
                for side in group.sides:
                    if refuses and isinstance(side.error, UsageError):
                        raise named(side.case, side.error)
                _ = group.ids  # they must be of the files as they were just read
                method.before_timing(group, self.sink)
            measure_series({group: method.stopping_rule() for group in groups}, self.sink)
        finally:
            for group in groups:
                for side in group.sides:
                    side.close()


def _in_series(groups: Groups) -> list[list[Sequence[Case]]]:
    """Shapes only grow within a series, so that a process's peak memory is that of the latest."""

    def sizes(cases: Sequence[Case]) -> list[int]:
        return [cases[0].workload.batch or 1, *cases[0].workload.dims.values()]

    def sessions(cases: Sequence[Case]) -> list[object]:
        return [(case.workload.model, case.settings) for case in cases]

    found: list[list[Sequence[Case]]] = []
    for cases in groups:
        last = found[-1][-1] if found and len(found[-1]) < _LONGEST_SERIES else None
        is_alike = last is not None and sessions(last) == sessions(cases)
        if last and is_alike and all(map(operator.le, sizes(last), sizes(cases))):
            found[-1].append(cases)
        else:
            found.append([cases])
    return found


def named(case: Case, error: BenchmarkError) -> BenchmarkError:
    kind = UsageError if isinstance(error, UsageError) else BenchmarkError
    return kind(f"{case.workload.model}: {error}")
