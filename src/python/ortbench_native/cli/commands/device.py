"""Time a folder of models on a phone, as Paddle-Lite's benchmark.sh does."""

from argparse import ArgumentParser, Namespace

from ...core import values as v
from .. import flags

_LEFT_OUT = (
    "runner", "engine", "streams", "rate", "duration", "tensors", "data", "input",
)  # fmt: skip


def _truth(text: str) -> bool:
    return v.one_of("true", "false", "1", "0", "yes", "no")(text) in ("true", "1", "yes")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The defaults are --on adb --threads 1,2,4 --warmup 10 --runs 30 --processes 1."
    add = parser.add_argument
    add("runner_file", metavar="RUNNER", help="'auto', or a file from 'ortbench build-runner'")
    add("models_dir", metavar="MODELS_DIR", help="each entry is an ONNX or a Paddle model")
    add("result_file", metavar="RESULT_FILE", help="written in the old script's layout")
    for name, meaning in (
        ("optimize", "true: save an optimised model on the device first, and time that"),
        ("quantized", "true: the models are quantised, so warn of one that is not"),
    ):
        add(name, nargs="?", type=_truth, default=False, metavar=name.upper(), help=meaning)
    flags.add_resume(parser, with_dry_run=True)
    flags.add_options(parser, *flags.EVERY_SECTION, without=_LEFT_OUT)
    flags.add_formats(parser)


def execute(arguments: Namespace) -> int:
    from ..compat.paddle_lite import run

    return run(arguments)
