"""Tiny models and data folders that are hard for a benchmark tool.

A case's docstring is its difficulty. One with `mentions` must be refused, with one of those
words in the message; the others must run with no flags, on `data_sets` sets of saved data.
Each returns inputs which show that it can be run, or that its data cannot.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from tiny_models import DENSE, PAIR, build, detach, emit, floats, ints, put, put_tensor, save

Feeds = dict[str, Any]
Builder = Callable[[Path], list[Feeds]]


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    mentions: tuple[str, ...]
    data_sets: int
    why: str
    write: Builder


CASES: list[Case] = []


def case(
    kind: str, *, name: str = "", mentions: Sequence[str] = (), data_sets: int = 0
) -> Callable[[Builder], Builder]:
    """Register a case. Its docstring is the `why`; giving `mentions` makes it a refusal."""

    def register(write: Builder) -> Builder:
        folder = name or write.__name__
        assert not any(word in f"{folder}/model.onnx".lower() for word in mentions)
        CASES.append(Case(folder, kind, tuple(mentions), data_sets, write.__doc__ or "", write))
        return write

    return register


# --- Inputs whose values matter ---


@case("values")
def gather_small_table(folder: Path) -> list[Feeds]:
    """Integer ids index a table of only 7 rows."""
    graph = "g (int64[batch, seq] ids) => (float[batch, seq, 4] y) { y = Gather(table, ids) }"
    emit(folder, graph, table=floats(7, 4))
    return [{"ids": ints([[0, 3, 6]])}]


@case("values")
def gather_behind_other_ops(folder: Path) -> list[Feeds]:
    """Ids pass through Cast, Reshape, Slice and an offset of 4 before indexing 6 rows."""
    graph = """g (int32[2, 4] codes) => (float[6, 4] y) {
        wide = Cast <to = 7> (codes)
        flat = Reshape(wide, minus_one)
        head = Slice(flat, start, end)
        rows = Add(head, offset)
        y = Gather(table, rows)
    }"""
    constants = {"minus_one": ints([-1]), "start": ints([0]), "end": ints([6]), "offset": ints(4)}
    emit(folder, graph, table=floats(6, 4), **constants)
    return [{"codes": ints([[0, 1, 0, 1]] * 2, np.int32)}]


@case("values")
def gather_inside_if(folder: Path) -> list[Feeds]:
    """The ids are used only inside If branches, on tables of 9 and 3 rows."""
    graph = """g (bool flag, int64[n] ids) => (float[n, 4] y) {
        y = If(flag) <
            then_branch = a () => (float[n, 4] p) { p = Gather(large, ids) },
            else_branch = b () => (float[n, 4] q) { q = Gather(small, ids) }
        >
    }"""
    emit(folder, graph, large=floats(9, 4), small=floats(3, 4))
    return [{"flag": np.array(flag), "ids": ints([0, 1, 2])} for flag in (True, False)]


@case("values")
def token_type_table(folder: Path) -> list[Feeds]:
    """Three integer inputs of one shape have different ranges: 50 words, 2 types, a mask."""
    graph = """g (int64[batch, seq] input_ids, int64[batch, seq] token_type_ids,
                  int64[batch, seq] attention_mask) => (float[batch, seq, 4] y) {
        w = Gather(words, input_ids)
        t = Gather(types, token_type_ids)
        h = Add(w, t)
        m = Cast <to = 1> (attention_mask)
        column = Unsqueeze(m, last)
        y = Mul(h, column)
    }"""
    emit(folder, graph, words=floats(50, 4), types=floats(2, 4), last=ints([-1]))
    rows = {"input_ids": [49, 7], "token_type_ids": [0, 1], "attention_mask": [1, 1]}
    return [{name: ints([row]) for name, row in rows.items()}]


@case("values")
def integer_divisor(folder: Path) -> list[Feeds]:
    """Integer Div and Mod by an input: a zero is an error, or a signal in older runtimes."""
    graph = """g (int32[256] a, int32[256] b) => (int32[256] q, int32[256] r) {
        q = Div(a, b)
        r = Mod(a, b)
    }"""
    emit(folder, graph)
    return [{"a": ints(range(256), np.int32), "b": ints([3] * 256, np.int32)}]


@case("values")
def reshape_by_input(folder: Path) -> list[Feeds]:
    """An input is the target of a Reshape, so its three values must account for 24 elements."""
    graph = """g (float[4, 6] x, int64[3] target) => (float[?, ?, ?] y) {
        h = Reshape(x, target)
        y = Relu(h)
    }"""
    emit(folder, graph)
    return [{"x": floats(4, 6), "target": ints([2, 3, 4])}]


@case("values")
def output_size_by_input(folder: Path) -> list[Feeds]:
    """Inputs size ConstantOfShape, Expand and Tile: zeros do no work, big values fill memory."""
    graph = """g (float[1] x, int64[4] size, int64[4] repeats) => (float[?, ?, ?, ?] y) {
        blank = ConstantOfShape(size)
        spread = Expand(x, size)
        h = Add(blank, spread)
        y = Tile(h, repeats)
    }"""
    emit(folder, graph)
    return [{"x": floats(1), "size": ints([1, 2, 3, 4]), "repeats": ints([1, 1, 2, 2])}]


@case("values")
def range_step_and_top_k(folder: Path) -> list[Feeds]:
    """The step of a Range must not be zero, and k of a TopK must not exceed 5."""
    graph = """g (int64 limit, int64 step, float[batch, 5] scores, int64[1] k)
            => (int64[?] ramp, float[batch, ?] best, int64[batch, ?] places) {
        ramp = Range(zero, limit, step)
        best, places = TopK(scores, k)
    }"""
    emit(folder, graph, zero=ints(0))
    return [{"limit": ints(8), "step": ints(2), "scores": floats(1, 5), "k": ints([3])}]


@case("values")
def loop_trip_count(folder: Path) -> list[Feeds]:
    """An input is a Loop's trip count: zero skips the work and a huge value looks like a hang."""
    graph = """g (int64 trips, float[8, 8] x) => (float[8, 8] y) {
        y = Loop(trips, , x) <
            body = step (int64 i, bool go, float[8, 8] state) => (bool again, float[8, 8] next) {
                again = Identity(go)
                h = MatMul(state, w)
                next = Tanh(h)
            }
        >
    }"""
    emit(folder, graph, w=floats(8, 8))
    return [{"trips": ints(3), "x": floats(8, 8)}]


@case("values")
def lstm_sequence_lens(folder: Path) -> list[Feeds]:
    """The lengths given to an LSTM must not exceed the size chosen for its time axis."""
    graph = """g (float[time, batch, 3] x, int32[batch] lens) => (float[time, 1, batch, 2] y) {
        y = LSTM <hidden_size = 2> (x, w, r, , lens)
    }"""
    emit(folder, graph, w=floats(1, 8, 3), r=floats(1, 8, 2))
    return [{"x": floats(5, 2, 3), "lens": ints([5, 3], np.int32)}]


# --- Inputs whose shapes must be worked out ---


@case("shapes")
def position_table_limit(folder: Path) -> list[Feeds]:
    """The sequence axis is dynamic, but a position table caps it at 8."""
    graph = """g (float[batch, seq, 4] x) => (float[batch, seq, 4] y) {
        shape = Shape(x)
        length = Gather(shape, one)
        positions = Range(zero, length, one)
        p = Gather(table, positions)
        y = Add(x, p)
    }"""
    emit(folder, graph, table=floats(8, 4), zero=ints(0), one=ints(1))
    return [{"x": floats(1, 8, 4)}]


@case("shapes")
def shared_symbolic_dim(folder: Path) -> list[Feeds]:
    """Two inputs share a symbolic size, on the last axis of one and the first of the other."""
    emit(folder, "g (float[m, k] a, float[k, n] b) => (float[m, n] y) { y = MatMul(a, b) }")
    return [{"a": floats(2, 5), "b": floats(5, 3)}]


@case("shapes")
def unnamed_dims(folder: Path) -> list[Feeds]:
    """Both axes are dynamic and unnamed, and the weights force the second to be 6."""
    emit(folder, "g (float[?, ?] x) => (float[?, 3] y) { y = MatMul(x, w) }", w=floats(6, 3))
    return [{"x": floats(2, 6)}]


@case("shapes")
def minus_one_and_zero_dims(folder: Path) -> list[Feeds]:
    """A stored size of -1 means dynamic, while a stored 0 really means an empty tensor."""
    graph = """g (float[-1, 4] x, float[0, 4] history) => (float[-1, 4] y) {
        y = Concat <axis = 0> (history, x)
    }"""
    emit(folder, graph)
    return [{"x": floats(2, 4), "history": floats(0, 4)}]


@case("shapes")
def unknown_rank(folder: Path) -> list[Feeds]:
    """The input has no shape at all and looks like a scalar; a Conv needs [N, 3, H, W]."""
    emit(folder, "g (float[] x) => (float[] y) { y = Conv(x, w) }", w=floats(2, 3, 3, 3))
    return [{"x": floats(1, 3, 8, 8)}]


@case("shapes")
def image_multiple_of_32(folder: Path) -> list[Feeds]:
    """A skip connection around a stride of 32 needs height and width to be multiples of 32."""
    graph = """g (float[batch, 3, height, width] x) => (float[batch, 6, height, width] y) {
        quarter = Conv <strides = [4, 4], pads = [1, 1, 1, 1]> (x, w)
        coarse = Conv <strides = [8, 8], pads = [1, 1, 1, 1]> (quarter, w)
        restored = Resize <mode = "nearest"> (coarse, , scales)
        y = Concat <axis = 1> (x, restored)
    }"""
    emit(folder, graph, w=floats(3, 3, 3, 3), scales=np.array([1, 1, 32, 32], np.float32))
    return [{"x": floats(1, 3, 64, 96)}]


@case("shapes")
def kv_cache_mask(folder: Path) -> list[Feeds]:
    """The mask's length must equal the cached length plus the current length."""
    graph = """g (int64[batch, sequence_length] input_ids, int64[batch, total] attention_mask,
                  float[batch, past_sequence_length, 4] past_key)
            => (float[batch, sequence_length, 4] y, float[batch, ?, 4] present_key) {
        h = Gather(words, input_ids)
        present_key = Concat <axis = 1> (past_key, h)
        mask = Cast <to = 1> (attention_mask)
        row = Unsqueeze(mask, middle)
        context = MatMul(row, present_key)
        y = Add(h, context)
    }"""
    model = build(graph, words=floats(20, 4), middle=ints([1]))
    total = model.graph.input[1].type.tensor_type.shape.dim[1]
    total.dim_param = "past_sequence_length + sequence_length"
    save(folder, model)
    mask = ints([[1] * 5])
    return [{"input_ids": ints([[4, 19]]), "attention_mask": mask, "past_key": floats(1, 3, 4)}]


@case("shapes")
def use_cache_branch(folder: Path) -> list[Feeds]:
    """A bool picks a branch, and the cached branch accepts only one new token."""
    graph = """g (float[1, seq, 4] x, float[1, past, 4] past_key, bool[1] use_cache_branch)
            => (float[1, ?, 4] present_key) {
        present_key = If(use_cache_branch) <
            then_branch = cached () => (float[1, ?, 4] longer) {
                token = Reshape(x, one_token)
                longer = Concat <axis = 1> (past_key, token)
            },
            else_branch = fresh () => (float[1, ?, 4] first) { first = Relu(x) }
        >
    }"""
    emit(folder, graph, one_token=ints([1, 1, 4]))
    return [
        {"x": floats(1, seq, 4), "past_key": floats(1, 3, 4), "use_cache_branch": np.array([on])}
        for seq, on in ((1, True), (5, False))
    ]


# --- Unusual input types ---


@case("types")
def scalar_and_plain_types(folder: Path) -> list[Feeds]:
    """Inputs are a bool mask, uint8 pixels and a double of rank 0."""
    graph = """g (bool[n] keep, uint8[n] pixels, double gain) => (double[n] y) {
        p = Cast <to = 11> (pixels)
        k = Cast <to = 11> (keep)
        h = Mul(p, k)
        y = Mul(h, gain)
    }"""
    emit(folder, graph)
    keep, pixels = np.array([True, False]), ints([0, 255], np.uint8)
    return [{"keep": keep, "pixels": pixels, "gain": np.array(0.5)}]


@case("types")
def string_input(folder: Path) -> list[Feeds]:
    """String tensors cannot be passed in or read out as flat buffers."""
    emit(folder, "g (string[n] a, string[n] b) => (string[n] y) { y = StringConcat(a, b) }")
    return [{"a": np.array(["left", "naïve"], object), "b": np.array(["right", ""], object)}]


@case("types")
def half_precision_inputs(folder: Path) -> list[Feeds]:
    """One input is float16 and the other bfloat16, which plain numpy lacks."""
    graph = """g (float16[n, 4] a, bfloat16[n, 4] b) => (float[n, 4] y) {
        p = Cast <to = 1> (a)
        q = Cast <to = 1> (b)
        y = Add(p, q)
    }"""
    emit(folder, graph)
    return [{"a": floats(2, 4, dtype=np.float16), "b": floats(2, 4, dtype=ml_dtypes.bfloat16)}]


@case("types")
def int4_input(folder: Path) -> list[Feeds]:
    """An int4 input packs two elements into a byte, and here their number is odd."""
    graph = "g (int4[3, 5] q) => (float[3, 5] y) { y = DequantizeLinear(q, scale) }"
    emit(folder, graph, scale=floats())
    return [{"q": np.arange(-7, 8).reshape(3, 5).astype(ml_dtypes.int4)}]


@case("types")
def sequence_input(folder: Path) -> list[Feeds]:
    """The input is a sequence of tensors, and it must not be empty."""
    graph = """g (seq(float[n, 4]) parts) => (float[?, 4] y) {
        y = ConcatFromSequence <axis = 0> (parts)
    }"""
    emit(folder, graph)
    return [{"parts": [floats(2, 4), floats(2, 4)]}]


@case("types")
def optional_input(folder: Path) -> list[Feeds]:
    """One input has an optional type; giving it and leaving it out are both valid."""
    graph = """g (float[4] x, optional(float[4]) bias) => (float[4] y) {
        given = OptionalHasElement(bias)
        y = If(given) <
            then_branch = a () => (float[4] shifted) {
                value = OptionalGetElement(bias)
                shifted = Add(x, value)
            },
            else_branch = b () => (float[4] same) { same = Identity(x) }
        >
    }"""
    emit(folder, graph)
    return [{"x": floats(4), "bias": floats(4)}, {"x": floats(4)}]


# --- Outputs that cannot be allocated in advance ---


@case("outputs")
def zipmap_output(folder: Path) -> list[Feeds]:
    """The output is a sequence of maps, as classical classifiers export it."""
    graph = """g (float[batch, 3] x) => (seq(map(int64, float)) y) {
        p = Softmax(x)
        y = ai.onnx.ml.ZipMap <classlabels_int64s = [10, 20, 30]> (p)
    }"""
    emit(folder, graph)
    return [{"x": floats(2, 3)}]


@case("outputs")
def output_shape_changes_each_run(folder: Path) -> list[Feeds]:
    """NonZero of a random mask changes shape on every run, so outputs cannot be reused."""
    graph = """g (float[512] x) => (int64[1, found] y) {
        noise = RandomUniformLike <low = -1.0, high = 1.0, seed = 1.0> (x)
        squashed = Softmax(x)
        hit = Greater(noise, squashed)
        y = NonZero(hit)
    }"""
    emit(folder, graph)
    return [{"x": floats(512)}]


# --- How the model is stored ---


@case("storage")
def initializers_listed_as_inputs(folder: Path) -> list[Feeds]:
    """An IR 3 model lists its weights and a Reshape target as inputs; they must not be fed."""
    graph = """g (float[4, 3] w, float[2, 2] x, int64[2] row) => (float[1, 3] y) {
        flat = Reshape(x, row)
        y = MatMul(flat, w)
    }"""
    model = build(graph, w=floats(4, 3), row=ints([1, 4]))
    model.ir_version, model.opset_import[0].version = 3, 8
    save(folder, model)
    return [{"x": floats(2, 2)}]


@case("storage")
def no_inputs(folder: Path) -> list[Feeds]:
    """The model has no inputs at all."""
    emit(folder, "g () => (float[2, 3] y) { y = RandomNormal <shape = [2, 3]> () }")
    return [{}]


@case("storage", name='it\'s a "modèle" (v2) & more')
def awkward_path(folder: Path) -> list[Feeds]:
    """The folder's name has spaces, both kinds of quote, an accent and an ampersand."""
    emit(folder, DENSE, w=floats(4, 3))
    return [{"x": floats(2, 4)}]


@case("storage")
def external_data(folder: Path) -> list[Feeds]:
    """The weights are in a file beside the model, not in the working directory."""
    model = build(DENSE, w=floats(4, 3))
    put(folder / "weights.bin", detach(model.graph.initializer[0], "weights.bin"))
    save(folder, model)
    return [{"x": floats(2, 4)}]


# --- The user's own data ---


@case("data", data_sets=1)
def twelve_unnamed_inputs(folder: Path) -> list[Feeds]:
    """Unnamed tensors bind by number, and input_10.pb sorts before input_2.pb as text."""
    feeds = {name: floats(size) for size, name in enumerate("lkjihgfedcba", start=1)}
    inputs = ", ".join(f"float[{value.size}] {name}" for name, value in feeds.items())
    emit(folder, f"g ({inputs}) => (float[78] y) {{ y = Concat <axis = 0> ({', '.join(feeds)}) }}")
    for number, value in enumerate(feeds.values()):
        put_tensor(folder / f"test_data_set_0/input_{number}.pb", value)
    put_tensor(folder / "test_data_set_0/output_0.pb", np.concatenate(list(feeds.values())))
    return [feeds]


@case("data", data_sets=1)
def named_tensors_out_of_order(folder: Path) -> list[Feeds]:
    """The tensors carry the inputs' names, and the file numbers are the other way round."""
    emit(folder, PAIR, w=floats(4, 3))
    put_tensor(folder / "test_data_set_0/input_0.pb", floats(3), "bias")
    put_tensor(folder / "test_data_set_0/input_1.pb", floats(2, 4), "x")
    return [{"x": floats(2, 4), "bias": floats(3)}]


@case("data", data_sets=1)
def file_name_without_underscore(folder: Path) -> list[Feeds]:
    """The file is called input0.pb, a spelling that documentation has long shown."""
    emit(folder, DENSE, w=floats(4, 3))
    put_tensor(folder / "test_data_set_0/input0.pb", floats(7, 4))
    return [{"x": floats(7, 4)}]


@case("data", data_sets=3)
def sets_of_different_shapes(folder: Path) -> list[Feeds]:
    """Three sets have different batch sizes, so one output buffer cannot serve them all."""
    emit(folder, DENSE, w=floats(4, 3))
    sets = [{"x": floats(batch, 4)} for batch in (1, 9, 4)]
    for number, feeds in enumerate(sets):
        put_tensor(folder / f"test_data_set_{number}/input_0.pb", feeds["x"], "x")
    return sets


@case("data", data_sets=1)
def stray_files_and_folders(folder: Path) -> list[Feeds]:
    """Unrelated folders and desktop litter sit beside and inside the one real set."""
    emit(folder, DENSE, w=floats(4, 3))
    put_tensor(folder / "test_data_set_0/input_0.pb", floats(7, 4), "x")
    for litter in (".DS_Store", "test_data_set_0/.DS_Store", "logs/run.txt", ".cache/note"):
        put(folder / litter, b"not a tensor\n")
    return [{"x": floats(7, 4)}]


# --- Refusals ---


@case("data", mentions=("float64", "double"), data_sets=1)
def data_of_wrong_precision(folder: Path) -> list[Feeds]:
    """The saved tensor is float64, numpy's default, and the model takes float32."""
    emit(folder, DENSE, w=floats(4, 3))
    value = floats(2, 4, dtype=np.float64)
    put_tensor(folder / "test_data_set_0/input_0.pb", value, "x")
    return [{"x": value}]


@case("data", mentions=("bias",), data_sets=1)
def data_lacks_one_input(folder: Path) -> list[Feeds]:
    """The set covers only one of two inputs; the message must name the other."""
    emit(folder, PAIR, w=floats(4, 3))
    put_tensor(folder / "test_data_set_0/input_0.pb", floats(2, 4), "x")
    return [{"x": floats(2, 4)}]


@case("storage", mentions=("lfs",))
def pointer_instead_of_model(folder: Path) -> list[Feeds]:
    """The file is a Git LFS pointer, which the runtime reports only as a parsing failure."""
    lines = ("version https://git-lfs.github.com/spec/v1", "oid sha256:" + "0" * 64, "size 4096")
    put(folder / "model.onnx", "".join(f"{line}\n" for line in lines).encode())
    return []


@case("storage", mentions=("truncated", "corrupt", "incomplete", "parse", "parsing", "not a valid"))
def half_a_file(folder: Path) -> list[Feeds]:
    """The download stopped halfway through the model."""
    content = build(DENSE, w=floats(4, 3)).SerializeToString()
    put(folder / "model.onnx", content[: len(content) // 2])
    return []


@case("storage", mentions=("weights.bin",))
def side_file_left_behind(folder: Path) -> list[Feeds]:
    """The model was copied without its external data; the message must name the file."""
    model = build(DENSE, w=floats(4, 3))
    detach(model.graph.initializer[0], "weights.bin")
    save(folder, model)
    return []


@case("storage", mentions=("sparkle", "org.example"))
def unknown_custom_op(folder: Path) -> list[Feeds]:
    """A node needs a custom operator that is not registered; the message must name it."""
    emit(folder, "g (float[4] x) => (float[4] y) { y = org.example.Sparkle(x) }")
    return []
