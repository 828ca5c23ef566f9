import json
import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo import CkError
from ckrepo_modules.dataset.source import datasets_tagged, load_dataset, open_dataset

GENERATORS = ["banded", "power-law", "random", "stencil"]


def contents(name, seed=0, **params):
    return load_dataset(open_dataset(name), params, seed)


def generated(name, **params):
    data = contents(name, **params)
    matrix = scipy.sparse.csr_array((data["values"], data["indices"], data["indptr"]), (data["rows"], data["cols"]))
    matrix.check_format(full_check=True)
    assert matrix.has_canonical_format
    assert (data["nnz"], data["max_row"]) == (matrix.nnz, np.diff(matrix.indptr).max())
    return matrix


@pytest.fixture
def image(ck):
    np.save("image.npy", np.arange(6, dtype=np.float32).reshape(2, 3))
    return Path(ck("import", "dataset:image", file="image.npy", tags="pictures,small")["path"])


def test_an_array_is_stored_by_rows_in_native_byte_order(ck):
    np.save("a.npy", np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    result = ck("import", "dataset:a", file="a.npy", array="pixels")
    pixels = contents("a")["pixels"]
    assert (result["rows"], result["cols"], pixels.tolist()) == (2, 3, [[0, 1, 2], [3, 4, 5]])
    assert pixels.flags.c_contiguous and pixels.dtype.isnative


def test_an_npz_gives_its_arrays_and_its_scalars_as_facts(ck):
    np.savez_compressed("a.npz", a=[1, 2], A=[3.5], steps=7)
    ck("import", "dataset:a", file="a.npz")
    data = contents("a")
    assert (data["a"].tolist(), data["A"].tolist(), data["steps"], type(data["steps"])) == ([1, 2], [3.5], 7, int)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr"])
def test_a_matrix_that_scipy_saved_becomes_csr(ck, form):
    values = [[1.0, 2, 0], [0, 3, 4]]
    scipy.sparse.save_npz("m.npz", scipy.sparse.csr_array(values).asformat(form))
    ck("import", "dataset:m", file="m.npz")
    assert generated("m").toarray().tolist() == values


def test_raw_binary_takes_its_type_and_shape_from_the_flags(cli):
    np.arange(6, dtype=">i2").tofile("a.bin")
    assert "2 x 3  int16" in cli("import", "dataset:a", "--file=a.bin", "--dtype=>i2", "--shape=2,3").stdout
    assert contents("a")["data"].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"file": "a.bin"}, "give --dtype"),
        ({"file": "a.bin", "dtype": "float64"}, "12 bytes"),
        ({"file": "a.bin", "dtype": "float"}, "as in float32"),
        ({"file": "a.bin", "dtype": "object"}, "not a numeric type"),
        ({"file": "a.bin", "dtype": "float32", "shape": "2,2"}, "holds 3 float32 values"),
        ({"file": "objects.npy"}, "Python objects"),
        ({"file": "objects.npz"}, "Python objects"),
        ({"file": "words.npy"}, "hold numbers"),
        ({"file": "words.npy", "dtype": "uint8"}, "leave out --dtype"),
        ({"file": "short.npy"}, "again"),
        ({"file": "two.npy"}, "more data follows"),
        ({"file": "stray.npz"}, "indices"),
        ({"file": "absent.npy"}, "does not exist"),
    ],
)
def test_a_bad_binary_file_is_refused_with_its_cause(ck, keys, cause):
    np.zeros(3, np.float32).tofile("a.bin")
    np.save("objects.npy", np.array([{}], object))
    np.savez("objects.npz", a=np.array([{}], object))
    np.save("words.npy", ["a"])
    np.save("short.npy", np.zeros(9))
    Path("two.npy").write_bytes(Path("short.npy").read_bytes() * 2)
    os.truncate("short.npy", 150)
    np.savez("stray.npz", format=b"csr", shape=(1, 1), data=[1.0], indices=[5], indptr=[0, 1])
    assert cause in ck("import", "dataset:a", expect=1, **keys)["error"]
    ck("find", "dataset:a", expect=16)


def test_an_import_never_replaces_a_dataset(ck, image):
    np.save("other.npy", [9])
    ck("import", "dataset:image", file="other.npy", expect=16)
    assert contents("image")["size"] == 6


def test_the_checksum_follows_the_data_and_not_the_name_or_tags(ck, image):
    np.save("other.npy", np.ones((2, 3), np.float32))
    same, other = (ck("import", f"dataset:{file[0]}", file=file)["checksum"] for file in ("image.npy", "other.npy"))
    ck("update", "dataset:image", tags="new")
    assert open_dataset("image").checksum == same != other


def test_the_checksum_of_format_1_never_changes(image):
    assert open_dataset("image").checksum.startswith("f1fcc5191412caca")


def test_changed_data_or_facts_are_refused(ck, image):
    ck("cp", "dataset:image", new_data_uoa="copy")
    ck("update", "dataset:copy", dict={"facts": {"rows": 3}})
    np.save(next(image.glob("*.npy")), np.ones((2, 3), np.float32))
    for name in ("image", "copy"):
        with pytest.raises(CkError, match="no longer matches its checksum"):
            open_dataset(name)


def test_an_edited_generator_gives_a_new_checksum_and_new_data(ck):
    source = Path(ck("cp", "dataset:banded", new_data_uoa="mine")["path"]) / "generate.py"
    before = open_dataset("mine").checksum
    source.write_text(source.read_text().replace("uniform(-1, 1", "uniform(5, 6"))
    assert open_dataset("mine").checksum != before
    assert contents("mine", rows=9)["values"].min() >= 5


@pytest.mark.parametrize(
    ("meta", "cause"),
    [
        ({}, "no arrays, files or generator"),
        ({"arrays": {"a": "../image/0-data.npy"}}, "inside the entry"),
        ({"arrays": {"a": "gone.npy"}}, "lacks its file"),
        ({"arrays": ["a"]}, "must be a dict"),
        ({"generator": "make"}, "file.py:function"),
        ({"format": 2, "generator": "a.py:b"}, "upgrade"),
    ],
)
def test_bad_metadata_is_named(ck, meta, cause):
    ck("add", "dataset:d", dict=meta)
    with pytest.raises(CkError, match=cause):
        open_dataset("d")


def test_a_generator_whose_name_two_repositories_hold_is_not_run(ck):
    ck("cp", "dataset:banded", new_repo_uoa="local")
    with pytest.raises(CkError, match="ambiguous"):
        open_dataset("banded")
    assert open_dataset("local:dataset:banded").name == "banded"


@pytest.mark.parametrize("name", ["image", "stencil"])
def test_the_listed_files_are_all_that_another_machine_needs(image, name):
    dataset, elsewhere = pickle.loads(pickle.dumps(open_dataset(name))), Path("elsewhere").absolute()
    for file in dataset.files:
        (elsewhere / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(dataset.path / file, elsewhere / file)
    assert load_dataset(replace(dataset, path=elsewhere), {"rows": 2}, 0)["rows"] == 2


def test_tags_choose_datasets(image):
    assert [dataset.name for dataset in datasets_tagged(["generated", "matrix"])] == GENERATORS
    assert [dataset.name for dataset in datasets_tagged(["pictures"])] == ["image"]
    with pytest.raises(CkError, match="did you mean 'pictures'"):
        datasets_tagged(["picture"])


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generator_follows_its_seed(name):
    first, again, other = (contents(name, seed, rows=500) for seed in (1, 1, 2))
    assert np.array_equal(first["values"], again["values"]) and np.array_equal(first["indices"], again["indices"])
    assert not np.array_equal(first["values"], other["values"])
    json.dumps({key: value for key, value in first.items() if not isinstance(value, np.ndarray)})


@settings(max_examples=40)
@given(st.sampled_from(GENERATORS), st.integers(1, 300), st.sampled_from([3, 5, 7, 9, 19, 27]), st.floats(0, 1))
def test_generators_make_sound_matrices_of_any_size(name, rows, points, density):
    assert generated(name, rows=rows, points=points, density=density).shape == (rows, rows)


def test_generated_matrices_have_the_structure_that_they_are_named_for():
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(5, 5))
    grid = scipy.sparse.kronsum(line, line)
    assert np.array_equal(generated("stencil", rows=25, points=5).toarray() != 0, grid.toarray() != 0)
    assert generated("stencil", rows=125, points=27).nnz == line.nnz**3
    assert np.array_equal(generated("banded", rows=5, half_width=1).toarray() != 0, line.toarray() != 0)
    counts = [generated("random", rows=1000, density=density).nnz for density in (0, 0.1, 1)]
    assert counts == [0, pytest.approx(100_000, rel=0.02), 1_000_000]
    lengths = np.diff(generated("power-law", rows=20_000).indptr)
    assert lengths.max() > 200 * np.median(lengths)


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("stencil", {"points": 6}, "choose from 3, 5, 7"),
        ("banded", {"rows": 0}, "out of range"),
        ("random", {"density": 2}, "from 0 to 1"),
        ("random", {"rows": 10**7}, "limit"),
        ("power-law", {"exponent": 2}, "more than 2"),
    ],
)
def test_a_generator_refuses_bad_parameters(name, params, cause):
    with pytest.raises(CkError, match=cause):
        contents(name, **params)
