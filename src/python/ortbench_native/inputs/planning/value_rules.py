"""Rules for inputs whose values are indices, divisors, lengths or masks, or have a domain."""

from onnx import GraphProto

from ...core.text import plural
from ...models.graph import COUNTER, SEARCHES
from ...models.operators import CONVOLUTIONS, PRODUCTS, RECURRENCES, VALUE_PRESERVING
from .demands import EXACT, GUESS, NAME, Demand, DemandRule, RuleTable, Use, always, table
from .tracing import MOST_TRACKED, uses

_HEAVY = {*CONVOLUTIONS, *PRODUCTS, *RECURRENCES, "Gemm", "Attention"}
_POSITIONS, _NEW_TOKENS = "positions, so they count up", 32
_MASKING_OFFSET = 1e3  # a score this far below the rest is masked out


def _rows(use: Use, rows: int | None) -> Demand:
    if not rows:
        return Demand(f"an index for {use.node.op}, of unknown range", low=0, high=1, spread=True)
    reason = f"indexes {plural(rows, 'row')} in {use.node.op}"
    return Demand(reason, low=0, high=rows - 1, spread=True)


def _index(position: int, axis: int | None = None) -> DemandRule:
    def rule(use: Use) -> Demand:
        chosen = use.node.attribute("axis", use.node.attribute("gather_axis", 0))
        return _rows(use, use.size(position, chosen if axis is None else axis))

    return rule


def _index_nd(use: Use) -> Demand:
    first = use.node.attribute("batch_dims", 0)
    sizes = (use.sizes() or [])[first : first + (use.size(1, -1) or 1)]
    return _rows(use, min(sizes, default=None))


def _divisor(use: Use) -> Demand:
    if use.dtype.is_integral:
        return Demand(f"a divisor in {use.node.op}", low=1)
    return Demand(
        f"a divisor in {use.node.op}", [1] if use.elements == 1 else [], low=0.5, strength=NAME
    )


def _length(position: int, axis: int | None = None) -> DemandRule:
    def rule(use: Use) -> Demand:
        time = use.node.attribute("layout", use.node.attribute("time_axis", 0))
        length = use.size(position, time if axis is None else axis)
        reason = f"a length in {use.node.op}, so the whole axis"
        return Demand(reason, [length] if length else [*use.lengths, 1], 0, length or float("inf"))

    return rule


def _compared(use: Use) -> Demand | None:
    """Recognises a length input by `positions < length`, which is how models build a mask."""
    other = use.other_operand
    reason = "a length that is compared with positions, so the whole axis"
    span, values = use.facts.span(other), use.facts.values.get(other)
    counts_up = values is None or values.ravel().tolist() == [*range(values.size)]
    if span and span[0] < span[1] and counts_up:
        return Demand(reason, [span[1] + 1])
    if span or not use.dtype.is_integral or not use.lengths:
        return None
    for _ in range(6):  # walk back through the casts and reshapes that may follow a Range
        if producers := use.facts.graph.producers.get(other):
            node = producers[0]
            if node.op == "Range":
                return Demand(reason, use.lengths)
            other = node.input(0)
    return None


def _matched(use: Use) -> Demand | None:
    """Prefers the constant that the input is compared with, if the result selects rows.

    With any other value, no row would be selected and the work would be skipped.
    """
    number = use.facts.scalar(use.other_operand)
    readers = use.facts.graph.consumers.get(use.node.outputs[0], ())
    if number is None or not any(node.op in ("Compress", "NonZero") for node, _ in readers):
        return None
    return Demand("selects rows, so all are selected", [number], strength=GUESS)


def _maybe_mask(use: Use) -> Demand | None:
    is_binary = use.flow.binary and use.dtype.is_integral
    if not is_binary and use.dtype.name not in ("bool", "int32", "int64"):
        return None
    reason = f"used like a mask in {use.node.op}, so nothing is masked"
    return Demand(reason, [1], strength=GUESS, mask=True, direct=True)


def _factor(use: Use) -> Demand | None:
    if _feeds_sinusoid(use):
        return Demand(_POSITIONS, counts_up=True)
    if use.node.op == "MatMul" and not use.position and (raw := _raw_signal(use)):
        return raw
    if use.other_operand in use.facts.graph.weights:
        return None
    if use.dtype.family == "float":
        single = use.elements == 1 and use.node.op == "Mul"
        return Demand("a factor in Mul", [1], strength=GUESS, direct=True) if single else None
    is_cast = use.flow.name not in use.facts.graph.declared
    return _maybe_mask(use) if is_cast else None


def _added_mask(use: Use) -> Demand | None:
    scale, least = use.flow.scale, use.flow.least
    can_mask = abs(scale) >= _MASKING_OFFSET and min(least, least + scale) <= -_MASKING_OFFSET
    if not can_mask or use.other_operand in use.facts.values:
        return None
    return Demand("a mask that is added to scores, so nothing is masked", [0], mask=True)


def _selection(use: Use) -> Demand | None:
    for position, wish in ((1, 0), (2, 1)):
        filler = use.scalar(position)
        if filler is not None and filler <= -_MASKING_OFFSET:
            return Demand("a mask that Where applies, so nothing is masked", [wish], mask=True)
    return _maybe_mask(use)


def _attention_mask(use: Use) -> Demand | None:
    if not use.dtype.is_integral:
        return None
    if use.rank(use.position) == 1 and use.dtype.name != "bool" and use.node.proto.domain:
        return Demand(f"the lengths of {use.node.op}", [use.size(0, 1) or 1])
    return Demand(f"the mask of {use.node.op}, so nothing is masked", [1], mask=True)


def _rotary_positions(use: Use) -> Demand | None:
    is_contrib = bool(use.node.proto.domain)
    if use.position != (1 if is_contrib else 3):
        return None
    return _rows(use, use.size(2, 0))._replace(reason=_POSITIONS, counts_up=True)


def _raw_signal(use: Use) -> Demand | None:
    """Recognises raw pixels or audio: the graph scales them down or subtracts a large mean."""
    scale, offset = abs(use.flow.scale), -use.flow.least
    if use.dtype.family != "float" or use.dtype.bits < 16 or use.elements <= MOST_TRACKED:
        return None
    if 1 / 300 < scale < 1 / 50 or (scale == 1 and 90 < offset < 140):
        return Demand("pixels that the graph scales itself", usual=(0, 255))
    if 1 / 33000 < scale < 1 / 32000:
        return Demand("16-bit sound that the graph scales itself", usual=(-32768, 32767))
    return None


def _feeds_sinusoid(use: Use) -> bool:
    """Returns whether an integer input is a factor of a Sin or Cos argument, as positions are."""
    pending = list(use.node.outputs[:1])
    for name in pending:
        for node, _ in use.facts.graph.consumers.get(name, ()):
            if node.op in ("Sin", "Cos"):
                return use.dtype.is_integral
            if node.op in (*VALUE_PRESERVING, "Concat", "Mul") and len(pending) < 8:
                pending += node.outputs[:1]
    return False


def _cache_length(offset: int) -> DemandRule:
    def rule(use: Use) -> Demand | None:
        past, new = use.size(3, 2) or 0, use.size(0, 1)
        wishes = [past + new + offset, max(past, new) + offset] if new else []
        return Demand(f"the cached and the new tokens of {use.node.op}", wishes, strength=EXACT)

    return rule


def _generated_length(offset: int) -> DemandRule:
    def rule(use: Use) -> Demand:
        has_encoder = use.node.attribute("model_type", 0) != 0
        prompt = 4 if has_encoder else use.size(0, 1) or 1
        wishes = [prompt + count + offset for count in (_NEW_TOKENS, 8, 2)]
        reason = f"the length for {use.node.op}: the prompt and up to {_NEW_TOKENS} new tokens"
        return Demand(reason, wishes, strength=EXACT, guessed=True)

    return rule


def _power(use: Use) -> Demand | None:
    exponent = use.scalar(1)
    is_safe = exponent is not None and exponent >= 0 and exponent.is_integer()
    return None if is_safe else Demand("the base of Pow", low=0.5)


def work_in(graph: GraphProto) -> int:
    """Estimates a graph's work, well enough to tell a branch that computes from a shortcut."""
    return sum(
        (20 if node.op_type in _HEAVY else node.op_type not in ("Identity", "Constant"))
        + sum(work_in(attribute.g) for attribute in node.attribute)
        for node in graph.node
    )


def _if_condition(use: Use) -> Demand:
    taken, other = (work_in(use.node.attribute(f"{b}_branch")) for b in ("then", "else"))
    wishes = [0, 1] if other > 2 * taken else [1, 0]
    reason = "the condition of If, for a branch that works"
    # A number that is only compared is not a flag, and keeps its own values.
    return Demand(reason, wishes if use.dtype.is_integral else [], strength=GUESS, mask=True)


def _trip_count_limit(use: Use) -> Demand | None:
    """Limits a loop's trip count to the size of any table that its counter indexes."""
    limits = []
    for flow, node, position in uses(use.node.outputs[0], True, use.facts):
        if node.op.startswith("Gather") and position == 1 and not flow.binary:
            demand = VALUE_RULES[node.op, 1](use._replace(node=node, position=1, flow=flow))
            limits += [flow.input_bounds(demand.low, demand.high)[1] + 1] if demand else []
    if not limits:
        return None
    return Demand("a trip count whose counter is an index", [min(limits)], 1, min(limits), EXACT)


VALUE_RULES: RuleTable = table(
    ("Gather GatherElements GatherBlockQuantized Scatter ScatterElements", [1], _index(0)),
    ("GatherND ScatterND", [1], _index_nd),
    ("ArrayFeatureExtractor", [1], _index(0, -1)),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", [1], _index(0, 1)),
    ("RoiAlign", [2], _index(0, 0)),
    ("MaxUnpool", [1], lambda use: _rows(use, use.facts.count(use.node.inputs[0]))),
    ("OneHot", [0], lambda use: _rows(use, int(use.scalar(1) or 0))),
    ("EmbedLayerNormalization QEmbedLayerNormalization", [0], _index(2, 0)),
    ("EmbedLayerNormalization QEmbedLayerNormalization", [1], _index(4, 0)),
    ("EmbedLayerNormalization", [8], _index(3, 0)),
    ("RotaryEmbedding", [1, 3], _rotary_positions),
    ("SequenceAt SequenceErase", [1], always("a position", 0)),
    ("SequenceInsert TensorScatter", [2], always("a position", 0)),
    ("Div Mod", [1], _divisor),
    ("Reciprocal", [0], _divisor),
    ("Log Sqrt", [0], always("in the domain", low=0.1)),
    ("Acosh", [0], always("in the domain", low=1)),
    ("Acos Asin Atanh", [0], always("in the domain", low=-0.9, high=0.9)),
    ("Pow", [0], _power),
    ("Pow BitShift", [1], always("the exponent", low=0, high=3)),
    ("BatchNormalization", [4], always("the variance", low=0.1)),
    ("QuantizeLinear DequantizeLinear", [1], always("the scale", low=0.01, high=0.1)),
    ("QLinearConv QLinearMatMul", [1, 4, 6], always("a scale", low=0.01, high=0.1)),
    ("Dropout", [1], always("the ratio", 0.5)),
    ("Bernoulli", [0], always("a probability", low=0, high=1)),
    ("Clip", [1], always("the minimum", 0)),
    ("Clip", [2], always("the maximum", 6)),
    ("NonMaxSuppression", [2], always("the most boxes", 100)),
    ("NonMaxSuppression", [3], always("the overlap threshold", 0.5)),
    ("NonMaxSuppression", [4], always("the score threshold", 0, -1)),
    ("LSTM GRU RNN", [4], _length(0)),
    ("ReverseSequence", [1], _length(0)),
    ("Less LessOrEqual Greater GreaterOrEqual", [0, 1], _compared),
    ("Mul MatMul", [0, 1], _factor),
    ("Add", [0, 1], _added_mask),
    ("Where", [0], _selection),
    ("Equal", [0, 1], _matched),
    ("And Or", [0, 1], _maybe_mask),
    ("NonZero", [0], _maybe_mask),
    ("Compress", [1], _maybe_mask),
    ("Attention", [3], _attention_mask),
    ("Attention", [6], lambda use: _length(1, -2)(use) if not use.node.proto.domain else None),
    ("MultiHeadAttention", [4], _attention_mask),
    ("QAttention", [5], _attention_mask),
    ("EmbedLayerNormalization QEmbedLayerNormalization", [7], _attention_mask),
    ("GroupQueryAttention", [5], _cache_length(-1)),
    ("GroupQueryAttention", [6], _cache_length(0)),
    ("SparseAttention", [7, 8], _cache_length(0)),
    (" ".join(SEARCHES), [1], _generated_length(0)),
    # The minimum length is just below the maximum, so that an end token cannot stop it early.
    (" ".join(SEARCHES), [2], _generated_length(-1)),
    (" ".join(SEARCHES), [3, 4, 5, 6], always("a neutral setting", 1)),
    ("Conv FusedConv QuantizeLinear DynamicQuantizeLinear STFT", [0], _raw_signal),
    ("If", [0], _if_condition),
    (COUNTER, [0], _trip_count_limit),
    ("Loop", [1], always("the condition", 1)),
)
