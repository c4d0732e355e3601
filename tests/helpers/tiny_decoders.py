"""One tiny language model in each exporter's layout, and the same model in NumPy with no cache."""

import itertools
import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WORDS, HEADS, HEAD_SIZE, LAYERS, CONTEXT, BINS, FRAMES = 97, 2, 16, 3, 200, 8, 20
WIDTH = HEADS * HEAD_SIZE
START = 5  # the token that an encoder-decoder begins with
FLOAT, HALF, INT = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT64


def make_weights(seed=0):
    random = np.random.default_rng(seed)
    shapes = {"words": (WORDS, WIDTH), "places": (CONTEXT, WIDTH), "head": (WIDTH, WORDS)}
    shapes |= {"sound": (BINS, WIDTH)}
    shapes |= {f"{use}{n}": (WIDTH, WIDTH) for use in "qkvcd" for n in range(LAYERS)}
    scales = {name: 0.35 if shape == (WIDTH, WIDTH) else 1 for name, shape in shapes.items()}
    return {k: (scales[k] * random.normal(size=shapes[k])).astype("f") for k in shapes}


WEIGHTS = make_weights()


def _attend(queries, keys, values, is_causal):
    q, k, v = (x.reshape(-1, HEADS, HEAD_SIZE).swapaxes(0, 1) for x in (queries, keys, values))
    scores = q @ k.swapaxes(1, 2) / HEAD_SIZE**0.5
    if is_causal:
        scores = np.where(np.tri(len(queries), dtype=bool), scores, -np.inf)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(-1, WIDTH)


def logits(ids, encoded=None, recurrent=(), half=False, w=WEIGHTS):
    def stored(values):
        return values.astype("e").astype("f") if half else values

    x = w["words"][ids] + w["places"][: len(ids)]
    for n in range(LAYERS):
        if n in recurrent:
            mixed = np.sin(np.cumsum(x, 0))
        else:
            mixed = _attend(x @ w[f"q{n}"], stored(x @ w[f"k{n}"]), stored(x @ w[f"v{n}"]), True)
        if encoded is not None:
            mixed += _attend(x @ w[f"q{n}"], encoded @ w[f"c{n}"], encoded @ w[f"d{n}"], False)
        x = np.tanh(x + mixed)
    return stored(x @ w["head"])


def top_token(ids, **manner):
    return int(logits(ids, **manner)[-1].argmax())


def answer(ids, count, **manner):
    ids = list(ids)
    for _ in range(count):
        ids.append(top_token(ids, **manner))
    return ids[-count:]


class Builder:
    """Any ONNX operator is a method. A number, list or array as an argument becomes a constant."""

    def __init__(self, weights=WEIGHTS, numbers=None):
        self.nodes, self.inputs, self.outputs, self.weights = [], {}, [], weights
        self._numbers = numbers or itertools.count()

    def __getattr__(self, operator):
        def add(*arguments, results=1, **attributes):
            names = [a if isinstance(a, str) else self._constant(a) for a in arguments]
            made = [f"t{next(self._numbers)}" for _ in range(results)]
            self.nodes.append(helper.make_node(operator, names, made, **attributes))
            return made if results > 1 else made[0]

        return add

    def _constant(self, value):
        array = np.asarray(value, "f" if isinstance(value, float) else None)
        return self.Constant(value=numpy_helper.from_array(array))

    def takes(self, name, kind, *axes):
        self.inputs.setdefault(name, helper.make_tensor_value_info(name, kind, axes))
        return name

    def gives(self, name, value, kind, *axes):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, axes))

    def branch(self):
        inner = Builder(self.weights, self._numbers)
        inner.inputs = self.inputs
        return inner

    def save(self, path, reads=()):
        used = {name for node in (*self.nodes, *reads) for name in node.input}
        weights = [numpy_helper.from_array(v, k) for k, v in self.weights.items() if k in used]
        graph = helper.make_graph(self.nodes, "g", [*self.inputs.values()], self.outputs, weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        path.parent.mkdir(parents=True, exist_ok=True)
        model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
        path.write_bytes(model.SerializeToString())


BATCH, NEW, PAST, TOTAL = "batch_size", "sequence_length", "past_sequence_length", "past + new"
SOURCE = "encoder_sequence_length"


def _heads(b, x):
    return b.Transpose(b.Reshape(x, [0, 0, HEADS, HEAD_SIZE]), perm=[0, 2, 1, 3])


def _attention(b, queries, keys, values, bias):
    scores = b.MatMul(_heads(b, queries), b.Transpose(keys, perm=[0, 1, 3, 2]))
    shares = b.Softmax(b.Add(b.Div(scores, HEAD_SIZE**0.5), bias))
    return b.Reshape(b.Transpose(b.MatMul(shares, values), perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def _bias(b, mask):
    return b.Unsqueeze(b.Mul(b.Sub(b.Cast(mask, to=FLOAT), 1.0), 1e4), [1, 2])


def _length(b, tensor, axis):
    return b.Gather(b.Shape(tensor), axis)


def _decoder(
    b,
    *,
    takes_cache=True,
    gives_cache=True,
    fused=False,
    half=False,
    recurrent=(),
    embedded=False,
    encoder=None,
    merged=False,
    keeps_logits=False,
    names=("past_key_values.{}", "present.{}"),
    new=NEW,
):
    """`encoder` is text or sound."""
    kind, own = HALF if half else FLOAT, ".decoder" if encoder else ""
    size = "kv_cache_dim" if fused else HEAD_SIZE
    if embedded:
        x = b.takes("inputs_embeds", FLOAT, BATCH, new, WIDTH)
    else:
        x = b.Gather("words", b.takes("input_ids", INT, BATCH, new))

    def past(name, length=PAST):
        return b.takes(names[0].format(name), kind, BATCH, HEADS, length, size)

    if encoder:  # these exports count the positions themselves, and have no mask
        start = _length(b, past("0.decoder.key"), 2) if takes_cache else 0
        total = b.Add(start, _length(b, x, 1))
        positions, bias = b.Unsqueeze(b.Range(start, total, 1), [0]), 0.0
    else:
        mask = b.takes("attention_mask", INT, BATCH, TOTAL if takes_cache else new)
        positions, total = b.takes("position_ids", INT, BATCH, new), _length(b, mask, 1)
        bias = 0.0 if fused else _bias(b, mask)
    x = b.Add(x, b.Gather("places", positions))
    if not fused:
        is_later = b.Greater(b.Range(0, total, 1), b.Unsqueeze(positions, [1, 3]))
        bias = b.Add(bias, b.Mul(b.Cast(is_later, to=FLOAT), -1e4))
    caches = []
    for n in range(LAYERS):
        queries, keys, values = (b.MatMul(x, f"{use}{n}") for use in "qkv")
        parts = f"{n}{own}.key", f"{n}{own}.value"
        if n in recurrent:
            state = b.takes(f"past_conv.{n}", FLOAT, BATCH, 1, WIDTH)
            sums = b.Add(b.CumSum(x, 1), state)
            mixed = b.Sin(sums)
            caches.append(
                (f"present_conv.{n}", b.Gather(sums, [-1], axis=1), FLOAT, BATCH, 1, WIDTH)
            )
            stored, parts = (), ()
        elif fused:
            last = b.Sub(b.ReduceSum(mask, [1], keepdims=0), 1)
            lengths = (b.Cast(each, to=TensorProto.INT32) for each in (last, total))
            mixed, *stored = b.GroupQueryAttention(
                *(queries, keys, values, *map(past, parts), *lengths),
                results=3,
                domain="com.microsoft",
                num_heads=HEADS,
                kv_num_heads=HEADS,
            )
        else:
            stored = [b.Cast(_heads(b, each), to=kind) for each in (keys, values)]
            if takes_cache:
                stored = [b.Concat(past(p), s, axis=2) for p, s in zip(parts, stored, strict=True)]
            mixed = _attention(b, queries, *(b.Cast(each, to=FLOAT) for each in stored), bias)
        for part, value in zip(parts, stored, strict=True):
            caches.append((names[1].format(part), value, kind, BATCH, HEADS, TOTAL, size))
        if encoder:
            parts = f"{n}.encoder.key", f"{n}.encoder.value"
            if takes_cache:
                cross = [past(part, SOURCE) for part in parts]
                given = [np.zeros((0, HEADS, 1, HEAD_SIZE), "f")] * 2 if merged else []
            else:
                encoded = b.takes("encoder_hidden_states", FLOAT, BATCH, SOURCE, WIDTH)
                cross = given = [_heads(b, b.MatMul(encoded, f"{use}{n}")) for use in "cd"]
            for part, value in zip(parts, given, strict=False):
                axes = BATCH, HEADS, SOURCE, size
                caches.append((names[1].format(part), b.Identity(value), kind, *axes))
            hidden = 0.0
            if encoder == "text":
                hidden = _bias(b, b.takes("encoder_attention_mask", INT, BATCH, SOURCE))
            mixed = b.Add(mixed, _attention(b, queries, *cross, hidden))
        x = b.Tanh(b.Add(x, mixed))
    if keeps_logits:
        first = b.Unsqueeze(b.Neg(b.takes("num_logits_to_keep", INT)), [0])
        x = b.Slice(x, first, [CONTEXT], [1])
    logits = "logits", b.Cast(b.MatMul(x, "head"), to=kind), kind, BATCH, "kept", WORDS
    return [logits, *(caches if gives_cache else ())]


def save_decoder(path, weights=WEIGHTS, **manner):
    b = Builder(weights)
    for output in _decoder(b, **manner):
        b.gives(*output)
    b.save(path)


def save_merged(path, **manner):
    b, branches = Builder(), {}
    for name, takes_cache in (("else_branch", False), ("then_branch", True)):
        inner = b.branch()
        if "encoder" not in manner:
            b.takes("attention_mask", INT, BATCH, TOTAL)
        outputs = _decoder(inner, takes_cache=takes_cache, merged=True, **manner)
        results = [
            helper.make_tensor_value_info(value, kind, None) for _, value, kind, *_ in outputs
        ]
        branches[name] = helper.make_graph(inner.nodes, name, [], results)
    choice = b.takes("use_cache_branch", TensorProto.BOOL, 1)
    values = b.If(choice, results=len(outputs), **branches)
    for value, (name, _, *declared) in zip(values, outputs, strict=True):
        b.gives(name, value, *declared)
    b.save(path, [node for each in branches.values() for node in each.node])


def save_split(folder, **manner):
    save_decoder(folder / "decoder_model.onnx", takes_cache=False, **manner)
    save_decoder(folder / "decoder_with_past_model.onnx", new=1, **manner)


def save_encoder(path, kind):
    b = Builder()
    if kind == "text":
        x = b.Gather("words", b.takes("input_ids", INT, BATCH, SOURCE))
        mask = b.Cast(b.takes("attention_mask", INT, BATCH, SOURCE), to=FLOAT)
        x = b.Mul(x, b.Unsqueeze(mask, [2]))
    else:
        features = b.takes("input_features", FLOAT, BATCH, BINS, FRAMES)
        x = b.MatMul(b.Transpose(features, perm=[0, 2, 1]), "sound")
    b.gives("last_hidden_state", b.Tanh(x), FLOAT, BATCH, SOURCE, WIDTH)
    b.save(path)


def encoding(source):
    """Of one sequence of tokens, or of one spectrogram."""
    source = np.asarray(source)
    return np.tanh(WEIGHTS["words"][source] if source.ndim == 1 else source.T @ WEIGHTS["sound"])


def put_json(path, content):
    path.write_text(json.dumps(content))


def save_genai(folder, shares=True, **session_options):
    save_decoder(folder / "net.onnx", fused=True)
    decoder = {"filename": "net.onnx", "head_size": HEAD_SIZE, "num_hidden_layers": LAYERS}
    decoder["session_options"] = {"log_id": "x", "provider_options": []} | session_options
    model = {"context_length": CONTEXT, "vocab_size": WORDS, "decoder": decoder}
    search = {"past_present_share_buffer": shares}
    put_json(folder / "genai_config.json", {"model": model, "search": search})


def _embedded(folder):
    b = Builder()
    ids = b.takes("input_ids", INT, BATCH, NEW)
    b.gives("inputs_embeds", b.Gather("words", ids), FLOAT, BATCH, NEW, WIDTH)
    b.save(folder / "onnx/embed_tokens.onnx")
    save_decoder(folder / "onnx/decoder_model_merged.onnx", embedded=True)


def _with_encoder(kind, is_merged):
    def save(folder):
        save_encoder(folder / "encoder_model.onnx", kind)
        if is_merged:
            save_merged(folder / "decoder_model_merged.onnx", encoder=kind)
        else:
            save_split(folder, encoder=kind)
        sizes = {"max_source_positions": FRAMES} if kind == "sound" else {}
        config = {"decoder_start_token_id": START, "max_target_positions": CONTEXT}
        put_json(folder / "config.json", config | sizes | {"vocab_size": WORDS})

    return save


def _one_file(name="model.onnx", **manner):
    return lambda folder: save_decoder(folder / name, **manner)


# By name: how to save it, the arguments of `answer`, and its kind of cache.
DECODERS = {
    "one file": (_one_file(), {}, "growing"),
    "merged": (lambda folder: save_merged(folder / "decoder_model_merged.onnx"), {}, "growing"),
    "split": (save_split, {}, "growing"),
    "no cache": (_one_file(takes_cache=False, gives_cache=False), {}, "none"),
    "genai, shared": (save_genai, {}, "shared"),
    "genai, growing": (lambda folder: save_genai(folder, shares=False), {}, "growing"),
    "transformers.js": (
        _one_file("onnx/model_q4.onnx", fused=True, keeps_logits=True),
        {},
        "growing",
    ),
    "fp16": (_one_file("onnx/model_fp16.onnx", half=True), {"half": True}, "growing"),
    "hybrid": (_one_file(recurrent=(1,)), {"recurrent": (1,)}, "growing"),
    "recurrent": (_one_file(recurrent=range(LAYERS)), {"recurrent": range(LAYERS)}, "fixed"),
    "embedding model": (_embedded, {}, "growing"),
}
ENCODER_DECODERS = {
    f"{kind}, {'merged' if is_merged else 'split'}": _with_encoder(kind, is_merged)
    for kind in ("text", "sound")
    for is_merged in (True, False)
}
