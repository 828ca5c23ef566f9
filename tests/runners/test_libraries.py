"""Functions on the arrays of torch, CuPy and JAX, on the CPU and on a GPU."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from programs import statuses, write_program

CODE = """
import {library}
def check_type(array, dtype):
    assert type(array).__module__.startswith("{library}") and dtype in str(array.dtype)
    assert ("cuda" in str(array.device).lower()) == {on_gpu}
def reference(x, y, w):
    check_type(x, "float64")
    return {{"y": y + x * w}}
def bounds(expected):
    check_type(expected["y"], "float64")
    return 0.03 + 0 * expected["y"]
def setup(w):
    return {{"weights": w + 0}}
def f(x, y, weights):
    check_type(x, "{dtype}")
    weights *= x  # it changes what setup made, unless it is JAX's
    return y + weights
"""


@pytest.fixture(params=["torch cpu", "jax cpu", "torch gpu", "cupy gpu", "jax gpu"])
def place(request):
    library, device = request.param.split()
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    if device == "gpu":
        request.getfixturevalue("on_gpu")
    return library, device


@pytest.mark.kernels
def test_a_function_and_its_reference_get_the_librarys_arrays_on_the_device(ck, place):
    library, device = place
    dtype = "float16" if library == "cupy" else "bfloat16"
    vector = {"shape": ["n", 3], "dtype": dtype}
    description = {
        "params": {"n": 2**20 if device == "gpu" else 100},
        "arrays": {"x": vector, "w": vector, "y": vector | {"output": True, "fill": "random"}},
        "reference": "f.py:reference",
        "tolerance": "f.py:bounds",
        "library": library,
        "variants": {"v": {"runner": library, "function": "f.py:f", "setup": "f.py:setup"}},
    }
    code = CODE.format(library=library, on_gpu=device == "gpu", dtype=dtype)
    (point,) = ck("run", path=write_program("p", description, f_py=code), device=device, repetitions=5)["points"]
    assert point["verified"] and "new inputs" in point["checks"]
    assert point["provenance"]["device"]["type"] == device and point["provenance"]["compiler"].startswith(library)


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
@pytest.mark.kernels
def test_the_template_runs_tunes_and_records(ck):
    ck("add", "program:mine", template="torch")
    assert ck("autotune", "program:mine", rows=64)["best"]["verified"]
    assert statuses(ck("run", "program:mine", variant="all", rows=64, record="e", processes=1)) == ["ok", "ok"]


STREAMS = """
import torch
side = torch.cuda.Stream()
def plain(x): torch.cuda._sleep(2_000_000); return 2 * x
def on_the_side(x):
    with torch.cuda.stream(side): return plain(x)
def waiting(x): plain(x).sum().item(); return 2 * x
def beyond(x): return x[torch.tensor([10**9], device=x.device)] + x
def make(n): return torch.linspace(0, 1, n, device="cuda")
"""


@pytest.mark.kernels
def test_work_on_any_stream_is_timed_and_a_bad_access_costs_one_point(ck, on_gpu):
    pytest.importorskip("torch")
    names = ["beyond", "plain", "on_the_side", "waiting"]
    description = {
        "params": {"n": 1000},
        "arrays": {"x": {"shape": ["n"], "generator": "f.py:make"}, "y": {"shape": ["n"], "output": True}},
        "reference": "variant:plain",
        "variants": {name: {"runner": "torch", "function": f"f.py:{name}"} for name in names},
    }
    result = ck("run", path=write_program("p", description, f_py=STREAMS), variant="all", expect=4)
    assert statuses(result) == ["crashed", "ok", "ok", "ok"]
    assert min(point["metrics"]["time_ms"] for point in result["points"][1:]) > 0.5  # the cycles, at 4 GHz


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
def test_the_next_action_takes_over_the_worker_after_a_baseline_but_not_after_another_variant(ck):
    variant = {"runner": "torch", "function": "f.py:f"}
    code = "import os\ndef f():\n    with open('workers', 'a') as file: print(os.getpid(), file=file)"
    path = write_program("p", {"variants": {"theirs": variant | {"baseline": True}, "ours": variant}}, f_py=code)
    workers = []
    for name in ("theirs", "ours", "theirs"):
        ck("run", path=path, variant=name, device="cpu", repetitions=1)
        workers.append(Path("workers").read_text().split()[-1])
    assert workers[0] == workers[1] != workers[2]
