import numpy as np
import pytest

import ck_lite
from ckrepo_modules.run.output import show_run
from programs import edit, statuses, write_program

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:Non-empty compiler output")]

KERNEL = (
    "__kernel void k(__global const float* x, __global float* y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"
)
CODE = """
def double(x): return 2 * x
def rewrite(binary): return b""
"""


@pytest.fixture
def program():
    """The driver refuses `special`. The next variant does not suit, and the last two do."""
    plain = {"source": "k.cl", "launch": {"kernel": "k", "args": ["x", "y"], "global": ["n"]}}
    description = {
        "params": {"n": 8},
        "arrays": {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "output": True}},
        "reference": "own.py:double",
        "variants": {
            "special": plain | {"source": "special.cl", "rewrite_binary": "own.py:rewrite", "tune": {"A": [1, 2]}},
            "unsuited": plain | {"suits": False},
            "usual": plain | {"suits": "n > 2"},
            "last": plain | {"suits": "n > 1"},
        },
    }
    return write_program("refused", description, k_cl=KERNEL, special_cl=KERNEL, own_py=CODE)


def test_a_plain_run_takes_the_next_variant_that_suits_and_says_so(ck, program):
    for _ in range(2):  # the second finds the refusal recorded
        result = ck("run", path=program, n="8,2", repetitions=1, record="e")
        assert [(one["variant"], one["status"]) for one in result["points"]] == [("usual", "ok"), ("last", "ok")]
        assert "usual runs in place of special, as the driver refused its rewritten binary" in show_run(result)


@pytest.mark.parametrize("keys", [{"variant": "special"}, {"A": 2}, {"n": 1}], ids=["named", "tuned", "none suits"])
def test_otherwise_the_refusal_is_a_failure(ck, program, keys):
    [point] = ck("run", path=program, expect=4, **keys)["points"]
    assert point["status"] == "build_failed" and "refused" in point["message"]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("special.cl", "2 *", "2 * *"), ("own.py", 'return b""', "1 / 0"), ("own.py", 'return b""', "pass")],
)
def test_a_mistake_in_the_variant_is_never_passed_over(ck, program, file, old, new):
    edit(program / file, old, new)
    assert statuses(ck("run", path=program, expect=4)) == ["build_failed"]
    with pytest.raises(ck_lite.CkError):
        ck_lite.kernel(program)(x=np.ones(8, np.float32))


def test_a_call_from_python_follows_the_same_rule(program):
    x = np.ones(8, np.float32)
    with pytest.warns(RuntimeWarning, match="usual runs in place of special") as caught:
        assert (ck_lite.kernel(program)(x=x) == 2).all()
    assert caught[-1].filename == __file__
    for kernel, given in ((ck_lite.kernel(program, variant="special"), x), (ck_lite.kernel(program), x[:1])):
        with pytest.raises(ck_lite.CkError, match="refused"):
            kernel(x=given)
