"""One graph of a decoder, with the role of each input."""

from collections.abc import Mapping, Sequence

from ...core.tensors import Port
from .. import states
from ..source import Source
from . import weights
from .config import Config
from .ports import CacheSizes, axes_of, roles_of


class Decoder:
    """A decoder graph, or an encoder or embedding graph, whose inputs have the same roles."""

    def __init__(
        self, source: Source, inputs: Sequence[Port], outputs: Sequence[Port], config: Config
    ) -> None:
        self.source, self.inputs, self.outputs, self.config = source, inputs, outputs, config
        self.roles = roles_of(inputs, config.input_roles())

    def port(self, *roles: str) -> Port | None:
        """Returns the input with the first of these roles that the graph has, or None."""
        found = (p for role in roles for p in self.inputs if self.roles.get(p.name) == role)
        return next(found, None)

    @property
    def token_axes(self) -> list[int | str]:
        """The first two axes of the token input: the batch axis and the sequence axis."""
        port = self.port("ids", "embeds")
        return [*(axes_of(port) if port else ()), "batch", "sequence"][:2]

    def state_pairs(self, outputs: Sequence[Port], feedback: Mapping[str, str]) -> dict[str, str]:
        """Maps each of this graph's state inputs to the one of `outputs` that feeds it."""
        others = [port for port in self.inputs if port.name not in self.roles]
        named = self.config.cache_names() | {name: output for output, name in feedback.items()}
        input_names = {port.name for port in others}
        output_names = {port.name for port in outputs}
        explicit = {
            name: out for name, out in named.items() if name in input_names and out in output_names
        }
        return states.state_pairs(others, outputs) | explicit

    def cache_sizes(self, batch: int, dims: Mapping[str, int]) -> CacheSizes:
        graph, config = self.source.graph, self.config
        head_size = (graph and weights.head_size(graph)) or config.head_size
        appended = {
            port.name: node.attribute("axis", 0)
            for port in self.inputs
            for node, position in (graph.consumers.get(port.name, ()) if graph else ())
            if node.op == "Concat" and position == 0 and port.shape
        }
        return CacheSizes(batch, self.token_axes[0], head_size, config.cache_heads, dims, appended)

    def table_rows(self, role: str) -> int | None:
        port, graph = self.port(role), self.source.graph
        return weights.table_rows(graph, port.name) if port and graph else None

    @property
    def logits(self) -> Port | None:
        wanted = self.config.genai_decoder.get("outputs", {}).get("logits", "logits")
        if named := [p for p in self.outputs if p.name == wanted or "logits" in p.name.lower()]:
            return named[0]
        states_out = set(self.state_pairs(self.outputs, {}).values())
        rest = [p for p in self.outputs if p.name not in states_out and "float" in p.dtype]
        rest = [p for p in rest if len(p.shape or ()) in (2, 3) and "hidden" not in p.name]
        return rest[0] if rest else None

    @property
    def vocabulary(self) -> int | None:
        width = self.logits.shape[-1] if self.logits and self.logits.shape else None
        sizes = self.table_rows("ids"), width, self.config.number("vocab_size")
        return min((size for size in sizes if isinstance(size, int) and size), default=None)

    @property
    def context(self) -> int | None:
        """The context length: the most tokens that the model can hold."""
        graph = self.source.graph
        limits = self.config.context, self.table_rows("positions")
        rotary = weights.rotary_positions(graph) if graph else None
        return min(filter(None, (*limits, rotary)), default=None)
