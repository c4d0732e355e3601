"""Time token generation: the first token and each later one, of one model or of several."""

from ...core.schema import GENERATION, OPTIONS, Section, every_section, only
from ..compare.verdict_options import VERDICTS
from ..declaration import Study

_DATA = OPTIONS["data"]._replace(
    help="a .txt file or sound: it gives the prompt, and the sides are compared on all of it"
)
_INPUTS = ("batch", "dim", "input", "feedback", "seed", "tokenizer", "rtol", "atol")
_LEFT_OUT = (
    "engine", "streams", "rate", "refill", "free_dim", "free_denotation", "graph", "flush_l2",
)  # fmt: skip

STUDY = Study(
    [
        Section("generation (a comma list sweeps)", [*GENERATION, _DATA]),
        only("inputs (a comma list of sizes sweeps)", *_INPUTS),
        *every_section(without=_LEFT_OUT)[1:],
        VERDICTS,
    ],
    models_help="a decoder's .onnx file or its folder, hf:OWNER/REPO[/FILE], or example:decoder",
    epilog="Several models, or one and a list of a session setting or --cache, are compared. "
    "--input 'input_ids=[[1,2,3]]' gives an exact prompt.",
    has_dry_run=True,
)
