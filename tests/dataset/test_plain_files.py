"""Datasets of plain files, as commands read them."""

import json
from pathlib import Path

import pytest

from programs import write_program


@pytest.fixture
def books(ck):
    Path("books/more").mkdir(parents=True)
    for name, lines in (("a b.txt", 1), ("more/c.txt", 3), (".hidden", 9)):
        Path("books", name).write_text("line\n" * lines)
    return Path(ck("import", "dataset:books", file="books", plain=True, tags="text")["path"])


def reading(script, *arguments):
    variant = {"dataset_tags": "text", "command": ["sh", "-c", script, *arguments], "metrics": {"count": r"(\d+)"}}
    return write_program("p", {"variants": {"v": variant}})


def counts(result):
    return [point["metrics"]["count"] for point in result["points"]]


def test_each_file_is_an_input_that_a_command_cannot_harm(ck, books):
    program = reading('wc -l < "$0"; rm "$0"', "{dataset.file}")
    assert counts(ck("run", path=program, dataset_file="all", repetitions=2)) == [1, 3]
    assert (books / "a b.txt").exists()
    assert "cannot be '../x'" in ck("run", path=program, dataset_file="../x", expect=1)["error"]
    (books / "a b.txt").write_text("changed")
    assert "checksum" in ck("run", path=program, expect=1)["error"]


def test_tags_choose_datasets_and_a_name_overrides_them(ck, books):
    ck("import", "dataset:other", file="books/more/c.txt", plain=True, tags="new")
    ck("import", "dataset:story", file="books/more/c.txt", plain=True, tags="new,text")
    program = reading('wc -l < "$0"', "{dataset.file}")
    for keys, name in (({"dataset_tags": "new"}, "story"), ({"dataset": "other"}, "other")):
        assert [point["dataset"] for point in ck("run", path=program, repetitions=1, **keys)["points"]] == [name]


def test_other_files_come_along_only_where_they_are_needed(ck, books):
    count = "find . -type f | wc -l"
    assert counts(ck("run", path=reading(count, "{dataset.file}"), repetitions=1)) == [1]
    assert counts(ck("run", path=reading(count, "{dataset.directory}"), repetitions=1)) == [2]
    meta = {"tags": ["text"], "dataset_files": ["a b.txt"], "extra_dataset_files": {"a b.txt": ["more/c.txt"]}}
    (books / ".cm/meta.json").write_text(json.dumps(meta))
    assert counts(ck("run", path=reading(count, "{dataset.file}"), repetitions=1)) == [2]


def test_each_variant_reads_only_its_own_default(ck, books):
    ck("import", "dataset:packed", file="books/more/c.txt", plain=True, tags="zip,text")
    tags = {"unpack": ["zip"], "pack": ["text"], "none": []}
    variants = {name: {"dataset_tags": own, "command": ["true"]} for name, own in tags.items()}
    program = write_program("p", {"variants": variants})

    def pairs(**keys):
        points = ck("run", path=program, repetitions=1, **keys)["points"]
        return sorted((point["variant"], point.get("dataset") or "") for point in points)

    assert pairs(variant="all") == [("none", ""), ("pack", "books"), ("unpack", "packed")]
    assert pairs(variant="pack,unpack", dataset="packed") == [("pack", "packed"), ("unpack", "packed")]
