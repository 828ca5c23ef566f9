import bz2
import gzip
import io
import lzma
import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo import CkError
from ckrepo_modules.dataset import market
from ckrepo_modules.dataset.source import load_dataset, open_dataset

GENERAL = "%%MatrixMarket matrix coordinate real general\n% a comment\n2 3 3\n1 1 1.5\n2 3 -2e-3\n1 2 40\n"
GENERAL_VALUES = [[1.5, 40, 0], [0, 0, -0.002]]


def text(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", *lines, ""])


def stored(name):
    data = load_dataset(open_dataset(name), {}, 0)
    arrays = (data["values"], data["indices"], data["indptr"])
    return scipy.sparse.csr_array(arrays, shape=(data["rows"], data["cols"]))


def tar_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content.encode()))
    return packed.getvalue()


@pytest.fixture
def import_(ck):
    def call(content, file="m.mtx", **keys):
        Path(file).write_bytes(content.encode() if isinstance(content, str) else content)
        return ck("import", "dataset:m", file=file, **keys)

    return call


@pytest.mark.parametrize(
    ("content", "nnz", "values"),
    [
        (GENERAL, 3, GENERAL_VALUES),
        (text("coordinate pattern symmetric", "2 2 2", "1 1", "2 1"), 3, [[1, 1], [1, 0]]),
        (text("coordinate real symmetric", "2 2 1", "1 2 7"), 2, [[0, 7], [7, 0]]),
        (text("coordinate integer skew-symmetric", "2 2 1", "2 1 -12"), 2, [[0, 12], [-12, 0]]),
        (text("coordinate complex hermitian", "2 2 2", "1 1 3 0", "2 1 1 -2"), 3, [[3, 1 + 2j], [1 - 2j, 0]]),
        (text("coordinate complex symmetric", "2 2 1", "2 1 1 -2"), 2, [[0, 1 - 2j], [1 - 2j, 0]]),
        (text("coordinate real general", "1 2 3", "1 1 1", "1 2 0", "1 1 2"), 2, [[3, 0]]),
        (text("coordinate real general", "1 2 0"), 0, [[0, 0]]),
        (text("coordinate integer general", "1 1 1", f"1 1 {2**62 + 1}"), 1, [[2**62 + 1]]),
        (text("array real general", "2 3", *"123406"), 6, [[1, 3, 0], [2, 4, 6]]),
        (text("array real general", "2 3", "1 2", "3 4", "5 6"), 6, [[1, 3, 5], [2, 4, 6]]),
        (text("array integer symmetric", "3 3", *"123456"), 9, [[1, 2, 3], [2, 4, 5], [3, 5, 6]]),
        (text("array real skew-symmetric", "3 3", *"123"), 6, [[0, -1, -2], [1, 0, -3], [2, 3, 0]]),
        (text("array complex hermitian", "2 2", "1 0", "2 3", "4 0"), 4, [[1, 2 - 3j], [2 + 3j, 4]]),
    ],
)
def test_each_form_gives_its_matrix(import_, content, nnz, values):
    result = import_(content)
    assert (result["rows"], result["cols"], result["nnz"]) == (*np.shape(values), nnz)
    assert stored("m").toarray().tolist() == values


@pytest.mark.parametrize(
    ("token", "value"),
    [
        (".78544", 0.78544),
        ("42.", 42),
        ("1.25664e7", 1.25664e7),
        ("-inf", -np.inf),
        ("1.5D+02", 150),
        ("1.5d-2", 0.015),
        ("+1.5", 1.5),
        ("1.5-100", 1.5e-100),
        ("-1.5+100", -1.5e100),
    ],
)
def test_numbers_are_read_as_c_and_fortran_write_them(import_, token, value):
    import_(text("coordinate real general", "1 1 1", f"+1 1 {token}"))
    assert stored("m")[0, 0] == value


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + GENERAL,
        GENERAL.replace("\n", "\r\n"),
        GENERAL.replace("\n", "\r"),
        GENERAL.replace("\n", " \n\n  "),
        GENERAL.replace(" ", "\t"),
        GENERAL.replace(" ", "   "),
        GENERAL.replace("\n1", "\n   1").replace(" 40", "    40"),
        GENERAL.upper(),
        GENERAL.rstrip(),
        "\n% exported today\n" + GENERAL + "% the end of the matrix\n",
        GENERAL.replace("a comment", "Müller").encode("latin-1"),
        *(module.compress(GENERAL.encode()) for module in (gzip, bz2, lzma)),
        tar_of({"web/web_b.mtx": text("array real general", "1 1", "1"), "web/web.mtx": GENERAL}),
        tar_of({"README": "", "._only.mtx": "", "only.mtx": GENERAL}),
    ],
    ids=lambda content: str(len(content)),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(import_, content):
    import_(content)
    assert stored("m").toarray().tolist() == GENERAL_VALUES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GENERAL.replace("1.5", "1,5"), "line 4 is '1 1 1,5'"),
        (GENERAL.replace("1.5", "1.5 2"), "line 4"),
        (GENERAL.replace("1.5", "1.5abc"), "line 4"),
        (GENERAL.replace("1 2 40", "1 2.5"), "line 6"),
        (GENERAL.replace("1 2 40", "0x1 2 40"), "line 6"),
        (GENERAL.replace("1 2 40", "0 2 40"), "indices start at 1"),
        (GENERAL.replace("1 2 40", "3 2 40"), "outside the 2 x 3 matrix"),
        (GENERAL.replace("1 2 40", f"{2**32 + 1} 2 40"), "line 6"),
        (GENERAL.replace("real", "integer"), "whole numbers"),
        (GENERAL.replace("real", "pattern"), "needs `row column`"),
        (GENERAL.replace("real", "reel"), "did you mean 'real'"),
        (GENERAL.replace("general", "symmetric"), "must be square"),
        (GENERAL.replace("2 3 3", "2 3"), "rows columns entries"),
        (GENERAL.replace("2 3 3", "2 3 4"), "3 of the 4 entries"),
        (GENERAL.replace("2 3 3", "2 3 2"), "more entries than the 2"),
        (GENERAL.replace("2 3 3", f"{10**10} 3 3"), "out of range"),
        (GENERAL.replace("2 3 3", f"2 3 {10**10}"), "limit"),
        (GENERAL.partition("\n")[2], "%%MatrixMarket"),
        (GENERAL.encode("utf-16"), "UTF-8"),
        ("", "%%MatrixMarket"),
        (text("coordinate real symmetric", "2 2 2", "1 2 7", "2 1 7"), "both (1,2) and (2,1)"),
        (text("coordinate real skew-symmetric", "2 2 1", "2 2 7"), "cannot hold 7.0 at (2,2)"),
        (text("coordinate complex hermitian", "2 2 1", "1 1 7 1"), "cannot hold"),
        (text("coordinate integer general", "1 1 2", *[f"1 1 {2**62}"] * 2), "64 bits"),
        (text("coordinate integer general", "1 1 1", f"1 1 {2**63}"), "beyond a 64-bit integer"),
        (text("array integer general", "1 1", f"{2**63}"), "64-bit integer"),
        (text("coordinate integer skew-symmetric", "2 2 1", f"2 1 {-(2**63)}"), "64 bits"),
        (text("coordinate unsigned-integer skew-symmetric", "2 2 1", "2 1 1"), "write `real`"),
        (text("array real skew-symmetric", "2 2", *"123456"), "more entries than the 1"),
        (text("array real symmetric", "2 2", *"12"), "2 of the 3 entries"),
        (GENERAL.replace("1.5", "1.5\0"), "line 4"),
        (text("array real general", "2 3", "1 2 3", "4 5 6"), "look like rows"),
        (text("array real symmetric", "2 2", *"1221"), "more entries than the 3"),
        (gzip.compress(GENERAL.encode())[:-12], "download it again"),
        (tar_of({"web/web.rb": "x"}), "Rutherford-Boeing"),
        (tar_of({"a.mtx": GENERAL, "b.mtx": GENERAL}), "give --member; choose from a.mtx, b.mtx"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "file",
)
def test_a_doubtful_file_is_refused_with_its_cause_and_leaves_no_entry(ck, import_, content, cause):
    assert cause in import_(content, expect=1)["error"]
    ck("find", "dataset:m", expect=16)


def test_a_member_of_an_archive_can_be_chosen(import_):
    archive = tar_of({"web/web.mtx": GENERAL, "web/web_b.mtx": text("array real general", "1 1", "9")})
    import_(archive, "web.tar.gz", member="web_b.mtx")
    assert stored("m").toarray().tolist() == [[9]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("fault", ["1 1 oops", "1 2 3"])
def test_a_fault_deep_in_a_large_file_is_named_by_its_line(import_, line_end, fault):
    lines = ["1 1 0.123456789"] * 200_000
    lines[170_000] = f"% a remark\n\n{fault}"
    content = text("coordinate real general", "% made up", "1 1 200000", *lines).replace("\n", line_end)
    assert f"line 170006 is '{fault}'" in import_(content, expect=1)["error"]


@pytest.mark.parametrize(
    ("file", "side", "nnz", "elements"),
    [
        ("karate.mtx", 34, 156, {(1, 2): 1}),
        ("LFAT5.mtx.gz", 14, 46, {(1, 4): -94.2528, (4, 1): -94.2528}),
        ("skew_int32.mtx", 6, 20, {(4, 1): -12, (1, 4): 12}),
        ("full_symmetric.mtx", 4, 16, {(1, 3): 28.239410400390625, (2, 2): 7.084949970245361}),
        ("west0067.tar.gz", 67, 294, {"sum": 34.3087486}),
        ("hermitian-fortran.synthetic.mtx", 3, 7, {(1, 1): 150, (2, 1): 0.25 - 1j, (1, 2): 0.25 + 1j}),
    ],
)
def test_public_samples_import_with_their_values(ck, samples, file, side, nnz, elements):
    result = ck("import", "dataset:m", file=samples / "mtx" / file)
    assert (result["rows"], result["cols"], result["nnz"]) == (side, side, nnz)
    matrix = stored("m")
    for at, value in elements.items():
        assert (matrix.sum() if at == "sum" else matrix[at[0] - 1, at[1] - 1]) == pytest.approx(value, rel=1e-9)


@given(
    st.integers(0, 2**32),
    st.sampled_from(["general", "symmetric", "skew-symmetric", "hermitian"]),
    st.sampled_from([np.int64, np.float64, np.complex128]),
    st.booleans(),
    st.integers(1, 200),
)
def test_what_scipy_writes_reads_back_however_it_is_cut_into_blocks(seed, symmetry, dtype, dense, block_bytes):
    rng = np.random.default_rng(seed)
    side = rng.integers(2, 7)
    parts = rng.normal(0, 100, (2, side, side)) * (rng.random((side, side)) < 0.6)
    square = parts[0] + 1j * parts[1] if dtype == np.complex128 else parts[0].astype(dtype)
    mirror = {"general": 0, "symmetric": square.T, "skew-symmetric": -square.T, "hermitian": square.conj().T}
    matrix, stream = square + mirror[symmetry], io.BytesIO()
    scipy.io.mmwrite(stream, matrix if dense else scipy.sparse.coo_array(matrix), symmetry=symmetry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(market, "BLOCK_BYTES", block_bytes)
        assert np.array_equal(market.read_market(io.BytesIO(stream.getvalue())).toarray(), matrix)


@settings(max_examples=500)
@given(st.text("0123456789.+-eE,_xpinfa \t", min_size=1, max_size=9))
def test_a_value_is_read_as_python_reads_it_or_refused(token):
    try:
        matrix = market.read_market(io.BytesIO(text("coordinate real general", "1 1 1", f"1 1 {token}").encode()))
    except CkError:
        return
    token = token.strip()
    fortran = token[-4:-3] in ("+", "-") and "." in token and "e" not in token.lower() and len(token) > 5
    expected = float(f"{token[:-4]}e{token[-4:]}" if fortran and token[-3:].isdigit() else token)
    assert np.array_equal(matrix.data, [expected], equal_nan=True)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.integers(0, len(GENERAL)), st.integers(0, 3), st.binary(max_size=2)), max_size=3))
def test_a_damaged_file_gives_a_sound_matrix_or_a_message(damage):
    content = GENERAL.encode()
    for at, dropped, added in damage:
        content = content[:at] + added + content[at + dropped :]
    try:
        matrix = market.read_market(io.BytesIO(content))
    except CkError as error:
        assert "\n" not in str(error)
    else:
        matrix.check_format(full_check=True)
