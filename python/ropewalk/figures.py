"""Draws the panels of `ropewalk figure` with matplotlib, at the size at which a paper prints them."""

import math
import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation

Panel = dict[str, Any]

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "savefig.dpi": 300,
    "savefig.bbox": "standard",
    # Conferences refuse Type 3 fonts.
    "pdf.fonttype": 42,
    # A label is text, whatever signs it has.
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "ropewalk",
}
MARKERS = "osD^vPX*"
DASHES = ["solid", "dashed", "dotted", "dashdot", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))]
CHARACTERS_PER_INCH = 17
LEGEND_LINE_INCHES = 0.15


def short_number(value: object) -> str:
    if isinstance(value, str | bool) or not isinstance(value, int | float):
        return str(value)
    return (
        f"{value:.{4 if abs(value) >= 1000 else 3}g}".replace("e+0", "e").replace("e-0", "e-")
        if isinstance(value, float)
        else length_text(value)
    )


def length_text(length: int) -> str:
    unit, name = (2**20, "M") if length >= 2**20 else (1024, "k")
    return f"{length // unit}{name}" if length >= 1024 and length % unit == 0 else str(length)


def draw_curves(axes: Axes, panel: Panel, inches: float) -> dict[str, Line2D]:
    """Returns the lines by their labels."""
    lines = {}
    count = len(panel["curves"])
    for index, curve in enumerate(panel["curves"]):
        # Bars at one length would hide each other, so their curves stand a little apart.
        inches_aside = (index - (count - 1) / 2) * min(0.013, 0.15 / count) if "low" in curve else 0
        transform = axes.transData + ScaledTranslation(inches_aside, 0, axes.figure.dpi_scale_trans)
        has_marks = len(curve["x"]) <= 24 and panel.get("is_by_length", False)
        (lines[curve["label"]],) = axes.plot(
            curve["x"],
            curve["y"],
            color=curve["colour"],
            linestyle=DASHES[curve["variant"] % len(DASHES)],
            linewidth=1.1,
            marker=MARKERS[(curve["number"] + curve["variant"]) % len(MARKERS)]
            if has_marks or len(curve["x"]) == 1
            else None,
            markersize=3.2,
        )
        lines[curve["label"]].set_transform(transform)
        if "low" in curve:
            low, high = (numpy.array(curve[end], float) for end in ("low", "high"))
            axes.vlines(curve["x"], low, high, color=curve["colour"], linewidth=0.7).set_transform(transform)
    for length in panel.get("trained", []):
        axes.axvline(length, color="0.5", linestyle="dotted", linewidth=0.7, zorder=0)
        if len(panel["trained"]) == 1:
            axes.annotate(
                "trained",
                (length, 1),
                (0, 1),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                ha="center",
                va="bottom",
                fontsize=6.5,
                color="0.4",
            )
            axes.set_title(axes.get_title(), pad=11)
    axes.grid(axis="y", color="0.92", linewidth=0.5)
    axes.set_axisbelow(True)
    if panel.get("is_by_length"):
        lengths = sorted({length for curve in panel["curves"] for length in curve["x"]})
        lengths = lengths[:: math.ceil(len(lengths) / (3 * inches))]
        axes.set_xscale("log", base=2)
        axes.set_xticks(lengths, map(length_text, lengths))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(max(int(1.6 * inches), 2), integer=True))
    if panel.get("is_accuracy"):
        axes.set_ylim(-0.03, 1.03)
    values = [value for curve in panel["curves"] for value in curve["y"]]
    if panel.get("is_perplexity") and max(values) > 20 * min(values):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    return lines


def draw_map(axes: Axes, panel: Panel, limits: tuple[float, float], inches: float) -> AxesImage:
    values = numpy.array(panel["values"], float)
    colours = "viridis_r" if panel["is_lower_better"] else "viridis"
    image = axes.imshow(values, cmap=colours, vmin=limits[0], vmax=limits[1], aspect="auto", interpolation="none")
    rows, columns = values.shape
    across, down = math.ceil(columns / (2.4 * inches)), math.ceil(rows / 12)
    axes.set_xticks(range(0, columns, across), map(short_number, panel["columns"][::across]))
    axes.set_yticks(range(0, rows, down), map(short_number, panel["rows"][::down]))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if columns <= 2.6 * inches and rows <= 12:
        for (row, column), value in numpy.ndenumerate(values):
            if not math.isnan(value):
                is_light = sum(image.cmap(image.norm(value))[:2]) > 1
                text = f"{100 * value:.0f}" if panel["is_accuracy"] else f"{value:#.3g}".rstrip(".")
                axes.text(
                    column, row, text, ha="center", va="center", fontsize=6, color="black" if is_light else "white"
                )
    return image


def limits_of(maps: list[Panel]) -> tuple[float, float]:
    values = numpy.concatenate([numpy.array(panel["values"], float).ravel() for panel in maps])
    return (0, 1) if maps[0]["is_accuracy"] else (float(numpy.nanmin(values)), float(numpy.nanmax(values)))


def add_legend(figure: Figure, lines: dict[str, Line2D]) -> None:
    """It goes under the panels, where it hides nothing, and the figure grows by its height."""
    width, height = figure.get_size_inches()
    room = int(width * CHARACTERS_PER_INCH)
    labels = [textwrap.fill(label, room - 8) for label in lines]
    columns = min(max(room // (max(map(len, labels)) + 7), 1), len(labels))
    rows = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    legend = figure.legend(
        list(lines.values()),
        ["label"] * len(labels),
        loc="outside lower center",
        ncols=math.ceil(len(labels) / min(rows, len(labels))),
        frameon=False,
        columnspacing=1.2,
        handlelength=2.2,
        borderaxespad=0.1,
        labelspacing=0.3,
    )
    # They are set afterwards, since matplotlib would drop one that begins with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
    figure.set_size_inches(width, height + LEGEND_LINE_INCHES * rows + 0.05)


def compose(panels: list[Panel], inches: float) -> Figure:
    maps = [panel for panel in panels if "values" in panel]
    columns = min(len(panels), max(int(inches / (1.5 if maps else 2.1)), 1))
    rows = math.ceil(len(panels) / columns)
    each = inches / columns
    figure = Figure((inches, rows * min(max(0.62 * each, 1.5), 2.8)), layout="constrained")
    lines: dict[str, Line2D] = {}
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set_title(textwrap.fill(panel["title"], int(0.8 * each * CHARACTERS_PER_INCH)))
        axes.set_xlabel(panel["x_label"] if index + columns >= len(panels) else "")
        axes.set_ylabel(panel["y_label"] if index % columns == 0 else "")
        if "values" in panel:
            image = draw_map(axes, panel, limits_of(maps), each)
        else:
            lines |= draw_curves(axes, panel, each)
    if maps:
        bar = figure.colorbar(image, ax=figure.axes, label=maps[0]["quantity"], aspect=25 * rows, pad=0.02)
        bar.outline.set_visible(False)
    if lines:
        add_legend(figure, lines)
    return figure


def draw(request: dict[str, Any], folder: Path) -> dict[str, list[str]]:
    """The same results give the same bytes, so the file has no date."""
    file = folder / request["name"]
    metadata = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}.get(file.suffix)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(record=True) as caught:
        compose(request["panels"], request["inches"]).savefig(file, metadata=metadata)
    return {"notes": [str(warning.message) for warning in caught if warning.category is UserWarning]}
