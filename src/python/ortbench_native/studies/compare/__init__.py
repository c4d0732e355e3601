"""Say whether B is faster than A: two or more models, one model's settings, or saved results."""

from ...core.schema import CHANGES, SWITCH, Option, Section, every_section
from ..declaration import Study
from .verdict_options import VERDICTS

_VS_HELP = "a further side: the baseline with these settings or sizes changed; repeatable"
_LAYERS = Option("layers", SWITCH, "name the nodes at which the sides' answers part")

STUDY = Study(
    [Section("sides", [Option("vs", CHANGES, _VS_HELP), _LAYERS]), VERDICTS, *every_section()],
    models_help="the baseline first; or one model and a swept setting; or saved .json results",
)
