"""`convert program`."""

from pathlib import Path
from typing import Any

import yaml

from ckrepo import CkError, Target
from ckrepo.files import copy_contents, write_atomically, writing_to
from ckrepo.lookup import find_entry
from ckrepo_modules.program.description.layout import place_for
from ckrepo_modules.program.description.model import DESCRIPTION_FILE
from ckrepo_modules.program.description.translated import translation_of
from ckrepo_modules.program.loader import load_program


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # an edit of one variant must not change another


def convert(target: Target, *, path: Path | None = None, to: Path | None = None) -> dict[str, Any]:
    """Write the program.yaml that a CK program is run from, with the sources of its libraries, for you to edit.

    Args:
        path: The program's directory, if it is not an entry.
        to: A new directory, which gets a copy of the program. By default the files go beside its sources.
    """
    source = path.resolve() if path else find_entry(target._replace(module="program"), only=True).path
    if (source / DESCRIPTION_FILE).exists():
        raise CkError(f"{source} has a {DESCRIPTION_FILE} already; delete it to convert the program again")
    load_program(source, source.name)  # nothing is written for one that cannot run
    description, files = translation_of(source) or ({}, {})
    directory = to.resolve() if to else source
    if to and (directory.is_relative_to(source) or (to.exists() and (not to.is_dir() or any(to.iterdir())))):
        raise CkError(f"--to needs a new directory outside the program, which {to} is not")
    if taken := [name for name in files if (source / name).exists() and (source / name).read_bytes() != files[name]]:
        raise CkError(f"{source} has another {taken[0]}; move it away first")
    text = yaml.dump(description, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=116)
    with writing_to(directory):
        if to:
            directory.mkdir(parents=True, exist_ok=True)
            copy_contents(source, directory)
        for name, content in (files | {DESCRIPTION_FILE: text.encode()}).items():
            write_atomically(place_for(directory, name), content)
    return {"path": str(directory / DESCRIPTION_FILE)}
