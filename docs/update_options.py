"""Writes the option tables of perf-test.md from the parser."""

from pathlib import Path

from ortbench_native.cli.compat.perf_test.flags import option_tables

page = Path(__file__).with_name("perf-test.md")
before, marker, _ = page.read_text("utf-8").partition("-->\n\n")
page.write_text(before + marker + option_tables(), "utf-8")
