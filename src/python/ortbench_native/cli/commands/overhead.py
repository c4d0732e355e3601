"""Show what calling a model from Python costs, beside the C++ loop."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ... import engines
from .. import flags

_LEFT_OUT = ("engine", "streams", "rate", "provider", "provider_option", "tensors")
_NATIVE_ONLY = "only the C++ loop runs on a device; for the Python rows, install ortbench there"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="?",
        default="example:tiny",
        metavar="MODEL",
        help=f"{flags.MODEL_HELP} (the default); it runs on one thread unless --threads is given",
    )
    flags.add_options(parser, *flags.EVERY_SECTION, without=_LEFT_OUT)
    flags.add_resume(parser)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    from ...connect import open_target
    from ...options import cases_of
    from ...records import Notice, Report
    from ...studies.compare import Paired, compare
    from ...studies.grouping import groups_of, one_model
    from ...studies.study import Study
    from ..driver import drive
    from ..outputs import Outputs

    options = flags.options_from(arguments, engine=tuple(engines.OFFERED), threads=1)
    models, outputs = [one_model(arguments.model)], Outputs(arguments, [arguments.model])
    with open_target(options) as (target, options):
        if target.is_remote:
            work = partial(Study.sweep, cases=cases_of(options | {"engine": ("native",)}, models))
        else:
            work = partial(compare, groups=groups_of(models, options, "engine"), method=Paired())
        warnings = (Notice("native_only", _NATIVE_ONLY),) if target.is_remote else ()
        header = Report(kind="overhead", environment=target.environment, warnings=warnings)
        return drive(work, target, header, outputs, models, arguments.resume)[1]
