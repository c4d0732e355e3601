"""The entries of a recording's files."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

HEADER, FORMAT = "recording.json", 2


def is_recording(path: Path) -> bool:
    return os.path.isfile(path / HEADER)  # noqa: PTH113  (does not raise on a name that is too long)


class Header(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    command: str  # the program's name; in format 1, its whole command line
    limit_bytes: int
    wall_ns: int | None = None  # None until the application has ended


def program_name(command: Sequence[str]) -> str:
    """Returns the program's name or, for Python, the name of its script or module.

    All other arguments are left out, since they may hold secrets.
    """
    program, *rest = command or [""]
    if Path(program).name.lower().startswith("python"):
        first = next((word for word in rest if word not in ("-m", "-u", "-B", "-O", "-OO")), "-")
        program = program if first.startswith("-") else first
    return Path(program).name


def program_of(header: Header) -> str:
    return program_name(shlex.split(header.command)) if header.format == 1 else header.command


class SessionEntry(Struct, frozen=True, tag="session"):
    number: int
    model: str  # the model's path, relative to the recording's folder
    original: str | None  # the path that the application used; None if loaded from bytes
    version: str
    threads: int
    inter_threads: int
    execution_mode: str
    optimization: str
    arena: bool
    memory_pattern: bool
    own_pool: bool
    config: dict[str, str]
    free_dims: dict[str, int]
    free_denotations: dict[str, int]
    custom_ops: tuple[str, ...]
    provider: str
    provider_options: dict[str, str]  # as passed; format 1 also includes the defaults
    started_threads: int | None = None
    weights: tuple[str, ...] = ()  # the initializers that the application replaced
    not_followed: tuple[str, ...] = ()  # settings that a replay cannot reproduce


class Adapter(Struct, frozen=True):
    file: str  # a file name in the journal's folder
    inputs: tuple[str, ...]


class KindEntry(Struct, frozen=True, tag="kind"):
    """Describes a group of calls that differ only in the values of their inputs."""

    number: int
    session: int
    inputs: tuple[tuple[str, str, tuple[tuple[int, ...], ...]], ...]  # a name, a form and shapes
    outputs: tuple[str, ...]
    run_config: dict[str, str]
    adapters: tuple[Adapter, ...] = ()


class LoadEntry(Struct, frozen=True, tag="load"):
    start: int
    ns: int
    own_ns: int  # the recorder's own overhead


class MissedEntry(Struct, frozen=True, tag="missed"):
    cause: str


# A call's kind, start time, duration, recording overhead, priority, and file name ("" for none).
CallEntry = tuple[int, int, int, int, float, str]
Entry = SessionEntry | KindEntry | LoadEntry | MissedEntry | CallEntry
