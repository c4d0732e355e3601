"""The HTML report, in headless Chromium."""

import json
import re

import numpy as np
import pytest

import ortbench_native
from browsers import opened
from support import QUICK, ROOT
from tiny_models import build, floats

SAMPLES = ROOT / "tests" / "samples"
EVERY_REPORT = ["Latency over time"]


def column(page, title):
    """A wide table is in pieces, and the column may be in any of them."""
    table = page.locator(".cases table", has=page.get_by_text(title, exact=True)).first
    place = table.locator("th").all_text_contents().index(title)
    return table.locator(f"tbody tr:not([hidden]) td:nth-child({place + 1})").all_text_contents()


def nanoseconds(text):
    number, unit = text.rstrip("*").split()
    return float(number) * {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}[unit]


def assert_sorts_and_filters(page):
    before = list(map(nanoseconds, column(page, "p50")))
    for is_descending in (False, True):
        page.locator(".cases th", has_text="p50").first.click()
        found = list(map(nanoseconds, column(page, "p50")))
        assert found == sorted(before, reverse=is_descending)
    wanted, box = column(page, "runs/s")[0], page.locator(".cases input").first
    box.fill(f"runs/s={wanted}")
    assert set(column(page, "runs/s")) == {wanted}
    box.fill("nothing has this")
    assert column(page, "p50") == []
    box.fill("")
    assert len(column(page, "p50")) == len(before)


BRIEFLY = "--duration 0.05 --processes 3"
SWEEP = "run example:encoder --threads 1,2 --batch 1,8 --dim sequence=4,256 --runs 9"
SCALING = [f"Scaling over {name}" for name in ("threads", "batch", "sequence")]


@pytest.mark.parametrize(
    ("command", "answer", "charts"),
    [
        (f"run example:cnn {BRIEFLY}", "example:cnn takes .+ per run", ["Latency distribution"]),
        (SWEEP, "Over 8 cases of example:encoder", SCALING),
        (f"compare example:cnn --arena on,off {BRIEFLY}", "On .+, arena=off", ["Comparisons"]),
        ("tune example:tiny --budget 4", "example:tiny: (Use|The)", ["The tuning trade-off"]),
        ("conv 2d --runs 3", "8 convolutions ran at .+ GFLOP/s", ["Convolutions on a roofline"]),
        ("profile example:cnn --runs 3", "example:cnn takes .+: Conv has", ["Time by operator"]),
        (f"overhead {BRIEFLY}", "On example:tiny, ", ["The Python overhead ladder"]),
    ],
    ids=["run", "sweep", "compare", "tune", "conv", "profile", "overhead"],
)
def test_each_commands_page(cli, browser, tmp_path, command, answer, charts):
    assert cli(*command.split(), "--html", tmp_path / "r.html").status == 0
    with opened(browser, tmp_path / "r.html") as page:
        assert re.match(answer, page.locator("h1").text_content())
        assert {*charts, *EVERY_REPORT} <= set(page.locator("figure h2").all_text_contents())
        for figure in page.locator("figure").all():
            assert figure.locator(".trace .point, .trace .js-line").count() > 0
            titles = " ".join(figure.locator(".xtitle, .ytitle").all_text_contents())
            assert re.search(r"\((ns|µs|ms|s|×|items/s|GFLOP/s)\)", titles)
        assert_sorts_and_filters(page)


def test_the_pieces_of_a_wide_table_sort_and_filter_together(
    cli, browser, scripted, dense, tmp_path
):
    scripted(lambda process: 1e6 * (100 - process.number))
    swept = "--arena on,off --memory-pattern on,off --execution-mode sequential,parallel"
    swept += " --optimization all,extended --prepacking on,off"
    flags = f"{swept} --duration 20 --processes 1".split()
    cli("run", dense, *flags, "--html", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert "runs" not in page.locator(".cases table").first.locator("th").all_text_contents()

        def rows():
            return list(zip(column(page, "p50"), column(page, "runs"), strict=True))

        before = rows()
        page.locator(".cases th", has_text="p50").click()
        assert rows() == sorted(before, key=lambda row: nanoseconds(row[0])) != before
        page.locator(".cases input").fill(f"runs={before[0][1]}")
        assert set(rows()) == {row for row in before if row[1] == before[0][1]} != set(before)


def test_saved_results_share_a_page_that_fits_a_phone(cli, browser, tmp_path):
    samples = sorted(SAMPLES.glob("format-*.json"))
    assert cli("report", *samples, "--html", tmp_path / "r.html").out
    with opened(browser, tmp_path / "r.html", 380, color_scheme="dark") as page:
        assert page.locator("nav a").all_text_contents() == page.locator("h1").all_text_contents()
        commands = [ortbench_native.load_results(each).environment.command for each in samples]
        assert page.locator("pre.repeat").all_text_contents() == commands
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        text = page.locator(".xtick text").first
        assert text.evaluate("each => each.style.fill") == "rgb(230, 233, 237)"


def test_the_chart_shows_the_chosen_cases_figures(cli, browser, tmp_path):
    sample = SAMPLES / "format-1-overhead.json"
    cli("report", sample, "--html", tmp_path / "r.html")
    result = ortbench_native.load_results(sample).results[-1]
    with opened(browser, tmp_path / "r.html") as page:
        page.locator("select").last.select_option(label="engine=python")
        page.wait_for_function(
            "() => document.querySelector('.chosen').textContent == 'engine=python'"
        )
        warm_up, odd, even = page.locator(".chart").last.evaluate("each => each.data")
    timed = [ns / 1000 for process in result.processes[::2] for _, ns in process.timeline]
    assert [y for y in odd["y"] if y is not None] == pytest.approx(timed, rel=1e-4)
    assert len(warm_up["y"]) == sum(len(each.warmup_timeline) for each in result.processes)
    assert even["y"].count(None) == len(result.processes) // 2


def test_a_tick_at_the_edge_leaves_the_chart_its_width(cli, browser, tmp_path):
    """The ticks depend on the width, so Plotly would redraw until it gave up."""
    cli("report", SAMPLES / "format-1-run.json", "--html", tmp_path / "r.html")
    zoom = "(chart, end) => Plotly.relayout(chart, {'xaxis.range': [0, end]}).then(() => null)"
    with opened(browser, tmp_path / "r.html") as page:
        chart, widths = page.locator(".chart").first, set()
        for end in (70.16, 130, 140.35, 1000, 100_000):
            chart.evaluate(zoom, end)
            widths.add(chart.locator(".nsewdrag").get_attribute("width"))
    assert len(widths) == 1


def test_a_few_runs_are_drawn_where_they_fell(cli, browser, tmp_path):
    report = json.loads((SAMPLES / "format-1-run.json").read_text())
    del report["results"][1:]
    histogram = [[start + ns, 1] for start in (14_400, 16_500, 76_494) for ns in range(7)]
    report["results"][0] |= {"runs": 21, "histogram": histogram}
    report["results"][0]["latency_ns"] |= {"min": 14_400, "p95": 76_500, "max": 76_500}
    (tmp_path / "r.json").write_text(json.dumps(report))
    cli("report", tmp_path / "r.json", "--html", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        (bars,) = page.locator(".chart").first.evaluate("each => each.data")
    middles = [bars["x0"] + n * bars["dx"] for n, share in enumerate(bars["y"]) if share]
    assert middles == pytest.approx([14.4, 16.5, 76.5], abs=1)


def test_a_far_bound_does_not_squash_the_tuning_chart(cli, browser, tmp_path):
    sample = SAMPLES / "format-1-tune.json"
    cli("report", sample, "--html", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        chart = page.locator(".chart").first
        assert chart.locator(".xtitle").text_content() == "p99 latency (µs), log scale"
        assert ortbench_native.load_results(sample).tuning.bound.ns == 5e6
        rule = chart.locator(".shapelayer path").bounding_box()
        ticks = [
            chart.locator(".xtick text", has_text=re.compile(f"^{n}$")) for n in (100, "1,000")
        ]
        low, high = (box["x"] + box["width"] / 2 for box in (t.bounding_box() for t in ticks))
    assert 2 + (rule["x"] - low) / (high - low) == pytest.approx(np.log10(5000), abs=0.02)


def test_names_stay_text(cli, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["<script>alert(1).onnx", "=cmd()<!--<img src=x onerror=alert(2)>.onnx"]
    node = '</script><a href="http://example.invalid">@text</a>%{x}'
    proto = build("g (float[300, 300] x) => (float[300, 300] y) { y = MatMul(x, x) }")
    proto.graph.node[0].name = node
    for name in names:
        (tmp_path / name).write_bytes(proto.SerializeToString())
    (tmp_path / "<b>bad.onnx").write_text("no model")
    cli("run", *names, "<b>bad.onnx", *QUICK, "--json", "sweep.json")
    cli("profile", names[0], *QUICK, "--json", "profile.json")
    cli("report", "sweep.json", "profile.json", "--html", "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert column(page, "model") == [*names, "<b>bad.onnx"]
        assert node in page.locator("h1").last.text_content()
        drawn = page.locator(".annotation-text").all_text_contents()
        assert set(names) <= set(drawn) and any(text.startswith("</script><a") for text in drawn)
        assert "<b>bad.onnx" in page.locator("p.error").text_content()
        assert page.locator("img, svg a").count() == 0


def test_a_report_in_which_everything_failed(cli, browser, tmp_path):
    (tmp_path / "bad.onnx").write_text("no model")
    assert cli("run", tmp_path / "bad.onnx", "--html", tmp_path / "r.html").status == 1
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("h1").text_content() == "Nothing was measured: 1 case failed."


def test_nothing_scrolls_sideways_at_1300_pixels(cli, browser, tmp_path):
    cli(
        "generate",
        "example:decoder",
        "--threads",
        "1,2",
        "--runs",
        3,
        "--json",
        tmp_path / "g.json",
    )
    samples = [tmp_path / "g.json", *sorted(SAMPLES.glob("format-*.json"))]
    cli("report", *samples, "--html", tmp_path / "r.html")
    overflowing = """() => [...document.querySelectorAll('html, div:has(> table)')]
        .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent)"""
    with opened(browser, tmp_path / "r.html", 1300) as page:
        assert page.evaluate(overflowing) == []


def test_tune_opens_on_its_winner(cli, browser, dense, scripted, tmp_path):
    scripted(lambda process: 1e8 * (0.5 if process.opened.integer("threads") == 1 else 1))
    report = cli("tune", dense, "--json", "-", "--html", tmp_path / "r.html").report
    place = [each["id"] for each in report["results"]].index(report["tuning"]["winner"])
    with opened(browser, tmp_path / "r.html") as page:
        chooser = page.locator("select").last
        assert chooser.evaluate("each => each.selectedIndex") == place > 0
        assert page.locator(".chosen").last.text_content() == chooser.input_value()


def test_long_labels_are_whole_and_the_data_is_named(cli, browser, dense, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"{'a_very_long_name_' * 6}{end}.onnx" for end in ("old", "new")]
    for name in names:
        (tmp_path / name).write_bytes(dense.read_bytes())
    np.savez("rows.npz", x=floats(5, 4))
    cli("compare", *names, "--data", "rows.npz", "--runs", 9, "--html", "r.html")
    with opened(browser, tmp_path / "r.html", 1300) as page:
        assert any(
            names[1] in each for each in page.locator(".annotation-text").all_text_contents()
        )
        assert re.search(r"5x4.*from rows\.npz", page.locator("body").text_content())


def test_a_trend_is_drawn(cli, browser, dense, tmp_path):
    files = [tmp_path / f"{n}.json" for n in range(3)]
    for file in files:
        cli("run", dense, *QUICK, "--label", f"v{file.stem}", "--json", file)
    cli("report", *files, "--html", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        chart = page.locator("figure").first
        assert chart.locator(".xtick text").all_text_contents() == ["v0", "v1", "v2"]
        assert chart.locator(".trace .point").count() >= 3


def test_each_phase_of_a_generation_is_named_in_its_chart(cli, browser, tmp_path):
    cli(
        "generate",
        "example:decoder",
        "--arena",
        "on,off",
        "--runs",
        3,
        "--html",
        tmp_path / "r.html",
    )
    with opened(browser, tmp_path / "r.html") as page:
        chart = page.locator("figure", has_text="Comparisons")
        first, later = chart.locator(".annotation-text").all_text_contents()
        assert ("token" in first, "step" in later) == (True, True)
        assert chart.locator(".xtitle").text_content().startswith("time, over")
