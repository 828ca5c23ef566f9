"""Today's code beside an earlier revision of this repository, in turns, each with its own home.

    python benchmarks/against_release.py [--revision=f43978a] [--parts=start,records,repeat,record,programs,tuning]

start     `version`, `list program` and a small `run` with warm caches
records   `run` and `choose` with 100,000 points of the program recorded, and with none
repeat    a recorded sweep of 2,000 sizes, given again
record    `run --record` on 100 small points
programs  a plain `run` of each bundled program and template: cold, warm, and warm through access()
tuning    an exhaustive search of a fixed space, with empty caches and with full ones

Times are medians by the clock, or with --cpu the processor time of a command and its workers. A ratio is today's
figure over the earlier one, so less is better. Both versions use the libraries of this Python.
"""

import argparse
import compileall
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
CONFIGURATIONS = 50
SETTLING_SECONDS = 2.5  # caches trust a directory's time stamp only once it is 2 s old
PROGRAMS = ["sgemm", "transpose", "spmv", "leftindex", "ceilings"]
TEMPLATES = ["opencl", "python", "c", "command"]
SMALL = f"""
params: {{n: 64}}
arrays:
  x: {{shape: [n], dtype: float32, fill: random}}
  y: {{shape: [n], dtype: float32, output: true}}
reference: code.py:twice
flops: n
variants:
  only: {{runner: python, function: "code.py:blocked", tune: {{block: {list(range(1, CONFIGURATIONS + 1))}}}}}
"""
SMALL_CODE = "def twice(x):\n    return 2 * x\n\n\ndef blocked(x, block):\n    return 2 * x\n"
THROUGH_ACCESS = """
import statistics, sys, time, ckrepo
times = []
for _ in range(4):
    start = time.perf_counter()
    result = ckrepo.access(sys.argv[1])
    times.append(time.perf_counter() - start)
    assert result["return"] == 0, result["error"]
print(statistics.median(times[1:]))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0
    stopped: bool = False  # at the time limit


class Version:
    """A copy of the code, laid out as when it is installed."""

    def __init__(self, source: Path, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        layout = tomllib.loads((source / "pyproject.toml").read_text())["tool"]["setuptools"]
        for package in layout["packages"]:
            origin = source / layout["package-dir"].get(package, package)
            shutil.copytree(origin, folder / "site" / package, ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(folder / "site", quiet=1)
        self.new_home()

    def new_home(self) -> None:
        """Start again with no records, and every cache empty, the drivers' too."""
        self.home = Path(tempfile.mkdtemp(dir=self.folder))
        (self.home / "small").mkdir()
        (self.home / "small/program.yaml").write_text(SMALL)
        (self.home / "small/code.py").write_text(SMALL_CODE)

    def python(self, *arguments: str, limit: float | None = None) -> tuple[Cost, str]:
        caches = {name: str(self.home / name) for name in ("XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR")}
        environment = os.environ | caches | {"CK_LITE_HOME": str(self.home), "PYTHONPATH": str(self.folder / "site")}
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-P", *arguments], cwd=self.home, env=environment, stdout=output, stderr=output
            )
            alarm = threading.Timer(limit or threading.TIMEOUT_MAX, process.kill)
            alarm.start()
            try:
                _, status, usage = os.wait4(process.pid, 0)
            finally:
                alarm.cancel()
            seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            output.seek(0)
            printed = output.read()
        stopped = limit is not None and seconds >= limit
        if process.returncode and not stopped:
            raise SystemExit(f"{self.folder.name}: {' '.join(arguments)}\n{printed[-2000:]}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Cost(usage.ru_utime + usage.ru_stime if self.options.cpu else seconds, megabytes, stopped), printed

    def command(self, line: str, *, limit: float | None = None, saying: str = "") -> Cost:
        cost, printed = self.python("-m", "ckrepo", *line.split(), limit=limit)
        if saying not in printed and not cost.stopped:
            raise SystemExit(f"{self.folder.name}: `{line}` did not say {saying!r}\n{printed[-2000:]}")
        return cost

    def access(self, line: str) -> Cost:
        """A later call in one process, always by the clock."""
        return Cost(float(self.python("-c", THROUGH_ACCESS, line)[1].split()[-1]))

    def experiment(self, name: str) -> Path:
        return self.home / "local" / "experiment" / name


class Pair(NamedTuple):
    old: Version
    new: Version

    def compare(self, title: str, measure: Callable[[Version], Cost], rounds: int) -> None:
        costs: dict[Version, list[Cost]] = {version: [] for version in self}
        for number in range(rounds):
            for version in self[:: -1 if number % 2 else 1]:
                if not any(cost.stopped for cost in costs[version]):
                    costs[version].append(measure(version))
        show(title, *map(typical, costs.values()))

    def compare_command(self, line: str, rounds: int) -> None:
        self.compare(line, lambda version: version.command(line), rounds)

    def prepare(self, *lines: str) -> None:
        for version in self:
            version.new_home()
            for line in lines:
                version.command(line)


def typical(costs: list[Cost]) -> Cost:
    return Cost(*(median(column) for column in list(zip(*costs, strict=True))[:2]), any(cost.stopped for cost in costs))


def show(title: str, before: Cost, after: Cost) -> None:
    def cell(cost: Cost) -> str:
        return f"{'over ' * cost.stopped}{cost.seconds:.3f} s" + f", {cost.megabytes:.0f} MB" * bool(cost.megabytes)

    ratio = f"{'under ' * before.stopped}{'over ' * after.stopped}{after.seconds / before.seconds:.2f}"
    print(f"| {title} | {cell(before)} | {cell(after)} | {ratio} |", flush=True)


def heading(*names: str) -> None:
    print(f"\n| {' | '.join(names)} | ratio |\n|---|---:|---:|---:|", flush=True)


def start_up(pair: Pair, options: argparse.Namespace) -> None:
    lines = ["version", "list program", "run --path=small", "run program:sgemm --n=64"]
    pair.prepare(*lines)
    time.sleep(SETTLING_SECONDS)
    for line in lines:
        pair.compare_command(line, options.rounds * (1 if line.startswith("run") else 4))


def repeated(line: str, sizes: int) -> Iterator[str]:
    """A segment's line. That of a point or a choice comes once for each size, as from one long sweep."""
    record = json.loads(line)
    if "point" not in record:
        yield line
        return
    problem = "params" if "params" in record else "problem"
    for size in range(1, sizes + 1):
        ids = {
            key: hashlib.sha256(f"{record[key]} {size}".encode()).hexdigest()[: len(record[key])]
            for key in ("point", "key")
            if key in record
        }
        yield json.dumps(record | ids | {problem: record[problem] | {"n": size}}, separators=(",", ":")) + "\n"


def record_many(version: Version, sizes: int) -> Path:
    """An experiment outside the home: a sweep that this version recorded at one size, copied to many."""
    version.command("run --path=small --block=all --repetitions=8 --record=many")
    experiment = Path(shutil.move(version.experiment("many"), tempfile.mkdtemp(dir=version.folder)))
    for segment in list((experiment / "points").iterdir()):
        lines, checksum = segment.read_text().splitlines(keepends=True), hashlib.sha256()
        with segment.open("w") as stream:
            for copy in (copy for line in lines for copy in repeated(line, sizes)):
                stream.write(copy)
                checksum.update(copy.encode())
        segment.rename(segment.with_stem(checksum.hexdigest()[:16]))
    return experiment


def many_records(pair: Pair, options: argparse.Namespace) -> None:
    pair.prepare()
    experiments = {version: record_many(version, options.sizes) for version in pair}
    heading(f"{options.sizes * CONFIGURATIONS:,} points", "none recorded", "recorded")
    for title, reader, writer, action in [
        (f"{options.revision}: run", pair.old, pair.old, "run"),
        ("today: run", pair.new, pair.new, "run"),
        ("today: choose", pair.new, pair.new, "choose"),
        (f"today, on the points of {options.revision}: run", pair.new, pair.old, "run"),
        (f"today, on the points of {options.revision}: choose", pair.new, pair.old, "choose"),
    ]:
        line, homes = f"{action} --path=small", []
        for _ in range(2):
            reader.new_home()
            reader.command(line)
            homes.append(reader.home)
        shutil.copytree(experiments[writer], reader.experiment("many"), copy_function=os.link)
        time.sleep(SETTLING_SECONDS)
        without, recorded = [], []
        for _ in range(1 + options.rounds):
            reader.home = homes[0]
            without.append(reader.command(line))
            reader.home = homes[1]
            recorded.append(reader.command(line, saying="experiment:many"))
        show(f"{title}, first call", typical(without), recorded[0])
        show(f"{title}, later calls", typical(without), typical(recorded[1:]))


def repeat_sweep(pair: Pair, options: argparse.Namespace) -> None:
    """The second sweep leaves a choice at every size, which the third looks up."""
    sweep = f"run --path=small --n=1..{options.sizes} --repetitions=3 --record=sizes"
    pair.prepare()
    for title, line in [("the default", sweep), ("two configurations", f"{sweep} --block=1,2"), ("the winner", sweep)]:
        for version in pair:
            # An earlier version may be as slow to measure sizes as to repeat them, unless it ignores its records.
            version.command(f"{line} --untuned")
        pair.compare(
            f"{options.sizes:,} sizes again, {title}",
            lambda version, line=line: version.command(line, limit=options.limit, saying="reused"),
            options.rounds,
        )


def record_small_points(pair: Pair, options: argparse.Namespace) -> None:
    for title, program in [("OpenCL", "program:opencl"), ("Python", "--path=small")]:
        line = f"run {program} --n=101..{100 + options.points}"

        def measure(version: Version, line: str = line) -> Cost:
            shutil.rmtree(version.experiment("e"), ignore_errors=True)
            return version.command(f"{line} --record=e")

        pair.prepare("add program:opencl --template=opencl", f"{line} --repetitions=1")
        pair.compare(f"run --record, {options.points} small points, {title}", measure, options.rounds)


def plain_runs(pair: Pair, options: argparse.Namespace) -> None:
    for name in options.programs:
        line = f"run program:{name}"

        def cold(version: Version, name: str = name, line: str = line) -> Cost:
            version.new_home()
            if name in TEMPLATES:
                version.command(f"add program:{name} --template={name}")
            return version.command(line)

        pair.compare(f"{line}, cold", cold, options.rounds)
        pair.compare(f"{line}, warm", lambda version, line=line: version.command(line), options.rounds)
        pair.compare(f"{line}, warm, access()", lambda version, line=line: version.access(line), options.rounds)


def tuning(pair: Pair, options: argparse.Namespace) -> None:
    for title, flags in [
        ("the OpenCL template", "program:opencl"),
        ("sgemm", "program:sgemm --variant=SGEMM_NT_4x1 --n=256 --lws_j=2,4,8,16 --lws_i=1,2,4,8"),
    ]:

        def search(version: Version, flags: str = flags) -> Cost:
            return version.command(f"autotune {flags} --strategy=exhaustive --again")

        def cold(version: Version, search: Callable[[Version], Cost] = search) -> Cost:
            version.new_home()
            version.command("add program:opencl --template=opencl")
            return search(version)

        pair.compare(f"exhaustive search of {title}, cold", cold, options.rounds)
        pair.compare(f"exhaustive search of {title}, warm", search, options.rounds)


PARTS = {
    "start": start_up,
    "records": many_records,
    "repeat": repeat_sweep,
    "record": record_small_points,
    "programs": plain_runs,
    "tuning": tuning,
}


def names_from(known: Any) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(known)}")
        return text.split(",")

    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--revision", default="f43978a", help="by default that of 0.2.0")
    parser.add_argument("--source", type=Path, help="a directory that holds the revision, where there is no git")
    parser.add_argument("--parts", type=names_from(PARTS), default=list(PARTS))
    parser.add_argument("--programs", type=names_from(PROGRAMS + TEMPLATES), default=PROGRAMS + TEMPLATES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", type=int, default=2000, help="for records and repeat; at least 64")
    parser.add_argument("--points", type=int, default=100, help="for record")
    parser.add_argument("--limit", type=float, default=60, help="seconds after which a repeated sweep is stopped")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if not options.source:
            archive = subprocess.run(["git", "-C", ROOT, "archive", options.revision], stdout=subprocess.PIPE)
            if archive.returncode:
                raise SystemExit(f"cannot take {options.revision} from {ROOT}; name a copy of it with --source")
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(scratch / "source", filter="data")
            del archive  # a child's peak memory counts that of this process
        old = Version(options.source or scratch / "source", scratch / "earlier", options)
        pair = Pair(old, Version(ROOT, scratch / "today", options))
        for part in options.parts:
            if part != "records":
                heading(part, options.revision, "today")
            PARTS[part](pair, options)
    print(f"\nload average at the end: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
