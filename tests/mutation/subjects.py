"""The variants to mutate, at small and awkward sizes, and the programs that hold their mutants."""

import difflib
import random
import re
import shutil
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import yaml

from bundled import ROOT
from mutation import wrappers
from mutation.operators import mutations

KERNELS = ROOT / "kernels"
TEMPLATES = ROOT / "modules" / "ckrepo_modules" / "program" / "templates"
ORIGINAL = "original"


@dataclass
class Subject:
    program: str
    variant: str
    count: int  # of edits to try
    params: dict = field(default_factory=dict)
    tuning: dict = field(default_factory=dict)
    derived: dict = field(default_factory=dict)  # replaces the variant's own, where no parameter makes it small
    file: str = ""  # a command's source, or a header to mutate along with the kernel
    within: str = ""
    wrapped: bool = False

    def __str__(self):
        return f"{self.program}-{self.variant}"


def _function(name):
    return rf"def {name}\(.*?(?=\n\n\n|\Z)"


_MATRIX, _PRODUCT = {"rows": 37, "cols": 53}, {"m": 13, "n": 21, "k": 37}
SUBJECTS = [
    Subject("opencl", "simple", 21, {"n": 1003}, {"EACH": 2, "WG": 64}, wrapped=True),
    Subject("opencl", "numpy", 12, {"n": 1003}, wrapped=True),
    Subject("c", "loop", 45, {"n": 1003}, file="dot.c", within=r"size_t n = .*", wrapped=True),
    Subject("command", "awk", 14, {"n": 1003}, file="sum.awk", wrapped=True),
    Subject("python", "blocked", 20, _MATRIX, {"block": 32}, within=_function("blocked"), wrapped=True),
    Subject("python", "plain", 6, _MATRIX, within=_function("plain"), wrapped=True),
    Subject("leftindex", "switching", 70, {"n": 23, "block": 7, "writes": 20}, {"turn_point": 0.2}, wrapped=True),
    Subject("transpose", "naive", 12, _MATRIX, within=r"void naive.*?\n}", wrapped=True),
    Subject("transpose", "tiled", 21, _MATRIX, {"TR": 16, "TC": 16, "WG": 64}),
    Subject("transpose", "blocked", 15, _MATRIX, {"VW": 4, "STRIP": 16, "BR": 128}),
    Subject("transpose", "numpy", 0, _MATRIX, wrapped=True),
    Subject("spmv", "scalar", 15, wrapped=True),
    Subject("spmv", "vector", 18, tuning={"LANES": 4, "AHEAD": 2, "WG": 64}, file="csr.h"),
    Subject("spmv", "cpu_rows", 12, tuning={"VW": 4}),
    Subject("spmv", "scipy", 9, within=r"def scipy_matrix.*?@ x", wrapped=True),
    Subject("sgemm", "SGEMM_NT_1x1", 15, _PRODUCT),
    Subject("sgemm", "SGEMM_NT_4x1_barrier", 15, _PRODUCT, file="column4.h"),
    Subject("sgemm", "cpu", 15, _PRODUCT | {"k": 133}, {"VW": 4, "MR": 4, "NV": 2, "KC": 128}, {"grid": "[0, 2, 1]"}),
    Subject("sgemm", "tiled", 15, _PRODUCT | {"m": 37}, {"BM": 32, "BN": 32, "BK": 8, "TM": 4, "TN": 4}, file="tile.h"),
    Subject("ceilings", "copy", 9, {"megabytes": 1}, {"VW": 4, "WG": 128, "SHARE": 2}),
    Subject("ceilings", "fma", 15, {}, {"VW": 4, "WG": 128, "CHAINS": 2}, {"few": 3072, "steps": 48}),
]


@dataclass
class Mutant:
    kind: str
    change: str
    keys: dict
    file: Path


def write_mutants(subject, seed):
    """A copy of the program whose variants are the original and its mutants. Gives its folder, and those by name."""
    home = TEMPLATES / subject.program
    home = home if home.exists() else ROOT / "entries" / "program" / subject.program
    directory = Path(shutil.copytree(home, Path(str(subject)).absolute()))
    description = yaml.safe_load((directory / "program.yaml").read_text())
    variant = {key: value for key, value in description["variants"][subject.variant].items() if key != "baseline"}
    if subject.derived:
        variant["derived"] = variant["derived"] | subject.derived
    runner = variant.get("runner", "opencl")
    file = variant.get("source") or variant.get("function", "").partition(":")[0] or subject.file
    source = _text(directory, file, subject.file)

    arrays = description.get("arrays", {})
    output = next((name for name, array in arrays.items() if array.get("output")), None)
    edits = islice(mutations(source, random.Random(f"{seed} {subject}"), subject.within), subject.count)
    versions = [(ORIGINAL, "", {}, source), *((kind, _change(source, text), {}, text) for kind, text in edits)]
    if subject.wrapped:
        wrapped = getattr(wrappers, runner)(variant, source, output, output and arrays[output]["shape"])
        versions += [("caching", *version) for version in wrapped]

    mutants = {}
    for number, (kind, change, keys, text) in enumerate(versions):
        name = f"m{number}" if number else ORIGINAL
        path = directory / f"{name}{Path(file).suffix}"
        path.write_text(text)
        keys = yaml.safe_load(yaml.safe_dump(variant | keys, sort_keys=False).replace(file, path.name))
        mutants[name] = Mutant(kind, change, keys, path)
    description["variants"] = {name: mutant.keys for name, mutant in mutants.items()}
    description.pop("plans", None)
    (directory / "program.yaml").write_text(yaml.safe_dump(description, sort_keys=False))
    return directory, mutants


def _text(directory, file, header):
    """A bundled kernel moves into the program's folder, so the headers beside it come too."""
    if (directory / file).exists():
        return (directory / file).read_text()
    folder = (KERNELS / file).parent
    for path in folder.glob("*.h"):
        shutil.copy(path, directory)
    return re.sub(f'#include "{header}"', lambda _: (folder / header).read_text(), (KERNELS / file).read_text())


def _change(source, text):
    lines = difflib.unified_diff(source.splitlines(), text.splitlines(), n=0, lineterm="")
    return "\n".join(islice(lines, 3, None))
