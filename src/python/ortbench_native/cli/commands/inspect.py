"""Show a model's inputs, outputs and operators, and the inputs that `run` would give it."""

import json
import sys
from argparse import ArgumentParser, Namespace

import msgspec

from ...core.errors import BenchmarkError, UsageError, errors_about
from ...core.files import user_path, write_atomically
from ...core.schema import INPUTS, Section, only
from ...models.discovery import find_models
from ...report import terminal
from ...studies.declaration import MODEL_HELP
from ...studies.inspect import view as inspection_view
from ...studies.inspect.study import inspect_model
from ...studies.options import cases_of
from ...studies.protection import check_writable, files_in_options
from .. import flags
from ..status import OK

_LOADING = only("loading", "runtime", "provider", "config", "custom_ops")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "--save-inputs", metavar="FOLDER", help="write the inputs to FOLDER/test_data_set_0"
    )
    parser.add_argument("--json", metavar="FILE", help="the same facts as JSON; - for stdout")
    flags.add_details(parser)
    flags.add_options(parser, Section("inputs", INPUTS).without("rtol", "atol"), _LOADING)


def execute(arguments: Namespace) -> int:
    cases = cases_of(flags.options_from(arguments), find_models([arguments.model]))
    if len(cases) > 1:
        raise UsageError("inspect shows one model at one size; name one file and give no lists")
    name, piped = cases[0].workload.model, arguments.json == "-"
    path = None
    if arguments.json is not None and not piped:
        path = check_writable("--json", arguments.json, [name, *files_in_options(vars(arguments))])
    with errors_about(name):
        inspection, program = inspect_model(cases[0])
    # A name that is not UTF-8 holds surrogates, which only this encoder can write.
    text = json.dumps(msgspec.to_builtins(inspection), indent=2, ensure_ascii=False)
    content = f"{text}\n".encode(errors="backslashreplace")
    if path:
        write_atomically(path, content)
    if piped:
        sys.stdout.buffer.write(content)
    else:
        parts = inspection_view.parts if arguments.details else inspection_view.brief
        terminal.show(parts(inspection), sys.stdout)
    if inspection.error or program is None:
        raise BenchmarkError(f"{name}: {inspection.error}")
    if arguments.save_inputs is not None:
        from ...inputs.data_sets import save_set

        folder = save_set(user_path(arguments.save_inputs), program.sets[0], program.inputs)
        print(f"saved the inputs in {folder}", file=sys.stderr)
    return OK
