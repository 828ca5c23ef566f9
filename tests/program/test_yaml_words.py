"""An unquoted word reaches a command or a compiler as it was typed, and still computes as YAML reads it."""

import pytest

from ckrepo_modules.program.loader import load_program
from programs import statuses, write_program

pytestmark = pytest.mark.usefixtures("forked_workers")

WORDS = "off ON yes No true False null ~ 3.10 010 0x1F 1_000 1:30 1e-4 +5 .5 1. .inf 2027-01-02 = 12 0.5"


def printed(ck, description, **keys):
    """What the command gave to `show`, for each point."""
    log = write_program("p", "").parent / "log"
    log.unlink(missing_ok=True)
    path = write_program("p", description.replace("show,", f"""sh, -c, 'echo "$@" >> {log}', sh,"""))
    result = ck("run", path=path, repetitions=1, **keys)
    assert set(statuses(result)) <= {"ok", "skipped"}
    return list(dict.fromkeys(log.read_text().splitlines())), result["points"]


def test_arguments_arrive_as_typed(ck):
    assert printed(ck, f"variants: {{v: {{command: [show, {WORDS.replace(' ', ', ')}]}}}}")[0] == [WORDS]


def test_the_environment_and_a_build_get_words_as_typed(ck):
    description = """
variants:
  off:
    build: [sh, -c, 'echo "$@" > built', sh, off, 3.10]
    env: {BIND: true, ON: OFF, MASK: 010}
    command: [sh, -c, 'echo $BIND $ON $MASK $(cat built)']
    expect: ^true OFF 010 off 3\\.10$
"""
    assert statuses(ck("run", path=write_program("p", description), variant="off", repetitions=1)) == ["ok"]


@pytest.mark.parametrize(
    ("listed", "recorded"),
    [
        ("ON, OFF", ["ON", "OFF"]),
        ("on, off, auto", ["on", "off", "auto"]),
        ("true, false", [True, False]),
        ("3.1, 3.9, 3.10", [3.1, 3.9, "3.10"]),
        ("0.10, 0.5, 1e-4", [0.1, 0.5, 1e-4]),
        ("8, 010, 1:30, null", [8, "010", "1:30", "null"]),
    ],
)
@pytest.mark.parametrize("place", ["variants: {v: {tune: {X: [%s]}, ", "params: {X: {choices: [%s]}}\nvariants: {v: {"])
def test_listed_values_arrive_as_typed(ck, place, listed, recorded):
    lines, points = printed(ck, place % listed + 'command: [show, "{X}"]}}', X="all")
    assert sorted(lines) == sorted(listed.split(", "))
    assert repr([point["params"]["X"] for point in points]) == repr(recorded)


COMPUTED = """
params: {n: 1_000, fast: off, tag: 1.10}
variants:
  v:
    baseline: no
    tune: {LTO: [ON, OFF], EPS: [0.10, 1.50]}
    defaults: {LTO: n < 10, EPS: 1.5}
    constraints: [LTO or EPS > 1, "LTO != 'ON' or EPS < 1"]
    command: [show, "{n}", "{fast}", "{tag}", "{LTO}", "{'a' if LTO else 'b'}", "{EPS * 2}"]
plans:
  other: {params: {LTO: [ON], EPS: [0.10], fast: yes}}
"""


def test_words_still_compute_as_numbers_and_switches(ck):
    assert printed(ck, COMPUTED)[0] == ["1000 off 1.10 OFF b 3.0"]
    assert printed(ck, COMPUTED, plan="other")[0] == ["1000 on 1.10 ON a 0.2"]
    assert printed(ck, COMPUTED, LTO="yes", EPS=0.25, tag=2)[0] == ["1000 off 2.0 ON a 0.5"]
    assert ck("autotune", path="p", dry_run=True)["space_size"] == 2


def test_a_function_gets_plain_values(ck):
    description = """
params: {flag: yes}
derived: {small: 1e-4}
variants: {v: {function: f.py:f, tune: {A: [off], B: [0.10], C: ["off"]}}}
"""
    code = "def f(flag, small, A, B, C): assert repr([flag, small, A, B, C]) == repr([True, 1e-4, False, 0.1, 'off'])"
    assert statuses(ck("run", path=write_program("p", description, f_py=code), repetitions=1)) == ["ok"]


def test_a_new_spelling_is_measured_anew(ck):
    for word in ("true", "TRUE"):
        description = f'variants: {{v: {{tune: {{X: [{word}]}}, command: [show, "{{X}}"]}}}}'
        assert printed(ck, description, record="e")[0] == [word]


def test_a_dict_keeps_pythons_spelling(ck):
    program = {"variants": {"v": {"tune": {"X": [True]}, "command": ["echo", "{X}", False], "expect": "True False"}}}
    assert statuses(ck("run", program=program, repetitions=1)) == ["ok"]


MACROS = """
arrays: {y: {shape: [1], output: yes}}
check: f.py:f
variants:
  v:
    source: k.cl
    tune: {MODE: [ON], FAST: [yes], SAFE: [false]}
    defines: {VERSION: 3.10, MASK: 010, BIG: 1_000, SHIFT: OFF}
    options: [-D, N=3.10]
    launch: {kernel: k, args: [y], global: [1]}
"""
KERNEL = """
enum Mode { OFF = 20, ON = 300 };
#if FAST && !SAFE
__kernel void k(__global float* y) { y[0] = BIG + MODE + SHIFT + MASK; }
#endif
"""


@pytest.mark.kernels
def test_a_switch_is_a_number_to_a_kernel_that_does_not_define_its_word(ck):
    path = write_program("p", MACROS, k_cl=KERNEL, f_py="def f(y): return bool(y[0] == 1328)")
    (point,) = ck("run", path=path, repetitions=1)["points"]
    assert point["options"] == "-DMODE=ON -DFAST=1 -DSAFE=0 -DVERSION=3.10 -DMASK=010 -DBIG=1000 -DSHIFT=OFF -D N=3.10"


def test_each_spelling_of_an_argument_is_a_revision_of_its_own():
    words = [*WORDS.split(), "3.1", "8", "1", "on", "31", "1000"]
    paths = (write_program("p", f"variants: {{v: {{command: [echo, {word}]}}}}") for word in words)
    assert len({load_program(path, "p").variants["v"].source_hash for path in paths}) == len(words)


def test_a_tuned_word_is_taken_by_later_runs(ck):
    description = """
variants:
  v:
    tune: {LTO: [ON, OFF], PY: [3.9, 3.10]}
    command: [echo, "{PY} took {(2 if LTO else 1) + PY}"]
    metrics: {time_ms: 'took (.*)'}
"""
    path = write_program("p", description)
    ck("autotune", path=path)
    assert ck("run", path=path, repetitions=1)["points"][0]["params"] == {"LTO": "OFF", "PY": "3.10"}
