"""Finds every version at which a model's time changed, and the operators behind each change.

Halving the range would miss a change that was later undone, so every version is measured.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ..analysis import changes, verdicts
from ..core.case import Case, Plan
from ..core.errors import BenchmarkError, TargetLost
from ..measure.events import Finished, Started
from ..measure.group import Group
from ..measure.side import Side
from ..measure.stopping import is_open_ended
from ..records import Change, Comparison, Notice, OperatorChange, Part, Result, is_whole
from ..workloads.program import Program
from .compare import Paired, judge
from .profile.profiler import trace_sides
from .study import Study

_GROUP_SIZE = 8  # neighbours in a larger group would be timed too far apart
_PROFILE_ATTEMPTS = 3  # a profile is brief, so one burst of other work can spoil it
_SCAN_PLAN, _CONFIRMATION_PLAN = Plan(duration=0.8, processes=8), Plan(duration=2.5)


class _Stage(Paired):
    """Holds each side against the previous one that works."""

    def __init__(self, stage: str, margin: float, program_of: Callable[[Case], Program]) -> None:
        super().__init__(margin, program_of=program_of)
        self._stage, self.salt = stage, (stage, margin)
        self.compares_answers = self.watches_gpu = stage == "confirmation"

    def judge_all(self, group: Group, alpha: float) -> list[tuple[Side, Comparison]]:
        working = [side for side in group.sides if not side.error]
        pairs = itertools.pairwise(working)
        found = ((b, judge(group, a, b, verdicts.ONLY_ALPHA, self.margin)) for a, b in pairs)
        return [(side, comparison) for side, comparison in found if comparison]

    def is_change(self, comparison: Comparison) -> bool:
        return self._stage == "confirmation" and changes.is_change(comparison, self.margin)

    def conclude(self, group: Group) -> Part:
        part = super().conclude(group)
        rows = (replace(r, stop_reason=self._stage) if is_whole(r) else r for r in part.results)
        return replace(part, results=tuple(rows))

    def resumed(self, part: Part) -> Part | None:
        """A version that cannot load the model would only fail again."""
        is_finished = any(map(is_whole, part.results)) and all(
            is_whole(row) or not row.runs for row in part.results
        )
        return part if is_finished else None


class Bisection:
    def __init__(self, study: Study, versions: Mapping[str, Case], margin: float) -> None:
        """The versions are releases of ONNX Runtime or commits of the model, oldest first."""
        self._study, self._versions, self._margin = study, dict(versions), margin
        self._done, self._total = 0, -(-len(versions) // (_GROUP_SIZE - 1)) + 1
        self._donor: tuple[Case, Program] | None = None

    def run(self) -> None:
        self._drop_unavailable()
        self._study.resolver.check(list(self._versions.values()))
        working, steps = self._scan()
        if len(working) < 2:
            raise BenchmarkError("fewer than two versions ran the model; give another range")
        suspects = [pair for pair, c in steps.items() if changes.may_be_change(c, self._margin)]
        # The two ends show small steps that add up.
        pairs = list(dict.fromkeys([*suspects, (working[0], working[-1])]))
        self._total = self._done + len(pairs)
        for pair in pairs:
            part = self._measure(pair, "confirmation", _CONFIRMATION_PLAN)
            for comparison in part.comparisons:
                if pair in steps and changes.is_change(comparison, self._margin):
                    self._report_change(pair, comparison, part)

    def _drop_unavailable(self) -> None:
        """This also fetches every release before anything is timed."""
        count = len(self._versions)
        for done, (name, case) in enumerate(list(self._versions.items())):
            self._study.sink(Started([case], done, count))
            try:
                self._study.resolver.runtime(case.settings)
            except TargetLost:
                raise
            except BenchmarkError as error:
                if done in (0, count - 1):  # the user named these two
                    raise
                del self._versions[name]
                self._warn("version_skipped", f"{name} is left out: {error}")

    def _scan(self) -> tuple[list[str], dict[tuple[str, str], Comparison]]:
        """Each group starts with the last version of the one before, so no step is unpaired."""
        waiting, working = list(self._versions), list[str]()
        steps: dict[tuple[str, str], Comparison] = {}
        while waiting:
            room = _GROUP_SIZE - len(working[-1:])
            names, waiting = working[-1:] + waiting[:room], waiting[room:]
            part = self._measure(names, "search", _SCAN_PLAN)
            by_id = dict(zip((row.id for row in part.results), names, strict=True))
            working += [
                by_id[r.id] for r in part.results if is_whole(r) and by_id[r.id] not in working
            ]
            steps |= {(by_id[c.baseline], by_id[c.candidate]): c for c in part.comparisons}
        return working, steps

    def _cases(self, names: Sequence[str], usual: Plan) -> list[Case]:
        cases = [self._versions[name] for name in names]
        if not is_open_ended(plan := cases[0].plan):
            return cases
        plan = replace(plan, duration=usual.duration, processes=usual.processes)
        return [replace(case, plan=plan) for case in cases]

    def _measure(self, names: Sequence[str], stage: str, usual: Plan) -> Part:
        cases, method = self._cases(names, usual), _Stage(stage, self._margin, self._program_of)
        self._study.sink(Started(cases, self._done, max(self._total, self._done + 1)))
        self._done += 1
        return self._study.run(self._study.group(cases, method), method, refuses=False)

    def _program_of(self, case: Case) -> Program:
        """All get the inputs of the newest version that works, unless they cannot take them."""
        resolver = self._study.resolver
        for newer in reversed(self._versions.values()) if self._donor is None else ():
            with suppress(BenchmarkError):
                self._donor = newer, resolver.program(newer)
                break
        if self._donor:
            donor, program = self._donor
            with suppress(BenchmarkError):
                return (
                    program if donor.workload == case.workload else resolver.program(case, program)
                )
        return resolver.program(case)

    def _report_change(self, names: tuple[str, str], comparison: Comparison, part: Part) -> None:
        if part.changes and part.changes[0].operators is not None:  # from an earlier command
            return
        assert comparison.interval is not None
        change = Change(
            before=names[0],
            after=names[1],
            ratio=comparison.ratio,
            interval=comparison.interval,
            metric=comparison.metric,
            baseline=comparison.baseline,
            candidate=comparison.candidate,
        )
        self._study.sink(Finished(Part(changes=(change,))))
        try:
            operators = self._operators_behind(change, part.results)
        except TargetLost:
            raise
        except BenchmarkError as error:
            self._warn("not_profiled", f"the operators behind {names[1]} are not known: {error}")
            return
        self._study.sink(Finished(Part(changes=(replace(change, operators=operators),))))

    def _operators_behind(
        self, change: Change, rows: Sequence[Result]
    ) -> tuple[OperatorChange, ...]:
        cases = self._cases((change.before, change.after), _CONFIRMATION_PLAN)
        for _attempt in range(_PROFILE_ATTEMPTS):
            (before, _), (after, _) = trace_sides(self._study, cases, rows, self._program_of)
            operators = changes.responsible(before, after, change.ratio)
            if operators is not None:
                return operators
        raise BenchmarkError("the profiles were too noisy; add --resume when other work ends")

    def _warn(self, code: str, message: str) -> None:
        self._study.sink(Finished(Part(warnings=(Notice(code, message),))))
