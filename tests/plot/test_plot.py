import csv
import json
import shutil
from itertools import pairwise
from pathlib import Path
from statistics import fmean, stdev
from xml.etree import ElementTree

import matplotlib
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo.dispatch import perform
from ckrepo_modules.common.figures import distinct_labels
from ckrepo_modules.plot import ceilings
from recorded import kernel_and_numpy, on_device, point, record

pytestmark = pytest.mark.usefixtures("forked_workers")

KINDS = ["bar", "line", "heatmap", "distribution", "progress"]


def numbers(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def texts(file):
    return [element.text for element in ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")]


def legend(result):
    return [text.get_text() for text in result["figure"].axes[0].get_legend().get_texts()]


def assert_legible(axis):
    axis.axes.figure.draw_without_rendering()
    low, high = sorted(axis.get_view_interval())
    shown = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    boxes, page = [label.get_window_extent() for label in shown], axis.axes.figure.bbox
    assert len(boxes) >= 3
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert all(page.contains(*box.min) and page.contains(*box.max) for box in boxes)


@pytest.fixture
def grid():
    points = [point(name, n * cost, n=n, m=2 * n) for name, cost in (("a", 1), ("b", 2)) for n in (4, 1, 2)]
    record("e", points)
    return points


def test_with_no_options_sizes_go_along_and_variants_side_by_side(ck, grid):
    before = dict(matplotlib.rcParams)
    result = ck("plot", "experiment:e")
    axes = result["figure"].axes[0]
    assert (result["kind"], result["files"]) == ("bar", ["e.png"])
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_yscale()) == ("n", "Time (ms)", "linear")
    assert legend(result) == ["a", "b"]
    assert [bar.get_height() for bar in axes.patches] == pytest.approx([1, 2, 4, 2, 4, 8], rel=0.01)
    assert result["figure"]._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == before


def test_options_override_the_choices(ck, grid):
    result = ck(
        "plot", "experiment:e", x="variant", y="time_ms * 1000", by="n", where="n > 1", log=True, title="T", data=True
    )
    assert legend(result) == ["n=2", "n=4"]
    assert (result["figure"].axes[0].get_yscale(), result["figure"].get_suptitle()) == ("log", "T")
    first = numbers("e.csv")[0]
    assert 1900 < float(first["low"]) < float(first["time_ms * 1000"]) < float(first["high"]) < 2100


def test_error_bars_are_the_interval_or_the_standard_deviation(ck, grid):
    samples = sorted(grid[1]["samples"]["time_ms"])
    ck("plot", "experiment:e", data="interval.csv")
    ck("plot", "experiment:e", errors="std", data="std.csv")
    interval, std = numbers("interval.csv")[0], numbers("std.csv")[0]
    assert [float(interval["low"]), float(interval["high"])] == [samples[2], samples[9]]
    assert [float(std["time_ms"]), float(std["high"])] == pytest.approx(
        [fmean(samples), fmean(samples) + stdev(samples)]
    )


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")])
def test_all_writes_a_file_for_each_metric_that_was_recorded(cli, grid, suffix, start):
    done = cli("plot", "experiment:e", "--y=all", "--data", f"--file=out/base.{suffix}", "--out=json")
    files = [f"out/base_msec.{suffix}", f"out/base_gflops.{suffix}"]
    assert json.loads(done.stdout)["files"] == files
    assert all(Path(file).read_bytes().startswith(start) for file in files)
    assert float(numbers("out/base_gflops.csv")[0]["gflops"]) == pytest.approx(8, rel=0.01)
    assert "no point has gbps" in done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_failed_point_is_marked_and_its_time_is_not_drawn(ck, kind):
    tuned = {"tunables": ["V"], "swept": ["V"]}
    record("e", [point(name, 5, V=v, source=tuned) for name, v in ("a1", "a2", "b1")])
    record("e", [point("b", 0.001, status="wrong_result", V="2", source=tuned)])
    result = ck("plot", "experiment:e", kind=kind, data=True, file="e.svg")
    assert min(float(row["time_ms"]) for row in numbers("e.csv") if row["time_ms"]) > 4
    assert sum(len(line.get_xdata()) for line in result["figure"].axes[0].lines if line.get_gid() == "failed") == 1
    assert "1 wrong_result" in " ".join(texts("e.svg"))


@pytest.mark.parametrize("kind", ["bar", "line", "progress"])
@pytest.mark.parametrize("odd", [{"status": "crashed"}, {"time": 0}, {"count": 1}])
def test_a_lone_or_odd_point_still_gives_a_picture(ck, kind, odd):
    record("e", [point(n=1, **odd)])
    assert Path(ck("plot", "experiment:e", kind=kind, log=True)["file"]).stat().st_size > 1000


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(ck, kind):
    names = ["<script>", "=1+1", "$x_1$", r"$\frac$", "_hidden"]
    record("e", [point(name, n=n) for name in names for n in (1, 2)])
    ck("plot", "experiment:e", kind=kind, x="n", by="variant", title="$a$ & <b>", file="e.svg", data=True)
    shown = texts("e.svg")
    assert "$a$ & <b>" in shown
    assert all(any(name in text for text in shown) for name in names)
    assert not any(cell.startswith("=") for row in numbers("e.csv") for cell in row.values())


def test_200_sizes_become_lines_with_the_crossover_marked(ck):
    times = {"naive": lambda i: i, "row": lambda i: 40.25 + i / 2}
    record(
        "e", [point(v, time(i), noise=0, rows=6 * i, cols=8 * i) for v, time in times.items() for i in range(1, 201)]
    )
    result = ck("plot", "experiment:e", x="rows*cols", file="e.svg")
    assert result["kind"] == "line"
    assert f"row beats naive from {48 * 81**2}" in texts("e.svg")
    assert_legible(result["figure"].axes[0].xaxis)
    assert_legible(ck("plot", "experiment:e", kind="bar")["figure"].axes[0].xaxis)


def test_40_long_names_are_all_shown_and_told_apart(ck):
    record("e", [point(v) | {"dataset": f"{'long_' * 9}{i}{'_name' * 9}"} for i in range(40) for v in "ab"])
    axis = ck("plot", "experiment:e")["figure"].axes[0].yaxis
    assert len({label.get_text() for label in axis.get_ticklabels()}) == 40
    assert_legible(axis)


@settings(max_examples=50)
@given(st.lists(st.text("ab_", max_size=40), unique=True, max_size=8))
def test_shortened_labels_differ_when_the_names_do(names):
    assert len(set(distinct_labels(names, 10))) == len(names)


def test_a_search_is_shown_as_progress_or_as_a_map_of_its_best(ck):
    tuned = {"action": "autotune", "tunables": list("XYZ"), "swept": list("XYZ")}
    space = [(x, y, z) for x in (3, 2, 1) for y in (1, 2) for z in (5, 1)]
    record("e", [point(time=x * y * z, noise=0, X=x, Y=y, Z=z, source=tuned) for x, y, z in space])
    assert ck("plot", "experiment:e", y="gflops", data=True)["kind"] == "progress"
    assert [round(8 / float(row["best"])) for row in numbers("e.csv")] == [15, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1]
    strongest = ck("plot", "experiment:e", kind="heatmap")["figure"].axes[0]
    assert (strongest.get_xlabel(), strongest.get_ylabel()) == ("Z", "X")
    for keys in ({"x": "X", "y": "Y"}, {"x": "X", "by": "Y"}):
        image = ck("plot", "experiment:e", kind="heatmap", **keys)["figure"].axes[0].images[0]
        assert image.get_array().tolist() == [[1, 2, 3], [2, 4, 6]]


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"kind": "heatmp"}, "did you mean 'heatmap'"),
        ({"y": "gflop"}, "did you mean 'gflops'"),
        ({"y": "gbps"}, "no point has gbps"),
        ({"y": "variant"}, "holds text"),
        ({"x": "dataset"}, "no point has a value of dataset"),
        ({"file": "e.doc"}, ".png, .svg or .pdf"),
        ({"file": "."}, "is a directory"),
        ({"log": True, "linear": True}, "not both"),
        ({"where": "n > 99"}, "no points"),
        ({"kind": "heatmap", "variant": "a"}, "two columns"),
        ({"data": "e.png"}, "a file of its own"),
    ],
)
def test_mistakes_get_advice_and_write_nothing(ck, grid, keys, advice):
    assert advice in ck("plot", "experiment:e", expect=1, **keys)["error"]
    assert not list(Path().iterdir())


def test_the_notebooks_picture_from_the_experiment_that_ck_wrote(ck, samples, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples / "ck" / "repo", "repo", copy_function=shutil.copyfile))
    result = ck("plot", "experiment:SGEMM_NT-explore-f-n", y="gflops", errors="std", file="../ck.png", data=True)
    failed = ck("table", "experiment:SGEMM_NT-explore-f-n", where="match == 0")["rows"]
    assert len(result["figure"].axes[0].patches) == 33 - len(failed) == 28
    (row,) = (row for row in numbers("../ck.csv") if row["point"] == "040d5aa3dbcd85ad")
    assert [float(row["Gflops/s"]), float(row["high"])] == pytest.approx([10.56125, 10.56125 + 0.1296], abs=1e-4)


def test_the_rocsparse_histograms_keep_small_values_apart(ck, samples):
    ck("import", "experiment:e", file=samples / "rocsparse" / "baseline.synthetic.json")
    result = ck("plot", "experiment:e", y="all", file="a.pdf", data=True)
    assert result["files"] == ["a_msec.pdf", "a_gflops.pdf", "a_bandwidth.pdf"]
    axes = result["figure"].axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["tiny", "band.v2", "graph"]
    assert (len(axes.patches), axes.get_yscale()) == (12, "log")
    assert axes.get_ylim()[0] < 0.004
    assert all(float(row["low"]) <= float(row["gbps"]) <= float(row["high"]) for row in numbers("a_bandwidth.csv"))
    assert ck("plot", "experiment:e", linear=True)["figure"].axes[0].get_yscale() == "linear"


def rated(variant, gflops, gbps, device="H100", **more):
    metrics = {name: value for name, value in (("gflops", gflops), ("gbps", gbps)) if value}
    return point(variant, source=on_device(device)) | {"metrics": metrics, "samples": {}} | more


def test_the_roofline_uses_the_ceilings_recorded_for_the_device(ck):
    record("e", [rated("stream", 500, 2000), rated("gemm", 40_000, 100)])
    assert "--variant=all --record=" in ck("plot", "experiment:e", kind="roofline", expect=1)["error"]
    peaks = [rated("copy", 0, 3000), rated("fma", 60_000, 0), rated("fma", 9e9, 0, status="wrong_result")]
    record("peaks", [one | {"program": "ceilings"} for one in (*peaks, rated("fma", 9e9, 9e9, "another"))])
    ck("plot", "experiment:e", kind="roofline", data=True)
    drawn = [(float(row["flop_per_byte"]), float(row["ceiling_gflops"])) for row in numbers("e.csv")]
    assert drawn == [(0.25, 750), (400, 60_000)]
    assert "matrix_ceiling_gflops" not in numbers("e.csv")[0]


def test_matrix_units_get_a_roof_of_their_own(ck):
    record("e", [rated("stream", 500, 2000), rated("gemm", 200_000, 100)])
    peaks = [rated("copy", 0, 3000), rated("fma", 60_000, 0), rated("mma", 600_000, 0), rated("wgmma", 900_000, 0)]
    record("peaks", [one | {"program": "ceilings"} for one in peaks])
    ck("plot", "experiment:e", kind="roofline", file="e.svg", data=True)
    drawn = [(float(row["ceiling_gflops"]), float(row["matrix_ceiling_gflops"])) for row in numbers("e.csv")]
    assert drawn == [(750, 750), (60_000, 900_000)]
    words = " ".join(texts("e.svg"))
    assert "float32: 60,000 GFLOP/s" in words and "matrix units: 900,000 GFLOP/s" in words and "can exceed" not in words


@pytest.mark.kernels
def test_a_real_run_gets_its_ceilings_measured(ck, monkeypatch):
    monkeypatch.setattr(ceilings, "perform", lambda request: perform(request | {"megabytes": 1, "repetitions": 2}))
    ck("run", "program:sgemm", n=64, repetitions=2, record="e", device="cpu")  # some GPUs' are shipped
    ck("plot", "experiment:e", kind="roofline", file="e.svg", data=True)
    assert "measured now" in " ".join(texts("e.svg"))
    assert float(numbers("e.csv")[0]["ceiling_gflops"]) > 1


@pytest.mark.parametrize("kind", ["line", "heatmap"])
def test_long_names_along_the_bottom_stay_on_the_page(ck, kind):
    record("e", [point(v) | {"dataset": f"{i} {'a long name ' * 9}"} for i in range(30) for v in "ab"])
    assert_legible(ck("plot", "experiment:e", kind=kind)["figure"].axes[0].xaxis)


def test_the_numbers_never_replace_the_file_that_was_imported(ck):
    Path("e.csv").write_text(source := "n,time_ms\n1,2\n2,3\n")
    ck("import", "experiment:e", file="e.csv")
    assert "--data=FILE" in ck("plot", "experiment:e", data=True, expect=1)["error"]
    assert Path("e.csv").read_text() == source
    for kind in ("bar", "distribution", "bar"):
        assert ck("plot", "experiment:e", kind=kind, file="f.png", data=True)["data_files"] == ["f.csv"]


def test_work_of_the_host_is_not_labelled_as_the_gpus(ck):
    record("e", kernel_and_numpy("H100", 1, 9) + kernel_and_numpy("EPYC", 4, 5))
    assert sorted(legend(ck("plot", "experiment:e"))) == ["k EPYC", "k H100", "numpy EPYC", "numpy Xeon"]
    ck("plot", "experiment:e", device="gpu", file="gpu.svg")
    assert "e on H100" in texts("gpu.svg") and any("numpy ran on Xeon (host)" in text for text in texts("gpu.svg"))
    ck("plot", "experiment:e", device="gpu", variant="numpy", file="host.svg")
    assert "e on Xeon" in texts("host.svg")


@pytest.mark.parametrize("file", ["a.png", "a.pdf"])
def test_a_character_that_the_default_font_lacks_comes_from_another(cli, tmp_path, file):
    rare, font, pen = 0x3134A, FontBuilder(1000), TTGlyphPen(None)  # a Chinese character that no usual font has
    record("e", [point(chr(rare)), point("b")])
    command, env = ("plot", "experiment:e", f"--file={file}"), {"XDG_DATA_HOME": str(tmp_path)}
    assert "no font here" in cli(*command, env=env).stderr
    pen.moveTo((0, 0)), pen.lineTo((400, 800)), pen.lineTo((800, 0)), pen.closePath()
    glyphs = dict.fromkeys([".notdef", "rare"], pen.glyph())
    font.setupGlyphOrder(list(glyphs)), font.setupCharacterMap({rare: "rare"}), font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (900, 0))), font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Rare", "styleName": "Regular", "psName": "Rare"})
    font.setupOS2(usWeightClass=400), font.setupPost()
    (tmp_path / "fonts").mkdir()
    font.save(tmp_path / "fonts" / "rare.ttf")
    assert cli(*command, env=env).stderr == ""


@pytest.mark.parametrize("log", [False, True])
def test_many_bars_reach_their_values_inside_the_axes(ck, log):
    record("e", [point(time=n, n=n, noise=0) for n in range(1, 201)])
    axes = ck("plot", "experiment:e", kind="bar", errors="none", log=log)["figure"].axes[0]
    assert [path.vertices[:, 1].max() for path in axes.collections[0].get_paths()] == list(range(1, 201))
    assert axes.get_ylim()[0] < 1 and 200 <= axes.get_ylim()[1] < 400


def test_a_speed_up_is_over_the_first_series_at_each_x(ck):
    times = {("a", 1): 8, ("b", 1): 2, ("a", 2): 300, ("b", 2): 600}
    record("e", [point(variant, time, noise=0, n=n) for (variant, n), time in times.items()])
    ck("plot", "experiment:e", kind="speedup", x="n", by="variant", data=True)
    assert [float(row["speedup"]) for row in numbers("e.csv")] == [1, 1, 4, 0.5]
    assert "two series" in ck("plot", "experiment:e", kind="speedup", variant="a", expect=1)["error"]


def test_a_speed_up_over_several_problems_is_the_mean_of_their_ratios(ck):
    times = {("a", 1): 1, ("b", 1): 0.5, ("a", 2): 800, ("b", 2): 100, ("b", 3): 0.01}
    points = [point(variant, time, noise=0, m=1, n=n) for (variant, n), time in times.items()]
    points += [point("a", 6, noise=0, m=2, n=1), point("b", 2, noise=0, m=2, n=1), point("a", 9, m=2, n=2)]
    record("e", [*points, point("b", 1, status="wrong_result", m=2, n=2)])
    ck("plot", "experiment:e", kind="speedup", x="m", by="variant", data=True, file="e.svg")
    rows = numbers("e.csv")
    assert [float(row["speedup"]) for row in rows] == pytest.approx([1, 1, 4, 3])
    assert [row["status"] for row in rows] == ["ok", "ok", "ok", "wrong_result"]
    said = " ".join(filter(None, texts("e.svg")))
    assert "geometric mean over n" in said and "the best" not in said
