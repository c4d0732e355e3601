"""Find a model's best settings within a time budget, and confirm them against the defaults."""

from argparse import ArgumentParser, Namespace

from ...core import values as v
from ...options import cases_of
from ...records import Bound
from ...studies.grouping import one_model
from ...studies.tune import Tuner
from ...studies.tune_stages import goal_of
from .. import flags
from ..driver import Driver
from ..status import FAILED, OK, REGRESSION

# The search decides what is measured, and for how long.
_LEFT_OUT = ("engine", "streams", "runs", "duration", "processes", "cooldown")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=flags.MODEL_HELP)
    parser.add_argument(
        "--objective",
        choices=("latency", "throughput"),
        help="lowest latency (the default), or most items per second (the default with --bound "
        "and no --rate)",
    )
    parser.add_argument("--bound", type=v.bound, metavar="p99=20ms", help="latency to stay within")
    parser.add_argument(
        "--budget",
        type=v.seconds,
        metavar="SECONDS",
        help="wall time (default 60, or what a slow model needs)",
    )
    flags.add_options(parser, *flags.EVERY_SECTION, without=_LEFT_OUT)
    flags.add_resume(parser)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    options, models = flags.options_from(arguments), [one_model(arguments.model)]
    bound = Bound(*arguments.bound) if arguments.bound else None
    goal = goal_of(options, models[0], arguments.objective, bound, arguments.budget)
    driver = Driver("tune", arguments, [arguments.model])
    with driver.connected(options, takes_cluster=False) as options:
        cases = cases_of(options, models)
        status = driver.run(lambda study: Tuner(study, goal).run(cases), models)
    tuning = driver.report.tuning
    if status or tuning is None:
        return status or FAILED
    return OK if tuning.meets_bound else REGRESSION
