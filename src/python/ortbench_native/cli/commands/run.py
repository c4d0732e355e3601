"""Time models, on one setting or a sweep of them."""

from argparse import ArgumentParser, Namespace

from .. import flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help=f"{flags.MODEL_HELP}; folders and globs sweep"
    )
    flags.add_resume(parser, with_dry_run=True)
    flags.add_options(parser, *flags.EVERY_SECTION)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    # They are imported only now, so that `run --help` stays quick.
    from ...models.discovery import find_models
    from ...options import cases_of
    from ...report.sections.results import planned
    from ..driver import Driver

    options, models = flags.options_from(arguments), find_models(arguments.models)
    driver = Driver("run", arguments, models)
    with driver.connected(options) as options:
        cases = cases_of(options, models)
        if arguments.dry_run:
            return driver.dry_run(planned(cases))
        return driver.run(lambda study: study.sweep(cases), arguments.models, len(cases) == 1)
