"""A chart's curves as the lines and marks that a plotting library is handed."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.errors import TfwireWarning
from tfwire.events.analysis.statistics import Floats
from tfwire.views.picture import Chart, Picture, streak_starts
from tfwire.views.thinning import fair_share, thin

# A figure stores every point that it draws, and its viewer draws them all at once.
MAX_CHARTS, MAX_POINTS, MAX_CURVE_POINTS, FEWEST_CURVE_POINTS = 48, 400_000, 4000, 32
# matplotlib's arithmetic for ticks overflows near the largest double.
MAX_MAGNITUDE = 1e150


class Stroke(NamedTuple):
    """One curve. A NaN in `y` breaks the line, and the marks are given as masks or as places in `x` and `y`."""

    owner: int
    # Its tag's place among those of the chart.
    tag: int
    x: Floats
    y: Floats
    # For a group: the band's edges, and where the mean lacks some of its runs.
    low: Floats | None
    high: Floats | None
    short: NDArray[np.bool_]
    # The x and the value at which each streak of NaN or infinite values begins.
    lost_x: Floats
    lost_values: Floats

    def split(self) -> tuple[Floats, Floats]:
        """`y` where all runs count, and `y` where some do not. The two meet in a shared point."""
        near = np.pad(self.short, 1)
        return np.where(self.short, np.nan, self.y), np.where(near[:-2] | near[1:-1] | near[2:], self.y, np.nan)

    def lone_points(self) -> NDArray[np.bool_]:
        """The points without a neighbour, which no line shows."""
        gaps = np.isnan(np.pad(self.y + self.x, 1, constant_values=np.nan))
        alone: NDArray[np.bool_] = gaps[:-2] & ~gaps[1:-1] & gaps[2:]
        return alone

    def outliers(self, limits: tuple[float, float]) -> Iterator[tuple[Floats, bool]]:
        """The x at which the curve leaves the range: first at the top, then at the bottom."""
        for outside, is_top in ((self.y > limits[1], True), (self.y < limits[0], False)):
            if outside.any():
                yield self.x[streak_starts(outside)], is_top


def _drawable(chart: Chart, most: int) -> Chart:
    curves = thin(chart.curves, most)
    for name in curves.columns.keys() & {"x", "value", "low", "high"}:
        column = curves.columns[name]
        np.clip(column, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=column, where=np.isfinite(column))
    limits = chart.limits and tuple(np.clip(chart.limits, -MAX_MAGNITUDE, MAX_MAGNITUDE).tolist())
    return chart._replace(curves=curves, limits=limits)


def thinned_charts(picture: Picture) -> list[Chart]:
    titles = list(picture.tags_by_title)
    if len(titles) > MAX_CHARTS:
        message = f"drew the first {MAX_CHARTS} of {len(titles):,} tags; choose with --tag (read_scalars(tags=))"
        warnings.warn(message, TfwireWarning, stacklevel=3)
    charts = list(map(picture.chart, titles[:MAX_CHARTS]))
    picture.warn()
    most = fair_share(np.concatenate([chart.curves.sizes for chart in charts]), 1, MAX_POINTS, MAX_CURVE_POINTS)
    return [_drawable(chart, max(most, FEWEST_CURVE_POINTS)) for chart in charts]


def strokes(chart: Chart) -> Iterator[Stroke]:
    tags = chart.curves.tag.tolist()
    places = {tag: place for place, tag in enumerate(dict.fromkeys(tags))}
    for tag, (owner, own) in zip(tags, chart.curves.lines(), strict=True):
        restarts, finite = np.flatnonzero(own["step"][1:] < own["step"][:-1]) + 1, np.isfinite(own["value"])
        y, low, high = (
            np.insert(np.where(finite, own[name], np.nan), restarts, np.nan) if name in own else None
            for name in ("value", "low", "high")
        )
        assert y is not None
        short = np.insert(own["short"] > 0, restarts, False) if "short" in own else np.zeros(len(y), bool)
        x, lost = np.insert(own["x"], restarts, np.nan), streak_starts(~finite)
        yield Stroke(owner, places[tag], x, y, low, high, short, own["x"][lost], own["value"][lost])


def chart_tags(chart: Chart) -> list[str]:
    """In the order that `Stroke.tag` numbers them."""
    return [chart.curves.tags[tag] for tag in dict.fromkeys(chart.curves.tag.tolist())]


def padded(limits: tuple[float, float], logy: bool) -> tuple[float, float]:
    """The y range to show, with a margin that keeps the usual values clear of the marks at its edges."""
    low, high = np.log(limits) if logy else limits
    margin = (high - low) * 0.06 or abs(high) * 0.06 or 1
    low, high = np.exp([low - margin, high + margin]) if logy else (low - margin, high + margin)
    return float(low), float(high)
