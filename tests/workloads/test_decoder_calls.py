"""Single calls of a decoder use a state that occurs while it generates."""

import pytest

import tiny_decoders as tiny
from support import QUICK
from tiny_decoders import DECODERS, HEAD_SIZE, HEADS


@pytest.fixture
def decoder(tmp_path):
    tiny.save_decoder(tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def inputs_of(result):
    return {each.name: each for each in result.inputs}


@pytest.mark.parametrize(
    ("options", "new", "cached"),
    [
        ({}, 1, 128),
        ({"phase": "prefill"}, 128, 0),
        ({"dim": {"past_sequence_length": 50}}, 1, 50),
        ({"dim": {"sequence_length": 9}}, 9, 0),
        ({"dim": {"sequence_length": 4, "past_sequence_length": 7}}, 4, 7),
        ({"shape": {"attention_mask": (1, 33)}}, 1, 32),
    ],
)
def test_the_sizes_agree(run_one, decoder, options, new, cached):
    result = run_one(decoder, **options)
    inputs = inputs_of(result)
    assert inputs["input_ids"].shape == inputs["position_ids"].shape == (1, new)
    assert inputs["attention_mask"].shape == (1, new + cached)
    assert inputs["past_key_values.2.value"].shape == (1, HEADS, cached, HEAD_SIZE)
    if new <= 16:
        assert inputs["position_ids"].values == str(list(range(cached, cached + new)))
    assert (result.decoder_call.new, result.decoder_call.cached) == (new, cached)


@pytest.mark.parametrize(("phase", "branch", "cross"), [("decode", "1", 20), ("prefill", "0", 0)])
def test_a_merged_decoder_takes_its_phases_branch(run_one, tmp_path, phase, branch, cross):
    tiny.ENCODER_DECODERS["sound, merged"](tmp_path)
    result = run_one(tmp_path / "decoder_model_merged.onnx", phase=phase, batch=2)
    inputs = inputs_of(result)
    assert (inputs["use_cache_branch"].values, inputs["input_ids"].shape) == (branch, (2, 1))
    assert inputs["encoder_hidden_states"].shape == (2, 20, tiny.WIDTH)
    assert inputs["past_key_values.0.encoder.key"].shape == (2, HEADS, cross, HEAD_SIZE)
    assert not {each.code for each in result.warnings} & {"empty_output"}


@pytest.mark.parametrize("command", ["run", "profile", "tune"])
@pytest.mark.slow
def test_the_heading_names_the_phase(cli, decoder, command):
    flags = ("--budget", 4) if command == "tune" else QUICK
    text = " ".join(cli(command, decoder, *flags).out.split())
    assert "decode step" in text
    assert "ortbench generate" in text


def test_layers_fold_into_one_line(cli, decoder):
    text = cli("run", decoder, *QUICK).out
    assert "past_key_values.{0..2}.key" in text
    assert "past_key_values.1" not in text


def test_two_exporters_are_compared_in_one_state(cli, decoder, tmp_path):
    DECODERS["genai, shared"][0](tmp_path / "genai")
    report = cli("compare", decoder, tmp_path / "genai/net.onnx", *QUICK, "--json", "-").report
    assert [each["decoder_call"]["cached"] for each in report["results"]] == [128, 128]
    assert report["comparisons"][0]["outputs"]["status"] == "close"


def test_a_phase_that_cannot_apply_is_refused(cli, decoder, dense):
    cli("run", dense, "--phase", "decode").assert_refused(2, "no decoder")
    too_long = "--phase", "decode", "--dim", "past_sequence_length=900"
    assert "context of 200" in cli("run", decoder, *too_long).err
