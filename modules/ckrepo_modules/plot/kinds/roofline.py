"""Each point's rate against its operations per byte, under the ceilings that its device was measured to have."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ckrepo import CkError
from ckrepo_modules.common.figures import GREY, number_axis
from ckrepo_modules.compare.series import results_of
from ckrepo_modules.experiment.host_baselines import without_hosts
from ckrepo_modules.experiment.labels import IDENTITY, labelled_groups
from ckrepo_modules.plot.ceilings import Ceilings, find_ceilings
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.layout import LEGIBLE_SERIES, contenders
from ckrepo_modules.plot.marks import MANY, add_legend, axis_label, colour_of, mark_quick, marker_of


def draw(axes: Axes, chart: Chart) -> list[dict[str, Any]]:
    known = chart.table.filter(np.minimum(*(results_of(chart.table, name) for name in ("gflops", "gbps"))) > 0)
    if not known:
        raise CkError("a roofline needs gflops and gbps; give the program both `flops` and `bytes`, and run it again")
    if len(table := without_hosts(known) or known) < len(known):
        chart.captions.append("variants that ran on the host are left out")
    rates = results_of(table, "gflops")
    intensities = rates / results_of(table, "gbps")
    devices = set(table.column("device"))
    if None in devices:
        raise CkError("a roofline needs the device's ceilings, and these points name no device")
    if len(devices) > 1:
        raise CkError(f"a roofline shows one device; choose with --device from {', '.join(sorted(devices))}")
    ceilings = find_ceilings(table.provenances[-1])
    _draw_roof(axes, ceilings, float(intensities.min()), float(intensities.max()))
    by = chart.by or contenders(table, table.varying(IDENTITY))
    by = by if len(set(table.keys(by))) <= 2 * LEGIBLE_SERIES else []
    groups = dict(labelled_groups(table, by))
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
    roofs = {"ceiling_gflops": np.minimum(intensities * ceilings.gbps, ceilings.gflops)}
    if ceilings.matrix_gflops:
        roofs["matrix_ceiling_gflops"] = np.minimum(intensities * ceilings.gbps, ceilings.matrix_gflops)
        chart.captions.append(f"ceilings of main memory, float32 multiply-adds and matrix units, {ceilings.origin}")
    else:
        chart.captions.append(f"ceilings of main memory and float32 multiply-adds, {ceilings.origin}")
    if (rates > np.max(list(roofs.values()), axis=0)).any():
        units = "" if ceilings.matrix_gflops else " or on matrix units"
        chart.captions.append(f"a point can exceed them by working in cache{units}")
    cells = table.rows(list(dict.fromkeys([*by, *table.varying(table.case_columns), "quick", "point"])))
    drawn = {"flop_per_byte": intensities, "gflops": rates, **roofs}
    return [row | {name: float(values[at]) for name, values in drawn.items()} for at, row in enumerate(cells)]


def _draw_roof(axes: Axes, ceilings: Ceilings, least: float, most: float) -> None:
    gbps, highest = ceilings.gbps, max(ceilings.gflops, ceilings.matrix_gflops)
    ridge = ceilings.gflops / gbps
    left, right = min(least / 2, ridge / 8), max(most * 2, highest / gbps * 4)
    axes.plot([left, highest / gbps], [left * gbps, highest], color=GREY, linewidth=2)
    slope = (left * ridge) ** 0.5
    labels = [(f"{gbps:,.4g} GB/s", (slope, slope * gbps))]
    for name, gflops in (("float32", ceilings.gflops), ("float16 on matrix units", ceilings.matrix_gflops)):
        if gflops:
            axes.plot([gflops / gbps, right], [gflops, gflops], color=GREY, linewidth=2)
            labels.append((f"{name}: {gflops:,.0f} GFLOP/s", (right, gflops)))
    for text, place in labels:
        axes.annotate(text, place, xytext=(-4, 5), textcoords="offset points", ha="right", color=GREY)
