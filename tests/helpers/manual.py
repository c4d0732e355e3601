"""The commands that the manual shows."""

import re
import shlex

from support import ROOT

EXTENDING = ROOT / "docs/extending.md"  # its commands need its patches, so it has its own test
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(set((ROOT / "docs").glob("*.md")) - {EXTENDING}),
]


def blocks(page, languages="sh|python"):
    return re.findall(rf"```({languages})\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(block):
    lines = block.splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ortbench ")]


def device_commands(link):
    """Those of devices.md for one kind of link, which that link's own tests run."""
    found = [words for _, block in blocks(ROOT / "docs/devices.md") for words in commands(block)]

    def link_of(words):
        return re.match(r"\w+", words[words.index("--on") + 1])[0] if "--on" in words else "adb"

    assert set(map(link_of, found)) == {"adb", "ssh", "dask"}
    return [words for words in found if link_of(words) == link]
