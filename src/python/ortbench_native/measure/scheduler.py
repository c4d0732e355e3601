"""Resumes or measures each of a study's groups in turn, and sends the results to the sink."""

import operator
import time
from collections.abc import Sequence

from msgspec.structs import replace

from ..core.case import Case
from ..core.errors import BenchmarkError, TargetLost, UsageError
from ..results.events import Finished, Sink, Started, Transferred, ignore
from ..results.merging import part_of
from ..results.records import Part, Report, Result
from ..results.warnings import warning
from ..targets.target import Target
from .gpu_meter import GpuMeter
from .group import Group
from .memory_meter import MemoryMeter
from .method import Groups, Method
from .resolve import Resolver
from .rounds import measure_series

# The groups of a series all finish together, so killing the command would lose them all.
_MAX_SERIES_GROUPS = 4


class Scheduler:
    def __init__(self, target: Target, sink: Sink = ignore, earlier: Report | None = None) -> None:
        """Groups that `earlier` already holds are not measured again."""
        self.target, self.sink, self.earlier = target, sink, earlier
        self.resolver = Resolver(target)
        self._earlier_rows = {row.id: row for row in earlier.results} if earlier else {}
        self._has_measured = False
        if sink is not ignore:
            target.on_transfer = lambda *progress: sink(Transferred(*progress))

    def warn(self, code: str, **fields: object) -> None:
        """Reports a warning that does not belong to any single case."""
        self.sink(Finished(Part(warnings=(warning(code, **fields),))))

    def sweep(self, cases: Sequence[Case], method: Method | None = None) -> None:
        self.run_groups([[case] for case in cases], method or Method())

    def run_alone(
        self, case: Case, method: Method | None = None, fail_on_usage: bool = False
    ) -> Result:
        method = method or Method()
        return self.run(self.group([case], method), method, fail_on_usage).results[0]

    def run_groups(self, groups: Groups, method: Method) -> None:
        """Measures all the groups. A case that fails gets a failed row, and the rest continue."""
        self.resolver.check([case for group in groups for case in group])
        done = 0
        all_series = _in_series(groups) if method.shares_processes else [[g] for g in groups]
        for series in all_series:
            self.sink(Started(series[0], done, len(groups)))
            for name in self.resolver.keep_only([case for cases in series for case in cases]):
                self.warn("model_replaced", model=name)
            fail_on_usage = done == 0 and method.first_usage_error_is_fatal(groups)
            self.run_series([self.group(cases, method) for cases in series], method, fail_on_usage)
            done += len(series)
        self.resolver.keep_only([])

    def group(self, cases: Sequence[Case], method: Method) -> Group:
        self.resolver.make_model = method.make_model
        group = Group(cases, self.resolver, method.extra_key)
        for side in group.sides:
            side.meters += [method.meter(), MemoryMeter(group, method.watches_resources)]
            if method.watches_resources:
                side.meters.append(GpuMeter())
        return group

    def find(self, ids: Sequence[str], method: Method) -> Part | None:
        """Returns a group's results from the earlier report, if that command finished the group."""
        if self.earlier is None or not all(each in self._earlier_rows for each in ids):
            return None
        return method.resumed(part_of(self.earlier, (self._earlier_rows[each] for each in ids)))

    def run(self, group: Group, method: Method, fail_on_usage: bool = False) -> Part:
        return self.run_series([group], method, fail_on_usage)[0]

    def run_series(
        self, groups: Sequence[Group], method: Method, fail_on_usage: bool
    ) -> list[Part]:
        """Measures the groups, and sends their results to the sink at once, even if cut short."""
        parts: dict[Group, Part] = {}
        if self.earlier:
            for group in groups:
                if part := self.find(group.ids, method):
                    parts[group] = part
                    self.sink(Finished(part, is_resumed=True))
        if waiting := [group for group in groups if group not in parts]:
            self._measure_or_salvage(waiting, method, fail_on_usage)
        for group in waiting:
            parts[group] = method.conclude(group)
            self.sink(Finished(parts[group]))
            group.sides[0].remember_speed()
        for group in groups:
            if more := method.follow_up(self, group.cases, parts[group]):
                self.sink(Finished(more))
                parts[group] = replace(parts[group], comparisons=more.comparisons)
        return [parts[group] for group in groups]

    def _measure_or_salvage(
        self, groups: Sequence[Group], method: Method, fail_on_usage: bool
    ) -> None:
        """Measures the groups. After Ctrl-C or a lost link, reports what was measured so far."""
        if self._has_measured:
            time.sleep(groups[0].cases[0].plan.cooldown or 0)
        self._has_measured = True
        try:
            self._measure(groups, method, fail_on_usage)
        except (KeyboardInterrupt, TargetLost) as stop:
            for group in groups:
                if isinstance(stop, TargetLost):
                    for side in group.running:
                        side.error = stop if side.tally.samples.count else None
                group.stop("interrupted")
                self.sink(Finished(replace(method.conclude(group), tuning=None)))
            raise

    def measure(self, group: Group, method: Method, fail_on_usage: bool = False) -> None:
        """Measures a group. With `fail_on_usage`, a usage error is raised, not put in a row."""
        self._measure([group], method, fail_on_usage)

    def _measure(self, groups: Sequence[Group], method: Method, fail_on_usage: bool) -> None:
        try:
            for group in groups:
                method.prepare(group)
                for side in group.sides:
                    if fail_on_usage and isinstance(side.error, UsageError):
                        raise named(side.case, side.error)
                _ = group.ids  # compute the ids now, from the files that were just read
                method.before_timing(group, self.sink)
            measure_series({group: method.stopping_rule() for group in groups}, self.sink)
        finally:
            for group in groups:
                for side in group.sides:
                    side.close()


def _in_series(groups: Groups) -> list[list[Sequence[Case]]]:
    """Splits the groups into series, within which they can share processes.

    Shapes only grow within a series, so that a process's peak memory is that of its latest group.
    """

    def sizes(cases: Sequence[Case]) -> list[int]:
        return [cases[0].workload.batch or 1, *cases[0].workload.dims.values()]

    def sessions(cases: Sequence[Case]) -> list[object]:
        return [(case.workload.model, case.settings) for case in cases]

    series: list[list[Sequence[Case]]] = []
    for cases in groups:
        last = series[-1][-1] if series and len(series[-1]) < _MAX_SERIES_GROUPS else None
        is_alike = last is not None and sessions(last) == sessions(cases)
        if last and is_alike and all(map(operator.le, sizes(last), sizes(cases))):
            series[-1].append(cases)
        else:
            series.append([cases])
    return series


def named(case: Case, error: BenchmarkError) -> BenchmarkError:
    """Returns the error with the model's name in front of its message."""
    kind = UsageError if isinstance(error, UsageError) else BenchmarkError
    return kind(f"{case.workload.model}: {error}")
