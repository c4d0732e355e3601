"""--data reads tables, text, images and sound."""

import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
import tokenizers
from PIL import Image

from ortbench_native.core.case import Case
from ortbench_native.core.tensors import to_array
from ortbench_native.measure.resolve import Resolver
from ortbench_native.options import parse_options, workloads_of
from ortbench_native.targets.target import Target
from support import MINILM, QUICK, codes, need
from tiny_models import floats

TABULAR = """g (string[n, 1] country, float[n, 1] unit_price, int64[n, 1] age)
    => (string[n, 1] a, float[n, 1] b, int64[n, 1] c) {
    a = Identity(country) b = Identity(unit_price) c = Identity(age)
}"""
TOKENS = """g (int64[n, s] input_ids, int64[n, s] attention_mask)
    => (float[n, s, 4] y, int64[n, s] m) {
    y = Gather(table, input_ids) m = Identity(attention_mask)
}"""


def echo(shape, more=""):
    return f"g (float[{shape}] x{more}) => (float[{shape}] y) {{ y = Identity(x) }}"


def program_of(path, data, **options):
    (workload,) = workloads_of(parse_options({"data": data, **options}), str(path))
    return Resolver(Target()).program(Case(workload))


def arrays_of(path, data, **options):
    sets = program_of(path, data, **options).sets
    return [{feed.name: to_array(feed.tensors[-1]) for feed in feeds} for feeds in sets]


@pytest.mark.parametrize(
    "content",
    [
        "age,note,Unit Price,country\n30,x,1.5,Côte\n41,y,,US\n".encode(),
        'age;note;unit price;country\r\n30;"x;y";1,5;Côte\r\n\r\n41;y;NA;US'.encode("cp1252"),
        "age\tnote\tunit_price\tcountry\n30.0\tx\t1.5\tCôte\n41\ty\t\tUS\n".encode("utf-16"),
        "sep=,\nage, note, unit_price, country\n30, x, 15E-1, Côte\n41, y, , US\n,,,\n".encode(
            "utf-8-sig"
        ),
        None,
    ],
)
def test_a_table_binds_by_column_name(model, tmp_path, content):
    data = tmp_path / ("rows.csv" if content else "rows.parquet")
    if content:
        data.write_bytes(content)
    else:
        columns = {
            "age": [30, 41],
            "note": ["x", "y"],
            "unit price": [1.5, None],
            "country": ["Côte", "US"],
        }
        pyarrow.parquet.write_table(pyarrow.table(columns), data)
    (batch,) = arrays_of(path := model(TABULAR), data, batch=2)
    assert (batch["country"].tolist(), batch["age"].tolist()) == ([["Côte"], ["US"]], [[30], [41]])
    np.testing.assert_equal(batch["unit_price"], [[1.5], [np.nan]])
    (notice,) = program_of(path, data).notices
    assert (notice.code, "note" in notice.message) == ("data_ignored", True)


@pytest.mark.parametrize("header", ["", "a,b,c,d\n", "0,1,2,3\n"])
def test_one_input_takes_all_the_numbers(dense, tmp_path, header):
    (data := tmp_path / "rows.csv").write_text(f"{header}1,2,3,4\n5,6,7,8\n9,9,9,9\n")
    batches = [each["x"][:, 0].tolist() for each in arrays_of(dense, data, batch=2)]
    assert batches == [[1, 5], [9, 1]]


def test_an_index_and_a_label_are_no_features_and_a_map_takes_its_keys(dense, model, tmp_path):
    (data := tmp_path / "rows.csv").write_text(",a,b,c,d,label\n0,1,2,3,4,1\n")
    assert arrays_of(dense, data)[0]["x"].tolist() == [[1, 2, 3, 4]]
    graph = """g (map(string, float) m) => (float[?, ?] y) {
        y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["c", "a"]> (m)
    }"""
    assert arrays_of(model(graph), data)[0]["m"].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.csv", "country,age\nUS,1\n", "no column 'unit_price'"),
        ("t.csv", "country,unit_price,age\nUS,1,2\nUS,cheap,2\n", "row 2, column 'unit_price'"),
        ("t.csv", "country,unit_price,age\nUS,1,2.5\n", "is no int64"),
        ("t.csv", "country,unit_price,age\nUS,1,000,2\n", "more cells"),
        ("t.csv", "country,unit_price,age\n", "no row"),
        ("t.csv", "", "no row"),
        ("t.parquet", "text", "no Parquet file"),
        ("t.xlsx", "PK", "unsupported format (.xlsx)"),
        ("t.png", "text", "no input takes an image"),
    ],
)
def test_bad_data_names_its_cause(cli, model, tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    cli("run", model(TABULAR), "--data", tmp_path / name, *QUICK).assert_refused(2, words)


def test_a_long_table_is_timed_on_a_random_part_of_each_stretch(dense, tmp_path):
    (data := tmp_path / "rows.csv").write_text("".join(f"{n},0,0,0\n" for n in range(5000)))
    rows = [int(each["x"][0, 0]) for each in arrays_of(dense, data)]
    assert [row // 5 for row in rows] == list(range(1000))
    assert min(np.bincount([row % 5 for row in rows])) > 150
    assert rows != [int(each["x"][0, 0]) for each in arrays_of(dense, data, seed=1)]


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
    assert report["results"][0]["inputs"][0]["values"].startswith("[101, 1996, 4937, 2938, 2006")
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
    assert (len(program.sets), program.steps[0].feedback) == (32, (("new_state", "state"),))


def test_whispers_spectrogram_is_that_of_transformers(model, tone):
    try:
        from transformers import WhisperFeatureExtractor
    except ImportError:
        need(False, "the transformers extra is not installed")
    path, extractor = model(echo("n, 80, 3000")), WhisperFeatureExtractor()
    extractor.save_pretrained(path.parent)
    wave = arrays_of(model(echo("n, t")), tone)[0]["x"][0]
    theirs = extractor(wave, sampling_rate=16000, return_tensors="np")["input_features"]
    np.testing.assert_allclose(arrays_of(path, tone)[0]["x"], theirs, atol=2e-3)


def test_arrays_are_grouped_anew_and_extra_ones_passed_over(run_one, dense, tmp_path):
    np.savez(data := tmp_path / "all.npz", x=floats(6, 4), labels=np.arange(6))
    result = run_one(dense, data=data, batch=2)
    assert (result.data_sets, result.batch, "data_ignored" in codes(result)) == (3, 2, True)
