import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from programs import compiled, copy_program, edit, statuses, times, wait_until, write_program

distributed = pytest.importorskip("distributed", reason="the extra [cluster] is not installed")


class Cluster:
    """A real scheduler and workers on loopback, each a process with a home of its own."""

    def __init__(self, *scheduler_words):
        self.processes = []
        self.homes = []
        file = Path("scheduler.json").absolute()
        self._start("scheduler", "--port=0", "--no-dashboard", f"--scheduler-file={file}", *scheduler_words)
        self.address = wait_until(
            lambda: file.exists() and file.read_text().endswith("}") and json.loads(file.read_text())
        )["address"]

    def _start(self, *words, env=None):
        command = [sys.executable, "-m", "dask", *words, "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        self.processes.append(subprocess.Popen(command, env=os.environ | (env or {}), start_new_session=True))

    def add_workers(self, *environments):
        for env in environments:
            self.homes.append(Path(f"worker-{len(self.homes)}").absolute())
            self._start(
                "worker",
                self.address,
                "--nthreads=1",
                "--no-dashboard",
                env=env | {"CK_LITE_HOME": str(self.homes[-1])},
            )
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(len(self.homes), timeout=180)

    def stop(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def start_cluster():
    clusters = []

    def start(*words):
        clusters.append(Cluster(*words))
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.stop()


def test_programs_and_datasets_travel_once_and_a_crash_costs_one_point(ck, start_cluster):
    cluster = start_cluster()
    directory = copy_program("double")
    assert "no workers" in ck("run", path=directory, cluster=cluster.address, expect=1)["error"]
    cluster.add_workers({}, {})
    assert (
        "no device 'nonesuch'"
        in ck("run", path=directory, cluster=cluster.address, device="nonesuch", expect=1)["error"]
    )

    np.save("x.npy", np.arange(4096, dtype=np.float32))
    ck("import", "dataset:mine", file="x.npy")
    edit(directory / "program.yaml", "fill: random", "dataset: data")
    edit(directory / "program.yaml", "arrays:", "dataset: mine\narrays:")
    keys = {
        "path": directory,
        "cluster": cluster.address,
        "V": "all",
        "WG": "all",
        "record": "e",
        "repetitions": 2,
        "stats": 99,
    }
    first = ck("run", **keys)
    assert statuses(first) == ["ok"] * 6
    assert all(len(list(home.glob("cache/received/*/*.npy"))) == 1 for home in cluster.homes)
    assert all(point["reused"] for point in ck("run", **keys)["points"])
    again = ck("run", **keys, again=True)
    assert ["send files" in {row["name"] for row in result["stats"]["rows"]} for result in (first, again)] == [
        True,
        False,
    ]
    if shutil.which("cc"):
        assert times(ck("run", path=compiled(), cluster=cluster.address, flags="-Os", repetitions=1)) == [7]

    faulty = ck("run", path=copy_program("faulty"), cluster="scheduler.json", FAULT="CRASH,NONE", expect=4)
    assert statuses(faulty) == ["crashed", "ok"]
    tuned = ck("autotune", path=directory, cluster=cluster.address, evaluations=6, record="tuned")
    assert tuned["best"]["status"] == "ok"


def test_the_points_of_a_killed_worker_are_redone_once(ck, start_cluster):
    cluster = start_cluster()
    cluster.add_workers({"WHO": "doomed"}, {"WHO": "survivor"})
    stuck = Path("stuck").absolute()
    script = f'test -z "$OMP_NUM_THREADS" || exit 1; if [ $WHO = doomed ]; then touch "{stuck}"; sleep 600; fi'
    variant = {"runner": "command", "command": ["sh", "script.sh"]}
    directory = write_program("job", {"params": {"n": 1}, "variants": {"only": variant}}, script_sh=script)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(
            ck, "run", path=directory, cluster=cluster.address, n="1..12", record="e", repetitions=2
        )
        wait_until(lambda: stuck.exists() or running.done())
        os.killpg(cluster.processes[1].pid, signal.SIGKILL)
        assert statuses(running.result()) == ["ok"] * 12
    assert sorted(row["n"] for row in ck("table", "experiment:e")["rows"]) == list(range(1, 13))


def test_different_devices_each_measure_every_point(ck, start_cluster):
    usable = [device for device in ck("list", "device")["lst"] if device["usable"]]
    if len(usable) < 2 or not Path("/etc/OpenCL/vendors/pocl.icd").exists():
        pytest.skip("this needs Debian's PoCL and one more OpenCL driver")
    cluster = start_cluster()
    cluster.add_workers({}, {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd"})
    points = ck("run", path=copy_program("double"), cluster=cluster.address, n="64,128", repetitions=1)["points"]
    assert (
        len({(point["provenance"]["device"]["platform"], point["params"]["n"]) for point in points}) == len(points) == 4
    )


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_from_dasks_configuration(cli, monkeypatch, start_cluster):
    import dask

    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), check=True, capture_output=True)
    certificate, key = str(Path("cert.pem").absolute()), str(Path("key.pem").absolute())
    tls = {"ca-file": certificate} | {
        role: {"cert": certificate, "key": key} for role in ("scheduler", "worker", "client")
    }
    Path("dask.json").write_text(json.dumps({"distributed": {"comm": {"require-encryption": True, "tls": tls}}}))
    monkeypatch.setenv("DASK_CONFIG", str(Path("dask.json").absolute()))
    with dask.config.set(dask.config.merge(dask.config.config, {"distributed": {"comm": {"tls": tls}}})):
        cluster = start_cluster("--protocol=tls")
        cluster.add_workers({})
    assert cluster.address.startswith("tls://")
    cli("add", "program:mine", "--template=command")
    cli("run", "program:mine", f"--cluster={cluster.address}", "--repetitions=1")
    monkeypatch.delenv("DASK_CONFIG")
    assert "cannot reach" in cli("run", "program:mine", f"--cluster={cluster.address}", expect=1).stderr


OLD_SCHEDULER = """
import distributed
from distributed import Scheduler, versions
versions.version = lambda package: "2021.1.0"
distributed.__version__ = "2021.1.0"
def start(self, *arguments, usual=Scheduler.__init__, **keys):
    usual(self, *arguments, **keys)
    self.handlers["identity"] = lambda long_gone: None  # no client of any version can call it
Scheduler.__init__ = start
from distributed.cli.dask_scheduler import main
main()
"""


def test_a_version_gap_is_named(ck):
    words = ["--port=0", "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with subprocess.Popen([sys.executable, "-c", OLD_SCHEDULER, *words, "--scheduler-file=old.json"]) as scheduler:
        try:
            wait_until(lambda: Path("old.json").exists() and Path("old.json").read_text().endswith("}"))
            error = ck("run", "program:transpose", cluster="old.json", expect=1)["error"]
        finally:
            scheduler.kill()
    assert f"has version 2021.1.0 of distributed, and this machine {distributed.__version__}" in error
