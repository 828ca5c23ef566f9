"""The check against an unoptimised build, and the count of passes."""

import pytest

from ckrepo_modules.program.runner import PointFailure
from ckrepo_modules.runners.command.passes import find_passes
from ckrepo_modules.runners.command.unoptimised import first_difference
from programs import write_program


@pytest.mark.parametrize(
    ("found", "wanted", "agree"),
    [
        (b"x = 1.00001\r\n", b"x =   1.0\n", True),
        (b"0.13 -0.00 -nan 1.00001e+20", b"0.12 0.00 nan 1.00000e+20", True),
        (b"0.14", b"0.12", False),
        (b"0.5", b"0.4", False),
        (b"2e+06", b"1e+06", False),
        (b"1000001", b"1000000", False),
        (b"-1.5", b"1.5", False),
        (b"nan", b"1.5", False),
        (b"1 2", b"1 2 3", False),
        (b"no", b"on", False),
        (b"\x001.00001", b"\x001.00000", False),
    ],
)
def test_only_fractions_in_text_have_a_tolerance(found, wanted, agree):
    assert (not first_difference(found, wanted, 1e-4, 0)) == agree


def test_each_run_of_the_reference_has_a_time_limit_of_its_own(ck):
    variant = {"tune": {"flags": ["-O3"]}, "build": ["sh", "-c", "echo $0 > level", "{*flags}"]}
    variant |= {"command": ["sh", "-c", "grep -q O3 level || sleep 1.1; echo 1"], "same_as_unoptimised": "stdout"}
    result = ck("run", path=write_program("p", {"variants": {"v": variant}}), repetitions=1, timeout=2.1)
    assert result["points"][0]["verified"]


def test_a_build_that_merges_its_passes_gains_nothing_by_that(ck):
    script = "echo took $(case $0 in merged) echo 8;; quick) echo $N;; *) echo $((8 * N));; esac)"
    variant = {"tune": {"kind": ["usual", "quick", "merged"]}, "command": ["sh", "-c", script, "{kind}"]}
    variant |= {"metrics": {"time_ms": r"took (\d+)"}, "repeat_variable": "N"}
    points = ck("run", path=write_program("p", {"variants": {"v": variant}}), kind="all", repetitions=1)["points"]
    assert [(point["metrics"]["time_ms"], point["metrics"]["passes"]) for point in points] == [(8, 4), (1, 4), (8, 1)]


def fails_when_repeated(passes):
    if passes > 1:
        raise PointFailure("crashed", "")
    return 1


@pytest.mark.parametrize(
    ("timed", "passes"),
    [
        (lambda n: n / 1000, 32768),
        (lambda n: 50 * n, 1),
        (lambda n: 15, 1),
        (lambda n: 19 + (n > 1) * 2, 1),
        (fails_when_repeated, 1),
    ],
)
def test_passes_are_counted_only_where_the_time_grows_with_them(timed, passes):
    assert find_passes(timed) == passes


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("true", "empty"),
        ("echo nan -inf", "no finite number"),
        ("echo $$", "differs between two runs"),
        ("grep O3 level", "build fails"),
    ],
)
def test_an_output_that_shows_nothing_verifies_nothing(ck, script, reason):
    variant = {"tune": {"flags": ["-O3"]}, "build": ["sh", "-c", "echo $0 > level", "{*flags}"]}
    variant |= {"command": ["sh", "-c", script], "same_as_unoptimised": "stdout"}
    (point,) = ck("run", path=write_program("p", {"variants": {"v": variant}}), repetitions=1)["points"]
    assert not point["verified"] and reason in point["message"]


@pytest.mark.parametrize(
    ("script", "names", "verified"),
    [
        ("echo not a PGM file >&2", ["out", "stderr"], False),
        ("touch out; echo not a PGM file >&2", ["out", "stdout", "stderr"], False),
        (r"printf '\034' >&2", ["out", "stderr"], False),
        ("echo 1 > out; echo done >&2", ["out", "stderr"], True),
        ("echo 1 >&2", ["stdout", "stderr"], True),
    ],
)
def test_a_complaint_in_place_of_the_result_verifies_nothing(ck, script, names, verified):
    variant = {"tune": {"flags": ["-O3"]}, "build": ["sh", "-c", "echo $0 > level", "{*flags}"]}
    variant |= {"command": ["sh", "-c", script], "same_as_unoptimised": names}
    (point,) = ck("run", path=write_program("p", {"variants": {"v": variant}}), repetitions=1)["points"]
    assert (point["status"], point["verified"]) == ("ok", verified)
    assert ("not a PGM file" in point.get("message", "")) == ("PGM" in script)
