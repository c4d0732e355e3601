"""A model on disk, of which no more is read than is asked for."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

from .. import _core
from ..core.files import sha256_of, stamp_of
from ..core.tensors import InputSet, Port, Value
from .discovery import ModelFile
from .planning.shortcut import ignores_inputs, unconstrained_inputs

if TYPE_CHECKING:
    from .graph import Graph

_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout", "Sampling")


class Source:
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.byte_size = sum(path.stat().st_size for path in self.file.files)

    def twin(self) -> "Source":
        """The same model, for a second session."""
        _ = self.sha256
        return copy(self)

    @cached_property
    def sha256(self) -> str:
        self._stamp = stamp_of(self.file.files)
        return sha256_of(self.file.files)

    def is_replaced(self) -> bool:
        """True where the files no longer have the contents that were hashed."""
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
        """None unless the file leaves nothing to plan."""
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
        """Paddle's own outputs for each set, if the model was converted from Paddle."""
        if self.file.paddle is None:
            return []
        from .paddle_models.conversion import own_outputs

        return [own_outputs(self.file.paddle, self.file.path, feeds) for feeds in sets]

    def read(self) -> None:
        """Reads now what will be needed, for a caller that would otherwise be waiting."""
        if self.unconstrained_inputs is None:
            _ = self.graph
        _ = self.sha256
