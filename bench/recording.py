"""Records real applications, and holds their replays, profiles and searches to their targets."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from common import CORE, ORTBENCH, alternating, conclude, ortbench, wall_seconds

from applications import PACKAGES, command_of

Check = tuple[str, bool]
REPLAYED = ("rapidocr", "piper", "fastembed")
BUDGET_S = 25


def record(folder: Path, command: list[str], before: tuple[str, ...] = ()) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    return wall_seconds(*before, *ORTBENCH, "record", folder, "--", *command)


def replay(name: str, command: list[str], folder: Path, rounds: int) -> Iterator[Check]:
    for before in ((), ("taskset", "-c", str(CORE))):
        record(folder, command, before)

        def replayed(before: tuple[str, ...] = before) -> float:
            flags = "--runs", 1, "--warmup", 0
            report = ortbench("run", folder, *flags, program=[*before, *ORTBENCH])
            return float(report["results"][0]["latency_ns"]["p50"])

        def own(before: tuple[str, ...] = before) -> float:
            return float(subprocess.check_output([*before, *command]))

        pairs = alternating(replayed, own, rounds)
        ratio, seconds = median(a / b for a, b in pairs), median(b for _, b in pairs) / 1e9
        what = f"{name} under taskset" if before else name
        yield f"a replay of {what} takes {ratio:.3f}× its {seconds:.2f} s (±10%)", 0.9 < ratio < 1.1


def cost(command: list[str], folder: Path, rounds: int) -> Check:
    pairs = alternating(lambda: record(folder, command), lambda: wall_seconds(*command), rounds)
    ratio = median(recorded / plain for recorded, plain in pairs)
    return f"recording RapidOCR takes {ratio:.3f}× its wall time (1.10)", ratio < 1.1


def profile(command: list[str], folder: Path) -> Check:
    record(folder, command)
    seconds = wall_seconds(*ORTBENCH, "profile", folder)
    return f"the profile of RapidOCR takes {seconds:.0f} s (30)", seconds < 30


def tune(command: list[str], folder: Path) -> Check:
    record(folder, command)
    start, words = time.monotonic(), [*ORTBENCH, "tune", str(folder), f"--budget={BUDGET_S}"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - start
    if "the shortest search takes" in done.stderr:
        return f"tune refuses {BUDGET_S} s for magika after {seconds:.0f} s", seconds < BUDGET_S / 2
    is_kept = done.returncode == 0 and seconds <= 1.1 * BUDGET_S
    return f"tune of magika takes {seconds:.1f} s of {BUDGET_S} (+10%)", is_kept


def main() -> None:
    known = (*REPLAYED, "cost", "profile", "tune")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--python", default=sys.executable, help=f"one that has {PACKAGES}")
    parser.add_argument("--rounds", type=int, default=9)
    arguments, checks = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "calls")
        for row in arguments.rows:
            name = {"cost": "rapidocr", "profile": "rapidocr", "tune": "magika"}.get(row, row)
            command = command_of(name, arguments.python, Path(scratch))
            if row in REPLAYED:
                checks += replay(name, command, folder, arguments.rounds)
            elif row == "cost":
                checks.append(cost(command, folder, arguments.rounds))
            else:
                checks.append({"profile": profile, "tune": tune}[row](command, folder))
    conclude(checks)


if __name__ == "__main__":
    main()
