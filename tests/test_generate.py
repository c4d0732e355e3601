"""`generate` on every layout, against a NumPy model that has no cache."""

import csv
import io
import json

import numpy as np
import pytest
import tokenizers

import tiny_decoders as tiny
from ortbench_native import fill
from ortbench_native.analysis.generation import crossover
from ortbench_native.core.case import Workload
from ortbench_native.models.planning.shortcut import seed_for
from support import QUICK
from tiny_decoders import CONTEXT, DECODERS, ENCODER_DECODERS, START, answer, encoding

PROMPTS = [[3, 1, 4, 1, 5, 92, 6], [27, 18, 28, 1, 82, 8, 45]]
TOKENS = 12


@pytest.fixture
def saved(tmp_path):
    def save(layout="one file"):
        folder = tmp_path / layout.replace(",", "")
        (ENCODER_DECODERS.get(layout) or DECODERS[layout][0])(folder)
        return folder

    return save


@pytest.fixture
def generate(cli):
    def call(*arguments):
        ran = cli("generate", *arguments, *QUICK, "--json", "-")
        assert ran.status == 0, ran.err
        return ran.report

    return call


def exactly(prompts):
    return "--input", f"input_ids={prompts}", "--tokens", TOKENS


def test_the_reference_depends_on_every_token_and_its_place():
    usual = answer(PROMPTS[0], TOKENS)
    assert len(set(usual)) > 3
    assert usual != answer([2, *PROMPTS[0][1:]], TOKENS) != answer(PROMPTS[0][1:], TOKENS)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("layout", DECODERS)
def test_a_decoder_gives_the_references_tokens(generate, saved, layout, batch):
    (result,) = generate(saved(layout), *exactly(PROMPTS[:batch]))["results"]
    _, manner, cache = DECODERS[layout]
    assert result["generated_ids"] == answer(PROMPTS[0], TOKENS, **manner)
    assert (result["batch"], result["generation"]["cache"]) == (batch, cache)
    assert result["generation"]["all_logits"] is (layout != "transformers.js")
    decoders = [step for step in result["steps"] if "embed_tokens" not in step["model"]]
    assert sum(step["calls"] for step in decoders) == TOKENS


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("layout", ENCODER_DECODERS)
def test_an_encoder_decoder_gives_the_references_tokens(generate, saved, tmp_path, layout, batch):
    source, flags = PROMPTS, exactly(PROMPTS[:batch])
    if is_sound := layout.startswith("sound"):
        source = np.random.default_rng(0).normal(size=(batch, tiny.BINS, tiny.FRAMES)).astype("f")
        np.save(tmp_path / "sound.npy", source)
        flags = "--input", f"input_features={tmp_path / 'sound.npy'}", "--tokens", TOKENS
    (result,) = generate(saved(layout), *flags)["results"]
    assert result["generated_ids"] == answer([START], TOKENS, encoded=encoding(source[0]))
    metrics = {name: each["value"] for name, each in result["metrics"].items()}
    assert 0 < metrics["encoder_ns"] < metrics["ttft_ns"]
    if is_sound:
        seconds = result["latency_ns"]["mean"] / 1e9
        assert metrics["real_time_factor"] == pytest.approx(seconds / (batch * 0.2), rel=0.3)
    assert ("real_time_factor" in metrics) == is_sound


@pytest.mark.parametrize("layout", [*DECODERS, *ENCODER_DECODERS])
def test_every_layout_needs_no_flags(generate, saved, layout):
    (result,) = generate(saved(layout))["results"]
    assert len(result["generated_ids"]) == 32
    assert result["generation"]["prompt"] == (None if "sound" in layout else 128)


@pytest.mark.parametrize("layout", ["one file", "genai, shared", "embedding model"])
def test_on_webgpu_the_cache_stays_on_the_device(generate, saved, webgpu, layout):
    (result,) = generate(saved(layout), *exactly(PROMPTS), "--provider", "webgpu")["results"]
    assert result["generated_ids"] == answer(PROMPTS[0], TOKENS)
    assert result["settings"]["tensors"] == "resident"


def test_the_figures_add_up(generate, saved):
    (result,) = generate(saved(), "--prompt", 20, "--tokens", 9, "--batch", 2)["results"]
    value = {name: each["value"] for name, each in result["metrics"].items()}
    whole = value["ttft_ns"] + 8 * value["decode_step_ns"]
    assert whole == pytest.approx(result["latency_ns"]["mean"], rel=0.05)
    assert value["prefill_tokens_per_s"] == pytest.approx(2 * 20e9 / value["ttft_ns"])
    assert value["decode_tokens_per_s"] == pytest.approx(2e9 / value["decode_step_ns"])
    figures = result["generation"]
    assert figures["cache_bytes"] == tiny.LAYERS * 2 * 2 * 28 * tiny.WIDTH * 4
    assert [length for length, _ in figures["step_curve"]] == list(range(20, 28))
    assert figures["steps_timed"] == 3 * 8


@pytest.mark.parametrize("layout", ["one file", "split", "hybrid", "genai, shared"])
def test_a_depth_is_filled_outside_the_sample(generate, saved, layout):
    folder = saved(layout)
    (deep,) = generate(folder, "--depth", 150, *exactly(PROMPTS[:1]))["results"]
    before = np.empty(150, np.int64)
    fill(before, seed_for(Workload(model=""), 1), low=0, high=tiny.WORDS - 1)
    assert deep["generated_ids"] == answer([*before, *PROMPTS[0]], TOKENS, **DECODERS[layout][1])
    assert deep["generation"]["step_curve"][0][0] == 157


def test_two_layouts_are_compared_by_phase_on_the_same_tokens(generate, saved):
    report = generate(saved("one file"), saved("split"), *exactly(PROMPTS))
    assert [each["metric"] for each in report["comparisons"]] == ["ttft_ns", "decode_step_ns"]
    assert {each["outputs"]["status"] for each in report["comparisons"]} == {"identical"}


def test_agreement_is_the_share_of_steps_with_the_same_top_token(cli, generate, saved, tmp_path):
    noise = tiny.make_weights(1)
    rough = {name: each + 0.06 * noise[name] for name, each in tiny.WEIGHTS.items()}
    tiny.save_decoder(tmp_path / "rough.onnx", rough)
    arguments = saved(), tmp_path / "rough.onnx", *exactly(PROMPTS)
    report, same = generate(*arguments), []
    for prompt in PROMPTS:
        text = prompt + answer(prompt, TOKENS)
        same += [tiny.top_token(text[:n], w=rough) == text[n] for n in range(7, len(text))]
    assert 0 < np.mean(same) < 1
    (output,) = report["comparisons"][0]["outputs"]["by_output"]
    assert output["top1_share"] == pytest.approx(np.mean(same))
    assert report["results"][1]["generated_ids"] == answer(PROMPTS[0], TOKENS, w=rough)
    assert cli("generate", *arguments, *QUICK, "--fail-if-different").status == 3


def test_a_swept_cache_is_compared(generate, saved):
    report = generate(saved("genai, shared"), "--cache", "growing,shared", "--prompt", "4,8")
    assert [each["generation"]["cache"] for each in report["results"]] == ["growing", "shared"] * 2
    assert [each["outputs"]["status"] for each in report["comparisons"]] == ["identical"] * 4


def test_the_gate_fails_on_a_slower_phase(cli, saved):
    flags = "--prompt", 160, "--tokens", 4, "--threads", 1, "--duration", 1, "--processes", 10
    ran = cli("generate", saved(), saved("no cache"), *flags, "--fail-if-slower", "10%")
    assert ran.status == 3
    assert "slower to decode" in " ".join(ran.out.split())


def test_the_winner_changes_where_the_gaps_cancel():
    assert crossover(300, -10, prompt=100, tokens=61) == (31, 200)
    assert crossover(300, 10, prompt=100, tokens=61) is None


def test_no_answer_is_said_to_be_under_one_token(cli, generate, saved, tmp_path):
    report = generate(saved("one file"), saved("split"))
    first, step = report["comparisons"]
    first |= {"ratio": 0.99, "interval": [0.985, 0.995], "verdict": "faster"}
    step |= {"ratio": 500, "interval": [400, 600], "verdict": "slower"}
    (tmp_path / "g.json").write_text(json.dumps(report))
    said = " ".join(cli("report", tmp_path / "g.json").out.split())
    assert "wins for answers of under about 2 tokens" in said


def test_genai_session_options_apply_and_flags_override_them(generate, tmp_path):
    own = {"intra_op_num_threads": 2, "enable_cpu_mem_arena": False}
    tiny.save_genai(tmp_path, **own, config_entries={"session.disable_prepacking": "1"})
    (result,) = generate(tmp_path)["results"]
    assert (result["threads"], result["settings"]["arena"]) == (1, False)
    assert result["settings"]["config"] == {"session.disable_prepacking": "1"}


def test_text_goes_through_the_tokenizer(cli, saved):
    folder, words = saved(), {f"w{n}": n for n in range(tiny.WORDS)}
    cli("generate", folder, "--text", "w3").assert_refused(2, "tokenizer.json")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.enable_padding(length=20)
    tokenizer.save(str(folder / "tokenizer.json"))
    ran = cli("generate", folder, "--text", "w3 w1 w4", "--tokens", 5, *QUICK)
    assert " ".join(f"w{n}" for n in answer([3, 1, 4], 5)) in ran.out


def test_odd_names_are_refused_until_they_are_paired(cli, generate, tmp_path):
    tiny.save_decoder(path := tmp_path / "odd.onnx", names=("alpha.{}", "omega.{}"))
    cli("generate", path).assert_refused(1, "alpha.0.key", "--feedback")
    parts = [f"{n}.{part}" for n in range(tiny.LAYERS) for part in ("key", "value")]
    flags = [f"--feedback=omega.{part}=alpha.{part}" for part in parts]
    (result,) = generate(path, *flags, *exactly(PROMPTS))["results"]
    assert result["generated_ids"] == answer(PROMPTS[0], TOKENS)


@pytest.mark.parametrize(
    ("layout", "flags", "words"),
    [
        ("one file", ["--prompt", CONTEXT, "--tokens", 2], "context of 200"),
        ("one file", ["--depth", CONTEXT], "context of 200"),
        ("one file", ["--input", "input_ids=[[97]]"], "from 0 to 96"),
        ("one file", ["--prompt", 3, "--input", "input_ids=[[1]]"], "give one"),
        ("one file", ["--cache", "shared"], "GroupQueryAttention"),
        ("one file", ["--batch", 10**9], "the limit is"),
        ("one file", ["--input", "position_ids=0"], "changes with every step"),
        ("one file", ["--fail-if-slower", "1%"], "nothing to compare"),
        ("no cache", ["--depth", 4], "no cache"),
        ("sound, merged", ["--prompt", 4], "takes no text"),
    ],
)
def test_a_wrong_request_is_refused(cli, saved, layout, flags, words):
    cli("generate", saved(layout), *flags).assert_refused(2, words)


def test_other_models_and_broken_folders_are_refused(cli, saved, dense, tmp_path):
    cli("generate", dense).assert_refused(1, "input 'x'")
    cli("generate", tmp_path / "absent").assert_refused(2, "no such file")
    folder = saved("text, merged")
    (folder / "encoder_model.onnx").unlink()
    cli("generate", folder).assert_refused(1, "encoder_model.onnx")
    (folder / "config.json").write_text("{")
    cli("generate", folder).assert_refused(1, "config.json")


def test_a_companion_is_not_written_over(cli, saved):
    config = saved("text, split") / "config.json"
    before = config.read_bytes()
    cli("generate", config.parent, "--json", config).assert_refused(2, "config.json")
    assert config.read_bytes() == before


def test_every_format_and_resume(cli, saved, tmp_path):
    files = {name: tmp_path / f"out.{name}" for name in ("json", "csv", "markdown", "html")}
    flags = [word for name, path in files.items() for word in (f"--{name}", path)]
    command = "generate", saved(), saved("split"), "--prompt", "4,8", *QUICK, *flags
    assert cli(*command).status == 0
    first = json.loads(files["json"].read_text())
    assert "4 cases already done" in cli(*command, "--resume").err
    second = json.loads(files["json"].read_text())
    assert (first["results"], first["comparisons"]) == (second["results"], second["comparisons"])
    rows = list(csv.DictReader(io.StringIO(files["csv"].read_text())))
    times = [each["metrics"]["ttft_ns"]["value"] for each in first["results"]]
    assert [float(row["ttft_ns"]) for row in rows] == pytest.approx(times)
    assert "to the first token" in files["markdown"].read_text()
    assert "Step time against context" in files["html"].read_text()
    assert "to decode" in cli("report", files["json"]).out


def test_saved_generations_are_compared_by_phase(cli, saved, tmp_path):
    folder, files = saved(), [tmp_path / "old.json", tmp_path / "new.json"]
    for file in files:
        cli("generate", folder, *QUICK, "--processes", 3, "--json", file)
    found = cli("compare", *files, "--json", "-").report["comparisons"]
    assert [each["metric"] for each in found] == ["ttft_ns", "decode_step_ns"]
