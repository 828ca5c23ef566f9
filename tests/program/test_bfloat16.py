"""bfloat16 is a floating-point type like the others, though numpy does not know it."""

import subprocess
import sys

import numpy as np
import pytest

from programs import copy_program, statuses

pytestmark = pytest.mark.usefixtures("forked_workers")

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

SCALE = """
float widen(ushort bits) { return as_float((uint)bits << 16); }
__kernel void scale(ushort a, __global const ushort* x, __global ushort* y) {
    int i = get_global_id(0);
    if (FAULT == 1 && i == 77) return;
    y[i] = as_uint(widen(a) * widen(x[i]) * (FAULT == 2 ? 1.2f : 1)) >> 16;
}"""


def program(variant, x=None, y=(1000,), reference=lambda x: 1.5 * x):
    return {
        "arrays": {
            "x": {"shape": [1000], "dtype": "bfloat16"} if x is None else x,
            "y": {"shape": list(y), "dtype": bfloat16, "output": True},
        },
        "reference": reference,
        "variants": {"v": variant},
    }


@pytest.mark.kernels
def test_a_kernel_may_round_but_not_miss_an_element_or_a_factor(ck):
    launch = {"kernel": "scale", "args": ["bfloat16(1.5)", "x", "y"], "global": [1000]}
    variant = {"source": SCALE, "tune": {"FAULT": [0, 1, 2]}, "launch": launch}
    result = ck("run", program=program(variant), FAULT="all", repetitions=1, expect=4)
    right, unwritten, _ = result["points"]
    assert statuses(result) == ["ok", "wrong_result", "wrong_result"]
    assert right["verified"] and 1e-4 < right["metrics"]["rel_error"] < 1e-2
    assert "y[77] is nan (never written)" in unwritten["message"]


@pytest.mark.parametrize(
    "x",
    [
        None,
        {"shape": [1000], "dtype": "bfloat16", "fill": "normal"},
        {"generator": lambda rng: rng.normal(size=1000).astype(bfloat16)},
        np.linspace(-3, 3, 1000).astype(bfloat16),
    ],
    ids=["random", "normal", "generated", "given"],
)
def test_a_function_gets_and_returns_it(ck, x):
    def scale(x):
        assert x.dtype.name == "bfloat16" and len(np.unique(x.astype(np.float32))) > 300
        return x * x.dtype.type(1.5)

    result = ck("run", program=program({"function": scale}, x), repetitions=1, save_outputs="saved")
    assert statuses(result) == ["ok"] and result["points"][0]["verified"]


def test_saved_outputs_open_with_plain_numpy(ck, tmp_path):
    ck(
        "run",
        program=program({"function": lambda x: x * x.dtype.type(1.5)}),
        repetitions=1,
        save_outputs=tmp_path / "o",
    )
    assert np.load(next((tmp_path / "o").iterdir()))["y"].dtype == np.float32


@pytest.mark.parametrize("reduce", [np.sum, np.max])
def test_a_reduction_must_cover_every_element(ck, reduce):
    def part(x, COUNT):
        return reduce(x[:COUNT].astype(np.float32)).astype(x.dtype)

    variant = {"function": part, "tune": {"COUNT": [1000, 999]}}
    result = ck(
        "run", program=program(variant, y=[1], reference=lambda x: reduce(x)), COUNT="all", repetitions=1, expect=4
    )
    assert statuses(result) == ["ok", "wrong_result"]


def test_a_command_reads_and_writes_it(ck):
    assert statuses(
        ck("run", program=program({"command": ["cp", "{x}", "{y}"]}, reference=lambda x: x), repetitions=1)
    ) == ["ok"]


def test_other_programs_do_not_load_its_library():
    directory = copy_program("double")
    with (directory / "reference.py").open("a") as file:
        file.write("import sys\nassert 'ml_dtypes' not in sys.modules\n")
    request = {"action": "run", "path": str(directory), "variant": "numpy", "repetitions": 1}
    code = f"import sys, ckrepo; sys.exit(ckrepo.access({request})['return'] or 'ml_dtypes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
