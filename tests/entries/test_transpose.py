import pytest
from hypothesis import given
from hypothesis import strategies as st

from bundled import DEVICES, bundled, default_choice, with_edited_kernel
from ckrepo_modules.program.description.model import Problem
from oclgrind import complaints, needs_oclgrind
from programs import statuses

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("forked_workers")]

PROGRAM = bundled("transpose")
SIDES = st.integers(1, 60) | st.integers(1, 20_000)


@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (3, 700), (700, 3), (128, 1024), (1025, 531)])
def test_every_variant_is_exact_on_awkward_shapes(ck, rows, cols):
    result = ck("run", "program:transpose", variant="all", rows=rows, cols=cols, repetitions=1)
    assert statuses(result) == ["ok"] * (5 if result["device"]["type"] == "cpu" else 4)
    for point in result["points"]:
        assert point["metrics"]["max_abs_diff"] == 0
        assert point["metrics"]["gbps"] == pytest.approx(8e-6 * rows * cols / point["metrics"]["time_ms"])


def test_the_blocked_kernel_is_right_at_every_vector_width(ck):
    keys = {"device": "cpu", "VW": "all", "STRIP": "16,128", "STREAM": 1, "rows": 259, "cols": 531}
    assert statuses(ck("run", "program:transpose", variant="blocked", repetitions=1, **keys)) == ["ok"] * 6


def test_the_scaling_plan_times_three_variants_four_times_each(ck):
    points = ck("run", "program:transpose", plan="scaling", rows=6, cols=8)["points"]
    assert [(point["variant"], point["status"], len(point["samples"]["time_ms"])) for point in points] == [
        (variant, "ok", 4) for variant in ("naive", "row", "numpy")
    ]


@given(SIDES, SIDES)
def test_each_device_gets_a_kernel_made_for_it_that_fits_its_limits(rows, cols):
    chosen = {name: default_choice(PROGRAM, Problem({"rows": rows, "cols": cols}), name) for name in DEVICES}
    assert chosen == {"cpu": "blocked" if rows >= 16 else "row", "gpu": "tiled", "small gpu": "tiled"}


def test_a_misplaced_element_is_a_wrong_result(ck):
    copy = with_edited_kernel("transpose", "blocked.cl", "top - back)", "top - back + (top == 64) * 16)")
    assert statuses(ck("run", path=copy, device="cpu", rows=100, cols=40, expect=4)) == ["wrong_result"]


@needs_oclgrind
def test_kernels_neither_race_nor_stray():
    words = ["--variant=blocked,tiled,row,naive", "--rows=149", "--cols=37"]
    assert complaints("program:transpose", *words) == (0, "")
