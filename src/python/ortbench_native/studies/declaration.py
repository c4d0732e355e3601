"""A study's declaration, from which its command's flags and its Python keywords are built."""

from collections.abc import Sequence
from importlib import import_module
from typing import Literal, NamedTuple

from ..core.schema import LABEL, Option, Section

MODEL_HELP = (
    "an .onnx or .ort file, a recording, a Paddle folder, hf:OWNER/REPO[/FILE][@REVISION], "
    "git:REVISION:PATH, or example:cnn, example:encoder, example:decoder or example:tiny"
)


class Study(NamedTuple):
    # An option that is not in the shared schema is passed to `measure` as a keyword argument.
    sections: Sequence[Section]
    models: Literal[0, 1, "?", "*", "+"] = "+"  # the number of models, as argparse's `nargs`
    models_help: str = MODEL_HELP
    models_metavar: str = "MODEL"
    epilog: str | None = None
    has_dry_run: bool = False

    @property
    def options(self) -> dict[str, Option]:
        declared = [option for section in self.sections for option in section.options]
        return {option.name: option for option in (*declared, LABEL)}


def declaration_of(name: str) -> Study:
    study: Study = import_module(f".{name}", __package__).STUDY
    return study
