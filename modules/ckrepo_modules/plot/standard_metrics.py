"""The three metrics that `--y=all` and the report show: the time, GFLOP/s and bandwidth."""

from ckrepo_modules.experiment.table import Table, recorded_name

# What --y=all draws, with the endings that rocsparse-bench-plot gives its files.
FILE_ENDINGS = {"time_ms": "_msec", "gflops": "_gflops", "gbps": "_bandwidth"}


def standard_metrics(table: Table) -> dict[str, str]:
    """Those of time, GFLOP/s and bandwidth that the table has, each with its file's ending."""
    names = {recorded_name(table, metric): ending for metric, ending in FILE_ENDINGS.items()}
    return {name: ending for name, ending in names.items() if name in table.metrics}
