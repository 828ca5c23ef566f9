"""Datasets: imported matrices and arrays, and seeded generators."""

from ckrepo import hookimpl


@hookimpl
def ck_modules() -> dict[str, str]:
    return {"dataset": "ckrepo.entries:EntryKind"}
