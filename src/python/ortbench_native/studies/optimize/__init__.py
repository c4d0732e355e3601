"""Write the fastest model that is still right, by trying quantisation and fusions on your data."""

from ...core.schema import (
    OUTPUT_FILE,
    SWITCH,
    Option,
    Section,
    choice,
    every_section,
    seconds,
    text,
)
from ..compare.verdict_options import VERDICTS
from ..declaration import Study

_MAX_LOSS, _LOSS = (each for each in VERDICTS.options if each.name in ("max_loss", "loss"))
# fmt: off
_OPTIONS = [
    Option("output", OUTPUT_FILE, "the .onnx file to write", short="-o"),
    _MAX_LOSS._replace(help="the loss to stay within (default: 1%, or 0.05 for kl); 0 allows only "
                            "rounding"),
    _LOSS,
    Option("objective", choice("latency", "throughput", "size", "memory", "cold-start"),
           "what to improve (default latency)"),
    Option("budget", seconds(1e9), "wall time (default 300)"),
    Option("recipe", text("FILE"), "apply the recipe that an earlier search saved, with no search"),
    Option("overwrite", SWITCH, "replace the output, if it exists"),
]
# fmt: on
# The search decides what is measured, and for how long.
_LEFT_OUT = ("engine", "rate", "runs", "duration", "processes", "cooldown", "replace", "phase")

STUDY = Study([Section("the search", _OPTIONS), *every_section(without=_LEFT_OUT)], models=1)
