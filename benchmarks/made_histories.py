"""Git histories of real C code, with steps planted at known commits, that ck-lite and asv can both follow."""

import json
import random
import subprocess
from itertools import pairwise
from pathlib import Path
from shutil import which

ROUNDS = 700_000  # about 2 ms
LIBRARY = """unsigned long work(unsigned long x) {{
    for (long i = 0; i < {rounds}; i++) {{ x ^= x << 13; x ^= x >> 7; x ^= x << 17; }}
    return x;
}}
unsigned long helper_{number}(unsigned long x) {{ return x * {factor}UL + {number}; }}
"""
BENCHMARK = """#include <stdio.h>
#include <time.h>
unsigned long work(unsigned long);
int main(int count, char **words) {
    struct timespec a, b;
    clock_gettime(CLOCK_MONOTONIC, &a);
    unsigned long x = work(count + 88172645463325252UL);
    clock_gettime(CLOCK_MONOTONIC, &b);
    printf("%lu took %.6f ms\\n", x, (b.tv_sec - a.tv_sec) * 1e3 + (b.tv_nsec - a.tv_nsec) / 1e6);
}
"""
PROGRAM = r"""variants:
  work:
    build: [cc, -O2, -o, bench, bench.c, ../src/work.c]
    command: [./bench]
    metrics: {time_ms: 'took (\S+) ms'}
"""
# asv times the same function through ctypes. It builds with the same one call of cc, and makes no wheel.
ASV_BENCHMARK = """import ctypes, os
def setup():
    global work
    work = ctypes.CDLL(os.path.join(os.environ["ASV_ENV_DIR"], "libwork.so")).work
def time_work():
    work(88172645)
"""
ASV = {
    "version": 1,
    "project": "made",
    "repo": ".",
    "branches": ["main"],
    "environment_type": "virtualenv",
    "build_command": [f"{which('cc')} -O2 -shared -fPIC -o {{build_cache_dir}}/libwork.so {{build_dir}}/src/work.c"],
    "install_command": [f"{which('cp')} {{build_cache_dir}}/libwork.so {{env_dir}}/libwork.so"],
    "uninstall_command": [],
}


def git(directory: Path, *words: str) -> str:
    command = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org", *words]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def random_steps(draw: random.Random, commits: int, count: int) -> dict[int, float]:
    """Place -> factor: 5% to 30% either way, and at least three commits from each other and from the ends."""
    while True:
        places = sorted(draw.sample(range(3, commits - 2), count))
        if all(later - earlier >= 3 for earlier, later in pairwise(places)):
            return {place: (1 + 0.05 * 6 ** draw.random()) ** draw.choice((1, -1)) for place in places}


def make_history(directory: Path, commits: int, steps: dict[int, float], draw: random.Random) -> list[str]:
    """Every commit edits the source, so each is built. The benchmarks stay untracked."""
    files = {"bench/bench.c": BENCHMARK, "bench/program.yaml": PROGRAM, "benchmarks/__init__.py": ""}
    files |= {"benchmarks/work.py": ASV_BENCHMARK, "asv.conf.json": json.dumps(ASV), "src/work.c": ""}
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    git(directory, "init", "-q", "-b", "main")
    git(directory, "add", "src")
    rounds = float(ROUNDS)
    for number in range(commits):
        rounds *= steps.get(number, 1)
        source = LIBRARY.format(rounds=round(rounds), number=number, factor=draw.getrandbits(40))
        (directory / "src/work.c").write_text(source)
        git(directory, "commit", "-qam", f"Change {number}")
    return git(directory, "rev-list", "--reverse", "HEAD").split()
