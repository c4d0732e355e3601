"""The divergence of language models on the same text, against the NumPy model."""

import numpy as np
import pytest
import tokenizers
from scipy import special, stats

import tiny_decoders as tiny
from support import QUICK

TEXT = np.random.default_rng(0).integers(0, tiny.WORDS, 450).tolist()
NOISE = tiny.make_weights(1)
ROUGH = {name: each + 0.02 * NOISE[name] for name, each in tiny.WEIGHTS.items()}
SHORT = "--prompt", 4, "--tokens", 3, *QUICK


@pytest.fixture
def data(tmp_path):
    """The flags that give the text, in lines of ten words."""
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{n}": n for n in range(tiny.WORDS)}, "w0")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.save(str(tmp_path / "words.json"))
    lines = (" ".join(f"w{n}" for n in TEXT[at : at + 10]) for at in range(0, len(TEXT), 10))
    (tmp_path / "text.txt").write_text("\n".join(lines))
    return "--data", tmp_path / "text.txt", "--tokenizer", tmp_path / "words.json"


@pytest.fixture
def rough(tmp_path):
    tiny.save_decoder(tmp_path / "rough/model.onnx", ROUGH)
    return tmp_path / "rough/model.onnx"


def reference(length=tiny.CONTEXT - 1, **manner):
    """Returns the mean divergence, the share of changed top tokens, and the perplexity ratio."""
    divergences, changes, gaps = [], [], []
    for ids in (TEXT[start : start + length] for start in range(0, len(TEXT), length)):
        ours, theirs = (
            special.log_softmax(each.astype(float), -1)
            for each in (tiny.logits(ids, **manner), tiny.logits(ids, w=ROUGH))
        )
        divergences += list(stats.entropy(np.exp(ours), np.exp(theirs), axis=-1))
        changes += list(ours.argmax(-1) != theirs.argmax(-1))
        gaps += list((ours - theirs)[np.arange(len(ids) - 1), ids[1:]])
    return np.mean(divergences), np.mean(changes), np.exp(np.mean(gaps))


def figures(ran):
    assert ran.status == 0, ran.err
    loss = ran.report["comparisons"][0]["outputs"]["loss"]
    assert (loss["name"], loss["items"]) == ("kl", len(TEXT))
    return loss["value"], loss["top_token_changes"], loss["perplexity_ratio"]


@pytest.mark.parametrize("layout", tiny.DECODERS)
def test_generate_feeds_both_sides_the_text_in_every_layout(cli, data, rough, tmp_path, layout):
    save, manner, _ = tiny.DECODERS[layout]
    save(tmp_path / "old")
    ran = cli("generate", tmp_path / "old", rough, *data, *SHORT, "--json", "-")
    assert figures(ran) == pytest.approx(
        reference(**manner), rel=0.03 if "half" in manner else 1e-3
    )


def test_compare_gives_the_same_figures_on_a_decoder(cli, data, rough, tmp_path):
    tiny.save_decoder(old := tmp_path / "old/model.onnx")
    ran = cli("compare", old, rough, *data, *QUICK, "--json", "-")
    assert figures(ran) == pytest.approx(reference(tiny.CONTEXT), rel=1e-3)


def test_max_loss_gates_generate_in_nats(cli, data, rough, tmp_path):
    tiny.save_decoder(old := tmp_path / "old/model.onnx")
    command, divergence = ("generate", old, rough, *data, *SHORT, "--max-loss"), reference()[0]
    ran = cli(*command, f"{divergence / 2:.4f}")
    assert (ran.status, "nats per token" in ran.err) == (3, True)
    assert cli(*command, f"{divergence * 2:.4f}").status == 0


def test_an_encoder_decoder_gets_each_line_as_a_prompt(cli, data, tmp_path):
    folders = [tmp_path / "merged", tmp_path / "split"]
    for folder in folders:
        tiny.ENCODER_DECODERS[f"text, {folder.name}"](folder)
    ran = cli("generate", *folders, *data, *SHORT, "--max-loss", 0, "--json", "-")
    loss = ran.report["comparisons"][0]["outputs"]["loss"]
    assert (ran.status, loss["samples"], loss["items"]) == (0, 45, 3 * 45)
