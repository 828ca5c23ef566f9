"""The experiment store beside CK 2.6.4: adding a point, searching by tag, reading a table, and bytes for a point.

    python benchmarks/store.py [sizes] [points] [many] [search]

real_ck.py says how to install CK; without it only ck-lite is measured. Both tools get the same requests through
access() in a warm process, in turns. Times are medians.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median

import ckrepo
from ckrepo.repos import write_description
from ckrepo_modules.experiment.batches import add_points
from ckrepo_modules.experiment.destination import open_for_recording
from ckrepo_modules.experiment.search import find_experiments
from real_ck import RealCk, ck_python

POINTS, MANY_POINTS, ENTRIES = 1000, 100_000, 10_000
KEYS = ["##choices#n#min", "##choices#lws#min", "##choices#kernel#min", "##characteristics#run#execution_time#min"]
_LOAD = """
import resource, sys, time, ckrepo
start = time.perf_counter()
rows = ckrepo.access({"action": "table", "cid": "experiment:many"})["rows"]
print(len(rows), time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def ours(request):
    start = time.perf_counter()
    result = ckrepo.access(request)
    assert result["return"] == 0, result["error"]
    return result, time.perf_counter() - start


def uncached(request):
    shutil.rmtree(Path(os.environ["CK_LITE_HOME"], "cache"), ignore_errors=True)
    return ours(request)


def add_request(experiment, index):
    """A point with three choices, and four repetitions of three characteristics."""
    runs = [
        {"run": {"execution_time": random.random(), "gflops": random.random(), "max_abs_diff": random.random()}}
        for _ in range(4)
    ]
    point = {"choices": {"n": index, "lws": 8, "kernel": "tiled"}, "characteristics_list": runs}
    return {"action": "add", "module_uoa": "experiment", "experiment_uoa": experiment, "dict": point}


def measured_points(count, program="sgemm"):
    """Points as `run` records them: eight parameters, and eight samples of two metrics."""
    tunables = ["BM", "BN", "BK", "TM", "TN"]
    provenance = {"origin": "measured", "run_id": "r", "device": {"name": "GPU", "type": "gpu"}}
    provenance |= {"tunables": tunables, "swept": tunables, "source_hash": program}
    for index in range(count):
        samples = {name: [random.random() for _ in range(8)] for name in ("time_ms", "gflops")}
        yield {
            "program": program,
            "variant": "tiled",
            "params": dict.fromkeys("nmk", 64 + index // 100) | {name: random.choice([4, 8, 64]) for name in tunables},
            "status": "ok",
            "verified": True,
            "metrics": {name: median(values) for name, values in samples.items()} | {"max_abs_diff": random.random()},
            "samples": samples,
            "provenance": provenance,
        }


def in_turns(rounds, our_call, their_call):
    """Median milliseconds of each."""
    times = [(our_call()[1], their_call()[1] if their_call else 0) for _ in range(rounds)]
    return 1000 * median(pair[0] for pair in times), 1000 * median(pair[1] for pair in times) or None


def block(call):
    """Ten calls in a row from a clean disk. Taking turns at each call would charge our fsync for CK's writes."""

    def calls():
        os.sync()
        return None, sum(call()[1] for _ in range(10)) / 10

    return calls


def bytes_in(directory):
    return sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file())


def measure_points(ck):
    for index in range(POINTS):
        request = add_request("few", index)
        our_path = ours(request)[0]["path"]
        if ck:
            ck.timed(request)
    their_path = ck and ck.access(action="find", module_uoa="experiment", data_uoa="few")["path"]
    yield (
        "bytes for a point of 3 choices and 12 samples",
        bytes_in(our_path) / POINTS,
        ck and bytes_in(their_path) / POINTS,
    )

    table = {"action": "table", "module_uoa": "experiment", "data_uoa": "few"}
    get = table | {"action": "get", "flat_keys_list": KEYS}
    their_get = ck and (lambda: ck.timed(get))

    assert len(ours(table)[0]["rows"]) == POINTS and (not ck or len(their_get()[0]["table"]["0"]) == POINTS)
    yield "table of 1,000 points against get, ms", *in_turns(7, lambda: ours(table), their_get)
    yield "the same with an empty cache, ms", *in_turns(5, partial(uncached, table), their_get)
    yield "get against get, ms", *in_turns(7, lambda: ours(get), their_get)
    yield "the same with an empty cache, ms", *in_turns(5, partial(uncached, get), their_get)

    request = add_request("few", POINTS)
    yield (
        "add a point to 1,000, ms",
        *in_turns(7, block(lambda: ours(request)), ck and block(lambda: ck.timed(request))),
    )
    searching = request | {"search_point_by_features": "yes"}
    fresh = (searching | {"dict": add_request("few", POINTS + index)["dict"]} for index in range(1, 100))
    their_add = ck and (lambda: ck.timed(next(fresh)))
    yield "the same with search_point_by_features, ms", *in_turns(10, lambda: ours(next(fresh)), their_add)


def measure_sizes(ck):
    """A real sweep as ck-lite records it, and the same points when CK records them."""
    run = {"action": "run", "cid": "program:sgemm", "plan": "explore-f", "n": "64,128", "record": "sweep"}
    count = len(ours(run)[0]["points"])
    sweep = {"module_uoa": "experiment", "data_uoa": "sweep"}
    if ck:
        for point in ours(sweep | {"action": "list_points"})[0]["points"]:
            subpoint = ours(sweep | {"action": "load_point", "point": point})[0]["dict"]["0001"]
            ck.access(action="add", module_uoa="experiment", experiment_uoa="sweep", dict=subpoint)
    their_bytes = ck and bytes_in(ck.access(action="find", **sweep)["path"]) / count
    yield "bytes for a point of explore-f", bytes_in(ours(sweep | {"action": "find"})[0]["path"]) / count, their_bytes


def measure_many_points():
    points = list(measured_points(MANY_POINTS))
    start = time.perf_counter()
    add_points(open_for_recording("many"), points)
    yield "record 100,000 points at once, ms", 1000 * (time.perf_counter() - start), None
    del points
    for state in ("empty cache", "cached"):
        # A shell starts it, since a child's peak memory counts that of the process that forked it.
        command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, _LOAD]
        count, seconds, peak = subprocess.check_output(command, text=True).split()
        assert int(count) == MANY_POINTS
        yield f"table of 100,000 points, {state}, ms", 1000 * float(seconds), None
        yield "  its peak memory, MB", int(peak) / (2**20 if sys.platform == "darwin" else 2**10), None
    add_points(open_for_recording("few"), measured_points(POINTS))
    at_few, at_many = in_turns(30, lambda: ours(add_request("few", 0)), lambda: ours(add_request("many", 0)))
    yield "add a point to 100,000, ms", at_many, None
    yield "  to 1,000, in turns with that, ms", at_few, None

    for index in range(300):
        add_points(open_for_recording(f"other-{index}"), measured_points(20, f"program-{index}"))
    time.sleep(2)

    def search():
        start = time.perf_counter()
        assert len(find_experiments("", ["program-7"])) == 1
        return None, time.perf_counter() - start

    yield "find one program's among 300 experiments, ms", *in_turns(9, search, None)


def make_entries(repository, module, access):
    """The tool adds a hundred entries with their tags. The others link to their files, as adding all is slow."""
    root = repository / module
    for index in range(ENTRIES):
        name, uid = f"e{index}", f"{index:016x}"
        if index < 100:
            request = {"action": "add", "module_uoa": module, "data_uoa": name, "tags": f"all,group-{index}"}
            access(request | {"common_func": "yes"})
        else:
            shutil.copytree(root / f"e{index % 100}", root / name, copy_function=os.link)
            (root / ".cm" / f"alias-a-{name}").write_text(f"{uid}\n")
            (root / ".cm" / f"alias-u-{uid}").write_text(f"{name}\n")


def measure_search(ck):
    """Plain entries, and experiments, whose tags ck-lite keeps as records."""
    home = Path(os.environ["CK_LITE_HOME"])
    for module in ("dataset", "experiment"):
        make_entries(home / "local", module, ours)
        if ck:
            make_entries(home.parent / "ck" / "local", module, ck.timed)
        time.sleep(2)  # caches trust a directory's time stamp only once it is that old
        search = {"action": "search", "repo_uoa": "local", "module_uoa": module, "tags": "group-7"}
        our_search, their_search = partial(ours, search), ck and partial(ck.timed, search)
        assert all(len(call()[0]["lst"]) == ENTRIES // 100 for call in (our_search, their_search) if call)
        yield f"tag search of 10,000 {module}s, ms", *in_turns(7, our_search, their_search)
    yield "  the same with an empty cache, ms", *in_turns(3, partial(uncached, search), their_search)


def report(rows):
    for name, mine, theirs in rows:
        print(f"{name:<52}{mine:>10,.1f}" + (f"{theirs:>10,.1f}{theirs / mine:>9.1f}x" if theirs else ""), flush=True)


@contextmanager
def fresh_homes():
    """Yields CK, or None."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        home = Path(scratch)
        os.environ["CK_LITE_HOME"] = str(home / "ck-lite")
        write_description(home / "ck" / "local", "local", "9a3280b14a4285c9")
        with RealCk(home / "ck", home / "ck" / "local") if ck_python() else nullcontext() as ck:
            yield ck


def main():
    random.seed(1)
    if not ck_python():
        print("CK 2.6.4 is skipped: it is not installed (see benchmarks/real_ck.py)")
    print(f"{'':<52}{'ck-lite':>10}{'CK 2.6.4':>10}{'ratio':>10}")
    for part in sys.argv[1:] or PARTS:
        with fresh_homes() as ck:
            report(PARTS[part](ck))


PARTS = {
    "sizes": measure_sizes,
    "points": measure_points,
    "many": lambda _: measure_many_points(),
    "search": measure_search,
}

if __name__ == "__main__":
    main()
