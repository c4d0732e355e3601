"""Times one or two sides, then profiles them, then tries the changes that might help."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ... import engines
from ...core.cache import cache_entry
from ...core.case import Case, Plan, Settings
from ...core.errors import BenchmarkError, UsageError
from ...core.files import write_atomically
from ...core.text import printable
from ...measure.paired import Paired, shared_programs
from ...measure.scheduler import Scheduler, named
from ...results.events import Finished, Started
from ...results.merging import merged
from ...results.records import Advice, Comparison, Part, Profile, Report, Result
from ...results.warnings import warning
from ...stats import verdicts
from ...workers.trace import Run, encode_trace
from ...workloads.program import Program
from ..peaks import measure_peaks
from . import advice
from .breakdown import is_host_time
from .replay import trace_replay
from .tracing import SLOW_LOAD_NS, trace

_QUICK_PLAN, _CAREFUL_PLAN = Plan(duration=0.5, processes=8), Plan(duration=2.0, processes=14)
_SLOW_LOAD_PLAN = Plan(duration=0.5, processes=4)
_QUEUED_TIMES_WARNING = warning("queued_times")


def _is_default_library(settings: Settings) -> bool:
    """Returns whether the operators are those that the advice and the peak rates are about."""
    return engines.find(settings.engine).library == engines.default().library


def trace_sides(
    scheduler: Scheduler,
    cases: Sequence[Case],
    results: Sequence[Result],
    program_of: Callable[[Case], Program],
) -> list[tuple[Profile, list[Run]]]:
    """Returns the profile of each case that has been timed, with the runs of its last process."""
    sides = [(case, row, program_of(case)) for case, row in zip(cases, results, strict=True)]
    if any(program.replay for *_, program in sides):
        return [trace_replay(scheduler, *side) for side in sides]
    method = Paired(program_of=program_of)
    method.compares_answers = False
    return trace(scheduler, cases, results, method)


class Profiler:
    """Runs the stages of a profile. Each is saved when it ends, so --resume can skip it."""

    def __init__(
        self,
        scheduler: Scheduler,
        cases: Sequence[Case],
        trace_path: Path | None,
        side_names: Callable[[Report], Sequence[str]],
    ) -> None:
        self._scheduler, self._cases = scheduler, cases
        self._trace_path, self._side_names = trace_path, side_names
        self._missing = "the breakdown is"

    def run(self) -> None:
        self._scheduler.resolver.check(self._cases)
        try:
            self._run_stages()
        except UsageError:
            raise
        except (KeyboardInterrupt, BenchmarkError):
            self._scheduler.sink(
                Finished(Part(warnings=(warning("unfinished", missing=self._missing),)))
            )
            raise

    def _run_stages(self) -> None:
        scheduler, cases = self._scheduler, self._cases
        self._start_stage(0)
        method = Paired(program_of=self._program_of if len(cases) == 1 else None)
        group = scheduler.group(cases, method)
        group.sides[0].checks_contention = False
        timed = scheduler.run(group, method, fail_on_usage=True)
        results, profiles = timed.results, timed.profiles
        if len(results) < len(cases) or any(result.error for result in results):
            return
        self._start_stage(1)
        peaks = scheduler.earlier.peaks if scheduler.earlier and profiles else ()
        wanted = self._trace_path and printable(str(self._trace_path))
        if not profiles or (wanted and (wanted != profiles[0].trace or not Path(wanted).exists())):
            profiles = self._profile(timed)
        self._missing = "advice may be"
        warnings = [_QUEUED_TIMES_WARNING for profile in profiles if is_host_time(profile)]
        for profile, result in zip(profiles, results, strict=True):
            warnings += advice.about_disturbance(profile, result)
        known = [each.settings for each in results if _is_default_library(each.settings)]
        on_cpu = [settings for settings in known if settings.provider == "cpu"]
        pinned = [replace(settings, cores=results[0].cores) for settings in on_cpu]
        peaks = peaks or measure_peaks(scheduler.target, pinned)
        scheduler.sink(Finished(Part(peaks=peaks, warnings=tuple(warnings))))
        for place, (case, profile) in enumerate(zip(cases, profiles, strict=True)):
            if not profile.is_finished:
                self._start_stage(2 + place)
                found = list(self._experiments(case, results[place]))
                if _is_default_library(case.settings):
                    found += advice.about_nodes(profile, case.settings)
                finished = replace(profile, advice=tuple(found), is_finished=True)
                scheduler.sink(Finished(Part(profiles=(finished,))))

    def _start_stage(self, done: int) -> None:
        self._scheduler.sink(Started(self._cases, done, 2 + len(self._cases)))

    @cached_property
    def _programs(self) -> dict[str, Program | Exception | None]:
        programs = shared_programs(self._scheduler.resolver, self._cases)
        return {
            ascii(case.workload): each for case, each in zip(self._cases, programs, strict=True)
        }

    def _program_of(self, case: Case) -> Program:
        program = self._programs[ascii(case.workload)]
        if isinstance(program, Program):
            return program
        raise program or named(case, BenchmarkError("the other side's inputs failed; run again"))

    def _paired(self) -> Paired:
        method = Paired(program_of=self._program_of)
        method.compares_answers = method.watches_resources = False
        return method

    def _profile(self, timed: Part) -> tuple[Profile, ...]:
        """Profiles the sides and saves the trace. A failure to save it is only a warning."""
        traced = trace_sides(self._scheduler, self._cases, timed.results, self._program_of)
        profiles, runs = zip(*traced, strict=True)
        header = Report(kind="profile", environment=self._scheduler.target.environment)
        names = self._side_names(merged(header, [replace(timed, profiles=profiles)]))
        warnings = []
        try:
            name = f"{time.strftime('%Y%m%d-%H%M%S')}-{timed.results[0].id[:8]}.json"
            path = self._trace_path or cache_entry("traces", name)
            write_atomically(path, encode_trace(list(zip(names, runs, strict=True))))
            profiles = tuple(replace(each, trace=printable(str(path))) for each in profiles)
        except BenchmarkError as error:
            warnings.append(warning("no_trace", error=error))
        self._scheduler.sink(Finished(Part(profiles=profiles, warnings=tuple(warnings))))
        return profiles

    def _experiments(self, case: Case, result: Result) -> Iterator[Advice]:
        settings, threads = case.settings, result.threads or 1
        # Recordings are skipped: each experiment would replay the whole recording many times, and
        # `tune` does that better.
        if settings.provider != "cpu" or result.recording:
            return
        fewer = [] if settings.affinity else sorted({1, threads // 2} - {0, threads})
        changed = [replace(settings, threads=count) for count in fewer]
        flushes = "session.set_denormal_as_zero" in settings.config | settings.implied_config()
        if engines.find(settings.engine).supports("denormals") and not flushes:
            changed.append(replace(settings, denormals="flush"))
        # A model that takes seconds to load gets a few processes, and is not measured again.
        loads_slowly = (result.load_ns or 0) > SLOW_LOAD_NS
        outcomes = self._compare_settings(
            case, changed, _SLOW_LOAD_PLAN if loads_slowly else _QUICK_PLAN
        )
        flushing = outcomes[-1] if len(changed) > len(fewer) else None
        if flushing and not loads_slowly and advice.may_be_denormals(flushing):
            (flushing,) = self._compare_settings(case, changed[-1:], _CAREFUL_PLAN)
        if flushing:
            yield from advice.about_denormals(flushing)
        tried = [(count, each) for count, each in zip(fewer, outcomes, strict=False) if each]
        yield from advice.about_threads(threads, tried)

    def _compare_settings(
        self, case: Case, changed: list[Settings], effort: Plan
    ) -> list[Comparison | None]:
        """Compares each of the changed settings with the case's own.

        `effort` replaces the user's duration, so that the advice does not depend on how briefly the
        user timed the model.
        """
        if not changed:
            return []
        plan = replace(case.plan, runs=None, duration=effort.duration, processes=effort.processes)
        method = self._paired()
        method.comparisons = len(changed)
        cases = [Case(case.workload, settings, plan) for settings in (case.settings, *changed)]
        self._scheduler.measure(group := self._scheduler.group(cases, method), method)
        judged = {} if group.sides[0].error else dict(method.judge_all(group, verdicts.LAST_ALPHA))
        return [judged.get(side) for side in group.sides[1:]]
