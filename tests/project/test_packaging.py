import json
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from work_trees import init_and_commit

ROOT = Path(__file__).parents[2]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
PACKAGES = {name: SETUPTOOLS["package-dir"].get(name, name) for name in SETUPTOOLS["packages"]}


def files(root):
    return {
        str(path.relative_to(root)) for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


def test_an_installed_copy_has_every_file_and_runs_anywhere(tmp_path, monkeypatch):
    """pip builds a wheel from the commit, so this finds a file that either git or the wheel leaves out."""
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in PACKAGES.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, source)
    init_and_commit(source, ".")
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, f"git+{source.as_uri()}"], check=True)
    for package, folder in PACKAGES.items():
        assert files(site / package) == files(source / folder)
    monkeypatch.setenv("PYTHONPATH", str(site))

    def ck_lite(*words):
        return json.loads(
            subprocess.run([site / "bin" / "ck-lite", *words, "--out=json"], stdout=subprocess.PIPE, check=True).stdout
        )

    assert Path(ck_lite("find", "program:sgemm")["path"]).is_relative_to(site)
    assert ck_lite("run", "program:sgemm", "--n=64")["points"][0]["verified"]


@pytest.mark.skipif(not list(metadata.distributions(name="intel-opencl-rt")), reason="the extra [cpu] is not installed")
def test_the_runtime_that_the_cpu_extra_installs_is_found(ck, monkeypatch):
    for name in ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"):
        monkeypatch.delenv(name, raising=False)
    assert "Intel(R) OpenCL" in {device["platform"] for device in ck("list", "device")["lst"] if device["usable"]}
