"""Every action, through the command and through access(), at a usual size and at ten times that.

`python benchmarks/actions.py`. It starts with the start-up time of `list` beside that of a bare Python; for that,
install ck-lite without -e, whose import hook slows both.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np

import ckrepo

COMMAND = str(Path(sys.executable).with_name("ck-lite"))
USUAL = {"points": 1000, "entries": 100, "sweep": 10}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def through_command(line: str) -> None:
    subprocess.run([COMMAND, *shlex.split(line)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def through_access(line: str) -> dict:
    result = ckrepo.access(line)
    assert result["return"] == 0, f"{line}: {result['error']}"
    return result


def start_up() -> None:
    def bare() -> None:
        subprocess.run([sys.executable, "-c", "pass"], check=True)

    pairs = [(seconds(bare), seconds(lambda: through_command("list program"))) for _ in range(40)]
    python, ours = map(median, zip(*pairs, strict=True))
    print(f"list program: {ours / python:.1f}x a bare Python start ({ours * 1e3:.0f} ms against {python * 1e3:.0f} ms)")
    first, *repeats = (seconds(lambda: through_command("run program:sgemm")) for _ in range(6))
    print(f"run program:sgemm: {first:.2f} s the first time, then {median(repeats):.2f} s\n")


def prepare(scale: int) -> None:
    rng = np.random.default_rng(0)
    sizes = range(1, USUAL["points"] * scale // 4 + 1)
    rows = [
        f"v{variant},{n},{n ** (1 + variant / 10) / (1 + variant) * rng.uniform(1, 1.05):.6g}"
        for variant in range(4)
        for n in sizes
    ]
    Path("points.csv").write_text("\n".join(["variant,n,time_ms", *rows]))
    space = [
        f"{a},{b},{abs(a - 7) + abs(b - 3) + rng.uniform(1, 2):.5g}"
        for a in range(USUAL["points"] * scale // 20)
        for b in range(20)
    ]
    Path("space.csv").write_text("\n".join(["A,B,time_ms", *space]))
    np.save("array.npy", rng.random(scale << 20))
    Path("point.json").write_text(json.dumps({"experiment_uoa": "added", "dict": {"characteristics": {"time_ms": 1}}}))
    for line in (
        "import experiment:e --file=points.csv",
        "import experiment:space --file=space.csv",
        "add program:p --template=opencl",
    ):
        through_access(line)
    for index in range(USUAL["entries"] * scale):
        through_access(f"add script:s{index} --tags=t{index % 10}")


def commands(scale: int, name: str) -> Iterator[str]:
    """`name` is new each time, for the actions that make something."""
    sweep = f"--n=1000..{1000 * USUAL['sweep'] * scale}:1000"
    yield from ("list script", "search script --tags=t3", "load script:s1", "find script:s1", f"add script:{name}")
    yield from (f"update script:{name} --tags=x", f"cp experiment:e {name}", f"ren experiment:{name} {name}-2")
    yield from (
        f"rm experiment:{name}-2 --force",
        f"import experiment:{name} --file=points.csv",
        "add experiment @point.json",
    )
    yield f"import dataset:{name} --file=array.npy"
    for action in ("table", "best", "list_points", "crossover", "check", "compact"):
        yield f"{action} experiment:e"
    yield from (
        "get experiment:e --flat-keys-list=##characteristics#run#time_ms#min",
        "export experiment:e --file=out.csv",
    )
    yield from (
        f"compare experiment:{name} --baseline=e",
        "plot experiment:e --file=out.png",
        "report experiment:e --file=out.html",
    )
    yield from (f"zip experiment:e --archive_name={name}.zip", f"unzip --file={name}.zip", "list device")
    yield from ("compile program:p", f"run program:p {sweep}", f"run program:p {sweep} --record={name}-run")
    yield f"stats experiment:{name}-run"
    yield from (
        "importance experiment:space",
        "report experiment:space --file=out.html",
        "table experiment:e --file=t.tex",
    )
    yield f"autotune experiment:space --evaluations={20 * scale}"
    yield f"autotune program:p --n={100_000 * scale} --record={name}-tuned --warm-start=none"


def main() -> None:
    columns = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            os.environ["CK_LITE_HOME"] = f"{directory}/home"
            if scale == 1:
                start_up()
            prepare(scale)
            for line in commands(scale, "warm"):
                through_access(line)
            for name, way in (("command", through_command), ("access", through_access)):
                columns.append([seconds(lambda line=line, way=way: way(line)) for line in commands(scale, name)])
            os.chdir("/")
    print(f"Milliseconds, with warm caches. The usual size is {USUAL}.\n")
    print("| action | command | access() | command, 10x | access(), 10x |\n|---|---:|---:|---:|---:|")
    for line, *times in zip(commands(1, "NAME"), *columns, strict=True):
        title = " ".join(
            word.split(":")[0].split("=")[0]
            for word in line.split()
            if word[0] not in "-@N" or word.startswith("--record=NAME-run")
        )
        print(f"| `{title}` | {' | '.join(f'{elapsed * 1e3:,.0f}' for elapsed in times)} |")


if __name__ == "__main__":
    main()
