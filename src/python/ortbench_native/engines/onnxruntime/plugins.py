"""Finds the plugin providers that are installed as Python packages."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from ...core.provider_names import short_name

_PACKAGE_PREFIX = "onnxruntime_ep_"
_OTHER_PACKAGES = ("onnxruntime_qnn",)


class Plugin(NamedTuple):
    package: str
    names: tuple[str, ...]  # the short names of its providers
    library: Path | None
    problem: str = ""  # why there is no library


def installed_plugins() -> list[Plugin]:
    modules = {module.name for module in pkgutil.iter_modules()}
    return [
        _plugin(name)
        for name in sorted(modules)
        if name.startswith(_PACKAGE_PREFIX) or name in _OTHER_PACKAGES
    ]


def _plugin(package: str) -> Plugin:
    own_name = package.removeprefix(_PACKAGE_PREFIX).removeprefix("onnxruntime_")
    try:
        module = import_module(package)
        names = module.get_ep_names() if hasattr(module, "get_ep_names") else []
        library = Path(module.get_library_path())
    except Exception as error:  # a third-party package may raise anything
        return Plugin(package, (own_name,), None, f"{type(error).__name__}: {error}")
    return Plugin(package, tuple(dict.fromkeys([*map(short_name, names), own_name])), library)
