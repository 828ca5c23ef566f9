import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from work_trees import init_and_commit

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "ckrepo": "ckrepo",
    "ckrepo_modules": "modules/ckrepo_modules",
    "ckrepo_entries": "entries",
    "ckrepo_kernels": "kernels",
}


def files(root):
    return {
        str(path.relative_to(root)) for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


def pip(*words):
    command = [sys.executable, "-m", "pip", *words, "--no-index", "--no-deps", "--no-build-isolation"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_has_every_file_and_runs_anywhere(tmp_path, monkeypatch, route):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in PACKAGES.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, source)
    if route == "wheel":
        pip("wheel", source, "--wheel-dir", tmp_path)
        pip("install", "--target", site, *tmp_path.glob("*.whl"))
    else:
        init_and_commit(source, ".")
        pip("install", "--target", site, f"git+{source.as_uri()}")
    for package, folder in PACKAGES.items():
        assert files(site / package) == files(source / folder)
    monkeypatch.setenv("PYTHONPATH", str(site))

    def ck_lite(*words):
        return json.loads(
            subprocess.run([site / "bin" / "ck-lite", *words, "--out=json"], stdout=subprocess.PIPE, check=True).stdout
        )

    assert Path(ck_lite("find", "program:sgemm")["path"]).is_relative_to(site)
    assert ck_lite("run", "program:sgemm", "--n=64")["points"][0]["verified"]
