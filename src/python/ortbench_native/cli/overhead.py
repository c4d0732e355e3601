"""Show what calling a model from Python costs, beside the C++ loop."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from . import flags

_ENGINES = ("native", "python-binding", "python-iobinding", "python")
_LEFT_OUT = ("--engine", "--streams", "--rate", "--provider", "--provider-option", "--tensors")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="?",
        default="example:tiny",
        metavar="MODEL",
        help=f"{flags.MODEL_HELP} (the default); it runs on one thread unless --threads is given",
    )
    flags.add_flags(parser, *flags.EVERY_GROUP, without=_LEFT_OUT)


def execute(arguments: Namespace) -> int:
    from ..measure.comparison import Rules
    from ..sides import groups_of, one_model
    from .outputs import Outputs
    from .pairing import run_groups

    options = flags.options_from(arguments, engine=_ENGINES, threads=1)
    groups = groups_of([one_model(arguments.model)], options, across="engine")
    return run_groups(groups, Rules(), Outputs(arguments, [arguments.model]), "overhead")[1]
