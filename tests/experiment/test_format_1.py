"""Experiments that 0.2.0 wrote. Beside each lies its table, as that release printed it."""

import json
import re
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from ckrepo import home
from ckrepo_modules.device.description import host_facts
from programs import edit

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
NAMES = sorted(path.name for path in (STORED / "experiment").iterdir())


def receive(name, /, **changes):
    """Copy an experiment in, with other values for some keys."""
    directory = shutil.copytree(STORED / "experiment" / name, home.data_dir() / "local" / "experiment" / name)
    for segment in list(directory.glob("points/*")) if changes else ():
        text = segment.read_text()
        for key, value in changes.items():
            text = re.sub(rf'"{key}":("[^"]*"|\d+)', f'"{key}":{json.dumps(value)}', text)
        segment.unlink()
        segment.with_stem(sha256(text.encode()).hexdigest()[:16]).write_text(text)
    return directory


def receive_as_measured_here(name):
    host = host_facts()
    processor = json.loads((STORED / f"{name}.json").read_text())[0]["device"]
    directory = receive(name, compute_units=host["cores"], machine=host["machine"])
    for segment in list(directory.glob("points/*")):
        text = segment.read_text().replace(json.dumps(processor), json.dumps(host["cpu"]))
        segment.unlink()
        segment.with_stem(sha256(text.encode()).hexdigest()[:16]).write_text(text)


@pytest.fixture
def program():
    return Path(shutil.copytree(STORED / "programs" / "scored", "scored"))


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_and_stays_as_it_is(ck, name):
    directory = receive(name)
    before = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    printed = json.loads((STORED / f"{name}.json").read_text())
    rows = ck("table", f"experiment:{name}")["rows"]
    assert [{key: row[key] for key in printed[0]} for row in rows] == printed
    ck("best", f"experiment:{name}")
    ck("check", f"experiment:{name}")
    assert {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(("name", "value"), [("searched", 3), ("swept", 3), ("by-score", 4), ("unmet", 1)])
def test_what_it_tuned_drives_run_while_the_source_is_unchanged(ck, program, name, value):
    receive_as_measured_here(name)
    assert ck("run", path=program, n=150, repetitions=1)["points"][0]["params"] == {"n": 150, "V": value}
    assert ck("best", f"experiment:{name}")["rows"][0]["V"] == (3 if name == "unmet" else value)
    edit(program / "program.yaml", "* 10", "* 11")
    assert not ck("choose", path=program)["tuned"]


def test_each_variant_keeps_its_own_best_and_quick_trials_are_known(ck, program):
    receive_as_measured_here("searched")
    assert ck("choose", path=program, variant="second")["configuration"] == {"W": 2}
    assert [row["quick"] for row in ck("table", "experiment:searched")["rows"]][5:7] == [True, False]


def test_it_merges_with_format_2_as_one_revision(ck, program):
    receive_as_measured_here("swept")
    ck("run", path=program, n=500, V="1,2", repetitions=1, record="swept")
    for _ in range(2):
        assert [(row["n"], row["V"]) for row in ck("best", "experiment:swept")["rows"]] == [(100, 3), (500, 2)]
        assert [ck("choose", path=program, n=n)["params"]["V"] for n in (100, 500)] == [3, 2]
        assert ck("compact", "experiment:swept")["segments_after"] == 1
    assert ck("load", "experiment:swept")["dict"]["tags"] == ["old"]


def test_what_ran_on_the_host_beside_a_gpu_is_the_hosts(ck):
    receive("swept", type="gpu", name="H100")
    (row,) = ck("best", "experiment:swept")["rows"]
    record = ck("load_point", "experiment:swept", point=row["point"])["record"]
    assert (row["device"], row["device_type"]) == (record["provenance"]["host"]["cpu"], "cpu")
    assert record["provenance"]["beside"]["name"] == "H100"


def test_records_of_later_kinds_are_kept(ck):
    directory = receive("swept")
    later = '{"ck_lite_format":2,"programs":[],"source_hashes":[],"holds":[]}\n{"record":"note","point":"x"}\n'
    (directory / "points" / f"{sha256(later.encode()).hexdigest()[:16]}.jsonl").write_text(later)
    ck("compact", "experiment:swept")
    assert len(ck("table", "experiment:swept")["rows"]) == 4
    assert ['"record":"note"' in path.read_text() for path in directory.glob("points/*")] == [True]
