"""A model on disk, of which no more is read than is asked for."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from .discovery import ModelFile, sha256_of

if TYPE_CHECKING:
    from .graph import Graph


class Source:
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.byte_size = sum(path.stat().st_size for path in self.file.files)

    @cached_property
    def sha256(self) -> str:
        return sha256_of(self.file.files)

    @cached_property
    def graph(self) -> Graph | None:
        from .graph import Graph

        return Graph(self.file.skeleton, self.file.path.parent) if self.file.skeleton else None

    def read(self) -> None:
        """Reads now what will be needed, for a caller that would otherwise be waiting."""
        _ = self.graph, self.sha256
