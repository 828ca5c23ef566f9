"""What keeps a plot readable, on a screen and in a paper."""

from pathlib import Path

import pytest

from recorded import point, record


def axes_of(ck, **keys):
    return ck("plot", "experiment:e", **{"file": "e.svg"} | keys)["figure"].axes[0]


def test_a_level_line_keeps_off_the_top_edge(ck):
    record("e", [point(time=10 + n / 100, n=n, noise=0) for n in (1, 2, 3)])
    low, high = axes_of(ck, kind="line").get_ylim()
    assert low == 0 and 10.4 < high < 12


@pytest.mark.parametrize("kind", ["bar", "line", "distribution"])
def test_one_slow_sample_does_not_flatten_a_plot(ck, kind):
    points = [point(time=n, n=n, count=4) for n in (1, 2, 3)]
    points[0]["samples"]["time_ms"][0] = 900.0
    record("e", points)
    axes = axes_of(ck, kind=kind)
    assert 3 < max(axes.get_xlim() if kind == "distribution" else axes.get_ylim()) < 4
    assert "up to 900" in axes.figure.get_supxlabel()


def test_names_that_differ_in_a_number_are_in_its_order(ck):
    record("e", [point(tile=tile) for tile in ("16x16", "small", "8x16", "large", "128x4", "8x8")])
    names = [label.get_text() for label in axes_of(ck).get_xticklabels()]
    assert names == ["8x8", "8x16", "16x16", "128x4", "small", "large"]


def test_the_variants_of_a_search_keep_apart(ck):
    tuned = {"action": "autotune", "tunables": ["X", "Y"], "swept": ["X", "Y"]}
    space = [(v, x, y) for v in (1, 2) for x in (1, 4) for y in (1, 2)]
    record("e", [point(f"v{v}", v * x * y, noise=0, X=x, Y=y, source=tuned) for v, x, y in space])
    assert axes_of(ck, kind="heatmap").images[0].get_array().tolist() == [[1, 4], [2, 8], [2, 8], [4, 16]]
    legend = axes_of(ck).get_legend()
    assert [text.get_text() for text in legend.texts][1:] == ["v1", "v2"]
    assert len({handle.get_color() for handle in legend.legend_handles[1:]}) == 2


def test_the_rate_of_repeated_rows_follows_from_their_time(ck):
    Path("r.csv").write_text("variant,time_ms,gflops\na,1,12\na,3,4\n")
    ck("import", "experiment:e", file="r.csv")
    (row,) = ck("table", "experiment:e", newest=True)["rows"]
    assert (row["time_ms"], row["gflops"]) == (2, 6)


def test_labels_and_size_for_a_paper(ck, capsys):
    record("e", [point(variant, n, n=n) for variant in ("naive", "tiled") for n in (1, 2)])
    axes = axes_of(ck, xlabel="Order $n$", ylabel="Seconds", size="7.62x5.08cm", title="none", file="e.pdf")
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.figure.get_suptitle()) == ("Order $n$", "Seconds", "")
    assert b"/MediaBox [ 0 0 216 144 ]" in Path("e.pdf").read_bytes()
    assert axes.get_position().width > 0.7
    assert "median and 95% interval" in capsys.readouterr().err
    assert "3.5x2.5" in ck("plot", "experiment:e", size="800x600", expect=1)["error"]
