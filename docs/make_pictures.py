"""Takes the README's pictures from real runs. It needs the test extra, and Chromium."""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from ortbench_native.models.hub import download

DOCS = Path(__file__).resolve().parent
sys.path.append(str(DOCS.parent / "tests"))
from browsers import chromium, opened  # noqa: E402

COMPARE = "compare minilm.onnx minilm_int8.onnx --threads 1"
FRAME = """<body style="margin: 0; background: {background}; color: {foreground}">
<pre style="width: 112ch; margin: 0; padding: 1.2em; font: 14px/1.3 monospace">{code}</pre>"""


def ortbench(words: str, folder: str) -> str:
    command = [sys.executable, "-m", "ortbench_native", *words.split()]
    variables = os.environ | {"FORCE_COLOR": "1", "COLUMNS": "112"}
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


with tempfile.TemporaryDirectory() as folder:
    for ours, theirs in (("minilm", "model"), ("minilm_int8", "model_quantized")):
        model = download(f"hf:Xenova/all-MiniLM-L6-v2/onnx/{theirs}.onnx")
        Path(folder, f"{ours}.onnx").write_bytes(model.read_bytes())
    console = Console(record=True, width=112, file=io.StringIO())
    console.print(Text.from_ansi(f"$ ortbench {COMPARE}\n{ortbench(COMPARE, folder)}"))
    ortbench("profile minilm.onnx --threads 1 --html report.html", folder)
    with chromium() as browser, opened(browser, Path(folder, "report.html"), 1100) as page:
        charts = page.locator(".panel").first.bounding_box()
        top = {"x": 0, "y": 0, "width": 1100, "height": charts["y"] + charts["height"] + 16}
        page.screenshot(path=DOCS / "pictures/report.png", full_page=True, clip=top)
        terminal = browser.new_page()
        terminal.set_content(
            console.export_html(theme=MONOKAI, code_format=FRAME, inline_styles=True)
        )
        terminal.locator("pre").screenshot(path=DOCS / "pictures/terminal.png")
