"""The time and memory of judging 10,000 samples on MiniLM and its quantised form."""

import argparse
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from common import ORTBENCH, alternating, conclude, save_minilm, sentences

import psutil

from losses import answers, token_feeds, tokenised


def peak_bytes(process: psutil.Process) -> int:
    """The kernel's own peak, since samples of a longer command would catch more brief ones."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def compare(paths: list[Path], data: Path, peaks: list[int]) -> float:
    """Returns the whole command's seconds, and notes the peak memory of all its processes."""
    command = [*ORTBENCH, "compare", *paths, "--data", data, "--runs", "1", "--processes", "1"]
    start, peak = time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(map(peak_bytes, family)))
        time.sleep(0.25)
    assert process.returncode == 0
    peaks.append(peak)
    return time.monotonic() - start


def inference_seconds(paths: list[Path], feeds: list[dict]) -> float:
    """Of a plain loop, without loading and tokenising."""
    seconds = 0.0
    for path in paths:
        outputs, start = answers(path, feeds, ["last_hidden_state"]), time.monotonic()
        assert sum(1 for _ in outputs) == len(feeds)
        seconds += time.monotonic() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), sentences(1000)
        paths, feeds = save_minilm(folder), token_feeds(tokenised(folder, 10 * lines))
        for count in (1, 10):
            (folder / f"{count}.txt").write_text("\n".join(count * lines), "utf-8")
        few, many = list[int](), list[int]()
        pairs = alternating(
            lambda: compare(paths, folder / "10.txt", many),
            lambda: inference_seconds(paths, feeds),
            arguments.rounds,
        )
        for _ in range(arguments.rounds):
            compare(paths, folder / "1.txt", few)
    ratio, seconds = median(a / b for a, b in pairs), median(b for _, b in pairs)
    small, large = median(few) / 1e6, median(many) / 1e6
    conclude([
        (f"the command takes {ratio:.2f}× the {seconds:.0f} s of inference (1.3)", ratio <= 1.3),
        (f"it needs {large:.0f} MB, and {small:.0f} MB for 1,000 samples", large <= 1.02 * small),
    ])  # fmt: skip


if __name__ == "__main__":
    main()
