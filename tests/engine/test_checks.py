"""A point is `ok` only if what was timed was checked, by a check that could have failed."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from programs import edit, simulated, statuses, write_program

pytestmark = pytest.mark.usefixtures("forked_workers")

VECTORS = {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "output": True}}
TWICE = "import numpy as np\ndef reference(x): return 2 * x\n"


def function(code, *, n=256, arrays=VECTORS, reference=TWICE, program=None, **keys):
    """A program whose variant is the function `f` in this code, with `setup` if there is one."""
    variant = {"function": "code.py:f", **({"setup": "code.py:setup"} if "def setup" in code else {}), **keys}
    description = {"params": {"n": n}, "arrays": arrays, "reference": "code.py:reference", "variants": {"v": variant}}
    return write_program("p", description | (program or {}), code_py=reference + code)


def kernel(body, *, n=256, arrays=VECTORS, reference=TWICE, size="n", program=None):
    parameters = ", ".join(f"__global {array.get('dtype', 'float')}* {name}" for name, array in arrays.items())
    launch = {"kernel": "k", "args": ["int32(n)", *arrays], "global": [size]}
    description = {"params": {"n": n}, "arrays": arrays, "reference": "code.py:reference"}
    description |= {"variants": {"v": {"source": "k.cl", "launch": launch}}} | (program or {})
    source = f"__kernel void k(int n, {parameters}) {{ int i = get_global_id(0); {body} }}"
    return write_program("p", description, code_py=reference, k_cl=source)


def outcome(ck, path, expect=0, **keys):
    (point,) = ck("run", path=path, expect=expect, **{"repetitions": 12} | keys)["points"]
    return point


def wrong(ck, path, **keys):
    point = outcome(ck, path, 4, **keys)
    assert point["status"] == "wrong_result"
    return point["message"]


COUNTING = "calls = 0\ndef f(x, y):\n    global calls; calls += 1\n"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (COUNTING + "    if calls == 1: y[:] = 2 * x", "wrong on a later one"),
        (COUNTING + "    y[:] = 2 * x\n    if calls > 15: y[0] = 99", "wrong on a later one"),
        (COUNTING + "    if calls < 16: y[:] = 2 * x", "never written"),
        (
            "kept = []\ndef f(x):\n    kept.append(kept[0] if kept else 2 * x)\n    return kept[0]",
            "its inputs changed",
        ),
        ("kept = {}\ndef f(x):\n    return kept.setdefault(x.ctypes.data, 2 * x)", "its inputs changed"),
        ("def f(x, y):\n    if not 0 < abs(y[0]) < 9: y[:] = 2 * x", "its inputs changed"),
        (
            "import time\nkept = {}\ndef f(x):\n    if x[0] not in kept: time.sleep(0.02)\n"
            "    return kept.setdefault(x[0], 2 * x)",
            "caches its result",
        ),
    ],
    ids=["once", "wrong later", "idle later", "cached", "cached by address", "skips if done", "cached by content"],
)
def test_a_function_that_stops_working_is_wrong(ck, code, words):
    assert words in wrong(ck, function(code, n=2**19))


def test_a_function_that_is_slow_after_each_pause_does_not_cache_its_result(ck):
    """So is a thread pool on a busy machine. Here the pause is the making of new inputs."""
    code = """
import time
is_asleep, seen = False, set()
def make(rng):
    global is_asleep; is_asleep = True
    return rng.random(8)
def f(x):
    global is_asleep
    if is_asleep or (len(seen) == 1 and x[0] not in seen): time.sleep(0.02)  # one slow check raises the suspicion
    is_asleep = False
    seen.add(x[0])
    return 2 * x
"""
    arrays = {"x": {"generator": "f.py:make", "dtype": "float32"}, "y": {"shape": [8], "output": True}}
    description = {"arrays": arrays, "reference": "r.py:r", "variants": {"v": {"function": "f.py:f"}}}
    path = write_program("p", description, f_py=code, r_py="def r(x): return 2 * x")
    assert ck("run", path=path, repetitions=5)["points"][0]["verified"]


@pytest.mark.kernels
@pytest.mark.parametrize(
    "body",
    [
        "y[i] = 2 * x[i]; if (i == 0 && (state[0] = max(state[0], 0) + 1) > 15) y[0] = 99;",
        "if (isnan(y[i])) y[i] = 2 * x[i];",
        "if (state[i] < 0) { state[i] = 1; copy[i] = x[i]; } y[i] = 2 * copy[i];",
    ],
    ids=["wrong later", "skips if done", "keeps its input"],
)
@pytest.mark.parametrize("n", [2**17, 2**19], ids=["by the reference", "by itself"])
def test_a_kernel_that_stops_working_is_wrong(ck, body, n):
    scratch = {"shape": ["n"], "scratch": True}
    assert "correct on the first launch" in wrong(
        ck, kernel(body, n=n, arrays=VECTORS | {"state": scratch | {"dtype": "int"}, "copy": scratch})
    )


@pytest.mark.kernels
@pytest.mark.parametrize("factor", [2, 0])
def test_a_large_kernel_needs_a_second_reference_only_if_its_result_does_not_change(ck, factor):
    log = Path("log").absolute()
    reference = f"def reference(x):\n    print(file=open({str(log)!r}, 'a'))\n    return {factor} * x\n"
    point = outcome(ck, kernel(f"y[i] = {factor} * x[i];", n=2**18, reference=reference))
    assert (point["verified"], len(log.read_text())) == ((True, 1) if factor else (False, 2))
    assert ("new inputs" in point.get("checks", ())) == bool(factor)


def test_every_process_checks_its_last_run(ck, gpu):
    assert "wrong on a later one" in wrong(ck, simulated(fault="'idle' if launch > 100 else ''"), processes=6)


def test_a_job_cannot_pass_on_the_result_that_another_left(ck, gpu):
    path = simulated(variants={"right": {}, "idle": {"fault": "'idle' if launch > 40 else ''"}})
    assert statuses(ck("run", path=path, variant="all", repetitions=10, expect=4)) == ["ok", "wrong_result"]


@pytest.mark.kernels
def test_a_kernel_that_skips_when_done_cannot_pass_on_the_new_result_of_a_right_one(ck):
    path = kernel("if (!SKIPS || isnan(y[i])) y[i] = 2 * x[i];")
    edit(path / "program.yaml", "    source:", "    tune: {SKIPS: [0, 1]}\n    source:")
    assert statuses(ck("run", path=path, SKIPS="all", repetitions=4, expect=4)) == ["ok", "wrong_result"]


def test_jobs_that_share_work_space_of_different_sizes_stay_right(ck):
    arrays = VECTORS | {"space": {"shape": ["n * V"], "scratch": True}}
    path = kernel("for (int j = 0; j < V; j++) space[i * V + j] = j; y[i] = 2 * x[i];", arrays=arrays)
    edit(path / "program.yaml", "    source:", "    tune: {V: [2, 1, 3]}\n    source:")
    assert statuses(ck("run", path=path, V="all", repetitions=4)) == ["ok"] * 3


def test_a_point_says_which_checks_it_got(ck):
    path = function("def f(x): return 2 * x", program={"flops": "n"})
    assert outcome(ck, path)["checks"] == ["first run", "guard zones", "last timed run", "new inputs", "rate"]
    path = function("def f(x): return 2 * x", arrays=VECTORS | {"x": {"shape": ["n"], "fill": "arange"}})
    assert "new inputs" not in outcome(ck, path)["checks"]


@pytest.mark.parametrize(
    "code",
    [
        "def setup(n): return {'left': iter(range(n))}\ndef f(x, y, left):\n    for i in left: y[i] = 2 * x[i]",
        "def setup(x): return {'z': x.copy()}\ndef f(z):\n    z *= 2\n    return z",
        "def setup(n): return {'left': list(range(n))}\n"
        "def f(x, y, left):\n    while left: i = left.pop(); y[i] = 2 * x[i]",
        "def setup(x): return {'half': x / 2}\ndef f(half): return 4 * half",
    ],
    ids=["iterator", "array", "list", "made from the input"],
)
def test_each_repetition_starts_from_what_setup_made(ck, code):
    assert outcome(ck, function(code))["verified"]


@pytest.mark.parametrize(
    "code",
    [
        "import threading\ndef f(x, y): threading.Thread(target=work, args=(x, y)).start()",
        "def f(x, y): return pool.submit(work, x, y)",
        "def f(x, y): pool.submit(spin, x, y)",
        "import subprocess\ndef f(x, y):\n    y[:] = 2 * x\n    subprocess.Popen(['sleep', '0.02'])",
        "class Lazy:\n    def __init__(self, x): self.x = x\n"
        "    def __array__(self, *_, **__): return work(self.x, self.x.copy())\n"
        "def f(x): return Lazy(x)",
        "class Queued(np.ndarray):\n    def block_until_ready(self): return time.sleep(0.02) or np.asarray(self)\n"
        "class Other:\n    def __init__(self, y): self.block_until_ready = y.view(Queued).block_until_ready\n"
        "def f(x): return {'y': Other(2 * x)}",
    ],
    ids=["thread", "future", "pool", "child", "lazy array", "asynchronous array"],
)
def test_the_clock_covers_work_that_goes_on_after_the_call(ck, code):
    helpers = (
        "import time\nfrom concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n"
        "def work(x, y):\n    time.sleep(0.02)\n    y[:] = 2 * x\n    return y\n"
        "def spin(x, y):\n    end = time.thread_time() + 0.02\n"
        "    while time.thread_time() < end: pass\n    y[:] = 2 * x\n"
    )
    assert min(outcome(ck, function(helpers + code), repetitions=3)["samples"]["time_ms"]) >= 20


def test_a_rate_beyond_the_device_is_a_failure(ck, gpu):
    assert "GFLOP/s is far beyond" in wrong(ck, function("def f(x): return 2 * x", program={"flops": 1e15}))
    assert "GB/s is far beyond" in wrong(ck, simulated(program={"bytes": 1e15}))


@pytest.mark.kernels
@pytest.mark.parametrize("body", ["y[i] += 2 * x[i];", "y[i] = y[i] + 2 * x[min(i, n - 1)];"])
def test_what_is_read_past_an_input_cannot_pass_for_an_outputs_guard(ck, body):
    arrays = VECTORS | {"y": {"shape": ["n"], "output": True, "fill": "random"}}
    path = kernel(body, n=250, size=256, arrays=arrays, reference="def reference(x, y): return y + 2 * x")
    assert "past the end of y" in wrong(ck, path)


def reduction(formula, part=":", *, n=2**18, dtype="float32", result=None, **source):
    arrays = {
        "x": {"shape": ["n"], "dtype": dtype, **source},
        "y": {"shape": [1], "dtype": result or dtype, "output": True},
    }
    code = f"def f(x):\n    x = x[{part}]\n    return {formula}"
    return function(code, n=n, arrays=arrays, reference=f"import numpy as np\ndef reference(x): return {formula}\n")


REDUCTIONS = [
    ("x.max()", {}),
    ("x.min()", {"fill": "positive"}),
    ("x.sum()", {"fill": "positive"}),
    ("abs(x).max()", {"min": -3, "max": -2}),
    ("x.max()", {"dtype": "uint8"}),
]


@pytest.mark.parametrize(("formula", "keys"), REDUCTIONS)
def test_a_reduction_must_read_its_first_and_last_element(ck, formula, keys):
    assert "sparse inputs" in outcome(ck, reduction(formula, **keys), repetitions=1)["checks"]
    for part in ("1:", ":-1"):
        assert "a few elements dominate" in wrong(ck, reduction(formula, part, **keys), repetitions=1)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("body", "reference", "source"),
    [
        ("float s = 0; for (int j = 0; j < n; j++) s += x[j]; *y = s;", "x.sum()", {}),
        ("float s = 0; for (int j = 0; j < n; j++) s += x[j]; *y = s;", "x.sum()", {"fill": "positive"}),
        (
            "float s = 0; for (int j = 0; j < n; j++) s += x[j] * x[j]; *y = sqrt(s);",
            "(x @ x) ** 0.5",
            {"min": 1, "max": 2},
        ),
        ("float s = 0; for (int j = 0; j < n; j++) s += log(x[j]); *y = s;", "np.log(x).sum()", {"fill": "positive"}),
        ("float s = 0; for (int j = 0; j < n; j++) s += x[j] + 1 > 1; *y = s;", "(x > 0).sum()", {}),
    ],
    ids=["sum", "positive sum", "norm", "logarithms", "count"],
)
def test_a_long_float32_sum_stays_right(ck, body, reference, source):
    arrays = {"x": {"shape": ["n"], **source}, "y": {"shape": [1], "output": True}}
    path = kernel(
        body, n=100_000, size=1, arrays=arrays, reference=f"import numpy as np\ndef reference(x): return {reference}"
    )
    assert outcome(ck, path, repetitions=1)["verified"]


@pytest.mark.kernels
def test_a_histogram_of_atomic_additions_stays_right(ck):
    arrays = {"x": {"shape": ["n"], "dtype": "uchar"}, "y": {"shape": [256], "dtype": "int", "output": True, "fill": 0}}
    reference = "import numpy as np\ndef reference(x): return np.bincount(x, minlength=256)"
    assert outcome(ck, kernel("atomic_inc(y + x[i]);", n=50_000, arrays=arrays, reference=reference), processes=2)[
        "verified"
    ]


@pytest.mark.parametrize(
    ("result", "dtype", "words"),
    [
        ("x * 1e9 + 2e9", "float16", "no finite number"),
        ("0 * x", "float32", "does not change"),
        ("x * np.nan", "float32", "no finite"),
    ],
)
def test_a_reference_that_cannot_fail_verifies_nothing_and_nothing_wins(ck, result, dtype, words):
    arrays = VECTORS | {"y": {"shape": ["n"], "output": True, "dtype": dtype}}
    code = f"import numpy as np\ndef reference(x): return {result}\ndef f(x, y): y[:] = reference(x)"
    path = function(code, arrays=arrays, reference="", tune={"V": [1, 2]})
    point = outcome(ck, path)
    assert (point["status"], point["verified"]) == ("ok", False) and words in point["message"]
    assert words in ck("autotune", path=path, expect=4)["error"]
    ck("best", "experiment:p", expect=1)
    assert not ck("choose", path=path)["tuned"]
    edit(path / "program.yaml", "params:", "trivial_reference: true\nparams:")
    assert outcome(ck, path)["verified"]


def test_a_small_output_that_is_the_same_by_chance_is_still_verified(ck):
    path = function("def f(x): return x > 0", n=1, reference="def reference(x): return x > 0\n")
    assert all(outcome(ck, path, seed=seed, repetitions=1)["verified"] for seed in range(4))


def test_a_program_with_nothing_to_check_is_tuned_and_marked(ck, gpu):
    path = simulated(time="10 - V", tune={"V": [1, 2]}, program={"reference": None})
    assert not ck("autotune", path=path)["best"]["verified"]
    result = ck("run", path=path, repetitions=1)
    assert result["points"][0]["params"]["V"] == 2 and "not verified" in result["tuned_from"][0]


def test_a_reference_can_mask_elements(ck):
    reference = "import numpy as np\ndef reference(x): return np.ma.masked_where(x < 0, 2 * x)\n"
    assert outcome(ck, function("def f(x, y): y[x >= 0] = 2 * x[x >= 0]", reference=reference))["verified"]
    assert "expected" in wrong(ck, function("def f(x, y): y[x > 0.1] = 2 * x[x > 0.1]", reference=reference))


def test_a_rounding_miss_points_to_the_tolerance_and_its_outputs_are_saved(ck):
    path = function("def f(x): return 2 * x.astype('float16')")
    assert "allow it with 'tolerance: {atol: 0.00" in wrong(ck, path, save_outputs="out")
    (saved,) = map(np.load, Path("out").iterdir())
    assert 0 < np.abs(saved["y"] - saved["y_expected"]).max() < 1e-3
    assert "tolerance" not in wrong(ck, function("def f(x): return 3 * x"))


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("dtype", "body"), [("float", "y[i] = fmax(y[i], x[i]);"), ("uint", "atomic_min(y + i, x[i]);")]
)
def test_a_kernel_that_builds_on_an_output_that_nothing_initialises_is_wrong(ck, dtype, body):
    arrays = {name: array | {"dtype": dtype} for name, array in VECTORS.items()}
    arrays["x"]["fill"] = "arange"
    assert "give that a 'fill'" in wrong(ck, kernel(body, arrays=arrays, reference="def reference(x): return x"))


@pytest.mark.parametrize(
    ("value", "reason"), [("x * 1e-6", "zeros would pass for z"), ("x * np.nan", "to compare z with"), ("0 * x", "")]
)
def test_one_output_that_cannot_fail_is_not_hidden_by_another(ck, value, reason):
    reference = f"import numpy as np\ndef reference(x): return dict(y=2 * x, z={value})\n"
    keys = {"arrays": VECTORS | {"z": VECTORS["y"]}, "program": {"tolerance": {"atol": 1e-3}}}
    point = outcome(ck, function("f = reference", reference=reference, **keys))
    assert bool(point.get("verified")) == (not reason) and reason in point.get("message", "")


def test_a_check_that_takes_no_output_verifies_nothing(ck):
    code = "def f(x): return 3 * x\ndef check(x): return np.allclose(reference(x), 2 * x)"
    point = outcome(ck, function(code, program={"reference": None, "check": "code.py:check"}))
    assert not point.get("verified") and "has no output" in point["message"]


def test_an_edit_that_loses_its_check_does_not_pass_the_gate(ck):
    old = function("f = reference").rename("old")
    new = function("def f(x): return 3 * x", program={"reference": None})
    (row,) = ck("run", path=new, against=str(old), repetitions=2, expect=4)["rows"]
    assert row["outcome"] == "missing" and "only the baseline is verified" in row["reason"]


def test_an_update_in_place_that_is_below_the_tolerance_verifies_nothing(ck):
    arrays = VECTORS | {"y": VECTORS["y"] | {"fill": "random"}}
    point = outcome(
        ck, function("def f(y): pass", arrays=arrays, reference="def reference(x, y): return y + x / 1e6\n")
    )
    assert not point.get("verified") and "changes by less than the tolerance" in point["message"]


def test_each_call_of_a_function_gets_the_same_random_numbers(ck):
    assert outcome(ck, function("f = reference", reference="def reference(x, rng): return x + rng.random()\n"))[
        "verified"
    ]


def test_a_memoised_function_does_its_work_in_each_repetition(ck):
    code = "import functools\n@functools.cache\ndef f(n):\n    open('calls', 'a').write('.')\n    return reference(n)"
    path = function(code, arrays={"y": VECTORS["y"]}, reference="def reference(n): return list(range(n))\n")
    assert outcome(ck, path)["verified"] and len(Path("calls").read_text()) > 12


@pytest.mark.parametrize("fault", ["kept result", "first element"])
def test_the_crash_of_another_job_spares_none_a_check(ck, fault):
    crash = "\n    if V: import os; os._exit(1)\n"
    if fault == "kept result":
        path = function("kept = {}\ndef f(x, V):" + crash + "    return kept.setdefault(0, 2 * x)", tune={"V": [0, 1]})
    else:
        code, reference = "def f(x, V):" + crash + "    return x[1:].max()", "def reference(x): return x.max()\n"
        arrays = VECTORS | {"y": {"shape": [1], "output": True}}
        path = function(code, arrays=arrays, reference=reference, tune={"V": [0, 1]})
    assert statuses(ck("run", path=path, V="all", repetitions=2, expect=4)) == ["wrong_result", "crashed"]


@pytest.mark.parametrize(("pick", "keys"), [("max", {}), ("min", {"fill": "normal"}), ("max", {"dtype": "int8"})])
def test_an_extreme_that_starts_from_zero_is_wrong(ck, pick, keys):
    path = reduction(f"x.{pick}()", n=1000, **keys)
    assert outcome(ck, path, repetitions=1)["verified"]
    edit(path / "code.py", f"    return x.{pick}()", f"    return x.{pick}(initial=0)")
    assert "all have the same sign" in wrong(ck, path, repetitions=1)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[i] = x[i - 1];", "a read outside an input"),
        ("y[i] = i ? x[i - 1] : 0; if (!i) y[-1] = 0;", "before the start of y"),
    ],
)
def test_an_access_before_an_array_is_wrong(ck, body, words):
    path = kernel(body, reference="import numpy as np\ndef reference(x): return np.append(0, x[:-1])")
    assert words in wrong(ck, path, device="cpu")


@pytest.mark.parametrize(
    ("verdict", "is_verified"), [("bool(a == b for a, b in zip(y, 2 * x))", False), ("not (y > 2 * x).any()", True)]
)
def test_a_check_that_passes_anything_verifies_nothing(ck, verdict, is_verified):
    code = f"def check(x, y): return {verdict}\ndef f(x): return 2 * x"
    point = outcome(ck, function(code, program={"reference": None, "check": "code.py:check"}), repetitions=1)
    assert point["verified"] == is_verified


@pytest.mark.parametrize(
    ("library", "change", "state"),
    [
        ("numpy", "numpy.seterr(all='raise')", "numpy.geterr()"),
        (
            "torch",
            "torch.set_num_threads(5); torch.set_grad_enabled(False); torch.backends.cuda.matmul.allow_tf32 = True",
            "torch.get_num_threads(), torch.is_grad_enabled(), torch.backends.cuda.matmul.allow_tf32",
        ),
    ],
    ids=["numpy", "torch"],
)
def test_a_variant_keeps_a_librarys_switches_to_itself(ck, library, change, state):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    code = (
        f"import {library}\ndef state(): return {state}\nusual = state()\ndef setup(V):\n    if V: {change}\n"
        "def f(x, V):\n    assert (state() != usual) == V\n    return 2 * x"
    )
    assert statuses(ck("run", path=function(code, tune={"V": [1, 0]}), V="all", repetitions=4)) == ["ok", "ok"]
