"""Finds which dynamic axes must be equal, what each one is for, and a realistic size for it."""

import math
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...core.tensors import InputSet, Port, numpy_dtype
from ...models.graph import Node
from ...models.operators import RECURRENCES
from .counts import count_inputs, decided_by_values
from .expressions import evaluate, operands_of
from .facts import Facts, Inference
from .roles import AUDIO, BATCH, IMAGE, SEQUENCE, Size, roles_at
from .size_rules import rules_of

_MAX_DEFAULT_ELEMENTS = 1 << 22

_TRIAL_BATCH = 37  # a size that is unlikely to occur in a model by chance

_BATCH_NAME = re.compile(r".*batch.*|n|b|bs|bsz", re.I)
_NO_NAME = re.compile(r"|\?|None|-1")
_GENERATED_NAME = re.compile(r".*\[\d+\]|unk_+\d+|.*dynamic_?(axes|dim).*|s\d+", re.I)
_NO_BATCH_NAME = re.compile(
    r"seq|time|len|token|frame|past|step|height|width|channel|node|edge|patch|^[th]$", re.I
)
_LENGTH_NAME = re.compile("seq|time|frames", re.I)
_SIDE_NAME = re.compile(r"[hw]|.*(height|width).*", re.I)
_HINTS = (
    (re.compile(r"height|width", re.I), IMAGE),
    (re.compile(r"samples|audio|wav", re.I), AUDIO),
    (re.compile(r"channel", re.I), Size(3, "a usual number of channels", guessed=True)),
)


class Axes:
    """The dynamic axes of a model's inputs.

    Axes that the graph forces to be equal form a group with one size. The size is stored under the
    name of the group's representative, its "leader", as in a union-find structure.
    """

    def __init__(
        self, ports: Sequence[Port], ranks: Mapping[str, int], inference: Inference | None
    ) -> None:
        self.layout = {port.name: _named_axes(port, ranks) for port in ports}
        self.expanded = self._untie_expanded(ports, inference) if inference else {}
        declared = [axis for axes in self.layout.values() for axis in axes if isinstance(axis, str)]
        self._formulas = {name: self._formula(name, inference) for name in dict.fromkeys(declared)}
        operands = {name: operands_of(formula) for name, formula in self._formulas.items()}
        self.expressions = {name: found for name, found in operands.items() if found is not None}
        hidden = [operand for found in self.expressions.values() for operand in found]
        self.names = list(dict.fromkeys(declared + hidden))
        self._leaders = {name: name for name in self.names if name not in self.expressions}
        self._demanded: dict[str, Size] = {}
        self._roles: dict[str, Size] = {}
        if inference and self.names:
            self._read_graph(inference.facts(self.layout))
        self.defaults = self._default_sizes()
        if inference and self._correct_by_trial(inference):
            self.defaults = self._default_sizes()
        self.batch_axes = [name for name, size in self.defaults.items() if size == BATCH]

    def leader(self, name: str) -> str:
        while (parent := self._leaders.get(name, name)) != name:
            self._leaders[name] = self._leaders[parent]  # path compression
            name = parent
        return name

    def leaders_of(self, *inputs: str) -> list[str]:
        axes = [axis for name in inputs for axis in self.layout[name] if isinstance(axis, str)]
        names = [name for axis in axes for name in self.expressions.get(axis, [axis])]
        return list(dict.fromkeys(map(self.leader, names)))

    def size(self, name: str, sizes: Mapping[str, Size]) -> Size:
        """Returns an axis's size. Its own entry in `sizes` takes precedence over its leader's."""
        if name in sizes or name not in self.expressions:
            return sizes.get(name) or sizes[self.leader(name)]
        formula = self._formulas[name]
        values = {operand: self.size(operand, sizes).value for operand in self.expressions[name]}
        guessed = any(self.size(operand, sizes).guessed for operand in values)
        reason = "its own formula" if formula == name else formula
        return Size(evaluate(formula, values), reason, guessed)

    def resolve(self, sizes: Mapping[str, Size]) -> dict[str, Size]:
        return {name: self.size(name, sizes) for name in (*self._leaders, *self.expressions)}

    def shapes(self, sizes: Mapping[str, Size]) -> dict[str, tuple[int, ...]]:
        return {name: self._shape(name, sizes) for name in self.layout}

    def sizes_in(self, feeds: InputSet) -> dict[str, int]:
        shapes = {feed.name: feed.tensors[0].shape for feed in feeds if feed.tensors}
        return {
            axis: size
            for name, shape in shapes.items()
            for axis, size in zip(self.layout.get(name, ()), shape, strict=False)
            if isinstance(axis, str)
        }

    def batch_in(self, sizes: Mapping[str, int], batch_axes: Collection[str]) -> int | None:
        found = {size for name, size in sizes.items() if self.leader(name) in batch_axes}
        return found.pop() or None if len(found) == 1 else None

    def is_shown_batch(
        self, leader: str, sizes: Mapping[str, Size], inference: Inference | None
    ) -> bool:
        """Returns whether there is evidence that this axis is the batch axis.

        The evidence is either its name, or that every output has an axis of the same size.
        """
        names = {name for name in self._leaders if self.leader(name) == leader}
        if any(_BATCH_NAME.fullmatch(name) for name in names):
            return True
        outputs = [port for port in inference.graph.outputs if port.shape] if inference else []
        if outputs and all(names.intersection(map(str, port.shape or ())) for port in outputs):
            return True
        if inference is None:
            return False
        wide = dict(sizes) | dict.fromkeys(self.batch_axes, Size(_TRIAL_BATCH, ""))
        facts = inference.facts(self.shapes(wide))
        shapes = list(filter(None, (facts.shape(port.name) for port in inference.graph.outputs)))
        return bool(shapes) and all(_TRIAL_BATCH in shape for shape in shapes)

    def _shape(self, input_name: str, sizes: Mapping[str, Size]) -> tuple[int, ...]:
        axes = self.layout[input_name]
        return tuple(self.size(a, sizes).value if isinstance(a, str) else a for a in axes)

    def _formula(self, name: str, inference: Inference | None) -> str:
        """Returns the expression for an axis's size, which is usually just its name.

        Exporters name a mask's axis `past + 1` even if the model accepts any number of new tokens.
        In that case the 1 is replaced with the axis of the new tokens.
        """
        match = re.fullmatch(r"(\w+) *\+ *1", name)
        if not match:
            return name
        caches = [input_name for input_name, axes in self.layout.items() if match[1] in axes]
        consumers = inference.graph.consumers if inference else {}
        readers = [node.op for cache in caches for node, _ in consumers.get(cache, ())]
        if "Concat" not in readers and "past" not in match[1]:
            return name
        place = next(axes.index(name) for axes in self.layout.values() if name in axes)
        for input_name, axes in self.layout.items():
            new = axes[place] if input_name not in caches and place < len(axes) else None
            if isinstance(new, str) and new.isidentifier():
                return f"{match[1]} + {new}"
        return name

    def _untie_expanded(self, ports: Sequence[Port], inference: Inference) -> dict[str, Node]:
        """Gives separate axis names to the inputs that the graph passes to Expand.

        A recurrent state may be declared with the same axis names as a video frame, although its
        sizes differ. Returns the Expand node of each such input.
        """
        found = {}
        for port in ports:
            axes, readers = self.layout[port.name], inference.graph.consumers.get(port.name, ())
            if "float" in port.dtype and len(axes) > 2 and len(readers) == 1:
                ((node, position),) = readers
                others = {
                    a for name, each in self.layout.items() if name != port.name for a in each
                }
                shared = [a for a in axes[1:] if isinstance(a, str) and a in others]
                if node.op == "Expand" and not position and shared:
                    found[port.name] = node
        for name in found:
            first, *rest = self.layout[name]
            own = (f"{name}[{n}]" if isinstance(a, str) else a for n, a in enumerate(rest, 1))
            self.layout[name] = (first, *own)
        return found

    def _correct_by_trial(self, inference: Inference) -> bool:
        """Corrects the axes' roles and groups by inferring shapes with a trial batch size of 3.

        This helps where shape inference loses the symbolic names. Returns whether anything changed.
        """
        batches = [name for name, size in self.defaults.items() if size == BATCH]
        unsure = [name for name in batches if "batch" not in name.lower()]
        lengths = [
            n
            for n, size in self.defaults.items()
            if size == SEQUENCE and _GENERATED_NAME.fullmatch(n)
        ]
        graph, before = inference.graph, (dict(self._roles), dict(self._leaders))
        recurrences = [node for node in graph.nodes if node.op in RECURRENCES]
        three = Size(3, "")
        if recurrences:
            for name in unsure:
                one, other = (
                    inference.facts(self.shapes(self.defaults | {name: n})) for n in (BATCH, three)
                )
                for node in recurrences:
                    time = node.attribute("layout", 0)
                    steps, width = (
                        [f.dim(node.input(0), axis) for f in (one, other)]
                        for axis in (time, 1 - time)
                    )
                    if (
                        all(isinstance(n, int) for n in steps)
                        and steps[0] != steps[1]
                        and width[0] == width[1]
                    ):
                        self._roles = {name: SEQUENCE} | self._roles | {name: SEQUENCE}
        if unsure and (counts := count_inputs(inference.ports, graph)):
            # An axis that must match a count in another input's values is a length.
            shapes = self.shapes(self.defaults)
            values = {
                p.name: np.full(shapes[p.name], 2, numpy_dtype(p.dtype))
                for p in counts
                if math.prod(shapes[p.name]) <= 64
            }
            without_values, with_values = (
                inference.facts(self.layout),
                inference.facts(self.layout, values=values),
            )
            for relation, *sides in decided_by_values(without_values, with_values):
                for name in (
                    n for n in unsure if n in sides and relation == "broadcast" and 1 not in sides
                ):
                    self._roles = {name: SEQUENCE} | self._roles | {name: SEQUENCE}
        if batches and lengths and len(self.layout) > 1:
            wide = self.defaults | dict.fromkeys(batches, three)
            if broken := self._broadcasts_of_batch(wide, inference):
                for name in lengths[:8]:
                    if self._broadcasts_of_batch(wide | {name: three}, inference) < broken:
                        self._leaders[name] = batches[0]
        return before != (self._roles, self._leaders)

    def _broadcasts_of_batch(self, sizes: Mapping[str, Size], inference: Inference) -> int:
        """Counts the broadcasts of a batch of 3 against a sequence length.

        A batch of 1 would hide these mismatches, because 1 broadcasts against any size.
        """
        facts = inference.facts(self.shapes(sizes))
        rules = (rule for node in facts.graph.nodes for rule in rules_of(node, facts, True))
        return sum(
            r.relation == "broadcast" and {r.left, r.right} == {3, SEQUENCE.value} for r in rules
        )

    def _read_graph(self, facts: Facts) -> None:
        places = {name: place for place, name in enumerate(self.names)}
        for node in facts.graph.nodes:
            for relation, *sides in rules_of(node, facts, in_branches=True):
                if relation not in ("equal", "broadcast"):
                    continue
                names = [side for side in sides if isinstance(side, str) and side in self._leaders]
                fixed = [side for side in sides if isinstance(side, int)]
                if len(names) == 2:
                    first, second = sorted(map(self.leader, names), key=places.__getitem__)
                    self._leaders[second] = first
                elif (
                    names
                    and fixed
                    and not node.conditional
                    and (relation == "equal" or fixed[0] != 1)
                ):
                    self._demanded.setdefault(names[0], Size(fixed[0], f"{node.op} needs it"))
            shape = facts.shape(node.input(0)) or ()
            for axis, role in zip(shape, roles_at(node, shape, facts), strict=False):
                if isinstance(axis, str) and role and axis in self._leaders:
                    # A convolution may process frames as its batch, so a name such as `seq` takes
                    # precedence over the axis's position.
                    is_length = (
                        role == BATCH and _LENGTH_NAME.search(axis) and "batch" not in axis.lower()
                    )
                    self._roles.setdefault(
                        axis, SEQUENCE if is_length and len(shape) == 3 else role
                    )

    def _default_sizes(self) -> dict[str, Size]:
        """Chooses default sizes from the graph's constraints, then from names and positions."""
        sizes: dict[str, Size] = {}

        def offer(name: str, size: Size) -> None:
            if name in self._leaders:
                sizes.setdefault(self.leader(name), size)

        for name, size in (*self._demanded.items(), *self._roles.items()):
            offer(name, size)
        for name in self.names:
            if "batch" in name.lower():
                offer(name, BATCH)
        for axes in self.layout.values():
            for position, axis in enumerate(axes):
                if isinstance(axis, str) and _is_image_side(axes, position):
                    offer(axis, IMAGE)
        has_batch = BATCH in sizes.values()
        for axes in sorted(self.layout.values(), key=lambda axes: len(axes) < 2):
            if axes and isinstance(first := axes[0], str) and not _NO_BATCH_NAME.search(first):
                is_batch = _GENERATED_NAME.fullmatch(first) if has_batch else len(axes) > 1
                if is_batch:
                    offer(first, BATCH)
                    has_batch = has_batch or sizes.get(self.leader(first)) == BATCH
        for name in self.names:
            offer(name, next((size for hint, size in _HINTS if hint.search(name)), SEQUENCE))
        return self._limit_element_count(sizes)

    def _limit_element_count(self, sizes: dict[str, Size]) -> dict[str, Size]:
        """Halves the default lengths where several long axes would make one input too large."""
        for name in self.layout:
            long = [axis for axis in self.leaders_of(name) if sizes[axis] == SEQUENCE]
            while len(long) > 1 and sizes[long[0]].value > 2:
                if math.prod(self._shape(name, sizes)) <= _MAX_DEFAULT_ELEMENTS:
                    break
                halved = Size(
                    sizes[long[0]].value // 2, "kept short: the input has many axes", True
                )
                sizes |= dict.fromkeys(long, halved)
        return sizes


def _named_axes(port: Port, ranks: Mapping[str, int]) -> tuple[int | str, ...]:
    declared = ("",) * ranks[port.name] if port.shape is None else port.shape
    return tuple(
        f"{port.name}[{index}]" if isinstance(axis, str) and _NO_NAME.fullmatch(axis) else axis
        for index, axis in enumerate(declared)
    )


def _is_image_side(axes: Sequence[int | str], position: int) -> bool:
    """Returns whether the axis is one of two dynamic axes next to a small channel axis.

    If the input has no batch axis, the channel axis must have exactly three channels.
    """
    if len(axes) not in (3, 4) or (len(axes) == 3 and not _SIDE_NAME.fullmatch(str(axes[1]))):
        return False
    channels = (1, 3, 4) if len(axes) == 4 else (3,)
    sides = axes[-2:] if axes[-3] in channels else axes[-3:-1] if axes[-1] in channels else ()
    return axes[position] in sides and all(isinstance(side, str) for side in sides)
