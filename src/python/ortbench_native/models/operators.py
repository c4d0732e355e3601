"""Families of operators that the planner treats alike."""

BROADCASTS = frozenset({
    "Add", "Sub", "Mul", "Div", "Pow", "Mod", "Min", "Max", "Sum", "Mean", "Where", "PRelu",
    "And", "Or", "Xor", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual",
    "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift", "StringConcat",
})  # fmt: skip
# These two map each operator to the index of its weight input.
CONVOLUTIONS = {"Conv": 1, "FusedConv": 1, "ConvInteger": 1, "ConvTranspose": 1, "QLinearConv": 3}
PRODUCTS = {"MatMul": 1, "MatMulInteger": 1, "DynamicQuantizeMatMul": 1, "QLinearMatMul": 3}
POOLS = frozenset({"MaxPool", "AveragePool", "LpPool"})
RECURRENCES = frozenset({"LSTM", "GRU", "RNN"})

# The first input's values reach the output unchanged, though perhaps not all of them.
VALUE_PRESERVING = frozenset({
    "Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose",
    "Expand", "Tile", "Slice", "Split", "Gather", "GatherElements", "GatherND", "Compress", "Pad",
    "ReduceMax", "ReduceMin", "Floor", "Ceil", "Round", "Abs", "Relu", "Clip", "Mod", "Dropout",
    "OptionalGetElement", "SequenceAt", "ConcatFromSequence", "Link", "LooseLink",
    "ArrayFeatureExtractor", "StringNormalizer", "Imputer",
})  # fmt: skip
