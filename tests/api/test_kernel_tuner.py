"""`ck_lite.tune_kernel` and `ck_lite.run_kernel`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import ck_lite
from ck_lite.kernel_tuner.arguments import Arguments
from ck_lite.kernel_tuner.kernel import Kernel
from ck_lite.kernel_tuner.translation import Translation
from ckrepo_modules.device.selection import imagined_device
from ckrepo_modules.engine.executor import LocalExecutor

pytestmark = [
    pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler"),
    pytest.mark.usefixtures("forked_workers"),
]
X = np.arange(100, dtype=np.float32)
ARGUMENTS, ANSWER = [np.zeros_like(X), X, np.int32(100)], [2 * X, None, None]
OPENCL = """__kernel void twice(__global float *y, __global float *x, int n) {
    int i = get_group_id(0) * block_size_x + get_local_id(0);
    if (i < n && get_num_groups(0) == grid_size_x && kernel_tuner) y[i] = FACTOR * x[i];
}"""
# It reports WIDTH as its time.
C = "float twice(float *y, float *x, int n) { for (int i = 0; i < n; i++) y[i] = FACTOR * x[i]; return WIDTH; }"


def tune(source, space, **keys):
    return ck_lite.tune_kernel("twice", source, 100, ARGUMENTS, space, **{"answer": ANSWER} | keys)


def test_a_wrong_configuration_is_a_failed_result_and_the_search_goes_on(ck, capsys):
    space = {"block_size_x": [16, 1 << 20], "FACTOR": [3, "missing", 2]}
    results, env = tune(OPENCL, space, iterations=3, metrics={"twice": "2 * time", "more": lambda p: p["twice"] + 1})
    wrong, unbuilt, right = results  # no device has a block of 2**20
    assert (str(wrong["__error__"]), str(unbuilt["__error__"])) == ("RuntimeFailedConfig", "CompilationFailedConfig")
    assert "missing" in unbuilt["__message__"] and "time" not in wrong
    assert env["best_config"] is right and len(right["times"]) == 3
    assert right["more"] == pytest.approx(2 * np.mean(right["times"]) + 1)
    assert "block_size_x=16, FACTOR=2, time=" in capsys.readouterr().out
    json.dumps([results, env])


def test_restrictions_and_the_objective_choose_among_a_generator_s_sources(ck):
    results, env = tune(
        lambda params: C.replace("WIDTH", str(params["a"] * params["b"])),
        {"a": range(1, 5), "b": np.array([1, 2]), "FACTOR": [2]},
        lang="C",
        restrictions=["a != 2", lambda p: p["a"] < 4, lambda b, a: b <= a],
        metrics={"GB/s": lambda p: -abs(p["time"] - 3)},
        objective="GB/s",
    )
    assert [(result["a"], result["b"], result["time"]) for result in results] == [(1, 1, 1), (3, 1, 3), (3, 2, 6)]
    assert env["best_config"] is results[1]


def test_a_verify_function_decides_and_work_space_is_restored_before_each_launch(ck):
    Path("own.h").write_text("#define FACTOR scale\n")
    Path("twice.c").write_text('#include "own.h"\n' + C.replace("return", "x[1] = 9; return"))
    results, _ = tune(
        "twice.c",
        {"s": [2, 3]},
        defines={"scale": "s * 1", "WIDTH": lambda p: p["s"]},
        answer=[9900, None, None],
        verify=lambda answer, result, atol: abs(answer[0] - result[0].sum()) <= atol,
    )
    assert results[0]["time"] == 2 and "the check failed" in results[1]["__message__"]


def test_another_optimiser_s_name_gets_a_search_within_its_budget(ck):
    results, _ = tune(C, {"WIDTH": range(1, 40), "FACTOR": [2]}, strategy="pso", strategy_options={"max_fevals": 3})
    assert len({result["WIDTH"] for result in results}) == len(results) == 3


def test_run_kernel_returns_the_arguments_after_exactly_one_launch(ck):
    source = """__kernel void add(__global int *y, __global const int *x, int k) {
        int i = get_global_id(1) * 2 + get_global_id(0); y[i] += k * x[i] + i; }"""
    y = np.asfortranarray([[1, 2, 3], [4, 5, 6]], np.int32)
    arguments = [y, np.ones(6, np.int32), np.int32(10)]
    after, x, k = ck_lite.run_kernel("add", source, (2, "rows"), arguments, {"block_size_x": 2, "rows": 3})
    assert after.tolist() == [[11, 14, 17], [15, 18, 21]] and x.tolist() == [1] * 6 and k == 10
    assert y[0, 0] == 1
    with pytest.raises(ck_lite.CkError, match="writes past the end of argument_0"):
        ck_lite.run_kernel("add", source, (2, 4), arguments, {"block_size_x": 2})


def test_a_cuda_template_with_constants_and_unrolling_builds(ck, tmp_path):
    pytest.importorskip("cuda.bindings")
    source = """#include <stdint.h>
    #include <math.h>
    __constant__ float w[100];
    template <int B> __global__ void twice(float *y, float *x, int n) {
        #pragma unroll loop_unroll_factor_i
        for (int32_t i = threadIdx.x; i < n; i += B) y[i] = w[i] * x[i]; }"""
    kernel = Kernel(
        "twice<block_size_x>",
        [source],
        100,
        [["block_size_x", 2], None, None],
        None,
        {"size": "4 * block_size_x"},
        None,
        (),
        None,
        (),
    )
    device = imagined_device("sm_90")
    translation = Translation(kernel, Arguments(ARGUMENTS, {"w": X}, tmp_path, keeps_all=False), device, tmp_path)
    job = translation.job({"block_size_x": 32, "loop_unroll_factor_i": 4})
    with LocalExecutor(device) as executor:
        [row] = executor.prebuild(job, 60).result()["resources"]
    assert (row["kernel"], row["shared_bytes"], job.tuning["grid_size_x"]) == ("twice<32>", 128, 2)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"texmem_args": {"t": X}}, "keyword 'texmem_args'"),
        ({"cache": "file.json"}, "keyword 'cache'"),
        ({"lang": "HIP"}, "lang='HIP'"),
        ({"strategy": "nsga2"}, "strategy 'nsga2'"),
        ({"strategy_options": {"popsize": 3}}, "option 'popsize'"),
        ({"observers": [object()]}, "observer object"),
        ({"objective": "score"}, "objective_higher_is_better"),
        ({"cmem_args": {"w": X}}, "'cmem_args' is only for CUDA"),
        ({"answer": [X[:5], None, None]}, "has 5 elements, but the array has 100"),
        ({"restrictions": ["WIDHT > 0"]}, "did you mean 'WIDTH'"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(ck, keys, named):
    with pytest.raises(ck_lite.CkError, match=named):
        tune(C, {"WIDTH": [1], "FACTOR": [2]}, **keys)
