"""Turns the constraints on an input into candidate values, best first."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...core.dtypes import DTYPES, DType
from ...core.errors import UsageError
from ...core.tensors import Array, Bounds, Port, Shape, Tensor, from_array, numpy_dtype
from .demands import GRAPH, NAME, Demand, Use
from .extent_rules import EXTENT_RULES
from .facts import UNFORESEEN, Facts
from .shortcut import UNLIMITED, USUAL_FLOATS
from .tracing import MOST_TRACKED, NOT_OURS, Flow, uses
from .value_rules import VALUE_RULES

_POSITIONS = re.compile(r"(^|[^a-z])(pos(_?ids?)?$|position(s|_?ids?)?($|_))", re.I)


_RULES = VALUE_RULES | EXTENT_RULES
_TRIED = "found by trial"


class Choice(NamedTuple):
    tensor: Tensor
    reason: str
    guessed: bool = False


def choices_for(
    port: Port, shape: Shape, facts: Facts | None, lengths: Sequence[int]
) -> list[Choice]:
    name, dtype = port.name, DTYPES[port.dtype]
    if dtype.family == "string":
        if math.prod(shape) > 1 << 28:
            raise UsageError(f"input '{name}' would be larger than memory; use a smaller shape")
        digits = Tensor("string", shape, contents=(b"1",) * math.prod(shape))
        return [Choice(Tensor("string", shape, (3, 8)), "words"), Choice(digits, _TRIED)]
    constraints = _Constraints(dtype, shape)
    if facts:
        for flow, node, position in uses(name, dtype.is_integral, facts):
            with suppress(*UNFORESEEN):
                rule = _RULES.get((node.op, position))
                demand = rule and rule(Use(node, position, flow, facts, dtype, lengths))
                if demand and (demand.mask or not flow.binary):
                    constraints.add(flow, demand)
    elif dtype.is_integral and dtype.bits >= 32:
        unread = Demand("the graph of an .ort file is not read, so kept small", low=0, high=1)
        constraints.add(Flow(name, None), unread)
    if hint := _demand_from_name(name, dtype, shape, lengths):
        constraints.add(Flow(name, None), hint)
    unique: dict[Tensor, Choice] = {}
    for choice in (*constraints.choices(), *_fallbacks(dtype, shape, lengths)):
        unique.setdefault(choice.tensor, choice)
    return list(unique.values())


def _demand_from_name(
    name: str, dtype: DType, shape: Shape, lengths: Sequence[int]
) -> Demand | None:
    if dtype.is_integral and shape and _POSITIONS.search(name):
        return Demand("named like positions, so they count up", strength=NAME, counts_up=True)
    if re.search("mask", name, re.I):
        is_padding_mask = dtype.family == "bool" and re.search("pad", name, re.I)
        wish = 0 if is_padding_mask else 1
        return Demand("named like a mask, so nothing is masked", [wish], strength=NAME)
    if not dtype.is_integral or (math.prod(shape) > 1 and len(shape) > 1):
        return None
    if re.search("^sr$|sampl(e|ing)_?rate", name, re.I):
        return Demand("named like a sample rate", [16000], strength=NAME)
    if lengths and re.search("len(gth)?s?($|_)", name, re.I):
        return Demand("named like a length, so the whole axis", lengths, strength=NAME)
    return None


class _Constraints:
    """Collects the bounds and the preferred values of one input.

    They are tracked for each element of a small input, and for a large input as a whole.
    """

    def __init__(self, dtype: DType, shape: Shape) -> None:
        self._dtype, self._shape = dtype, shape
        count = math.prod(shape)
        self._elements = range(count if 0 < count <= MOST_TRACKED else 1)
        self._bounds: Bounds = dtype.limits if dtype.is_integral else (-math.inf, math.inf)
        self._element_bounds = [self._bounds for _ in self._elements]
        self._limiting: list[Demand] = []
        self._usual: Demand | None = None
        self._counting: Demand | None = None
        self._preferred: dict[int, list[tuple[Demand, float]]] = {}

    def add(self, flow: Flow, demand: Demand) -> None:
        self._usual = self._usual or (demand if demand.usual else None)
        self._counting = self._counting or (demand if demand.counts_up else None)
        slots = list(self._elements if flow.slots is None else flow.slots.ravel().tolist())
        low, high = flow.input_bounds(demand.low, demand.high)
        narrowed = _intersect(self._bounds, low, high, self._dtype)
        if narrowed != self._bounds:
            self._limiting.insert(0, demand)
            self._bounds = narrowed
        for position, element in enumerate(slots):
            if element == NOT_OURS:
                continue
            self._element_bounds[element] = _intersect(
                self._element_bounds[element], low, high, self._dtype
            )
            placed = flow.ordered and flow.slots is not None
            for wish in demand.wishes:
                if not isinstance(wish, int | float):
                    if not wish or (placed and len(wish) != len(slots)):
                        continue
                    wish = wish[position if placed else 0]
                value = wish if demand.direct else flow.input_value(wish)
                self._preferred.setdefault(element, []).append((demand, value))

    def choices(self) -> Iterator[Choice]:
        is_index = any(demand.spread for demand in self._limiting)
        if (
            self._counting
            and self._shape
            and 1 < self._shape[-1] <= math.prod(self._shape) <= 1 << 24
        ):
            positions = np.clip(np.arange(self._shape[-1], dtype=float), *self._bounds)
            yield Choice(
                _tensor_with_values(self._dtype, self._shape, positions), self._counting.reason
            )
        options = {
            element: sorted(found, key=lambda item: -item[0].strength)
            for element, all_found in self._preferred.items()
            # Ids are often compared with a padding id, and that does not make them a mask.
            if (found := [w for w in all_found if not is_index or _overrides_index(w[0])])
        }
        for turn in range(min(max(map(len, options.values()), default=0), 12)):
            picks = {
                element: found[min(turn, len(found) - 1)] for element, found in options.items()
            }
            values = [
                min(max(picks[element][1] if element in picks else 1, low), high)
                for element, (low, high) in zip(self._elements, self._element_bounds, strict=True)
            ]
            reason = "; ".join(dict.fromkeys(demand.reason for demand, _ in picks.values()))
            guessed = any(demand.guessed for demand, _ in picks.values())
            yield Choice(
                _tensor_with_values(self._dtype, self._shape, np.array(values, float)),
                reason,
                guessed,
            )
        yield self._random_choice(is_index)

    def _random_choice(self, is_index: bool) -> Choice:
        dtype, (low, high) = self._dtype, self._bounds
        reason = self._limiting[0].reason if self._limiting else UNLIMITED
        if dtype.family == "bool":
            return Choice(Tensor("bool", self._shape, (high, high)), reason)
        if is_index and high >= 1:
            low = max(low, 0)  # a negative id may be valid after an offset, but is not realistic
        if not (is_index or (dtype.is_integral and dtype.bits <= 8)):
            floats = (0.25, 4) if "e8m0" in dtype.name else USUAL_FLOATS
            usual: Bounds = (1, 8) if dtype.is_integral else floats
            if self._usual and self._usual.usual:
                usual, reason = self._usual.usual, self._usual.reason
            if low >= usual[1]:
                high = min(high, low + usual[1] - usual[0])
            elif high <= usual[0]:
                low = max(low, high - usual[1] + usual[0])
            else:
                low, high = max(low, usual[0]), min(high, usual[1])
            if dtype.is_integral and math.prod(self._shape) == 1:
                low = high  # a single integer may be a count, so it should not be 1 by chance
        return Choice(Tensor(dtype.name, self._shape, (low, high)), reason)


def _overrides_index(demand: Demand) -> bool:
    return demand.strength >= GRAPH and not demand.mask


def _intersect(bounds: Bounds, low: float, high: float, dtype: DType) -> Bounds:
    """Intersects the bounds with a new range. If they do not overlap, the old bounds are kept."""
    low, high = max(bounds[0], low), min(bounds[1], high)
    if dtype.is_integral and low <= high:
        low, high = math.ceil(low), math.floor(high)
    return (low, high) if low <= high else bounds


def _tensor_with_values(dtype: DType, shape: Shape, values: Array) -> Tensor:
    if dtype.is_integral:
        least, greatest = dtype.limits
        values = np.clip(np.round(values), max(least, -(2.0**62)), min(greatest, 2.0**62))
    if values.min() == values.max():
        value = int(values.flat[0]) if dtype.is_integral else float(values.flat[0]) + 0.0
        return Tensor(dtype.name, shape, (value, value))
    return from_array(np.resize(values, shape).astype(numpy_dtype(dtype.name)))


def _fallbacks(dtype: DType, shape: Shape, lengths: Sequence[int]) -> Iterator[Choice]:
    """Yields generic values to try, in case the model has a constraint that no rule covers."""
    count = math.prod(shape)
    ranges: list[Bounds] = [(0.1, 1), (1, 1), (-0.1, 0.1), (1, 2), (0, 0), (-1, -0.1), (0, 255)]
    if dtype.bits < 16:
        ranges.pop()
    if dtype.is_integral:
        ranges = [(1, 1), (0, 1), (0, 0)] if count <= MOST_TRACKED else [(0, 1), (1, 1), (0, 0)]
        if count <= MOST_TRACKED:
            ranges += [(value, value) for value in (*lengths, 2, *(n - 1 for n in lengths), 4, -1)]
        least, greatest = dtype.limits
        ranges = [(low, high) for low, high in ranges if least <= low and high <= greatest]
    for bounds in ranges:
        yield Choice(Tensor(dtype.name, shape, bounds), _TRIED)
    if dtype.is_integral and shape and 1 < shape[-1] <= count <= 1 << 16:
        yield Choice(_tensor_with_values(dtype, shape, np.arange(shape[-1], dtype=float)), _TRIED)
