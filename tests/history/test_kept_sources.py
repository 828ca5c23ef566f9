"""A recorded revision outlives its edit, and travels only when asked."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest

from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.program.description.layout import place_for
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.repo import sources
from programs import edit, write_program

VARIANT = {"tune": {"T": [1, 2]}, "command": ["./v.sh", "{n}", "{T}"], "metrics": {"time_ms": r"(\d+)"}}


@pytest.fixture
def edited(ck):
    """A program with a file above it, recorded at 60 ms, and then edited and recorded at 180 ms."""
    Path("factor").write_text("10\n")
    script = "#!/bin/sh\nread f < ../factor\necho $(( $1 * $2 * f * 1 ))\n"
    description = {"params": {"n": 1}, "files": ["../factor"], "variants": {"v": VARIANT}}
    path = write_program("p", description, v_sh=script, private_txt="undeclared")
    (path / "v.sh").chmod(0o755)
    keys = {"path": path, "n": 3, "T": 2, "repetitions": 1, "record": "e"}
    first = ck("run", **keys, note="the plain way")["points"][0]
    edit(path / "v.sh", "* 1", "* 3")
    return path, first, ck("run", **keys)["points"][0]


def test_revisions_are_listed_with_their_difference(ck, edited, cli):
    path, first, second = edited
    rows = ck("revisions", "experiment:e")["rows"]
    assert [(row["point"], row["time_ms"], row["note"], row["kept"]) for row in rows] == [
        (first["point"], 60, "the plain way", True),
        (second["point"], 180, "", True),
    ]
    assert "the plain way" in cli("revisions", "experiment:e").stdout
    diff = ck("revisions", "experiment:e", diff=rows[1]["source_hash"][:8])["diff"]
    assert "-echo $(( $1 * $2 * f * 1 ))\n+echo $(( $1 * $2 * f * 3 ))\n" in diff
    assert diff == ck("revisions", "experiment:e", diff=[first["point"], second["point"]])["diff"]
    assert "first revision" in ck("revisions", "experiment:e", diff=first["point"], expect=1)["error"]
    keys = {"path": path, "n": 3, "T": 2, "repetitions": 1, "record": "e", "note": "an afterthought"}
    assert [bool(ck("run", **keys)["points"][0].get("reused")) for _ in range(2)] == [False, True]


def test_a_checkout_runs_as_the_revision_did_and_replaces_nothing(ck, edited):
    _, first, _ = edited
    written = ck("checkout", "experiment:e", point=first["point"], path="old")
    assert written["files"] == ["../factor", "program.yaml", "v.sh"]
    (again,) = ck("run", path=written["path"], n=3, T=2, repetitions=1)["points"]
    assert again["provenance"]["source_hash"] == first["provenance"]["source_hash"]
    Path("mine").mkdir()
    Path("mine/factor").write_text("mine")
    assert "factor exists" in ck("checkout", "experiment:e", point=first["point"], path="mine", expect=1)["error"]
    assert [(path.name, path.read_text()) for path in Path("mine").iterdir()] == [("factor", "mine")]


def test_an_old_point_runs_as_it_was_only_when_asked(ck, edited):
    path, first, _ = edited
    today = ck("replay", "experiment:e", point=first["point"], path=path, repetitions=1)
    then = ck("replay", "experiment:e", point=first["point"], as_recorded=True, repetitions=1)
    assert [one["points"][0]["metrics"]["time_ms"] for one in (today, then)] == [180, 60]
    assert then["differences"] == []
    (row,) = ck("run", path=path, against=f"point:{first['point'][:8]}", repetitions=6, processes=1, expect=3)["rows"]
    assert (row["case"], row["old"], row["new"]) == ("v n=3 T=2", 60, 180)


def shell_program(script, **keys):
    variant = VARIANT | {"command": ["sh", "v.sh", "{T}", "{mode}"]} | keys
    return write_program("p", {"params": {"mode": "fast"}, "variants": {"v": variant}}, v_sh=script)


@pytest.mark.parametrize(("key", "value", "time"), [("env.BIND", "close", 15), ("mode", "slowly", 12), ("T", 5, 50)])
def test_a_point_with_an_unlisted_value_runs_when_its_flag_is_repeated(ck, key, value, time):
    keys = {"path": shell_program("echo $(( $1 * 10 + ${#BIND} + ${#2} - 4 ))"), "repetitions": 1}
    against = f"point:{ck('run', **keys, **{key: value}, record='e')['points'][0]['point']}"
    assert "give it to `run` as a flag" in ck("run", **keys, against=against, expect=1)["error"]
    (row,) = ck("run", **keys, **{key: value}, against=against)["rows"]
    assert (row["old"], row["new"]) == (time, time)
    if key == "T":  # the old side would not be the point
        assert "T='5'" in ck("run", **keys, T=6, against=against, expect=1)["error"]


def test_against_a_point_its_seed_and_cache_state_hold_unless_others_are_given(ck):
    keys = {"path": shell_program("echo 10"), "repetitions": 1}
    keys["against"] = f"point:{ck('run', **keys, seed=7, cold_cache=True, record='e')['points'][0]['point']}"
    for given, expected in [({}, (7, True)), ({"seed": 0, "cold_cache": False}, (0, False))]:
        used = [point["provenance"] for point in ck("run", **keys, **given)["points"]]
        assert [(one["seed"], one["cold_cache"]) for one in used] == [expected] * 2


def test_a_value_that_the_edit_removed_is_not_borrowed(ck):
    path = shell_program("echo $(( $1 * 10 ))")
    (point,) = ck("run", path=path, T=2, repetitions=1, record="e")["points"]
    shell_program("echo 10", tune={"T": [1]})
    points = ck("run", path=path, against=f"point:{point['point']}", repetitions=1)["points"]
    assert [one["params"]["T"] for one in points] == [1, 2]


def test_sources_travel_only_when_asked(ck, edited):
    path, first, second = edited
    ck("zip", "experiment:e", archive_name="without.zip")
    ck("zip", "experiment:e", archive_name="with.zip", with_sources=True)
    entry = Path(ck("find", "experiment:e")["path"])
    assert not (entry / "sources").exists()
    assert ck("run", path=path, n=3, T=2, repetitions=1, record="e", with_sources=True)["points"][0]["reused"]
    ck("zip", "experiment:e", archive_name="still_without.zip")
    for name, expected in {"without": False, "still_without": False, "with": True}.items():
        with ZipFile(f"{name}.zip") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert (b"read f <" in content, b"undeclared" in content) == (expected, False)
    shutil.rmtree(path)
    shutil.rmtree(sources.own_store())
    keys = {"as_recorded": True, "repetitions": 1}
    assert ck("replay", "experiment:e", point=second["point"], **keys)["points"][0]["metrics"]["time_ms"] == 180
    assert "zip --with-sources" in ck("replay", "experiment:e", point=first["point"], **keys, expect=1)["error"]
    ck("unzip", file="with.zip")
    assert ck("replay", "experiment:e", point=first["point"], **keys)["points"][0]["metrics"]["time_ms"] == 60


@pytest.mark.parametrize("action", ["run", "autotune"])
@pytest.mark.parametrize("comment", ["", "# a comment\n"])
def test_sources_can_be_shared_after_measuring(ck, action, comment):
    path = write_program("p", {"params": {"n": 1}, "variants": {"v": VARIANT}}, v_sh="#!/bin/sh\necho $2")
    (path / "v.sh").chmod(0o755)
    ck(action, path=path, record="e")
    with (path / "program.yaml").open("a") as stream:
        stream.write(f"\n{comment}" if comment else "")
    points = ck(action, path=path, record="e", with_sources=True)["points"]
    shutil.rmtree(sources.own_store())
    assert points
    for number, point in enumerate(points):
        ck("checkout", "experiment:e", point=point["point"], path=f"old{number}")
        assert Path(f"old{number}/program.yaml").read_text() == (path / "program.yaml").read_text()


def packed(ck):
    with ZipFile(ck("zip", "experiment:e", with_sources=True, overwrite=True)["file"]) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.parametrize(
    ("files", "name"),
    [([], "notes/secret.h"), (["data"], "data/link/secret.h"), (["data/*/*.h"], "data/link/secret.h")],
)
def test_a_file_that_only_a_macro_or_a_link_reaches_is_shared_once_it_is_listed(ck, capsys, files, name):
    variant = {"build": ["cc", "-o", "v", "v.c"], "command": ["./v"]}
    include = '#include "used.h"' if files else '#define HEADER "used.h"\n#include HEADER'
    path = write_program("p", {"files": files, "variants": {"v": variant}}, v_c=include, used_h="int main(void) {}")
    (folder := Path("outside" if files else "p/notes").absolute()).mkdir()
    (folder / "secret.h").write_text("// private")
    if files:
        (path / "data").mkdir()
        (path / "data/link").symlink_to(folder)
    keys = {"path": path, "repetitions": 1, "record": "e"}
    ck("run", **keys)
    assert b"// private" not in packed(ck) and f"they hold {name}, which" in capsys.readouterr().err
    assert f"they hold {name}, which" in ck("run", **keys, with_sources=True, expect=1)["error"]
    assert not Path(ck("find", "experiment:e")["path"], "sources").exists()
    assert name in ck("checkout", "experiment:e", path="old")["files"]
    write_program("p", {"files": [*files, str(Path(name).parent)], "variants": {"v": variant}})
    ck("run", **keys, with_sources=True)
    assert b"// private" in packed(ck)


BUILT = {"build": ["cc", '-DFIRST="x.h"', "-Iinc", "-o", "v", "v.c"], "command": ["./v"]}
CHAIN = {
    "v.c": '#include FIRST\n#include "sub/body.h"',
    "inc/x.h": '#define NEXT "y.h"',
    "sub/body.h": "#include NEXT",
    "sub/y.h": "#include <my z.h>",
    "inc/my z.h": "",
}


@pytest.mark.parametrize(
    ("variant", "files", "link", "undeclared"),
    [
        (BUILT, CHAIN, None, []),
        (BUILT, CHAIN | {"other/x.h": '#include "w.h"', "other/w.h": ""}, None, ["other/w.h", "other/x.h"]),
        ({"command": ["true"]}, {"data/a": ""}, ("data/b", "a"), []),
        ({"command": ["true"]}, {".env": ""}, ("data/b", "../.env"), ["data/b"]),
        ({"command": ["python3", "f.py"]}, {"f.py": "import pkg", "s.py": ""}, ("pkg/s.py", "../s.py"), ["pkg/s.py"]),
        ({"command": ["python3", "f.py"]}, {"f.py": "import g", "h.py": ""}, ("g.py", "h.py"), []),
    ],
)
def test_which_files_a_program_declares(variant, files, link, undeclared):
    path = write_program("p", {"files": ["data"], "variants": {"v": variant}})
    for name, text in {"data/kept": "", **files}.items():
        place_for(path, name).write_text(text)
    if link:
        place_for(path, link[0]).symlink_to(link[1])
    program = load_program(path.absolute(), "p")
    assert sorted(program.undeclared) == undeclared
    assert link[0] in program.files if link else files.keys() <= program.files.keys()


def test_check_finds_damaged_sources_in_an_experiment(ck):
    (point,) = ck("run", path=shell_program("echo 10"), repetitions=1, record="e", with_sources=True)["points"]
    assert ck("check", "experiment:e")["problems"] == []
    digest = sources.read_sources(point["provenance"]["sources"], ()).listing["v.sh"].digest
    Path(ck("find", "experiment:e")["path"], "sources", digest).write_text("")
    assert "v.sh was changed" in ck("check", "experiment:e", expect=1)["error"]


@pytest.mark.parametrize(("name", "said"), [("data", "only in their line ends"), ("{}/data", "by an absolute path")])
def test_a_difference_that_no_line_shows_is_named(ck, cli, name, said):
    files = [name.format(Path("p").absolute())]
    path = write_program("p", {"files": files, "variants": {"v": {"command": ["true"]}}})
    for content in (b"a\n", b"a\r\n"):
        (path / "data").write_bytes(content)
        (point,) = ck("run", path=path, repetitions=1, record="e")["points"]
    assert said in cli("revisions", "experiment:e", f"--diff={point['point']}").stdout


def test_a_script_that_was_made_executable_is_tried_again(ck):
    path = write_program("p", {"params": {"n": 1}, "variants": {"v": VARIANT}}, v_sh="#!/bin/sh\necho 5")
    assert "chmod +x" in ck("run", path=path, repetitions=1, record="e", expect=4)["points"][0]["message"]
    (path / "v.sh").chmod(0o755)
    assert ck("run", path=path, repetitions=1, record="e")["points"][0]["metrics"]["time_ms"] == 5


def test_a_run_says_when_its_sources_are_too_large_to_keep(ck, capsys):
    path = write_program("p", {"files": ["large"], "variants": {"v": {"command": ["true"]}}})
    with (path / "large").open("wb") as stream:
        stream.truncate(sources.MAX_BYTES)
    ck("run", path=path, repetitions=1, record="e")
    assert "were not kept: they take 32.0 MiB" in capsys.readouterr().err
    assert not ck("revisions", "experiment:e")["rows"][0]["kept"]
    assert "did not keep" in ck("checkout", "experiment:e", path="old", expect=1)["error"]


def test_damaged_sources_and_names_that_leave_the_directory_are_refused(ck, edited):
    _, first, _ = edited
    store, id_ = sources.own_store(), first["provenance"]["sources"]
    file = sources.read_sources(id_, ()).listing["v.sh"]
    for name in ("/tmp/v.sh", "a/../../v.sh", ".git/config", ".."):
        (store / f"{digest_of({name: file})}.json").write_text(json.dumps({name: file}))
        with pytest.raises(sources.NotKeptError, match="cannot be a file of a program"):
            sources.read_sources(digest_of({name: file}), ())
    (store / file.digest).write_text("other")
    assert "v.sh was changed" in ck("checkout", "experiment:e", point=first["point"], path="old", expect=1)["error"]
