"""nvbench's JSON, with and without its files of samples."""

import json
import struct
from pathlib import Path

import pytest

FILE = Path(__file__).parents[1] / "fixtures" / "results" / "nvbench.json"


def test_states_become_points_and_a_rate_follows_from_the_time(import_points):
    median, mean, skipped, failed = import_points(FILE)
    assert (median["variant"], median["params"]) == ("copy", {"T": "F32", "Elements": 1048576, "Fill": 0.5})
    assert median["provenance"]["device"] == {"name": "Test GPU", "type": "gpu", "compute_units": 80}
    expected = {"time_ms": 2, "mean_time_ms": 2.5, "stddev_time_ms": 0.25, "batch_time_ms": 1.5, "gbps": 5}
    assert median["metrics"] == pytest.approx(expected)
    assert (mean["metrics"]["time_ms"], mean["samples"], mean["params"]) == (4, {}, {})
    assert (skipped["status"], failed["status"]) == ("skipped", "launch_failed")


def test_samples_are_read_only_from_the_folder_beside_the_file(ck, import_points):
    content = json.loads(FILE.read_text())
    data = [{"name": "filename", "type": "string", "value": "/elsewhere/r.json-bin/0.bin"}]
    data.append({"name": "size", "type": "int64", "value": "3"})
    content["benchmarks"][0]["states"][0]["summaries"].append({"tag": "nv/json/bin:nv/cold/sample_times", "data": data})
    Path("r.json").write_text(json.dumps(content))
    assert "-bin folder" in ck("import", "experiment:bare", file="r.json")["warnings"][0]
    Path("r.json-bin").mkdir()
    Path("r.json-bin/0.bin").write_bytes(struct.pack("<3f", 0.001, 0.0055, 0.001))
    first = import_points(Path("r.json"))[0]
    assert first["samples"]["time_ms"] == [1, 5.5, 1]
    assert (first["metrics"]["time_ms"], first["metrics"]["gbps"]) == pytest.approx((1, 10))
    ck("import", "experiment:twice", file="r.json")
    again = import_points(Path("r.json"), into="twice", program="p")
    assert [(one["program"], one["samples"]) for one in again if one["samples"]] == [("p", first["samples"])]
    assert len(again) == 4


def test_a_damaged_number_is_named(ck):
    Path("r.json").write_text(FILE.read_text().replace('"1048576"', '"many"'))
    assert "'many', which is not a valid int64" in ck("import", "experiment:e", file="r.json", expect=1)["error"]
