"""A model on disk, whose graph and hash are read only when they are needed."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

from .. import _core
from ..core.files import sha256_of, stamp_of
from ..core.tensors import InputSet, Port, Value
from .data_flow import ignores_inputs, unconstrained_inputs
from .discovery import ModelFile

if TYPE_CHECKING:
    from .graph import Graph

_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout", "Sampling")


class Source:
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.byte_size = sum(path.stat().st_size for path in self.file.files)

    def copy_for_session(self) -> "Source":
        """Returns a copy for a second session. The hash is computed first, so both share it."""
        _ = self.sha256
        return copy(self)

    @cached_property
    def sha256(self) -> str:
        self._stamp = stamp_of(self.file.files)
        return sha256_of(self.file.files)

    def is_replaced(self) -> bool:
        """Returns whether the files' contents have changed since they were hashed."""
        if "sha256" not in vars(self) or (stamp := stamp_of(self.file.files)) == self._stamp:
            return False
        if len(stamp) < len(self.file.files) or sha256_of(self.file.files) != self.sha256:
            return True
        self._stamp = stamp
        return False

    @cached_property
    def graph(self) -> "Graph | None":
        from .graph import Graph

        return Graph(self.file.skeleton, self.file.path.parent) if self.file.skeleton else None

    @cached_property
    def unconstrained_inputs(self) -> frozenset[Port] | None:
        """The model's inputs if they need no planning, and otherwise None."""
        return unconstrained_inputs(self.file.skeleton) if self.file.skeleton else None

    @cached_property
    def may_be_random(self) -> bool:
        """Whether it has a random operator, or is an .ort file, whose graph is not read."""
        return not self.file.skeleton or any(
            op.startswith(_RANDOM_OPERATORS)
            for op in _core.model_operators(self.file.skeleton.content)
        )

    @cached_property
    def ignores_inputs(self) -> bool:
        """Whether no output depends on an input's values."""
        return bool(self.file.skeleton and ignores_inputs(self.file.skeleton))

    def paddle_outputs(self, sets: Sequence[InputSet]) -> list[list[Value]]:
        """Returns Paddle's outputs for each set, or [] unless the model came from Paddle."""
        if self.file.paddle is None:
            return []
        from .paddle.conversion import own_outputs

        return [own_outputs(self.file.paddle, self.file.path, feeds) for feeds in sets]

    def read(self) -> None:
        """Reads the hash and any graph that planning needs, while the caller would be idle."""
        if self.unconstrained_inputs is None:
            _ = self.graph
        _ = self.sha256
