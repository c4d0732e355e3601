"""Say whether B is faster than A: two or more models, one model's settings, or saved results."""

from ...core.schema import CHANGES, Option, Section, every_section
from ..declaration import Study
from .verdict_options import VERDICTS

_VS_HELP = "a further side: the baseline with these settings or sizes changed; repeatable"

STUDY = Study(
    [Section("sides", [Option("vs", CHANGES, _VS_HELP)]), VERDICTS, *every_section()],
    models_help="the baseline first; or one model and a swept setting; or saved .json results",
)
