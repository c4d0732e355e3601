"""The conv suite: its tables, users' shapes, the reference, and the figures."""

import csv
import io

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import ortbench_native
from ortbench_native.core.errors import UsageError
from ortbench_native.models.discovery import open_model
from ortbench_native.models.source import Source
from ortbench_native.results.conv_shape import ConvShape, checked_shape, shape_named
from ortbench_native.studies.conv import model
from ortbench_native.studies.conv.cases import TABLES, rows_named
from ortbench_native.studies.conv.from_model import rows_of
from tiny_models import floats

SMALL = "Cpg=3,Fpg=6,I=12x10,K=3"
FIRST = ConvShape(1, 1, 3, 64, (224, 224), (7, 7), (3, 3, 3, 3), (2, 2), (1, 1))
WIDE = ConvShape(1, 2, 1024, 8, (14, 14), (3, 3), (0, 0, 1, 1), (1, 1), (1, 1))
TABLE = 'G,Cpg,Fpg,I,K,P,S\n1,3,64,224x224,7x7,"3,3,3,3",2x2\n2,1024,8,14x14,3,"0,0,1,1",\n'


def measured(cli, *words):
    ran = cli("conv", *words, "--runs", 2, "--warmup", 0, "--json", "-")
    assert ran.status == 0, ran.err
    return ran.report["results"]


def test_the_tables_hold_the_originals_shapes():
    tables = {name: [row.shape for row in rows_named([name])] for name in TABLES}
    assert {name: len(rows) for name, rows in tables.items()} == {
        "ResNet50": 23,
        "TeamsModel": 14,
        "2d": 8,
    }
    assert tables["ResNet50"][0] == FIRST
    assert tables["TeamsModel"][3] == tables["TeamsModel"][13]
    assert tables["TeamsModel"][7].output_shape == (1, 72, 24, 40)
    assert [(s.groups, s.channels, s.input[0]) for s in tables["2d"][:5]] == [
        (1, 3, 24), (2, 3, 24), (1, 12, 24), (2, 12, 24), (1, 3, 72),
    ]  # fmt: skip


@pytest.mark.slow
def test_all_45_shapes_verify_on_one_thread_in_the_plain_layout(cli):
    results = measured(cli)
    assert len({result["id"] for result in results}) == 45
    assert {(r["verified"], r["threads"], r["conv"]["layout"]) for r in results} == {
        (True, 1, "nchw")
    }
    first, flops = results[0], 2 * 64 * 112 * 112 * 3 * 49
    assert first["conv"]["gflops_per_s"] == flops / first["latency_ns"]["p50"]
    assert first["conv"]["flops_per_byte"] == flops / 4 / (3 * 224**2 + 64 * 3 * 49 + 64 * 112**2)


@st.composite
def shapes(draw):
    rank = draw(st.integers(1, 3))

    def sizes(low, high, count=rank):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    fields = {name: sizes(1, 2, 1) for name in ("N", "G", "Cpg", "Fpg")}
    lists = {"I": sizes(2, 6), "K": sizes(1, 3), "S": sizes(1, 3), "D": sizes(1, 2)}
    try:
        return checked_shape({**fields, **lists, "P": sizes(0, 2, 2 * rank)})
    except UsageError:
        return assume(False)


@given(shapes())
def test_the_reference_agrees_with_onnxs_own(shape):
    assert shape_named(shape.name) == shape
    path = model.build(model.PREFIX + shape.name)
    image, expected = (
        np.load(path.parent / f"test_data_set_0/{n}_0.npy") for n in ("input", "output")
    )
    (theirs,) = ReferenceEvaluator(str(path)).run(None, {"input": image})
    np.testing.assert_allclose(expected, theirs, atol=1e-4)


def test_the_values_have_the_originals_ranges():
    path = model.build(model.PREFIX + FIRST.name)
    image = np.load(path.parent / "test_data_set_0/input_0.npy")
    (weights,) = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
    assert -2 <= image.min() < -1.99 < 1.99 < image.max() < 2
    assert -1 <= weights.min() < -0.99 < 0.99 < weights.max() < 1


def test_one_wrong_term_in_the_longest_sum_fails_the_row(cli, monkeypatch, tmp_path):
    def without_a_term(shape, image, weights, right=model.reference):
        weights = weights.copy()
        weights[:, 0, 0, 0] = 0
        return right(shape, image, weights)

    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(model, "reference", without_a_term)
    ran = cli("conv", "Cpg=512,Fpg=8,I=7x7,K=3", "--runs", 1)
    assert (ran.status, "does not match" in ran.err, "all match" in ran.out) == (1, True, False)


def test_every_rank_runs_with_groups_and_uneven_sizes(cli):
    typed = (
        "N=2 G=2 Cpg=3 Fpg=4 I=50 K=5 P=1,3 S=2 D=2",
        "groups=3; in_channels=6; out_channels=9; input=9x11; kernel=[2, 3]; pads=0,1,2,3",
        "Cpg:2/Fpg:3/I:5/6/7/K:2/3/2/P:1/0/1/S:1/2/3/D:2/1/1",
    )
    results = measured(cli, *typed)
    assert [r["outputs"][0]["shape"] for r in results] == [
        [2, 8, 23],
        [1, 9, 10, 13],
        [1, 3, 5, 2, 3],
    ]
    assert all(result["verified"] for result in results)


def test_a_case_name_of_the_original_is_a_shape():
    (row,) = rows_named([f"SCONV_NCHW/ResNet50/{FIRST.name}/real_time"])
    assert row.shape == FIRST


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace("\n", "\r").replace("x", "×").encode(),
        "G\tCpg\tFpg\tI\tK\tP\tS\n"
        "1\t3\t64\t224X224\t7\t3\t2\n2\t1,024\t8\t14 x 14\t3\t0 0 1 1\t".encode("utf-16"),
        b"sep=;\nMy layers;;\n\n#; g ;CPG;Fpg;Input size;Kernel;Pads;Strides;Notes;\n"
        b"1;1;3,00;64;224x224;7;3,3;2;stem;\n;;;;;;;;;\n2;2;1.024;8;14x14;3;0,0,1,1;1;;\n",
        b',groups,in_channels,out_channels,I,K,P,S\n0,1.0,3,64,"(224, 224)",7,3,2.0\n'
        b'# a remark\n1,2.0,"2,048",16,"[14, 14]",3,"[0, 0, 1, 1]",1\n',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "mine.csv").write_bytes(content)
    rows = rows_named([str(tmp_path / "mine.csv")])
    assert [(row.label, row.shape) for row in rows] == [("mine 1", FIRST), ("mine 2", WIDE)]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("1,0,4,8x8,3,0,1", ["Cpg is 0"]),
        ("1,3,4,8x8,3,-1,1", ["P is -1"]),
        ("1,3,4,8x8,3,0,0", ["S is 0"]),
        ("1,3,4,8x2,3,0,1", ["K spans 3 on axis 2"]),
        ("1,3,4,8x8,3,0 0 0,1", ["P has 3 sizes"]),
        ("1,3,4,8x8x8x8,3,0,1", ["I gives 4 axes"]),
        ("1,3,,8x8,3,0,1", ["Fpg is missing"]),
        ("1,3.5,4,8x8,3,0,1", ["Cpg is '3.5'"]),
        ("1,3,4,8x8,3-Mar,0,1", ["K is '3-Mar'"]),
        ("1,3,4,8x8,3,0,0,1,1,1", ["more cells"]),
        ("1,99999,99999,8x8,3,0,1", ["weights", "limit"]),
    ],
)
def test_an_impossible_row_is_named_with_its_field(cli, tmp_path, row, words):
    (tmp_path / "t.csv").write_text(f"{TABLE}\n{row}\n")
    cli("conv", tmp_path / "t.csv").assert_refused(2, "t.csv, row 3 (line 5)", *words)


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"", "no header"),
        (b"PK\3\4\0\xff", "save it as UTF-8"),
        ("Cpg,Fpg,I,K\n1,1,8×8,1\n".encode("cp1252"), "save it as UTF-8"),
        (b"Cpg,Fpg,I,K\n", "no row"),
        (b"Cpg,Fpg,I,K,Stride H\n1,1,8,1,2\n", "'Stride H' is not known"),
        (b"Cpg,Fpg,I,K,kernel\n1,1,8,1,2\n", "twice"),
    ],
)
def test_a_table_that_cannot_be_read(cli, tmp_path, content, word):
    (tmp_path / "t.csv").write_bytes(content)
    cli("conv", tmp_path / "t.csv").assert_refused(2, word)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["ResNet51"], "no table"),
        ([f"{SMALL},Q=1"], "no field 'Q'"),
        ([f"{SMALL},K=5"], "K is given twice"),
        (["G=4,in_channels=6,Fpg=1,I=8,K=1"], "in_channels is 6"),
        (["2d", "--batch", 8], "--from-model"),
        (["2d", "--blocked", "--provider", "azure"], "--blocked"),
        (["--from-model", "example:tiny"], "has none"),
    ],
)
def test_refusals(cli, words, cause):
    cli("conv", *words).assert_refused(2, cause)


def test_a_models_convolutions_are_counted(cli, model):
    graph = """g (float[n, 4, 9, 9] x) => (float[n, 4, a, b] y) {
        one = Conv <pads = [1, 1, 1, 1]> (x, w)
        two = Conv <auto_pad = "SAME_UPPER"> (one, w)
        low = Conv <auto_pad = "SAME_LOWER", strides = [2, 2], group = 2> (two, even)
        y = Conv <auto_pad = "VALID", dilations = [2, 1]> (low, w) }"""
    path = model(graph, w=floats(4, 4, 3, 3), even=floats(4, 2, 2, 2))
    rows = [r["workload"]["conv"] for r in measured(cli, "--from-model", path, "--batch", 2)]
    assert [(row["count"], ConvShape(**row["shape"]).name) for row in rows] == [
        (2, "Rank:2/N:2/G:1/Cpg:4/Fpg:4/I:9/9/K:3/3/P:1/1/1/1/S:1/1/D:1/1"),
        (1, "Rank:2/N:2/G:2/Cpg:2/Fpg:2/I:9/9/K:2/2/P:1/1/0/0/S:2/2/D:1/1"),
        (1, "Rank:2/N:2/G:1/Cpg:4/Fpg:4/I:5/5/K:3/3/P:0/0/0/0/S:1/1/D:2/1"),
    ]
    assert "these 4 convolutions add up to" in cli("conv", "--from-model", path, "--runs", 2).out


def test_two_models_of_one_name_stay_apart_and_other_layouts_are_named(cli, model):
    graph = """g (float[1, 2, 8, 8] x) => (float[1, 2, 8, 8] y) {
        h = Conv(x, w)  y = com.microsoft.QLinearConv <channels_last = 1> (h, w) }"""
    plain = "g (float[1, 2, 8, 8] x) => (float[1, 2, 8, 8] y) { y = Conv(x, w) }"
    paths = [model(text, w=floats(2, 2, 1, 1)) for text in (plain, plain, graph)]
    results = measured(cli, "--from-model", paths[0], "--from-model", paths[1])
    assert [result["workload"]["conv"]["table"] for result in results] == ["model", "model-2"]
    shapes = {"x": (1, 2, 8, 8), "w": (2, 2, 1, 1)}
    (notice,) = rows_of("m", Source(open_model(str(paths[2]))).graph, shapes)[1]
    assert "1 Conv node left out" in notice.message


def test_a_length_that_the_model_computes_is_observed(cli, model):
    graph = """g (float[1, 2, 40] x) => (float[1, 3, n] y) {
        kept = Compress <axis = 2> (x, mask)  y = Conv(kept, w) }"""
    path = model(graph, w=floats(3, 2, 5), mask=np.arange(40) % 4 > 0)
    (result,) = measured(cli, "--from-model", path)
    assert result["workload"]["conv"]["shape"]["input"] == [30]


def test_the_blocked_layout_is_named_only_where_it_ran(cli, tmp_path):
    typed = ("Cpg=32,Fpg=32,I=8x8,K=3", "Cpg=32,Fpg=32,I=64,K=3")  # only rank 2 has blocked kernels
    ran = cli("conv", *typed, "--blocked", "--runs", 2, "--csv", tmp_path / "r.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text())))
    assert [row["layout"] for row in rows] == ["nchw", "nchwc", "nchw", "nchw"]
    assert all(float(row["gflops_per_s"]) > 0 and row["verified"] == "true" for row in rows)
    assert ran.out.count("not blocked") == 1


@pytest.mark.slow
def test_runtimes_get_a_verdict_for_each_shape(cli, oldest_runtime, tmp_path):
    flags = ("--runtime", f"{oldest_runtime},installed", "--runs", 30, "--processes", 3)
    ran = cli("conv", SMALL, f"{SMALL},S=2", *flags, "--json", tmp_path / "r.json")
    report = ortbench_native.load_results(tmp_path / "r.json")
    rows = {result.id: result.workload.conv.row for result in report.results}
    assert [(rows[c.baseline], rows[c.candidate], c.pairs) for c in report.comparisons] == [
        (1, 1, 3),
        (2, 2, 3),
    ]
    assert "verdict" in ran.out
    assert cli("report", tmp_path / "r.json").out == ran.out
    again = cli("conv", SMALL, f"{SMALL},S=2", *flags, "--json", tmp_path / "r.json", "--resume")
    assert (again.out, "4 cases already done" in again.err) == (ran.out, True)


def test_a_sweep_resumes_and_saved_ones_compare_row_by_row(cli, tmp_path):
    (table := tmp_path / "t.csv").write_text("Cpg,Fpg,I,K\n1,2,8,1\n1,3,8,1\n1,2,8,1\n")
    flags = ("--runs", 2, "--json", record := tmp_path / "r.json")
    cli("conv", table, *flags)
    assert "3 cases already done" in cli("conv", table, SMALL, *flags, "--resume").err
    assert len(cli("compare", record, record, "--json", "-").report["comparisons"]) == 4


def test_a_convolution_verifies_on_a_device(cli, webgpu):
    (result,) = measured(cli, SMALL, "--provider", "webgpu", "--tensors", "resident")
    assert (result["verified"], result["conv"]["layout"]) == (True, None)
