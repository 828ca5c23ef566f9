"""`changes`, `bisect` and `time` with default settings, beside asv, Otava and hyperfine.

    python benchmarks/history.py changes --trials=20 --flat=20 --keep=DIR
    python benchmarks/history.py bisect --trials=20 --flat=20
    python benchmarks/history.py time --trials=5

Install the peers with `pip install asv virtualenv apache-otava`, and hyperfine from its package; one that is absent is
left out. With --keep, the histories and their samples stay in DIR, and a second run only judges them again.
"""

import argparse
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median, stdev

import ckrepo
from ckrepo_modules.common.levels import level_of
from ckrepo_modules.common.statistics import median_interval
from ckrepo_modules.experiment.selection import select_table
from made_histories import make_history, random_steps

CK_LITE = [sys.executable, "-m", "ckrepo"]
# Run by the peers' own Python. It reads [[values, weights], ...], and prints where each series' steps start.
DETECTORS = {
    "asv": "from asv.step_detect import detect_steps\n"
    "def find(y, w): s = detect_steps(y, w); return [(b[0], b[2] / a[2]) for a, b in zip(s, s[1:])]",
    "Otava": "from otava.analysis import compute_change_points\n"
    "def find(y, w): return [(int(c.index), c.stats.mean_2 / c.stats.mean_1) for c in compute_change_points(y)[0]]",
}
DRIVER = "\nimport json, sys\nprint(json.dumps([find(*series) for series in json.load(sys.stdin)]))"
# A chain of dependent instructions, whose speed hardly changes with what else the processor runs.
SPIN = """long atol(char *);
int main(int count, char **words) {
    unsigned long x = count;
    for (long i = 1000 * atol(words[1]); i; i--) { x ^= x << 13; x ^= x >> 7; x ^= x << 17; }
    return !x;
}"""
LEAST_STEP = 1.03  # ours by default; the peers are also scored with it, as it spares them false steps


def timed(command: list[str], directory: Path) -> tuple[float, subprocess.CompletedProcess[str]]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return time.perf_counter() - started, done


def ours(directory: Path, *words: str) -> tuple[float, dict]:
    seconds, done = timed([*CK_LITE, *words, "--out=json"], directory)
    if done.returncode not in (0, 3):
        raise SystemExit(done.stdout[-2000:] + done.stderr)
    return seconds, json.loads(done.stdout)


def trials(options: argparse.Namespace) -> Iterator[tuple[str, bool, random.Random]]:
    """With and without steps in turn, so that both meet the same machine."""
    for number in range(max(options.trials, options.flat)):
        for kind, count in (("stepped", options.trials), ("flat", options.flat)):
            if number < count:
                name = f"{options.part}-{kind}-{options.seed}-{number}"
                yield name, kind == "stepped", random.Random(name)


def asv(options: argparse.Namespace, directory: Path, *words: str) -> tuple[float, str]:
    """Its machine file and its environment are made first, and are not timed."""
    command = [options.peers, "-m", "asv"]
    if not (directory / "env").exists():
        for preparation in (["machine", "--yes"], ["setup"]):  # the second exits with 1 when it succeeds
            subprocess.run([*command, *preparation], cwd=directory, capture_output=True)
    seconds, done = timed([*command, *words], directory)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return seconds, done.stdout


def has(options: argparse.Namespace, module: str) -> bool:
    return not subprocess.run([options.peers, "-c", f"import {module}"], capture_output=True).returncode


def series_of(experiment: str, commits: list[str]) -> list[list[float]]:
    """The medians, with weights from their intervals, as asv takes them."""
    rows = {row["commit"]: row for row in ckrepo.access(["table", f"experiment:{experiment}"])["rows"]}
    widths = [(rows[commit]["time_ms_high"] or 1) - (rows[commit]["time_ms_low"] or 0) for commit in commits]
    return [[rows[commit]["time_ms"] for commit in commits], [2 / max(width, 1e-9) for width in widths]]


def floors_of(experiment: str) -> list[list[float]]:
    """The very numbers that `changes` judges, so that only the detectors differ."""
    levels = [
        level_of(point["samples"]["time_ms"])
        for point in select_table(ckrepo.Target("", "experiment", experiment)).points()
    ]
    return [[math.exp(level.log) for level in levels], [1] * len(levels)]


def judge_changes(options: argparse.Namespace, root: Path) -> None:
    floors = {}
    truths, series, own_series, seconds, found = [], [], {}, defaultdict(list), defaultdict(list)
    for name, has_steps, draw in trials(options):
        directory, note = root / name, root / f"{name}.json"
        steps = random_steps(draw, options.commits, options.steps) if has_steps else {}
        if not note.exists():
            shutil.rmtree(directory, ignore_errors=True)
            facts = {"commits": make_history(directory, options.commits, steps, draw), "load": os.getloadavg()[0]}
            facts["ck-lite"] = ours(directory, "run", "--path=bench", "--commits=all", f"--record={name}", "--again")[0]
            note.write_text(json.dumps(facts))
        facts = json.loads(note.read_text())
        if "asv" not in facts and len(truths) < options.asv_trials and has(options, "asv"):
            facts["asv"] = asv(options, directory, "run", "ALL")[0]
            ours(directory, "import", f"experiment:asv-{name}", "--file=results")
            note.write_text(json.dumps(facts))
        if "asv" in facts:
            own_series[len(truths)] = series_of(f"asv-{name}", facts["commits"])
        for key in ("ck-lite", "asv", "load"):
            seconds[key] += [facts[key]] if key in facts else []
        rows = ours(directory, "changes", f"experiment:{name}")[1]["rows"]
        found["ck-lite"].append((steps, [(facts["commits"].index(row["commit"]), row["ratio"]) for row in rows]))
        floors[len(truths)] = floors_of(name)
        truths.append(steps)
        series.append(series_of(name, facts["commits"]))
    inputs = {"on our floors": floors, "on our medians": dict(enumerate(series)), "on asv's samples": own_series}
    for peer, code in DETECTORS.items():
        for source, given in inputs.items() if has(options, peer.lower()) else ():
            text = json.dumps(list(given.values()))
            done = subprocess.run(
                [options.peers, "-c", code + DRIVER], input=text, capture_output=True, text=True, check=True
            )
            for index, places in zip(given, json.loads(done.stdout), strict=True):
                found[f"{peer} {source}"].append((truths[index], places))
                large = [(place, ratio) for place, ratio in places if max(ratio, 1 / ratio) > LEAST_STEP]
                found[f"{peer} {source}, steps over 3%"].append((truths[index], large))
    print(
        "| tool | steps at the exact commit | other steps there | flat histories with a false step |\n|---|---|---|---|"
    )
    for tool, outcomes in found.items():
        pairs = [(set(truth), {place for place, _ in places}) for truth, places in outcomes]
        stepped, flat = [pair for pair in pairs if pair[0]], [places for truth, places in pairs if not truth]
        exact = f"{sum(len(a & b) for a, b in stepped)} of {sum(len(a) for a, _ in stepped)}"
        print(f"| {tool} | {exact} | {sum(len(b - a) for a, b in stepped)} | {sum(map(bool, flat))} of {len(flat)} |")
    for tool in ("ck-lite", "asv"):
        if seconds[tool]:
            print(f"{tool} measured a history in {median(seconds[tool]):.0f} s (median of {len(seconds[tool])})")
    print(f"the load average meanwhile was {median(seconds['load']):.1f}")


def judge_bisect(options: argparse.Namespace, root: Path) -> None:
    right, seconds, asked = Counter(), defaultdict(list), 0
    for name, has_step, draw in trials(options):
        shutil.rmtree(directory := root / name, ignore_errors=True)
        place = draw.randrange(1, options.commits)
        commits = make_history(directory, options.commits, {place: 1.1} if has_step else {}, draw)
        truth = commits[place] if has_step else None
        took, result = ours(directory, "bisect", "--path=bench", f"--good={commits[0]}", "--bad=HEAD")
        answers = {"ck-lite": (took, result["commit"] == truth)}
        if (asked := asked + 1) <= options.asv_trials and has(options, "asv"):
            took, printed = asv(options, directory, "find", f"{commits[0]}..HEAD", "time_work")
            named = re.search(r"Greatest regression found: (\w+)", printed)
            answers["asv find"] = took, truth.startswith(named[1]) if named and truth else not (named or truth)
        for tool, (took, is_right) in answers.items():
            right[tool, has_step] += is_right
            seconds[tool, has_step].append(took)
        print(name, f"load {os.getloadavg()[0]:.1f}", answers, file=sys.stderr, flush=True)
    if pairs := list(zip(seconds["ck-lite", True], seconds["asv find", True], strict=False)):
        print(f"with a step, bisect took {median(a / b for a, b in pairs):.2f} of asv's time (median of {len(pairs)})")
    print("| tool | history | right | median seconds |\n|---|---|---|---|")
    for (tool, has_step), times in sorted(item for item in seconds.items() if item[1]):
        kind = "a step of 10%" if has_step else "no step"
        print(f"| {tool} | {kind} | {right[tool, has_step]} of {len(times)} | {median(times):.1f} |")


def hyperfine(options: argparse.Namespace, root: Path, commands: list[str]) -> tuple[float, list[list[float]]]:
    """The seconds that it took, and each command's times in milliseconds."""
    seconds, _ = timed([options.hyperfine, "--export-json=out.json", *commands], root)
    results = json.loads((root / "out.json").read_text())["results"]
    return seconds, [[1e3 * one for one in result["times"]] for result in results]


def judge_time(options: argparse.Namespace, root: Path) -> None:
    """Two commands that do real work, of which the second does a quarter more.

    hyperfine runs before us and after us. How well its second run agrees with its first is the most that drift allows.
    """
    subprocess.run(["cc", "-O1", "-w", "-xc", "-", "-o", root / "spin"], input=SPIN, text=True, check=True)
    per_ms = 100_000 / (1e3 * min(timed(["./spin", "100000"], root)[0] for _ in range(3)))
    headings = ["work", "ours, ms", "hyperfine, ms", "ours within its mean ± σ", "its own second run within that"]
    headings += ["intervals meet", "its own two meet", "verdict", "our s", "hyperfine's s"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for work_ms in (1, 10, 100, 1000):
        commands, seen = [f"./spin {round(per_ms * work_ms * factor)}" for factor in (1, 1.25)], defaultdict(list)
        for _ in range(options.trials):
            their_seconds, before = hyperfine(options, root, commands)
            took, result = ours(root, "time", *commands)
            seen["seconds"].append((took, their_seconds))
            seen["verdict"].append((result["fastest"], result["rows"][0]["verdict"]) == (commands[0], "slower"))
            for point, theirs, again in zip(
                result["points"], before, hyperfine(options, root, commands)[1], strict=True
            ):
                seen["times"].append((point["metrics"]["time_ms"], median(theirs)))
                for who, times in (("ours", point["samples"]["time_ms"]), ("again", again)):
                    (low, high), (their_low, their_high) = median_interval(times), median_interval(theirs)
                    seen[f"{who} within"].append(abs(median(times) - mean(theirs)) <= stdev(theirs))
                    seen[f"{who} meet"].append(low <= their_high and their_low <= high)
        times, seconds = (
            [f"{median(side):.3g}" for side in zip(*pairs, strict=True)]
            for pairs in (seen["times"][::2], seen["seconds"])
        )
        keys = "ours within", "again within", "ours meet", "again meet", "verdict"
        counts = [f"{sum(seen[key])} of {len(seen[key])}" for key in keys]
        print("|", " | ".join([f"{work_ms} ms", *times, *counts, *seconds]), "|", flush=True)


def main() -> None:
    parts = {"changes": judge_changes, "bisect": judge_bisect, "time": judge_time}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--trials", type=int, default=20, help="histories with steps, or timings of each size")
    parser.add_argument("--flat", type=int, default=20, help="histories with no step")
    parser.add_argument("--asv-trials", type=int, default=40, help="histories that asv also measures itself")
    parser.add_argument("--commits", type=int, default=60)
    parser.add_argument("--steps", type=int, default=5, help="in each history, for `changes`")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="the directory to work in; by default a temporary one")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has asv and Otava")
    parser.add_argument("--hyperfine", default="hyperfine")
    options = parser.parse_args()
    if options.part == "time" and not shutil.which(options.hyperfine):
        raise SystemExit("hyperfine is not installed; name it with --hyperfine")
    with tempfile.TemporaryDirectory() as temporary:
        root = (options.keep or Path(temporary)).absolute()
        root.mkdir(parents=True, exist_ok=True)
        os.environ |= {"CK_LITE_HOME": str(root / "home"), "HOME": str(root)}  # asv writes a machine file there
        parts[options.part](options, root)
    print(f"{len(os.sched_getaffinity(0))} usable cores, and a load average of {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
