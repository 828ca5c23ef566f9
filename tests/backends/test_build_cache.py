"""A cached binary stands in only for the build that made it."""

import json
from pathlib import Path

import pytest

from ckrepo_modules.engine.build_pool import BuildPool
from programs import copy_program, statuses, write_program


def binaries(home):
    return set((home / "cache" / "builds").glob("*/binary"))


@pytest.mark.kernels
def test_a_drivers_variable_makes_a_new_build_and_a_new_point(ck, home, monkeypatch):
    keys = {"path": copy_program("double"), "repetitions": 1, "record": "e"}
    ck("run", **keys)
    before = binaries(home)
    monkeypatch.setenv("CL_CONFIG_CPU_TARGET_ARCH", "corei7")
    (point,) = ck("run", **keys)["points"]
    assert binaries(home) > before and not point.get("reused")
    assert "corei7" not in json.dumps(point)
    monkeypatch.delenv("CL_CONFIG_CPU_TARGET_ARCH")
    assert ck("run", **keys)["points"][0]["reused"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        *((name, True) for name in ("POCL_WORK_GROUP_METHOD", "RUSTICL_FEATURES", "CUDA_FORCE_PTX_JIT")),
        *((name, True) for name in ("AMD_OCL_BUILD_OPTIONS_APPEND", "OCLGRIND_BUILD_OPTIONS", "LP_NUM_THREADS")),
        *((name, False) for name in ("CUDA_VISIBLE_DEVICES", "POCL_CACHE_DIR", "OCL_ICD_FILENAMES", "CLICOLOR")),
    ],
)
def test_which_variables_count(name, counts, monkeypatch):
    from ckrepo_modules.backends.opencl.variables import driver_variables

    monkeypatch.setenv(name, "1")
    assert (name in driver_variables()) == counts


@pytest.mark.kernels
def test_a_damaged_binary_is_built_again(ck, cli, home):
    directory = copy_program("double")
    ck("compile", path=directory, V="1,2,4", WG="64,128")
    files = sorted(binaries(home))
    whole = files[0].read_bytes()
    middle = len(whole) // 2
    damaged = [b"", whole[:middle], whole[:middle] + b"\xff" * 64 + whole[middle + 64 :], whole]
    for file, content in zip(files, damaged, strict=False):
        file.write_bytes(content)
    Path(files[3].parent, "checksum").write_bytes(Path(files[0].parent, "checksum").read_bytes())  # another's
    Path(files[4].parent, "checksum").write_bytes(b"\xff[")
    Path(files[5].parent, "checksum").unlink()
    done = cli("run", "--path", directory, "--V=all", "--WG=all", "--repetitions=1", "--out=json")
    assert statuses(json.loads(done.stdout)) == ["ok"] * 6
    assert all(file.read_bytes() != content for file, content in zip(files, damaged[:3], strict=False))
    assert all(file.with_name("checksum").read_text().startswith(file.parent.name) for file in files)


@pytest.mark.parametrize("launches", [1, 2])
def test_what_is_built_starts_no_builder(ck, monkeypatch, launches):
    launch = [{"kernel": "k", "args": ["y"], "global": 1, "defines": {"STEP": step}} for step in range(launches)]
    variants = {"v": {"source": "k.cl", "tune": {"V": [1, 2, 3]}, "launch": launch}}
    description = {"arrays": {"y": {"shape": [1], "output": True}}, "variants": variants}
    path = write_program("p", description, k_cl="__kernel void k(__global float* y) { *y = V + STEP; }")
    ck("compile", path=path, V="all")
    submitted = []
    monkeypatch.setattr(BuildPool, "submit", lambda pool, job, timeout: submitted.append(job))
    ck("autotune", path=path)
    assert not submitted
