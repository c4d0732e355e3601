"""Real applications to record. Each is a Python program that prints its time inside the calls."""

from pathlib import Path

from common import ROOT, sentences

from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

PACKAGES = "rapidocr-onnxruntime piper-tts fastembed magika"

# It times its own calls, so that this figure owes nothing to the recorder.
_TIMER = """
import atexit, sys, time, onnxruntime

inside, run = 0, onnxruntime.InferenceSession.run
def timed(*arguments, **keywords):
    global inside
    start = time.perf_counter_ns()
    outputs = run(*arguments, **keywords)
    inside += time.perf_counter_ns() - start
    return outputs
onnxruntime.InferenceSession.run = timed
atexit.register(lambda: print(inside))
"""
_RAPIDOCR = """
from rapidocr_onnxruntime import RapidOCR
lines, _ = RapidOCR()(sys.argv[1])
assert len(lines) >= 10
"""
_PIPER = """
from piper import PiperVoice
voice = PiperVoice.load(sys.argv[1])
assert len(list(voice.synthesize(" ".join(sys.argv[2:])))) > 1
"""
_FASTEMBED = """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
name = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384)
assert len(list(TextEmbedding(name).embed(sys.argv[1:], batch_size=8))) > 1
"""
_MAGIKA = """
from magika import Magika
assert len(Magika().identify_paths(sys.argv[1:])) > 1
"""


def _save_page(path: Path) -> Path:
    page, font = Image.new("RGB", (1000, 750), "white"), ImageFont.load_default(28)
    for line in range(12):
        text = f"Line {line} of the page says that the quick brown fox jumps"[: 34 + 2 * line]
        ImageDraw.Draw(page).text((40, 30 + 58 * line), text, "black", font)
    page.save(path)
    return path


def _piper_voice() -> str:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{voice}.json")
    return hf_hub_download("rhasspy/piper-voices", voice)


def command_of(name: str, python: str, folder: Path) -> list[str]:
    code, arguments = {
        "rapidocr": (_RAPIDOCR, lambda: [_save_page(folder / "page.png")]),
        "piper": (_PIPER, lambda: [_piper_voice(), *sentences(6)]),
        "fastembed": (_FASTEMBED, lambda: sentences(240)),
        "magika": (_MAGIKA, lambda: sorted(ROOT.glob("src/python/**/*.py"))[:200]),
    }[name]
    return [python, "-c", _TIMER + code, *map(str, arguments())]
