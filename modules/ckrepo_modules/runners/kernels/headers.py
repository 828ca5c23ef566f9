"""Hands a compiler the headers that it must find by itself, as in `#include NAME`."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

FOLDER_LINK = "staged_headers_"


class Headers(NamedTuple):
    contents: dict[str, bytes]  # by absolute path
    folders: list[str]

    @contextmanager
    def staged(self) -> Iterator[list[str]]:
        """The options that lead to copies. So the compiler reads only what was hashed, and no path has a space."""
        from tempfile import TemporaryDirectory

        if not self.folders:
            yield []
            return
        with TemporaryDirectory() as stage, chdir(stage):
            for path, content in self.contents.items():
                (copy := Path(f"root{path}")).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
            for number, folder in enumerate(self.folders):
                Path(f"root{folder}").mkdir(parents=True, exist_ok=True)
                Path(f"{FOLDER_LINK}{number}").symlink_to(f"root{folder}")
            yield [f"-I{FOLDER_LINK}{number}" for number in range(len(self.folders))]
