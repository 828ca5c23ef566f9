"""A comparison as a picture: each case's ratio and interval, against the band that counts as the same."""

from typing import Any

from ckrepo_modules.common.figures import (
    BLUE,
    GREY,
    VERMILION,
    Picture,
    names_down,
    new_picture,
    number_axis,
    set_heading,
)
from ckrepo_modules.verdict.judge import Comparison
from ckrepo_modules.verdict.output import ratio_name, summarise

_LOOKS = {"slower": (VERMILION, ">"), "faster": (BLUE, "<"), "same": (GREY, "o"), "inconclusive": ("#aaaaaa", "d")}


def draw_ratios(comparison: Comparison, title: str, captions: list[str]) -> Picture:
    rows, limit = comparison["rows"], 1 + comparison["threshold"]
    with new_picture() as (picture, axes):
        axes.axvspan(1 / limit, limit, color="#eeeeee")
        axes.axvline(1, color=GREY, linewidth=0.8)
        for verdict, (colour, marker) in _LOOKS.items():
            drawn = {at: row for at, row in enumerate(rows) if row["verdict"] == verdict and row["ratio"]}
            if bounds := {at: row["interval"] for at, row in drawn.items() if row["interval"]}:
                lows, highs = zip(*bounds.values(), strict=True)
                axes.hlines(list(bounds), lows, highs, color=colour)
            if drawn:
                ratios = [row["ratio"] or 1 for row in drawn.values()]
                axes.plot(ratios, list(drawn), marker, color=colour, markersize=5, label=verdict)
        if absent := [at for at, row in enumerate(rows) if not row["ratio"]]:
            look: Any = {"color": "black", "transform": axes.get_yaxis_transform(), "label": "no ratio"}
            axes.plot([0.01] * len(absent), absent, "x", **look)
        names_down(axes, [row["case"] for row in rows])
        number_axis(axes, "x", log=True)
        axes.set_xlabel(f"{ratio_name(comparison)}, with its 95% interval (less is better)")
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
        set_heading(axes, title, [summarise(comparison), *captions])
    return picture
