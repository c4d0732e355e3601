"""What `transformers` does without PyTorch: its flags, its cache's keys and its CSV files."""

import csv
from pathlib import Path

import pytest
from msgspec.structs import replace

from ortbench_native.compat.transformers import command
from ortbench_native.compat.transformers.appended_csv import AppendedCsv
from ortbench_native.models import hub
from ortbench_native.models.pretrained import Facts, locate
from ortbench_native.results.records import Agreement
from ortbench_native.studies.transformers import validation
from ortbench_native.studies.transformers.cache import Cache
from ortbench_native.studies.transformers.fusions import about_fusions
from ortbench_native.studies.transformers.jobs import Job


@pytest.fixture(autouse=True)
def nothing_is_downloaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "commit_of", lambda *_: pytest.fail("it went to the hub"))
    monkeypatch.setattr(command, "find_spec", lambda _: True)


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("-e onnxruntime tensorflow", "TensorFlow"),
        ("--model_source tf", "TensorFlow"),
        ("-p int4", "int4"),
        ("-p fp32 fp16", "fp16 is for GPU only"),
        ("-p fp16 -b 0 -e torch", "fp16 is for GPU only"),
        ("-p int8 -g", "int8 is for CPU only"),
        ("-p int8 --provider webgpu", "int8 is for CPU only"),
        ("-g -p fp16 --provider xnnpack", "contradicts"),
        ("-d ~nobody-at-all/detail.csv", "cannot be written"),
        ("-g", "cuda is not available"),
        ("--preset dev-gpu", "cuda is not available"),
        ("--provider quantum", "quantum is not available"),
        ("-g --provider cpu", "contradicts"),
        ("-g --provider dml -e torch onnxruntime", "PyTorch cannot run on dml"),
        ("--provider openvino -e torch", "add onnxruntime"),
        ("-g --provider tensorrt -o by_script", "no_opt"),
        ("--disable_attention -o by_ort", "--disable_attention"),
        ("--use_mask_index --no_attention_mask", "contradict"),
        ("-t 2 --processes 3", "-t"),
        ("-i 4", "1, 2, 3"),
        ("-s 0", "at least 1"),
        ("-t 0", "at least 1"),
        ("-d result.csv", "same file"),
        ("-d absent/detail.csv", "cannot be written"),
        (f"-b {' '.join(map(str, range(1, 2000)))}", "shorten"),
    ],
    ids=lambda value: value[:30],
)
def test_impossible_requests_are_refused_before_any_download(cli, flags, word):
    cli("transformers", *flags.split()).assert_refused(2, word)


def test_a_missing_extra_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setattr(command, "find_spec", lambda _: None)
    cli("transformers").assert_refused(2, "pip install 'ortbench_native[transformers]'")


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ("--preset dev-cpu", ["onnxruntime fp32 by_script cpu", "onnxruntime int8 by_script cpu"]),
        (
            "--preset dev-gpu",
            ["onnxruntime fp32 by_script cuda", "onnxruntime fp16 by_script cuda"],
        ),
        ("--preset dev-gpu -p fp16 --provider tensorrt", ["onnxruntime fp16 no_opt tensorrt"]),
    ],
)
def test_presets_have_the_scripts_settings(cli, flags, rows):
    ran = cli("transformers", *flags.split(), "--dry-run")
    lines = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert {
        "Models bert-base-cased",
        "Inputs 3",
        "Batch sizes 1",
        "Lengths 8 128",
        "Runs 1000",
    } <= set(lines)
    assert lines[-len(rows) :] == rows
    assert [path.name for path in Path().iterdir()] == ["benchmark.log"]


def test_everything_that_affects_a_file_is_in_its_key(tmp_path, monkeypatch):
    (model := tmp_path / "model").mkdir()
    (model / "config.json").write_text("{}")
    job, made = Job(pretrained=locate(str(model), None)), []
    (model / "model.safetensors").write_text("new weights")
    changes = [{"layers": 2}, {"model_class": "AutoModelForCausalLM"}]
    jobs = [job, Job(pretrained=locate(str(model), None))]
    jobs += [replace(job, pretrained=replace(job.pretrained, **change)) for change in changes]
    changes = [
        {"inputs": 2},
        {"switches": ("disable_gelu",)},
        {"precision": "int8"},
        {"source": "a/m"},
    ]
    jobs += [replace(job, **change) for change in changes]
    monkeypatch.setattr(Cache, "ask", lambda _, request: made.append(request["op"]))
    for torch in ("1", "1", "2"):
        monkeypatch.setattr(
            "ortbench_native.studies.transformers.cache.package_versions",
            lambda v=torch: {"torch": v},
        )
        cache = Cache(tmp_path / "onnx", False, False, lambda _: None)
        assert len({cache.entry("export", "m", each) for each in jobs}) == len(jobs)
    assert len(made) == 2 * len(jobs)


@pytest.mark.parametrize(
    "old",
    [
        b"a,b,s8\r\n1,2,3\r\na,b,s16\r\n1,2,4\r\n\r\n,,\r\na,b,s8\r\n1,2,3\r\n",
        "a;b;s8;s16\n1;2;3;\n1;2;;4\n1;2;3;".encode("utf-8-sig"),
        "a\tb\ts8\ts16\n1\t2\t3\n1\t2\t\t4\n1\t2\t3\n".encode("utf-16"),
    ],
)
def test_rows_join_an_old_file_under_one_header(old):
    Path("t.csv").write_bytes(old)
    AppendedCsv(Path("t.csv"), ("a", "b")).append([{"a": "=cmd()", "b": None, "s4": 5}])
    tables = [
        Path(name).read_text().replace(";", ",").replace("\t", ",")
        for name in ("t.csv", "summary_t.csv")
    ]
    whole, summary = (list(map(",".join, csv.reader(text.splitlines()))) for text in tables)
    assert whole == ["a,b,s8,s16,s4", "1,2,3,,", "1,2,,4,", "1,2,3,,", "'=cmd(),,,,5"]
    assert summary == [*whole[:3], whole[4]]


@pytest.mark.parametrize("content", ["my own notes\n", "engine,version\n1,2,a remark\n"])
def test_a_file_that_holds_something_else_is_left_alone(cli, content):
    Path("detail.csv").write_text(content)
    cli("transformers").assert_refused(2, "detail.csv")
    assert Path("detail.csv").read_text() == content


@pytest.mark.parametrize(
    ("cosine", "precision", "is_approximate", "passes"),
    [
        (0.9999, "fp32", False, False),
        (0.9999, "fp32", True, True),
        (0.9999, "fp16", False, True),
        (0.9, "fp16", True, False),
        (0.9, "int8", False, True),
        (0.1, "int8_per_channel", False, False),
        (None, "int8", False, False),
    ],
)
def test_how_far_each_precision_may_be_off(cosine, precision, is_approximate, passes):
    found = Agreement(status="different", max_abs_error=0.5, cosine=cosine)
    assert (validation.failure(found, precision, is_approximate) is None) == passes


def test_a_missing_fusion_is_named_unless_it_was_turned_off():
    facts = Facts(
        architecture="bert", inputs=(), outputs=(), image=None, vocabulary=9, longest=9,
        layers=12, heads=12, width=768, activation="gelu", weight_bytes=0,
    )  # fmt: skip
    counts = {"MultiHeadAttention": 11, "BiasGelu": 12, "SkipLayerNormalization": 24}
    (notice,) = about_fusions(counts, facts, (), "by_script")
    assert "not fused: Attention (11 of 12), EmbedLayerNormalization (0 of 1), so" in notice.message
    assert not list(
        about_fusions(counts, replace(facts, architecture="roberta"), ["disable_attention"], "")
    )


def test_new_rows_follow_a_files_decimal_commas():
    Path("t.csv").write_text("a;b\n1,5;x\n")
    AppendedCsv(Path("t.csv"), ("a", "b")).append([{"a": "2.25", "b": "1.32.0"}])
    assert Path("t.csv").read_text().splitlines()[2] == "2,25;1.32.0"
