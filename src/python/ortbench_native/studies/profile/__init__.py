"""Show where a model's time goes, or which operators explain the difference between two."""

from ...core.schema import OUTPUT_FILE, Option, Section, every_section
from ..declaration import Study

_TRACE = Option("trace", OUTPUT_FILE, "where to keep the trace for Perfetto (default: the cache)")
_inputs, _swept, *_others = every_section(without=("streams", "rate", "cooldown"))

STUDY = Study(
    [
        Section("the trace", [_TRACE]),
        Section("inputs", _inputs.options),
        Section("session (two values give two sides)", _swept.options),
        *_others,
    ],
    models_help="one model; two, or one and a setting with two values; or two saved .json profiles",
)
