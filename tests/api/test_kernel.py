"""`ck_lite.kernel` on each library's arrays. Those of a GPU are skipped where there is none."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ck_lite
from ck_lite.calling.sizes import infer_params
from ckrepo_modules.program.loader import load_program
from programs import edit, write_program

ARRAYS = {"x": {"shape": ["m", "n"]}, "y": {"shape": ["m", "n"], "output": True}}
SHARED = {"params": {"m": 3, "n": 5, "scale": 2.0}, "arrays": ARRAYS, "reference": "code.py:scaled"}
OWN = {"ones": {"shape": [1], "fill": "ones"}, "zero": {"shape": ["m * n"], "fill": "zeros", "scratch": True}}
ARGS = ["int32(m * n)", "float32(scale)", "x", "y", "ones", "zero"]
BODY = "y[i] = scale * x[i] * ones[0] + zero[i]; zero[i] = 9;"
FILES = {
    "code_py": "def scaled(x, scale): return scale * x\n"
    "def own(x, scale, ones, zero):\n    y = scale * x * ones + zero.reshape(x.shape)\n    zero[:] = 9\n    return y",
    "t_py": "import triton, triton.language as tl\n@triton.jit\ndef k(scale, x, y):\n"
    "    i = tl.program_id(0)\n    tl.store(y + i, scale * tl.load(x + i))",
    "k_cl": "__kernel void k(int n, float scale, __global const float* x, __global float* y,"
    f"__global const float* ones, __global float* zero) {{ int i = get_global_id(0); {BODY} }}",
    "k_cu": "__global__ void k(int n, float scale, const float* x, float* y, const float* ones, float* zero)"
    f"{{ int i = blockIdx.x; {BODY} }}",
    "k_c": "void k(int n, float scale, const float* x, float* y, const float* ones, float* zero)"
    f"{{ for (int i = 0; i < n; i++) {{ {BODY} }} }}",
}
VARIANTS = {
    "opencl": {"source": "k.cl", "launch": {"kernel": "k", "args": ARGS, "global": "m * n"}},
    "cuda": {"source": "k.cu", "launch": {"kernel": "k", "args": ARGS, "grid": "m * n", "block": 1}},
    "python": {"function": "code.py:own"},
    "torch": {"runner": "torch", "function": "code.py:own"},
    "cupy": {"runner": "cupy", "function": "code.py:own"},
    "triton": {"function": "t.py:k", "grid": ["m * n"]},
    "native": {"source": "k.c", "call": "k", "args": ARGS},
}
X = np.arange(24, dtype=np.float32).reshape(4, 6)


def scaling(*runners, **keys):
    variants = {name: VARIANTS[name] | {"arrays": OWN} for name in runners}
    return write_program("p", json.loads(json.dumps(SHARED | {"variants": variants} | keys)), **FILES)


def library(name):
    """How to put an array there, and to get it back."""
    if name == "numpy":
        return SimpleNamespace(put=np.array, get=np.array)
    if name == "pyopencl":
        import pyopencl.array

        from ckrepo_modules.backends.opencl.devices import _devices

        queue = pyopencl.CommandQueue(context := pyopencl.Context(_devices()[:1]))
        return SimpleNamespace(
            put=lambda x: pyopencl.array.to_device(queue, x), get=lambda x: x.get(), context=context, queue=queue
        )
    if name == "cupy":
        need_gpu()
        cupy = pytest.importorskip("cupy")
        return SimpleNamespace(put=cupy.array, get=cupy.asnumpy)
    device = name.removeprefix("torch ")
    if device == "cuda":
        need_gpu()
    torch = pytest.importorskip("torch")
    return SimpleNamespace(put=lambda x: torch.tensor(x, device=device), get=lambda x: x.cpu().numpy())


def need_gpu():
    if not shutil.which("nvidia-smi"):
        pytest.skip("needs an NVIDIA GPU")


@pytest.mark.parametrize(
    ("runner", "arrays"),
    [
        *((runner, "numpy") for runner in VARIANTS),
        *(("opencl", arrays) for arrays in ("pyopencl", "torch cpu")),
        *((runner, arrays) for runner in ("cuda", "triton") for arrays in ("torch cuda", "cupy")),
        *(("torch", arrays) for arrays in ("torch cpu", "torch cuda")),
        ("cupy", "cupy"),
    ],
)
def test_it_runs_on_the_callers_arrays_from_many_threads(runner, arrays):
    if runner in ("cuda", "triton", "cupy"):
        need_gpu()
    if runner in ("torch", "triton", "cupy"):
        pytest.importorskip(runner)
    if runner == "native" and not shutil.which("cc"):
        pytest.skip("cc is not installed")
    scale, own = ck_lite.kernel(scaling(runner)), library(arrays)
    x, y = own.put(X), own.put(np.zeros_like(X))
    assert scale(x=x, y=y) is y and np.array_equal(own.get(y), 2 * X)
    made = scale(x=x, scale=0.5)
    assert type(made) is type(x) and np.array_equal(own.get(made), X / 2)
    assert scale.choose(x=x)["params"] == {"m": 4, "n": 6, "scale": 2.0}

    def is_right(number):
        values = X[: 1 + number % 4] + number
        return np.array_equal(own.get(scale(x=own.put(values))), 2 * values)

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(is_right, range(200)))
    for arguments, cause in [
        ({"x": own.put(X.astype(np.float64))}, "x must have the type float32, not float64"),
        ({"x": own.put(X.T.copy()).T}, "x must be contiguous"),
        ({"x": x, "y": own.put(X[:3])}, r"y must have the shape \[m, n\], which is \[4, 6\] here, but it has \[3, 6\]"),
        ({"x": own.put(X[0])}, r"x must have the shape \[m, n\], but it has \[6\]"),
        ({"x": x, "n": 7}, "x must have the shape"),
        ({"x": x, "y": x}, "x and y overlap"),
        *([({"x": x, "y": X.copy()}, "put them in one place")] if arrays != "numpy" else []),
    ]:
        with pytest.raises(ck_lite.CkError, match=cause):
            scale(**arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs the array x"),
        ({"x": X.tolist()}, "not a list"),
        ({"x": X.astype(">f4")}, "not >f4"),
        ({"x": X[:0]}, "at least 1"),
        ({"x": X, "z": X}, "takes no argument 'z'"),
        ({"x": X, "ones": X}, "takes no argument 'ones'"),
        ({"x": X, "scale": [1, 2]}, "one number"),
        ({"x": X, "scale": X}, "one number"),
        ({"x": X, "scale": "1,2"}, "one problem at a time"),
        ({"x": X, "y": np.frombuffer(X.tobytes(), np.float32).reshape(X.shape)}, "read-only"),
        ({"x": X[:2], "y": X[1:3]}, "overlap"),
    ],
)
def test_a_wrong_call_is_explained(arguments, cause):
    with pytest.raises(ck_lite.CkError, match=cause):
        ck_lite.kernel(scaling("python"))(**arguments)


def test_work_joins_the_callers_queue_and_is_not_waited_for():
    import pyopencl as cl

    scale, own = ck_lite.kernel(scaling("python", "opencl")), library("pyopencl")
    x, y = own.put(X), own.put(X)
    assert scale.choose(x=X)["variant"] == "python" and scale.choose(x=x, y=y)["variant"] == "opencl"
    gate = cl.UserEvent(own.context)
    cl.enqueue_fill_buffer(own.queue, x.data, np.float32(7), 0, x.nbytes, wait_for=[gate])
    try:
        scale(x=x, y=y)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert (y.get(cl.CommandQueue(own.context)) == 14).all()
    with pytest.raises(ck_lite.CkError, match="it runs on host, but the arrays are on opencl"):
        ck_lite.kernel("p", variant="python")(x=x)
    other = library("pyopencl")
    with pytest.raises(ck_lite.CkError, match="put them in one place"):
        scale(x=x, y=other.put(X))
    with pytest.raises(ck_lite.CkError, match="needs a queue"):
        scale(x=x.with_queue(None))


def test_work_joins_the_callers_stream_and_can_be_captured():
    own, scale = library("torch cuda"), ck_lite.kernel(scaling("opencl", "cuda"))
    torch, x = sys.modules["torch"], own.put(X)
    scale(x=x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = scale(x=x)
    x += 1
    graph.replay()
    assert np.array_equal(own.get(y), 2 * X + 2)
    with pytest.raises(ck_lite.CkError, match="multiple of 16 bytes"):
        scale(x=x[1:])


def test_a_struct_and_a_constant_follow_the_callers_arrays():
    own = library("torch cuda")
    source = "struct P { int n; float* y; }; __constant__ float x[64];"
    source += "__global__ void k(P p) { p.y[blockIdx.x] = p.n * x[blockIdx.x]; }"
    launch = {"kernel": "k", "args": ["struct(int32(2), y)"], "grid": "m * n", "block": 1}
    path = scaling(variants={"v": {"source": "k.cu", "constants": ["x"], "launch": launch}})
    (path / "k.cu").write_text(source)
    results = [ck_lite.kernel(path)(x=own.put(X + shift)) for shift in (0, 1)]
    assert np.array_equal(list(map(own.get, results)), [2 * X, 2 * X + 2])


SLEEPER = "import time\ndef f(x, V):\n    time.sleep(abs(V - 2) / 200)\n    return 2 * x"


def sleeper(**keys):
    path = scaling(variants={"v": {"function": "slow.py:f", "tune": {"V": [1, 2]}}}, **keys)
    (path / "slow.py").write_text(SLEEPER)
    return path


def test_it_takes_the_default_and_then_what_was_tuned(ck):
    before = ck_lite.kernel(path := sleeper())
    assert before.choose(x=X)["source"] == "the program's default" and ck_lite.kernel(path) is before
    ck("run", path=path, V="all", repetitions=2, record="e")
    tuned = ck_lite.kernel(path).choose(x=X)
    assert tuned["params"]["V"] == 2 and tuned["source"].startswith("local:experiment:e")
    with pytest.raises(ck_lite.CkError, match="V is a tunable"):
        before(x=X, V=2)
    with pytest.raises(ck_lite.CkError, match="by name: x, y"):
        before(X)
    edit(path / "slow.py", "2 * x", "3 * x")
    ck_lite.refresh()
    after = ck_lite.kernel(path)
    with pytest.warns(RuntimeWarning, match="counts as untuned") as caught:
        assert after.choose(x=X[:2])["params"]["V"] == 1 and np.array_equal(after(x=X), 3 * X)
    assert [one.filename for one in caught] == [__file__]
    assert np.array_equal(before(x=X), 2 * X)


def test_a_winner_that_was_not_verified_is_not_taken(ck):
    ck("run", path=(path := sleeper(reference=None)), V="all", repetitions=2, record="e")
    assert ck_lite.choose(path)["params"]["V"] == 2 and ck_lite.kernel(path).choose(x=X)["params"]["V"] == 1


def test_variants_that_cannot_be_called_are_passed_over():
    copying = {"function": "code.py:scaled", "arrays": {"copy": {"shape": ["m", "n"], "generator": "code.py:scaled"}}}
    variants = {"shell": {"command": ["true"]}, "copying": copying, "plain": {"function": "code.py:scaled"}}
    path = scaling(variants=variants)
    assert ck_lite.kernel(path).choose(x=X)["variant"] == "plain"
    with pytest.raises(ck_lite.CkError, match="an array of its own from the values of x"):
        ck_lite.kernel(path, variant="copying")(x=X)


def test_an_output_that_is_also_an_input_is_updated_in_place():
    arrays = {"x": {"shape": [4], "fill": "random", "output": True}, "sum": {"shape": [1], "fill": 5, "output": True}}
    code = "def f(x, sum):\n    x *= 2\n    sum += x.sum()"
    add = ck_lite.kernel(write_program("p", {"arrays": arrays, "variants": {"v": {"function": "f.py:f"}}}, f_py=code))
    x = np.ones(4, np.float32)
    assert [add(x=x)["sum"][0] for _ in range(2)] == [13, 21] and (x == 4).all()
    with pytest.raises(ck_lite.CkError, match="needs the array x"):
        add()


def test_sizes_follow_from_sides_that_are_expressions():
    arrays = {"x": {"shape": ["area", "m + 1"], "dtype": "T"}, "y": {"shape": ["cdiv(k, 2)"], "output": True}}
    params = {"m": 1, "n": 1, "k": 1, "T": {"default": "float", "choices": ["float", "double"]}}
    program = load_program(scaling("python", params=params, arrays=arrays, derived={"area": "m * n"}), "p")

    @given(st.integers(1, 3000), st.integers(1, 3000))
    def check(m, n):
        layouts = {"x": ((m * n, m + 1), "float64"), "y": ((n,), "float32")}
        assert infer_params(program, {}, layouts) == {"m": m, "n": n, "T": "double"}

    check()


def test_the_application_is_left_as_it_was():
    script = """
import sys, numpy, ck_lite
before = list(sys.path), sys.dont_write_bytecode
ck_lite.kernel("p")(x=numpy.ones((2, 2), "float32"))
from ckrepo_modules.common import python_reads
assert (sys.path[:-1], sys.dont_write_bytecode) == before and not python_reads.listen.cache_info().currsize
assert not {"torch", "cupy", "pyopencl"} & sys.modules.keys()
"""
    scaling("python")
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("arrays", ["numpy", "torch cuda"])
def test_the_bundled_sgemm(arrays):
    own, rng = library(arrays), np.random.default_rng(0)
    for m, n, k in [(33, 17, 9), (70, 129, 700)]:
        a, b = (rng.standard_normal((side, k), np.float32) for side in (m, n))
        c = ck_lite.kernel("program:sgemm")(a=own.put(a), b=own.put(b))
        assert np.allclose(own.get(c), a.astype(float) @ b.T, atol=1e-3, rtol=0)


def test_a_datasets_arrays_stay_with_the_kernel(ck):
    from scipy import io, sparse

    io.mmwrite("a.mtx", matrix := sparse.random_array((40, 30), density=0.2, random_state=0))
    ck("import", "dataset:a", file="a.mtx")
    x = np.arange(30.0)
    assert np.allclose(ck_lite.kernel("program:spmv", dataset="a")(x=x), matrix @ x)


@pytest.mark.parametrize("runner", ["python", "torch"])
def test_a_result_that_is_another_output_is_read_before_that_is_written(runner):
    convert = pytest.importorskip("torch").from_numpy if runner == "torch" else np.asarray
    vector = {"shape": ["n"], "output": True, "fill": "random"}
    variants = {"v": {"runner": runner, "function": "f.py:step"}}
    description = {"params": {"n": 2}, "arrays": {"u": vector, "v": vector}, "variants": variants}
    path = write_program("p", description, f_py="def step(u, v): return {'u': u + v, 'v': u}")
    u, v = np.ones(2, np.float32), np.full(2, 10, np.float32)
    ck_lite.kernel(path)(u=convert(u), v=convert(v))
    assert (u[0], v[0]) == (11, 1)


def test_the_two_zeros_are_different_parameters():
    kernel = ck_lite.kernel(scaling("python"))
    assert [str(kernel.choose(x=X, scale=zero)["params"]["scale"]) for zero in (0.0, -0.0)] == ["0.0", "-0.0"]


def test_the_advice_for_an_unaligned_array_works():
    kernel, x = ck_lite.kernel(scaling("python")), np.frombuffer(b" " + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    with pytest.raises(ck_lite.CkError, match=r"aligned.*copy\(\)"):
        kernel(x=x)
    assert np.array_equal(kernel(x=x.copy()), 2 * X)


def test_threads_that_share_a_build_do_not_share_its_arguments():
    scale, usual = ck_lite.kernel(scaling("opencl")), sys.getswitchinterval()

    def is_right(factor):
        return all(np.array_equal(scale(x=X, scale=factor), factor * X) for _ in range(1500))

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(is_right, [1.0, 2.0, 3.0, 4.0]))
    finally:
        sys.setswitchinterval(usual)


def with_helper(name, factor, code):
    variants = {"own": {"function": "code.py:own"}}
    description = {"params": {"m": 3, "n": 5}, "arrays": ARRAYS, "variants": variants}
    return write_program(name, description, code_py=code, helper_py=f"FACTOR = {factor}\n")


@pytest.mark.parametrize(
    "code",
    [
        "import helper\ndef own(x): return helper.FACTOR * x",
        "from helper import FACTOR\ndef own(x): return FACTOR * x",
        "def own(x):\n    import helper\n    return helper.FACTOR * x",
    ],
)
def test_each_program_and_the_application_keep_their_own_modules(code):
    script = """
import numpy, ck_lite, helper
x = numpy.ones((2, 2), "float32")
kernels = [ck_lite.kernel("p"), ck_lite.kernel("q")]
assert [kernel(x=x)[0, 0] for kernel in kernels * 2] == [2, 3, 2, 3]
open("p/helper.py", "w").write("FACTOR = 4\\n")
ck_lite.refresh()
assert [kernel(x=x)[0, 0] for kernel in (ck_lite.kernel("p"), *kernels)] == [4, 2, 3]
import helper
assert helper.FACTOR == 9
"""
    folder = with_helper("p", 2, code).parent
    with_helper("q", 3, code)
    (folder / "helper.py").write_text("FACTOR = 9\n")
    subprocess.run([sys.executable, "-c", script], check=True)
