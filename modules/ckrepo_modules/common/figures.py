"""How every picture looks and is saved. It needs no display, and leaves matplotlib's settings as they were."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from os.path import commonprefix
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ckrepo import CkError, timer
from ckrepo.files import write_atomically
from ckrepo.terminal import format_value, say

FORMATS = ("png", "svg", "pdf")
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
BLUE, VERMILION, GREY = COLOURS[0], COLOURS[5], COLOURS[7]
MOST_NAMES_DOWN = 120
_SAMPLE_OF_NAMES = 40  # where not all fit anyway
_LETTERS_ACROSS = 90
_WIDTH, _HEIGHT, _LINE, _LETTER = 9.0, 5.0, 0.19, 0.075  # inches

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # `$x_1$` is a name, not a formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ck-lite",  # the same data give the same bytes
    "pdf.fonttype": 42,
    "font.size": 9,
    "figure.dpi": 130,
    "savefig.dpi": 130,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "agg.path.chunksize": 2000,
}
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 2}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}


class Picture(Figure):
    """A figure that a notebook shows by itself, without pyplot."""

    def render(self, format_: str) -> bytes:
        with matplotlib.rc_context(_STYLE), timer("render plot"):
            content, lacking = self._render_once(format_)
            if lacking and format_ != "svg" and (families := _families_with(lacking)):
                for text in self.findobj(Text):
                    if lacking.intersection(map(ord, text.get_text())):  # few such fonts have a bold face
                        text.set(fontfamily=[*text.get_fontfamily(), *families], fontweight="normal")
                content, lacking = self._render_once(format_)
        if lacking and format_ != "svg":
            say("no font here has some characters of the labels; an .svg file leaves them to the viewer's fonts")
        return content

    def _render_once(self, format_: str) -> tuple[bytes, set[int]]:
        """The file's bytes, and the characters that the fonts lack."""
        output, engine = io.BytesIO(), self.get_layout_engine()
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph")
            if engine and format_ == "png":  # the others measure text differently, so savefig must lay them out
                engine.execute(self)
                self.set_layout_engine(None)  # with one, savefig goes through the whole drawing twice
            try:
                self.savefig(output, format=format_, **_SAVING[format_])
            finally:
                self.set_layout_engine(engine)
        codes = (re.match(r"Glyph (\d+)", str(warning.message)) for warning in caught)
        return output.getvalue(), {int(code[1]) for code in codes if code}

    def save(self, file: Path) -> None:
        write_atomically(file, self.render(picture_format(file)), durable=False)

    def _repr_png_(self) -> bytes:
        return self.render("png")


def _families_with(codes: set[int]) -> list[str]:
    """Fonts of this machine that have some of these characters. matplotlib's own list misses those installed since."""
    families = []
    for file in sorted(
        font_manager.findSystemFonts(), key=lambda file: ("Sans" not in file, "Regular" not in file, file)
    ):
        with suppress(OSError, RuntimeError, ValueError):  # a damaged font, or one of bitmaps
            font = FT2Font(file)
            if "LastResort" not in file and (found := set(filter(font.get_char_index, codes))):
                font_manager.fontManager.addfont(file)
                families.append(font.family_name)
                codes = codes - found
    return families


def picture_format(file: Path) -> str:
    if (suffix := file.suffix.lower()[1:]) not in FORMATS:
        raise CkError(f"cannot draw into {str(file)!r}; end the name with .png, .svg or .pdf")
    return suffix


@contextmanager
def new_picture() -> Iterator[tuple[Picture, Axes]]:
    with matplotlib.rc_context(_STYLE):
        picture = Picture(figsize=(_WIDTH, _HEIGHT), layout="constrained")
        yield picture, picture.add_subplot()


def set_heading(axes: Axes, title: str, captions: Sequence[str]) -> None:
    lines = textwrap.wrap(shorten("; ".join(captions), 800), 135)
    picture = picture_of(axes)
    picture.suptitle(textwrap.fill(shorten(title, 240), 85), x=0.008, ha="left", fontsize=12, fontweight="bold")
    if lines:
        picture.supxlabel("\n".join(lines), x=0.008, ha="left", fontsize=8, color=GREY)


def picture_of(axes: Axes) -> Figure:
    figure = axes.figure
    assert isinstance(figure, Figure)
    return figure


def shorten(value: Any, width: int = 60) -> str:
    """A label. Names that belong together tend to differ at an end, so the middle goes."""
    text = format_value(value)
    return text if len(text) <= width else f"{text[: width // 2 - 1]}…{text[-(width // 2) :]}"


def distinct_labels(values: Sequence[Any], width: int = 60) -> list[str]:
    """Labels of at most about `width` letters. What all start with goes first, and no two end up alike."""
    texts = [format_value(value) for value in values]
    if len(texts) > 1 and max(map(len, texts)) > width:
        shared = re.sub(r"[^\W_]{0,12}$", "", commonprefix(texts))  # noqa: RUF071 (these are not paths)
        texts = [f"…{text[len(shared) :]}" for text in texts] if len(shared) > 3 else texts
    labels = [shorten(text, width) for text in texts]
    if len(set(labels)) == len(set(texts)):
        return labels
    return [f"{label} [{number}]" for number, label in enumerate(labels, 1)]


def name_ticks(axis: Axis, names: Sequence[Any], most: int) -> None:
    """Label the positions 0, 1, ...: all of them, or every few if there are more than `most`."""
    step = math.ceil(len(names) / most) or 1
    axis.set_ticks(range(0, len(names), step), distinct_labels(names[::step]))


def names_down(axes: Axes, names: Sequence[Any], lines_each: float = 1) -> None:
    """List names down the left side, in a picture that is tall enough for them."""
    most = MOST_NAMES_DOWN if len(names) <= MOST_NAMES_DOWN else _SAMPLE_OF_NAMES
    name_ticks(axes.yaxis, names, most)
    axes.set_ylim(len(names) - 0.4, -0.6)
    picture_of(axes).set_figheight(max(3.0, 1.5 + _LINE * min(len(names) * lines_each, most)))


def names_across(axes: Axes, names: Sequence[Any]) -> None:
    """List names along the bottom. Those that would collide stand upright, in a picture that grows to hold them."""
    name_ticks(axes.xaxis, names, _SAMPLE_OF_NAMES)
    lengths = [len(label.get_text()) for label in axes.get_xticklabels()]
    if (max(lengths) + 2) * len(lengths) > _LETTERS_ACROSS:
        axes.tick_params(axis="x", labelrotation=90)
        picture_of(axes).set_figheight(picture_of(axes).get_figheight() + _LETTER * max(lengths))


def number_axis(axes: Axes, side: str, *, log: bool) -> None:
    """Set the scale of side "x" or "y", with plain numbers as labels. Call it once the data are drawn."""
    axis = axes.xaxis if side == "x" else axes.yaxis
    if log:
        axes.set(**{f"{side}scale": "log"})
    number_ticks(axis, log=log)
    axes.grid(axis="x" if side == "x" else "y")


def number_ticks(axis: Axis, *, log: bool) -> None:
    if log:
        low, high = sorted(axis.get_view_interval())
        if high < 5 * low:
            axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        elif high < 500 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 and value == round(value) else f"{value:.6g}"
