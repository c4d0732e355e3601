"""A way to get a shell on a device."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Link(NamedTuple):
    name: str  # as --on would name it
    command: Sequence[str]  # runs `sh` there, with bytes passing unchanged
    usual_folder: str  # as the shell there is to expand it
    advise: Callable[[str], str]  # a next step, from what the client said when it failed
