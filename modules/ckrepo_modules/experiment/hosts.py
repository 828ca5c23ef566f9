"""A Python or command variant is filed under the GPU that it ran beside, but its time is the host's."""

from ckrepo_modules.experiment.table import Table


def host_names(table: Table) -> dict[int, str]:
    """Row -> the processor that it really ran on, for the rows that ran beside a GPU."""
    if "host" not in table.column("ran_on"):
        return {}
    places = zip(table.keys(["ran_on", "device_type"]), table.provenances, strict=True)
    return {
        row: f"{provenance.get('host', {}).get('cpu') or 'CPU'} (host)"
        for row, (place, provenance) in enumerate(places)
        if place == ("host", "gpu")
    }


def with_hosts_as_devices(table: Table) -> Table:
    """The table whose `device` is what did the work."""
    if not (hosts := host_names(table)):
        return table
    devices = [hosts.get(row, device) for row, device in enumerate(table.column("device"))]
    return table.with_columns({"device": devices}, table.names)


def host_notes(table: Table) -> list[str]:
    variants = table.column("variant")
    return list(dict.fromkeys(f"{variants[row]} ran on {host}" for row, host in host_names(table).items()))
