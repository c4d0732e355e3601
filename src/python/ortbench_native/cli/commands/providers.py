"""List the execution providers that --provider can name."""

import sys
from argparse import ArgumentParser, Namespace

from ...core.errors import UsageError
from ...core.files import user_path
from ...core.provider_names import short_name
from ...providers.plan import ask_runtime, devices_named
from ...providers.plugins import Plugin, installed_plugins
from ...report import terminal
from ...report.document import Line, Table
from ...workers.runtimes import find_runtime
from ..status import OK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "libraries", nargs="*", metavar="LIBRARY", help="plugin libraries to list as well"
    )
    parser.add_argument(
        "--runtime",
        default="installed",
        metavar="VERSION|PATH",
        help="ONNX Runtime to ask (default: installed)",
    )


def execute(arguments: Namespace) -> int:
    runtime = find_runtime(arguments.runtime)
    offer = ask_runtime(runtime, {})
    rows = [(short_name(name), name, "built in", "") for name in sorted(offer.built_in)]
    paths = [user_path(name).absolute() for name in arguments.libraries]
    problems = []
    for plugin in [*installed_plugins(), *(Plugin("", (str(path),), path) for path in paths)]:
        name, source = plugin.names[0], plugin.package or "library"
        try:
            if plugin.library is None:
                raise UsageError(f"{plugin.problem}; reinstall it")
            found = devices_named(ask_runtime(runtime, {plugin.library.stem: plugin.library}), name)
        except UsageError as error:
            if not plugin.package:
                raise
            problems.append(Line(f"warning: {plugin.package}: {error}", "warning"))
            continue
        if not found:
            message = f"warning: {plugin.package or name} finds no device; check its driver"
            problems.append(Line(message, "warning"))
        rows += [
            (f"{name}@{n}" if len(found) > 1 else name, device.provider, source, device.hardware)
            for n, device in enumerate(found)
        ]
    title = Line(f"ONNX Runtime {offer.version}", "title")
    terminal.show([title, Table(("--provider", "name", "from", "device"), rows)], sys.stdout)
    terminal.show(problems, sys.stderr)
    return OK
