"""`plot --data`: the plotted numbers as CSV."""

from contextlib import suppress
from pathlib import Path

from ckrepo import CkError
from ckrepo.files import write_atomically
from ckrepo_modules.experiment.text_tables import format_csv
from ckrepo_modules.plot.picture import DrawnChart


def check_replaceable(file: Path) -> None:
    """NAME.csv is often the very file that experiment NAME was imported from."""
    with suppress(FileNotFoundError), file.open("rb") as stream:
        headings = stream.readline(2**16).strip().split(b",")
        if not {b"point", b"step"} & {*headings} or b"timestamp" in headings:
            raise CkError(f"--data would replace {file}, which has no plot's numbers; name a file with --data=FILE")


def write_numbers(drawing: DrawnChart, file: Path) -> None:
    rows = list(drawing.numbers)
    headings = list(dict.fromkeys(name for row in rows for name in row))
    text = format_csv(headings, ([row.get(name) for name in headings] for row in rows))
    write_atomically(file, text.encode(), durable=False)
