"""`generate` on every layout, against a NumPy model that has no cache."""

import csv
import io
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import tokenizers
from msgspec.structs import replace

import tiny_decoders as tiny
from ortbench_native import fill
from ortbench_native.core.case import Workload
from ortbench_native.inputs.planning.shortcut import seed_for
from ortbench_native.stats.generation import crossover
from ortbench_native.studies.generate.cases import generation_groups
from ortbench_native.targets.machine import describe_environment
from support import QUICK
from tiny_decoders import CONTEXT, DECODERS, ENCODER_DECODERS, START, answer, encoding
from tiny_models import floats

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
def test_an_encoder_decoder_gives_the_references_tokens(generate, saved, layout, batch):
    source, flags = PROMPTS, exactly(PROMPTS[:batch])
    if is_sound := layout.startswith("sound"):
        source = np.random.default_rng(0).normal(size=(batch, tiny.BINS, tiny.FRAMES)).astype("f")
        flags = "--input", f"input_features={source.tolist()}", "--tokens", TOKENS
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
    assert re.search(r"slower \([^)]+\) to decode", ran.out)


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


def save_tokenizer(folder):
    words = {f"w{n}": n for n in range(tiny.WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.mark.parametrize(
    ("layout", "flags", "prompt"),
    [("one file", (), 11), ("one file", ("--prompt", 30), 30), ("text, split", (), 3)],
)
def test_text_gives_the_prompt_and_stays_out_of_the_result(generate, saved, layout, flags, prompt):
    save_tokenizer(folder := saved(layout))
    (folder / "t.txt").write_text("w1\nw2 w3 w4 w5 w6 w7 w8\nw9 w10 w11\n")
    (result,) = generate(folder, "--data", folder / "t.txt", *flags)["results"]
    assert (result["generation"]["prompt"], result["inputs"][0]["values"]) == (prompt, "given")
    assert (result["generated_ids"], result["generation"]["text"]) == ([], None)


def test_the_real_time_factor_is_of_the_sounds_real_length(cli, generate, saved, tmp_path):
    folder, sizes = saved("sound, split"), {"feature_size": tiny.BINS, "n_samples": 3200}
    config = {"feature_extractor_type": "WhisperFeatureExtractor", **sizes}
    tiny.put_json(folder / "preprocessor_config.json", config)
    soundfile.write(data := tmp_path / "talk.wav", floats(4000) - 0.5, 16000)  # two pieces of 0.2 s
    (result,) = generate(folder, "--data", data, "--tokens", 5)["results"]
    assert (result["generation"]["audio_seconds"], result["generated_ids"]) == (0.125, [])
    factor = result["latency_ns"]["mean"] / 1e9 / 0.125
    assert result["metrics"]["real_time_factor"]["value"] == pytest.approx(factor)
    (pair, _) = generate(folder, folder, "--data", data, "--tokens", 5)["comparisons"]
    assert (pair["outputs"]["status"], pair["outputs"]["by_output"][0]["samples"]) == (
        "identical",
        2,
    )


@pytest.mark.details
def test_the_cross_attention_cache_is_not_called_growing(cli, generate, saved, tmp_path):
    report = generate(saved("sound, split"), "--tokens", 5)
    (result,), row_bytes = report["results"], tiny.LAYERS * 2 * tiny.WIDTH * 4
    figures = result["generation"]
    assert figures["fixed_cache_bytes"] == tiny.FRAMES * row_bytes
    assert figures["cache_bytes"] == (tiny.FRAMES + 5) * row_bytes
    result["latency_ns"] |= {"mean": 7e6, "p50": 5_000_000}
    (tmp_path / "g.json").write_text(json.dumps(report))
    said = " ".join(cli("report", tmp_path / "g.json").out.split())
    assert "15.4 kB of a fixed size, and 3.84 kB growing" in said
    assert "In all 7.00 ms" in said


def test_no_break_even_length_is_past_the_context(cli, generate, saved, tmp_path):
    report = generate(saved("one file"), saved("split"), "--prompt", 100, "--tokens", 40)
    first, step = report["comparisons"]
    metrics = report["results"][0]["metrics"]
    metrics["ttft_ns"]["value"], metrics["decode_step_ns"]["value"] = 1000, 100
    step |= {"ratio": 0.5, "interval": [0.4, 0.6], "verdict": "faster"}

    def said(ratio):
        first.update(ratio=ratio, interval=[ratio - 0.1, ratio + 0.1], verdict="slower")
        (tmp_path / "g.json").write_text(json.dumps(report))
        return " ".join(cli("report", tmp_path / "g.json").out.split())

    assert "for prompts of under about 130 tokens" in said(2.5)
    assert "over about 11 tokens" in said(1.5) and "for prompts" not in said(1.5)
    assert "it loses for every answer to this prompt that fits the context" in said(20)


def test_relative_positions_have_no_limit(generate, saved):
    config = {"decoder_start_token_id": START, "vocab_size": tiny.WORDS, "n_positions": 20}
    folder, t5 = saved("text, split"), {"relative_attention_num_buckets": 32, "d_kv": 16}
    tiny.put_json(folder / "config.json", config | t5)
    (result,) = generate(folder, "--prompt", 600, "--tokens", 2)["results"]
    assert result["generation"]["prompt"] == 600


@pytest.mark.parametrize(("logical", "threads"), [(1, 1), (12, 6), (64, 16)])
def test_a_genai_model_gets_that_librarys_threads(tmp_path, logical, threads):
    tiny.save_genai(tmp_path)
    cores = {"logical_cores": logical, "available_cores": tuple(range(logical))}
    lists = dict.fromkeys(("prompt", "tokens", "depth", "cache"), ())
    target = SimpleNamespace(environment=replace(describe_environment(), **cores))
    ((case,),) = generation_groups([str(tmp_path)], {}, lists, None, target)
    assert case.settings.threads == threads


def appending(cache, update, axis, returned):
    return f"""g (int64[batch, seq] input_ids, float[batch, {axis}, 4] {cache})
        => (float[batch, seq, 9] logits, float[batch, rows, 4] {update}) {{
        new = Gather(table, input_ids)  all = Concat <axis = 1> ({cache}, new)
        sum = ReduceSum(all, one)  mixed = Mul(new, sum)  wave = Sin(mixed)
        logits = MatMul(wave, head)  {update} = Identity({returned})
    }}"""


def test_the_graph_shows_the_growing_axis_and_a_part_of_a_cache_is_refused(cli, generate, model):
    table, head, ids = 9 * floats(9, 4), np.sin(99 * floats(4, 9)), [1, 2]
    weights = {"table": table, "head": head, "one": np.array([1])}
    flags = "--input", f"input_ids=[{ids}]", "--tokens", 8
    path = model(appending("cache_in0", "cache_out0", "n", "all"), **weights)
    for _ in range(8):
        ids.append(int((np.sin(table[ids[-1]] * table[ids].sum(0)) @ head).argmax()))
    assert generate(path, *flags)["results"][0]["generated_ids"] == ids[2:]
    ran = cli("generate", model(appending("past_0", "present_0", "past", "new"), **weights), *QUICK)
    assert (ran.status, "only the new tokens' cache" in ran.err) == (1, True)


@pytest.mark.parametrize("output", ["next_att_cache", "r_att_cache"])
def test_wenets_attention_cache_is_fed_back(model, run_one, output):
    ports = f"(float[1, 4] x, float[1, 4] attn_cache) => (float[1, 4] y, float[1, 4] {output})"
    path = model(f"g {ports} {{ y = Add(x, attn_cache) {output} = Tanh(y) }}")
    assert run_one(path).feedback == {output: "attn_cache"}
