"""Each engine's median against a loop in its own API, and WebAssembly against a real browser."""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from subprocess import PIPE

from common import BUILD, CORE, ROOT, conclude, ortbench, save_minilm

import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import real_models
from ortbench_native.engines.wasm.package import find_package
from ortbench_native.engines.wheels import named_package

sys.path.append(str(ROOT / "tests/helpers"))
from browsers import chromium
from other_formats import save_onnx, save_tflite

Check = tuple[str, bool]
Timer = Callable[[], float]  # times a warm peer, and returns its median nanoseconds
Peer = Callable[[Path, dict], AbstractContextManager[Timer]]
PEERS, SECONDS = Path(__file__).with_name("peers"), 1.5
PACKAGES = {"openvino": "openvino", "litert": "ai-edge-litert"}


def ours(model: Path, engine: str, *flags: object) -> dict:
    effort = "--threads", 1, "--duration", SECONDS, "--processes", 1
    (row,) = ortbench("run", model, "--engine", engine, *effort, *flags)["results"]
    assert row["status"] == "ok", row["error"]
    return dict(row)


def input_words(row: dict) -> list[str]:
    return [f"{x['name']}={x['dtype']}={'x'.join(map(str, x['shape']))}" for x in row["inputs"]]


@contextmanager
def warm_peer(model: Path, row: dict) -> Iterator[Timer]:
    engine, variables = row["engine"], dict(os.environ)
    if engine == "wasm":
        command = ["node", PEERS / "node.mjs", row["runtime"]["library"]]
    else:
        command = [sys.executable, PEERS / "loop.py", engine]
    if engine in PACKAGES:  # the fetched wheel lacks the package that would send telemetry
        variables["PYTHONPATH"] = str(
            named_package(PACKAGES[engine], row["runtime"]["version"]).root
        )
    words = list(map(str, [*command, model, SECONDS, *input_words(row)]))
    with subprocess.Popen(words, env=variables, stdin=PIPE, stdout=PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n", "the peer failed"
        yield lambda: float(process.communicate()[0])


def ratio_to_peer(
    model: Path, engine: str, rounds: int, *flags: object, peer: Peer = warm_peer
) -> tuple[float, float]:
    """Loads the peer first and times it right after us, before the machine's speed can change."""
    row, pairs = ours(model, engine, *flags), []
    for _ in range(rounds):
        with peer(model, row) as time_peer:
            our_ns = ours(model, engine, *flags)["latency_ns"]["p50"]
            pairs.append((our_ns, time_peer()))
    print("ratios:", *(f"{a / b:.3f}" for a, b in pairs), file=sys.stderr)
    return median(a / b for a, b in pairs), median(a for a, _ in pairs)


def converted(name: str, suffix: str, python: str) -> Path:
    if not (path := BUILD / name / f"model{suffix}").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([python, PEERS / "convert.py", name, path], capture_output=True, check=True)
    return path


def real(folder: Path, engines: list[str], rounds: int, converter: str | None) -> Iterator[Check]:
    for name, original in (
        ("ResNet-18", real_models.resnet()),
        ("MiniLM", save_minilm(folder)[0]),
    ):
        for engine in engines:
            model = original
            if engine == "litert":
                model = converted(name, ".tflite", converter or sys.executable)
            elif engine.startswith("torch"):
                model = converted(name, ".pt2", sys.executable)
            ratio, ns = ratio_to_peer(model, engine, rounds)
            text = f"{name} on {engine}: {ns / 1e6:.1f} ms, {ratio:.3f}× its own API's loop"
            yield text, abs(ratio - 1) <= 0.05


def tiny(folder: Path, rounds: int) -> Iterator[Check]:
    models = {"openvino": save_onnx(folder / "t.onnx"), "litert": save_tflite(folder / "t.tflite")}
    for engine, model in models.items():
        ratio, ns = ratio_to_peer(model, engine, rounds)
        yield f"a tiny model on {engine}: {ns / 1e3:.1f} µs, {ratio:.2f}× its Python API", ratio < 1


class IsolatedFiles(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")  # for a finer clock
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, *arguments: object) -> None:
        pass


@contextmanager
def browser_peer(folder: Path) -> Iterator[Peer]:
    (folder / "dist").symlink_to(find_package("installed").root / "dist")
    (folder / "web.mjs").symlink_to(PEERS / "web.mjs")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(IsolatedFiles, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    script = """async (words) => { window.medianNs = await (await import("/web.mjs")).warmTimer(
        await import("/dist/ort.wasm.min.mjs"), ...words) }"""

    @contextmanager
    def warm_page(model: Path, row: dict) -> Iterator[Timer]:
        with browser.new_page() as page:
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            page.evaluate(script, [model.name, SECONDS, input_words(row)])
            yield lambda: float(page.evaluate("medianNs()"))

    with chromium() as browser:
        yield warm_page
    server.shutdown()


def in_browser(folder: Path, rounds: int) -> Iterator[Check]:
    full, small = save_minilm(folder)[0], folder / "model_q4.onnx"
    quantizer = MatMulNBitsQuantizer(onnx.load(full), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, small)
    with browser_peer(folder) as peer:
        for model, tokens in ((full, 128), (full, 16), (small, 16)):
            size = "--dim", f"sequence_length={tokens}"
            ratio, ns = ratio_to_peer(model, "wasm", rounds, *size, peer=peer)
            text = f"{model.name} at {tokens} tokens: {ns / 1e6:.1f} ms, {ratio:.3f}× Chromium's"
            yield text, abs(ratio - 1) <= 0.15
    flags = "--engine", "wasm", "--threads", 1, *size, "--duration", 3, "--processes", 5
    (found,) = ortbench("compare", full, small, *flags)["comparisons"]
    text = f"at 16 tokens, the 4-bit MiniLM takes {found['ratio']:.2f}× as long as float32"
    yield text, found["verdict"] == "slower"


def main() -> None:
    engines = ["openvino", "litert", "wasm", "torch", "torch-compile"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*engines, "tiny", "browser"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--converter-python", help="a Python that has litert-torch")
    arguments, checks = parser.parse_args(), []
    os.sched_setaffinity(0, {CORE})
    chosen = [each for each in engines if each in arguments.parts]
    parts = [partial(real, engines=chosen, converter=arguments.converter_python)] if chosen else []
    parts += [
        part for name, part in (("tiny", tiny), ("browser", in_browser)) if name in arguments.parts
    ]
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            for check in part(Path(folder), rounds=arguments.rounds):
                print(check[0], file=sys.stderr, flush=True)
                checks.append(check)
    conclude(checks)


if __name__ == "__main__":
    main()
