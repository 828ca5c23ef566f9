"""`time` runs commands where they stand."""

import subprocess
import sys
from pathlib import Path


def test_commands_run_in_place_with_their_parameters_and_preparation(ck):
    commands = ["echo {n} {word} ${word} >> ran", "test -e prepared"]
    result = ck(
        "time", commands=commands, n="1..2", word="007", prepare="touch prepared", repetitions=3, warmup=1, record="t"
    )
    assert [(point["variant"], point["params"]) for point in result["points"]] == [
        (commands[0], {"n": 1, "word": "007"}),
        (commands[0], {"n": 2, "word": "007"}),
        (commands[1], {}),
    ]
    assert sorted(Path("ran").read_text().splitlines()) == ["1 007"] * 4 + ["2 007"] * 4
    assert [row["samples"] for row in ck("table", "experiment:t")["rows"]] == [3, 3, 3]
    assert "ck-lite time" in ck("replay", "experiment:t", point=result["points"][0]["point"], expect=1)["error"]


def test_any_word_is_a_command_and_the_fastest_is_named(cli):
    slow = "A=b:c:d:e,f sleep 0.1"
    printed = cli("time", slow, "sleep 0.002", "--repetitions", "7").stdout
    assert f"times as fast as {slow!r}" in printed
    assert printed.index(slow) < printed.index("sleep 0.002")


def test_one_failure_does_not_stop_the_rest(ck):
    result = ck("time", commands=["echo oh no >&2; exit 1", "true", "true"], repetitions=2, expect=4)
    assert [(one["variant"][:7], one["status"]) for one in result["points"]] == [
        ("echo oh", "crashed"),
        ("true", "ok"),
        ("true #2", "ok"),
    ]
    assert "oh no" in result["points"][0]["log"]
    ck("time", commands="false", exit_status="0,1", repetitions=1)
    assert "--warmup take a count" in ck("time", commands="true", warmup=-1, expect=1)["error"]
    assert "one quoted word" in ck("time", expect=1)["error"]
    assert "did you mean '--repetitions'" in ck("time", commands="true", repetition=1, expect=1)["error"]


def test_a_command_that_lacks_its_quotes_is_told_so(cli):
    assert "one quoted word" in cli("time", "gzip", "-c", "f", expect=1).stderr
    assert "one quoted word" in cli("time", "sleep", "0.01", expect=4).stderr


def test_a_record_holds_no_home_or_secret(ck):
    ck("time", commands="API_TOKEN=abcdefgh123 true /home/someone/file", repetitions=1, record="t")
    (segment,) = Path(ck("find", "experiment:t")["path"], "points").iterdir()
    assert "someone" not in segment.read_text()
    assert "abcdefgh123" not in segment.read_text()


def test_measuring_imports_no_numerical_library_into_the_command():
    modules = ", ".join(f"ckrepo_modules.{name}" for name in ("run.action", "history.timing", "history.bisect"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'numpy' not in sys.modules"], check=True)


def test_cases_that_run_the_same_words_have_different_names(ck):
    result = ck("time", commands=["true", "true"], prepare="echo {n}", n="1,2", repetitions=1)
    assert result["commands"] == ["true (n=1)", "true (n=2)", "true (n=1) #2", "true (n=2) #2"]
    assert {result["fastest"], *(row["case"] for row in result["rows"])} == set(result["commands"])
