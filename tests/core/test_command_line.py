import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ckrepo
from ckrepo.dispatch import serve
from ckrepo.safe_yaml import parse_yaml


def test_version(cli):
    assert cli("--version").stdout.split() == ["ck-lite", ckrepo.version({})["version_str"]]


def test_flags_take_their_value_after_an_equals_sign_or_a_space(cli):
    cli("add", "--tags", "a,b", "script:one", "--data-name=Long name")
    listed = json.loads(cli("list", "--add_meta", "script", "--out", "json").stdout)
    assert listed["lst"][0]["meta"] == {"tags": ["a", "b"]}
    assert "meta" not in json.loads(cli("list", "script", "--add-meta=no", "out=json").stdout)["lst"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_input_files_merge_left_to_right(ck, encoding):
    Path("a.yaml").write_bytes("dict:\r\n  a: 1e-4\r\n  b: é\r\n  day: 2027-01-02\r\n".encode(encoding))
    Path("b.json").write_bytes('{"dict": {"c": 3}, "tags": "x"}'.encode(encoding))
    added = ckrepo.access("add script:one @a.yaml @b.json --tags=y")
    assert added["dict"] == {"a": 1e-4, "b": "é", "day": "2027-01-02", "c": 3, "tags": ["y"]}


def test_json_output_is_strict_and_alone_on_stdout(ck, cli):
    ck("add", "script:one", dict={"a": [float("nan"), float("inf"), float("-inf")]})
    assert json.loads(cli("load", "script:one", "--out=json", "--stats").stdout)["dict"]["a"] == [
        "NaN",
        "Infinity",
        "-Infinity",
    ]
    assert json.loads(cli("load", "script:two", "--out=json", expect=16).stdout)["return"] == 16
    assert json.loads(cli("laod", "--out=json", expect=1).stdout)["return"] == 1
    cli("load", "script:one", "--out=json_file", "--out-file=result.json")
    assert json.loads(Path("result.json").read_text())["data_uoa"] == "one"


@pytest.mark.parametrize(
    ("words", "code", "advice"),
    [
        ("rnu program:sgemm", 1, "did you mean 'run'?"),
        ("run progam:sgemm", 16, "did you mean 'program'?"),
        ("run sgemm", 16, "did you mean 'program:sgemm'?"),
        ("run program:sgem", 16, "did you mean 'sgemm'?"),
        ("run dataset:x", 1, "run works on program"),
        ("run", 1, "name a program"),
        ("list lokal:program:", 16, "did you mean 'local'?"),
        ("list program --tgs=a", 1, "did you mean '--tags'?"),
        ("list program --tags", 1, "--tags needs a value"),
        ("list program dataset", 1, "takes one name"),
        ("run program:sgemm program:spmv", 1, "got 'program:spmv' too; flags start with --"),
        ("list program --tags=a --tags=b", 1, "given twice"),
        ("run program:sgemm --repetitons=3", 1, "did you mean '--repetitions'?"),
        ("run program:sgemm --repetitions=0", 1, "1 or more"),
        ("run program:sgemm --timeout=soon", 1, "such as 500ms"),
        ("run program:sgemm --variant=tiles", 1, "did you mean 'tiled'?"),
        ("run program:sgemm --plan=explore", 1, "did you mean 'explore-f'?"),
        ("run program:sgemm --inputs=norml", 1, "did you mean 'normal'?"),
        ("run program:sgemm --n=0", 1, "at least 1"),
        ("run program:sgemm --n -1", 1, "at least 1"),
        ("run program:sgemm --n=1.5", 1, "whole number"),
        ("run program:sgemm --n=1..10000000000", 1, "more than 100,000"),
        ("run program:sgemm --n=1..1000 --m=1..1000", 1, "more than 100,000"),
        ("run program:sgemm --n=1000000", 1, "memory"),
        ("run program:sgemm --device=nonesuch", 1, "no device 'nonesuch'"),
        ("run program:sgemm @missing.yaml", 1, "missing.yaml: No such file"),
        ("run --path=nowhere", 1, "no directory"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_do(capfd, words, code, advice):
    assert serve(words.split(), default_out="con", started=time.perf_counter())["return"] == code
    printed = capfd.readouterr()
    assert advice in printed.err
    assert (printed.out, len(printed.err.splitlines())) == ("", 1)


def test_the_command_exits_with_the_code_of_a_mistake_and_prints_it_on_stderr(cli):
    done = cli("run", "program:sgem", expect=16)
    assert (done.stdout, len(done.stderr.splitlines())) == ("", 1)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("in.yaml", "a: [1,\nb: 2: 3", "line 2"),
        ("in.yaml", "a: 1\na: 2", "given twice"),
        ("in.yaml", "a: !!python/object/apply:os.getpid []", "not valid YAML"),
        ("in.yaml", "- 1", "keys and values"),
        ("in.yaml", "[" * 100_000, "nest"),
        ("in.yaml", "a: &a [*a]", "aliases"),
        ("in.yaml", "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30)), "aliases"),
        ("in.json", '{"a": 1,}', "line 1"),
        ("in.json", "[" * 100_000, "nested"),
    ],
    ids=range(9),
)
def test_a_broken_input_file_is_named_with_its_cause(name, text, cause):
    Path(name).write_text(text)
    result = ckrepo.access(["list", f"@{name}"])
    assert result["return"] == 1
    assert name in result["error"]
    assert cause in result["error"]


@given(st.text("ab1 :-[]{},&*!<|>'\"#\n\t?%.", max_size=30) | st.binary(max_size=20))
def test_any_yaml_gives_data_or_an_error(text):
    try:
        assert not callable(parse_yaml(text, "input"))
    except ckrepo.CkError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("request_", [{}, None, 5, "", "'", {"action": 5}, {"action": "list", "cid": ["x"]}])
def test_access_answers_any_request_with_a_dict(request_):
    result = ckrepo.access(request_)
    assert result["return"] == 0 or result["error"]


def test_list_loads_no_heavy_library():
    code = "import ckrepo, sys; ckrepo.access('list program'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pyopencl", "matplotlib", "pandas", "yaml", "importlib.metadata"} & set(loaded)


def test_the_list_of_actions_imports_none_of_them():
    code = "import ckrepo, sys; assert 'Draw an experiment' in ckrepo.access('help')['text']; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "matplotlib", "ckrepo_modules.run.action"} & set(loaded)


def test_run_keeps_numpy_and_the_drivers_out_of_the_calling_process():
    code = "import ckrepo, sys; assert not ckrepo.access('run program:sgemm --n=8')['return']; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pyopencl", "pandas"} & set(loaded)


def test_help_comes_from_the_actions(cli):
    assert "autotune program" in cli().stdout
    explained = cli("run", "--help").stdout
    assert "--timeout=TIME" in explained
    assert "Default: 60s" in explained


def test_help_has_each_action_once_in_a_group(ck):
    groups = dict(part.split(":\n", 1) for part in ck("help")["text"].split("\n\n")[2:-1])
    listed = {title: re.findall(r"(?m)^  (\S+(?: \S+)?)  ", text) for title, text in groups.items()}
    assert "From plugins" not in listed
    assert (listed["Measure and tune"][0], max(map(len, listed.values())) <= 15) == ("run program", True)
    reference = re.findall(r"(?m)^## (.*)", ck("help", format="markdown")["text"])[1:]
    assert sorted(name for names in listed.values() for name in names) == sorted(reference)


def test_every_flag_is_explained(ck):
    rows = ck("help", format="markdown")["text"].splitlines()
    assert [row for row in rows if re.match(r"\| `--.*` \| +(\||Default|Required)", row)] == []


def test_a_directory_in_place_of_an_entry_points_to_the_flag(ck):
    Path("mine").mkdir()
    for name in ("mine", "./mine"):
        assert f"--path={name}" in ck("run", name, expect=16)["error"]


def test_the_command_reference_is_current(ck):
    reference = Path(__file__).parents[2] / "docs" / "commands.md"
    assert reference.read_text() == ck("help", format="markdown")["text"] + "\n", (
        "run: ck-lite help markdown > docs/commands.md"
    )


def test_stats_prints_a_table_that_wraps(cli, home):
    table = cli("list", "program", "--stats=1", "--wrap=5").stdout.partition("Heavy hitter instructions:\n")[2]
    assert [line.split()[:2] for line in table.splitlines()] == [["#", "Instruction"], ["1", "start"], ["-up"]]
    home.mkdir()
    (home / "settings.yaml").write_text("wrap: 6")
    assert "start-  " in cli("list", "program", "--stats").stdout


def test_a_mistake_in_the_settings_is_named(ck, home):
    home.mkdir()
    (home / "settings.yaml").write_text("devise: cpu")
    assert "did you mean 'device'?" in ck("list", "program", expect=1)["error"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ck-lite ru", ["run "]),
        ("ck-lite run pro", ["program:"]),
        ("ck-lite run program:sg", ["sgemm "]),
        ("ck-lite run program:sgemm --repe", ["--repetitions="]),
        ("ck-lite add program:x --template=o", ["opencl "]),
    ],
)
def test_completion_in_bash(cli, line, expected):
    script = f"""
        ck-lite() {{ "{sys.executable}" -m ckrepo "$@"; }}
        {cli("completion").stdout}
        COMP_LINE='{line}' COMP_POINT={len(line)} _ck_lite
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    assert (
        subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout.splitlines()
        == expected
    )


def test_output_that_the_terminal_cannot_encode_is_escaped(ck, cli, monkeypatch):
    ck("add", "script:größe")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"gr\xf6\xdfe" in cli("list", "script").stdout
