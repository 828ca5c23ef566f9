import pytest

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
    ck(action, path=program, record="e", objective="time_ms + setup_ms / 10", **keys)
    assert ck("choose", path=program)["variant"] == "direct"
    for calls, winner in ((10, "direct"), (100_000, "prepared")):
        ranking = {"objective": f"time_ms + setup_ms / {calls}"}
        assert ck("choose", path=program, **ranking)["variant"] == winner
        assert ck("best", "experiment:e", **ranking)["rows"][0]["variant"] == winner
        assert ranking["objective"] in show_run(ck("run", path=program, repetitions=2, **ranking))


def test_a_point_from_before_any_variant_had_a_setup_is_not_reused(ck, gpu):
    directory = simulated(variants={"a": {}, "b": {"note": "here"}})
    (directory / "slow.py").write_text(SLOW)
    assert "setup_ms" not in ck("run", path=directory, record="e")["points"][0]["metrics"]
    edit(directory / "program.yaml", "note: here", "arrays: {first: {generator: 'slow.py:table'}}")
    assert ck("run", path=directory, record="e")["points"][0]["metrics"]["setup_ms"] == 0


def test_a_program_with_no_setup_cannot_be_ranked_by_it(ck):
    assert "no variant has" in ck("choose", "program:transpose", objective="time_ms + setup_ms", expect=1)["error"]


def test_a_python_setup_counts_but_not_what_it_imports(ck, forked_workers):
    code = "import time\ndef setup():\n    import heavy\n    time.sleep(0.01)\ndef f(): pass"
    description = {"files": ["heavy.py"], "variants": {"v": {"function": "f.py:f", "setup": "f.py:setup"}}}
    directory = write_program("p", description, f_py=code, heavy_py="import time\ntime.sleep(0.5)")
    assert 10 <= ck("run", path=directory, repetitions=1)["points"][0]["metrics"]["setup_ms"] < 500
