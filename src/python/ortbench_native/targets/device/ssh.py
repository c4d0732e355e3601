"""The link to a board or a server, through the system's ssh and the user's own settings."""

import re
import shutil
from collections.abc import Mapping
from functools import partial
from typing import Any

from ...core.errors import UsageError
from .device import Device
from .shell import Link

# Neither name may start with a dash, which ssh or a proxy command would take for an option.
_ADDRESS = re.compile(
    r"ssh://(?:(?P<user>[\w.][\w.@+\\-]*)@)?"
    r"(?:\[(?P<ipv6>[0-9a-f:][\w:.%]*)\]|(?P<host>\w[\w.+-]*))(?::(?P<port>[0-9]{1,5}))?/?",
    re.I,
)
_ADVICE = {
    "Host key verification failed": "connect once with ssh itself, and check the host's key",
    "Permission denied": "check the user name, and your key or agent",
    "Could not resolve": "check the host's name",
}


def open_target(address: str, options: Mapping[str, Any]) -> Device:
    parse_address(address)
    return Device(partial(ssh_link, address), options)


def parse_address(address: str) -> list[str]:
    """Converts an ssh:// address to arguments for ssh."""
    match = _ADDRESS.fullmatch(address)
    if match is None or not 0 < int(match["port"] or 22) < 1 << 16:
        raise UsageError(f"--on {address} is not an address; write ssh://[USER@]HOST[:PORT]")
    user = ["-l", match["user"]] if match["user"] else []
    port = ["-p", match["port"]] if match["port"] else []
    return [*user, *port, match["ipv6"] or match["host"]]


def ssh_link(address: str) -> Link:
    destination, program = parse_address(address), shutil.which("ssh")
    if program is None:
        raise UsageError("ssh was not found; install OpenSSH's client, and put it on PATH")

    def advise(message: str) -> str:
        known = (advice for symptom, advice in _ADVICE.items() if symptom in message)
        return next(known, f"check that 'ssh {' '.join(destination)} sh' works")

    # No terminal and no escape character, since the stream is binary.
    binary_flags = ["-T", "-e", "none", "-o", "RemoteCommand=none"]
    command = [program, *binary_flags, *destination, "sh"]
    return Link(address.rstrip("/"), command, '"${XDG_CACHE_HOME:-$HOME/.cache}"', advise)
