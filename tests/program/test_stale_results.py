"""Nothing old stands in for what was edited."""

import os
import py_compile
import shutil
import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

import ckrepo
from programs import copy_program, edit, statuses, write_program

pytestmark = pytest.mark.usefixtures("forked_workers")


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


def outcomes(change, **keys):
    """The status of a recorded run and whether it was reused: twice, and then after the change."""

    def run():
        result = ckrepo.access({"action": "run", "repetitions": 1, "record": "e", **keys})
        assert "points" in result, result["error"]
        return result["points"][0]["status"], bool(result["points"][0].get("reused"))

    before = [run(), run()]
    change()
    return [*before, run()]


def went(first, then):
    return [(first, False), (first, True), (then, False)]


@pytest.fixture
def outside():
    (folder := Path("outside").absolute()).mkdir()
    return folder


def make_library(folder, kind, code):
    (folder / "code.c").write_text(f"int code(void) {{ return {code}; }}")
    steps = {"a": "cc -c code.c && ar rc libcode.a code.o", "so": "cc -shared -fPIC -o libcode.so code.c"}
    subprocess.run(steps[kind], shell=True, cwd=folder, check=True)


@pytest.mark.parametrize("way", ["variable", "makefile", "shadowed"])
def test_a_header_that_only_the_compiler_finds_is_watched(ck, monkeypatch, outside, way):
    (header := outside / "code.h").write_text("#define CODE 0")
    if way == "makefile":
        path = command(["Makefile", "main.c"], build=["make"], command=["./a.out"])
        (path / "Makefile").write_text(f"a.out: main.c\n\tcc -I{outside} main.c\n")
    else:
        monkeypatch.setenv("CPATH", f"{outside}/first:{outside}")
        (outside / "first").mkdir()
        path = command(build=["cc", "main.c"], command=["./a.out"])
    (path / "main.c").write_text("#include <code.h>\nint main() { return CODE; }")
    edited = outside / "first" / "code.h" if way == "shadowed" else header
    assert outcomes(lambda: edited.write_text("#define CODE 1"), path=path) == went("ok", "crashed")


def test_a_failed_build_is_tried_again_once_its_header_is_there(ck, monkeypatch, outside):
    monkeypatch.setenv("CPATH", str(outside))
    path = command(build=["cc", "main.c", "-DX={X}"], command=["./a.out"], tune={"X": [1, 2, 3]})
    (path / "main.c").write_text("#include <code.h>\nint main() { return 0; }")
    assert outcomes((outside / "code.h").touch, path=path, X="all") == went("build_failed", "ok")


@pytest.mark.parametrize("kind", ["a", "so"])
def test_a_linked_library_is_watched(ck, outside, kind):
    make_library(outside, kind, 0)
    path = command(build=["cc", "main.c", f"-L{outside}", f"-Wl,-rpath,{outside}", "-lcode"], command=["./a.out"])
    (path / "main.c").write_text("int code(void); int main() { return code(); }")
    assert outcomes(lambda: make_library(outside, kind, 1), path=path) == went("ok", "crashed")


@pytest.mark.parametrize(
    ("words", "name", "right", "wrong"),
    [
        (["sh", "-c", ". HERE/part"], "part", "exit 0", "exit 1"),
        (["grep", "yes", "HERE/data"], "data", "yes", "no"),
        (["sh", "-c", "tool"], "tool", "#!/bin/sh\nexit 0", "#!/bin/sh\nexit 1"),
        ([sys.executable, "-S", "-c", "import part"], "part.py", "exit = 0", "raise SystemExit(1)"),
    ],
)
def test_what_a_command_reads_elsewhere_is_watched(ck, monkeypatch, outside, words, name, right, wrong):
    for variable in ("PATH", "PYTHONPATH"):
        monkeypatch.setenv(variable, str(outside), prepend=":")
    (file := outside / name).write_text(right)
    file.chmod(0o755)
    path = command(command=[word.replace("HERE", str(outside)) for word in words])
    assert outcomes(lambda: file.write_text(wrong), path=path) == went("ok", "crashed")


def test_a_tool_that_comes_first_on_the_path_now_is_noticed(ck, monkeypatch, outside):
    monkeypatch.setenv("PATH", str(outside), prepend=":")
    path = command(command=["sh", "-c", "uname"])
    assert outcomes(lambda: (outside / "uname").symlink_to("/bin/false"), path=path) == went("ok", "crashed")


def test_a_timeout_stands_until_what_hung_is_mended(ck, outside, limit_only):
    (part := outside / "part").write_text(f"touch {outside}/hung; sleep 600")
    limit_only(lambda *_: "sleep" in part.read_text() and (outside / "hung").exists())
    path = command(command=["sh", "-c", f". {part}"])
    assert outcomes(lambda: part.write_text(":"), path=path, timeout="1s") == went("timeout", "ok")


def test_paths_stay_in_the_cache_and_without_them_a_point_is_measured_again(ck, outside):
    (outside / "data").touch()
    path = command(command=["sh", "-c", f"cat {outside}/data"])
    lose = partial(shutil.rmtree, ckrepo.home.cache_dir() / "dependencies")
    assert outcomes(lose, path=path) == went("ok", "ok")
    assert "outside" not in str(ck("run", path=path, record="e", repetitions=1)["points"])


def test_a_damaged_build_is_made_again(ck, home):
    path = command(build=["cp", "/bin/true", "app"], command=["./app"])
    ck("run", path=path, repetitions=1)
    (built,) = home.glob("cache/builds/*/*/app")
    built.write_bytes(b"\x7fELF")
    assert statuses(ck("run", path=path, repetitions=1)) == ["ok"]


def test_where_reads_cannot_be_watched_all_is_built_and_measured_again(cli):
    """Linux lets only one process listen, so a run inside a watched command is not watched itself."""
    log = Path("builds").absolute()
    inner = command(build=["sh", "-c", f"echo >> {log}"], command=["true"])
    twice = (
        f"for i in 1 2; do {sys.executable} -m ckrepo run --path={inner} --record=e --repetitions=1 --out=json; done"
    )
    outer = {"build": ["sh", "-c", twice], "command": ["true"]}
    printed = cli("compile", "--path", write_program("outer", {"variants": {"v": outer}}), "--out=json").stdout
    assert printed.count("dependencies") == 2 and printed.count("unknown") >= 2
    assert log.read_text() == "\n\n"


def doubling(**keys):
    arrays = {"x": {"shape": [4]}, "y": {"shape": [4], "output": True}}
    variant = {"function": keys.pop("function", "def f(x): return 2 * x")}
    return {"arrays": arrays, "reference": "def f(x): return 2 * x", "variants": {"v": variant}} | keys


@pytest.fixture
def helper(monkeypatch, outside):
    monkeypatch.syspath_prepend(outside)
    (file := outside / "helper.py").write_text("FACTOR = 2")
    py_compile.compile(file)
    return file


def quickly_edited(file):
    """Within the second, for all that Python's bytecode can tell."""
    before = file.stat()
    edit(file, "2", "3")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_dict_programs_function_is_measured_again_when_its_helper_changes(ck, helper):
    def function(x):
        import helper

        return helper.FACTOR * x

    assert outcomes(lambda: quickly_edited(helper), program=doubling(function=function)) == went("ok", "wrong_result")


@pytest.mark.parametrize("factor", ["__import__('helper').FACTOR", "int(open('outside/helper.py').read()[-1])"])
def test_a_cached_reference_is_computed_again_when_what_it_read_changes(ck, helper, factor):
    log = Path("computed").absolute()
    slow = f"import time\ndef f(x):\n    time.sleep(0.05)\n    print(file=open('{log}', 'a'))\n    return {factor} * x"
    program = doubling(reference=slow)
    ck("run", program=program, repetitions=1)
    computed = log.read_text()

    def change():
        assert log.read_text() == computed
        quickly_edited(helper)

    assert outcomes(change, program=program) == went("ok", "wrong_result")


def test_a_module_of_the_same_name_in_another_folder_is_noticed(ck, monkeypatch, helper):
    Path("other").mkdir()
    Path("other/helper.py").write_text("FACTOR = 3")
    program = doubling(function="from helper import FACTOR\ndef f(x): return FACTOR * x")

    def change():
        sys.path.remove(str(helper.parent))
        monkeypatch.syspath_prepend(Path("other").absolute())

    assert outcomes(change, program=program) == went("ok", "wrong_result")


def test_a_library_that_a_function_loads_is_watched(ck, monkeypatch, outside):
    make_library(outside, "so", 2)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(outside), prepend=":")
    program = doubling(function="import ctypes\nK = ctypes.CDLL('libcode.so').code()\ndef f(x): return K * x")
    assert outcomes(lambda: make_library(outside, "so", 3), program=program) == went("ok", "wrong_result")


def test_a_function_that_starts_a_process_is_always_measured_again(ck):
    program = doubling(function="import subprocess\nsubprocess.run('true')\ndef f(x): return 2 * x")
    assert outcomes(lambda: None, program=program) == [("ok", False)] * 3


SCRIPT = """
import dataclasses, sys, ckrepo
{decorator}
@dataclasses.dataclass
class Scale:
    by: int = {factor}
@compiled
def twice(x):
    return 2 * x
def function(x):
    return twice(x) * Scale().by if "a" in {{"a", "b", "c", "d"}} else None
arrays = {{"x": {{"shape": [4]}}, "y": {{"shape": [4], "output": True}}}}
program = {{"arrays": arrays, "check": lambda: True, "variants": {{"v": {{"function": function}}}}}}
(point,) = ckrepo.access({{"action": "run", "program": program, "repetitions": 1}})["points"]
print(point["status"], point["provenance"]["source_hash"])
"""


@pytest.mark.parametrize("decorator", ["compiled = lambda f: f", "from numba import njit as compiled"])
def test_a_dict_program_has_one_revision_in_every_process(decorator):
    if "numba" in decorator and not find_spec("numba"):
        pytest.skip("numba is not installed")

    def revision(name, factor, blank_lines):
        Path(name).write_text("\n" * blank_lines + SCRIPT.format(decorator=decorator, factor=factor))
        env = os.environ | {"CK_LITE_HOME": str(Path(f"home-{name}").absolute()), "PYTHONHASHSEED": str(blank_lines)}
        return subprocess.run([sys.executable, name], env=env, check=True, capture_output=True, text=True).stdout

    first = revision("a.py", 1, 1)
    assert first.startswith("ok") and first == revision("b.py", 1, 2) != revision("c.py", 2, 1)


@pytest.mark.parametrize("reader", ["command", "build", "function", "reference"])
def test_a_variable_that_the_source_names_counts(monkeypatch, reader):
    monkeypatch.setenv("MY_FACTOR", "2")
    if reader in ("function", "reference"):  # slow enough to be cached
        keys = {"program": doubling(**{reader: lambda x: time.sleep(0.03) or int(os.environ["MY_FACTOR"]) * x})}
    else:
        keys = {"path": command(**{"command": ["true"], reader: ["sh", "-c", "test $MY_FACTOR = 2"]})}
    failure = {"command": "crashed", "build": "build_failed"}.get(reader, "wrong_result")
    assert outcomes(lambda: monkeypatch.setenv("MY_FACTOR", "3"), **keys) == went("ok", failure)


def test_a_file_elsewhere_is_an_input_unless_the_command_first_writes_it(outside):
    (file := outside / "file").write_text("a")
    path = command(command=["sh", "-c", f"echo b > {file}; cat {file}"])
    assert outcomes(lambda: file.write_text("c"), path=path) == [("ok", False), ("ok", True), ("ok", True)]
    path = command(command=["sh", "-c", f"grep b {file} && echo b > {file}"])
    file.write_text("b")
    assert outcomes(lambda: file.write_text("c"), path=path)[-1] == ("crashed", False)
