"""Pictures and tables say what differs between their points beyond their labels."""

import re
from html import unescape
from pathlib import Path

import pytest

from recorded import kernel_and_numpy, on_device, point, record


@pytest.fixture
def caption(ck):
    def call(action="plot", **keys):
        ck(action, "experiment:e", file="p.svg", **keys)
        return unescape(" ".join(re.findall(r">([^<]+)</text>", Path("p.svg").read_text())))

    return call


@pytest.fixture
def pivot(ck):
    return lambda across=True: ck("table", "experiment:e", pivot=across)["caption"]


def test_a_tunable_that_changes_from_size_to_size_is_told(caption, pivot, cli):
    record("e", [point(n=n, LX=lx, source={"tunables": ["LX"]}) for n, lx in ((16, 1), (24, 1), (32, 32))])
    told = "a ran with LX=1 at n=16, n=24 but LX=32 at n=32"
    assert told in caption() and told in pivot()
    assert told in cli("table", "experiment:e", "--pivot", "--format=csv").stderr
    assert "ran with" not in caption(by="LX")


def test_variants_with_a_setting_each_need_no_remark(caption, pivot):
    record("e", [point(v, n=n, LX=lx, source={"tunables": ["LX"]}) for n in (1, 2) for v, lx in (("a", 1), ("b", 8))])
    assert "ran with" not in caption() + pivot()


def test_a_driver_that_changes_is_told(caption):
    record("e", [point(n=n, source=on_device("H100", driver=driver)) for n, driver in ((1, "535"), (2, "550"))])
    assert "driver=535 at n=1 but driver=550 at n=2" in caption()


def test_variants_that_each_ran_on_another_device_are_told(caption, pivot):
    record("e", [point(v, n=n, source=on_device(d)) for n in (1, 2) for v, d in (("a", "Intel"), ("b", "PoCL"))])
    for text in (caption(), pivot()):
        assert "a ran with device=Intel" in text and "b ran with device=PoCL" in text
    assert "ran with" not in pivot("device")


def test_a_picture_says_that_an_earlier_source_is_left_out(caption):
    record("e", [point(n=1, source={"source_hash": "1"})])
    record("e", [point(n=2, source={"source_hash": "2"}), point("b", n=2)])
    told = "left out 1 point measured before the source was last changed"
    assert told in caption() and told in caption("compare", baseline_variant="b")


def test_a_baseline_on_the_host_shares_the_rows_of_its_gpu(ck):
    record("e", kernel_and_numpy("H100", 1, 9) + kernel_and_numpy("EPYC", 4, 5))
    result = ck("table", "experiment:e", pivot=True, where="n == 1")
    cells = [(row["device"], round(row["k"]), round(row["numpy"])) for row in result["rows"]]
    assert cells == [("EPYC", 4, 5), ("H100", 1, 9)]
    assert "numpy ran on Xeon (host)" in result["caption"]


@pytest.mark.parametrize("shared", [0, 1])
def test_a_history_says_when_it_scales_an_earlier_run(ck, shared):
    for run, (time, numbers) in enumerate([(1, range(2 + shared)), (2, range(2, 4))]):
        commits = ({"git": {"commit": str(n) * 40}, "history": {"number": n}, "run_id": str(run)} for n in numbers)
        record("e", [point(time=time, noise=0, source=source) for source in commits])
    figure = ck("plot", "experiment:e", file="e.svg")["figure"]
    assert list(figure.axes[0].lines[0].get_ydata()) == pytest.approx([1 + shared] * 2 + [2, 2])
    assert ("is scaled" in figure.get_supxlabel().replace("\n", " ")) == bool(shared)
