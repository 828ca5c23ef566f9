"""Time `import dataset` beside SciPy's Matrix Market reader, each as a fresh process, in turns.

ck-lite also converts to CSR, writes the arrays to disk and takes their checksum. SciPy is timed reading alone, and
reading and converting.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse


def write_files(directory: Path, entries: int) -> dict[str, Path]:
    side = max(entries // 10, 100)
    matrix = scipy.sparse.random_array((side, side), density=entries / side**2, format="csc", rng=0).tocoo()
    files = {name: directory / f"{name}.mtx" for name in ("general", "symmetric", "aligned")}
    scipy.io.mmwrite(files["general"], matrix)
    lower = scipy.sparse.tril(matrix)
    scipy.io.mmwrite(files["symmetric"], lower + lower.T, symmetry="symmetric")
    matrix.data -= 0.5
    scipy.io.mmwrite(files["aligned"], matrix, precision=14)
    # As NIST's files are: a space stands where a positive value has no sign.
    codes = np.fromfile(files["aligned"], np.uint8)
    points = np.flatnonzero(codes == ord("."))
    np.insert(codes, points[codes[points - 2] == ord(" ")] - 1, ord(" ")).tofile(files["aligned"])
    return files


def seconds(words: list[str]) -> float:
    with tempfile.TemporaryDirectory() as home:
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, *words], capture_output=True, check=True, env=os.environ | {"CK_LITE_HOME": home}
        )
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=3, help="the best of this many counts")
    options = parser.parse_args()
    print("| file | MB | ck-lite s | mmread s | with tocsr s | ck-lite / mmread | ck-lite / with tocsr |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, file in write_files(Path(scratch), options.entries).items():
            read = f"import scipy.io; scipy.io.mmread({str(file)!r})"
            commands = [
                ["-m", "ckrepo", "import", "dataset:m", f"--file={file}"],
                ["-c", read],
                ["-c", f"{read}.tocsr()"],
            ]
            ours, alone, converted = np.min([[seconds(words) for words in commands] for _ in range(options.rounds)], 0)
            cells = [ours, alone, converted, ours / alone, ours / converted]
            print(f"| {name} | {file.stat().st_size >> 20} |", " | ".join(f"{cell:.2f}" for cell in cells), "|")


if __name__ == "__main__":
    main()
