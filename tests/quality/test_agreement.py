"""Whether two sides give the same answers, and how that is said."""

import re

import numpy as np
import pytest

from ortbench_native import compare
from ortbench_native.core.samples import DataSet
from ortbench_native.core.tensors import Value, from_array
from ortbench_native.quality.judge import Judge
from ortbench_native.quality.subject import Subject
from tiny_models import floats

FEW = ("--threads", 1, "--runs", 6)
TWO = "g (float[4] x) => (float[4] a, float[4] b) { a = Neg(x) b = Exp(x) }"


def agreed(one, other, name="y", batch=1):
    sides = ({name: Value("tensor", from_array(np.asarray(a)))} for a in (one, other))
    judge = Judge(Subject(), 1e-3, 1e-7, "error" if np.asarray(one).dtype.kind == "f" else None)
    judge.add(DataSet("set", ()).with_rows_as_samples(batch), *sides)
    return judge.result()


def rounded(values):
    noise = np.random.default_rng(1).uniform(-3e-7, 3e-7, values.shape)
    return (values * (1 + noise)).astype(np.float32)


def detections(rows=100, top_score=1.0):
    rng = np.random.default_rng(0)
    columns = rng.uniform(0, 640, (rows, 4)), rng.uniform(0.1, 1, (rows, 2)) * top_score
    return np.hstack(columns).astype(np.float32)


@pytest.mark.parametrize(
    ("graph", "status", "words"),
    [
        (
            "(float[4] a) { a = Neg(x) }",
            "incomparable",
            "DIFFERENT answers (incomparable: output 'b' is missing",
        ),
        ("(float[4] b) { b = Exp(x) }", "incomparable", "output 'a' is missing"),
        (
            "(float[4] a, float[4] c) { a = Neg(x) c = Sin(x) }",
            "different",
            "(no interval); an RMS error",
        ),
        (
            "(float[4] a, float b) { a = Neg(x) b = ReduceSum<keepdims=0>(x) }",
            "incomparable",
            "scalar, not 4",
        ),
        (
            "(float[4] a, seq(float[4]) b) { a = Neg(x) b = SequenceConstruct(x) }",
            "incomparable",
            "sequence",
        ),
        (
            "(float[4] a, float[4] b) { a = Neg(x) b = RandomNormalLike(x) }",
            "different",
            "(no interval); an RMS error",
        ),
    ],
)
def test_a_lost_or_changed_output_is_in_the_headline(cli, model, graph, status, words):
    sides = model(TWO), model(f"g (float[4] x) => {graph}")
    assert compare(*sides, runs=1).comparisons[0].outputs.status == status
    # One process gives no verdict on the speed, and the answers are mentioned all the same.
    headline = cli("compare", *sides, "--runs", 1).out.partition("against")[2].partition("p50")[0]
    assert words in " ".join(headline.split())


@pytest.mark.parametrize(
    ("graph", "added"),
    [
        ("(float[4] b, float[4] a) { a = Neg(x) b = Exp(x) }", ()),
        ("(float[4] c, float[4] a) { a = Neg(x) c = Exp(x) }", ()),
        ("(float[4] c, float[4] a, float[4] b) { a = Neg(x) b = Exp(x) c = Sin(x) }", ("c",)),
    ],
)
def test_outputs_pair_by_name_and_then_by_position(model, graph, added):
    (found,) = compare(model(TWO), model(f"g (float[4] x) => {graph}"), runs=1).comparisons
    assert (found.outputs.status, found.outputs.added) == ("identical", added)


def test_one_random_output_does_not_excuse_another(model):
    noisy = TWO.replace("Exp", "RandomNormalLike")
    (found,) = compare(model(noisy), model(noisy.replace("Neg", "Sin")), runs=1).comparisons
    assert [each.status for each in found.outputs.by_output] == ["different", "random"]
    assert found.outputs.status == "different"


@pytest.mark.parametrize("arrange", [np.asarray, np.transpose, np.ravel, lambda a: a[None]])
@pytest.mark.parametrize(("rows", "top_score"), [(100, 1), (100, 0.5), (100, 0.05), (1, 0.5)])
def test_a_large_column_does_not_hide_another(arrange, rows, top_score):
    boxes = detections(rows, top_score)
    assert agreed(arrange(boxes), arrange(rounded(boxes))).status == "close"
    for others in (boxes.copy(), rounded(boxes)):
        others[:, 4:] = 0
        assert agreed(arrange(boxes), arrange(others)).status == "different"


def test_lost_scores_are_not_called_similar():
    broken = detections()
    broken[:, 4:] = 0
    found = agreed(detections(), broken)
    assert (found.cosine > 0.999, found.likeness) == (True, None)


def test_a_mask_does_not_hide_the_logits_beside_it():
    logits = np.array([[1.5, -2, 3, -1e9]], np.float32)
    assert agreed(logits, logits * np.float32([-1, -1, -1, 1])).status == "different"


@pytest.mark.parametrize("after", [np.asarray, lambda a: np.maximum(a, 0), lambda a: np.exp(a / 8)])
@pytest.mark.parametrize("shape", [(1, 1000), (64, 64), (1000, 2)])
def test_summing_in_another_order_stays_close(after, shape):
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=each).astype(np.float32) for each in ((shape[0], 512), (512, shape[1])))
    one, other = after(x @ w), after((x.astype(float) @ w).astype(np.float32))
    assert agreed(one, other).status == "close"


def test_half_precision_rounding_stays_close():
    assert agreed(detections(), detections().astype(np.float16)).status == "close"


@pytest.mark.parametrize(
    ("one", "other"),
    [([1.0, 2.0], [1.0, np.nan]), ([2**60], [2**60 + 1]), (["a"], ["b"]), (["1"], [1]), (1.0, 0.0)],
)
def test_values_of_any_type_can_differ(one, other):
    assert agreed(one, other).status == "different"


def test_each_sample_has_its_own_cosine_and_top_class():
    logits = np.eye(4, dtype=np.float32)
    changed = logits.copy()
    changed[3] = [0.8, 0, 0, 0.6]
    (found,) = agreed(logits, changed, "logits", batch=4).by_output
    assert (found.samples, found.median_cosine, found.top1_share) == (4, 1, 0.75)
    assert found.worst_cosine == pytest.approx(0.6)
    assert agreed(logits, changed, "sentence_embedding", 4).by_output[0].top1_share == 0.75
    assert agreed(-logits, -changed, "sentence_embedding", 4).by_output[0].top1_share is None
    assert agreed([1, 2, 3, 4], [1, 2, 3, 5], batch=4).by_output[0].equal_share == 0.75


def test_a_quantised_model_reads_differently_from_a_broken_one(cli, model, tmp_path):
    rng, graph = (
        np.random.default_rng(0),
        "g (float[n, 64] x) => (float[n, 10] y) { y = MatMul(x, w) }",
    )
    weights, wrong = rng.normal(size=(2, 64, 10)).astype(np.float32)
    inputs = rng.normal(size=(20, 1, 64)).astype(np.float32)
    (tmp_path / "data").mkdir()
    for number, x in enumerate(inputs):
        np.savez(tmp_path / "data" / f"{number}.npz", x=x)
    coarse = np.round(weights * 3) / 3
    sides = [model(graph, w=each) for each in (weights, coarse, wrong)]
    report = compare(*sides, data=tmp_path / "data", runs=20)
    assert [each.outputs.likeness for each in report.comparisons] == ["similar", "unrelated"]
    a, b = inputs[:, 0] @ weights, inputs[:, 0] @ coarse
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    (found,) = report.comparisons[0].outputs.by_output
    assert (found.median_cosine, found.worst_cosine, found.top1_share) == pytest.approx(
        (np.median(cosines), cosines.min(), np.mean(a.argmax(1) == b.argmax(1)))
    )
    shown = cli("compare", *sides, "--data", tmp_path / "data", *FEW, "--markdown", "-").out
    assert f"; {100 - 100 * found.top1_share:.1f}% of predictions changed (" in shown
    assert not {"similar", "unrelated"} & set(re.findall(r"\w+", shown.replace(str(tmp_path), "")))


def test_a_change_of_scale_is_not_called_similar():
    assert agreed(floats(1, 50), floats(1, 50) * 2).likeness is None
