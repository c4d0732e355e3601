"""Find the releases of ONNX Runtime, or the commits of a model, at which its time changed."""

from argparse import ArgumentParser, Namespace

from ...core import values as v
from .. import flags

_LEFT_OUT = ("runtime", "rate", "cooldown")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    add = parser.add_argument_group("the range").add_argument
    add(
        "--runtime",
        type=v.list_of(str),
        metavar="A..B",
        help="releases, such as 1.20.1..1.24; leave B out for the newest, or list builds in order",
    )
    add("--git", metavar="A..B", help="commits of the model's file; leave B out for HEAD")
    add(
        "--margin",
        type=v.share,
        metavar="PERCENT",
        help="a smaller step is no change (default: 5%%)",
    )
    sections = ("inputs", flags.INPUTS[1]), ("session", [*flags.SESSION[1], *flags.FIXED[1]])
    flags.add_options(parser, *sections, flags.MEASURING, flags.TARGET, without=_LEFT_OUT)
    flags.add_resume(parser, with_dry_run=True)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    from ...analysis.changes import DEFAULT_MARGIN
    from ...report.sections.results import planned
    from ...studies.bisect import Bisection
    from ...studies.bisect_cases import versions_of
    from ..driver import Driver

    options, model = flags.options_from(arguments), arguments.model
    margin = DEFAULT_MARGIN if arguments.margin is None else arguments.margin
    driver = Driver("bisect", arguments, [model])
    with driver.connected(options, takes_cluster=False) as options:
        versions = versions_of(model, options, arguments.git)
        if arguments.dry_run:
            return driver.dry_run(planned(list(versions.values())))
        return driver.run(lambda study: Bisection(study, versions, margin).run(), [model])
