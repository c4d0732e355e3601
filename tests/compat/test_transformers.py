"""The whole path of `transformers`, on small random-weight models and one from the hub."""

import csv
import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import onnx
import pytest

import ortbench_native
from ortbench_native.compat.transformers.csv_rows import DETAIL, FUSION, RESULT
from ortbench_native.core.tensors import to_array
from ortbench_native.workloads.program import Program
from support import need, start, wait_for

SAVE_MODELS = """
import sys, transformers as t
sizes = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
for name, model in dict(
    bert=t.BertModel(t.BertConfig(vocab_size=99, max_position_embeddings=64, **sizes)),
    gpt2=t.GPT2Model(t.GPT2Config(vocab_size=99, n_positions=64, n_embd=32, n_layer=2, n_head=2)),
    albert=t.AlbertModel(t.AlbertConfig(vocab_size=99, embedding_size=8, **sizes)),
    resnet=t.ResNetForImageClassification(t.ResNetConfig(hidden_sizes=[8], depths=[1])),
    vit=t.ViTForImageClassification(t.ViTConfig(image_size=8, patch_size=4, num_labels=9, **sizes)),
).items():
    model.save_pretrained(f"{sys.argv[1]}/{name}")
"""
ONCE = ("-s", 8, "-t", 2, "--processes", 1, "-n", 1)


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """Holds the models, and the exports that the tests share."""
    need(find_spec("torch") and find_spec("transformers"), "the transformers extra is missing")
    folder = tmp_path_factory.mktemp("shelf")
    subprocess.run([sys.executable, "-c", SAVE_MODELS, folder], check=True, capture_output=True)
    return folder


@pytest.fixture
def bench(shelf, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(models, *flags, status=0):
        places = [shelf / name if (shelf / name).exists() else name for name in models.split()]
        ran = cli("transformers", "-m", *places, "--onnx_dir", shelf / "onnx", *flags)
        assert ran.status == status, ran.err
        return ran, ortbench_native.load_results("transformers.json")

    return call


def rows(name):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def operators(variant):
    return {node.op_type for node in onnx.load(variant.file).graph.node}


def test_engines_are_paired_and_every_file_is_written(bench, cli, monkeypatch):
    given, bind = set(), Program.bind_fields

    def watch(program):
        sets = program.sets
        given.update(
            tuple(to_array(f.tensors[0]).flat) for f in sets[0] if f.tensors[0].shape == (1, 8)
        )
        return bind(program)

    monkeypatch.setattr(Program, "bind_fields", watch)
    flags = ("-e", "onnxruntime", "torchscript", "-p", "int8", "fp32", "-i", 3, "-s", 8, "-t", 9)
    ran, report = bench("bert", *flags, "--processes", 3, "-n", 1)
    forms = [result.workload.transformer.label for result in report.results]
    assert forms[:2] == ["torchscript fp32", "torchscript int8"]
    assert forms[2:] == ["onnxruntime fp32 by_script", "onnxruntime int8 by_script"]
    assert len(given) == 3  # the same ids, mask and types on every side
    assert len({(r.cores, r.threads, r.runs, len(r.inputs)) for r in report.results}) == 1
    assert [(c.baseline, bool(c.interval)) for c in report.comparisons] == [
        (report.results[0].id, True)
    ] * 3
    errors = [variant.validation.max_abs_error for variant in report.variants]
    assert max(errors[0], errors[2]) < 1e-5 < min(errors[1], errors[3])  # int8 really is
    assert "speed-up over torchscript fp32" in cli("report", "transformers.json", "--details").out
    assert "Python's call cost" in ran.out
    assert cli("report", "transformers.json").out == ran.out

    detail, result, fusion = (rows(f"{name}.csv") for name in ("detail", "result", "fusion"))
    assert [tuple(table[0]) for table in (detail, result, fusion)] == [
        DETAIL,
        (*RESULT, "b1_s8"),
        FUSION,
    ]
    assert [(row["providers"], row["io_binding"], row["optimizer"]) for row in detail[1:3]] == [
        ("NA", "", ""), ("", "True", "by_script"),
    ]  # fmt: skip
    means = [pytest.approx(each.latency_ns.mean / 1e6, abs=1e-4) for each in report.results]
    assert [float(row["average_latency_ms"]) for row in detail] == means
    assert [float(row["b1_s8"]) for row in result] == means
    assert [(row["Attention"], row["EmbedLayerNormalization"]) for row in fusion] == [
        ("2", "1")
    ] * 2
    assert rows("summary_detail.csv") == detail
    assert "export: " in Path("benchmark.log").read_text()


def test_each_label_says_what_ran(bench):
    flags = ("-o", "by_script,by_ort", "no_opt", "-p", "fp32", "int8", "int8_per_channel", "-i", 3)
    _, report = bench("bert", *flags, *ONCE)
    assert len(report.variants) == 9
    for variant, result in zip(report.variants, report.results, strict=True):
        form, found = variant.transformer, operators(variant)
        assert (result.workload.model, result.workload.transformer) == (variant.file, form)
        assert ("MatMulInteger" in found) == (form.precision != "fp32")
        assert ("SkipLayerNormalization" in found) == (form.optimizer == "by_script")
        assert (
            (result.settings.optimization == "none")
            == (variant.fusions is None)
            == (form.optimizer == "no_opt")
        )
        scales = [t for t in onnx.load(variant.file).graph.initializer if t.name.endswith("_scale")]
        assert any(scale.dims for scale in scales) == (form.precision == "int8_per_channel")
        assert all(output.reused for output in result.outputs)


def test_a_second_run_exports_nothing_and_resumes(bench):
    flags = ("-i", 3, *ONCE)
    bench("bert", *flags)
    ran, report = bench("bert", *flags, "-s", 8, 16, 99, "-b", 1, 2, "--resume")
    assert [line.split(":")[0] for line in ran.err.splitlines()][:2] == ["validate", "warning"]
    assert "-s 99 is skipped" in ran.err
    assert "1 case already done" in ran.err
    assert [each.inputs[0].shape for each in report.results] == [(1, 8), (1, 16), (2, 8), (2, 16)]
    assert (len(rows("detail.csv")), len(rows("fusion.csv"))) == (4, 1)
    assert [bool(row["b2_s16"]) for row in rows("result.csv")] == [False, True]


def test_overwrite_and_a_damaged_file_make_it_again(bench):
    (first,) = bench("bert", "-i", 3, "-b", 0)[1].variants
    Path(first.file).write_bytes(b"cut short")
    ran, report = bench("bert", "-i", 3, "-b", 0)
    assert ("export: " in ran.err, "fuse: " in ran.err, report.results) == (False, True, ())
    assert "export: " in bench("bert", "-i", 3, "-b", 0, "--overwrite")[0].err
    assert ortbench_native.load_results("transformers.superseded-1.json").variants == (first,)
    assert sorted(path.name for path in Path().glob("*.csv")) == [
        "fusion.csv",
        "summary_fusion.csv",
    ]


def test_switches_layers_and_classes_change_the_file(bench):
    flags = ("--force_num_layers", 3, "--model_class", "AutoModelForSequenceClassification")
    switches = ("--disable_embed_layer_norm", "--enable_gelu_approximation")
    _, report = bench("bert", "-i", 2, *flags, *switches, "--disable_ort_io_binding", *ONCE)
    (variant,), (result,) = report.variants, report.results
    counts = [
        variant.fusions[name] for name in ("Attention", "EmbedLayerNormalization", "FastGelu")
    ]
    assert (counts, variant.warnings) == ([3, 0, 3], ())
    assert [(output.shape, output.reused) for output in result.outputs] == [((1, 2), False)]
    assert [(row["custom_layer_num"], row["io_binding"]) for row in rows("detail.csv")] == [
        ("3", "False")
    ]


def test_a_file_that_gives_other_answers_fails_and_is_not_timed(bench, shelf, tmp_path):
    (variant,) = bench("bert", "-i", 3, "-b", 0)[1].variants
    shutil.copytree(shelf / "onnx", tmp_path / "copy")
    path = tmp_path / "copy" / Path(variant.file).relative_to(shelf / "onnx")
    model = onnx.load(path)
    weights = next(t for t in model.graph.initializer if "word_embeddings" in t.name)
    weights.raw_data = weights.raw_data[4:] + weights.raw_data[:4]
    onnx.save(model, path)
    ran, report = bench("bert", "-i", 3, *ONCE, "--onnx_dir", tmp_path / "copy", status=1)
    assert ran.err.count("do not match PyTorch's") == 1
    assert [(result.status, result.runs) for result in report.results] == [("failed", 0)]
    assert [(row["test_times"], row["QPS"]) for row in rows("detail.csv")] == [("0", "")]


def test_a_decoder_a_vision_model_and_a_missing_one(bench):
    ran, report = bench("./absent gpt2 vit", "-i", 3, *ONCE, status=1)
    assert [result.status for result in report.results] == ["failed", "ok", "ok"]
    assert [len(result.inputs) for result in report.results[1:]] == [2, 1]
    assert report.results[2].outputs[0].shape == (1, 9)
    assert "-i 3 counts as 2" in ran.err
    assert [(bool(row["b1_s8"]), bool(row["b1"])) for row in rows("result.csv")] == [
        (False, False), (True, False), (False, True),
    ]  # fmt: skip
    decoder = report.variants[1]
    assert ("Attention (0 of 2)" in ran.err) == (decoder.fusions["Attention"] == 0)


def test_pytorch_really_quantises_gpt2(bench):
    (variant,) = bench("gpt2", "-e", "torch", "-p", "int8_per_channel", "-b", 0)[1].variants
    assert variant.validation.max_abs_error > 1e-4
    assert variant.validation.cosine > 0.99


def test_int8_reaches_shared_weights_and_is_refused_where_it_reaches_few(bench):
    flags = ("-p", "int8", "-o", "no_opt", "-b", 0)
    _, report = bench("albert resnet", "-e", "torch", "onnxruntime", *flags, status=1)
    nodes = onnx.load(report.variants[1].file).graph.node
    assert sum(node.op_type == "MatMulInteger" for node in nodes) >= 2 * 6
    assert ["this would time fp32" in (each.error or "") for each in report.variants] == [
        False,
        False,
        True,
        True,
    ]


def test_torch_compile(bench, monkeypatch):
    flags = ("-e", "torch2", "-b", 0, "--force_num_layers", 1, "-n", 1)
    assert bench("vit", *flags)[1].variants[0].validation.max_abs_error < 1e-5
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    assert "compiled nothing" in bench("vit", *flags, status=1)[0].err


def test_fp16_is_converted_and_validated(bench):
    _, report = bench("bert", "-i", 3, "-p", "fp16", "-o", "by_script", "no_opt", "-b", 0)
    for variant in report.variants:
        graph = onnx.load(variant.file).graph
        assert {t.data_type for t in graph.initializer if "word_embeddings" in t.name} == {
            onnx.TensorProto.FLOAT16
        }
        assert graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        assert 1e-5 < variant.validation.max_abs_error < 0.05
    assert len(report.variants) == 2


def test_fp16_is_timed_on_a_device(bench, webgpu):
    flags = ("-g", "--provider", "webgpu", "-p", "fp16", "-o", "no_opt", "--force_num_layers", 1)
    (result,) = bench("vit", *flags, *ONCE)[1].results
    assert (result.provider.name, result.settings.tensors) == (
        "WebGpuExecutionProvider",
        "resident",
    )
    assert [(row["device"], row["precision"]) for row in rows("detail.csv")] == [("webgpu", "fp16")]


def test_a_models_own_code_runs_only_when_asked(bench, shelf, tmp_path):
    folder = shutil.copytree(shelf / "bert", tmp_path / "custom")
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "custom", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    assert "--trust_remote_code" in bench("custom", "-b", 0, status=1)[0].err
    assert not (tmp_path / "ran").exists()
    bench("custom", "-b", 0, "--trust_remote_code", status=1)  # its file defines no model
    assert (tmp_path / "ran").exists()


def test_a_killed_export_leaves_nothing_that_is_used(bench, shelf, tmp_path):
    cache = tmp_path / "onnx"
    process = start("transformers", "-m", shelf / "vit", "-b", 0, "--onnx_dir", cache)
    next(line for line in process.stderr if line.startswith("export: "))
    wait_for(lambda: list(cache.glob(".draft-*")))
    process.kill()
    process.communicate()
    assert "fuse: " in bench("vit", "-b", 0, "--onnx_dir", cache)[0].err
    assert not list(cache.glob(".draft-*"))


@pytest.mark.network
def test_a_model_from_the_hub(bench):
    _, report = bench("distilbert-base-uncased", "-i", 2, *ONCE)
    (variant,) = report.variants
    assert (variant.fusions["Attention"], variant.fusions["EmbedLayerNormalization"]) == (6, 1)
    assert variant.validation.max_abs_error < 1e-3
    assert report.results[0].outputs[0].shape == (1, 8, 768)
