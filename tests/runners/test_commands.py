"""What a command starts from, what counts as its work, and how each repetition is checked."""

import subprocess
from pathlib import Path

import pytest

import ckrepo
from programs import statuses, write_program

pytestmark = pytest.mark.usefixtures("forked_workers")

NUMBERS = "3\n1\n2\n"


def program(variants, shared=None, **files):
    variants = {"v": variants} if "command" in variants else variants
    return write_program("p", (shared or {}) | {"variants": variants}, **({"in_txt": NUMBERS} | files))


def shell(script, *words, **keys):
    return {"command": ["sh", "-c", script.replace("{", "{{").replace("}", "}}"), "sh", *words], **keys}


def point(path, **keys):
    result = ckrepo.access({"action": "run", "path": path, "repetitions": 3, **keys})
    assert "points" in result, result["error"]
    return {"message": ""} | result["points"][0]


def from_run(number):
    """A shell condition that holds from this run on. It counts outside the command's directory."""
    (count := Path("count").absolute()).write_text("")
    return f"echo >> {count}; [ $(wc -l < {count}) -ge {number} ]"


@pytest.mark.parametrize(
    "change",
    [
        "sort -n -o in.txt in.txt",
        "gzip in.txt",
        "cp -p in.txt old; printf 9 | dd of=in.txt conv=notrunc 2>/dev/null; touch -r old in.txt",
        "rm in.txt; mkdir -p in.txt/deep; chmod 500 in.txt",
        "rm -r data; ln -s / data",
        "chmod 000 in.txt; touch data/new",
    ],
)
def test_each_repetition_starts_from_the_same_files(change):
    keys = shell(f"ls . data | xargs; test -r in.txt && xargs < in.txt; {change}", expect_file="want.txt")
    path = program(keys, {"files": ["in.txt", "data"]}, want_txt=".: data in.txt want.txt data: a\n3 1 2\n")
    (path / "data").mkdir()
    (path / "data" / "a").write_text("a")
    found = point(path)
    assert (found["status"], found["message"], found["verified"]) == ("ok", "", True)
    assert "every run" in found["checks"]
    assert (path / "in.txt").read_text() == NUMBERS


def test_a_file_that_did_not_change_is_not_copied_again():
    log = Path("log").absolute()
    assert point(program(shell(f'stat -c %i,%z "$1" >> {log}', "in.txt")), processes=1)["status"] == "ok"
    assert len(lines := log.read_text().splitlines()) > 3 and len(set(lines)) == 1


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        (shell("sort -n < in.txt | tail -1"), "crashed", "cannot read in.txt; list that under 'files'"),
        (shell("cat in.txt 2> /dev/null | wc"), "crashed", "cannot read in.txt"),
        (shell("cat in.txt 2> /dev/null || kill -SEGV $$"), "crashed", "cannot read in.txt"),
        ({"command": ["cat"], "stdin": "{'in.txt'}"}, "crashed", "cannot read in.txt"),
        (shell("cat nowhere.txt | wc -l", expect=r"\d"), "crashed", "nowhere.txt: No such file"),
        (shell("no-such-tool | wc"), "crashed", "no-such-tool"),
        (shell("cat nowhere.txt | wc", expect_stderr="nowhere"), "ok", ""),
        ({"command": ["cat"], "stdin": "nowhere.txt"}, "launch_failed", "stdin nowhere.txt cannot be read"),
        ({"command": ["cat"], "stdin": "/dev/null"}, "ok", ""),
        ({"command": ["cat"], "stdin": "in.txt", "expect": r"\A3\n1\n2\n\Z"}, "ok", ""),
        ({"command": ["cat"], "expect": r"\A\Z"}, "ok", ""),
        ({"command": ["grep", "-c", "z", "in.txt"], "expect": "^0"}, "crashed", "'exit_status'"),
        ({"command": ["grep", "-c", "z", "in.txt"], "expect": "^0", "exit_status": [0, 1]}, "ok", ""),
        ({"command": ["true"], "exit_status": 1}, "crashed", "status 0"),
        (shell("echo fine >&2", expect_stderr="^fine$"), "ok", ""),
        (shell("echo warning >&2", expect_stderr=r"\A\Z"), "wrong_result", "standard error does not match"),
        ({"command": ["true"], "prepare": ["false"]}, "crashed", "its 'prepare' exited with status 1"),
        ({"command": ["cp", "in.txt", "out"], "expect_files": {"out": "in.txt"}}, "ok", ""),
        ({"command": ["sort", "-oout", "in.txt"], "expect_files": {"out": "in.txt"}}, "wrong_result", "line 1 of its"),
        ({"command": ["true"], "expect_files": {"out": "in.txt"}}, "wrong_result", "does not write the file out"),
        ({"command": ["true"], "expect_files": {"in.txt": "in.txt"}}, "wrong_result", "does not write the file"),
        (shell(r"printf '\0' > out", expect_files={"out": "in.txt"}), "wrong_result", "1 and 6 bytes"),
        (shell("kill -9 $PPID"), "crashed", "its parent process died"),
    ],
)
def test_work_that_did_not_happen_is_not_timed(keys, status, words):
    found = point(program(keys))
    assert found["status"] == status, found["message"]
    assert words in found["message"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"exit_status": [256]}, "from 0 to 255"),
        ({"prepare": "rm x"}, "as a list"),
        ({"expect_stderr": "("}, "expect_stderr: bad regular expression"),
        ({"expect_files": {"/tmp/out": "in.txt"}}, "outside the command's directory"),
        ({"expect_files": {"out": "none.txt"}}, "no file 'none.txt'"),
        ({"same_as_baseline": "stdout"}, "baseline: true"),
    ],
)
def test_a_mistake_in_the_keys_is_named(ck, keys, words):
    assert words in ck("run", path=program({"command": ["true"]} | keys), expect=1)["error"]


def test_a_script_that_cannot_start_says_why():
    (path := program({"command": ["./go"]})).joinpath("go").write_text("echo")
    (path / "go").chmod(0o755)
    assert "#!/bin/sh" in point(path)["message"]


def test_only_a_command_with_something_to_check_is_verified():
    assert point(program({"command": ["true"], "exit_status": [0, 1]}))["verified"] is False
    assert point(program({"command": ["true"], "expect_stderr": r"\A\Z"}))["verified"] is True


def test_prepare_runs_before_each_repetition_and_is_not_timed():
    prepare = [["gzip", "in.txt"], ["sleep", "0.3"]]
    found = point(program({"prepare": prepare, "command": ["gzip", "-dv", "in.txt.gz"]}), repetitions=1)
    assert found["status"] == "ok" and found["metrics"]["time_ms"] < found["metrics"]["prepare_ms"] >= 300


def test_a_slow_prepare_means_fewer_repetitions():
    found = point(program({"prepare": ["sleep", "0.05"], "command": ["true"]}), repetitions=None)
    assert len(found["samples"]["time_ms"]) == 10


@pytest.mark.parametrize("script", ["sleep 0.1 > /dev/null 2>&1 &", "setsid -f sleep 0.1"])
def test_the_clock_covers_what_a_command_leaves_running(script):
    assert point(program(shell(script)), repetitions=1)["metrics"]["time_ms"] >= 100


def test_what_a_build_leaves_running_is_not_waited_for():
    assert point(program({"build": ["sh", "-c", "sleep 600 &"], "command": ["true"]}))["status"] == "ok"


def test_outputs_are_compared_with_the_baselines(ck):
    same = {"same_as_baseline": ["stdout", "stderr", "out"]}
    variants = {
        "old": shell("sort $1 | tee out", "in.txt", baseline=True),
        "right": shell("sort -n $1 | tee out", "in.txt", **same),
        "prints": shell("sort $1 > out", "in.txt", **same),
        "warns": shell("sort $1 | tee out; echo hm >&2", "in.txt", **same),
        "writes": shell("sort $1; cp $1 out", "in.txt", **same),
    }
    keys = {"repetitions": 1, "record": "e", "expect": 4}
    points = ck("run", path=program(variants), variant="all", **keys)["points"]
    assert [(one["status"], one["verified"]) for one in points] == [
        ("ok", False),
        ("ok", True),
        *[("wrong_result", False)] * 3,
    ]
    assert "line 1 of its out is '3'; the baseline's has '1'" in points[-1]["message"]
    variants["old"] = shell("sort -r $1 | tee out", "in.txt", baseline=True)
    assert statuses(ck("run", path=program(variants), variant="right", **keys)) == ["wrong_result"]


def test_a_check_sees_standard_error_and_the_files_of_every_repetition(ck):
    check = "def check(stderr, directory): return (directory / 'out').read_text() == stderr == 'a\\n'"

    def writing(run):
        script = f"echo a >&2; if {from_run(run)}; then echo b; else echo a; fi > out"
        return program(shell(script), {"check": "check.py:check"}, check_py=check)

    assert point(writing(4))["status"] == "wrong_result"
    path = writing(99)
    assert [point(path, record="e").get("reused") for _ in range(2)] == [None, True]


COPYING = {
    "arrays": {"x": {"shape": [8]}, "y": {"shape": [8], "output": True}},
    "reference": "reference.py:same",
}


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ("cp $1 $2", ""),
        (":", "has no bytes"),
        ("head -c 32 /dev/zero > $2", "y["),
        ("cp $1 $2; head -c 32 /dev/zero > $1", "changes its input x"),
        ("mv $1 $2", "changes its input x"),
    ],
)
def test_arrays_are_checked_in_every_repetition(later, words):
    script = f"if {from_run(4)} && [ $(wc -l < {Path('count').absolute()}) = 4 ]; then {later}; else cp $1 $2; fi"
    found = point(program(shell(script, "{x}", "{y}"), COPYING, reference_py="def same(x): return x"), repetitions=6)
    assert (found["status"], words in found["message"]) == ("wrong_result" if words else "ok", True)


def test_a_result_that_is_kept_elsewhere_fails_on_new_inputs():
    script = f"test -e {(kept := Path('kept').absolute())} || cp $1 {kept}; cp {kept} $2"
    found = point(program(shell(script, "{x}", "{y}"), COPYING, reference_py="def same(x): return x"))
    assert found["status"] == "wrong_result" and "its inputs changed" in found["message"]


def test_an_array_can_be_standard_input():
    keys = shell("cat > $1", "{y}", stdin="{x}")
    assert "new inputs" in point(program(keys, COPYING, reference_py="def same(x): return x"))["checks"]


@pytest.mark.parametrize(
    ("later", "keys", "words"),
    [("echo no", {"expect": "yes"}, "does not match"), (":", {"metrics": "m.json"}, "no readable m.json")],
)
def test_a_late_repetition_is_checked_as_the_first_is(later, keys, words):
    assert (
        words
        in point(program(shell(f"if {from_run(3)}; then {later}; else echo yes; echo {{}} > m.json; fi", **keys)))[
            "message"
        ]
    )


@pytest.mark.parametrize(
    ("printed", "pattern", "seconds"),
    [
        ("took 1.5e-05 s", r"([\d.]+) s", 1.5e-05),
        ("took 1.5e-05 s", r"took ([\d.]+)", 1.5e-05),
        ("took 1.5D+02 s", r"took ([\d.]+)", 150),
        ("took 2.75 s", r"(\d+) s", 2.75),
        ("took 2.75 s", r"took (\d+)", 2.75),
        ("took 2.", r"took (\d+)", 2),
        ("run-3 s", r"(\d+) s", 3),
        ("took 2.75 s", r"(\d+)\.\d+ s", 2),
        ("1024,1.5", r"([\d.]+)$", 1.5),
        ("took 1.5e-05 s", r"took ([\d.]+) s", None),
        ("took -2 s", r"([\d.]+) s", None),
        ("took 1,234.5 s", r"([\d.]+) s", None),
        ("took 1,5 s", r"took ([\d.]+)", None),
        ("real 1m2.5s", r"([\d.]+)s", None),
        ("took 1:02.5 s", r"([\d.]+) s", None),
    ],
)
def test_a_reported_number_is_read_whole_or_refused(printed, pattern, seconds):
    found = point(program({"command": ["echo", printed], "metrics": {"time_s": pattern}}), repetitions=1)
    assert found["metrics"].get("time_ms") == (seconds and pytest.approx(seconds * 1e3))
    assert found["status"] == ("ok" if seconds else "wrong_result")


@pytest.mark.parametrize("key", ["command", "prepare", "build"])
@pytest.mark.parametrize("script", ["seq 9 > /dev/full", "seq 9 | cat > /dev/full | true"])
def test_a_full_disk_is_an_error_and_leaves_no_point(ck, key, script):
    path = program({"command": ["true"]} | {key: ["sh", "-c", script]})
    assert "No space left" in ck("run", path=path, record="e", expect=1)["error"]
    assert ck("table", "experiment:e")["rows"] == []


def test_a_command_that_fills_the_disk_in_silence_is_measured_once_there_is_room(ck, home, monkeypatch):
    (disk := home / "cache" / "work").mkdir(parents=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=512k", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small file system")
    try:
        path = program(shell("head -c $1 /dev/zero 2> /dev/null", "{n}"), {"params": {"n": 1}})
        keys = {"path": path, "n": "1,1000000", "record": "e", "repetitions": 1}
        assert "No space left" in ck("run", **keys, expect=1)["error"]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
    assert statuses(ck("run", **keys)) == ["ok", "ok"]


@pytest.mark.parametrize(
    ("pattern", "printed", "status"),
    [
        ("0 errors", "10 errors", "wrong_result"),
        ("sum {n}", "sum 1000", "wrong_result"),
        ("error 0", "error 0.5", "wrong_result"),
        ("sum {n}", "sum 100.00.", "ok"),
        (r"3\.14", "3.14159", "ok"),
    ],
)
def test_an_expected_number_is_not_found_inside_another(pattern, printed, status):
    assert point(program({"command": ["echo", printed], "expect": pattern}, {"params": {"n": 100}}))["status"] == status


@pytest.mark.parametrize("keys", [{"expect": "PASS|"}, {"same_as_baseline": "stdout"}])
def test_a_check_that_doing_nothing_meets_verifies_nothing(keys):
    baseline = {"command": ["sort", "-o", "out.txt", "in.txt"], "baseline": True}
    found = point(program({"v": {"command": ["true"], **keys}, "sort": baseline}), variant="v")
    assert found["status"] == "ok" and not found.get("verified")


@pytest.mark.parametrize("first", ["sh -c 'kill -SEGV $$'", "python3 -S -c 1/0"])
def test_a_crash_early_in_a_pipeline_is_not_timed(first):
    assert point(program(shell(f"{first} | wc -l")))["status"] == "crashed"


def test_a_variable_that_a_script_outside_expands_ends_the_reuse(monkeypatch):
    (tool := Path("tool").absolute()).write_text("#!/bin/sh\necho ${MODE:-good}\n")
    tool.chmod(0o755)
    path = program({"command": [str(tool)], "expect": "good"})
    assert point(path, record="e")["status"] == "ok" and point(path, record="e")["reused"]
    monkeypatch.setenv("MODE", "bad")
    assert point(path, record="e")["status"] == "wrong_result"


def test_a_secret_in_the_variants_variables_or_in_a_url_is_not_recorded(ck):
    path = program(shell("echo using $API_TOKEN; exit 1", env={"API_TOKEN": "hunter22"}), {"params": {"url": "none"}})
    point(path, url="https://bob:hunter33@example.org/x", record="e")
    stored = str(ck("load_point", "experiment:e"))
    assert "using $API_TOKEN" in stored and "https://***@example.org/x" in stored and "hunter" not in stored
