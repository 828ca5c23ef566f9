"""Entries travel by zip, by `cp -r` and by git, and two copies of an experiment give their union."""

import json
import shutil
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ckrepo
from work_trees import git

META = {"program/p/.cm/meta.json": "{}"}


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    """As on a new machine: no settings, and no name to commit under."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """`machine("bob")` moves to another CK_LITE_HOME, and returns it."""

    def move_to(name):
        monkeypatch.setenv("CK_LITE_HOME", str(tmp_path / name))
        return tmp_path / name

    return move_to


@pytest.fixture
def record(ck):
    """Each size is a file of its own, so two machines that record one size hold the same point."""

    def add_rows(name, *sizes, tags=None):
        for n in sizes:
            Path(f"{n}.csv").write_text(f"n,time_ms\n{n},{n}.5\n")
            imported = ck("import", name, file=f"{n}.csv", tags=tags)
        return Path(imported["path"])

    return add_rows


@pytest.fixture
def held(ck):
    """An experiment's sizes and tags."""

    def read(name):
        tags = ck("load", name)["dict"].get("tags", [])
        return sorted(row["n"] for row in ck("table", name)["rows"]), sorted(tags)

    return read


def commit(directory):
    git(directory, "add", "-A")
    git(directory, "commit", "-m", "More")


def make_zip(members, name="a.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def files_under(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def repo_names(ck):
    return [repo["data_uoa"] for repo in ck("list", "repo")["lst"] if repo["source"] == "added"]


@pytest.fixture
def upstream(ck, machine):
    """A git repository with a description and one program."""
    machine("founder")
    directory = Path(ck("add", "repo:team", path="upstream")["path"])
    ck("add", "team:program:p", dict={"owner": "nobody"})
    git(directory, "init")
    commit(directory)
    machine("alice")
    return directory


def test_unzip_gives_the_union_of_points_and_tags(ck, machine, record, held):
    machine("alice")
    record("experiment:x", 1, 2, tags="a")
    ck("zip", "experiment:x")
    machine("bob")
    record("experiment:x", 2, 3, tags="b")
    assert [ck("unzip", file="x.zip")["lst"][0]["outcome"] for _ in range(2)] == ["merged", "unchanged"]
    assert held("experiment:x") == ([1, 2, 3], ["a", "b"])


def test_an_experiment_joins_its_namesake_in_an_added_repository_unless_one_is_named(ck, machine, record, held):
    record("experiment:x", 1)
    ck("zip", "experiment:x")
    machine("bob")
    ck("add", "repo:team")
    record("team:experiment:x", 2)
    ck("unzip", file="x.zip")
    ck("unzip", "repo:local", file="x.zip")
    assert (held("team:experiment:x")[0], held("local:experiment:x")[0]) == ([1, 2], [1])


def test_cp_r_gives_the_union_and_a_bare_directory_is_enough(ck, machine, record, held):
    machine("alice")
    theirs = record("experiment:x", 1, 2, tags="a")
    machine("bob")
    ours = record("experiment:x", 2, 3, tags="b")
    subprocess.run(["cp", "-r", theirs, ours.parent], check=True)
    assert held("experiment:x") == ([1, 2, 3], ["a", "b"])
    machine("carol")
    shutil.copytree(ours, Path(ck("find", "repo:local")["path"], "experiment", "renamed"))
    assert held("experiment:renamed") == ([1, 2, 3], ["a", "b"])


@pytest.mark.parametrize("how", ["git merge", "pull", "pull before committing"])
def test_two_clones_that_each_created_and_tagged_an_experiment_merge(ck, machine, upstream, record, held, how):
    clone = Path(ck("add", "repo", url=str(upstream))["path"])
    record("team:experiment:x", 1, 2, tags="a")
    machine("founder")
    record("team:experiment:x", 2, 3, tags="b")
    commit(upstream)
    machine("alice")
    if how != "pull before committing":
        commit(clone)
    if how == "git merge":
        git(clone, "fetch")
        git(clone, "merge", "--no-edit", "FETCH_HEAD")
    else:
        assert [ck("pull", "repo:team")["lst"][0]["outcome"] for _ in range(2)] == ["updated", "up to date"]
    assert held("experiment:x") == ([1, 2, 3], ["a", "b"])


def test_a_pull_that_conflicts_leaves_the_files_as_they_were(ck, machine, upstream, record):
    clone = Path(ck("pull", "repo:team", url=upstream.as_uri())["lst"][0]["path"])
    for who, directory in (("founder", upstream), ("alice", clone)):
        machine(who)
        ck("update", "program:p", dict={"owner": who})
        if who == "alice":
            commit(directory)
        record("team:experiment:x", 1)
        if who == "founder":
            commit(directory)
    before = files_under(clone / "experiment")
    assert "both sides changed program/p/.cm/meta.json" in ck("pull", "repo", expect=1)["error"]
    assert ck("load", "program:p")["dict"] == {"owner": "alice"}
    assert files_under(clone / "experiment") == before


def test_pull_runs_no_hook_and_no_repository_above(ck, upstream):
    clone = Path(ck("add", "repo:mine", url=str(upstream))["path"])
    (hook := clone / ".git/hooks/post-merge").write_text("#!/bin/sh\ntouch ran\n")
    hook.chmod(0o755)
    (upstream / "README").write_text("news")
    commit(upstream)
    ck("add", "repo:inner", path=clone / "inner")
    assert "not a git clone" in ck("pull", "repo:inner", expect=1)["error"]
    ck("pull", "repo:mine")
    assert (clone / "README").exists() and not (clone / "ran").exists()


@pytest.mark.parametrize("url", ["absent", "file:///absent", "--upload-pack=touch ran", "ext::touch ran", ""])
def test_a_failed_clone_leaves_nothing(ck, home, url):
    assert "\n" not in ck("add", "repo:r", url=url, expect=1)["error"]
    assert repo_names(ck) == [] and not list(home.glob("**/*")) and not list(Path().iterdir())


def test_rm_only_unregisters_unless_told_otherwise(ck, upstream):
    first = Path(ck("add", "repo:r", url=str(upstream))["path"])
    ck("add", "repo:R", expect=16)
    ck("add", "repo:other", path=first, expect=16)
    ck("rm", "repo:r", force=True)
    assert repo_names(ck) == [] and (first / "program/p").is_dir()
    second = Path(ck("add", "repo:r", url=str(upstream))["path"])
    assert "--force" in ck("rm", "repo:r", delete_files=True, expect=1)["error"]
    ck("rm", "repo:r", delete_files=True, force=True)
    assert first.exists() and not second.exists()
    ck("rm", "repo:local", expect=1)
    ck("rm", "repo:r", expect=16)


def test_a_repository_whose_directory_is_gone_is_listed_as_missing_and_can_be_removed(ck, cli):
    shutil.rmtree(ck("add", "repo:gone", path="gone")["path"])
    assert "added, missing" in cli("list", "repo").stdout
    ck("list", "experiment")
    assert "gone is missing" in ck("pull", "repo:gone", expect=1)["error"]
    ck("rm", "repo:gone")
    ck("add", "repo:typo", path="no/such/place", expect=1)


def test_a_zipped_repository_keeps_its_name_uid_and_files_but_not_git(ck, machine, upstream):
    (upstream / "run.sh").write_text("")
    (upstream / "run.sh").chmod(0o755)
    machine("founder")
    uid = ck("load", "repo:team")["data_uid"]
    for _ in range(2):  # the second archive does not hold the first
        ck("zip", "repo:team", archive_name=upstream / "team.zip", overwrite=True)
    machine("bob")
    added = ck("add", "repo", zip=upstream / "team.zip")
    assert (added["data_uoa"], added["data_uid"]) == ("team", uid)
    wanted = {name: data for name, data in files_under(upstream).items() if name.parts[0] not in (".git", "team.zip")}
    assert files_under(Path(added["path"])) == wanted
    assert Path(added["path"], "run.sh").stat().st_mode & stat.S_IXUSR


def test_wildcards_and_tags_choose_what_is_packed(ck, record):
    for name, tag in (("a1", "keep"), ("a2", "drop"), ("b", "keep")):
        record(f"experiment:{name}", 1, tags=tag)
    assert ck("zip", "experiment:a*")["entries"] == ["local:experiment:a1", "local:experiment:a2"]
    assert "--overwrite" in ck("zip", "experiment:a*", expect=1)["error"]
    assert ck("zip", "experiment:a*", tags="keep")["entries"] == ["local:experiment:a1"]
    assert {".cm/alias-a-experiment", "experiment/.cm/alias-a-a1"} < set(zipfile.ZipFile("a1.zip").namelist())
    ck("zip", "experiment:z*", expect=16)


def test_the_points_of_a_running_sweep_are_packed(ck, machine, held):
    from ckrepo_modules.experiment.destination import open_for_recording
    from ckrepo_modules.experiment.recorder import Recorder

    with Recorder(open_for_recording("x")) as recorder:
        recorder.add({"variant": "v", "params": {"n": 1}, "status": "ok", "metrics": {}, "samples": {}})
        ck("zip", "experiment:x")
    machine("bob")
    ck("unzip", file="x.zip")
    assert held("experiment:x")[0] == [1]


def test_a_bundled_program_is_packed_with_its_kernels(ck):
    ck("zip", "program:sgemm")
    assert any(name.endswith(".cl") for name in zipfile.ZipFile("sgemm.zip").namelist())


def test_a_file_that_differs_stops_unzip_until_the_user_chooses(ck):
    program = Path(ck("add", "program:p")["path"])
    (program / "k.cl").write_text("mine")
    uid = ck("find", "program:p")["data_uid"]
    archive = make_zip(META | {"program/p/k.cl": "theirs", "program/p/new.h": "", "dataset/d/.cm/meta.json": "{}"})
    assert "program:p/k.cl" in ck("unzip", file=archive, expect=1)["error"]
    assert not (program / "new.h").exists() and ck("list", "local:dataset:")["lst"] == []
    assert ck("unzip", file=archive, keep=True)["kept"] == ["program:p/k.cl"]
    assert (program / "k.cl").read_text() == "mine" and (program / "new.h").exists()
    ck("unzip", file=archive, overwrite=True)
    assert (program / "k.cl").read_text() == "theirs" and ck("find", "program:p")["data_uid"] == uid


@pytest.mark.parametrize("prefix", ["script/s/", "download-main/script/s/", "s/", "results/s/", "", "script\\s\\"])
def test_an_entry_is_found_however_it_was_packed(ck, prefix):
    info = {"backup_module_uoa": "script", "data_name": "s", "backup_data_uid": "0123456789abcdef"}
    ck("unzip", file=make_zip({f"{prefix}.cm/info.json": json.dumps(info), f"{prefix}.cm/meta.json": '{"a": 1}'}))
    assert ck("load", "script:0123456789abcdef")["dict"] == {"a": 1}


def test_an_experiment_that_ck_wrote_gains_points_and_tags_from_another_copy(ck):
    for point, tag in (("a" * 16, "one"), ("b" * 16, "two")):
        meta = json.dumps({"points": tag, "tags": [tag]})
        ck("unzip", file=make_zip({"experiment/x/.cm/meta.json": meta, f"experiment/x/ckp-{point}.flat.json": "{}"}))
    assert ck("load", "experiment:x")["dict"] == {"points": "one", "tags": ["one", "two"]}
    assert len(ck("list_points", "experiment:x")["points"]) == 2


def test_a_real_ck_repository_is_added_unchanged_and_travels_whole(ck, machine, samples):
    source = samples / "ck/repo"
    name = ck("add", "repo", path=source)["data_uoa"]
    entries = [(entry["data_uoa"], entry["data_uid"]) for entry in ck("list", f"{name}:*:*")["lst"]]
    ck("zip", f"{name}:*:*")
    local = machine("bob") / "local"
    ck("unzip", file="entries.zip")
    assert [(entry["data_uoa"], entry["data_uid"]) for entry in ck("list", "local:*:*")["lst"]] == entries
    assert files_under(local / "experiment") == files_under(source / "experiment")


def member_of_kind(kind):
    member = zipfile.ZipInfo("program/p/odd")
    member.external_attr = (kind | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("member", "content", "cause"),
    [
        ("program/p/../../../escaped", "", "has .."),
        ("..\\escaped", "", "has .."),
        ("{here}/escaped", "", "absolute"),
        ("C:\\escaped", "", "absolute"),
        (member_of_kind(stat.S_IFLNK), "..", "link"),
        (member_of_kind(stat.S_IFIFO), "", "device"),
        ("program/p/zeros", bytes(40 * 2**20), "expands"),
        ("program/p/.cm", "", "both a file and a directory"),
        ("./program/p/.cm/meta.json", "[]", "two different files"),
        ("d/" * 100 + "f", "", "too long"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_unsafe_archive_is_refused_whole(ck, home, tmp_path, member, content, cause):
    archive = make_zip(META | {member.format(here=tmp_path) if isinstance(member, str) else member: content})
    assert cause in ck("unzip", file=archive, expect=1)["error"]
    assert cause in ck("add", "repo:r", zip=archive, expect=1)["error"]
    assert list(files_under(tmp_path)) == [Path("work", archive)]


def test_what_zip_writes_unzip_accepts_however_well_it_shrinks(ck, machine):
    Path(ck("add", "script:s")["path"], "zeros").write_bytes(bytes(40 * 2**20))
    ck("zip", "script:s")
    machine("bob")
    assert Path(ck("unzip", file="s.zip")["lst"][0]["path"], "zeros").stat().st_size == 40 * 2**20


def test_git_directories_and_byte_code_are_never_unpacked(ck, home, capsys):
    hidden = (".git/config", "program/p/.GIT/hooks/post-merge", "program/p/__pycache__/reference.pyc")
    archive = make_zip({f"top/{name}": "{}" for name in (*hidden, *META, ".ckr.json")})
    ck("add", "repo:r", zip=archive)
    ck("unzip", file=archive)
    assert not {"config", "post-merge", "reference.pyc"} & {path.name for path in files_under(home)}
    assert ".git directory is left out" in capsys.readouterr().err
    assert len(ck("list", "program:p")["lst"]) == 2


def test_links_lead_neither_zip_nor_unzip_out_of_the_repository(ck):
    (outside := Path("outside").resolve()).mkdir()
    (outside / "private").write_text("private")
    Path(ck("add", "program:p")["path"], "data").symlink_to(outside)
    assert "--follow-links" in ck("zip", "program:p", expect=1)["error"]
    assert "link" in ck("unzip", file=make_zip(META | {"program/p/data/new": ""}), expect=1)["error"]
    assert list(files_under(outside)) == [Path("private")]
    ck("zip", "program:p", follow_links=True)
    assert zipfile.ZipFile("p.zip").read("program/p/data/private") == b"private"


def test_names_that_differ_only_in_case_are_refused(ck):
    ck("add", "program:P")
    assert "letter case" in ck("unzip", file=make_zip(META), expect=1)["error"]


@settings(max_examples=200)
@given(changes=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_archive_gives_no_traceback_and_no_wrong_file(home, changes):
    shutil.rmtree(home, ignore_errors=True)
    members = {zipfile.ZipInfo(name): text for name, text in (META | {"program/p/k.cl": "kernel " * 9}).items()}
    content = bytearray(Path(make_zip(members)).read_bytes())
    for place, byte in changes:
        content[int(place * len(content))] = byte
    Path("a.zip").write_bytes(content)
    failed = ckrepo.access({"action": "unzip", "file": "a.zip"})["return"]
    unpacked = files_under(home / "local/program/p")
    assert not list(home.rglob(".tmp-*"))
    assert not unpacked if failed else set(unpacked.values()) <= {b"{}", b"kernel " * 9}


def test_too_many_members_are_refused_before_their_list_is_parsed(ck, monkeypatch):
    archive = make_zip({f"program/p/{number}": "" for number in range(6)})
    monkeypatch.setattr("ckrepo_modules.repo.archive.MAX_MEMBERS", 5)
    monkeypatch.delattr(zipfile, "ZipInfo")
    assert "it has 6 members, and the limit is 5" in ck("unzip", file=archive, expect=1)["error"]


@pytest.mark.parametrize("command", ["ren repo:team repo:crew", "mv repo:team ::crew", "ren repo:team crew"])
def test_a_repository_is_renamed_without_a_change_to_its_files(ck, upstream, command):
    ck("add", "repo", path=upstream)
    before = files_under(upstream)
    assert "already exists" in ck("ren", "repo:team", new_data_uoa="local", expect=16)["error"]
    assert ckrepo.access(command)["return"] == 0
    assert repo_names(ck) == ["crew"] and files_under(upstream) == before
    assert ck("search", "repo:cr*")["lst"][0]["path"] == str(upstream)
    assert ck("check", "repo:crew")["checked"] == 1


@pytest.mark.parametrize("command", ["cp repo:local ::x", "update repo:local --tags=a", "add device:x", "rm device:0"])
def test_repositories_and_devices_are_not_taken_for_entries(home, command):
    assert "works on entries" in ckrepo.access(command)["error"]
    assert not (home / "local").exists()


def test_a_mistyped_path_is_pointed_out_and_becomes_a_repository_only_if_it_is_given_a_name(ck, capsys):
    (meant := Path("programs").resolve()).mkdir()
    for target, keys in (("repo", {}), ("repo:x", {"import": True})):
        assert f"did you mean {meant}?" in ck("add", target, path="porgrams", expect=1, **keys)["error"]
    assert not Path("porgrams").exists()
    ck("add", "repo:x", path="porgrams")
    said = capsys.readouterr().err
    assert "did not exist" in said and "rm repo:x --delete-files --force" in said and f"did you mean {meant}?" in said
    ck("rm", "repo:x", delete_files=True, force=True)
    ck("add", "repo:x", path="programs")
    assert not capsys.readouterr().err
