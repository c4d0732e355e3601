"""Find the releases of ONNX Runtime, or the commits of a model, at which its time changed."""

from ...core.schema import OPTIONS, SHARE, Option, Section, every_section, text
from ..declaration import Study

_RUNTIME = OPTIONS["runtime"]._replace(
    kind=text("A..B"),
    help="releases, such as 1.20.1..1.24; leave B out for the newest, or list builds in order",
)
_GIT = Option("git", text("A..B"), "commits of the model's file; leave B out for HEAD")
_METRIC = Option("metric", text("NAME"), "what to follow, such as load_ns or peak_memory_bytes")
_MARGIN = Option("margin", SHARE, "a smaller step is no change (default: 5%)")
_inputs, _swept, _fixed, *_others = every_section(without=("runtime", "rate", "cooldown"))

STUDY = Study(
    [
        Section("the range", [_RUNTIME, _GIT, _METRIC, _MARGIN]),
        Section("inputs", _inputs.options),
        Section("session", [*_swept.options, *_fixed.options]),
        *_others,
    ],
    models=1,
    has_dry_run=True,
)
