"""Show what calling a model from Python costs, beside the C++ loop."""

from argparse import ArgumentParser, Namespace

from ... import engines
from ...options import cases_of
from ...records import Notice
from ...studies.compare import Paired, compare
from ...studies.grouping import groups_of, one_model
from .. import flags
from ..driver import Driver

_LEFT_OUT = ("engine", "streams", "rate", "graph", "flush_l2")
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
    options = flags.options_from(arguments, engine=tuple(engines.OFFERED), threads=1)
    models, driver = [one_model(arguments.model)], Driver("overhead", arguments, [arguments.model])
    with driver.connected(options) as options:
        if driver.target.is_remote:
            cases = cases_of(options | {"engine": ("native",)}, models)
            header = driver.header(warnings=(Notice("native_only", _NATIVE_ONLY),))
            return driver.run(lambda study: study.sweep(cases), models, header=header)
        groups = groups_of(models, options, "engine")
        return driver.run(lambda study: compare(study, groups, Paired()), models)
