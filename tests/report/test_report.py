"""The report, opened from a file in a real browser."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import ck_lite
import ckrepo
from ckrepo_modules.report.contests import ROLES
from programs import simulated
from recorded import on_device, point, record

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 700}
TUNED = {"time": "n * X * (1 + Y / 10) * (1 + launch % 3 / 1000)", "tune": {"X": [4, 1, 2], "Y": [0, 1]}}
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
    page, trouble = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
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
    index = page.locator("#table th:visible").all_inner_texts().index(name)
    return page.locator(f"#table tr.point td:nth-child({index + 1})").all_inner_texts()


def kinds(page):
    return page.eval_on_selector_all("#plots img", "images => images.map(image => image.dataset.kind)")


def at_each_width(page):
    """At each, nothing makes the page wider than the window, and the plots' text is not shrunk."""
    for window in (DESKTOP, PHONE):
        page.set_viewport_size(window)
        page.wait_for_function(
            "() => [...document.images].every(one => one.complete && Math.abs(one.width / one.naturalWidth - 1) < 0.3)"
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= window["width"]
        yield window


def test_it_shows_summary_plots_failures_heavy_hitters_and_provenance(open_report):
    timed = {"timers": [{"name": "build", "seconds": 0.75, "count": 1, "misc": {}}]}
    source = on_device("H100", driver="580.1")
    broken = point("broken", status="build_failed", n=1, source=source) | {"message": "no", "log": "k.cl:3: error"}
    record("e", [point("slow", 2, n=1, source=source) | timed, point("fast", n=1, source=source) | timed, broken])
    page = open_report()
    assert "3: 2 ok, 1 build_failed" in page.inner_text("#summary")
    assert page.inner_text(".answer") == "Best: fast"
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
    assert page.locator("#failures summary").all_inner_texts() == [f"1 crashed: {name}" for name in NAMES]
    assert page.locator("#failures pre").all_text_contents() == NAMES
    for index, name in enumerate(NAMES):
        page.locator("tr.point").nth(2 * index).click()
        run = shlex.split(page.inner_text("#point .command pre"))
        page.keyboard.press("Escape")
        assert run == ["ck-lite", "run", "--path=./p", f"--variant={name}", f"--{name}={name}", "--seed=7"]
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
    commands = page.locator("#point .command pre").all_inner_texts()
    assert len(commands) == 2
    for command in commands:
        (again,) = json.loads(cli(*shlex.split(command)[1:], "--out=json").stdout)["points"]
        assert again["key"] == first["key"]


def test_a_plot_that_cannot_be_drawn_does_not_cost_the_report(ck, capsys):
    search = {"action": "autotune", "tunables": ["V"], "swept": ["V"]}
    record("e", [point(n=n, V=v, source=search) for n in range(30) for v in (1, 2)])
    assert ck("report", "experiment:e")["points"] == 60
    assert "30 searches" in capsys.readouterr().err


def test_nor_do_more_tunables_than_can_be_ranked(ck, capsys):
    flags = [f"f{number}" for number in range(101)]
    source = {"tunables": flags, "swept": flags}
    record("e", [point(time=1 + on, count=1, source=source, **dict.fromkeys(flags, on)) for on in (0, 1)])
    assert ck("report", "experiment:e")["points"] == 2
    assert "101 tunables vary" in capsys.readouterr().err


def test_a_search_opens_with_its_conclusion_and_the_rest_agrees(ck, gpu, open_report):
    path = simulated(variants={"v": TUNED, "lib": {"baseline": True, "time": 12}})
    best = ck("autotune", path=path)["value"]
    page = open_report("made")
    for window in at_each_width(page):
        assert page.inner_text(".answer") == "Chosen: v X=1 Y=0"
        assert page.locator("dd.baseline").bounding_box()["y"] < window["height"] / 2 + 50
    assert page.inner_text(".value") == f"{best:.4g} ms"
    assert (column(page, "time_ms")[0], column(page, "mark")[0]) == (f"{best:.4g}", "chosen")
    gains = [page.inner_text(f"dd.{role} strong") for role in ("baseline", "default", "runner-up")]
    assert gains == ["3.00× as fast", "4.00× as fast", "1.10× as fast"]
    assert "significant" in page.inner_text("dd.runner-up")
    assert "quick trial, run again" in column(page, "mark")
    assert page.locator("#importance th").all_inner_texts() == ["X", "Y"]
    assert kinds(page) == ["progress", "heatmap"]
    assert "over X and Y" in page.get_attribute("[data-kind=heatmap]", "alt")
    commands = ["ck-lite run --path=./made --variant=v --n=4 --X=1 --Y=0", "ck_lite.choose('./made', n=4)"]
    assert page.locator(".use pre").all_inner_texts() == commands
    assert ckrepo.access(commands[0].removeprefix("ck-lite "))["return"] == 0
    assert ck_lite.choose("./made", n=4)
    assert column(page, "mark")[1:4] == [mark for mark in column(page, "mark") if mark in ROLES]
    page.click(".use .copy")
    page.wait_for_selector(".copy:text-is('Copied')")
    assert page.evaluate("navigator.clipboard.readText()") == commands[0]


def test_it_says_what_was_not_measured_and_what_is_not_certain(open_report):
    source = {"origin": "measured", "baseline": "lib"}
    made = [
        point(name, time, noise=0.2, count=7, seed=2, source=source, timeout=8) for name, time in (("a", 1), ("b", 1.1))
    ]
    record("e", [one | {"program": "p"} for one in made])
    page = open_report()
    assert "lib was not measured" in page.inner_text("dd.baseline")
    assert page.inner_text("dd.baseline pre") == "ck-lite run --path=./p --variant=lib --param.timeout=8 --record=e"
    assert "not certain" in page.inner_text("dd.runner-up")
    assert "not verified" in page.inner_text(".finding")
    assert "Its time is noisy ±" in page.inner_text(".finding")
    assert "(noisy ±" in page.inner_text("dd.runner-up")


def test_failures_are_grouped_and_what_was_replaced_is_marked(open_report):
    old, new = {"source_hash": "1"}, {"source_hash": "2"}
    crash = [point(status="crashed", n=n, source=new) | {"message": f"{n}00 bytes are too many"} for n in (1, 2, 3)]
    record("e", [point(time=0.1, n=1, source=old), point(status="build_failed", n=4, source=old), *crash])
    record("e", [point(n=3, source=new), point(n=4, source=new)])
    page = open_report()
    causes = ["3 crashed: 100 bytes are too many (1 mended since)", "1 build_failed (all mended since)"]
    assert page.locator("#failures summary").all_inner_texts() == causes
    marks = ["older revision", "older revision, mended since", "", "", "run again, mended since", "", ""]
    assert column(page, "mark") == marks
    page.click("[data-cause='1']")
    assert column(page, "n") == ["1", "2", "3"]


def test_a_front_a_map_of_shapes_and_several_devices(ck, gpu, open_report, monkeypatch):
    path = simulated(time="n * X", reports={"energy_j": "4 / X"}, tune={"X": [2, 1]})
    ck("autotune", path=path, pareto="time_ms,energy_j", record="front")
    page = open_report("front")
    assert page.locator(".statement li").all_inner_texts() == ["v X=1: 4 ms, 4 energy_j", "v X=2: 8 ms, 2 energy_j"]
    assert kinds(page)[0] == "pareto"
    monkeypatch.setenv("SIMULATED_GPUS", "One,Two")
    Path("shapes.csv").write_text("n\n16\n8\n")
    ck("autotune", path=path, cases="shapes.csv", keep=1, device="all", record="shapes")
    page = open_report("shapes")
    for _ in at_each_width(page):
        assert page.locator("#best tbody th").all_inner_texts() == ["One n=8", "One n=16", "Two n=8", "Two n=16"]
    assert kinds(page) == ["bar", "winners", "winners", "progress"]
    assert "On Two, a rule" in page.inner_text("#conclusion")
    assert page.inner_text("details[open] .use pre").endswith("--n=16 --X=1 --device=Two")


def test_a_conclusion_states_its_limit_and_what_breaks_it(ck, gpu, open_report):
    path = simulated(time="n * X", reports={"energy_j": "4 / X"}, tune={"X": [1, 2, 4]})
    ck("autotune", path=path, objective="time_ms if energy_j < 3")
    page = open_report("made")
    assert page.inner_text(".answer") == "Chosen: v X=2"
    assert "within the limit energy_j < 3." in page.inner_text(".finding")
    assert page.inner_text("dd.default") == "v X=1 does not have energy_j < 3"
    assert page.inner_text("dd.runner-up strong") == "2.00× as fast"
    assert column(page, "time_ms if energy_j < 3")[0] == "8"
    assert "else None" not in page.inner_text("main")
    page = open_report("made", objective="time_ms if energy_j < 1")
    assert page.inner_text(".statement") == "No configuration has energy_j < 1."


def test_a_history_opens_with_its_steps_and_its_table_agrees(open_report):
    for number in (7, *range(7)):
        source = {"git": {"commit": str(number) * 40}, "history": {"number": number, "date": number}, "run_id": "r"}
        made = point(time=3 if number > 4 else 2, noise=0, source=source | {"source_hash": str(number)})
        made["samples"]["time_ms"][:2] = [made["metrics"]["time_ms"] / 2] * 2
        record("e", [made | {"point": str(number) * 16}])
    page = open_report()
    for _ in at_each_width(page):
        assert page.inner_text(".statement li") == "5555555555, a: fastest_tenth_ms from 1 to 1.5, +50%, worse"
    assert "time_ms is their median" in page.inner_text("#conclusion")
    assert kinds(page)[0] == "history"
    assert column(page, "commit") == [str(number) * 10 for number in range(8)]
    assert (column(page, "fastest_tenth_ms")[4:6], column(page, "time_ms")[4:6]) == (["1", "1.5"], ["2", "3"])
    assert not page.locator(".finding, #marks").count()
    assert "Replaced" not in page.inner_text("#summary")


def test_the_table_by_keyboard_on_a_phone_and_in_print(open_report):
    wide = {f"a_long_name_{index}": index for index in range(8)}
    made = [point("Tiled", n, count=1, Size=n, **wide) for n in range(1, 60)] + [point("naive", 9, count=1, Size=1)]
    made = [one | {"metrics": {"time_ms": one["samples"]["time_ms"][0]}, "program": "p"} for one in made]
    record("e", [one | {"provenance": {"origin": "measured"}} for one in made])
    page = open_report()
    assert page.locator("#table th").all_inner_texts()[:3] == ["time_ms", "variant", "Size"]
    for window in at_each_width(page):
        page.focus("#table th:last-child button")
        for key in ("Tab", "End", "ArrowUp", "Enter"):
            page.keyboard.press(key)
        box = page.locator("#point").bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= window["width"]
        assert 0 <= box["y"] < box["y"] + box["height"] <= window["height"]
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.wait_for_selector("#point .copy:text-is('Copied')")
        assert "--variant=Tiled --Size=59 " in page.evaluate("navigator.clipboard.readText()")
        page.keyboard.press("Escape")
        assert "59" in page.inner_text("tr.point:focus")
    slips = {
        "VARIANT=tiled size<=2": ("1–2 of 2", ""),
        "sise>5": ("1–60 of 60", "No column is called “sise”. Did you mean Size?"),
        "size=>5": ("1–60 of 60", "“=>” is not a comparison. Use =, !=, <, <=, > or >=."),
        "size>big": ("1–60 of 60", "Size holds numbers, and “big” is not one."),
        "variant=tiles": ("No point matches", "No point has variant=tiles. Did you mean Tiled?"),
        "niave": ("No point matches", "No point has “niave”. Did you mean naive?"),
        "variant == 'naive' and size < 2": ("1–1 of 1", ""),
    }
    for text, expected in slips.items():
        page.fill("#filter", text)
        assert (page.inner_text("#count"), page.inner_text("#hint")) == expected
    assert page.locator("#table th:visible").all_inner_texts() == ["time_ms", "variant", "Size", "status"]
    page.fill("#filter", "")
    page.set_viewport_size({"width": 940, "height": 700})
    page.evaluate("onbeforeprint()")
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 940
    assert page.eval_on_selector("#points .scroll", "box => box.scrollHeight - box.clientHeight") == 0
    assert not page.is_visible("#next")
    assert page.eval_on_selector("#table th button", "button => button.getClientRects().length") == 0
