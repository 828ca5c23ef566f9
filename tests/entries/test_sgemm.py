import itertools
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bundled import device
from ckrepo_modules.device.selection import find_devices
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import Job, Problem
from ckrepo_modules.program.limits import can_ever_run, skip_reason, suits
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.program.runner import runner_of
from oclgrind import complaints, needs_oclgrind

pytestmark = pytest.mark.usefixtures("forked_workers")

ENTRY = Path(__file__).resolve().parents[2] / "entries" / "program" / "sgemm"
REFERENCE, INPUTS = (runpy.run_path(str(ENTRY / name)) for name in ("reference.py", "inputs.py"))
INPUT_SETS = ["normal", "positive", "spread", "subnormal", "special"]
SIMPLE = ["SGEMM_NT_1x1", "SGEMM_NT_4x1", "SGEMM_NT_4x1_barrier"]
PORTABLE = ["cpu_dots", "cpu", "dots", "tiled", *SIMPLE]


def statuses(result):
    return {point["status"] for point in result["points"]}


def copy_of_entry(file, text):
    """The program with a file of its own replaced, or put before a bundled kernel."""
    copy = Path(shutil.copytree(ENTRY, "sgemm"))
    (copy / file).parent.mkdir(exist_ok=True)
    (copy / file).write_text(text)
    return copy


@pytest.fixture(scope="module")
def capability():
    return find_devices(["opencl"])[0].facts["compute_capability"]  # GPUs come first


@pytest.fixture
def matrix_unit_variants(capability):
    if capability < 8:
        pytest.skip("needs an NVIDIA GPU with compute capability 8.0 or later")
    names = ["mma", "onepass_mma", *(["wgmma", "onepass_wgmma"] if capability == 9 else [])]
    return names + [f"{name}_cuda" for name in names if find_devices(["cuda"])]


# Kernels


@pytest.mark.kernels
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (131, 257, 1031), (260, 132, 36)])
def test_every_portable_variant_is_right_on_every_input_set(ck, m, n, k):
    result = ck("run", "program:sgemm", device="cpu", variant="all", m=m, n=n, k=k, inputs=INPUT_SETS, repetitions=1)
    assert statuses(result) == {"ok"}
    ran = {(point["variant"], point["params"]["inputs"]) for point in result["points"]}
    assert ran == set(itertools.product([*PORTABLE, "blas"], INPUT_SETS))


@pytest.mark.kernels
def test_a_cpu_gets_the_cpu_kernel_by_default(ck):
    [point] = ck("run", "program:sgemm", device="cpu", m=1000, n=1023, k=517, repetitions=1)["points"]
    assert (point["variant"], point["status"]) == ("cpu", "ok")


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("variant", "tuning"),
    [
        ("cpu", {"VW": 8, "MR": 6, "NV": 2, "KC": 128, "NC": 64}),
        ("cpu", {"VW": 4, "MR": 8, "NV": 3, "KC": 256, "NC": 192}),
        ("cpu_dots", {"VW": 4, "WIDE": 3, "THIN": 2, "KC": 256, "PREFETCH": 0}),
        ("tiled", {"BM": 128, "BN": 128, "BK": 8, "TM": 8, "TN": 16, "LANES": 4, "BAND": 1}),
        ("tiled", {"BM": 32, "BN": 256, "BK": 8, "TM": 4, "TN": 4, "LANES": 16, "BAND": 8}),
    ],
)
def test_other_configurations_are_right_at_ragged_shapes(ck, variant, tuning):
    sides = {"m": [1, 301], "n": [3, 67, 389], "k": [5, 263]}
    assert statuses(ck("run", "program:sgemm", device="cpu", variant=variant, repetitions=1, **sides, **tuning)) == {
        "ok"
    }


@pytest.mark.kernels
@pytest.mark.parametrize(("m", "n", "k"), [(2, 3, 150_001), (30, 27, 20_003), (701, 29, 4801)])
def test_a_cpu_takes_thin_and_deep_products_as_dot_products(ck, m, n, k):
    result = ck("run", "program:sgemm", device="cpu", m=m, n=n, k=k, inputs=["positive", "special"], repetitions=1)
    assert {(point["variant"], point["status"]) for point in result["points"]} == {("cpu_dots", "ok")}


@pytest.mark.kernels
@pytest.mark.parametrize(("m", "n", "k"), [(3, 9, 7001), (2, 1, 130_002)])
def test_slices_of_k_are_added_up_in_one_round_or_two(ck, m, n, k):
    """The counters are not set anew between the launches here, as they must come back to zero by themselves."""
    described = (ENTRY / "program.yaml").read_text().replace("FILL * device.compute_units", "FILL * 50")
    copy = copy_of_entry("program.yaml", described.replace("uint32, scratch: true, fill: 0", "uint32, fill: 0"))
    assert statuses(ck("run", path=copy, device="cpu", variant="dots", FILL=2, m=m, n=n, k=k, repetitions=2)) == {"ok"}


@needs_oclgrind
class TestUnderOclgrind:
    @pytest.mark.parametrize("shape", [["--m=35", "--n=67", "--k=37"], ["--m=3", "--n=8", "--k=68"]])
    def test_portable_kernels_neither_race_nor_stray(self, shape):
        assert complaints("program:sgemm", f"--variant={','.join(PORTABLE)}", *shape) == (0, "")

    def test_a_missing_barrier_is_noticed(self):
        kernels = ENTRY.parents[2] / "kernels" / "sgemm"
        source = (kernels / "tile.h").read_text() + (kernels / "tiled.cl").read_text().replace('#include "tile.h"', "")
        copy = copy_of_entry("sgemm/tiled.cl", source.replace("barrier(CLK_LOCAL_MEM_FENCE);", ""))
        assert "data race" in complaints(f"--path={copy}", "--variant=tiled", "--n=4")[1]


@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 1, 1), (1000, 1023, 517), (131, 67, 9001), (2200, 2304, 256), (9, 40, 70_006)]
)
def test_matrix_units_are_right_on_every_input_set(ck, matrix_unit_variants, m, n, k):
    result = ck("run", "program:sgemm", variant=matrix_unit_variants, m=m, n=n, k=k, inputs=INPUT_SETS, repetitions=1)
    assert statuses(result) == {"ok"}
    assert sum("reaches float32 accuracy on" in note for note in result["notes"]) == len(matrix_unit_variants)


@pytest.mark.parametrize("inputs", ["normal", "positive"])
def test_matrix_units_err_no_more_than_plain_float32(ck, matrix_unit_variants, inputs):
    result = ck("run", "program:sgemm", variant=["tiled", *matrix_unit_variants], n=512, inputs=inputs, repetitions=1)
    errors = {point["variant"]: point["metrics"]["rel_error"] for point in result["points"]}
    assert max(errors, key=errors.get) == "tiled"


@pytest.mark.parametrize(
    "change",
    [
        "a[:, 0] = 2.0**30; b[:, 0] = 0",  # the value that sets each row's scale adds nothing
        "a[7, 0] = 2.0**30; b[:, 0] = 0",  # the same in one row: few enough to mend one by one
        "a[:] = np.eye(300, 400); b *= 2.0 ** -rng.integers(0, 30, b.shape)",
        "a *= 2.0**100; b *= 2.0**-110",
        "a *= 2.0**45; b *= 2.0**45",  # the sums overflow only once they are scaled
        "a *= 2.0**-70; b *= 2.0**-70",
        "a[::3] = 0; b[5, 5] = np.inf; b[6] = 0; b[6, 6] = np.nan",
    ],
)
def test_matrix_units_fall_back_where_halves_lose_bits(ck, matrix_unit_variants, change):
    generator = f"""
import numpy as np
rng = np.random.default_rng(0)
a, b = rng.standard_normal((2, 300, 400))
{change}
make_a, make_b = lambda: a, lambda: b
"""
    copy = copy_of_entry("inputs.py", generator)
    assert statuses(ck("run", path=copy, variant=matrix_unit_variants, n=300, k=400, repetitions=1)) == {"ok"}


# The tolerance


def operands(m, n, k, inputs, seed=0):
    rng = np.random.default_rng(seed)
    return INPUTS["make_a"](m, k, inputs, rng), INPUTS["make_b"](n, k, inputs, rng)


def share_of_tolerance(a, b, c):
    """The largest error of a finite element, as a share of what is allowed."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    exact = REFERENCE["product"](a, b)
    bound = REFERENCE["tolerance"](a, b, a.shape[1], {"c": exact})
    finite = np.isfinite(exact)
    return np.max(np.abs(c[finite] - exact[finite]) / bound[finite], initial=0)


def summed_in_order(a, b):
    """The least accurate of right kernels: one running sum, and no fused multiply-add."""
    with np.errstate(invalid="ignore"):
        return np.array([np.cumsum(row * b, axis=1, dtype=np.float32)[:, -1] for row in a])


def to_tf32(x):
    return ((x.view(np.uint32) + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32)


@settings(max_examples=60)
@given(st.integers(1, 3000), st.sampled_from(INPUT_SETS), st.integers(0, 1000))
def test_tolerance_leaves_room_for_any_float32_sum(k, inputs, seed):
    a, b = operands(12, 12, k, inputs, seed)
    assert share_of_tolerance(a, b, summed_in_order(a, b)) < 0.6


@pytest.mark.parametrize("k", [100_000, 1_000_000, 10_000_000])
def test_tolerance_allows_for_long_sums_that_swallow_terms(k):
    a, b = operands(1, 2, k, "positive")
    assert share_of_tolerance(a, b, summed_in_order(a, b)) < 0.6


@pytest.mark.parametrize("k", [1, 64, 1024, 8192, 65536])
@pytest.mark.parametrize("narrow", [to_tf32, np.float16])
def test_tolerance_rejects_narrower_products_even_if_summed_exactly(k, narrow):
    a, b = operands(32, 32, k, "normal")
    assert share_of_tolerance(a, b, narrow(a).astype(np.float64) @ narrow(b).astype(np.float64).T) > 5


@pytest.mark.parametrize("fault", ["c[17, 5] += 0.01", "c[17, 5] = np.nan", "c[:] = half(a) @ half(b).T"])
def test_run_reports_one_wrong_element_or_a_half_precision_product(ck, fault):
    faulty = f"""
def blas(a, b, c):
    half = lambda x: x.astype(np.float16).astype(np.float32)
    c[:] = a @ b.T
    {fault}
"""
    copy = copy_of_entry("reference.py", (ENTRY / "reference.py").read_text() + faulty)
    assert statuses(ck("run", path=copy, variant="blas", n=64, k=1024, repetitions=1, expect=4)) == {"wrong_result"}


def test_hard_input_sets_are_what_their_names_say():
    sizes = np.abs(operands(8, 8, 4096, "spread")[0])
    assert (sizes.max(axis=1) / sizes.min(axis=1) > 2.0**78).all()
    sizes = np.abs(operands(8, 8, 4096, "subnormal")[0])
    assert 0 < np.median(sizes) <= sizes.max() < np.finfo(np.float32).smallest_normal
    exact = REFERENCE["product"](*operands(100, 100, 100, "special"))
    assert all(test(exact).any() for test in (np.isnan, np.isposinf, np.isneginf))
    assert np.isfinite(exact).mean() > 0.8


# Defaults on devices that are not here


PROGRAM = load_program(ENTRY, "sgemm")
HOPPER = device("gpu", 132, 48, 1024, compute_capability=9.0)
DEVICES = [
    (HOPPER, "wgmma"),
    (device("gpu", 108, 48, 1024, compute_capability=8.0), "mma"),
    (device("gpu", 170, 48, 1024, compute_capability=12.0), "tiled"),
    (device("gpu", 40, 48, 1024, compute_capability=7.5), "tiled"),
    (device("gpu", 8, 32, 256), "tiled"),
    (device("cpu", 12, 32, 8192, vector_width=8), "cpu"),
    (device("cpu", 7, 32, 4096, vector_width=4), "cpu"),
]


def suitable_jobs(on, m, n, k):
    problem = Problem({"n": n, "m": m, "k": k, "inputs": "normal"})
    reached = [variant for variant in PROGRAM.variants.values() if can_ever_run(variant, on)]
    return [job for variant in reached if suits(job := default_job(PROGRAM, variant, problem, on))]


@pytest.mark.parametrize(("on", "variant"), DEVICES)
def test_each_kind_of_device_gets_its_fastest_kernel(on, variant):
    assert suitable_jobs(on, 4096, 4096, 4096)[0].variant.name == variant


@pytest.mark.parametrize(
    ("variant", "instruction"),
    [
        ("wgmma", "wgmma.mma_async"),
        ("mma", "mma.sync"),
        ("onepass_wgmma", "wgmma.mma_async"),
        ("onepass_mma", "mma.sync"),
        ("dots", "atom.acq_rel"),
        ("tiled", "fma"),
    ],
)
def test_the_gpu_kernels_build_as_cuda(ck, variant, instruction):
    pytest.importorskip("cuda.bindings")
    assert instruction in str(
        ck("compile", "program:sgemm", variant=f"{variant}_cuda", arch="sm_90a", show="ptx", n=64)
    )


def test_many_cores_share_a_long_k():
    job = suitable_jobs(device("cpu", 64, 32, 8192, vector_width=8), 8, 16, 500_000)[0]
    assert (job.variant.name, job.value("blocks * slices")) == ("cpu_dots", 64)


@pytest.mark.parametrize(
    ("shape", "on_hopper", "on_ampere", "on_others"),
    [
        ((1, 4096, 4096), "dots", "dots", "dots"),
        ((4096, 16, 4096), "onepass_mma", "onepass_mma", "dots"),
        ((64, 11008, 4096), "onepass_wgmma", "onepass_mma", "tiled"),
        ((16, 24, 65536), "onepass_mma", "onepass_mma", "dots"),
        ((256, 256, 256), "onepass_mma", "onepass_mma", "tiled"),
        ((256, 256, 16), "tiled", "tiled", "tiled"),
    ],
)
def test_thin_and_small_products_take_one_launch(shape, on_hopper, on_ampere, on_others):
    taken = [suitable_jobs(DEVICES[index][0], *shape)[0].variant.name for index in (0, 1, 4)]
    assert taken == [on_hopper, on_ampere, on_others]


def test_a_gpu_kernel_says_how_many_work_groups_it_launches():
    for name in ("tiled", "tiled_cuda"):
        job = default_job(
            PROGRAM, PROGRAM.variant(name), Problem({"m": 300, "n": 200, "k": 9}), HOPPER, {"BM": 32, "BN": 64}
        )
        assert list(map(job.value, runner_of(job).work_groups(job.variant.settings))) == [10 * 4]


def test_no_default_has_offsets_beyond_32_bits_or_one_work_group_for_a_huge_k():
    ampere = DEVICES[1][0]
    [job] = [job for job in suitable_jobs(ampere, 32, 32, 40_000_000) if job.variant.name == "onepass_mma"]
    assert (job.tuning["TALL"], job.tuning["THIN"]) == (16, 16)
    assert suitable_jobs(ampere, 8, 16, 2**26)[0].variant.name == "dots"


def test_slices_are_pooled_by_default_only_where_the_hardware_promises_the_order():
    pascal = device("gpu", 20, 48, 1024, compute_capability=6.1)
    assert suitable_jobs(pascal, 1, 4096, 4096)[0].variant.name == "tiled"
    assert suitable_jobs(DEVICES[4][0], 2, 3, 400_000)[0].names["slices"] == 1


@pytest.mark.parametrize("shape", [(1, 3, 400_000), (64, 64, 65536), (512, 16, 500_000), (500, 100, 12_000)])
def test_a_small_result_shares_k_among_the_compute_units(shape):
    job = suitable_jobs(HOPPER, *shape)[0]
    assert job.names["tiles"] * job.names["slices"] >= 0.9 * 132


@settings(max_examples=200)
@given(st.sampled_from(DEVICES), *[st.floats(0, 15).map(lambda power: round(2**power))] * 3)
def test_defaults_are_valid_at_any_shape(pair, m, n, k):
    assert {skip_reason(job) for job in suitable_jobs(pair[0], m, n, k)} == {None}


@pytest.mark.parametrize(("name", "least"), [("wgmma", 50), ("mma", 50), ("tiled", 400)])
def test_gpu_kernels_have_much_to_tune(name, least):
    [job] = [job for job in suitable_jobs(HOPPER, 4096, 4096, 4096) if job.variant.name == name]
    tune = job.variant.tune
    space = (dict(zip(tune, values, strict=True)) for values in itertools.product(*tune.values()))
    assert sum(not skip_reason(Job(PROGRAM, job.variant, job.problem, tuning, HOPPER)) for tuning in space) >= least
