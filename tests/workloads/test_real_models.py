"""Models from the Hugging Face hub, with no flags that shape their inputs."""

import math

import pytest

from ortbench_native import compare
from support import MINILM, codes

pytestmark = pytest.mark.network
QUANTISED = MINILM.replace("model.onnx", "model_quantized.onnx")
BAD_OUTPUTS = {"non_finite_output", "empty_output"}


@pytest.mark.parametrize("name", ["hf:Xenova/all-MiniLM-L6-v2", QUANTISED])
def test_minilm(from_hub, run_one, name):
    result = run_one(from_hub(name))
    assert result.model in (MINILM, QUANTISED)
    assert [each.values for each in result.inputs] == ["0..30521", "1", "0..1"]
    assert result.outputs[0].shape == (1, 128, 384)
    assert not codes(result) & BAD_OUTPUTS


@pytest.mark.parametrize(
    "name",
    [
        "hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        "hf:onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx",
    ],
)
def test_speech_models_make_real_audio(from_hub, run_one, name):
    result = run_one(from_hub(name), runs=1, warmup=0, threads=0)
    assert math.prod(result.outputs[0].shape) > 10_000
    assert not codes(result) & BAD_OUTPUTS


def test_a_repository_of_several_models_asks_which(from_hub, cli):
    from_hub("hf:Xenova/all-MiniLM-L6-v2")
    cli("run", "hf:rhasspy/piper-voices").assert_refused(2, "several models", ".onnx")


def test_quantised_minilm_agrees_roughly(from_hub):
    report = compare(from_hub(MINILM), from_hub(QUANTISED), runs=1, dim={"sequence_length": 16})
    outputs = report.comparisons[0].outputs
    assert outputs.status == "different"
    assert 0.8 < outputs.cosine < 1


def test_two_runtime_versions(from_hub, oldest_runtime):
    report = compare(from_hub(MINILM), runtime=[oldest_runtime, "installed"], runs=1)
    assert report.results[0].runtime.version == oldest_runtime != report.results[1].runtime.version
    assert report.comparisons[0].outputs.status in ("identical", "close")
