"""Writes the option tables of perf-test.md from the parser."""

import re
from pathlib import Path

from ortbench_native.compat.perf_test.flags import GROUPS

PAGE = Path(__file__).with_name("perf-test.md")


def updated_page() -> str:
    lines = []
    for title, flags in GROUPS.items():
        lines += [f"| {title} | Effect |", "|---|---|"]
        for flag in flags:
            spelling = flag.spelling.replace("|", r"\|")
            effect = re.sub(r"(?<![\w-])--?[A-Za-z]\w*", r"`\g<0>`", flag.effect)
            lines.append(f"| `{spelling}` | {effect} |")
        lines.append("")
    before, marker, _ = PAGE.read_text("utf-8").partition("-->\n\n")
    return before + marker + "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
