"""How programs are stored."""

from contextlib import suppress

from ckrepo import CkError, Entry
from ckrepo.entries import EntryKind


class ProgramKind(EntryKind):
    def complete_copy(self, copy: Entry) -> None:
        """Give a copy of a bundled program its kernels, so that they can be edited."""
        from ckrepo_modules.program.description.layout import place_for
        from ckrepo_modules.program.description.model import DESCRIPTION_FILE
        from ckrepo_modules.program.loader import load_program

        if not (copy.path / DESCRIPTION_FILE).exists():  # a translation would hide later edits of its metadata
            return
        with suppress(CkError):  # a program that does not load is copied as it is
            for name, path in load_program(copy.path, copy.name).files.items():
                if not path.is_relative_to(copy.path):
                    place_for(copy.path, name).write_bytes(path.read_bytes())
