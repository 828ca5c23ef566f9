"""The column that says how many times as fast as a baseline each point is."""

from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo_modules.experiment.host_baselines import baseline_rows, beside_gpus
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.table import Table, recorded_name

SPEEDUP = "speedup"


def with_speedups(table: Table, variant: str | None) -> Table:
    """Over `variant`, or else the program's baseline: its newest run on the same problem and device.

    That is looked for among all points, so a filter can leave it out. The row's own experiment comes first.
    """
    whole, time = table.whole, recorded_name(table.whole, "time_ms")
    bases = whole.filter((name == variant for name in whole.column("variant")) if variant else baseline_rows(whole))
    if not bases and variant:
        raise CkError(f"no point has variant {variant!r}{suggest(variant, set(whole.column('variant')))}")
    if not bases:
        raise CkError("the baseline variant was not measured; name a variant to compare with: --speedup=VARIANT")
    bases = latest_revisions(bases).newest()[0]
    columns = ["experiment", *whole.problem_columns]

    def results(part: Table) -> list[tuple[tuple[Any, ...], float | None]]:
        cells = zip(beside_gpus(part)[0].keys(columns), part.column(time), part.column("status"), strict=True)
        return [(key, value if status == "ok" and value and value > 0 else None) for key, value, status in cells]

    least: dict[tuple[Any, ...], float] = {}
    for key, value in results(bases):
        if value:
            least |= {scope: min(value, least.get(scope, value)) for scope in (key, key[1:])}
    ratios = [
        base / value if value and (base := least.get(key) or least.get(key[1:])) else None
        for key, value in results(table)
    ]
    return table.with_columns({SPEEDUP: ratios}, with_speedup_column(table.names, time))


def with_speedup_column(names: list[str], time: str) -> list[str]:
    """It goes after the time."""
    names = [name for name in names if name != SPEEDUP]
    place = names.index(time) + 1 if time in names else len(names)
    return [*names[:place], SPEEDUP, *names[place:]]
