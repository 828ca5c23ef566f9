"""Each point's rate against its operations per byte, under the ceilings that its device was measured to have."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.common.figures import GREY, number_axis
from ckrepo_modules.compare.cases import IDENTITY, group_rows, label_of
from ckrepo_modules.compare.series import results_of
from ckrepo_modules.experiment.table import recorded_name
from ckrepo_modules.plot.ceilings import Ceilings, find_ceilings
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES, contenders
from ckrepo_modules.plot.marks import MANY, add_legend, axis_label, colour_of, mark_quick, marker_of


def draw(axes: Axes, chart: Chart) -> list[dict[str, Any]]:
    table = chart.table
    rates, bandwidths = results_of(table, recorded_name(table, "gflops")), results_of(table, "gbps")
    known = (rates > 0) & (bandwidths > 0)
    if not known.any():
        raise CkError("a roofline needs gflops and gbps; give the program both `flops` and `bytes`, and run it again")
    hosts = np.array(["beside" in provenance for provenance in table.provenances])
    if (known & ~hosts).any() and hosts.any():
        known &= ~hosts
        chart.captions.append("variants that ran on the host are left out")
    table, rates, intensities = table.filter(known), rates[known], rates[known] / bandwidths[known]
    devices = set(table.column("device"))
    if None in devices:
        raise CkError("a roofline needs the device's ceilings, and these points name no device")
    if len(devices) > 1:
        raise CkError(f"a roofline is of one device; choose with --device from {', '.join(sorted(devices))}")
    ceilings = find_ceilings(table.provenances[-1])
    _draw_roof(axes, ceilings, float(intensities.min()), float(intensities.max()))
    by = chart.by or contenders(table, table.varying(IDENTITY))
    by = by if len(set(table.keys(by))) <= 2 * LEGIBLE_SERIES else []
    groups = {label_of(dict(zip(by, key, strict=True))): rows for key, rows in group_rows(table, by).items()}
    look: dict[str, Any] = {"markersize": 2 if len(table) > MANY else 6, "rasterized": len(table) > MANY, "alpha": 0.85}
    handles = [
        axes.plot(intensities[rows], rates[rows], marker_of(index), color=colour_of(index), **look)[0]
        for index, rows in enumerate(groups.values())
    ]
    mark_quick(axes, table, range(len(table)), intensities, rates)
    for side in "xy":
        number_axis(axes, side, log=chart.log is not False)
    axes.set(xlabel="Arithmetic intensity (FLOP/byte)", ylabel=axis_label("gflops", table))
    add_legend(axes, handles, list(groups))
    roofs = np.minimum(intensities * ceilings.gbps, ceilings.gflops)
    chart.captions.append(f"ceilings of main memory and float32 multiply-adds, {ceilings.origin}")
    if (rates > roofs).any():
        chart.captions.append("a point can pass them by working in cache or on matrix units")
    cells = table.rows(list(dict.fromkeys([*by, *table.varying(table.case_columns), "quick", "point"])))
    return [
        {**row, "flop_per_byte": intensity, "gflops": rate, "ceiling_gflops": roof}
        for row, intensity, rate, roof in zip(cells, intensities.tolist(), rates.tolist(), roofs.tolist(), strict=True)
    ]


def _draw_roof(axes: Axes, ceilings: Ceilings, least: float, most: float) -> None:
    ridge = ceilings.gflops / ceilings.gbps
    left, right = min(least / 2, ridge / 8), max(most * 2, ridge * 4)
    axes.plot([left, ridge, right], [left * ceilings.gbps, ceilings.gflops, ceilings.gflops], color=GREY, linewidth=2)
    slope = (left * ridge) ** 0.5
    for text, place in (
        (f"{ceilings.gbps:,.4g} GB/s", (slope, slope * ceilings.gbps)),
        (f"{ceilings.gflops:,.0f} GFLOP/s", (right, ceilings.gflops)),
    ):
        axes.annotate(text, place, xytext=(-4, 5), textcoords="offset points", ha="right", color=GREY)
