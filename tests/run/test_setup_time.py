import numpy as np
import pytest

import ck_lite
from ckrepo_modules.run.output import show_run
from programs import edit, simulated, write_program

SLOW = """
import time
def table(x):
    time.sleep(0.05)
    return {"first": x, "second": x}
"""


@pytest.fixture
def program(gpu):
    """`prepared` saves 1 ms in each call, after 50 ms or more of setup."""
    own = {name: {"generator": "slow.py:table"} for name in ("first", "second")}
    directory = simulated(variants={"prepared": {"time": 1, "arrays": own}, "direct": {"time": 2}})
    (directory / "slow.py").write_text(SLOW)
    return directory


def test_the_setup_is_shown_beside_the_time_also_when_its_arrays_are_cached(ck, program):
    first, again = (ck("run", path=program, variant="all", repetitions=2) for _ in range(2))
    prepared, direct = (point["metrics"]["setup_ms"] for point in first["points"])
    assert prepared >= 50 and direct == 0
    assert again["points"][0]["metrics"]["setup_ms"] == prepared
    assert "setup ms" in show_run(first)
    assert "setup ms" not in show_run(ck("run", path=program, variant="direct", repetitions=2))


@pytest.mark.parametrize("action", ["run", "autotune"])
def test_the_number_of_calls_decides_the_winner(ck, program, action):
    keys = {"variant": "all"} if action == "run" else {}
    ck(action, path=program, record="e", amortize=10, **keys)
    assert ck("choose", path=program)["variant"] == "direct"
    for calls, winner in ((10, "direct"), (100_000, "prepared")):
        assert ck("choose", path=program, amortize=calls)["variant"] == winner
        assert ck("best", "experiment:e", amortize=calls)["rows"][0]["variant"] == winner
        assert f"setup_ms / {calls}" in show_run(ck("run", path=program, repetitions=2, amortize=calls))


def test_a_point_from_before_any_variant_had_a_setup_is_not_reused(ck, gpu):
    directory = simulated(variants={"a": {}, "b": {"note": "here"}})
    (directory / "slow.py").write_text(SLOW)
    assert "setup_ms" not in ck("run", path=directory, record="e")["points"][0]["metrics"]
    edit(directory / "program.yaml", "note: here", "arrays: {first: {generator: 'slow.py:table'}}")
    assert ck("run", path=directory, record="e")["points"][0]["metrics"]["setup_ms"] == 0


def test_a_program_with_no_setup_cannot_be_ranked_by_it(ck):
    assert "no variant has" in ck("choose", "program:transpose", amortize=5, expect=1)["error"]


def test_a_call_from_python_takes_the_winner_for_its_number_of_calls(ck, forked_workers):
    code = "from time import sleep\ndef setup(): sleep(0.3)\ndef quick(x): return x + 0\n"
    code += "def slow(x): return sleep(0.02) or x + 0"
    variants = {"prepared": {"function": "f.py:quick", "setup": "f.py:setup"}, "direct": {"function": "f.py:slow"}}
    arrays = {"x": {"shape": [4]}, "y": {"shape": [4], "output": True}}
    path = write_program("spread", {"arrays": arrays, "reference": "f.py:quick", "variants": variants}, f_py=code)
    ck("run", path=path, variant="all", repetitions=3, record="e")
    x = np.ones(4, np.float32)
    assert [ck_lite.kernel(path, amortize=n).choose(x=x)["variant"] for n in (1, 10**6)] == ["direct", "prepared"]
    with pytest.raises(ck_lite.CkError, match="amortize"):
        ck_lite.kernel(path, amortize=0)


def test_a_python_setup_counts_but_not_what_it_imports(ck, forked_workers):
    code = "import time\ndef setup():\n    import heavy\n    time.sleep(0.01)\ndef f(): pass"
    description = {"files": ["heavy.py"], "variants": {"v": {"function": "f.py:f", "setup": "f.py:setup"}}}
    directory = write_program("p", description, f_py=code, heavy_py="import time\ntime.sleep(0.5)")
    assert 10 <= ck("run", path=directory, repetitions=1)["points"][0]["metrics"]["setup_ms"] < 500
