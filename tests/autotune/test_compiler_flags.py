"""The search of compiler flags."""

import json
import math
import random
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckrepo_modules.autotune.compiler.bench import behind, undisturbed_times
from ckrepo_modules.autotune.compiler.output import show_flags
from ckrepo_modules.autotune.compiler.search import FlagSearch
from ckrepo_modules.autotune.compiler.space import FlagSpace, find_space, with_flags
from programs import edit, write_program

pytestmark = pytest.mark.usefixtures("forked_workers")

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")
CLANG = next(filter(shutil.which, ["clang", *(f"clang-{version}" for version in range(30, 10, -1))]), None)
# It says how long it took by the macros that flags set, so that no clock decides a test.
SOURCE = r"""
int printf(const char *, ...);
int main(void) {
    int took = 100, answer = 42;
#ifdef __NO_INLINE__
    took /= 2;
#endif
#ifdef __FAST_MATH__
    took = 1, answer = 41;
#endif
    printf("took %d ms, answer %d\n", took, answer);
}
"""


class Modelled:
    """Flags multiply the cost by their factors, and the others leave the binary as it is. Noise only adds."""

    width = 2

    def __init__(self, factors, noise=0.0):
        self.factors, self.noise, self.random, self.costs, self.trials = factors, noise, random.Random(0), {}, 0
        self.binary = cache(lambda flags: " ".join(sorted(flag for flag in flags if flag in factors)))

    def build(self, sets):
        pass

    def sample(self, flags):
        return math.prod(self.factors.get(flag, 1) for flag in flags) * (1 + self.noise * self.random.expovariate(1))

    def try_quickly(self, sets, best):
        self.trials += len(sets)
        self.costs = {self.binary(flags): self.sample(flags) for flags in sets} | self.costs

    def cost_of(self, flags):
        return self.costs[self.binary(flags)]

    def side_by_side(self, sets):
        return [[self.sample(flags) for _ in range(4)] for flags in sets]


def searched(bench, count, seed, trials):
    space = FlagSpace({f"-f{n}": [f"-f{n}"] for n in range(count)}, [])
    search = FlagSearch(bench, space, [("-O3",)], seed, lambda: math.inf)
    search.run(lambda: bench.trials < trials, lambda: None)
    assert search.is_pruned
    return set(search.best)


@settings(max_examples=6)
@given(st.lists(st.sampled_from([0.5, 0.9, 1.0, 1.1, math.inf]), max_size=8), st.integers(0, 99))
def test_the_search_ends_with_just_the_flags_that_help(factors, seed):
    bench = Modelled({f"-f{place}": factor for place, factor in enumerate(factors)})
    assert searched(bench, 30, seed, 150) == {"-O3", *(flag for flag, factor in bench.factors.items() if factor < 1)}


@pytest.mark.parametrize("seed", range(3))
def test_gains_are_found_in_noise_and_among_flags_that_harm(seed):
    factors = {f"-f{n}": 0.8 if n < 3 else 1.3 if n < 20 else 1.0 for n in range(40)}
    found = searched(Modelled(factors, noise=0.05), 120, seed, 240)
    assert {flag for flag in found if factors.get(flag, 1) != 1} == {"-f0", "-f1", "-f2"} and len(found) < 8


def test_costs_of_either_sign_and_failures_are_compared():
    assert behind(2, 1) == behind(-1, -2) == -behind(1, 2) == pytest.approx(math.log(2))
    assert 1 < behind(math.inf, -1) == -behind(0, 1) < math.inf and behind(math.inf, math.inf) == 0


def test_a_flag_replaces_another_of_its_option():
    flags = ("-O3", "-fno-ivopts", "--param=a=1", "--param=b=1")
    assert with_flags(flags, ["-fivopts", "--param=a=2", "-Os"]) == ("-Os", "-fivopts", "--param=a=2", "--param=b=1")


@needs_gcc
def test_gcc_lists_its_flags_less_those_that_change_the_language():
    space = find_space(["gcc"])
    flags = set(space.flags)
    assert {"-funroll-loops", "-fno-gcse", "-ffast-math", "-fira-region=all", "--param=max-unroll-times=16"} <= flags
    assert not flags & {"-fpack-struct", "-fshort-wchar", "-ftrapv"} and "-ffast-math" not in space.exact().options


@pytest.mark.skipif(not CLANG, reason="needs Clang, as clang or clang-N on PATH")
def test_clang_has_a_space_of_its_own_and_is_tuned(ck):
    path = program(build=[CLANG, "-o", "p", "p.c"], expect="answer 4[12]")
    result = ck("autotune", "program", path=path, compiler_flags=True, evaluations=3, record="none")
    assert (result["compiler_flags"], result["gain"]) == ("-O3 -ffast-math", pytest.approx(100))
    assert 30 < result["space_size"] < 60


@pytest.fixture
def described(ck):
    choices = ["-fno-inline", "-ffast-math", "-fno-ivopts", "-fno-such-flag", "-fplugin=x"]
    flags = {choice: {"choice": [choice, ""]} for choice in choices}
    flags["peel"] = {"explore_prefix": "--param max-peel-times=", "explore_start": 0, "explore_stop": 1}
    path = Path("theirs/compiler/few")
    (path / ".cm").mkdir(parents=True)
    ck("add", "repo:theirs", path="theirs")
    (path / ".cm/desc.json").write_text(json.dumps({"all_compiler_flags_desc": flags}))
    return "few"


def program(**keys):
    variant = {"build": ["gcc", "-O1", "-o", "p", "p.c"], "command": ["./p"], "metrics": {"time_ms": r"took (\d+)"}}
    return write_program("p", {"variants": {"v": variant | keys}}, p_c=SOURCE)


@needs_gcc
def test_the_gain_is_confirmed_pruned_and_taken_by_run(ck, described):
    build = ["gcc", "{*flags}", "-o", "p", "p.c"]
    path = program(tune={"flags": ["-O2"]}, build=build, expect="answer 42")
    result = ck("autotune", "program", path=path, flag_space=described, evaluations=12)
    assert (result["compiler_flags"], result["gain"], result["space_size"]) == ("-O3 -fno-inline", pytest.approx(2), 5)
    assert result["measured"] == len(result["points"]) < result["built"]
    assert "wrong_result" in {point["status"] for point in result["points"]}
    assert "2.00x as fast as -O3" in show_flags(result)
    (point,) = ck("run", path=path, repetitions=1)["points"]
    assert point["params"]["flags"] == "-O3 -fno-inline" and 0.5 < point["metrics"]["binary_kb"] < 10


@needs_gcc
def test_any_build_takes_flags_and_an_unchecked_one_keeps_its_arithmetic(ck, described):
    path = program()
    result = ck("autotune", "program", path=path, flag_space=described, flags="-fno-inline", evaluations=4)
    assert (result["compiler_flags"], result["gain"]) == ("-O3 -fno-inline", None)
    assert "no set has a confirmed gain" in show_flags(result)
    assert ck("replay", "experiment:p", path=path, point=ck("table", "experiment:p")["rows"][0]["point"], repetitions=1)
    points = ck("run", path=path, flags="-O2,-O2 -ffast-math", repetitions=1)["points"]
    assert [point["metrics"]["time_ms"] for point in points] == [100, 1]


@needs_gcc
def test_time_is_traded_against_size(ck, described):
    path = program(expect="answer 42")
    (path / "p.c").write_text(SOURCE + "#ifndef __OPTIMIZE_SIZE__\nchar table[9000] = {1};\n#endif\n")
    edit(path / "p.c", "#ifdef __FAST_MATH__", "#ifdef __OPTIMIZE_SIZE__\ntook *= 8;\n#endif\n#ifdef __FAST_MATH__")
    keys = {"flag_space": described, "pareto": "time_ms,binary_kb", "evaluations": 6, "record": "none"}
    result = ck("autotune", "program", path=path, **keys)
    fastest, *_, smallest = (point["metrics"] for point in result["front"])
    assert fastest["time_ms"] < smallest["time_ms"] and smallest["binary_kb"] < fastest["binary_kb"] - 8
    assert "Pareto front" in show_flags(result)


@needs_gcc
def test_a_plain_search_takes_flags_too(ck):
    result = ck("autotune", "program", path=program(), flags="-O2,-O2 -fno-inline", record="none")
    assert result["best"]["params"]["flags"] == "-O2 -fno-inline"


def test_a_wait_for_a_core_is_no_part_of_a_commands_time():
    samples = {"time_ms": [3, 1, 900], "cpu_ms": [12, 12, 12], "wall_ms": [32, 12, 12]}
    assert undisturbed_times({"samples": samples, "metrics": {"passes": 10}}) == [1.2, 1, 900]


@needs_gcc
def test_a_function_is_tuned_for_size(ck):
    ck("add", "program", path="f", template="native")
    result = ck(
        "autotune", "program", path="f", compiler_flags=True, objective="binary_kb", evaluations=2, record="none"
    )
    assert result["best"]["metrics"]["binary_kb"] < result["default"]["metrics"]["binary_kb"]


@needs_gcc
@pytest.mark.parametrize(
    ("variant", "keys", "code", "reason"),
    [
        ({"build": ["make"]}, {}, 1, "not built with GCC or Clang"),
        ({}, {"flags": "-O2"}, 1, "leave out the -O level"),
        ({}, {"strategy": "random"}, 1, "a search of its own"),
        ({"expect": "never"}, {}, 4, "-O3 gives wrong_result"),
    ],
)
def test_what_cannot_be_searched_is_refused(ck, variant, keys, code, reason):
    assert (
        reason in ck("autotune", "program", path=program(**variant), compiler_flags=True, expect=code, **keys)["error"]
    )
