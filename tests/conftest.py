import os
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ckrepo
from ckrepo.changes import announce_change
from ckrepo.registry import _registry_without
from ckrepo_modules.common import python_reads
from ckrepo_modules.device.selection import find_devices
from ckrepo_modules.device.worker import WorkerProcess
from fork_server import ForkServers
from programs import COMMAND

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
SHARED_CACHES = ("builds", "devices")  # named by their content, so no test can get another's result
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many child processes compiles the package anew
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"  # or numpy's threads spin in each of them, for a third of its CPU time

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return len(os.sched_getaffinity(0))  # xdist counts physical cores, and a cloud's two cores are often one


def pytest_runtest_setup(item):
    if item.get_closest_marker("rusticl") and "rusticl" not in os.environ.get("OCL_ICD_VENDORS", ""):
        pytest.skip("needs Mesa's rusticl as the only driver; see .ci/rusticl")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    os.environ.pop("PYTEST_CURRENT_TEST", None)  # a changed environment would need a new worker process


@pytest.fixture(scope="session")
def reused_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("reused")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One directory for the whole test run, also where xdist spreads it over processes."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-cache"


@pytest.fixture(autouse=True)
def sandbox(request, tmp_path, reused_directory, shared_cache, monkeypatch):
    """Each test starts in an empty directory, with no entries and no settings, and leaves its files in `tmp_path`.

    Starting a worker process and building a kernel cost far more than a test's own work. So tests use the same
    paths one after the other, which lets them take over the idle worker, and they share built binaries.
    """
    is_cold = "home" in request.fixturenames
    root = tmp_path if is_cold else reused_directory
    (root / "work").mkdir(exist_ok=True)
    monkeypatch.chdir(root / "work")
    monkeypatch.setenv("CK_LITE_HOME", str(root / "home"))
    monkeypatch.setenv("CK_LITE_LOCKS", str(root))  # tests time nothing, so they need not wait for each other
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    python_reads.forget()  # simulated workers and `ck_lite.kernel` run programs' code in this process
    announce_change()  # `ck_lite` must forget the last test's programs, which had the same paths
    if is_cold:
        yield
        return
    (root / "home" / "cache").mkdir(parents=True)
    for name in SHARED_CACHES:
        (shared_cache / name).mkdir(parents=True, exist_ok=True)
        (root / "home" / "cache" / name).symlink_to(shared_cache / name)
    yield
    left = tmp_path / "left"
    (left / "work").mkdir(parents=True)
    for path in {*root.iterdir(), *(root / "work").iterdir()} - {root / "work"}:  # the idle worker stands in `work`
        path.rename(left / path.relative_to(root))


@pytest.fixture
def home(tmp_path):
    """A CK_LITE_HOME that does not exist yet. A test that asks for it shares no cache and no worker with others."""
    return tmp_path / "home"


@pytest.fixture(scope="session")
def fork_servers():
    with closing(ForkServers()) as servers:
        yield servers


@pytest.fixture
def forked_workers(fork_servers, monkeypatch):
    """The workers of `ck` start in a fifth of the time. Not for tests of how one starts, or of what it imports."""
    monkeypatch.setattr("ckrepo_modules.device.worker.start_process", fork_servers.start_process)


@pytest.fixture
def limit_only(monkeypatch):
    """After `limit_only(hangs)`, a worker's time limit runs out only while `hangs(request, step)` holds.

    So a test can give a short limit to what it makes hang, and a busy machine cannot time out anything else.
    """
    send, speaks_within = WorkerProcess.send, WorkerProcess.speaks_within
    requests = {}

    def note(worker, *request):
        requests[worker] = repr(request)
        send(worker, *request)

    def limit(hangs):
        def wait(worker, seconds):
            while not hangs(requests[worker], worker.step):
                if speaks_within(worker, 0.05):
                    return True
            return speaks_within(worker, seconds)

        monkeypatch.setattr(WorkerProcess, "send", note)
        monkeypatch.setattr(WorkerProcess, "speaks_within", wait)

    return limit


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip("the public sample files are not beside the checkout, in ../shared/samples")
    return SAMPLES


@pytest.fixture
def ck():
    """`ck("run", "program:sgemm", n=64)` goes through access(), and checks the return code."""

    def call(action, cid=None, *, expect=0, **keys):
        result = ckrepo.access({"action": action, "cid": cid, **keys})
        points = result["points"] if isinstance(result.get("points"), list) else []  # some actions only count them
        failures = [point.get("message") for point in points if isinstance(point, dict)]
        assert result["return"] == expect, (result.get("error"), *filter(None, failures))
        return result

    return call


@pytest.fixture
def cli():
    """`cli("list", "program")` runs the command in a new process, and checks its exit status."""

    def call(*words, expect=0, env=None, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, words)],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            env=os.environ | (env or {}),
            timeout=600,
            **options,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return call


@pytest.fixture
def import_points(ck, tmp_path):
    """Import a Path or some text into a new experiment, and return its whole points."""
    from ckrepo_modules.experiment.selection import select_table

    def call(source, *, into=None, newest=False, **options):
        name = into or f"imported-{os.urandom(4).hex()}"
        if isinstance(source, str):
            (tmp_path / name).write_bytes(source.encode())
            source = tmp_path / name
        ck("import", f"experiment:{name}", file=source, **options)
        table = select_table(ckrepo.Target("", "experiment", name))
        return (table.newest()[0] if newest else table).points()

    return call


@pytest.fixture
def gpu(monkeypatch):
    """Installs the plugin with the simulated GPU, and gives its module, whose `launches` start empty."""
    monkeypatch.syspath_prepend(Path(__file__).parent / "fixtures" / "simulated")
    import simulated_gpu

    simulated_gpu.launches.clear()
    simulated_gpu.counts.clear()
    _registry_without.cache_clear()
    yield simulated_gpu
    _registry_without.cache_clear()


@cache
def _has_gpu():
    return bool(find_devices(["cuda"]))


@pytest.fixture
def on_gpu():
    if not _has_gpu():
        pytest.skip("needs an NVIDIA GPU")
