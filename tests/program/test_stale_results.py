"""Nothing old stands in for what was edited."""

import subprocess
from pathlib import Path

import pytest

from programs import copy_program, edit, statuses, write_program


@pytest.mark.parametrize("options", ["[-Iheaders]", "[-I, headers]", "-DX=1 -I headers", "[-IHERE/outside]"])
def test_a_header_in_an_include_folder_counts_as_source(ck, options):
    directory = copy_program("double")
    folder = Path("outside") if "HERE" in options else directory / "headers"
    folder.mkdir()
    header = (directory / "factor.h").rename(folder / "factor.h")
    options = options.replace("HERE", str(Path.cwd()))
    edit(directory / "program.yaml", "    source:", f"    options: {options}\n    source:")
    ck("run", path=directory, repetitions=1)
    edit(header, "2", "3")
    assert statuses(ck("run", path=directory, repetitions=1, expect=4)) == ["wrong_result"]


def command(files=(), **keys):
    return write_program("command", {"files": list(files), "variants": {"v": {"runner": "command", **keys}}})


def test_sources_and_scripts_outside_the_program_count_as_source(ck):
    source, script = Path("main.c").absolute(), Path("start.py").absolute()
    source.write_text("int main() { return 0; }")
    script.write_text("import os, lib.name\nos.execv(lib.name.APP, ['app'])")
    Path("lib").mkdir()
    Path("lib/name.py").write_text("APP = './app'")
    directory = command(build=["cc", str(source), "-o", "app"], command=["python3", "-B", str(script)])
    keys = {"path": directory, "repetitions": 1, "record": "e"}
    ck("run", **keys)
    edit(Path("lib/name.py"), "./app", "./none")
    assert "FileNotFoundError" in ck("run", **keys, expect=4)["points"][0]["message"]
    edit(Path("lib/name.py"), "./none", "./app")
    edit(source, "0", "3")
    assert "status 3" in ck("run", **keys, expect=4)["points"][0]["message"]


def test_make_rebuilds_what_was_built_by_hand_and_heeds_the_environment(ck, monkeypatch):
    directory = command(["Makefile", "main.c"], build=["make"], command=["./prog"])
    (directory / "Makefile").write_text("prog: main.c\n\tcc $(CFLAGS) -o prog main.c\n")
    (directory / "main.c").write_text("int main() { return CODE; }")
    subprocess.run(["cc", "-DCODE=0", "-o", "prog", "main.c"], cwd=directory, check=True)
    for code in (3, 4):
        monkeypatch.setenv("CFLAGS", f"-DCODE={code}")
        assert f"status {code}" in ck("run", path=directory, record="e", expect=4)["points"][0]["message"]


@pytest.mark.parametrize("build", [["make", "-C", "/project"], ["cc", "main.c", "-o", "/project/app"]])
def test_a_build_in_one_outside_place_is_refused(ck, build):
    assert "outside the program" in ck("run", path=command(build=build, command=["true"]), expect=1)["error"]


@pytest.mark.parametrize("runner", ["python", "command"])
def test_another_thread_count_is_another_measurement(ck, monkeypatch, runner):
    keys = (
        {"path": copy_program("double"), "variant": "numpy"}
        if runner == "python"
        else {"path": command(command=["true"])}
    )
    reused = []
    for threads in "112":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        reused.append(ck("run", **keys, repetitions=1, record="e")["points"][0].get("reused"))
    assert reused == [None, True, None]


@pytest.mark.parametrize("code", ["K = READ\ndef double(x): return K * x", "def double(x): return READ * x"])
def test_a_file_that_python_code_reads_must_be_declared(ck, code):
    directory = copy_program("double")
    (directory / "k.txt").write_text("2")
    read = "np.loadtxt(Path(__file__).parent / 'k.txt')"
    (directory / "own.py").write_text(f"import numpy as np\nfrom pathlib import Path\n{code.replace('READ', read)}")
    edit(directory / "program.yaml", "reference: reference.py", "reference: own.py")
    assert "reads k.txt; list that under 'files'" in ck("run", path=directory, expect=1)["error"]
    edit(directory / "program.yaml", "reference:", "files: [k.txt]\nreference:")
    ck("run", path=directory, repetitions=1, record="e")
    (directory / "k.txt").write_text("3")
    assert statuses(ck("run", path=directory, repetitions=1, record="e", expect=4)) == ["wrong_result"]
