"""A target is the machine that measures. This module lists the targets that --on can name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..core.errors import UsageError
from ..core.schema import OPTIONS

if TYPE_CHECKING:
    from .target import Target

# Maps each form of address for --on to its module, which has `open_target(address, options)`.
TARGETS = {
    "adb[:SERIAL]": "device.adb",
    "ssh://[USER@]HOST[:PORT]": "device.ssh",
    "dask://HOST:PORT": "dask",
}
DEVICE_OPTIONS = ("abi", "runner", "device_folder")


def open_target(options: Mapping[str, Any]) -> Target:
    """Returns the target that the option `on` names. It does not connect until it is needed."""
    from .local import LocalTarget  # it is imported late, so that `--help` stays quick

    address = options.get("on")
    target: Target = LocalTarget()
    if address is not None:
        target = import_module(f".{_module_for(address)}", __name__).open_target(address, options)
    given = [name for name in DEVICE_OPTIONS if name in options]
    if given and not target.is_remote:
        raise UsageError(f"{OPTIONS[given[0]].flag} needs a device; name one with --on")
    return target


def _module_for(address: str) -> str:
    for form, module in TARGETS.items():
        # The prefix is the part before any placeholder, such as `ssh://` or `adb`.
        prefix = re.split(r"[\[A-Z]", form)[0]
        rest = address.removeprefix(prefix)
        is_bare_word = prefix.isalpha()
        if address.startswith(prefix) and re.fullmatch("(:.+)?" if is_bare_word else ".+", rest):
            return module
    raise UsageError(f"--on {address} names no place; write one of {', '.join(TARGETS)}")
