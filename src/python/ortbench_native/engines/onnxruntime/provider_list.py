"""Lists the providers of a runtime: those that are built in, and those of plugins."""

from collections.abc import Sequence

from ...core.errors import UsageError
from ...core.files import user_path
from ...core.provider_names import short_name
from ..loader import ProviderList
from .plugins import Plugin, installed_plugins
from .providers import ask_runtime, devices_named
from .runtimes import RuntimeFiles


def list_providers(runtime: RuntimeFiles, libraries: Sequence[str]) -> ProviderList:
    offer = ask_runtime(runtime, {})
    rows = [(short_name(name), name, "built in", "") for name in sorted(offer.built_in)]
    paths = [user_path(name).absolute() for name in libraries]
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
            problems.append(f"{plugin.package}: {error}")
            continue
        if not found:
            problems.append(f"{plugin.package or name} finds no device; check its driver")
        rows += [
            (f"{name}@{n}" if len(found) > 1 else name, device.provider, source, device.hardware)
            for n, device in enumerate(found)
        ]
    return ProviderList(f"ONNX Runtime {offer.version}", rows, problems)
