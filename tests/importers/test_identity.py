"""Which rows an import adds: those of another file all, and those of the same file once."""

import shutil
from pathlib import Path

import pytest

RESULTS = Path(__file__).parents[1] / "fixtures" / "results"
UNCHANGED = ["sweep.csv", "google.json", "hyperfine.json", "pytest.json", "kernel_tuner.json", "t4.json"]
UNCHANGED += ["rocsparse.json", "systemml.log", "trials.csv"]
MISREAD = ["days.csv", "units.csv", "hyperfine_versions.json", "t4_ktt.json"]  # units.csv with --unit=ms


@pytest.fixture
def bring(ck):
    def call(file, *rows, header="variant,time_ms", **flags):
        Path(file).write_text("\n".join([header, *rows]))
        result = ck("import", "experiment:x", file=file, **flags)
        return result["added"], result["replaced"]

    return call


@pytest.fixture
def ids(ck):
    return lambda: sorted(row["point"] for row in ck("table", "experiment:x")["rows"])


@pytest.fixture
def best(ck):
    return lambda: [(row["time_ms"], row["samples"]) for row in ck("best", "experiment:x")["rows"]]


@pytest.fixture
def stored_by_0_2_0(ck):
    """Release 0.2.0 imported UNCHANGED and MISREAD into this experiment."""
    shutil.copytree(RESULTS / "imported-by-0.2.0", Path(ck("add", "experiment:x")["path"], "points"))


@pytest.mark.parametrize("second", ["first.csv", "second.csv"])
@pytest.mark.parametrize(("times", "median"), [([4, 4, 7], 4), ([4, 4], 4), ([7, 4, 7, 4, 7], 7)])
def test_a_file_that_shares_rows_with_another_keeps_them_all(bring, best, ids, second, times, median):
    bring("first.csv", "a,4", "a,4", "a,4")
    rows = [f"a,{time}" for time in times]
    assert bring(second, *rows) == (len(times), 0)
    assert best() == [(median, len(times))] and len(ids()) == 3 + len(times)
    assert bring(second, *rows) == bring("first.csv", "a,4", "a,4", "a,4") == (0, 0)


def test_each_of_two_files_grows_by_its_own_rows(bring, best):
    bring("first.csv", "a,4", "a,4", "a,5")
    bring("second.csv", "a,4")
    assert bring("moved.csv", "a,6", "a,5", "a,4", "a,4") == (1, 0) and best() == [(4.5, 4)]
    assert bring("second.csv", "a,4", "a,8") == (1, 0) and best() == [(6, 2)]


def test_equal_times_of_another_case_or_date_are_other_rows(bring, ids):
    for row in ("a,2026-11-03,4", "a,2026-11-04,4", "b,2026-11-04,4"):
        assert bring("f.csv", row, header="variant,date,time_ms") == (1, 0)
    assert len(ids()) == 3


def test_any_one_of_equal_rows_comes_back_after_it_was_deleted(ck, bring, ids):
    bring("f.csv", "a,4", "a,4", "a,4")
    for point in (before := ids()):
        ck("delete_points", "experiment:x", points=[point])
        assert bring("f.csv", "a,4", "a,4", "a,4") == (1, 0) and ids() == before


def test_two_exports_of_one_run_share_their_rows(ck, ids):
    ck("import", "experiment:a", file=RESULTS / "sweep.csv")
    for where in ("n <= 1024", "n >= 1024"):
        ck("export", "experiment:a", where=where, file="part.csv")
        ck("import", "experiment:x", file="part.csv")
    assert len(ids()) == 6


def test_what_0_2_0_imported_is_not_added_again_under_any_name(ck, stored_by_0_2_0, ids):
    before = ids()
    assert len(before) == 47
    for name in UNCHANGED:
        result = ck("import", "experiment:x", file=shutil.copy(RESULTS / name, "renamed"))
        assert (result["added"], result["replaced"]) == (0, 0), name
    assert ids() == before


@pytest.mark.parametrize("flags", [{}, {"program": "p"}])
def test_what_0_2_0_read_otherwise_is_replaced(ck, stored_by_0_2_0, ids, flags):
    for name in [*UNCHANGED, *MISREAD]:
        result = ck("import", "experiment:x", file=RESULTS / name, unit="ms" if name == "units.csv" else None, **flags)
        assert (result["added"], len(ids())) == (0, 47), name
    rows = ck("table", "experiment:x")["rows"]
    assert {row["program"] for row in rows} == {flags.get("program")}
    assert {row["python"] for row in rows} == {None, "3.9", "3.10"} and {row["WG"] for row in rows} == {None, 16, 128}
    assert [row["time_ms"] for row in rows if row["variant"] == "lookup"] == [0.00075]


def test_a_file_that_0_2_0_imported_grows_by_its_new_rows(stored_by_0_2_0, bring, import_points):
    header, *rows = (RESULTS / "trials.csv").read_text().splitlines()
    assert bring("trials.csv", *rows, "2026-11-10,blocked,64,3,6", header=header) == (1, 0)
    points = import_points(Path("trials.csv"), into="x", newest=True)
    assert [point["samples"]["time_ms"] for point in points if point["variant"] == "blocked"] == [[3, 5, 6]]


@pytest.mark.parametrize("label", [{"device": "other"}, {"constants": "alpha=2"}])
def test_another_label_replaces_only_an_import_of_the_very_same_rows(ck, bring, ids, label):
    bring("first.csv", "a,4", "b,5", device="one")
    before = ids()
    assert bring("second.csv", "a,4", "b,5", "c,6", **{"device": "one"} | label) == (3, 0)
    assert set(before) < set(ids())
    ck("delete_points", "experiment:x", points=before[:1])
    assert bring("first.csv", "a,4", "b,5", device="corrected") == (1, 1) and len(ids()) == 5
