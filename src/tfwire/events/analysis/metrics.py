"""One number for each run, such as its lowest validation loss."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.errors import UsageError
from tfwire.events.analysis.statistics import Floats
from tfwire.events.analysis.vocabulary import Direction, direction

_UNEVEN_SLACK = 0.05
_FORMS = "TAG:last, TAG:min, TAG:max, TAG:best, TAG:mean, TAG:at=STEP or TAG:at=OTHER_TAG:min"


class Metric(NamedTuple):
    tag: str
    how: Literal["last", "min", "max", "mean", "at"]
    # With "at": a step, or the metric whose step it is.
    at: int | Metric | None = None

    def __str__(self) -> str:
        return f"{self.tag}:{self.how}" + f"={self.at}" * (self.at is not None)

    @property
    def direction(self) -> Direction | None:
        """Which end is better: by the tag's name, or else the end that was asked for."""
        return direction(self.tag) or (self.how if self.how in ("min", "max") else None)


def _best(tag: str) -> Direction:
    if known := direction(tag):
        return known
    raise UsageError(f"its name does not say whether {tag!r} is better low or high; write {tag}:min or {tag}:max")


def parse_metrics(text: str, matching: Callable[[str], list[str]], known: Sequence[str]) -> list[Metric]:
    """The metrics that a text such as "val_*:min" stands for. `matching` gives the tags for a name or glob."""
    if text in known:  # A tag may have a colon in it.
        return [Metric(text, "last")]
    name, is_at, where = text.partition(":at=")
    if is_at and re.fullmatch(r"-?\d{1,18}", where):
        return [Metric(tag, "at", int(where)) for tag in matching(name)]
    if is_at:
        other, how = where.rsplit(":", 1) if where.endswith((":min", ":max", ":best")) else (where, "best")
        if len(others := parse_metrics(f"{other}:{how}", matching, ())) > 1:
            raise UsageError(f"{other!r} in {text!r} must be one tag, such as {others[-1].tag!r}")
        return [Metric(tag, "at", others[0]) for tag in matching(name)]
    name, has_how, how = text.rpartition(":")
    if not has_how:
        name, how = text, "last"
    if how not in ("last", "min", "max", "mean", "best"):
        raise UsageError(f"{text!r} is no metric; write {_FORMS}")
    return [Metric(tag, _best(tag) if how == "best" else how) for tag in matching(name)]  # type: ignore[arg-type]


class Picked(NamedTuple):
    """For each run. Where it has no such point the value is NaN."""

    values: Floats
    steps: Index
    found: NDArray[np.bool_]


class TagSeries(NamedTuple):
    """One tag of all runs: the points run by run, with one value for each step and the steps rising."""

    steps: Index
    values: Floats
    # For each run. It is 0 where the run lacks the tag.
    sizes: Index

    def _each(self, reduce: np.ufunc, column: NDArray[np.generic], otherwise: float) -> NDArray[np.generic]:
        result = np.full(len(self.sizes), otherwise, column.dtype)
        present = self.sizes > 0
        result[present] = reduce.reduceat(column, arrow.offsets_of(self.sizes)[:-1][present])
        return result

    def _pick(self, marked: NDArray[np.bool_], reduce: np.ufunc = np.minimum) -> Picked:
        """Each run's first marked point or, with np.maximum, its last."""
        none = len(marked) if reduce is np.minimum else -1
        rows = self._each(reduce, np.where(marked, np.arange(len(marked)), none), none).astype(np.int64)
        return Picked(np.append(self.values, np.nan)[rows], np.append(self.steps, 0)[rows], rows != none)

    def last(self) -> Picked:
        return self._pick(np.ones(len(self.steps), bool), np.maximum)

    def best(self, end: Direction) -> Picked:
        """NaN and the infinities do not count."""
        finite = np.where(np.isfinite(self.values), self.values, np.nan)
        return self._pick(finite == self._each(np.fmin if end == "min" else np.fmax, finite, np.nan).repeat(self.sizes))

    def at(self, steps: Index) -> Picked:
        return self._pick(self.steps == steps.repeat(self.sizes))._replace(steps=steps)

    def mean(self) -> Picked:
        """The step is that of the first NaN or infinity, if there is one."""
        with np.errstate(all="ignore"):
            means = self._each(np.add, self.values, np.nan).astype(np.float64) / self.sizes
        return Picked(means, self.first_lost().steps, self.sizes > 0)

    def divergence(self) -> Picked:
        """The point from which all of a run's values are NaN or infinite."""
        finite = np.isfinite(self.values)
        last_good = self._pick(finite, np.maximum)
        is_later = ~last_good.found.repeat(self.sizes) | (self.steps > last_good.steps.repeat(self.sizes))
        return self._pick(~finite & is_later)

    def first_lost(self) -> Picked:
        """The first NaN or infinity."""
        return self._pick(~np.isfinite(self.values))

    def ends_before(self, expected: Index) -> NDArray[np.bool_]:
        """Which runs would have logged again by their expected last step, had they gone on."""
        present, last, gaps = self.sizes > 0, self.last().steps, np.diff(self.steps, prepend=0)
        gaps[arrow.offsets_of(self.sizes)[:-1][present]] = 0
        longest, span = (self._each(reduce, gaps, 0).astype(np.float64) for reduce in (np.maximum, np.add))
        # Runs that log at uneven steps, such as at the end of each episode, never end together.
        slack = np.where(longest * (self.sizes - 1) > span, _UNEVEN_SLACK * span, 1)
        ends_early: NDArray[np.bool_] = present & (expected - last.astype(np.float64) >= np.maximum(longest, slack))
        return ends_early


def measure(metric: Metric, series_of: Callable[[str], TagSeries]) -> Picked:
    series = series_of(metric.tag)
    if isinstance(metric.at, Metric):
        other = measure(metric.at, series_of)
        picked = series.at(other.steps)
        return Picked(np.where(other.found, picked.values, np.nan), other.steps, picked.found & other.found)
    if metric.at is not None:
        return series.at(np.full(len(series.sizes), metric.at))
    if metric.how in ("min", "max"):
        return series.best(metric.how)
    return series.mean() if metric.how == "mean" else series.last()
