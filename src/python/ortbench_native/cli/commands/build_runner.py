"""Cross-build the runner, the program that measures on a device."""

from argparse import ArgumentParser, Namespace

from ...core.errors import UsageError
from ...core.files import is_stream, write_atomically
from ...studies.protection import check_writable
from ...workers.abi import parse_abi
from ...workers.runners import build_runner, find_compiler
from ..status import OK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("abi", metavar="ABI", help="such as linux-aarch64 or android-aarch64")
    parser.add_argument("--ndk", metavar="FOLDER", help="Android's NDK (default: ANDROID_NDK_HOME)")
    parser.add_argument(
        "--compiler", metavar="COMMAND", help="a C++17 cross-compiler (default: Debian's name)"
    )
    parser.add_argument("--output", metavar="FILE", help="also copy the runner here")


def execute(arguments: Namespace) -> int:
    abi = parse_abi(arguments.abi, "linux" if arguments.ndk is None else "android")
    if arguments.ndk is not None and (abi.system != "android" or arguments.compiler):
        raise UsageError("--ndk is the compiler for android-* alone; leave out one of them")
    copy = None if arguments.output is None else check_writable("--output", arguments.output)
    runner = build_runner(abi, find_compiler(abi, arguments.compiler, arguments.ndk))
    if copy:
        write_atomically(copy, runner.read_bytes())
        if not is_stream(copy):
            copy.chmod(0o755)
    print(copy or runner)
    return OK
