"""export: hands an experiment's points to another tool."""

from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import CkError, Target
from ckrepo.errors import suggest
from ckrepo.files import write_atomically
from ckrepo.registry import registry
from ckrepo_modules.common.metrics import ObjectiveFlags
from ckrepo_modules.experiment.selection import Selection, select_table
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.experiment.text_tables import format_csv

_BY_SUFFIX = {".csv": "csv", ".h": "c-header", ".py": "python"}


class Export(NamedTuple):
    """What a function of the hook `ck_exporters` gets. It returns the file's text, or None if it wrote `file`."""

    table: Table
    ranking: ObjectiveFlags  # for a format that holds the best configurations
    file: Path | None


def export(
    target: Target,
    *,
    selection: Selection,
    ranking: ObjectiveFlags,
    format_: str | None = None,
    file: Path | None = None,
) -> dict[str, Any]:
    """Write points for another tool.

    Args:
        format: ck (a repository that CK reads), csv, rocsparse, t4, json (the best configurations), or a function
            that picks one for any sizes: c-header or python.
        file: Where to write; standard output by default. For ck it is the repository's directory.
    """
    name = (format_ or _BY_SUFFIX.get(file.suffix.lower() if file else "", "")).lower()
    if not name:
        raise CkError("export needs --format" + suggest("", registry().providers()["ck_exporters"]))
    exporter = registry().find_provided("ck_exporters", name, "export format")
    table = select_table(target, selection)
    if not len(table):
        raise CkError(f"there are no points to export; see `ck-lite table {target}`")
    result = {"format": name, "points_count": len(table)}
    if (text := exporter(Export(table, ranking, file))) is not None:
        if file is None:
            return result | {"text": text}
        write_atomically(file, text.encode(errors="backslashreplace"))
    return result | {"file": str(file)}


def export_csv(export: Export) -> str:
    return format_csv(export.table.names, export.table.keys(export.table.names))


def show_export(result: dict[str, Any]) -> str:
    if "text" in result:
        return str(result["text"]).removesuffix("\n")
    return f"wrote {result['file']}"
