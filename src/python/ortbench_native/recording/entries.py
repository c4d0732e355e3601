"""The entries of a recording's files."""

import os
from pathlib import Path

from msgspec import Struct

HEADER, FORMAT = "recording.json", 1


def is_recording(path: Path) -> bool:
    return os.path.isfile(path / HEADER)  # noqa: PTH113  (does not raise on a name that is too long)


class Header(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    command: str
    limit_bytes: int
    wall_ns: int | None = None  # None until the application has ended


class SessionEntry(Struct, frozen=True, tag="session"):
    number: int
    model: str  # its place in the recording
    original: str | None  # None where it was loaded from bytes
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
    provider_options: dict[str, str]


class KindEntry(Struct, frozen=True, tag="kind"):
    number: int
    session: int
    inputs: tuple[tuple[str, str, tuple[tuple[int, ...], ...]], ...]  # a name, a form and shapes
    outputs: tuple[str, ...]
    run_config: dict[str, str]


class LoadEntry(Struct, frozen=True, tag="load"):
    start: int
    ns: int
    own_ns: int  # what recording it cost


class MissedEntry(Struct, frozen=True, tag="missed"):
    cause: str


# A call's kind, start, time, the cost of recording it, its priority, and its file if it had one.
CallEntry = tuple[int, int, int, int, float, str]
Entry = SessionEntry | KindEntry | LoadEntry | MissedEntry | CallEntry
