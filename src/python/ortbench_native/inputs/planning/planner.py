"""Builds a full set of inputs from the graph, the user's flags and the search's decisions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...core.case import Workload
from ...core.dtypes import NAMES_IN_ONNX
from ...core.errors import BenchmarkError, NoBatchAxis
from ...core.tensors import Feed, InputSet, Port, Shape
from ...core.text import listing
from ...models.graph import Graph, Node
from ...models.operators import BROADCASTS, CONVOLUTIONS, POOLS, RECURRENCES, VALUE_PRESERVING
from ..stated_sizes import StatedSizes
from . import categories, counts
from .axes import Axes
from .choices import Choice, choices_for
from .facts import Facts, Inference
from .overrides import given_shapes, pin, pinned_sizes, read_overrides, with_shape
from .roles import BATCH, IMAGE, Size
from .shortcut import seed_for
from .solver import Solver

_SEQUENCE_ITEMS = 3
_DEFAULT_RANK = 2
_RANKS = {"Gemm": 2, "DepthToSpace": 4, "SpaceToDepth": 4, "GlobalAveragePool": 4, "LRN": 4}


class Decisions(NamedTuple):
    """The changes that the search makes to the plan that was derived from the graph."""

    ranks: Mapping[str, int] = {}
    sizes: Mapping[str, int] = {}
    values: Mapping[str, int] = {}  # for each input, an index into its list of choices


class Layout(NamedTuple):
    axes: Axes
    sizes: dict[str, Size]
    free: list[str]  # the group leaders (see Axes) whose sizes the user did not set
    batch_axes: list[str]
    shapes: dict[str, Shape]
    choices: dict[str, list[Choice]]


class Proposal(NamedTuple):
    feeds: InputSet
    layout: Layout


def with_unknown_ranks(ports: Sequence[Port], graph: Graph | None) -> list[Port]:
    """Marks the inputs of unknown rank. The runtime reports them as scalars, unlike the file."""
    unknown = {port.name for port in graph.inputs if port.shape is None} if graph else set()
    return [replace(port, shape=None) if port.name in unknown else port for port in ports]


def overridable_ports(graph: Graph | None) -> list[Port]:
    """Returns the weights that are also listed as inputs. From IR version 4, they can be fed."""
    if graph is None or graph.ir_version < 4:
        return []
    types = {name: graph.weights[name].tensor_type.elem_type for name in graph.overridable}
    return [Port(name, "tensor", NAMES_IN_ONNX.get(n, ""), None) for name, n in types.items()]


class Planner:
    def __init__(self, ports: Sequence[Port], graph: Graph | None, workload: Workload) -> None:
        for port in ports:
            if port.kind != "map" and (port.kind not in ("tensor", "sequence") or not port.dtype):
                raise BenchmarkError(
                    f"input '{port.name}' is a {port.kind} that cannot be made; only tensors, maps "
                    "and sequences of tensors can, so export the model with those"
                )
        self.ports, self.graph, self._workload = ports, graph, workload
        self._inference = Inference(graph, ports) if graph else None
        self._stated = StatedSizes(workload.model, graph.metadata if graph else {})
        self._overrides = read_overrides(workload, [port for port in ports if port.kind != "map"])
        for index, port in enumerate(ports):
            if port.kind == "map":
                self._overrides[port.name] = categories.map_feed(
                    port, graph, seed_for(workload, index)
                )
        self._shapes = given_shapes(workload, self._overrides)
        self.open_ranks = [
            p.name for p in ports if p.shape is None and p.dtype and p.name not in self._shapes
        ]
        self._ranks = {name: _likely_rank(name, graph) for name in self.open_ranks}
        self._ranks |= {port.name: 0 for port in ports if port.kind == "map"}
        self._ranks |= {name: len(shape) for name, shape in self._shapes.items()}
        self._layouts: dict[object, Layout] = {}

    def propose(self, decisions: Decisions) -> Proposal:
        key = tuple(decisions.ranks.items()), tuple(decisions.sizes.items())
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(decisions.ranks, decisions.sizes)
        layout = self._layouts[key]
        feeds = (
            self._feed(index, port, layout, decisions.values.get(port.name, 0))
            for index, port in enumerate(self.ports)
        )
        return Proposal(tuple(feeds), layout)

    def axes_for(self, feeds: InputSet) -> Axes:
        """Returns the axes of inputs that were not planned here, such as the user's own data."""
        ranks = {feed.name: len(feed.tensors[0].shape) for feed in feeds if feed.tensors}
        return Axes(self.ports, self._ranks | ranks, self._inference)

    def _feed(self, index: int, port: Port, layout: Layout, pick: int) -> Feed:
        override = self._overrides.get(port.name)
        if isinstance(override, Feed):
            return override
        if override:
            choice = Choice(with_shape(override, layout.shapes[port.name]), "given by --input")
        else:
            options = layout.choices[port.name]
            if port.optional and pick >= len(options):
                return Feed(port.name, (), reason="left out, as found by trial")
            choice = options[min(pick, len(options) - 1)]
        tensor, reason, guessed = choice
        names = [axis for axis in layout.axes.layout[port.name] if isinstance(axis, str)]
        sizes = [f"{n}={layout.sizes[n].value} ({layout.sizes[n].reason})" for n in names]
        sequence = port.kind == "sequence"
        items = range(_SEQUENCE_ITEMS if sequence else 1)
        tensors = tuple(replace(tensor, seed=seed_for(self._workload, index, n)) for n in items)
        guessed = guessed or sequence or port.name in self.open_ranks
        guessed = guessed or any(layout.sizes[name].guessed for name in names)
        reason = "; ".join([reason, *dict.fromkeys(sizes)])
        return Feed(port.name, tensors, sequence, reason, guessed=guessed)

    def _lay_out(self, ranks: Mapping[str, int], tried: Mapping[str, int]) -> Layout:
        axes = Axes(self.ports, self._ranks | dict(ranks), self._inference)
        pins = pinned_sizes(self._workload, self._shapes, axes)
        batch_axes = axes.batch_axes
        if self._workload.batch:
            _pin_batch(pins, axes, self._workload.batch)
        elif batches := [pins[name] for name in batch_axes if name in pins]:
            pins = dict.fromkeys(batch_axes, batches[0]) | pins
        given = set(pins)
        free = [name for name in axes.defaults if name not in pins]
        pins |= {
            name: Size(size, "found by trial", True) for name, size in tried.items() if name in free
        }
        sizes, facts = axes.defaults | self._stated_sizes(axes, free) | pins, None
        if self._inference:
            sizes, facts = _solve_sizes(axes, self._inference, sizes, pins)
        batch_axes = [name for name in batch_axes if name in given or sizes[name] == BATCH]
        shapes = axes.shapes(sizes)
        lengths = _lengths(axes, sizes, set(batch_axes))
        choices: dict[str, list[Choice]] = {name: [] for name in self._overrides}
        for port in self.ports:
            if port.name not in choices:
                choices[port.name] = choices_for(port, shapes[port.name], facts, lengths)
        if self._inference:
            for name, choice in self._better_choices(self._inference, choices, shapes, lengths):
                choices[name].insert(0, choice)
        for name in batch_axes:
            if name not in given and not axes.is_shown_batch(name, sizes, self._inference):
                sizes = sizes | {name: Size(1, "taken for the batch axis", guessed=True)}
        return Layout(axes, axes.resolve(sizes), free, batch_axes, shapes, choices)

    def _stated_sizes(self, axes: Axes, free: Sequence[str]) -> dict[str, Size]:
        guessed, found = [n for n in free if axes.defaults[n].guessed], dict[str, Size]()
        for input_name in axes.layout:
            sides = [
                n for n in axes.leaders_of(input_name) if n in guessed and axes.defaults[n] == IMAGE
            ]
            if len(sides) in (1, 2) and (stated := self._stated.image_sides()):
                is_width = len(sides) == 1 and axes.layout[input_name][-1] == sides[0]
                found |= {
                    n: Size(v, f"stated by {stated[1]}")
                    for n, v in zip(sides, stated[0][is_width:], strict=False)
                }
        for name in guessed:
            if stated := self._stated.named(name):
                found[name] = Size(stated[0][0], f"stated by {stated[1]}")
        return found

    def _better_choices(
        self,
        inference: Inference,
        choices: Mapping[str, list[Choice]],
        shapes: Mapping[str, Shape],
        lengths: Sequence[int],
    ) -> Iterator[tuple[str, Choice]]:
        """Yields choices for counts and categories, which no single operator's rule can find."""
        ports = [port for port in self.ports if choices[port.name]]
        for port in counts.count_inputs(ports, inference.graph):
            if found := counts.fitted(port, choices[port.name][0], inference, shapes, lengths):
                yield port.name, found
        if categories.has_lists(inference.graph):
            rows = {name: (1, *shape[1:]) if shape else () for name, shape in shapes.items()}
            facts = inference.facts(rows)
            for port in ports:
                usual, seed = (
                    choices[port.name][0].tensor,
                    seed_for(self._workload, self.ports.index(port)),
                )
                if found := categories.listed_choice(port, usual, facts, seed):
                    yield port.name, found


def _solve_sizes(
    axes: Axes, inference: Inference, sizes: dict[str, Size], pins: Mapping[str, Size]
) -> tuple[dict[str, Size], Facts]:
    """Solves for the sizes. An expanded input's axes stay at 1 until the others are solved."""
    small = {
        axis: Size(1, "expanded by the graph")
        for name in axes.expanded
        for axis in axes.layout[name][1:]
        if isinstance(axis, str) and axis not in pins
    }
    solver = Solver(axes, inference, {**pins, **small})
    first, facts = solver.solve(sizes | small)
    sides = [name for name, size in sizes.items() if size == IMAGE and first[name].guessed]
    sizes = solver.fit_declared_outputs(first, sides) if len(sides) in (1, 2) else dict(first)
    facts = facts if sizes == first else inference.facts(axes.shapes(sizes))
    for name, node in axes.expanded.items():
        target = facts.values[node.input(1)].tolist() if node.input(1) in facts.values else []
        pairs = zip(axes.layout[name][::-1], target[::-1], strict=False)
        sizes = sizes | {str(a): Size(n, "as the graph expands it") for a, n in pairs if a in small}
    return sizes, inference.facts(axes.shapes(sizes)) if small else facts


def _pin_batch(pins: dict[str, Size], axes: Axes, batch: int) -> None:
    batch_axes = set(axes.batch_axes)
    for name in axes.names:
        if axes.leader(name) in batch_axes:
            pin(pins, axes, name, Size(batch, "given by --batch"))
    leading = {shape[0] for shape in axes.layout.values() if len(shape) > 1}
    if not batch_axes and batch not in (leading or {1}):
        advice = f"--dim with one of {listing(axes.names)}" if axes.names else "a dynamic export"
        raise NoBatchAxis(
            f"it has no dynamic batch axis, so --batch {batch} cannot apply; use {advice}"
        )


def _lengths(axes: Axes, sizes: dict[str, Size], batch_axes: set[str]) -> list[int]:
    """Returns the sizes that a length input might refer to, with dynamic axes first."""
    dynamic = [sizes[name].value for name in axes.defaults if name not in batch_axes]
    fixed = [n for shape in axes.layout.values() for n in shape[1:] if isinstance(n, int)]
    return [size for size in dict.fromkeys(dynamic + fixed) if size > 1][:4]


def _likely_rank(name: str, graph: Graph | None) -> int:
    """Returns the rank that the nearest consumer needs, skipping shape-preserving operators."""
    if graph is None:
        return _DEFAULT_RANK
    pending = [name]
    for value in pending:
        for node, position in graph.consumers.get(value, ()):
            if (rank := _rank_at(node, position, graph)) is not None:
                return rank
            keeps_shape = (
                node.op in BROADCASTS or len(node.inputs) == 1 or node.op in VALUE_PRESERVING
            )
            if keeps_shape and len(pending) < 32:
                pending += node.outputs[:1]
    return _DEFAULT_RANK


def _rank_at(node: Node, position: int, graph: Graph) -> int | None:
    if node.op in ("Range", "If") or (node.op == "Loop" and position < 2):
        return 0
    if position:
        return 1 if node.op in ("Reshape", "Expand", "Tile", "Slice", "TopK") else None
    if node.op in CONVOLUTIONS and (kernel := node.input(CONVOLUTIONS[node.op])) in graph.weights:
        return len(graph.weights[kernel].tensor_type.shape.dim)
    if node.op in POOLS:
        return 2 + len(node.attribute("kernel_shape", ()))
    if node.op == "Transpose" and node.attribute("perm"):
        return len(node.attribute("perm"))
    return 3 if node.op in RECURRENCES else _RANKS.get(node.op)
