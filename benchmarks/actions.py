"""Every action, through the command and through access(), at a usual size and at ten times that.

    python benchmarks/actions.py [--only=REGEX] [--scales=1,10]

A command's memory is the peak of its largest process. For access() it is how far the call raises that of a process
that has made the call before, without its workers. That needs Linux. The script starts with the start-up time of
`list` beside that of a bare Python; for that, install ck-lite without -e, whose import hook slows both.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import ckrepo
from ckrepo.registry import registry

COMMAND = str(Path(sys.executable).with_name("ck-lite"))
CK_PROGRAMS = Path(__file__).resolve().parents[1] / "tests/fixtures/ck-programs"
POINTS, ENTRIES, SIZES, EVALUATIONS, COMMITS = 1000, 100, 10, 20, 6  # the usual size
MOST_RUNS, ENOUGH_SECONDS = 5, 1.5
SLOWER = 3  # the exit status of an action that worked, and found a slow-down
BENCH = "files: [../src]\nvariants:\n  count: {command: [awk, -f, ../src/count.awk]}\n"
NUMBERS = count()


class Case(NamedTuple):
    """NAME is new at each run. `before` makes what the line uses up, and is not timed."""

    line: str
    title: str = ""  # if the line's first two words do not say enough
    before: tuple[str, ...] = ()

    @property
    def action(self) -> str:
        return " ".join(word.partition(":")[0] for word in self.line.split()[:2] if word[0] not in "-@'")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cases(scale: int) -> Iterator[Case]:
    sweep, small = f"--n=1000..{1000 * SIZES * scale}:1000", "--warm-start=none --record=NAME"
    yield Case(f"run program:p {sweep}")
    yield Case(f"run program:p {sweep} --record=NAME", "run --record")
    yield Case(f"run program:p {sweep} --against=program:q --max-time={scale}s", "run --against")
    yield Case("run --path=project/bench --commits=all --repetitions=6 --record=NAME", "run --commits")
    yield Case(f"autotune program:p --n={100_000 * scale} {small}")
    yield Case(f"autotune program:p --cases=shapes.csv --keep=2 --evaluations=4 {small}", "autotune --cases")
    yield Case(f"autotune experiment:space --evaluations={EVALUATIONS * scale}")
    yield Case(
        f"autotune experiment:space --evaluations={EVALUATIONS * scale} --pareto=time_ms,energy_j", "autotune --pareto"
    )
    yield from map(Case, ("choose program:p --n=1500", "compile program:p"))
    yield Case(f"time {shlex.join(f'true {index}' for index in range(2 * scale))} --repetitions=20")
    yield Case(f"replay experiment:measured --point={Path('measured.id').read_text()}")

    yield from (Case(f"{action} experiment:e") for action in ("table", "best"))
    yield Case("table experiment:e --speedup=v0 --file=t.tex", "table --speedup --file=t.tex")
    yield Case("table experiment:e --pivot", "table --pivot")
    for action, file in (("report", "out.html"), ("plot", "out.png")):
        for name, kind in (("e", "sweep"), ("space", "search"), ("history", "history")):
            yield Case(f"{action} experiment:{name} --file={file}", f"{action}, of a {kind}")
    yield from map(Case, ("importance experiment:space", "stats experiment:measured"))

    yield from map(Case, ("compare experiment:twin --baseline=e", "crossover experiment:e"))
    yield Case("compare experiment:history --baseline=history", "compare, with samples")
    yield from map(Case, ("changes experiment:history", "revisions experiment:history"))
    yield Case(f"bisect --path=project/bench --good=HEAD~{COMMITS * scale - 1} --bad=HEAD")
    yield Case(f"checkout experiment:measured --point={Path('measured.id').read_text()} --path=NAME")
    yield from map(Case, ("add program:NAME --template=opencl", "list device"))

    yield from map(Case, ("import dataset:NAME --file=array.npy", "import experiment:NAME --file=points.csv"))
    yield Case("import experiment:e --file=points.csv", "import experiment, again")
    yield Case("export experiment:e --file=out.csv")
    yield from (Case(f"export experiment:e --format={form}", f"export --format={form}") for form in ("json", "t4"))
    yield Case("export experiment:measured --format=c-header", "export --format=c-header")
    yield Case("zip experiment:e --archive_name=NAME.zip")
    yield Case("unzip repo:NAME --file=e.zip", "unzip", before=("add repo:NAME",))
    yield Case("pull repo:clone")
    yield Case("add repo:NAME --url=upstream")
    yield from map(Case, ("list repo", "find repo:clone", "load repo:clone"))
    yield from (Case(line, before=("add repo:NAME",)) for line in ("ren repo:NAME repo:NAME-2", "rm repo:NAME"))

    yield from map(Case, ("list script", "search script --tags=t3", "find script:s1", "load script:s1"))
    yield from map(Case, ("add script:NAME", "update script:s1 --tags=NAME", "cp experiment:e NAME"))
    for line in ("mv experiment:NAME NAME-2", "ren experiment:NAME NAME-2", "rm experiment:NAME --force"):
        yield Case(line, before=("cp experiment:e NAME",))
    yield Case("check experiment:e")
    delete = "delete_points experiment:NAME --variant=v1"
    yield Case(delete, before=("cp experiment:e NAME",))
    yield Case("compact experiment:NAME", before=("cp experiment:e NAME", delete))
    yield Case("add experiment @point.json")

    yield Case("get experiment:e --flat-keys-list=##characteristics#run#time_ms#min")
    yield from map(Case, ("list_points experiment:e", "load_point experiment:e --point-idx=5"))
    yield Case("convert program:scale --to=NAME")
    yield from map(Case, ("help", "version", "completion --line='ck-lite load script:s1'", "list module"))


def check_that_none_is_missing(timed: list[Case]) -> None:
    words = [[*case.action.split(), ""] for case in timed]
    found = [registry().find_action(name, module) for name, module, *_ in words]
    if missing := [f"{one.name} {one.module or ''}" for _, one in registry().actions() if one not in found]:
        sys.exit(f"no case times: {', '.join(missing)}")


def access(line: str) -> dict:
    result = ckrepo.access(line)
    assert result["return"] in (0, SLOWER), f"{line}: {result['error']}"
    return result


def git(folder: str, *words: str) -> None:
    subprocess.run(["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org", *words], check=True)


def commit(folder: str) -> None:
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Change")


def write_inputs(scale: int) -> None:
    import numpy as np

    noise, points = random.Random(0).uniform, POINTS * scale
    tables = {
        "points": ["variant,n,time_ms"]
        + [
            f"v{v},{n},{n ** (1 + v / 10) / (1 + v) * noise(1, 1.05):.6g}"
            for v in range(4)
            for n in range(1, points // 4 + 1)
        ],
        "space": ["A,B,C,time_ms,energy_j"]
        + [
            f"{i // 50},{i // 5 % 10},{i % 5},{abs(i // 50 - 7) + i % 5 + noise(1, 2):.5g},{noise(5, 6) - i % 5:.5g}"
            for i in range(points)
        ],
        "shapes": ["n", *(str(1000 * size) for size in range(1, 2 * scale + 2))],
    }
    for name, lines in tables.items():
        Path(f"{name}.csv").write_text("\n".join(lines))
    np.save("array.npy", np.random.default_rng(0).random(scale << 20))
    Path("point.json").write_text(json.dumps({"experiment_uoa": "added", "dict": {"characteristics": {"time_ms": 1}}}))
    for folder, name, text in (("project/bench", "program.yaml", BENCH), ("project/src", "count.awk", "")):
        Path(folder).mkdir(parents=True)
        Path(folder, name).write_text(text)
    git("project", "init", "-q")
    for number in range(COMMITS * scale):
        rounds = 20_000 if number < 0.6 * COMMITS * scale else 200_000
        Path("project/src/count.awk").write_text(f"BEGIN {{ for (i = 0; i < {rounds}; i++) sum += {number} }}\n")
        commit("project")


def record_history(scale: int) -> None:
    """Ten cases on each commit, with 30 samples from six processes, and one step."""
    from ckrepo_modules.experiment.batches import add_points
    from ckrepo_modules.experiment.destination import open_for_recording

    noise, commits, points = random.Random(0).lognormvariate, POINTS * scale // 10, []
    for number in range(commits):
        source = {"origin": "added", "run_id": "r", "format_1_hash": "", "history": {"number": number, "date": number}}
        source |= {"git": {"commit": f"{number:08x}" * 5, "dirty": False}, "source_hash": f"{number:08x}" * 4}
        for n in range(1, 11):
            times = [n * (1.2 if number > 0.6 * commits else 1) * noise(0, 0.01) for _ in range(30)]
            measured = {
                "metrics": {"time_ms": median(times)},
                "samples": {"time_ms": times},
                "processes": [*range(6)] * 5,
            }
            points.append({"variant": "v", "params": {"n": n}, "status": "ok", "provenance": source, **measured})
    add_points(open_for_recording("history"), points)


def prepare(scale: int) -> None:
    write_inputs(scale)
    record_history(scale)
    shutil.copytree(CK_PROGRAMS, "ck-programs")
    for name, file in (("e", "points"), ("twin", "points"), ("space", "space")):
        access(f"import experiment:{name} --file={file}.csv")
    for line in (
        "add program:p --template=opencl",
        "cp program:p q",
        "zip experiment:e",
        "add repo:ck --path=ck-programs",
    ):
        access(line)
    sizes = f"--n=1000..{1000 * SIZES * scale}:1000"
    measured = access(f"run program:p {sizes} --variant=simple --EACH=1,2 --repetitions=6 --record=measured")
    Path("measured.id").write_text(measured["points"][0]["point"])
    for index in range(ENTRIES * scale):
        access(f"add script:s{index} --tags=t{index % 10}")
    shutil.copytree(access("find experiment:e")["path"], "upstream/experiment/shared")
    git("upstream", "init", "-q")
    commit("upstream")
    access("add repo:clone --url=upstream")


def through_command(line: str) -> Cost:
    """A child starts with its parent's peak memory, so this process must stay small."""
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen([COMMAND, *shlex.split(line)], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        errors.seek(0)
        assert process.returncode in (0, SLOWER), f"{line}: {errors.read()}"
    return Cost(seconds, usage.ru_maxrss / 1024)


def through_access(line: str) -> Cost:
    def peak() -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from what is in use
    before, start = peak(), time.perf_counter()
    access(line)
    return Cost(time.perf_counter() - start, max(0, peak() - before))


def measure(case: Case, way: Callable[[str], Cost], untimed: Callable[[str], Cost], runs: int = MOST_RUNS) -> Cost:
    costs: list[Cost] = []
    while len(costs) < runs and sum(cost.seconds for cost in costs) < ENOUGH_SECONDS:
        name = f"new{next(NUMBERS)}"
        for line in case.before:
            untimed(line.replace("NAME", name))
        costs.append(way(case.line.replace("NAME", name)))
        if any(
            line.startswith("add repo:NAME") for line in (case.line, *case.before)
        ):  # every later call would search it
            for file in Path("home/added").glob(f"{name}*.json"):
                untimed(f"rm repo:{file.stem}")
    return Cost(median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def start_up() -> None:
    def bare() -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], check=True)
        return time.perf_counter() - start

    pairs = [(bare(), through_command("list program").seconds) for _ in range(20)]
    python, ours = map(median, zip(*pairs, strict=True))
    print(f"list program: {ours / python:.1f}x a bare Python start ({ours * 1e3:.0f} ms against {python * 1e3:.0f} ms)")
    first, *repeats = (through_command("run program:sgemm").seconds for _ in range(4))
    print(f"run program:sgemm: {first:.2f} s the first time, then {median(repeats):.2f} s\n")


def silence() -> None:
    sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115


def measure_all(scale: int, only: str) -> Iterator[tuple[str, list[Cost]]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), silence) as caller:

        def in_caller(line: str) -> Cost:
            return caller.submit(through_access, line).result()

        caller.submit(prepare, scale).result()
        check_that_none_is_missing(every := list(cases(scale)))
        for case in every:
            if re.search(only, title := case.title or case.action):
                measure(case, in_caller, in_caller, runs=1)  # it fills the caches
                yield title, [measure(case, way, in_caller) for way in (through_command, in_caller)]


def cell(cost: Cost) -> str:
    return f"{cost.seconds * 1e3:,.0f} ({cost.megabytes:,.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="time the rows whose titles match")
    parser.add_argument("--scales", default="1,10")
    options = parser.parse_args()
    scales, rows = list(map(int, options.scales.split(","))), dict[str, list[Cost]]()
    for scale in scales:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            os.environ["CK_LITE_HOME"] = f"{directory}/home"
            if not rows and not options.only:
                start_up()
            for title, costs in measure_all(scale, options.only):
                print(f"{scale}x {title}: {', '.join(map(cell, costs))}", file=sys.stderr)
                rows.setdefault(title, []).extend(costs)
    print("Milliseconds (peak MB), with warm caches.\n")
    print(f"| action | {' | '.join(f'command, {scale}x | access(), {scale}x' for scale in scales)} |")
    print("|---|" + "---:|---:|" * len(scales))
    for title, costs in rows.items():
        print(f"| `{title}` | {' | '.join(map(cell, costs))} |")


if __name__ == "__main__":
    main()
