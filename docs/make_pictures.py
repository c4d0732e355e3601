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

DOCS = Path(__file__).resolve().parent
sys.path += [str(DOCS.parent / each) for each in ("tests/helpers", "bench")]
from common import save_minilm, sentences  # noqa: E402

from browsers import chromium, opened  # noqa: E402

COMPARE = "compare minilm.onnx minilm_int8.onnx --data sentences.txt --threads 1"
FRAME = """<body style="margin: 0; background: {background}; color: {foreground}">
<pre style="width: 100ch; margin: 0; padding: 1.2em; font: 14px/1.3 monospace">{code}</pre>"""


def ortbench(words: str, folder: str) -> str:
    command = [sys.executable, "-m", "ortbench_native", *words.split()]
    variables = os.environ | {"FORCE_COLOR": "1", "COLUMNS": "100"}
    return subprocess.check_output(command, cwd=folder, env=variables, text=True)


with tempfile.TemporaryDirectory() as folder:
    for model, name in zip(save_minilm(Path(folder)), ("minilm", "minilm_int8"), strict=True):
        model.rename(model.with_stem(name))
    Path(folder, "sentences.txt").write_text("\n".join(sentences(300)), "utf-8")
    console = Console(record=True, width=100, file=io.StringIO())
    console.print(Text.from_ansi(f"$ ortbench {COMPARE}\n{ortbench(COMPARE, folder)}"))
    ortbench("profile minilm.onnx --dim sequence_length=128 --threads 1 --html report.html", folder)
    with chromium() as browser, opened(browser, Path(folder, "report.html"), 1100) as page:
        charts = page.locator(".panel").first.bounding_box()
        top = {"x": 0, "y": 0, "width": 1100, "height": charts["y"] + charts["height"] + 16}
        page.screenshot(path=DOCS / "pictures/report.png", full_page=True, clip=top)
        terminal = browser.new_page()
        terminal.set_content(
            console.export_html(theme=MONOKAI, code_format=FRAME, inline_styles=True)
        )
        terminal.locator("pre").screenshot(path=DOCS / "pictures/terminal.png")
