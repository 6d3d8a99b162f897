"""Scalars as a plotly figure, for notebooks."""

from __future__ import annotations

import html
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfwire.errors import TfwireWarning, UsageError
from tfwire.views.bands import prepared
from tfwire.views.colors import color
from tfwire.views.curves import Points, XAxis
from tfwire.views.terminal.axes import time_unit
from tfwire.views.thinning import fair_share, thin

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from tfwire.events.analysis.transforms import Align

# A notebook stores every point of a figure, and the browser draws them all at once.
MAX_CHARTS, MAX_POINTS, MAX_CURVE_POINTS, FEWEST_CURVE_POINTS = 48, 400_000, 4000, 32
_CHART_HEIGHT, _GAP = 240, 90


def _text(name: str) -> str:
    """plotly reads some HTML and, between dollar signs, TeX."""
    return html.escape(name, quote=False).replace("$", "&#36;")


def _traces(points: Points, x: np.ndarray, tint: str, top: float) -> list[dict[str, Any]]:
    """The line comes first."""
    breaks = np.flatnonzero(points["step"][1:] < points["step"][:-1]) + 1
    finite = np.isfinite(points["value"])
    y = np.insert(np.where(finite, points["value"], np.nan), breaks, np.nan)
    line = {"x": np.insert(x, breaks, np.nan), "y": y, "mode": "lines", "line": {"color": tint, "width": 1.6}}
    # A point with no neighbour has no line to show it.
    gaps = np.isnan(np.pad(y, 1, constant_values=np.nan))
    if (alone := gaps[:-2] & ~gaps[1:-1] & gaps[2:]).any():
        line |= {"mode": "lines+markers", "marker": {"size": alone * np.uint8(6), "opacity": 1, "line": {"width": 0}}}
    traces = [line]
    if "low" in points:
        outline = np.concatenate([points["low"][finite], points["high"][finite][::-1]])
        band = {"x": np.concatenate([x[finite], x[finite][::-1]]), "y": outline, "mode": "none", "fill": "toself"}
        traces.append(band | {"fillcolor": tint, "opacity": 0.18, "hoverinfo": "skip"})
    if not finite.all():
        marks = {"x": x[~finite], "y": np.full(np.count_nonzero(~finite), top), "mode": "markers"}
        labels = {"text": list(map(str, points["value"][~finite].tolist())), "hoverinfo": "x+text+name"}
        traces.append(marks | labels | {"marker": {"color": tint, "symbol": "triangle-up", "size": 9}})
    return traces


def plot_scalars(
    table: Any,
    *,
    x: XAxis = "step",
    smooth: float = 0,
    logy: bool = False,
    group: str | None = None,
    align: Align | None = None,
    columns: int = 2,
) -> Figure:
    """A plotly figure with a chart for each tag and a line for each run.

    Long curves keep each bucket's lowest and highest point. A triangle at the top marks NaN or an infinity.

    Args:
        table: From `read_scalars` or `group_runs`, or a pandas or Polars frame with the same columns.
        x: "step", or "time" since each run's first point.
        smooth: TensorBoard's smoothing weight, such as 0.6.
        logy: Use a log scale.
        group, align: Draw each group of runs as its mean, in a band from its lowest to its highest; see
            `group_runs`. Runs that logged different steps are interpolated, unless `align` says otherwise.
        columns: How many charts stand side by side.
    """
    from plotly.graph_objects import Figure

    if columns < 1:
        raise UsageError(f"columns must be at least 1, not {columns}")
    if isinstance(table, str) or hasattr(table, "__fspath__"):
        raise UsageError("plot_scalars takes a table, as in plot_scalars(read_scalars(path))")
    # Through `pa.table`, Polars hands over string views, which Arrow cannot sort.
    curves = prepared(table.to_arrow() if hasattr(table, "to_arrow") else pa.table(table), x, smooth, group, align)
    tags = list(curves.by_tag().items())
    if len(tags) > MAX_CHARTS:
        message = f"drew the first {MAX_CHARTS} of {len(tags):,} tags; choose with read_scalars(tags=)"
        warnings.warn(message, TfwireWarning, stacklevel=2)
        del tags[MAX_CHARTS:]
    most = fair_share(np.concatenate([curves.sizes[own] for _, own in tags]), 1, MAX_POINTS, MAX_CURVE_POINTS)
    unit, length = time_unit(np.fmax.reduce(curves.columns["time"])) if x == "time" else ("step", 1)

    columns = min(columns, len(tags))
    rows = -(-len(tags) // columns)
    height = rows * (_CHART_HEIGHT + _GAP) - _GAP
    layout: dict[str, Any] = {
        "grid": {"rows": rows, "columns": columns, "pattern": "independent", "xgap": 0.14},
        "height": height + 120,
        "margin": {"l": 60, "r": 20, "t": 50, "b": 70},
        "template": "plotly_white",
        "annotations": [],
    }
    layout["grid"]["ygap"] = _GAP / (_CHART_HEIGHT + _GAP)
    data, listed = [], set[int]()
    for number, (tag, own) in enumerate(tags, 1):
        suffix, part = str(number) * (number > 1), thin(curves.select(own), max(most, FEWEST_CURVE_POINTS))
        layout[f"xaxis{suffix}"] = {"title": {"text": unit, "standoff": 4}}
        layout[f"yaxis{suffix}"] = {"type": "log" if logy else "linear", "exponentformat": "e"}
        place = {"xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "x": 0, "y": 1, "yanchor": "bottom"}
        layout["annotations"].append(place | {"text": _text(tag), "showarrow": False, "font": {"size": 14}})
        values = part.columns["value"]
        top = max(values[np.isfinite(values)].tolist(), default=1.0)
        for owner, points in part.lines():
            shared = {"name": _text(part.owners[owner]), "legendgroup": str(owner), "legendrank": owner}
            for trace in _traces(points, points[x] / length, color(owner), top):
                data.append(trace | shared | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"})
                data[-1]["showlegend"] = owner not in listed
                listed.add(owner)
    return Figure(data, layout | {"legend": {"tracegroupgap": 0}})
