"""Time models, on one setting or a sweep of them."""

from ...core.schema import BOUND, Option, Section, every_section
from ..declaration import MODEL_HELP, Study

_BOUND_HELP = "exit 3 unless the latency stays within this; --rate max finds the highest such rate"

STUDY = Study(
    [Section("a limit", [Option("bound", BOUND, _BOUND_HELP)]), *every_section()],
    models_help=f"{MODEL_HELP}; folders and globs sweep",
    has_dry_run=True,
)
