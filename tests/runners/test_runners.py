from pathlib import Path

import numpy as np
import pytest

import ckrepo
from ckrepo_modules.backends.opencl.binaries import _in_users_lines as in_users_lines
from ckrepo_modules.program.loader import load_program
from programs import copy_program, edit, statuses, write_program

pytestmark = pytest.mark.usefixtures("forked_workers")

SCALE = "__kernel void scale(__global const T* x, __global T* y) { int i = get_global_id(0); y[i] = x[i] * (T)FACTOR; }"


def scaling(**changes):
    """A program as a dict."""
    arrays = {"x": {"shape": ["n"], "dtype": "T"}, "y": {"shape": ["n"], "dtype": "T", "output": True}}
    launch = [{"kernel": "scale", "args": ["x", "y"], "global": ["n"]}]
    variant = {"source": SCALE, "tune": {"T": ["float", "double", "int"], "FACTOR": [3.0]}, "launch": launch}
    return {"params": {"n": 64}, "arrays": arrays, "reference": lambda x: 3 * x, "variants": {"k": variant}} | changes


def outcome(program, **keys):
    keys["program" if isinstance(program, dict) else "path"] = program
    result = ckrepo.access({"action": "run", "repetitions": 2, **keys})
    assert "points" in result, result["error"]
    return result["points"][0]["status"], result["points"][0].get("message", "")


@pytest.mark.parametrize("template", ["opencl", "native", "c", "command", "python"])
def test_a_template_runs_as_it_is(ck, template):
    ck("add", "program:mine", template=template)
    points = ck("run", "program:mine", variant="all", repetitions=2)["points"]
    assert all(point["status"] == "ok" and point["verified"] for point in points)


@pytest.mark.kernels
def test_each_element_type_has_its_own_tolerance(ck):
    assert statuses(ck("run", program=scaling(), T="all", repetitions=1)) == ["ok", "ok", "ok"]
    slightly_off = ck("run", program=scaling(), T="float,double", FACTOR=3.000001, repetitions=1, expect=4)
    assert statuses(slightly_off) == ["ok", "wrong_result"]
    loose = scaling(tolerance={"rtol": 1e-3})
    assert statuses(ck("run", program=loose, T="double", FACTOR="3.001,3.1", repetitions=1, expect=4)) == [
        "ok",
        "wrong_result",
    ]


def test_a_notebook_passes_arrays_and_expected_values():
    x = np.array([1, np.inf, np.nan, -0.0, 3e38], np.float32)
    arrays = {"x": x, "y": {"shape": [5], "dtype": np.float32, "output": True}}
    program = scaling(params={"n": 5}, arrays=arrays, reference={"y": 3 * x.astype(np.float64)})
    assert outcome(program) == ("ok", "")
    assert (
        "y[1] is inf, expected -inf" in outcome(program | {"reference": 3 * np.array([1, -np.inf, np.nan, 0, 3e38])})[1]
    )
    assert list(Path().iterdir()) == []


def test_a_notebook_passes_source_text():
    program = scaling(
        reference="from helper import THREE\ndef f(x):\n    return THREE * x", sources={"helper.py": "THREE = 3"}
    )
    assert outcome(program)[0] == "ok"
    assert outcome(program | {"sources": {"helper.py": "THREE = 4"}})[0] == "wrong_result"


@pytest.mark.kernels
@pytest.mark.parametrize(
    "fault", ["", "if (i == 5000000) y[i] += 0.01f;", "if (i == 5000000) ((__global T*)x)[7] = 0;"]
)
def test_large_arrays_are_checked_element_by_element_on_the_device(fault):
    program = scaling(params={"n": 2**23 + 3})
    program["variants"]["k"]["source"] = SCALE.replace("}", fault + "}")
    status, message = outcome(program)
    assert status == ("wrong_result" if fault else "ok")
    assert ("y[5000000]" if "+=" in fault else "changes its input" if fault else "") in message


def test_the_device_and_the_host_give_the_same_error(ck):
    program = scaling(params={"n": 2**23})
    program["variants"]["host"] = {
        "runner": "python",
        "function": lambda x: x * np.float32(3),
        "tune": {"T": ["float"]},
    }
    on_device, on_host = (
        point["metrics"] for point in ck("run", program=program, variant="all", repetitions=1)["points"]
    )
    assert on_device["max_abs_diff"] == on_host["max_abs_diff"] > 0
    assert on_device["rel_error"] == pytest.approx(on_host["rel_error"], rel=1e-9)


def test_large_integers_must_match_exactly():
    x = np.array([2**62 + 1], np.int64)
    program = {"arrays": {"x": x, "y": {"shape": [1], "dtype": "long", "output": True}}, "reference": lambda x: x}
    assert (
        outcome(program | {"variants": {"v": {"runner": "python", "function": lambda x: x - 1}}})[0] == "wrong_result"
    )


STEPS = """
__kernel void first(__global int* x, __global int* t) {
    int i = get_global_id(0);
    if (x[i] != i) *(volatile __global int*)(size_t)8 = 0;  // a crash, unless x was restored
    t[i] = x[i] + 1;
}
__kernel void second(__global int* x, __global const int* t, __local int* l) {
    l[0] = t[get_global_id(0)];
    x[get_global_id(0)] = 2 * l[0];
}
"""


@pytest.mark.kernels
@pytest.mark.parametrize("cold_cache", [False, True])
def test_several_launches_with_scratch_and_an_array_restored_between_repetitions(ck, cold_cache):
    launch = [
        {"kernel": "first", "args": ["x", "t"], "global": ["len(x)"]},
        {"kernel": "second", "args": ["x", "t", "local(4)"], "global": [32], "local": [1]},
        {"kernel": "second", "args": ["t", "x", "local(4)"], "global": [32], "when": "device.type == 'none'"},
    ]
    variant = {"source": STEPS, "arrays": {"t": {"shape": [32], "dtype": "int", "scratch": True}}, "launch": launch}
    arrays = {"x": {"shape": [32], "dtype": "int", "fill": "arange", "output": True}}
    program = {"arrays": arrays, "reference": lambda x: 2 * (x + 1), "variants": {"v": variant}}
    result = ck("run", program=program, repetitions=5, cold_cache=cold_cache, stats=50)
    assert {"kernel v:first", "kernel v:second"} <= {row["name"] for row in result["stats"]["rows"]}


@pytest.mark.kernels
def test_a_build_error_in_a_nested_header_gives_that_file_and_line():
    directory = copy_program("double")
    (directory / "lib").mkdir()
    (directory / "lib" / "inner.h").write_text(
        '#include "../factor.h"\n/*\n#include "../double.cl"\n*/\nint broken(;\n'
    )
    edit(directory / "factor.h", "#define", '#include "lib/inner.h"\n#define')
    assert "lib/inner.h:5:" in outcome(directory)[1]
    edit(directory / "lib" / "inner.h", "int broken(;", "")
    edit(directory / "double.cl", "FACTOR *", "OOPS *")
    assert "double.cl:4:" in outcome(directory)[1]


def test_nvidias_line_numbers_become_the_users():
    directory = copy_program("double")
    text = "#define V 1\n" + load_program(directory, "double").variants["simple"].settings.source.text
    lines = text.splitlines()
    in_header, in_source = (
        1 + next(at for at, line in enumerate(lines) if part in line) for part in ("FACTOR 2", "FACTOR *")
    )
    log = f"<kernel>:{in_source}:14: error: x\n<kernel>:{in_header}:9: note: y\n<kernel>:1:9: note: z"
    assert in_users_lines(log, text) == "double.cl:4:14: error: x\nfactor.h:2:9: note: y\n<kernel>:1:9: note: z"


def test_a_header_that_a_macro_names_counts_as_source():
    directory = copy_program("double")
    edit(directory / "double.cl", '#include "factor.h"', '#define HEADER "factor.h"\n#include HEADER')
    assert outcome(directory)[0] == "ok"
    edit(directory / "factor.h", "2", "3")
    assert outcome(directory)[0] == "wrong_result"


def test_data_from_a_file_a_generator_and_a_reference_file_or_variant(ck):
    directory = copy_program("double")
    x = np.arange(4096.0)
    np.savez(directory / "data.npz", x=x, y=2 * x)
    description = directory / "program.yaml"
    edit(description, "fill: random", "file: data.npz:x")
    edit(description, "reference: reference.py:double", "reference: data.npz")
    assert outcome(directory)[0] == "ok"
    (directory / "make.py").write_text("def make(n, rng):\n    return rng.normal(size=n)")
    edit(description, "file: data.npz:x", "generator: make.py:make")
    assert outcome(directory)[0] == "wrong_result"
    edit(description, "reference: data.npz", "reference: variant:numpy")
    assert [point["verified"] for point in ck("run", path=directory, variant="all")["points"]] == [True, False]
    edit(directory / "factor.h", "2", "3")
    assert outcome(directory)[0] == "wrong_result"


@pytest.mark.parametrize(
    ("function", "status", "words"),
    [
        (lambda x, y: np.copyto(y, x.T), "ok", ""),
        (lambda x: x.T, "wrong_result", "view of its input"),
        (lambda x, y: None, "wrong_result", "never written"),
        (lambda x: (x.T.copy(), x.fill(0))[0], "wrong_result", "changes its input"),
        (lambda x: [[1], [1, 2]], "wrong_result", "must give numbers"),
        (lambda x: (row for row in x), "wrong_result", "never run"),
        (lambda x: 1 / 0, "crashed", "ZeroDivisionError"),
        (lambda x: __import__("os").abort(), "crashed", "signal 6"),
        (lambda xx: None, "launch_failed", "did you mean 'x'?"),
    ],
)
def test_python_variants(function, status, words):
    arrays = {"x": {"shape": [3, 4]}, "y": {"shape": [4, 3], "output": True}}
    program = {
        "arrays": arrays,
        "reference": lambda x: x.T,
        "variants": {"v": {"runner": "python", "function": function}},
    }
    found = outcome(program)
    assert found[0] == status
    assert words in found[1]


def test_what_a_program_prints_stays_off_stdout(cli):
    directory = copy_program("double")
    edit(directory / "reference.py", "    return", "    print('hello')\n    return")
    done = cli("run", "--path", directory, "--variant=numpy", "--out=json")
    assert "hello" not in done.stdout
    assert "hello" in done.stderr


def test_a_programs_own_timers_show_only_when_fine_grained(ck, cli):
    ck("add", "program:mine", template="python")
    assert "einsum" not in cli("run", "program:mine", "--stats=50").stdout
    assert "einsum[" in cli("run", "program:mine", "--stats=50", "--fine-grained", "--wrap=200").stdout


def command(script, params=None, **keys):
    variant = {"runner": "command", "command": ["sh", "script.sh"], **keys}
    return write_program("command", {"params": params or {}, "variants": {"v": variant}}, script_sh=script)


@pytest.mark.parametrize(
    ("script", "keys", "status", "words"),
    [
        ("echo oh no >&2; exit 3", {}, "crashed", "exited with status 3: oh no"),
        ("kill -SEGV $$", {}, "crashed", "signal 11"),
        ("echo FAILED", {"expect": "^PASSED"}, "wrong_result", "does not match"),
        ("echo nothing", {"metrics": {"time_ms": r"took (\d+)"}}, "wrong_result", "no number for time_ms"),
        ("echo took 0.00", {"metrics": {"time_s": r"took (\S+)"}}, "wrong_result", "reports 0.0 as its time_ms"),
        ("echo took -1", {"metrics": {"time_ms": r"took (\S+)"}}, "wrong_result", "reports -1.0 as its time_ms"),
        ("echo took nan", {"metrics": {"time_ms": r"took (\S+)"}}, "wrong_result", "reports nan"),
        ("""echo '{"time_ms": "1 s"}' > m.json""", {"metrics": "m.json"}, "wrong_result", "not a number"),
        ("", {"command": ["{*''}"]}, "launch_failed", "not found"),
        ("", {"command": ["echo", "{*Q}"], "tune": {"Q": ["it's"]}}, "launch_failed", "cannot split"),
        ("", {"command": ["no-such-tool"]}, "launch_failed", "not found"),
        ("", {"build": ["cc", "-x", "c", "-c", "script.sh", "-Werror=nonesuch"]}, "build_failed", "error"),
    ],
)
def test_a_failing_command_is_a_failed_point(script, keys, status, words):
    found = outcome(command(script, **keys))
    assert found[0] == status
    assert words in found[1]


def test_a_compilers_error_gives_the_users_line(ck):
    directory = Path(ck("add", "program:mine", template="c")["path"])
    edit(directory / "dot.c", "sum = 0;", "sum = oops;")
    assert outcome(directory)[1].startswith("dot.c:28:")


def test_a_value_stays_one_argument():
    text = "a b; touch hacked $(x) {y}"
    directory = command(
        'printf "%s|" "$@"', {"text": text}, command=["sh", "script.sh", "{text}", "{{x}}"], expect_file="want.txt"
    )
    (directory / "want.txt").write_bytes(f"{text}|{{x}}|\r\n".encode())
    assert outcome(directory) == ("ok", "")
    assert "line 1 of its output" in outcome(directory, text="other")[1]


def test_metrics_from_a_file_and_peak_memory(ck):
    script = """python3 -c "b'x' * $SIZE * 10**6"; echo '{"time_ms": 2.5, "score": 7}' > m.json"""
    result = ck(
        "run", path=command(script, {"size": 1}, metrics="m.json", env={"SIZE": "{size}"}), size="1,200", repetitions=1
    )
    small, large = (point["metrics"] for point in result["points"])
    assert (large["time_ms"], large["score"]) == (2.5, 7)
    assert min(large["wall_ms"], large["cpu_ms"]) > 0
    assert small["peak_mb"] < 30 < 200 < large["peak_mb"] < 240


def test_a_command_sees_only_declared_files():
    directory = command("cat extra.txt")
    (directory / "extra.txt").write_text("x")
    assert "list that under 'files'" in outcome(directory)[1]
    edit(directory / "program.yaml", "params:", "files: ['*.txt']\nparams:")
    assert outcome(directory)[0] == "ok"


def summing(function, centred):
    def make(n, rng):
        x = rng.uniform(-1, 1, n)
        return x - centred * x.mean()

    arrays = {"x": {"generator": make, "dtype": "float32"}, "total": {"shape": [1], "output": True}}
    variants = {"v": {"runner": "python", "function": function}}
    return {"params": {"n": 100_000}, "arrays": arrays, "reference": lambda x: x.sum(), "variants": variants}


@pytest.mark.parametrize("centred", [False, True])
def test_a_sum_that_cancels_is_right_unless_it_misses_a_term(centred):
    for seed in range(3):
        assert outcome(summing(lambda x: x.cumsum()[-1], centred), seed=seed) == ("ok", "")
        assert outcome(summing(lambda x: x.sum() - 0.05, centred), seed=seed)[0] == "wrong_result"
    stated = summing(lambda x: x.cumsum()[-1], centred) | {"tolerance": {"atol": 0}}
    assert outcome(stated)[0] == ("wrong_result" if centred else "ok")


def test_a_chaotic_reference_does_not_widen_the_tolerance():
    program = summing(lambda x: 0.0, False) | {"reference": lambda x: 2 + 100 * np.sin(1e6 * x.sum())}
    for seed in range(5):
        assert outcome(program, seed=seed)[0] == "wrong_result"


def test_a_metrics_file_gives_numbers_in_quotes_but_not_the_arguments(ck):
    script = """echo '{"time_ms": "2.5", "size": 9, "status": 0, "name": "x"}' > m.json"""
    (point,) = ck("run", path=command(script, {"size": 1}, metrics="m.json"), repetitions=1)["points"]
    assert point["metrics"]["time_ms"] == 2.5
    assert not {"size", "status", "name"} & point["metrics"].keys()


def test_shell_syntax_in_a_command_is_explained(ck):
    assert "no shell reads >" in ck("run", path=command("", command=["echo", "a", ">", "b"]), expect=1)["error"]
    assert "write {{ and }}" in ck("run", path=command("", command=["sh", "-c", "echo ${HOME}"]), expect=1)["error"]
    assert outcome(command("", command=["echo", "{'>'}", "-d", "|"], expect="^> -d [|]$"))[0] == "ok"


COPY = (
    "__kernel void copy(__global const T* x, __global T* y) { int i = get_global_id(0); if (i != MISSED) y[i] = x[i]; }"
)


@pytest.mark.kernels
@pytest.mark.parametrize("variant", ["kernel", "function"])
@pytest.mark.parametrize(
    ("c_type", "x"),
    [
        ("uchar", np.array([1, 2, 165, 4], np.uint8)),
        ("short", np.array([1, 2, 0xA5A5 - 2**16, 4], np.int16)),
        ("uchar", np.array([False, True, True, False])),
        ("float", np.array([1, 2, np.nan, 4], np.float32)),
        ("float2", np.array([1, 2, np.nan, 4], np.complex64)),
    ],
)
def test_an_unwritten_element_is_wrong_even_where_the_poison_is_the_right_value(variant, c_type, x):
    def copy(x, y, MISSED):
        np.copyto(y, x, where=np.arange(4) != MISSED)

    tune = {"MISSED": [-1, 2]}
    launch = [{"kernel": "copy", "args": ["x", "y"], "global": [4]}]
    variants = {
        "kernel": {"source": COPY.replace("T*", f"{c_type}*"), "tune": tune, "launch": launch},
        "function": {"runner": "python", "function": copy, "tune": tune},
    }
    arrays = {"x": x, "y": {"shape": [4], "dtype": x.dtype, "output": True}}
    program = {"arrays": arrays, "reference": {"y": x}, "variants": {variant: variants[variant]}}
    assert outcome(program, MISSED=-1) == ("ok", "")
    status, message = outcome(program, MISSED=2)
    assert status == "wrong_result" and "y[2]" in message and "written" in message


@pytest.mark.kernels
def test_an_unwritten_nan_is_found_in_an_array_that_is_checked_on_the_device():
    launch = [{"kernel": "copy", "args": ["x", "y"], "global": [count := 1 << 23]}]
    variant = {"source": COPY.replace("T*", "float*"), "tune": {"MISSED": [-1, 2]}, "launch": launch}
    arrays = {
        "x": {"dtype": "float32", "generator": lambda: np.where(np.arange(count) == 2, np.nan, 1)},
        "y": {"shape": [count], "dtype": "float32", "output": True},
    }
    program = {"arrays": arrays, "reference": lambda x: x, "variants": {"k": variant}}
    assert outcome(program, MISSED=-1) == ("ok", "")
    assert "unwritten: y[2] is 0.0, expected nan" in outcome(program, MISSED=2)[1]


def test_one_call_of_a_generator_makes_all_the_arrays_that_it_returns_by_name(ck):
    description = {
        "arrays": {name: {"generator": "make.py:pair", "dtype": "float32"} for name in "ab"}
        | {name: {"generator": "make.py:lone"} for name in "cd"}
        | {"room": {"shape": ["2 * len(b)"], "scratch": True}},
        "check": "make.py:check",
        "variants": {"v": {"runner": "python", "function": "make.py:work"}},
    }
    code = """
def pair(rng): return {"a": (values := rng.random(5)), "b": -values}
def lone(rng): return rng.random(5)
def work(room): assert room.shape == (10,)
def check(b, a, d, c): return bool((a == -b).all() and (c != d).all())
"""
    path = write_program("p", description, make_py=code)
    assert outcome(path) == ("ok", "")
    edit(path / "make.py", '"b":', '"bb":')
    assert "make.py:pair gives no array 'b'" in ck("run", path=path, expect=4)["points"][0]["message"]


def test_pocl_has_nothing_left_to_compile_at_the_first_launch(ck, monkeypatch):
    if not any("Portable" in device["platform"] for device in ck("list", "device")["lst"]):
        pytest.skip("PoCL is not installed")
    monkeypatch.setenv("POCL_CACHE_DIR", str(cache := Path("pocl").absolute()))
    ck("compile", path=copy_program("double"), device="pocl", n=1024, WG="64,128")
    shapes = {path.parent.name for path in cache.rglob("twice.so")}
    assert shapes >= {"64-1-1-goffs0-smallgrid", "128-1-1-goffs0-smallgrid"}
    ck("run", path="double", device="pocl", n=1024, WG="64,128", repetitions=1)
    assert {path.parent.name for path in cache.rglob("twice.so")} == shapes
