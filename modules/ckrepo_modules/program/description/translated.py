"""A program in another tool's form. Its translation is written to the cache, beside links to its files."""

from hashlib import sha256
from pathlib import Path
from typing import Any

from ckrepo.documents import strict_json
from ckrepo.registry import registry
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.program.description.layout import cached_program, laid_out_once, place_files
from ckrepo_modules.program.description.model import DESCRIPTION_FILE


def translation_of(directory: Path) -> tuple[dict[str, Any], dict[str, bytes]] | None:
    """The description, and the files that it needs beside the directory's own."""
    translations = (translate(directory) for _, translate in registry().each_provided("ck_program_forms"))
    return next(filter(None, translations), None)


def write_translated_program(directory: Path) -> Path | None:
    """A directory with a program.yaml that stands for this one, which is left as it is."""
    if not directory.is_dir() or not (translation := translation_of(directory)):
        return None
    files = translation[1] | {DESCRIPTION_FILE: strict_json(translation[0]).encode()}
    own = sorted(path.name for path in directory.iterdir())
    digest = digest_of(str(directory.resolve()), own, {name: sha256(file).hexdigest() for name, file in files.items()})

    def fill(stage: Path) -> None:
        place_files(stage, files)
        _link(directory.resolve(), stage)

    return laid_out_once(cached_program(digest), fill)


def _link(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if not (link := target / path.name).exists():
            link.symlink_to(path)
        elif path.is_dir() and link.is_dir():
            _link(path, link)
