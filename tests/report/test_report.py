"""The report, opened from a file in a real browser."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from recorded import on_device, point, record

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
NAMES = ["<script>", "=1+1", "$x_1$", "</script><b>x</b><!--", "{{ 1 + 1 }}"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_report(ck, browser):
    """Every page must load nothing else and raise nothing."""
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_(name="e", **keys):
        page.goto(Path(ck("report", f"experiment:{name}", **keys)["file"]).resolve().as_uri())
        return page

    yield open_
    page.close()
    assert not trouble


def column(page, name):
    index = page.locator("#table th").all_inner_texts().index(name)
    return page.locator(f"#table tr.point td:nth-child({index + 1})").all_inner_texts()


def test_it_shows_summary_plots_failures_heavy_hitters_and_provenance(open_report):
    timed = {"timers": [{"name": "build", "seconds": 0.75, "count": 1, "misc": {}}]}
    source = on_device("H100", driver="580.1")
    broken = point("broken", status="build_failed", n=1, source=source) | {"message": "no", "log": "k.cl:3: error"}
    record("e", [point("slow", 2, n=1, source=source) | timed, point("fast", n=1, source=source) | timed, broken])
    page = open_report()
    assert "3: 2 ok, 1 build_failed" in page.inner_text("#summary")
    assert page.inner_text("#best tbody").split()[0] == "fast"
    widths = page.eval_on_selector_all("#plots img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == 3
    assert all(widths)
    assert "k.cl:3: error" in page.inner_text("#failures")
    assert page.inner_text("#hitters pre").split()[-4:] == ["1", "build", "1.500", "2"]
    assert "580.1" in page.inner_text("#provenance")


def test_the_table_sorts_filters_and_turns_pages(open_report):
    record("e", [point(variant, 1000 / n, n=n, noise=0) for n in range(1, 126) for variant in ("naive", "tiled")])
    record("e", [{"variant": "naive", "params": {"n": 0}, "status": "crashed", "metrics": {}, "samples": {}}])
    page = open_report()
    assert page.inner_text("#count") == "1–100 of 251"
    page.click("#table th button:text-is('time_ms')")
    assert column(page, "time_ms")[:3] == ["8", "8", "8.065"]
    page.click("#table th button:text-is('time_ms')")
    assert column(page, "time_ms")[:3] == ["1000", "1000", "500"]
    page.click("#next")
    page.click("#next")
    assert (page.inner_text("#count"), column(page, "status")[-1]) == ("201–251 of 251", "crashed")
    page.fill("#filter", "TILED n >= 9 n<11")
    assert column(page, "n") == ["9", "10"]
    page.fill("#filter", "status!=ok")
    assert column(page, "n") == ["0"]
    page.fill("#filter", "nothing")
    assert page.inner_text("#count") == "No point matches"


def test_names_stay_text(open_report):
    for name in NAMES:
        source = on_device(name) | {"origin": "measured", "seed": 7, "run_id": name}
        timers = [{"name": name, "seconds": 1.0, "count": 1, "misc": {}}]
        record("e", [point(name, source=source, **{name: name}) | {"program": "p", "timers": timers}])
        record("e", [point(name, status="crashed", n=1) | {"message": name, "log": name}])
    page = open_report(title=NAMES[3])
    assert page.title() == page.inner_text("h1") == NAMES[3]
    assert column(page, "variant")[::2] == NAMES
    assert page.locator("#failures pre").all_text_contents() == NAMES
    for index, name in enumerate(NAMES):
        page.locator("tr.point").nth(2 * index).click()
        run = shlex.split(page.locator("pre.commands").last.inner_text().splitlines()[0])
        assert run == ["ck-lite", "run", "program:p", f"--variant={name}", f"--{name}={name}", "--seed=7"]
    assert (page.locator("script").count(), page.locator("b").count()) == (2, 0)


def test_numbers_that_json_or_javascript_would_change(open_report):
    odd = point("odd", n=2**53 + 1) | {"metrics": {"time_ms": float("inf")}, "samples": {}}
    record("e", [odd, point(n=1)])
    page = open_report()
    assert (column(page, "n")[0], column(page, "time_ms")[0]) == (str(2**53 + 1), "inf")


def test_an_experiment_of_failures_alone_still_has_a_report(open_report):
    record("e", [point(status="timeout")])
    assert "timeout" in open_report().inner_text("#failures")


def test_mistakes_get_advice(ck):
    ck("add", "experiment:empty")
    assert "no points" in ck("report", "experiment:empty", expect=1)["error"]
    assert ".html" in ck("report", "experiment:empty", file="r.pdf", expect=1)["error"]


def test_the_commands_of_a_real_point_measure_it_again(ck, cli, open_report):
    (first,) = ck("run", "program:spmv", dataset="banded", rows=300, seed=5, repetitions=2, record="e")["points"]
    page = open_report()
    page.click("tr.point")
    commands = page.inner_text("pre.commands").splitlines()
    assert len(commands) == 2
    for command in commands:
        (again,) = json.loads(cli(*shlex.split(command)[1:], "--out=json").stdout)["points"]
        assert again["key"] == first["key"]


def test_a_plot_that_cannot_be_drawn_does_not_cost_the_report(ck, capsys):
    search = {"action": "autotune", "tunables": ["V"], "swept": ["V"]}
    record("e", [point(n=n, V=v, source=search) for n in range(30) for v in (1, 2)])
    assert ck("report", "experiment:e")["points"] == 60
    assert "30 searches" in capsys.readouterr().err
