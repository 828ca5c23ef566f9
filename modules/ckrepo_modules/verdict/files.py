"""A comparison in a file: a table or a picture."""

from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.files import write_atomically
from ckrepo.terminal import say
from ckrepo_modules.verdict.judge import Comparison
from ckrepo_modules.verdict.output import markdown_comparison, show_comparison

_TEXT_FILES = {".md": markdown_comparison, ".txt": show_comparison}
_PICTURES = (".png", ".svg", ".pdf")


def check_file(file: Path | None) -> None:
    if file and file.suffix.lower() not in (*_TEXT_FILES, *_PICTURES):
        raise CkError(f"cannot write {str(file)!r}; end the name with one of {', '.join([*_TEXT_FILES, *_PICTURES])}")


def write_comparison(comparison: Comparison, file: Path, title: str, captions: list[str]) -> dict[str, Any]:
    written: dict[str, Any] = {"file": str(file)}
    if as_text := _TEXT_FILES.get(file.suffix.lower()):
        write_atomically(file, f"{as_text(comparison)}\n".encode(), durable=False)
    else:
        from ckrepo_modules.verdict.ratio_plot import draw_ratios

        written["figure"] = picture = draw_ratios(comparison, title, captions)
        picture.save(file)
    say(f"wrote {file}")
    return written
