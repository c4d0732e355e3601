"""Writes the tables of warnings.md from the table in the source."""

from pathlib import Path

from ortbench_native.results.warning_table import GROUPS

PAGE = Path(__file__).with_name("warnings.md")


def updated_page() -> str:
    lines = []
    for title, group in GROUPS.items():
        lines += [f"## {title}", "", "| Code | Meaning |", "|---|---|"]
        lines += [f"| `{code}` | {kind.meaning} |" for code, kind in group.items()]
        lines.append("")
    before, marker, _ = PAGE.read_text("utf-8").partition("-->\n\n")
    return before + marker + "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
