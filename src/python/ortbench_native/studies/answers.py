"""Chooses the calls on which a group's answers are compared."""

from collections.abc import Sequence

from ..measure.answers.calls import Calls
from ..measure.answers.judging import judge_sides
from ..measure.answers.single_calls import SingleCalls
from ..measure.events import Sink
from ..measure.side import Side
from ..quality.subject import Measure
from ..records import Agreement

_OTHER_CALLS = Agreement(status="incomparable", problem="the two made different calls")


def compare_answers(
    sides: Sequence[Side], measure: Measure, has_limit: bool, sink: Sink
) -> dict[Side, Agreement]:
    """The first side is the baseline. One that was given other inputs is left out."""
    baseline, *others = sides
    program, asked = baseline.program, baseline.case.workload.inputs_asked()
    others = [
        side
        for side in others
        if side.case.workload.inputs_asked() == asked and side.program.all_data is program.all_data
    ]
    recording = program.replay and program.replay.recording
    alike = [s for s in others if (s.program.replay and s.program.replay.recording) is recording]
    found = {side: _OTHER_CALLS for side in others if side not in alike}
    if not alike:
        return found
    calls: Calls = SingleCalls(program, has_limit)
    if program.replay:
        from ..measure.answers.recorded_calls import RecordedCalls

        calls = RecordedCalls(program, [side.program for side in alike])
    return found | judge_sides(baseline, alike, calls, measure, sink)
