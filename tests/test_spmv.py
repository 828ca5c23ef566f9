import runpy

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from bundled import ROOT, bundled, default_choice, with_edited_kernel
from ckrepo_modules.dataset.source import load_dataset, open_dataset
from ckrepo_modules.program.description.model import Problem
from oclgrind import complaints, needs_oclgrind
from programs import statuses

pytestmark = pytest.mark.kernels

PROGRAM = bundled("spmv")
REFERENCE, BLOCKS = (
    runpy.run_path(str(ROOT / "entries/program/spmv" / name)) for name in ("reference.py", "blocks.py")
)
VARIANTS_ON = {"cpu": 7, "gpu": 5}
KERNELS = [name for name in PROGRAM.variants if name != "scipy"]


def with_rows(lengths, cols, seed=0):
    rng = np.random.default_rng(seed)
    indices = np.concatenate([np.sort(rng.choice(cols, length, replace=False)) for length in lengths])
    arrays = rng.normal(size=len(indices)), indices, np.r_[0, np.cumsum(lengths)]
    return scipy.sparse.csr_array(arrays, shape=(len(lengths), cols))


@pytest.fixture
def store(ck):
    def call(matrix):
        scipy.io.mmwrite("m.mtx", scipy.sparse.coo_array(matrix), symmetry="general")
        ck("import", "dataset:m", file="m.mtx")
        return "m"

    return call


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_variant_is_right_on_empty_short_and_very_long_rows(ck, store, dtype):
    lengths = [0, 0, 3000, *range(40), 1024, 1025, 2048, 2999, *[0] * 1500, 1, 700, 0]
    matrix = with_rows(lengths, 3001)
    matrix.data[[3005, 3100]] = np.inf, np.nan
    result = ck("run", "program:spmv", dataset=store(matrix), variant="all", dtype=dtype, repetitions=1)
    assert statuses(result) == ["ok"] * VARIANTS_ON[result["device"]["type"]]


def test_a_matrix_with_no_entries_gives_zeros(ck, store):
    result = ck("run", "program:spmv", dataset=store(np.zeros((5, 7))), variant="all", repetitions=1)
    assert statuses(result) == ["ok"] * VARIANTS_ON[result["device"]["type"]]


def test_the_bundled_matrices_run_by_tag(ck):
    result = ck("run", "program:spmv", dataset_tags="generated", rows=5000, repetitions=1)
    assert {point["dataset"]: point["status"] for point in result["points"]} == dict.fromkeys(
        ["banded", "power-law", "random", "stencil"], "ok"
    )


def test_the_real_valued_public_samples_verify(ck, samples):
    files = ["karate.mtx", "LFAT5.mtx.gz", "skew_int32.mtx", "full_symmetric.mtx", "west0067.tar.gz"]
    for file in files:
        ck("import", f"dataset:{file[:4]}", file=samples / "mtx" / file, tags="public")
    assert set(statuses(ck("run", "program:spmv", dataset_tags="public", variant="all", repetitions=1))) == {"ok"}


def test_operations_and_bytes_are_counted_as_rocsparse_does(ck):
    [point] = ck("run", "program:spmv", dataset="stencil", rows=100, points=5, repetitions=1)["points"]
    counts = [point["metrics"][rate] * point["metrics"]["time_ms"] * 1e6 for rate in ("gflops", "gbps")]
    assert counts == pytest.approx([920, 4884])


@pytest.mark.parametrize(("value", "cause"), [(1j, "the matrix is complex"), (1e300, "give --dtype=float64")])
def test_values_that_the_kernels_cannot_take_get_a_message(ck, store, value, cause):
    assert cause in ck("run", "program:spmv", dataset=store([[value, 1]]), expect=1)["error"]


def test_a_dataset_that_is_no_sparse_matrix_gets_a_message(ck):
    np.save("a.npy", np.ones((3, 3)))
    ck("import", "dataset:a", file="a.npy")
    assert "which this dataset lacks" in ck("run", "program:spmv", dataset="a", expect=1)["error"]


def test_a_kernel_that_loses_one_entry_of_a_long_row_is_wrong(ck, store):
    copy = with_edited_kernel("spmv", "scalar.cl", "k = indptr[row],", "k = indptr[row] + 1,")
    result = ck("run", path=copy, variant="scalar", dataset=store(np.ones((1, 20_000))), expect=4)
    assert statuses(result) == ["wrong_result"]


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 5, 40, 1000, 50_000]),
    st.sampled_from([("float32", 1), ("float32", 1e-30), ("float64", 1), ("float64", 1e-200), ("float64", 1e200)]),
    st.sampled_from([0, 4]),
)
def test_the_tolerance_passes_sums_in_any_order_and_fails_lower_precision(seed, length, kind, spread):
    (dtype, scale), rng, rows = kind, np.random.default_rng(seed), 100_000 // length
    values = (scale * rng.lognormal(0, spread, (rows, length)).clip(1e-4, 1e4)).astype(dtype)
    x = rng.uniform(-1, 1, rows * length).astype(dtype)
    arrays = np.arange(rows + 1) * length, np.arange(x.size), values.ravel().astype(float), x.astype(float)
    exact = REFERENCE["product"](*arrays)
    bound = REFERENCE["tolerance"](*arrays, dtype, {"y": exact})
    terms = values * x.reshape(rows, length)
    for sums in (terms.cumsum(axis=1)[:, -1], terms[:, ::-1].cumsum(axis=1)[:, -1], terms.sum(axis=1)):
        assert (abs(sums - exact) <= bound).all()
    if length <= 1000:
        coarse = x.astype("float16" if dtype == "float32" else "float32").astype(float)
        assert (abs(REFERENCE["product"](*arrays[:3], coarse) - exact) > bound).any()


@given(st.lists(st.integers(0, 3) | st.integers(0, 40), min_size=1, max_size=60))
def test_blocks_cover_the_matrix_and_fit_a_work_group(lengths):
    indptr = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    blocks, cuts = BLOCKS["blocks"](indptr, 4, 2), BLOCKS["cuts"](indptr, 4, 2)
    assert blocks[0].tolist() == [0, 0] and blocks[-1].tolist() == [len(lengths), indptr[-1]]
    assert 0 <= np.diff(blocks, axis=0).min() <= np.diff(blocks, axis=0).max() <= 8
    assert len(blocks) <= 2 * -(-(len(lengths) + indptr[-1]) // 8) + 2  # the size of `pieces`
    pieces = {row: (length - 1) // 8 for row, length in enumerate(lengths) if length > 8}
    assert {row: end - first for row, first, end in cuts.tolist() if end > first} == pieces


@pytest.mark.parametrize(
    ("name", "params", "on_cpu", "on_gpu"),
    [
        ("stencil", {"points": 5}, "cpu_rows", "vector"),
        ("stencil", {"points": 27}, "cpu_rows", "balanced"),
        ("banded", {"half_width": 100}, "cpu_rows", "vector"),
        ("random", {}, "cpu_flat", "balanced"),
        ("power-law", {}, "cpu_flat", "balanced"),
    ],
)
def test_the_default_kernel_follows_the_device_and_the_rows(name, params, on_cpu, on_gpu):
    dataset = open_dataset(name)
    params = dataset.params | params | {"rows": 5000, "dtype": "float64"}
    facts = {key: value for key, value in load_dataset(dataset, params, 0).items() if isinstance(value, int)}
    problem = Problem(params, dataset, facts=facts)
    chosen = [default_choice(PROGRAM, problem, device) for device in ("cpu", "gpu", "small gpu")]
    assert chosen == [on_cpu, on_gpu, on_gpu]


@needs_oclgrind
def test_kernels_neither_race_nor_stray(store):
    dataset = store(with_rows([0, 2100, 3, 0, 40, 17, 1], 2100))
    words = [f"--dataset={dataset}", f"--variant={','.join(KERNELS)}", "--PREFETCH=0"]
    assert complaints("program:spmv", *words) == (0, "")
