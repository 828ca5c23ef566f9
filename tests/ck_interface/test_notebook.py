"""The example notebook, on an experiment that CK wrote and on a fresh one."""

import json
from pathlib import Path
from statistics import mean

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).resolve().parents[2] / "docs" / "examples" / "sgemm-explore-f.ipynb"
KERNELS = ["SGEMM_NT_1x1.cl", "SGEMM_NT_4x1.cl", "SGEMM_NT_4x1_barrier.cl"]

# Mean and standard deviation of Gflops/s for each kernel, in dividiti's gemmbench-adapt16 data (BSD-3-Clause).
PUBLISHED = {
    64: [(2.95875, 0.0051), (10.25725, 0.1139), (5.76225, 0.0478)],
    96: [(2.68375, 0.0222), (10.56125, 0.1296), (7.80550, 0.0848)],
    128: [(3.01250, 0.1024), (12.15500, 0.0481), (11.38950, 0.3358)],
    192: [(2.95725, 0.0085), (10.77475, 1.2457), (8.33450, 0.1992)],
    256: [(2.79775, 0.0327), (3.85725, 0.3298), (9.40450, 0.3133)],
    384: [(2.81700, 0.0259), (10.36850, 0.0323), (10.01300, 0.0415)],
    512: [(2.45475, 0.0638), (1.84150, 0.0221), (9.24275, 0.0935)],
    640: [(2.75600, 0.0216), (4.77300, 3.7434), (9.84750, 0.0451)],
    768: [(2.76325, 0.0138), (2.16900, 0.4335), (9.84425, 0.0366)],
    896: [(2.71400, 0.0370), (7.89475, 3.9930), (9.80675, 0.0246)],
    1024: [(2.61850, 0.0312), (1.55425, 0.0225), (9.80725, 0.0420)],
}


def run_notebook():
    """The rows of its summary. It must have drawn a picture, with a bar for each."""
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    last = "assert len(axes.patches) == len(summary); print(summary.reset_index().to_json(orient='records'))"
    notebook.cells.append(nbformat.v4.new_code_cell(last))
    NotebookClient(notebook, timeout=300, startup_timeout=300).execute()
    assert any("image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))
    return json.loads("".join(output.text for output in notebook.cells[-1].outputs))


def test_it_gives_the_published_table_on_cks_data(ck, samples, monkeypatch):
    ck("add", "repo:published", path=samples / "ck" / "repo")
    monkeypatch.setenv("EXPERIMENT", "SGEMM_NT-explore-f-n")
    rows = run_notebook()
    assert len(rows) == 33
    for row in rows:
        expected = PUBLISHED[row["order"]][KERNELS.index(row["kernel"])]
        assert (row["mean"], row["std"]) == pytest.approx(expected, abs=6e-5)
    mismatched = {(row["order"], KERNELS.index(row["kernel"])) for row in rows if not row["matched"]}
    assert mismatched == {(64, 0), (64, 1), (64, 2), (96, 2), (192, 2)}


def test_it_works_on_a_fresh_run_that_was_repeated(ck):
    ck("run", "program:sgemm", plan="explore-f", record="SGEMM_NT-explore-f", n=64)
    points = ck("run", "program:sgemm", plan="explore-f", record="SGEMM_NT-explore-f", n="64,128", again=True)["points"]
    measured = {
        (f"{point['variant']}.cl", *(point["params"][name] for name in ("lws_j", "lws_i", "n"))): point
        for point in points
    }
    rows = run_notebook()
    assert len(rows) == len(measured) == 18
    for row in rows:
        point = measured[row["kernel"], row["lws_j"], row["lws_i"], row["order"]]
        assert row["mean"] == pytest.approx(mean(point["samples"]["gflops"]))
        assert row["repetitions"] == 4 and row["matched"]
