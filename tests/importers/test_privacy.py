"""Host names, user names and secrets in a file reach no record."""

import json
import os
from pathlib import Path

import pytest

RESULTS = Path(__file__).parents[1] / "fixtures" / "results"
PRIVATE = ("secret-host", "alice", "hunter2", "10.1.2.3", "from-the-environment")


def fixture(name, old, new):
    text = (RESULTS / name).read_text()
    assert old in text
    return text.replace(old, new)


def commands(*lines, **parameters):
    return json.dumps({"results": [{"command": line, "mean": 1, "parameters": parameters} for line in lines]})


FILES = {
    "message": fixture("google.json", "cannot open", "alice on secret-host cannot open"),
    "extra info": fixture("pytest.json", '"group": "sums"', '"extra_info": {"env": {"A": "hunter2"}, "by": "alice"}'),
    "branch": fixture("pytest.json", '"main"', '"alice/faster"'),
    "group": fixture("pytest.json", '"sums"', '"on secret-host"'),
    "other path": fixture("rocsparse.json", "/home/alice/m/ring", "/scratch/alice/ring"),
    "variables": commands("API_TOKEN=hunter2 USER=alice HOST=10.1.2.3 ./job", "job --password='hunter2'"),
    "url": commands("curl https://alice:hunter2@example.org", "curl -H 'Authorization: Bearer hunter2' example.org"),
    "environment": commands("job --key from-the-environment"),
    "parameter": commands("ssh secret-host job", host="secret-host"),
    "device column": "Host Name,n,time_ms\nsecret-host,1,1\n10.1.2.3,1,2",
    "other columns": "gpu,host,user,status,message,time_ms\nA100,secret-host,alice,failed,alice on secret-host,",
    "federated": (RESULTS / "systemds_federated.log").read_text(),
    "banner": (RESULTS / "google.csv").read_text(),
}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_nothing_private_is_stored(import_points, monkeypatch, text):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")
    stored = json.dumps(import_points(text))
    assert [word for word in PRIVATE if word in stored] == []


def test_this_machines_names_are_known_without_the_file_naming_them(import_points, monkeypatch):
    monkeypatch.setenv("USER", "alice")
    monkeypatch.setattr(os, "uname", lambda real=os.uname(): os.uname_result((real[0], "secret-host", *real[2:])))  # noqa: B008
    (point,) = import_points(commands("scp alice@secret-host:/data/alice/in ."))
    assert point["variant"].count("anon-") == 3


def test_hosts_stay_apart_and_keep_their_names_on_request(import_points):
    text = "host,time_ms\nnode1,1\nnode2,2"
    hidden, named = (
        [point["provenance"]["device"]["name"] for point in import_points(text, newest=True, **flags)]
        for flags in ({}, {"rename": "host=device"})
    )
    assert len(set(hidden) - set(named)) == 2 and named == ["node1", "node2"]


def test_what_only_resembles_something_private_stays(import_points):
    lines = ["OMP_NUM_THREADS=4 bench --max-token=128", "sort -k2 user=a", "/home/bench/bench"]
    assert [point["variant"] for point in import_points(commands(*lines))] == [*lines[:2], "~/bench"]
    assert import_points("node,user,time_ms\n1,0.25,1")[0]["params"] == {"node": 1, "user": 0.25}
    assert [point["variant"] for point in import_points(commands("/home/a/x", "/home/b/x"))] == ["~/x", "~/x #2"]
