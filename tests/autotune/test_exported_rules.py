"""The exported C and Python functions give the same answers as `choose`."""

import random
import runpy
import subprocess
from pathlib import Path

import pytest

from ckrepo import CkError
from ckrepo_modules.autotune.export.c_expressions import Code, Translator
from ckrepo_modules.common.expressions import ExpressionError, evaluate
from ckrepo_modules.experiment.selection import select_entries
from ckrepo_modules.experiment.stored_choices import read_choices
from programs import simulated

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.usefixtures("forked_workers")]
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-O1"]
PARAMS = {"n": 4, "m": {"like": "n"}, "mode": {"choices": ["a", 'b"*/']}, "alpha": 2.5}
KEYS = {
    "tune": {"X": [1, 2, 4, 8], "T": ["float", "x\\y"]},
    "derived": {"tiles": "cdiv(m, X) * device.compute_units"},
    "constraints": ["n % X == 0 or X == 2 and mode == 'a'", "X < 8 or tiles > 3 and 64 // (n + 1) != 1"],
    "program": {"params": PARAMS},
}
SMOOTH = "1 + log2(X * 100 / sqrt(n * m * m / min(m, 300))) ** 2 / 9 + (T == 'float') * log2(m / n) / 30"
STEPS = "2 + abs(X - (8 if m * n > 40000 else 4 if mode == 'a' else 2)) + (T == 'float')"


def run_c(source, compiler="cc", standard="-std=c99"):
    Path("main.c").write_text(f"#include <stdio.h>\n{source}")
    subprocess.run([compiler, standard, *STRICT, "main.c", "-lm"], check=True)
    return subprocess.run(["./a.out"], capture_output=True, text=True, check=True).stdout.splitlines()


def assert_same_answers(ck, path, rng, tuned=()):
    sizes = [[*(rng.choice([1, 2, 8]) * int(2 ** rng.uniform(0, 9)) for _ in range(9)), 16, *tuned] for _ in "nm"]
    answers = ck("choose", path=path, n=sizes[0], m=sizes[1], mode="all")["choices"]
    assert len({str(answer["configuration"]) for answer in answers}) > 2
    header = Path(ck("export", "experiment:made", file="rule.h")["file"]).read_text()
    choose = runpy.run_path(ck("export", "experiment:made", file="rule.py")["file"])["choose"]
    calls = []
    for answer in answers:
        n, m, mode, _ = (answer["params"][name] for name in PARAMS)
        assert choose(n, m, mode) == {key: answer[key] for key in ("variant", "configuration", "params")}
        calls.append(f"{{{n}, {m}, {int(mode != 'a')}}}")
    assert choose(n=24) == choose(24, 24, "a")
    assert "made_choose(long long n, long long m, const char *mode)" in header
    printed = run_c(f"""#include "rule.h"
        int main(void) {{
            int at[][3] = {{{", ".join(calls)}}};
            for (int i = 0; i < {len(calls)}; i++) {{
                made_config one = made_choose(at[i][0], at[i][1], at[i][2] ? "b\\"*/" : "a");
                printf("%s %lld %s\\n", one.variant, one.X, one.T);
            }}
        }}""")
    assert printed == ["{} {X} {T}".format(one["variant"], **one["configuration"]) for one in answers]


@pytest.mark.parametrize(
    ("time", "keep", "votes"), [(SMOOTH, 4, False), (STEPS, 3, True), (STEPS, None, True)], ids=range(3)
)
def test_a_rule(ck, time, keep, votes):
    rng, path = random.Random(3), simulated(time=time, **KEYS)
    rows = [[8 * int(2 ** rng.uniform(1, 7)), 8 * int(2 ** rng.uniform(1, 7)), i % 2] for i in range(14)]
    Path("shapes.csv").write_text(
        "n,m,mode\n" + "".join(f"{n},{m},{PARAMS['mode']['choices'][i]}\n" for n, m, i in rows)
    )
    assert (
        bool(ck("autotune", path=path, cases="shapes.csv", keep=keep, strategy="exhaustive")["rule"]["axes"]) == votes
    )
    ck("autotune", path=path, n=40, m=40, objective="time_ms")
    assert_same_answers(ck, path, rng, [40, *rows[0][:2]])


@pytest.mark.parametrize("votes", [True, False])
def test_a_rule_that_picks_the_default(ck, monkeypatch, votes):
    if votes:
        monkeypatch.setattr("ckrepo_modules.autotune.workload.fit._LEAST_GAINS", [9])  # no tree gains so much
    usual = "1 if n % 2 else 4 if n % 4 == 0 and cdiv(m, 24) % 2 else 2"
    time = f"4 + (X != ({usual})) - (X == 2 and T != 'float') * log2(n / 300) * 1.5 + (T != 'float' and X != 2)"
    rng, path = random.Random(1), simulated(time=time, defaults={"X": usual}, **KEYS)
    rows = (
        f"{8 * rng.randint(1, 99)},{8 * rng.randint(1, 99)},{PARAMS['mode']['choices'][i % 2]}\n" for i in range(14)
    )
    Path("shapes.csv").write_text("n,m,mode\n" + "".join(rows))
    rule = ck("autotune", path=path, cases="shapes.csv", keep=4, strategy="exhaustive")["rule"]
    assert (bool(rule["axes"]), len(rule["defaults"])) == (votes, 3)
    assert_same_answers(ck, path, rng)


def test_a_rule_counts_waves_of_work_groups(ck):
    """Which tile is best changes whenever one needs another wave, far more often than there are shapes."""
    groups = "cdiv(n, 40 * X) * cdiv(m, 40 * X)"
    time = f"cdiv({groups}, 7) * X ** 1.8 * (1 + (T != 'float') / 9)"
    rng, keys = random.Random(2), KEYS | {"constraints": []}
    path = simulated(time=time, grid=[f"cdiv({groups}, 7) * device.compute_units"], **keys)
    shapes = [(rng.randint(40, 900), rng.randint(40, 900)) for _ in range(32)]
    rows = (f"{n},{m},{PARAMS['mode']['choices'][i % 2]}\n" for i, (n, m) in enumerate(shapes[:12]))
    Path("shapes.csv").write_text("n,m,mode\n" + "".join(rows))
    rule = ck("autotune", path=path, cases="shapes.csv", keep=4, strategy="exhaustive")["rule"]
    assert rule["counts_waves"]
    for n, m in shapes[12:]:
        times = {
            one["tunables"]["X"]: evaluate(time, {"n": n, "m": m, **one["tunables"]}) for one in rule["configurations"]
        }
        assert times[ck("choose", path=path, n=n, m=m)["configuration"]["X"]] == min(times.values())
    assert_same_answers(ck, path, rng)


def test_single_choices_with_defaults_that_change(ck):
    variants = {"small": {"suits": "m <= 100", "defaults": {"X": "2 if n % 2 == 0 else 1"}}, "large": {}}
    path = simulated(time=STEPS, variants=variants, **KEYS)
    ck("autotune", path=path, n=[7, 32], m=[16, 1024], mode="all", strategy="exhaustive")
    assert_same_answers(ck, path, random.Random(0), [64, 128])
    assert run_c('#define TUNED_N_32_M_1024_MODE_A\n#include "rule.h"\nint main(void) { printf("%d", X); }') == ["4"]


def test_a_rule_lapses_with_an_edit_and_returns_when_that_is_undone(ck):
    def tuned(best):
        return simulated(time=f"1 + abs(X - {best})", tune={"X": [1, 2, 3]})

    ck("autotune", path=tuned(2), n=[8, 16], keep=1)
    path = tuned(3)
    for name in ("python", "c-header"):
        assert "was edited" in ck("export", "experiment:made", format=name, expect=1)["error"]
    ck("autotune", path=path, n=[8, 16], keep=1)
    assert ck("choose", path=tuned(2), n=9)["configuration"] == {"X": 2}
    choose = runpy.run_path(ck("export", "experiment:made", file="rule.py")["file"])["choose"]
    assert choose(n=9)["configuration"] == {"X": 2}


@pytest.mark.parametrize("keep", [2, None])
@pytest.mark.parametrize(
    ("edit", "expected"), [({"constraints": ["X * n <= 64 * device.compute_units"]}, 4), ({"tune": {"X": [1]}}, 1)]
)
def test_a_function_heeds_an_edit_that_makes_no_new_revision(ck, keep, edit, expected):
    keys = {"time": "1 + abs(X - (4 if n > 8 else 1))", "tune": {"X": [1, 4]}}
    ck("autotune", path=simulated(**keys), n=[8, 16, 32], keep=keep)
    ck("autotune", path="made", n=32, again=True)
    answers = ck("choose", path=simulated(**keys | edit), n=[16, 32])["choices"]
    choose = runpy.run_path(ck("export", "experiment:made", file="rule.py")["file"])["choose"]
    assert [choose(n)["configuration"] for n in (16, 32)] == [one["configuration"] for one in answers]
    ck("export", "experiment:made", file="rule.h")
    source = '#include "rule.h"\nint main(void) { printf("%lld %lld", made_choose(16).X, made_choose(32).X); }'
    assert run_c(source) == [f"{expected} 1"]


def test_rules_for_different_texts_are_exported_one_at_a_time(ck):
    params = {"n": 4, "mode": {"choices": ["a", "b"]}}
    path = simulated(time="1 + abs(X - (2 if mode == 'a' else 3))", tune={"X": [1, 2, 3]}, program={"params": params})
    for mode in "aab":
        ck("autotune", path=path, n=[8, 16], mode=mode, keep=1)
    assert "choose with --where" in ck("export", "experiment:made", format="c-header", expect=1)["error"]
    for mode, best in {"a": 2, "b": 3}.items():
        ck("export", "experiment:made", file="rule.py", where=f"mode == '{mode}'")
        assert runpy.run_path("rule.py")["choose"](9, mode)["configuration"] == {"X": best}


def test_a_function_is_for_one_device(ck, monkeypatch):
    monkeypatch.setenv("SIMULATED_GPUS", "One,Two")
    path = simulated(time="1 + abs(X - (1 if device.name == 'One' else 2))", tune={"X": [1, 2]})
    ck("autotune", path=path, n=[8, 16], keep=1, device="One,Two")
    assert "choose with --device" in ck("export", "experiment:made", format="c-header", expect=1)["error"]
    ck("export", "experiment:made", file="rule.py", device="Two")
    assert runpy.run_path("rule.py")["choose"](n=9)["configuration"] == {"X": 2}


@pytest.mark.parametrize(
    "change",
    [{"when": "n.__class__"}, {"when": "open('x')"}, {"when": "other"}, {"kept": 5}, {"when": "[1 for `a b` in [1]]"}],
)
def test_a_strangers_rule_brings_no_code(ck, change):
    from ckrepo import Target
    from ckrepo_modules.experiment.recorder import Recorder

    ck("autotune", path=simulated(), n=[8, 16], keep=1)
    (entry,) = select_entries(Target("", "experiment", "made"))
    with Recorder(entry) as recorder:
        rules = [one for one in read_choices(entry) if "rule" in one]
        recorder.add_choices(
            one | {"order": "2999-01-01T00:00:00.000000Z", "rule": one["rule"] | change} for one in rules
        )
    ck("export", "experiment:made", format="python", expect=1)
    ck("choose", path="made", n=9)


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["n", "m", "n", "m", "0", "3", "-4", "16"])
    forms = [f"{{}} {sign} {{}}" for sign in "+ - * // % < <= == != and or & | ^".split()]  # noqa: SIM905
    forms += ["not {}", "-{}", "{} if {} else {}", "{} < {} <= {}", "{} in [{}, 3]", "{} ** 2", "{} >> 1", "{} << 2"]
    forms += ["min({}, {})", "max([{}, {}, 1])", "cdiv({}, {})", "round_up({}, {})", "abs({})", "int({} / {})"]
    forms += ["ceil({} / 3)", "any([{} % d == 0 for d in [3, 5]])", "sum([{}, {}])", "~int({})", "log2({}) > 2"]
    forms += ["max([s for s in [2, 5] if s < {}] + [1])", "len([s for s in [{}, 4] if s > n])"]
    return rng.choice(forms).format(*(f"({random_expression(rng, rng.randrange(depth))})" for _ in range(3)))


def test_c_has_pythons_meaning():
    rng, translator = random.Random(0), Translator("t_", {"n": Code("n"), "m": Code("m")})
    expressions, pairs = [random_expression(rng, 4) for _ in range(200)], [(7, -3), (0, 12), (-16, 5)]
    shown = [
        f'ok = 1; x = {translator.number(one)}; printf(ok ? "%.0f\\n" : "error\\n", x + 0.0);' for one in expressions
    ]
    calls = "".join(f"show({n}, {m});" for n, m in pairs)
    source = ["#include <math.h>", *translator.definitions(), "void show(double n, double m) { int ok; double x;"]
    Path("main.c").write_text("\n".join(["#include <stdio.h>", *source, *shown, f"}} int main(void) {{ {calls} }}"]))
    subprocess.run(["cc", "-w", "main.c", "-lm"], check=True)
    printed = iter(subprocess.run(["./a.out"], capture_output=True, text=True).stdout.split())
    for n, m in pairs:
        for expression in expressions:
            try:
                expected = str(int(evaluate(expression, {"n": n, "m": m})))
            except ExpressionError:
                expected = "error"
            assert next(printed) == expected, (expression, n, m)
    with pytest.raises(CkError, match="--format=python can"):
        translator.number("len(range(n))")
