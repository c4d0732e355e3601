"""Using the page in a browser: choosing, scrolling, printing and going back."""

import itertools
import json
import re

import pytest

import ortbench_native
from browsers import opened
from support import ROOT

SAMPLES = ROOT / "tests/samples"
EVERY_SAMPLE = sorted(SAMPLES.glob("format-*.json"))
UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


@pytest.fixture
def page_of(cli, tmp_path):
    def make(*arguments):
        cli(*arguments, "--html", tmp_path / "r.html")
        return tmp_path / "r.html"

    return make


def saved_with(tmp_path, name, **machine):
    report = json.loads((SAMPLES / "format-1-run.json").read_bytes())
    del report["results"][1:]
    report["environment"] |= machine
    (tmp_path / name).write_text(json.dumps(report))
    return tmp_path / name


def test_resetting_the_axes_keeps_the_chosen_case(page_of, browser):
    path = page_of("run", "example:tiny", "example:cnn", "--runs", 40, "--threads", 1)
    with opened(browser, path) as page:
        figure = page.locator("figure", has_text="Latency distribution")
        figure.locator("select").select_option(index=1)
        page.wait_for_function(
            "() => document.querySelector('.chosen').textContent.includes('cnn')"
        )
        chart, ends = figure.locator(".chart"), "chart => chart._fullLayout.xaxis.range"
        before = chart.evaluate(ends)
        chart.evaluate("chart => Plotly.relayout(chart, {'xaxis.range': [0, 1]}).then(() => 0)")
        chart.locator("[data-title='Reset axes']").dispatch_event("click")
        page.wait_for_timeout(300)
        assert chart.evaluate(ends) == before


def test_a_profiles_parts_add_up_to_the_total_that_it_shows(page_of, browser):
    with opened(
        browser, page_of("profile", "example:encoder", "--runs", 9, "--threads", 1)
    ) as page:
        table = page.locator(".details table", has_text="outside any kernel")
        place = table.locator("th").all_text_contents().index("time") + 1
        texts = table.locator(f"td:nth-child({place})").all_text_contents()
        *parts, total = (float(text.split()[0]) * UNITS[text.split()[1]] for text in texts)
        assert sum(parts) == pytest.approx(total, rel=0.01)
        assert f"add up to {texts[-1]}" in page.locator("figcaption").first.text_content()


def test_a_comparison_of_saved_files_names_the_model_and_both_machines(page_of, browser, tmp_path):
    files = [saved_with(tmp_path, f"{cpu}.json", cpu=cpu) for cpu in ("Alpha", "Beta")]
    with opened(browser, page_of("compare", *files)) as page:
        model = ortbench_native.load_results(files[0]).results[0].model
        assert model in page.locator("h1").text_content()
        cpus = page.locator("dt:text-is('CPU') + dd").all_text_contents()
        assert [text.split(",")[0] for text in cpus] == ["Alpha", "Beta"]


def test_a_trend_has_its_runtime_and_its_own_command(page_of, browser, tmp_path):
    files = [
        saved_with(tmp_path, f"{n}.json", label=f"v{n}", command=f"ortbench run m --json {n}.json")
        for n in range(3)
    ]
    with opened(browser, page_of("report", *files)) as page:
        assert "ONNX Runtime 1." in page.locator("dt:text-is('Runtime') + dd").text_content()
        assert "--json" not in page.locator("pre.repeat").text_content()


def test_a_phone_shows_the_verdict_a_hint_the_first_column_and_the_chosen_case(
    page_of, browser, tmp_path, dense
):
    (other := tmp_path / "a-quantised-copy-of-the-model-with-a-long-name.onnx").symlink_to(dense)
    path = page_of("compare", dense, other, "--duration", 0.1, "--processes", 4, "--threads", 1)
    with opened(browser, path, 390) as page:
        row = page.locator(".details table").first.locator("tbody tr").last
        for cell in row.locator("td").all()[1:3]:
            box = cell.bounding_box()
            assert box["x"] + box["width"] <= 390
        assert re.search(r"× \w+ \(.+ to .+\)", row.locator("td").nth(1).text_content())
        assert page.locator(".cases .more").first.is_visible()
        first = page.locator(".cases tbody td").first
        left = first.bounding_box()["x"]
        page.locator(".cases .scroller").first.evaluate("each => each.scrollLeft = 300")
        assert first.bounding_box()["x"] == pytest.approx(left, abs=1)
        page.locator("select").last.select_option(index=1)
        page.locator(".chosen", has_text=other.name).wait_for(state="visible")


@pytest.mark.parametrize("how", ["event", "media"])
def test_printing_from_dark_mode_draws_on_white(page_of, browser, how):
    path = page_of("report", SAMPLES / "format-1-run.json")
    with opened(browser, path, color_scheme="dark") as page:
        colour = "() => document.querySelector('.xtick text').style.fill"
        assert page.evaluate(colour) == "rgb(230, 233, 237)"
        if how == "event":  # the browser prints as soon as its listeners return
            now = f"() => (dispatchEvent(new Event('beforeprint')), ({colour})())"
            assert page.evaluate(now) == "rgb(27, 31, 36)"
        else:
            page.emulate_media(media="print")
            page.wait_for_function(f"() => ({colour})() == 'rgb(27, 31, 36)'")
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 31, 36)"


def test_after_back_the_filter_still_applies(page_of, browser):
    with opened(browser, page_of("report", SAMPLES / "format-1-overhead.json")) as page:
        page.locator(".cases input").press_sequentially("iobinding")
        page.goto("about:blank")
        page.go_back()
        page.wait_for_function("() => document.body.dataset.ready")
        assert page.locator(".cases input").input_value() == "iobinding"
        assert page.locator(".cases table").first.locator("tbody tr:visible").count() == 1


@pytest.mark.parametrize("width", [390, 1200])
def test_ticks_on_log_axes_keep_apart(page_of, browser, tmp_path, cli, width):
    sizes = "--dim", "sequence=1,2,100,120,128,512"
    cli("run", "example:encoder", *sizes, "--runs", 2, "--json", tmp_path / "sweep.json")
    files = tmp_path / "sweep.json", SAMPLES / "format-1-conv.json", SAMPLES / "format-1-tune.json"
    with opened(browser, page_of("report", *files), width) as page:
        charts = page.locator(".chart", has=page.locator(".xtitle", has_text="log scale")).all()
        assert len(charts) >= 3
        for chart in charts:
            boxes = [each.bounding_box() for each in chart.locator(".xtick text").all()]
            assert len(boxes) >= 2
            assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes))


def test_every_table_has_a_heading_sortable_titles_and_no_raw_codes(page_of, browser, tmp_path):
    busy = json.loads((SAMPLES / "format-1-run.json").read_bytes())
    busy["results"][0]["warnings"] = [{"code": "machine_busy", "message": "it was busy"}]
    (tmp_path / "busy.json").write_text(json.dumps(busy))
    with opened(browser, page_of("report", tmp_path / "busy.json", *EVERY_SAMPLE)) as page:
        tags = page.locator(".table").evaluate_all(
            "all => all.map(each => each.previousElementSibling.tagName)"
        )
        assert len(tags) > 30 and set(tags) == {"H2", "H3"}
        mark = "each => getComputedStyle(each, '::after').content"
        assert "⇅" in page.locator("th button").first.evaluate(mark)
        cells = " ".join(page.locator("td").all_text_contents())
        assert "machine busy" in cells and "machine_busy" not in cells
