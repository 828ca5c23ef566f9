"""export: hands an experiment's points to another tool."""

from pathlib import Path
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import resolve
from ckrepo.errors import suggest
from ckrepo.files import write_atomically
from ckrepo_modules.experiment.selection import Selection, select_table
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.experiment.text_tables import format_csv

# Format -> a function that takes a Table and returns the file's text.
FORMATS = {
    "csv": f"{__name__}:table_as_csv",
    "rocsparse": "ckrepo_modules.importers.rocsparse_export:export_rocsparse",
    "t4": "ckrepo_modules.importers.t4_export:export_t4",
    "json": "ckrepo_modules.autotune.exporting:export_json",
    "c-header": "ckrepo_modules.autotune.exporting:export_c_header",
}
_BY_SUFFIX = {".csv": "csv", ".h": "c-header"}


def export(
    target: Target, *, selection: Selection, format_: str | None = None, file: Path | None = None
) -> dict[str, Any]:
    """Write points for another tool.

    Args:
        format: ck (a repository that CK reads), csv, rocsparse, t4, or the best configurations as json or c-header.
        file: Where to write; standard output by default. For ck it is the repository's directory.
    """
    name = (format_ or _BY_SUFFIX.get(file.suffix.lower() if file else "", "")).lower()
    if name != "ck" and name not in FORMATS:
        problem = f"no export format {name!r}" if name else "export needs --format"
        raise CkError(problem + suggest(name, [*FORMATS, "ck"]))
    table = select_table(target, selection)
    if not len(table):
        raise CkError(f"there are no points to export; see `ck-lite table {target}`")
    result = {"format": name, "points_count": len(table)}
    if name == "ck":
        if file is None:
            raise CkError("--format=ck writes a repository; name its directory with --file=DIR")
        resolve("ckrepo_modules.experiment.ck_export:export_repository")(table, file)
    else:
        text = resolve(FORMATS[name])(table)
        if file is None:
            return result | {"text": text}
        write_atomically(file, text.encode(errors="backslashreplace"))
    return result | {"file": str(file)}


def table_as_csv(table: Table) -> str:
    return format_csv(table.names, table.keys(table.names))


def show_export(result: dict[str, Any]) -> str:
    if "text" in result:
        return str(result["text"]).removesuffix("\n")
    return f"wrote {result['file']}"
