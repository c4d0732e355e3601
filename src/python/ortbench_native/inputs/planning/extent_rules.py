"""Rules for inputs whose values are shapes, axes or counts."""

import math

from .demands import EXACT, Demand, Use, Wish, always, table

_DEFAULT_COUNT = 8  # large enough to measure, but too small to look like a hang or to fill memory
_IMAGE_SIDE = 224


def _matching_shapes(use: Use, *shapes: list[int] | None) -> list[Wish]:
    return [shape for shape in shapes if shape is not None and len(shape) == use.elements]


def _shapes_of_inputs(use: Use) -> list[Wish]:
    names = (name for name in use.facts.graph.declared if name not in use.facts.graph.producers)
    return _matching_shapes(
        use, *(use.facts.sizes(name) for name in names if name != use.flow.name)
    )


def _weight_sizes_after(use: Use) -> list[int]:
    """Returns the sizes of the next operators' operands, as candidates for the last axis."""
    consumers = use.facts.graph.consumers.get(use.node.outputs[0], ())
    others = (name for node, _ in consumers for name in node.inputs)
    return [size for name in others for size in use.facts.sizes(name) or ()]


def _reshape(use: Use) -> Demand:
    reason, data = "the target of Reshape, so it covers every element", use.sizes()
    parts = use.facts.parts(use.node.inputs[1]) or [None] * use.elements
    open_slots = [slot for slot, size in enumerate(parts) if size is None]
    if data is None or not open_slots:
        return Demand(reason, [[*[1] * (use.elements - 1), -1], *use.lengths, 1])
    copied = dict(enumerate(data))
    fixed = [size or copied.get(slot, 1) for slot, size in enumerate(parts) if size is not None]
    rest = math.prod(data) // max(abs(math.prod(fixed)), 1)

    def filled(*trailing: int) -> list[int]:
        sizes = [*[1] * len(open_slots), *trailing][-len(open_slots) :]
        chosen = dict(zip(open_slots, sizes, strict=True))
        return [chosen.get(slot, size or 0) for slot, size in enumerate(parts)]

    wishes = _matching_shapes(
        use, use.declared_output, data if len(open_slots) == len(data) else None
    )
    last_sizes = _weight_sizes_after(use) + data[::-1]
    divisors = [size for size in last_sizes if size and not rest % size]
    if len(open_slots) > 1:
        wishes += [filled(rest // size, size) for size in divisors]
    elif -1 in parts:
        wishes += [filled(size) for size in divisors]
    return Demand(reason, [*wishes, filled(rest), *_shapes_of_inputs(use)], strength=EXACT)


def _extent(use: Use) -> int:
    return _DEFAULT_COUNT if use.elements <= 4 else 2


def _expand(use: Use) -> Demand:
    data = [*[1] * use.elements, *(use.sizes() or [])][-use.elements :]
    grown = [_extent(use) if size == 1 else size for size in data]
    wishes = [*_matching_shapes(use, use.declared_output), grown, *_shapes_of_inputs(use), data]
    return Demand("the shape for Expand", wishes, strength=EXACT)


def _new_shape(use: Use) -> Demand:
    wishes = [*_matching_shapes(use, use.declared_output), _extent(use), *_shapes_of_inputs(use)]
    return Demand(f"the shape for {use.node.op}", [*wishes, *use.lengths, 1])


def _tile(use: Use) -> Demand:
    data, output = use.sizes(), use.declared_output
    exact = None
    if data and output and len(data) == len(output) and all(data):
        exact = [whole // part for whole, part in zip(output, data, strict=True)]
    return Demand("the repeats of Tile", [*_matching_shapes(use, exact), 2, 1])


def _top_k(use: Use) -> Demand:
    axis = use.node.attribute("axis", -1)
    size, output = use.size(0, axis), use.declared_output
    wishes = [output[axis]] if output and -len(output) <= axis < len(output) else []
    return Demand("k of TopK", [*wishes, min(size or 1, 5), 1], 1, size or math.inf)


def _range_limit(use: Use) -> Demand:
    start = use.scalar(0) or 0
    downward = (use.scalar(2) or 1) < 0
    counts = [*use.lengths, 2 * _DEFAULT_COUNT, 4, 1]
    wishes = [start - count if downward else start + count for count in counts]
    return Demand("the limit of Range", wishes, guessed=not use.lengths)


def _range_start(use: Use) -> Demand:
    limit = use.scalar(1)
    return Demand(
        "the start of Range", [0 if limit is None or limit > 0 else limit - _DEFAULT_COUNT]
    )


def _slice_ends(use: Use) -> Demand:
    data, axes = use.sizes(), use.facts.values.get(use.node.input(3))
    whole: Wish = max(data or use.lengths or [_DEFAULT_COUNT])
    if data and (axes is not None or not use.node.input(3)):
        chosen = range(use.elements) if axes is None else axes.ravel().tolist()
        whole = [data[axis % len(data)] for axis in chosen]
    return Demand("the end of Slice, so the whole axis", [whole, *use.lengths, 1])


def _axes(use: Use) -> Demand:
    rank, count = use.rank(), use.elements
    first, last = list(range(count)), list(range(max(rank - count, 0), max(rank, count)))
    wishes = [first, last] if use.node.op in ("Slice", "Unsqueeze") else [last, first]
    data, output = use.sizes(), use.declared_output
    if use.node.op == "Squeeze" and data:
        wishes.insert(0, [axis for axis, size in enumerate(data) if size == 1][:count])
    elif use.node.op == "Unsqueeze" and output:
        wishes.insert(0, [axis for axis, size in enumerate(output) if size == 1][-count:])
    elif data and output and len(data) == len(output):
        wishes.insert(0, [axis for axis, size in enumerate(data) if size != output[axis]])
    return Demand(f"the axes of {use.node.op}", _matching_shapes(use, *wishes), strength=EXACT)


def _split(use: Use) -> Demand:
    whole = use.size(0, use.node.attribute("axis", 0)) or use.elements
    even = [whole // use.elements + (part < whole % use.elements) for part in range(use.elements)]
    if use.node.op == "SplitToSequence" and use.rank(1) == 0:
        even = [1]
    return Demand(f"the parts of {use.node.op}, which add up to the axis", [even], strength=EXACT)


def _resized_axes(use: Use) -> list[int]:
    data = use.sizes() or [1] * use.elements
    return list(use.node.attribute("axes") or range(len(data)))


def _resize_scales(use: Use) -> Demand:
    rank = use.rank() or use.elements
    wish = [2 if axis % rank >= min(2, rank - 1) else 1 for axis in _resized_axes(use)]
    if use.node.op == "Resize" and use.position == 1 and len(use.node.inputs) > 2:
        half = use.elements // 2
        return Demand("the region of Resize, so all of it", [[0] * half + [1] * half])
    return Demand(f"the scales of {use.node.op}", [*_matching_shapes(use, wish), 1])


def _resize_sizes(use: Use) -> Demand:
    data, output = use.sizes() or [], use.declared_output
    doubled = [size * (2 if axis >= 2 else 1) for axis, size in enumerate(data)]
    shapes = filter(None, (output, doubled, data))
    wishes = ([shape[axis % len(shape)] for axis in _resized_axes(use)] for shape in shapes)
    if not (data or output) and use.elements > 2:  # the input sets the size of a generated image
        picture = [1, 1, *[_IMAGE_SIDE] * (use.elements - 2)]
        return Demand(
            f"the sizes for {use.node.op}, so a usual image",
            [picture, _DEFAULT_COUNT],
            guessed=True,
        )
    return Demand(
        f"the sizes for {use.node.op}",
        [*_matching_shapes(use, *wishes), _DEFAULT_COUNT],
        guessed=not output,
    )


def _col2im(use: Use) -> Demand:
    """Chooses an image shape or a block shape that matches the size of Col2Im's input."""
    data, output, count = use.sizes() or [1, 1, 1], use.declared_output, use.elements
    if use.position == 1:
        wishes = _matching_shapes(
            use, output[2:] if output else None, [*[1] * (count - 1), data[-1]]
        )
        return Demand("the image shape of Col2Im", wishes)
    cells = data[1] // output[1] if output else 1
    blocks = [[*[1] * (count - 1), cells], [cells, *[1] * (count - 1)]]
    return Demand("the block shape of Col2Im", [round(cells ** (1 / count)), *blocks])


def _grid_size(use: Use) -> Demand:
    output = use.declared_output
    sides = output[1:-1] if output else [_DEFAULT_COUNT] * (use.elements - 2)
    return Demand("the size for AffineGrid", [[use.size(0, 0) or 1, 3, *sides]])


def _signal_length(use: Use) -> Demand:
    length = use.size(2, 0) if use.node.op == "STFT" else None
    return Demand(f"a length in {use.node.op}", [length or 2 * _DEFAULT_COUNT, 4])


EXTENT_RULES = table(
    ("Reshape", [1], _reshape),
    ("Expand", [1], _expand),
    ("ConstantOfShape", [0], _new_shape),
    ("CenterCropPad", [1], _new_shape),
    ("MaxUnpool", [2], _new_shape),
    ("Tile", [1], _tile),
    ("TopK", [1], _top_k),
    ("Range", [0], _range_start),
    ("Range", [1], _range_limit),
    ("Range", [2], always("the step", 1, -1)),
    (
        "Loop",
        [0],
        lambda use: Demand("the trip count of Loop", [_DEFAULT_COUNT, 2, 1], guessed=True),
    ),
    ("Slice", [1], always("the start", 0)),
    ("Slice", [2], _slice_ends),
    ("Slice", [4], always("the step", 1)),
    ("Slice Pad", [3], _axes),
    ("Squeeze Unsqueeze ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd", [1], _axes),
    ("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", [1], _axes),
    ("CumSum CumProd", [1], always("the axis", -1, 0)),
    ("DFT", [2], always("the axis", 1, 0)),
    ("Pad", [1], always("the padding", 1, 0)),
    ("Split SplitToSequence", [1], _split),
    ("Resize", [1, 2], _resize_scales),
    ("Upsample", [1], _resize_scales),
    ("Resize", [3], _resize_sizes),
    ("Col2Im", [1, 2], _col2im),
    ("AffineGrid", [1], _grid_size),
    ("OneHot", [1], always("the depth", _DEFAULT_COUNT)),
    ("Trilu", [1], always("the diagonal", 0)),
    ("DFT", [1], _signal_length),
    ("STFT", [3], _signal_length),
    ("STFT", [1], always("the frame step", _DEFAULT_COUNT, 1)),
    ("HannWindow HammingWindow BlackmanWindow", [0], always("the size", 128, 2 * _DEFAULT_COUNT)),
    ("MelWeightMatrix", [0], always("the bins", _DEFAULT_COUNT)),
    ("MelWeightMatrix", [1], always("the DFT length", 512)),
    ("MelWeightMatrix", [2], always("the sample rate", 16000)),
    ("MelWeightMatrix", [3], always("the lower edge", 0)),
    ("MelWeightMatrix", [4], always("the upper edge", 4000)),
)
