"""--data reads text, images and sound."""

import json

import numpy as np
import pytest
import soundfile
import tokenizers
from PIL import Image

from data_readers import TOKENS, arrays_of, echo, program_of, save_tokenizer
from ortbench_native import BenchmarkError
from ortbench_native.inputs.image_config import _FAMILIES
from support import MINILM, QUICK, codes, need
from tiny_models import floats


def test_text_is_tokenised_cut_and_padded(cli, model, tmp_path):
    path, words = model(TOKENS, table=floats(9, 4)), {"?": 0, "a": 1, "b": 2, "[PAD]": 7}
    (data := tmp_path / "lines.txt").write_bytes("a b a b a\r\n\r\n b \r\n".encode("utf-16"))
    cli("run", path, "--data", data).assert_refused(2, "--tokenizer")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.enable_padding(length=128)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (path.parent / "config.json").write_text('{"max_position_embeddings": 4}')
    (batch,) = arrays_of(path, data, batch=2, tokenizer=tmp_path)
    assert batch["input_ids"].tolist() == [[1, 2, 1, 2], [2, 7, 7, 7]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1, 1], [1, 0, 0, 0]]


@pytest.mark.network
def test_minilm_against_its_quantised_file_on_sentences(cli, from_hub, tmp_path):
    models = map(from_hub, (MINILM, MINILM.replace("model.", "model_quantized.")))
    (data := tmp_path / "lines.txt").write_text("The cat sat on the mat.\nRain is due tomorrow.\n")
    report = cli("compare", *models, "--data", data, "--runs", 4, "--json", "-").report
    assert report["results"][0]["inputs"][0]["shape"] == [1, 9]
    assert report["comparisons"][0]["outputs"]["likeness"] == "similar"


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "pictures/cats").mkdir(parents=True)
    for name, size in (("a.png", (40, 30)), ("b.BMP", (20, 50))):
        Image.new("RGB", size, (255, 51, 0)).save(tmp_path / "pictures/cats" / name)
    return tmp_path / "pictures"


@pytest.mark.parametrize(
    ("shape", "options", "sizes", "pixel"),
    [
        ("n, 3, 8, 6", {}, (1, 3, 8, 6), [1, 0.2, 0]),
        (
            "n, h, w, 3",
            {"image_size": (4, 5), "image_scale": "centred"},
            (1, 4, 5, 3),
            [1, -0.6, -1],
        ),
        ("3, 8, 8", {"image_layout": "nchw-bgr", "image_scale": "0..255"}, (3, 8, 8), [0, 51, 255]),
    ],
)
def test_images_follow_the_model_and_the_flags(model, pictures, shape, options, sizes, pixel):
    first, _ = arrays_of(model(echo(shape)), pictures, **options)
    assert first["x"].shape == sizes
    means = np.moveaxis(first["x"], sizes.index(3), 0).reshape(3, -1).mean(1)
    assert means == pytest.approx(pixel, abs=1e-5)


def test_images_follow_the_preprocessor_and_say_so(run_one, model, pictures):
    path = model(echo("n, 3, h, w"))
    assert run_one(path, data=pictures).inputs[0].guessed
    config = {"size": {"shortest_edge": 10}, "image_mean": [1, 0, 0], "image_std": [1, 0.1, 1]}
    (path.parent / "preprocessor_config.json").write_text(json.dumps(config))
    (batch,) = arrays_of(path, pictures, batch=2)
    assert batch["x"].shape == (2, 3, 25, 13)
    assert batch["x"][0, :, 0, 0] == pytest.approx([0, 2, 0], abs=1e-5)
    (shown,) = run_one(path, data=pictures).inputs
    assert ("shorter side 10 (by preprocessor_config.json)" in shown.reason, shown.guessed) == (
        True,
        False,
    )


@pytest.fixture
def tone(tmp_path):
    wave = 0.5 * np.sin(2 * np.pi * 440 * np.arange(44100) / 44100)
    soundfile.write(tmp_path / "tone.wav", np.stack([wave, wave], 1), 44100, "PCM_24")
    return tmp_path / "tone.wav"


def test_sound_is_mono_resampled_and_cut_for_a_stream(model, tone):
    (whole,) = arrays_of(model(echo("n, t")), tone)
    assert whole["x"].shape == (1, 16000)
    assert np.abs(np.fft.rfft(whole["x"][0])).argmax() == 440
    graph = """g (float[n, 512] x, float[n, 1] state) => (float[n, 1] y, float[n, 1] new_state) {
        y = ReduceMax(x, one) new_state = Add(y, state)
    }"""
    program = program_of(model(graph, one=np.array([1])), tone)
    assert (len(program.sets), program.feedback) == (32, (("new_state", "state"),))


def test_whispers_spectrogram_is_that_of_transformers(transformers, model, tone):
    path, extractor = model(echo("n, 80, 3000")), transformers.WhisperFeatureExtractor()
    extractor.save_pretrained(path.parent)
    wave = arrays_of(model(echo("n, t")), tone)[0]["x"][0]
    theirs = extractor(wave, sampling_rate=16000, return_tensors="np")["input_features"]
    np.testing.assert_allclose(arrays_of(path, tone)[0]["x"], theirs, atol=2e-3)


def test_arrays_are_grouped_anew_and_extra_ones_passed_over(run_one, dense, tmp_path):
    np.savez(data := tmp_path / "all.npz", x=floats(6, 4), labels=np.arange(6))
    result = run_one(dense, data=data, batch=2)
    assert (result.data_sets, result.batch, "data_ignored" in codes(result)) == (3, 2, True)


def test_text_is_cut_only_where_a_file_says_so(model, tmp_path):
    path = model(TOKENS, table=floats(9, 4))
    file = save_tokenizer(path.parent)
    file.write_text(file.read_text("utf-8"), "utf-8-sig")
    (data := tmp_path / "long.txt").write_text("a " * 700)
    assert arrays_of(path, data)[0]["input_ids"].shape == (1, 700)
    (path.parent / "tokenizer_config.json").write_text('{"model_max_length": 600}')
    assert arrays_of(path, data)[0]["input_ids"].shape == (1, 600)
    data.write_text("caf\xe9", "cp1252")
    with pytest.raises(BenchmarkError, match="save it as UTF-8"):
        arrays_of(path, data)


RAMP = np.linspace(0, 1, 64, dtype=np.float32).reshape(8, 8)
INK = np.round(255 * RAMP).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("deep.png", np.round(65535 * RAMP).astype(np.uint16), RAMP),
        ("unit.tiff", RAMP, RAMP),
        ("bytes.tiff", 255 * RAMP, RAMP),
        ("black ink.png", np.dstack([0 * INK] * 3 + [INK]), 1 - RAMP),
        ("white ink.png", np.dstack([0 * INK + 255] * 3 + [INK]), RAMP),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_picture_keeps_its_contrast(model, tmp_path, name, pixels, expected, channels):
    Image.fromarray(pixels).save(tmp_path / name)
    (fed,) = arrays_of(model(echo(f"1, {channels}, 8, 8")), tmp_path / name)
    np.testing.assert_allclose(fed["x"][0], [expected] * channels, atol=0.003)


def test_a_picture_of_unknown_scale_is_refused(cli, model, tmp_path):
    Image.fromarray(3000 * RAMP - 1000).save(tmp_path / "scan.tiff")
    ran = cli("run", model(echo("1, 1, 8, 8")), "--data", tmp_path / "scan.tiff")
    ran.assert_refused(2, "scale is unknown")


def test_a_folder_loses_no_file_silently(run_one, model, tmp_path):
    (deep := tmp_path / "data/a/b/c/d").mkdir(parents=True)
    (deep / "loop").symlink_to(tmp_path / "data")
    for name, kind in {"1.jfif": "JPEG", "2.avif": "AVIF", "3.png": "PNG"}.items():
        Image.fromarray(INK).save(deep / name, kind)
    (deep / "4.dcm").touch()
    result = run_one(model(echo("1, 3, 8, 8")), data=tmp_path / "data")
    assert result.data_sets == 3
    assert any("1 .dcm file" in each.message for each in result.warnings)


@pytest.fixture(scope="module")
def transformers():
    try:
        import transformers
    except ImportError:
        need(False, "the transformers extra is not installed")
    return transformers


@pytest.mark.parametrize(
    ("family", "saved"),
    [
        *((family, {}) for family in _FAMILIES),
        ("DPT", {"size": 56, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
        ("Detr", {"size": 80, "max_size": 133}),
        ("Yolos", {"size": 80, "max_size": 133}),
        ("ViT", {"do_resize": False}),
        ("ViT", {"size": 32, "resample": 0, "do_rescale": False}),
        ("DeiT", {"size": 40, "crop_size": 32}),
        ("CLIP", {"size": 33, "crop_size": 32}),
        ("ConvNext", {"size": 224}),
        ("MobileViT", {"size": 48, "crop_size": 32, "do_flip_channel_order": False}),
    ],
    ids=str,
)
def test_pictures_are_those_of_transformers(transformers, model, tmp_path, family, saved):
    path, processor = model(echo("n, 3, h, w")), getattr(transformers, f"{family}ImageProcessorPil")
    config = {"image_processor_type": f"{family}ImageProcessor", **saved}
    (data := tmp_path / "data").mkdir()
    for number, sides in enumerate([(41, 130), (97, 60)]):
        pixels = np.random.default_rng(number).integers(0, 256, (*sides, 3), np.uint8)
        Image.fromarray(pixels).save(data / f"{number}.png")
    theirs = [processor(**saved)(Image.open(p))["pixel_values"][0] for p in sorted(data.iterdir())]
    # A file may leave the defaults out, or hold all of them.
    for content in (json.dumps(config), processor(**saved).to_json_string()):
        (path.parent / "preprocessor_config.json").write_text(content)
        for ours, expected in zip(arrays_of(path, data), theirs, strict=True):
            np.testing.assert_allclose(ours["x"][0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"size": 8, "do_thumbnail": True}, "do_thumbnail"),
        ({"image_processor_type": "Owlv2ImageProcessor"}, "Owlv2ImageProcessor"),
        ({"size": {"max_height": 8, "max_width": 8}}, "max_height"),
    ],
)
def test_a_preprocessor_that_is_not_followed_is_refused(cli, model, pictures, config, words):
    path = model(echo("n, 3, h, w"))
    (path.parent / "preprocessor_config.json").write_text(json.dumps(config))
    cli("run", path, "--data", pictures).assert_refused(2, words, "--image-size")
    flags = "--image-size", "8x8", "--image-scale", "0..1"
    assert cli("run", path, "--data", pictures, *flags, *QUICK).status == 0


def test_a_wave_is_that_of_transformers_and_other_features_are_refused(
    transformers, cli, model, tone
):
    path, extractor = model(echo("n, t")), transformers.Wav2Vec2FeatureExtractor()
    wave = arrays_of(path, tone)[0]["x"][0]
    extractor.save_pretrained(path.parent)
    theirs = extractor(wave, sampling_rate=16000)["input_values"]
    np.testing.assert_allclose(arrays_of(path, tone)[0]["x"], theirs, atol=1e-4)
    features = model(echo("n, frames, 160"))
    cli("run", features, "--data", tone).assert_refused(2, "takes features")
    transformers.SeamlessM4TFeatureExtractor().save_pretrained(features.parent)
    cli("run", features, "--data", tone).assert_refused(2, "SeamlessM4TFeatureExtractor")


def test_an_album_is_sound_and_a_cut_file_is_named(cli, run_one, model, tmp_path):
    (album := tmp_path / "album").mkdir()
    path, wave = model(echo("n, t")), floats(16000) - 0.5
    Image.fromarray(INK).save(album / "cover.jpg")
    soundfile.write(album / "1.mp3", wave, 16000)
    assert run_one(path, data=album).data_sets == 1
    soundfile.write(album / "2.opus", wave, 16000, "OPUS", format="OGG")
    soundfile.write(album / "3.aiff", wave, 16000)
    assert [each["x"].shape for each in arrays_of(path, album)] == [(1, 16000)] * 3
    soundfile.write(cut := tmp_path / "cut.flac", wave, 16000)
    cut.write_bytes(cut.read_bytes()[:9000])
    cli("run", path, "--data", cut).assert_refused(2, "cut.flac is damaged or cut short")


@pytest.mark.parametrize(
    ("axis", "last", "is_guess"),
    [("tiles", "Reshape(c, flat)", True), ("tiles", "Relu(c)", False), ("N", "Relu(c)", False)],
)
def test_only_an_axis_that_is_shown_to_be_a_batch_is_no_guess(model, run_one, axis, last, is_guess):
    graph = f"g (float[{axis}, 3, 4, 4] x) => (float[?, ?, ?, ?] y) {{ c = Conv(x, w) y = {last} }}"
    path = model(graph, w=floats(2, 3, 1, 1), flat=np.array([1, 2, -1, 4]))
    (fed,) = run_one(path).inputs
    assert (fed.shape, fed.guessed) == ((1, 3, 4, 4), is_guess)
