"""An exporter: the winning configuration as variables for a shell."""

import shlex

from ckrepo import CkError
from ckrepo_modules.common.point import tunables_of
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.objectives import objective_of
from ckrepo_modules.experiment.ranking import best_rows
from ckrepo_modules.experiment.selection import newest_runs


def export_shell(export: Export) -> str:
    table = newest_runs(export.table)
    groups = best_rows(table, objective_of(table, export.ranking))
    if len(groups) != 1:
        raise CkError(f"{len(groups)} problems have a winner; choose one with --where")
    [winner] = table.points(groups[0])
    # An experiment may be a stranger's, so nothing in it reaches a shell unquoted.
    return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in tunables_of(winner).items())
