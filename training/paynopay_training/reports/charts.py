"""Charts as SVG that can sit inside a page, in the page's fonts and colours."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from paynopay_training.models.arrays import Vector
from paynopay_training.models.metrics import Band

ACCENT, SECOND, MUTED = "#0b6e75", "#b45309", "#7b8794"

_INK, _RULE = "#52606d", "#e4e7eb"
_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#cbd2d9",
    "axes.grid": True,
    "axes.labelcolor": _INK,
    "axes.labelpad": 7,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": _RULE,
    "legend.frameon": False,
    "legend.labelcolor": _INK,
    "lines.linewidth": 2,
    "svg.fonttype": "none",  # text stays text: sharp, searchable, and in any script
    "text.parse_math": False,  # a dollar sign in a bank's label is a dollar sign
    "xtick.color": _INK,
    "xtick.major.pad": 7,
    "xtick.major.size": 0,
    "ytick.color": _INK,
    "ytick.major.size": 0,
}
_WIDE, _NARROW = (9.4, 3.7), (4.7, 4.1)  # in inches
_MOST_POINTS = 800
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def chart(title: str, draw: Callable[[Axes], None], *, wide: bool = False) -> Markup:
    """Draw a chart as inline SVG. The same drawing gives the same text.

    `title` is read out, and is unique within a page. A wide chart is drawn a second time for
    phones, where it could only be cropped or too small to read.
    """
    shapes = {"chart wide": _WIDE, "chart narrow": _NARROW} if wide else {"chart": _NARROW}
    return Markup().join(_drawn(title, draw, *shape) for shape in shapes.items())


def _drawn(
    title: str, draw: Callable[[Axes], None], classes: str, inches: tuple[float, float]
) -> Markup:
    drawing = io.StringIO()
    style: list[str | dict[str, Any]] = ["default", _STYLE | {"svg.hashsalt": title + classes}]
    with matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure = Figure(inches, layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(drawing, format="svg", metadata=_NO_METADATA, transparent=True)
    return _inline(drawing.getvalue(), title, classes)


def inches_across(axes: Axes) -> float:
    """Give the width of the chart that is being drawn, to fit labels to it."""
    return float(axes.figure.bbox.width / axes.figure.dpi)


def thinned(across: Vector, up: Vector) -> tuple[Vector, Vector]:
    """Keep no more of a curve's points than a screen can show, with both of its ends."""
    kept = np.unique(np.linspace(0, len(across) - 1, _MOST_POINTS).round().astype(int))
    return across[kept], up[kept]


def roc_chart(curve: tuple[Vector, Vector], *, negatives: str, positives: str) -> Markup:
    """Draw a ROC curve. `negatives` and `positives` label the axes, in the report's words."""
    curve = thinned(*curve)

    def draw(axes: Axes) -> None:
        _unit_square(axes, negatives, positives, diagonal="Chance")
        axes.fill_between(*curve, curve[0], color=ACCENT, alpha=0.08, linewidth=0)
        axes.plot(*curve, color=ACCENT, label="The model", clip_on=False)
        axes.legend(loc="lower right")

    return chart("ROC curve", draw)


def calibration_chart(bands: Sequence[Band], *, predicted: str, observed: str) -> Markup:
    def draw(axes: Axes) -> None:
        _unit_square(axes, predicted, observed, diagonal="Exactly right")
        points = [band.predicted for band in bands], [band.observed for band in bands]
        axes.plot(*points, "o-", color=ACCENT, markersize=5, label="The model", clip_on=False)
        axes.legend(loc="lower right")

    return chart("Calibration", draw)


def run_off_chart(
    repaid: Sequence[float], written_off: Sequence[float], title: str = "Run-off"
) -> Markup:
    """Draw, by the days since it was lent, how much of an overdraft has ended in each way."""

    def draw(axes: Axes) -> None:
        days, unlost = np.arange(len(repaid)), 1 - np.array(written_off)
        for low, high, colour, label in (
            (0, repaid, ACCENT, "Repaid"),
            (repaid, unlost, _RULE, "Outstanding"),
            (unlost, 1, SECOND, "Written off"),
        ):
            axes.fill_between(days, low, high, step="post", color=colour, linewidth=0, label=label)
        axes.set(
            xlim=(0, max(1, len(days) - 1)), ylim=(0, 1), xlabel="Days since the item was paid"
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)

    return chart(title, draw)


def share_chart(
    title: str, curves: Mapping[str, tuple[Vector, Vector]], *, across: str, up: str
) -> Markup:
    """Draw up to three curves of one share against another, beside the diagonal of chance."""

    def draw(axes: Axes) -> None:
        _unit_square(axes, across, up, diagonal="Chance")
        plot_curves(axes, curves)
        axes.legend(loc="lower right")

    return chart(title, draw)


def plot_curves(axes: Axes, curves: Mapping[str, tuple[Vector, Vector]]) -> None:
    """Plot the first curve as the subject, and the others to compare it with."""
    looks = ((ACCENT, 2.2, 4), (SECOND, 1.2, 3), (MUTED, 1.2, 3))
    for (label, curve), (color, width, layer) in zip(curves.items(), looks, strict=False):
        axes.plot(*thinned(*curve), color=color, linewidth=width, zorder=layer, label=label)


def _unit_square(axes: Axes, across: str, up: str, *, diagonal: str) -> None:
    axes.plot([0, 1], [0, 1], "--", color=MUTED, linewidth=1, label=diagonal)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=across, ylabel=up)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _inline(svg: str, title: str, classes: str) -> Markup:
    """Drop the file's header, and the ids and styles that would clash with another chart's."""
    opening = re.search(r'<svg [^>]*(viewBox="[^"]+")[^>]*>', svg)
    assert opening
    body = re.sub(r'<g id="[^"]*"', "<g", svg[opening.end() :])
    body = re.sub(r"<style[^>]*>.*?</style>", "", body, flags=re.DOTALL)
    return Markup(
        f'<svg class="{classes}" role="img" aria-label="{escape(title)}" {opening[1]}>{body}'
    )
