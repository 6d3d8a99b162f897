"""Scalars as a plotly figure, for notebooks."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfwire.errors import UsageError
from tfwire.views.colors import color
from tfwire.views.figures.strokes import Stroke, chart_tags, padded, strokes, thinned_charts
from tfwire.views.picture import Band, PictureOptions, picture_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from tfwire.events.analysis.repeats import Repeats
    from tfwire.events.analysis.statistics import Align
    from tfwire.names import Names

_CHART_HEIGHT, _GAP = 240, 90
_DASHES = ("solid", "dash", "dashdot", "longdash")


def _text(name: str) -> str:
    """plotly reads some HTML and, between dollar signs, TeX."""
    return html.escape(name, quote=False).replace("$", "&#36;")


def _traces(stroke: Stroke, limits: tuple[float, float] | None, top: float) -> Iterator[dict[str, Any]]:
    """The line comes first."""
    tint, x, (whole, short) = color(stroke.owner), stroke.x, stroke.split()
    style = {"color": tint, "width": 1.6, "dash": _DASHES[stroke.tag % len(_DASHES)]}
    line = {"x": x, "y": whole, "mode": "lines", "line": style}
    if (alone := stroke.lone_points()).any():
        marker = {"size": alone * np.uint8(6), "opacity": 1, "line": {"width": 0}}
        line |= {"y": np.where(alone, stroke.y, whole), "mode": "lines+markers", "marker": marker}
    yield line
    if stroke.short.any():
        yield {"x": x, "y": short, "mode": "lines", "line": style | {"dash": "dot"}}
    if stroke.low is not None and stroke.high is not None:
        known = np.isfinite(stroke.low) & np.isfinite(stroke.high) & np.isfinite(x)
        outline = {
            "x": np.append(x[known], x[known][::-1]),
            "y": np.append(stroke.low[known], stroke.high[known][::-1]),
        }
        yield outline | {"mode": "none", "fill": "toself", "fillcolor": tint, "opacity": 0.18, "hoverinfo": "skip"}

    def marks(places: np.ndarray, y: float, symbol: str) -> dict[str, Any]:
        marker = {"color": tint, "symbol": symbol, "size": 9}
        return {
            "x": places,
            "y": np.full(len(places), y),
            "mode": "markers",
            "marker": marker,
            "hoverinfo": "x+text+name",
        }

    if len(stroke.lost_x):
        yield marks(stroke.lost_x, top, "x") | {"text": list(map(str, stroke.lost_values.tolist()))}
    for places, is_top in stroke.outliers(limits) if limits else ():
        assert limits
        yield marks(places, limits[is_top], "triangle-up" if is_top else "triangle-down") | {"text": "out of range"}


def plot_scalars(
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
    columns: int = 2,
) -> Figure:
    """A plotly figure with a chart for each tag and a line for each run, or for each group of runs.

    Long curves are thinned so that every spike stays. A cross at the top marks where NaN or an infinity begins.

    Args:
        table: From `read_scalars` or `group_runs`, or a pandas or Polars frame with the same columns.
        x: "step", "time" since each run's first point, or a tag of the table, such as a count of tokens.
        smooth: TensorBoard's smoothing weight, such as 0.6.
        logy: Use a log scale.
        group, by, hparams: Draw each group of runs as its mean in a band; see `group_runs`. The mean is dotted where
            it lacks some of the group's runs.
        band: "range" from the lowest run to the highest, one "deviation" each way, or the 95% "interval" of the mean.
        align: As in `group_runs`, but runs that logged different steps are interpolated by default.
        repeats: What a group takes where a run has several values at one step: "mean" (default), "first" or "last".
        charts: Tags that share a chart. Each item is a glob or a list of names.
        outliers: False leaves outliers out of the y range, and marks them with triangles at its edge.
        columns: How many charts stand side by side.
    """
    from plotly.graph_objects import Figure

    if columns < 1:
        raise UsageError(f"columns must be at least 1, not {columns}")
    options = PictureOptions(x, smooth, logy, band, align, repeats, charts, outliers)
    picture = picture_of("plot_scalars", table, options, group, by, hparams)
    drawn = thinned_charts(picture)
    columns = min(columns, len(drawn))
    rows = -(-len(drawn) // columns)
    layout: dict[str, Any] = {
        "grid": {"rows": rows, "columns": columns, "pattern": "independent", "xgap": 0.14},
        "height": rows * (_CHART_HEIGHT + _GAP) - _GAP + 120,
        "margin": {"l": 60, "r": 20, "t": 50, "b": 70},
        "template": "plotly_white",
        "annotations": [],
    }
    layout["grid"]["ygap"] = _GAP / (_CHART_HEIGHT + _GAP)
    data, listed = [], set[str]()
    for number, chart in enumerate(drawn, 1):
        suffix, values, tags = str(number) * (number > 1), chart.curves.columns["value"], chart_tags(chart)
        layout[f"xaxis{suffix}"] = {"title": {"text": _text(picture.x_label), "standoff": 4}}
        layout[f"yaxis{suffix}"] = {"type": "log" if logy else "linear", "exponentformat": "e"}
        if chart.limits:
            shown = padded(chart.limits, logy)
            layout[f"yaxis{suffix}"]["range"] = np.log10(shown).tolist() if logy else shown
        place = {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "x": 0, "y": 1, "yanchor": "bottom"}
        layout["annotations"].append(place | {"text": _text(chart.title), "showarrow": False, "font": {"size": 14}})
        top = chart.limits[1] if chart.limits else max(values[np.isfinite(values)].tolist(), default=1.0)
        for stroke in strokes(chart):
            name = picture.owners[stroke.owner] + f": {tags[stroke.tag]}" * (len(tags) > 1)
            label = _text(name + picture.count_label(stroke.owner))
            shared = {"name": label, "legendgroup": name, "legendrank": stroke.owner}
            for trace in _traces(stroke, chart.limits, top):
                data.append(trace | shared | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
                data[-1]["showlegend"] = name not in listed
                listed.add(name)
    return Figure(data, layout | {"legend": {"tracegroupgap": 0}})
