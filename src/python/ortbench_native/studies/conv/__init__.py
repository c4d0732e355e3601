"""Time single convolutions: the MLAS benchmark's tables, your own shapes, or a model's."""

from ...core.schema import SWITCH, Option, Section, every_section, only, text
from ..declaration import Study

_FROM_MODEL = Option("from_model", text("MODEL"), "every distinct Conv of this model", repeats=True)
_BLOCKED = Option("blocked", SWITCH, "also time ONNX Runtime's blocked (NCHWc) layout")

STUDY = Study(
    [
        Section("what to time", [_FROM_MODEL, _BLOCKED]),
        only("sizes of the inputs of --from-model", "batch", "dim", "shape"),
        only(
            "session (a list of runtimes or providers is compared; other lists sweep)",
            *("runtime", "provider", "provider_option", "tensors", "threads"),
            *("spinning", "denormals", "cores", "config"),
        ),
        *every_section()[-2:],
    ],
    models="*",
    models_metavar="SHAPES",
    models_help="ResNet50, TeamsModel or 2d (default: all three); a CSV table; "
    "or a shape such as Cpg=3,Fpg=64,I=224x224,K=7,P=3,S=2",
    epilog="Shapes run on one thread unless --threads is given. With any --benchmark_* flag, such "
    "as --benchmark_filter=ResNet50, Google Benchmark runs them and writes its own formats.",
    has_dry_run=True,
)
