"""Chooses the calls on which a group's answers are compared."""

from collections.abc import Sequence

from ...quality.subject import Measure
from ...results.events import Sink
from ...results.records import Agreement
from ..side import Side
from .calls import Calls
from .judging import judge_sides
from .single_calls import SingleCalls

_DIFFERENT_CALLS = Agreement(status="incomparable", problem="the two made different calls")


def compare_answers(
    sides: Sequence[Side], measure: Measure, has_limit: bool, sink: Sink
) -> dict[Side, Agreement]:
    """Compares each side's answers with the first side's. Skips sides with different inputs."""
    baseline, *others = sides
    program, asked = baseline.program, baseline.case.workload.inputs_asked()
    others = [
        side
        for side in others
        if side.case.workload.inputs_asked() == asked and side.program.all_data is program.all_data
    ]
    recording = program.replay and program.replay.recording
    comparable = [
        s for s in others if (s.program.replay and s.program.replay.recording) is recording
    ]
    found = {side: _DIFFERENT_CALLS for side in others if side not in comparable}
    if not comparable:
        return found
    calls: Calls = SingleCalls(program, has_limit)
    if program.replay:
        from .recorded_calls import RecordedCalls

        calls = RecordedCalls(program, [side.program for side in comparable])
    return found | judge_sides(baseline, comparable, calls, measure, sink)
