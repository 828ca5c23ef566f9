"""Gives a finished picture another size, such as a paper's column or a phone's screen."""

import math
import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import FixedLocator

from ckrepo_modules.common.figures import Picture, picture_of

_NARROW = 6.5  # inches; below this a legend has no room at the side
_LETTER, _LINE = 0.068, 0.17  # inches, of small text
_CELL = 0.33  # inches that a heat map's number needs


def resize(picture: Picture, width: float, height: float | None = None) -> None:
    """Text keeps its size and is laid out anew. With no height, the picture is as tall as its text then needs."""
    axes, grown = picture.axes[0], 0.0
    for text in picture.texts:  # the title and the captions
        letters = int(width / (_LETTER * text.get_fontsize() / (7 if text.get_fontweight() == "bold" else 7.8)))  # type: ignore[operator]
        lines = textwrap.wrap(text.get_text().replace("\n", " "), letters)
        grown += _LINE * (len(lines) - text.get_text().count("\n") - 1)
        text.set_text("\n".join(lines))
    if width < _NARROW:
        _fit_ticks(axes, width)
        grown += _lift_legend(axes, legend, width) if (legend := axes.get_legend()) else 0
    own = picture.get_figheight()
    has_names_down = axes.yaxis_inverted() or bool(axes.images)
    picture.set_size_inches(width, height or grown + (own if has_names_down else min(own, 1.6 + 0.45 * width)))


def _fit_ticks(axes: Axes, width: float) -> None:
    room = int(0.4 * width / _LETTER)
    names = [label.get_text() for label in axes.get_yticklabels()]
    if max(map(len, names), default=0) > room:
        wrapped = [textwrap.wrap(name, room) for name in names]
        axes.set_yticks(axes.get_yticks(), list(map("\n".join, wrapped)), fontsize=7)
        figure = picture_of(axes)
        figure.set_figheight(max(figure.get_figheight(), 1.5 + 0.13 * len(names) * max(map(len, wrapped))))
    across = width - 1 - _LETTER * min(room, max(map(len, names), default=0))
    low, high = sorted(axes.get_xlim())
    lengths = [len(label.get_text()) for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
    if lengths and (max(lengths) + 1) * len(lengths) * _LETTER > across:
        axes.tick_params(axis="x", labelrotation=90)
        if (step := math.ceil(len(lengths) * _LINE / across)) > 1 and isinstance(
            axes.xaxis.get_major_locator(), FixedLocator
        ):
            axes.set_xticks(axes.get_xticks()[::step], [label.get_text() for label in axes.get_xticklabels()[::step]])
    if high - low > across / _CELL:
        for text in axes.texts:
            text.set_visible(text.get_gid() != "cell")


def _lift_legend(axes: Axes, legend: Legend, width: float) -> float:
    """Put it above the plot, and return the height that it takes."""
    labels = [textwrap.fill(text.get_text(), int(0.6 * width / _LETTER)) for text in legend.texts]
    longest = max(len(line) for label in labels for line in label.splitlines() or [""])
    columns = max(1, int(0.8 * width / (0.55 + _LETTER * longest)))
    handles = [handle for handle in legend.legend_handles if handle]
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0.2}
    axes.legend(handles, labels, ncols=columns, fontsize=8, frameon=False, columnspacing=1, **place)
    return _LINE * math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
