import runpy
from itertools import pairwise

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

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("forked_workers")]

PROGRAM = bundled("spmv")
REFERENCE, BLOCKS, BY_COLUMN = (
    runpy.run_path(str(ROOT / "entries/program/spmv" / name)) for name in ("reference.py", "blocks.py", "by_column.py")
)
VARIANTS_ON = {"cpu": 8, "gpu": 6}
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
    lengths = [0, 0, 3000, *range(40), 1024, 1025, 2048, 2999, *[0] * 1500, 4096, 4097, 9000, 1, 700, 0]
    matrix = with_rows(lengths, 9001)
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
    blocks, cuts = BLOCKS["share_out"](indptr, 4, 2).values()
    assert blocks[0].tolist() == [0, 0] and blocks[-1].tolist() == [len(lengths), indptr[-1]]
    assert 0 <= np.diff(blocks, axis=0).min() <= np.diff(blocks, axis=0).max() <= 8
    pieces = {row: (length - 1) // 8 for row, length in enumerate(lengths) if length > 8}
    assert {row: end - first for row, first, end in cuts.tolist() if end > first} == pieces


@given(
    st.lists(st.integers(0, 3) | st.integers(0, 40), min_size=1, max_size=60),
    st.sampled_from([40, 3_000_000]),
    st.integers(1, 5),
)
def test_the_copy_by_column_is_the_same_matrix_and_no_step_uses_a_slot_twice(lengths, cols, units):
    matrix, step, most_slots = with_rows(lengths, cols), 4, 9
    made = BY_COLUMN["arrange"](matrix.indptr, matrix.indices, matrix.data, step, most_slots, 1, units, 10)
    places, values = made["places"].view(np.uint32).reshape(-1, step), made["sorted_values"].reshape(-1, step)
    found, with_pieces = [], set()
    for group, ((row, first), (end_row, end)) in enumerate(pairwise(made["blocks"])):
        slots = made["slots"][2 * group :][row : end_row + 2]
        assert slots[-1] <= most_slots
        for index in range(first, end):
            used = places[index] != 2**32 - 1
            offsets, taken = divmod(places[index, used], 2**14)
            assert len(set(taken)) == len(taken)
            rows = row + slots.searchsorted(taken, "right") - 1
            found += zip(rows, made["bases"][index] + offsets, values[index, used], strict=True)
            with_pieces |= {(end_row, group)} if end_row in rows else set()
    entries = matrix.tocoo()
    assert sorted(found) == list(zip(entries.row, entries.col, entries.data, strict=True))
    assert with_pieces <= {(row, group) for row, first, end in made["cuts"] for group in range(first, end)}
    assert all(lengths[row] > 10 for row, _ in with_pieces)


@pytest.mark.parametrize(
    ("name", "params", "on_cpu", "on_gpu"),
    [
        ("stencil", {"points": 5}, "cpu_rows", "vector"),
        ("stencil", {"points": 27}, "cpu_rows", "balanced"),
        ("banded", {"half_width": 100}, "cpu_rows", "vector"),
        ("random", {}, "cpu_flat", "balanced"),
        ("power-law", {}, "cpu_flat", "balanced"),
        ("power-law", {"rows": 200_000}, "cpu_flat", "by_column"),
        ("stencil", {"rows": 200_000, "points": 27}, "cpu_rows", "balanced"),
    ],
)
def test_the_default_kernel_follows_the_device_and_the_rows(name, params, on_cpu, on_gpu):
    dataset = open_dataset(name)
    params = dataset.params | {"rows": 5000, "dtype": "float64"} | params
    facts = {key: value for key, value in load_dataset(dataset, params, 0).items() if np.isscalar(value)}
    problem = Problem(params, dataset, facts=facts)
    chosen = [default_choice(PROGRAM, problem, device) for device in ("cpu", "gpu", "small gpu")]
    assert chosen == [on_cpu, on_gpu, on_gpu]


@needs_oclgrind
def test_kernels_neither_race_nor_stray(store):
    dataset = store(with_rows([0, 4200, 3, 0, 40, 17, 1], 4200))
    words = [f"--dataset={dataset}", f"--variant={','.join(KERNELS)}"]
    assert complaints("program:spmv", *words) == (0, "")
