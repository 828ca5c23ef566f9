"""A Python or command variant runs on the host, but it is the baseline of the GPU that its run was for."""

from dataclasses import replace
from operator import not_

from ckrepo import Target
from ckrepo_modules.experiment.selection import Filters, Selection, narrow, require_points, select_entries
from ckrepo_modules.experiment.table import Table


def beside_gpus(table: Table) -> tuple[Table, list[str]]:
    """The table with a host's rows under their GPU, to share its cases, and notes that say where they really ran."""
    if not any("beside" in one for one in table.distinct_provenances):
        return table, []
    hosts = {row: one for row, one in enumerate(table.provenances) if "beside" in one}
    columns = {
        name: [hosts[row]["beside"].get(fact) if row in hosts else own for row, own in enumerate(table.column(name))]
        for name, fact in (("device", "name"), ("device_type", "type"), ("driver", "driver"))
    }
    ran = dict.fromkeys(table.take(hosts).keys(["variant", "device"]))
    return table.with_columns(columns, table.names), [f"{variant} ran on {cpu} (host)" for variant, cpu in ran]


def baseline_rows(table: Table) -> list[bool]:
    """For each row, whether it is of its program's baseline variant."""
    if not any(one.get("baseline") for one in table.distinct_provenances):
        return [False] * len(table)
    rows = zip(table.column("variant"), table.provenances, strict=True)
    return [variant == provenance.get("baseline") for variant, provenance in rows]


def without_baselines(table: Table) -> Table:
    """A baseline is no part of a search, unless it is all there is."""
    return table.filter(map(not_, baseline_rows(table))) or table


def narrow_with_hosts(table: Table, filters: Filters) -> Table:
    """As `narrow`, but `--device` keeps a GPU's host too."""
    if filters.device:
        chosen = set(narrow(table, Filters(device=filters.device)).keys(["device", "machine"]))
        own, beside = (one.keys(["device", "machine"]) for one in (table, beside_gpus(table)[0]))
        table = table.filter(a in chosen or b in chosen for a, b in zip(own, beside, strict=True))
    return narrow(table, replace(filters, device=None))


def select_points(target: Target, selection: Selection) -> Table:
    """What a picture or a crossover sets side by side: with a device go the variants that ran on its host."""
    return require_points(narrow_with_hosts(Table.load(select_entries(target, selection.tags)), selection))


def without_hosts(table: Table) -> Table:
    """Between devices, numpy beside a GPU says nothing of the GPU."""
    return table.filter("beside" not in provenance for provenance in table.provenances)
