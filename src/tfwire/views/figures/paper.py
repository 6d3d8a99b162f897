"""Scalars as a matplotlib figure for a paper."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from tfwire.errors import TfwireError, UsageError
from tfwire.files import Location, output_file, refuse_existing, refuse_overlap
from tfwire.text import printable
from tfwire.units import and_more
from tfwire.views.colors import COLORS_SAFE_FOR_ALL, color
from tfwire.views.figures.strokes import Stroke, chart_tags, padded, strokes, thinned_charts
from tfwire.views.labels import relabelled
from tfwire.views.picture import Band, Chart, Picture, PictureOptions, picture_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tfwire.events.analysis.repeats import Repeats
    from tfwire.events.analysis.statistics import Align
    from tfwire.names import Names

# In inches: one column of a two-column paper, and the full width of its text.
_COLUMN_WIDTH, _TEXT_WIDTH, _CHART_HEIGHT = 3.3, 6.8, 2.1
_FONT_SIZE, _LINE_WIDTH, _INK, _GRID = 8, 1.2, "#333333", "#e6e6e6"
_DASHES = ("-", (0, (4, 1.5)), (0, (6, 1.5, 1, 1.5)), (0, (2, 1)))
_DOTS = (0, (0.8, 1.4))
MAX_LEGEND = 24
# Without a date in it, the same logs give the same file.
_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def _require_matplotlib() -> None:
    if not find_spec("matplotlib"):
        raise TfwireError("figures need matplotlib; install tfwire's figures extra, or `pip install matplotlib`")


def _draw_stroke(axes: Any, stroke: Stroke, tint: str, dashes: Any, limits: tuple[float, float] | None) -> None:
    whole, short = stroke.split()
    axes.plot(stroke.x, whole, color=tint, linewidth=_LINE_WIDTH, linestyle=dashes, solid_joinstyle="round")
    if stroke.short.any():
        axes.plot(stroke.x, short, color=tint, linewidth=_LINE_WIDTH, linestyle=_DOTS)
    if (alone := stroke.lone_points()).any():
        axes.plot(stroke.x[alone], stroke.y[alone], "o", color=tint, markersize=3)
        if stroke.low is not None and stroke.high is not None:
            axes.vlines(stroke.x[alone], stroke.low[alone], stroke.high[alone], tint, linewidth=0.8)
    if stroke.low is not None:
        axes.fill_between(stroke.x, stroke.low, stroke.high, color=tint, alpha=0.18, linewidth=0)
    marks = [(stroke.lost_x, True, "x")]
    marks += [(x, is_top, "^" if is_top else "v") for x, is_top in (stroke.outliers(limits) if limits else ())]
    for x, is_top, symbol in marks:
        if len(x):
            # This transform takes x from the data and y as a share of the chart's height.
            edge = {"transform": axes.get_xaxis_transform(), "clip_on": False, "zorder": 3}
            axes.plot(x, np.full(len(x), float(is_top)), symbol, color=tint, markersize=4, **edge)


def _style_axes(axes: Any, picture: Picture, chart: Chart) -> None:
    from matplotlib import ticker

    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set(color=_INK, linewidth=0.6)
    axes.tick_params(which="both", labelsize=_FONT_SIZE - 1, color=_INK, width=0.6)
    axes.tick_params(length=2.5, pad=2)
    axes.grid(color=_GRID, linewidth=0.5)
    axes.set_axisbelow(True)
    axes.margins(x=0.01)
    axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=picture.options.x == "step"))
    if abs(axes.dataLim.x1) >= 10_000:
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.yaxis.offsetText.set_fontsize(_FONT_SIZE - 1)
    if picture.options.logy:
        axes.set_yscale("log", nonpositive="clip")
    if chart.limits:
        axes.set_ylim(padded(chart.limits, picture.options.logy))
    low, high = axes.get_ylim()
    if picture.options.logy and high < 300 * low and low > 1e-4 and high < 1e6:
        # Over so few powers of ten, plain numbers read better than the one or two powers that would be labelled.
        is_narrow = high < 5 * low
        axes.yaxis.set_major_locator(
            ticker.MaxNLocator(5, steps=[1, 2, 5, 10]) if is_narrow else ticker.LogLocator(subs=(1, 2, 5))
        )
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(ticker.NullLocator())


def _legend(parent: Any, entries: Sequence[tuple[str, str, Any]], **placing: Any) -> Any:
    """Each entry is a label, a colour and a dash pattern."""
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], color=tint, linestyle=dashes, linewidth=1.6) for _, tint, dashes in entries]
    spacing = {"handlelength": 1.8, "handletextpad": 0.5, "columnspacing": 1.4, "labelspacing": 0.3}
    legend = parent.legend(handles, ["-"] * len(handles), frameon=False, fontsize=_FONT_SIZE - 1, **spacing, **placing)
    # matplotlib would drop a label that starts with an underscore, and read one with dollar signs as a formula.
    for text, (label, _, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=printable(label), parse_math=False)
    return legend


def _shared_legend(figure: Figure, entries: list[tuple[str, str, Any]]) -> None:
    """Below the charts, in as many columns as fit. The figure grows to make room for it."""
    if (more := len(entries) - MAX_LEGEND) > 0:
        entries[MAX_LEGEND:] = [(and_more(more), "none", "-")]
    for rows in range(1, len(entries) + 1):
        legend = _legend(figure, entries, loc="outside lower center", ncols=-(-len(entries) // rows))
        width, height = legend.get_window_extent().size / figure.dpi
        if width <= figure.get_figwidth() or rows == len(entries):
            figure.set_size_inches(max(figure.get_figwidth(), width + 0.1), figure.get_figheight() + height)
            return
        legend.remove()


def draw_figure(picture: Picture, size: tuple[float, float] | None, labels: Mapping[str, str] | None) -> Figure:
    _require_matplotlib()
    from matplotlib.figure import Figure

    charts, labels = thinned_charts(picture), labels or {}
    across = len(charts) if len(charts) < 4 else 2 if len(charts) == 4 else 3
    down = -(-len(charts) // across)
    width = _COLUMN_WIDTH if across == 1 else _TEXT_WIDTH
    figure = Figure(size or (width, down * _CHART_HEIGHT * (0.85 if across == 3 else 1)), layout="constrained")
    # With a single run or group, the colours are free to tell the tags of a chart apart.
    is_single, owners = len(picture.owners) == 1, dict[int, tuple[str, Any]]()
    dashes_are_tags = any(chart.has_several_tags for chart in charts)
    for number, chart in enumerate(charts, 1):
        axes, tags = figure.add_subplot(down, across, number), [labels.get(tag, tag) for tag in chart_tags(chart)]
        for stroke in strokes(chart):
            # Past the colours that everyone can tell apart, dashes help.
            pattern = stroke.tag if dashes_are_tags else stroke.owner // COLORS_SAFE_FOR_ALL
            tint, dashes = color(stroke.tag if is_single else stroke.owner), _DASHES[pattern % len(_DASHES)]
            _draw_stroke(axes, stroke, tint, dashes, chart.limits)
            owners.setdefault(stroke.owner, (_INK if is_single and dashes_are_tags else tint, dashes))
        _style_axes(axes, picture, chart)
        text: dict[str, Any] = {"fontsize": _FONT_SIZE, "parse_math": False}
        axes.set_xlabel(printable(labels.get(picture.x_label, picture.x_label)), labelpad=2, **text)
        axes.set_ylabel(printable(_y_label(tags)), labelpad=3, **text)
        if len(tags) > 1:
            shades = [color(index) if is_single else _INK for index in range(len(tags))]
            _legend(axes, list(zip(tags, shades, _DASHES * len(tags), strict=False)), loc="best")
    if picture.owners != ["."]:
        names = {owner: relabelled(picture.owners[owner], labels) + picture.count_label(owner) for owner in owners}
        _shared_legend(figure, [(names[owner], *owners[owner]) for owner in sorted(owners)])
    if size:
        figure.set_size_inches(size)
    return figure


def _y_label(tags: Sequence[str]) -> str:
    """For several tags, the words that all have, such as "loss" for "train/loss" and "val_loss"."""
    words = [re.split(r"[/_ ]", tag) for tag in tags]
    return tags[0] if len(tags) == 1 else " ".join(word for word in words[0] if all(word in own for own in words))


def figure_format(target: Location, overwrite: bool) -> str:
    """Also raises whatever else would keep the figure from being written, so that it need not be drawn first."""
    if (suffix := target.name.rpartition(".")[2].lower()) not in _METADATA:
        raise UsageError(f"{target}: the name must end in .pdf, .svg or .png")
    _require_matplotlib()
    refuse_existing(target, overwrite)
    return suffix


def write_figure(figure: Figure, target: Location, inputs: Iterable[Location], overwrite: bool) -> None:
    import matplotlib

    suffix = figure_format(target, overwrite)
    refuse_overlap(target, inputs)
    # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "tfwire"}), output_file(target, overwrite) as file:
        figure.savefig(file, format=suffix, dpi=300, metadata=_METADATA[suffix])


def plot_figure(
    table: Any,
    *,
    x: str = "step",
    smooth: float = 0,
    logy: bool = False,
    group: str | None = None,
    by: Names = None,
    hparams: Any = None,
    band: Band = "range",
    align: Align | None = None,
    repeats: Repeats | None = None,
    charts: Sequence[Names] = (),
    outliers: bool = True,
    size: tuple[float, float] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Figure:
    """The matplotlib figure that `tfwire plot -o` writes, to change further and save. See `plot_scalars`.

    Args:
        size: Width and height in inches. By default one chart fits a paper's column, and several its text width.
        labels: Other words for tags, hyperparameters, runs, groups and "step".
    """
    options = PictureOptions(x, smooth, logy, band, align, repeats, charts, outliers)
    return draw_figure(picture_of("plot_figure", table, options, group, by, hparams), size, labels)
