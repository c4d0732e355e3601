"""The command of any study: its flags come from the study's declaration."""

import shlex
from argparse import ArgumentParser, Namespace
from typing import Any

from ..core.errors import UsageError, errors_about
from ..core.schema import CHANGEABLE, CHANGES, Option, Section
from ..studies.declaration import declaration_of
from . import flags
from .parser import Parser


class StudyCommand:
    def __init__(self, name: str) -> None:
        self.name, self.study = name, declaration_of(name)
        # The value of such a flag starts with a dash, which argparse would take for the next flag.
        self.flags_with_flags = [
            option.flag for option in self.study.options.values() if option.kind is CHANGES
        ]

    def add_arguments(self, parser: ArgumentParser) -> None:
        study = self.study
        parser.epilog = study.epilog
        if study.models:
            parser.add_argument(
                "models", nargs=study.models, metavar=study.models_metavar, help=study.models_help
            )
        flags.add_options(parser, *study.sections)
        flags.add_resume(parser, study.has_dry_run)
        flags.add_formats(parser)

    def given(self, arguments: Namespace) -> dict[str, Any]:
        """Returns the options as the Python API would take them."""
        given = flags.given_options(arguments, self.study.options)
        for name, texts in given.items():
            if self.study.options[name].kind is CHANGES:
                given[name] = [_parse_changes(self.study.options[name], text) for text in texts]
        return given

    def execute(self, arguments: Namespace) -> int:
        # These are imported late, so that `--help` stays quick.
        from ..studies.frontend import call_study
        from .driver import Driver

        models = getattr(arguments, "models", None) or []
        models = [models] if isinstance(models, str) else models
        driver = Driver(self.name, arguments, models)
        return driver.finish(call_study(models, self.given(arguments), driver))


def _parse_changes(option: Option, text: str) -> dict[str, Any]:
    parser = Parser(prog="ortbench", add_help=False)
    flags.add_options(parser, Section("", CHANGEABLE))
    with errors_about(f"{option.flag} '{text}'"):
        try:
            changes, unknown = parser.parse_known_args(shlex.split(text))
        except ValueError as error:
            raise UsageError(f"{str(error).lower()}; check its quotes") from error
        if unknown:
            raise UsageError(
                f"it takes settings and sizes, and {unknown[0]} is neither; move it out"
            )
    return flags.given_options(changes)
