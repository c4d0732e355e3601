"""Find a model's best settings within a time budget, and confirm them against the defaults."""

from ...core.schema import BOUND, Option, Section, choice, every_section, seconds
from ..declaration import Study

_OBJECTIVE = Option(
    "objective",
    choice("latency", "throughput", "memory", "cold-start"),
    "lowest latency (the default), most items per second (the default with --bound and no "
    "--rate), least kept memory, or the soonest first answer",
)
_BOUND = Option("bound", BOUND, "latency to stay within")
_BUDGET = Option("budget", seconds(1e9), "wall time (default 60, or what a slow model needs)")
# The search decides what is measured, and for how long.
_LEFT_OUT = ("streams", "runs", "duration", "processes", "cooldown")

STUDY = Study(
    [Section("the search", [_OBJECTIVE, _BOUND, _BUDGET]), *every_section(without=_LEFT_OUT)],
    models=1,
)
