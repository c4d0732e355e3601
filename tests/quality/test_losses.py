"""Each loss, through real sessions, against the same figure worked out in plain NumPy."""

import csv
import io
import itertools
import tracemalloc

import numpy as np
import pytest
import tokenizers
from scipy import special, stats

import ortbench_native as bench
from ortbench_native.core.samples import DataSet, SampleFacts
from ortbench_native.core.tensors import Value, from_array
from ortbench_native.quality.judge import Judge
from ortbench_native.quality.subject import Subject
from support import QUICK
from tiny_models import normal

BRIEF = {"runs": 1, "threads": 1}
TYPES = {"float32": "float", "int64": "int64"}


@pytest.fixture
def sides(model, tmp_path):
    """Returns two models and their data. The models answer with the given arrays, row by row."""
    numbers = itertools.count()

    def make(name, ours, theirs, **labels):
        tensor = f"{TYPES[ours.dtype.name]}[{', '.join(map(str, ['batch', *ours.shape[1:]]))}]"
        graph = f"g ({tensor} a, {tensor} b) => ({tensor} {name}) {{ {name} = Identity(%s) }}"
        np.savez(data := tmp_path / f"d{next(numbers)}.npz", a=ours, b=theirs, **labels)
        return model(graph % "a"), model(graph % "b"), "--data", data

    return make


@pytest.fixture
def loss_of(cli, sides):
    def find(name, ours, theirs, *flags, **labels):
        ran = cli("compare", *sides(name, ours, theirs, **labels), *QUICK, *flags, "--json", "-")
        assert ran.status == 0, ran.err
        return ran.report["comparisons"][0]["outputs"]["loss"]

    return find


def with_changes(count, changed):
    """Scores of five classes, and the same with another best class in some rows."""
    ours = normal(0, count, 5)
    theirs = ours * np.float32(1.01)
    theirs[changed] *= -1
    return ours, theirs


@pytest.mark.parametrize("batch", [(), ("--batch", 1), ("--batch", 7)])
def test_top1_is_the_share_of_changed_classes_whatever_the_batch(loss_of, batch):
    loss = loss_of("logits", *with_changes(300, [2, 17, 250]), *batch)
    assert (loss["name"], loss["value"], loss["samples"]) == ("top1", 0.01, 300)
    assert loss["interval"] == pytest.approx(
        stats.binomtest(3, 300).proportion_ci(method="wilson"), rel=1e-5
    )
    assert [each["sample"] for each in loss["worst"]] == [f"d0.npz, row {n}" for n in (3, 18, 251)]


@pytest.mark.parametrize(("shape", "axis"), [((20, 7), 2), ((6, 24, 24), 1)])
def test_top1_counts_each_frame_or_pixel(loss_of, shape, axis):
    ours = normal(0, 12, *shape)
    theirs = ours + 0.3 * normal(1, 12, *shape)
    right = np.mean(ours.argmax(axis) != theirs.argmax(axis))
    assert loss_of("logits", ours, theirs)["value"] == pytest.approx(right)


def test_cosine_is_the_mean_over_the_samples(loss_of):
    ours = normal(0, 50, 128)
    theirs = ours + np.linspace(0, 0.5, 50, dtype="f")[:, None] * normal(1, 50, 128)
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    distances = 1 - (ours.astype(float) * theirs).sum(1) / lengths
    loss = loss_of("embedding", ours, theirs)
    assert (loss["name"], loss["value"]) == ("cosine", pytest.approx(distances.mean(), rel=1e-4))
    ends = stats.ttest_1samp(distances, 0).confidence_interval()
    assert loss["interval"] == pytest.approx(ends, rel=1e-3)
    assert loss["worst"][0]["sample"] == f"d0.npz, row {distances.argmax() + 1}"


def test_kl_is_the_mean_divergence_per_token(loss_of):
    ours = 3 * normal(0, 9, 6, 40)
    theirs = ours + 0.4 * normal(1, 9, 6, 40)
    right = stats.entropy(*(special.softmax(a.astype(float), -1) for a in (ours, theirs)), axis=-1)
    loss = loss_of("logits", ours, theirs, "--loss", "kl")
    assert (loss["name"], loss["items"]) == ("kl", 54)
    assert loss["value"] == pytest.approx(right.mean())
    assert loss["top_token_changes"] == np.mean(ours.argmax(-1) != theirs.argmax(-1))


def test_a_sample_with_a_nan_costs_a_uniform_guess_for_each_token(loss_of):
    ours = 3 * normal(0, 4, 6, 40)
    theirs = ours.copy()
    theirs[2, 0, 0] = np.nan
    loss = loss_of("logits", ours, theirs, "--loss", "kl")
    assert (loss["value"], loss["lost_samples"]) == (pytest.approx(np.log(40) / 4), 1)


def test_equal_is_the_share_of_integers_that_differ(loss_of):
    ours = np.arange(200).reshape(50, 4)
    theirs = ours + (ours % 25 == 0)
    loss = loss_of("ids", ours, theirs)
    assert (loss["name"], loss["value"]) == ("equal", 0.04)


def test_error_takes_each_column_on_its_own_scale(loss_of):
    ours = normal(0, 400, 2) * np.float32([1e6, 1])
    theirs = ours * np.float32([1, 1.2])
    loss = loss_of("y", ours, theirs)
    assert (loss["name"], loss["value"]) == ("error", pytest.approx(0.2 / 2**0.5, rel=1e-4))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("y", special.softmax(normal(0, 20, 3), -1), "top1"),
        ("y", special.log_softmax(normal(0, 20, 9, 30), -1), "top1"),
        ("last_hidden_state", normal(0, 20, 9, 30), "cosine"),
        ("y", normal(0, 20, 384), "cosine"),
        ("y", normal(0, 20, 1), "error"),
        ("y", normal(0, 20, 3, 64, 64), "error"),
        ("waveform", normal(0, 20, 16000), "error"),
    ],
)
def test_an_outputs_kind_follows_from_its_name_shape_and_values(loss_of, name, values, kind):
    assert loss_of(name, values, values[::-1])["name"] == kind


@pytest.mark.parametrize("name", ["top1", "cosine", "error"])
def test_a_sample_with_a_new_nan_is_wholly_lost(loss_of, name):
    ours = normal(0, 10, 16)
    theirs = ours.copy()
    theirs[3, ours[3].argmin()] = np.nan
    loss = loss_of("y", ours, theirs, "--loss", name)
    assert (loss["lost_samples"], loss["worst"][0]["sample"]) == (1, "d0.npz, row 4")
    assert loss["value"] == pytest.approx(0.1**0.5 if name == "error" else 0.1)


def test_the_loss_of_a_side_is_that_of_its_worst_output(model):
    graph = """g (float[n, 1] x) => (float[n, 1] a, float[n, 1] b) {
        a = Mul(x, small) b = Mul(x, large) }"""
    old = model(graph, small=np.float32([1]), large=np.float32([1]))
    new = model(graph, small=np.float32([1.01]), large=np.float32([1.3]))
    loss = bench.compare(old, new, data={"x": normal(0, 9, 1)}, **BRIEF).comparisons[0].outputs.loss
    assert (loss.output, loss.value) == ("b", pytest.approx(0.3))


@pytest.mark.parametrize("batch", [1, 3])
def test_padding_never_counts(model, tmp_path, batch):
    graph = """g (int64[n, s] input_ids, int64[n, s] attention_mask)
        => (float[n, s, 8] last_hidden_state) { last_hidden_state = Gather(table, input_ids) }"""
    ours = normal(0, 3, 8)
    theirs = ours + 0.1 * normal(1, 3, 8)
    theirs[0] = -ours[0]  # the padding token's
    old, new = model(graph, table=ours), model(graph, table=theirs)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[PAD]": 0, "a": 1, "b": 2}, "a"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.save(str(old.with_name("tokenizer.json")))
    (data := tmp_path / "lines.txt").write_text("a\n\nb a b a b a\nb b\nb a\n")
    cosines = [_cosine(ours[ids], theirs[ids]) for ids in ([1], [2, 1] * 3, [2, 2], [2, 1])]
    found = bench.compare(old, new, data=data, batch=batch, **BRIEF).comparisons[0].outputs
    assert (found.loss.samples, found.cosine) == (4, pytest.approx(min(cosines)))
    assert found.loss.value == pytest.approx(1 - np.mean(cosines), rel=1e-4)
    assert found.loss.worst[0].sample == f"line {[1, 3, 4, 5][np.argmin(cosines)]}"


def _cosine(one, other):
    return float(np.vdot(one, other) / np.linalg.norm(one) / np.linalg.norm(other))


def test_every_row_is_judged_though_only_some_are_timed(cli, model, tmp_path):
    graph = "g (float[n, 1] x) => (float[n, 1] y) { y = %s(x) }"
    models, data = (model(graph % "Abs"), model(graph % "Relu")), tmp_path / "rows.csv"
    for rows in ([1, -1] * 1000, [1] * 1998 + [-1, 1]):
        data.write_text("x\n" + "\n".join(map(str, rows)))
        ran = cli("compare", *models, "--data", data, *QUICK, "--fail-if-different", "--json", "-")
        loss = ran.report["comparisons"][0]["outputs"]["loss"]
        assert (ran.status, loss["samples"]) == (3, 2000)
        assert loss["value"] == pytest.approx((rows.count(-1) / 2000) ** 0.5)
    assert loss["worst"][0]["sample"] == "row 1,999"


def test_judging_keeps_no_sample():
    def peak_bytes(samples):
        judge = Judge(Subject(), 1e-3, 1e-7)
        tracemalloc.start()
        for number in range(samples):
            sides = ({"y": Value("tensor", from_array(normal(number + n, 1, 512)))} for n in (0, 1))
            judge.add(DataSet("", (), samples=[SampleFacts(str(number))]), *sides)
        assert judge.result().loss.samples == samples
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(1000) < 1.2 * peak_bytes(100)


def test_the_headline_has_the_loss_in_the_tasks_words(cli, sides):
    arguments = sides("logits", *with_changes(300, list(range(12))))
    said = " ".join(cli("compare", *arguments, *QUICK).out.split())
    assert "; 4.0% of predictions changed (2.3 to 6.9%)" in said
    assert "d0.npz, row 1; d0.npz, row 2" in said
    assert "similar" not in said and "unrelated" not in said
    row = list(csv.DictReader(io.StringIO(cli("compare", *arguments, *QUICK, "--csv", "-").out)))[1]
    assert (row["loss_name"], float(row["loss"])) == ("top1", 0.04)


@pytest.mark.parametrize(
    ("count", "changed", "limit", "status", "words"),
    [
        (300, 12, "1%", 3, "loss: over 1%"),
        (300, 12, "3.9%", 3, "loss: over 3.9%"),
        (300, 12, "5%", 1, "is not ruled out"),
        (300, 12, "7%", 0, "the loss is within 7%"),
        (20, 0, "1%", 1, "on only 20 samples; give about 4"),
        (500, 0, "0.01", 0, "the loss is within 1%"),
        (500, 0, "0", 3, "allows only rounding"),
    ],
)
def test_max_loss_passes_only_what_is_shown(cli, sides, count, changed, limit, status, words):
    arguments = sides("logits", *with_changes(count, list(range(changed))))
    ran = cli("compare", *arguments, *QUICK, "--max-loss", limit, "--markdown", "-")
    assert (ran.status, words in ran.out) == (status, True), ran.out


def test_rounding_is_within_any_limit(cli, sides):
    ours = normal(0, 3, 5)
    arguments = sides("logits", ours, ours * np.float32(1.000001))
    assert cli("compare", *arguments, *QUICK, "--max-loss", 0).status == 0


def test_generated_inputs_are_said_not_to_stand_for_data(cli, sides):
    said = " ".join(cli("compare", *sides("logits", *with_changes(3, []))[:2], *QUICK).out.split())
    assert "on generated inputs" in said and "does not stand for real data" in said


def test_the_api_and_the_fixture_gate_on_the_loss(sides, assert_no_regression):
    *models, _, data = sides("logits", *with_changes(300, list(range(12))))
    with pytest.raises(bench.GateError, match=r"4\.0% of predictions changed") as raised:
        bench.compare(*models, data=data, max_loss=0.01, **BRIEF)
    assert raised.value.report.gate.status == "failed"
    options = {"data": data, "slower_by": None, **BRIEF}
    assert assert_no_regression(*models, max_loss=0.1, **options).gate.status == "passed"
    with pytest.raises(pytest.fail.Exception, match="over 1%"):
        assert_no_regression(*models, max_loss=0.01, **options)


ACCURACY = """
def accuracy(outputs, labels):
    return outputs["logits"].argmax(-1) == labels["label"]
"""


def test_a_users_function_gets_the_labels_of_each_sample(loss_of, tmp_path):
    ours, theirs = with_changes(100, list(range(10, 30)))
    labels = np.where(np.arange(100) < 20, -1, ours.argmax(1))  # the baseline gets 80 right
    (tmp_path / "task.py").write_text(ACCURACY)
    loss = loss_of("logits", ours, theirs, "--loss", f"{tmp_path}/task.py:accuracy", label=labels)
    assert (loss["scores"], loss["value"]) == ([0.8, 0.7], 0.125)
    assert loss["interval"][0] < 0.125 < loss["interval"][1]


def test_a_tables_other_columns_are_labels_and_a_gain_is_no_loss(model, tmp_path):
    graph = "g (float[n, 1] x) => (float[n, 1] y) { y = Mul(x, w) }"
    models = [model(graph, w=np.float32([w])) for w in (3, 2.5)]
    rows = "".join(f"{n},{2 * n}\n" for n in range(1, 40))
    (data := tmp_path / "rows.csv").write_text(f"x,target\n{rows}")

    def closeness(outputs, labels):
        return -abs(outputs["y"] - labels["target"])

    report = bench.compare(*models, data=data, loss=closeness, max_loss=0, **BRIEF)
    assert report.comparisons[0].outputs.loss.value == pytest.approx(-0.5)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(outputs, labels): return labels['absent']", "failed on d0.npz, row 1"),
        ("def f(outputs, labels): return 'good'", "return a number"),
        ("def g(): pass", "has no function 'f'"),
        ("import absent_module", "cannot be run"),
    ],
)
def test_a_broken_function_gets_one_line(cli, sides, tmp_path, source, words):
    (tmp_path / "task.py").write_text(source)
    arguments = *sides("logits", *with_changes(3, [])), "--loss", f"{tmp_path}/task.py:f"
    cli("compare", *arguments, *QUICK).assert_refused(2, words)


@pytest.mark.parametrize(
    ("flags", "words"),
    [(("--loss", "bleu"), "FILE.py:FUNCTION"), (("--loss", "boxes"), "detections"),
     (("--max-loss", "5"), "a percentage")],
)  # fmt: skip
def test_a_wrong_loss_is_refused(cli, dense, flags, words):
    cli("compare", dense, dense, *QUICK, *flags).assert_refused(2, words)


# Four objects, as corners and a class. The candidate keeps two, moves one and renames one.
OURS = [
    (10, 10, 110, 110, 0),
    (200, 50, 300, 250, 1),
    (400, 400, 480, 500, 2),
    (20, 300, 90, 380, 1),
]
THEIRS = [(204, 52, 303, 251, 1), (12, 11, 112, 108, 0), (460, 400, 540, 500, 2), (*OURS[3][:4], 2)]


def final_rows(objects, order):
    table = np.zeros((10, 6), np.float32)
    table[: len(objects)] = [(*box, 0.9 - n / 10, label) for n, (*box, label) in enumerate(objects)]
    return {"detections": table[None][..., order]}


def separate_outputs(objects):
    table = final_rows(objects, slice(None))["detections"]
    return {
        "boxes": table[..., :4],
        "labels": table[..., 5].astype(np.int64),
        "scores": table[..., 4],
    }


def anchors(objects):
    """Each object fills three anchors, as a centre and a size, among many that hold nothing."""
    random = np.random.default_rng(0)
    boxes = random.uniform(10, 600, (1200, 4)).astype(np.float32)
    scores = random.uniform(0, 0.02, (1200, 3)).astype(np.float32)
    for place, (x, y, right, bottom, label) in enumerate(objects):
        for copy in range(3):
            boxes[9 * place + copy] = (
                (x + right) / 2 + copy,
                (y + bottom) / 2,
                right - x,
                bottom - y,
            )
            scores[9 * place + copy, label] = 0.9 - copy / 10
    return boxes, scores


def yolo_v8(objects):
    return {"output0": np.hstack(anchors(objects)).T[None]}


def yolo_v5(objects):
    boxes, scores = anchors(objects)
    best = scores.max(1, keepdims=True)
    return {"output0": np.hstack([boxes, best, scores / best])[None]}


def detr(objects):
    boxes, scores = (part[:108:3] for part in anchors(objects))
    logits = np.hstack([10 * scores, np.full((36, 1), 5, np.float32)])  # the last is "no object"
    return {"logits": logits[None], "pred_boxes": boxes[None] / 640}


@pytest.mark.parametrize(
    "layout",
    [
        lambda objects: final_rows(objects, [0, 1, 2, 3, 4, 5]),
        lambda objects: final_rows(objects, [5, 4, 0, 1, 2, 3]),
        separate_outputs,
        yolo_v8,
        yolo_v5,
        detr,
    ],
)
@pytest.mark.parametrize(("found", "loss"), [(THEIRS, 0.5), (OURS[:3], 1 / 7), (OURS[::-1], 0)])
def test_boxes_match_by_class_and_overlap_in_every_layout(model, layout, found, loss):
    def detector(outputs):
        ports = (f"{TYPES[a.dtype.name]}{list(a.shape)} {name}" for name, a in outputs.items())
        nodes = " ".join(f"{name} = Identity(stored_{name})" for name in outputs)
        stored = {f"stored_{name}": array for name, array in outputs.items()}
        return model(f"g (float[1, 3, 8, 8] image) => ({', '.join(ports)}) {{ {nodes} }}", **stored)

    report = bench.compare(detector(layout(OURS)), detector(layout(found)), **BRIEF)
    seen = report.comparisons[0].outputs.loss
    assert (seen.name, seen.value) == ("boxes", pytest.approx(loss))
    assert seen.items == len(OURS) + len(found)  # an object's overlapping anchors count once
