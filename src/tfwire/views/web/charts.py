"""The answers on scalars: a chart's curves, and a tag's column in the table of runs.

Smoothing and the statistics of groups are the library's, and use every point. Only their result is cut down to
what the chart can show, so each point sent is exact.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.arrays.grouping import places_within
from tfwire.errors import LimitError, TfwireError, UsageError
from tfwire.events.analysis.metrics import TagSeries
from tfwire.events.analysis.repeats import Slots
from tfwire.events.analysis.seeds import seed_curves
from tfwire.events.analysis.statistics import Floats, margin_of_error, smoothed, values_at
from tfwire.events.analysis.vocabulary import direction
from tfwire.events.kinds import Kind
from tfwire.events.live.snapshot import Series, Snapshot
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.views.web.catalogue import Member
from tfwire.views.web.pixels import Axis, sizes_of, visible_rows
from tfwire.views.web.questions import Question, whole_numbers

MAX_CHARTS, MAX_COLUMNS, MAX_GROUPS = 64, 8192, 100_000
# In the answer to one request. Each takes up to 64 bytes there.
MAX_POINTS = 4_000_000
_TOO_MANY = f"one request may have at most {MAX_POINTS:,} points; choose fewer, or use `tfwire export`"
_BANDS = ("range", "std", "ci")


class _Lines(NamedTuple):
    """Curves end to end. The names of the columns are those of the answer."""

    owners: Index
    sizes: Index
    columns: dict[str, NDArray[Any]]


def _axis(question: Question) -> Axis:
    window = columns = None
    if question.has("range"):
        ends = Question(dict(zip(("low", "high"), question.items("range", 2), strict=False)))
        window = ends.get("low", float), ends.get("high", float)
        if not -np.inf < window[0] <= window[1] < np.inf:
            raise UsageError("a range is two finite numbers, the lower first")
    if question.has("columns") and not 1 <= (columns := question.get("columns", int)) <= MAX_COLUMNS:
        raise LimitError(f"a chart has from 1 to {MAX_COLUMNS:,} pixel columns")
    return Axis(window, question.get("logx", bool, False), columns)


def _scalars(snapshot: Snapshot, tag: str, runs: Index | None, latest: bool) -> tuple[Series, int]:
    """Also how many points were logged."""
    series = snapshot.series(Kind.SCALARS, tag, runs)
    return series.select(snapshot.latest(series)) if latest else series, int(series.sizes.sum())


def _x(snapshot: Snapshot, series: Series, question: Question) -> Floats | None:
    """None stands for the step."""
    steps = series.columns["step"]
    times: Floats = series.columns["wall_time"]
    if not isinstance(question.fields.get("x"), dict):
        if (kind := question.choice("x", "step", "time", "wall")) == "time":
            with np.errstate(invalid="ignore", over="ignore"):
                return times - snapshot.began(series.runs).repeat(series.sizes)
        return times if kind == "wall" else None
    other, _ = _scalars(snapshot, Question(question.fields["x"]).get("tag", str), series.runs, latest=True)
    known, x = other.rows_by_run(), np.full(len(steps), np.nan)
    for run, rows in series.rows_by_run().items():
        if run in known:
            x[rows] = values_at(steps[rows], other.columns["step"][known[run]], other.columns["scalar"][known[run]])
    return x


def _of_runs(series: Series, x: Floats | None, weight: float) -> _Lines:
    columns = {"step": series.columns["step"], "value": series.columns["scalar"], "wall": series.columns["wall_time"]}
    columns |= {} if x is None else {"x": x}
    columns |= {"smoothed": smoothed(columns["value"], weight, series.sizes)} if weight else {}
    return _Lines(series.runs, series.sizes, columns)


def not_resumed(series: Series, tag: str, members: Mapping[int, Member]) -> Flags:
    """The points that no resume in another folder superseded."""
    kept = np.ones(len(series.columns["step"]), bool)
    for run, rows in series.rows_by_run().items():
        if run in members and (part := members[run].part).resumed_at:
            kept[rows] = part.keeps(tag, series.columns["step"][rows], series.columns["wall_time"][rows])
    return kept


def _by_trial(series: Series, groups: list[Index], members: Mapping[int, Member]) -> tuple[Index | slice, Index, Index]:
    """The rows group after group and trial after trial, each trial's number of rows, and its group."""
    place_of = {run: place for place, run in enumerate(series.runs.tolist()) if run in members}
    folders = {
        (number, members[run].trial, members[run].place, place_of[run])
        for number, runs in enumerate(groups)
        for run in runs.tolist()
        if run in place_of
    }
    group, trial, _, place = np.array(sorted(folders), np.int64).reshape(-1, 4).T
    firsts, sizes = np.flatnonzero(np.diff(group, prepend=-1) | np.diff(trial, prepend=-1)), series.sizes[place]
    if len(np.unique(place)) < len(place):
        raise UsageError("a run may be in one group only")
    in_order = np.array_equal(place, np.arange(len(series.runs)))
    rows = slice(None) if in_order else series.starts[place].repeat(sizes) + places_within(sizes)
    return rows, np.add.reduceat(sizes, firsts), group[firsts]


def _of_groups(
    series: Series, x: Floats | None, trials: tuple[Index | slice, Index, Index], weight: float, band: str
) -> _Lines:
    (rows, sizes, group), values = trials, series.columns["scalar"][trials[0]]
    if not len(sizes):
        return _Lines(sizes, sizes, dict.fromkeys(["step", "value", "count", "low", "high"], values[:0]))
    # The band is that of the first of these, which is what the chart draws in full.
    given = ({"smoothed": smoothed(values, weight, sizes)} if weight else {}) | {"value": values}
    given |= {} if x is None else {"x": x[rows]}
    owners, counts = np.unique(group, return_counts=True)
    combined = seed_curves(series.columns["step"][rows], list(given.values()), sizes, counts)
    mean, std, low, high, count = combined.statistics
    if band != "range":
        # One run has no spread, so its band is its line.
        half = np.where(count > 1, std if band == "std" else margin_of_error(std, count), 0)
        with np.errstate(invalid="ignore", over="ignore"):
            low, high = mean - half, mean + half
    columns = dict(zip(given, [mean, *combined.means], strict=True))
    return _Lines(owners, combined.sizes, {"step": combined.step, "count": count, "low": low, "high": high, **columns})


def _answer(lines: _Lines, axis: Axis) -> dict[str, Any]:
    columns = lines.columns
    ys = [columns[name] for name in ("value", "low", "high") if name in columns]
    rows, reduced = visible_rows(columns.get("x", columns["step"]), lines.sizes, ys, axis)
    if len(rows) > MAX_POINTS:
        raise LimitError(_TOO_MANY)
    sizes, sent = sizes_of(rows, lines.sizes), {name: column.take(rows) for name, column in columns.items()}
    breaks = np.setdiff1d(np.flatnonzero(sent["step"][1:] < sent["step"][:-1]) + 1, arrow.offsets_of(sizes), True)
    return {"owners": lines.owners[sizes > 0], "sizes": sizes[sizes > 0], "reduced": reduced, "breaks": breaks, **sent}


def _chart(snapshot: Snapshot, question: Question, members: Callable[[], Mapping[int, Member]]) -> dict[str, Any]:
    """One tag of some runs or groups of runs."""
    tag, axis, weight = question.get("tag", str), _axis(question), question.get("smooth", float, 0.0)
    if not question.has("groups"):
        runs = whole_numbers(question.get("runs", list))
        series, logged = _scalars(snapshot, tag, runs, question.get("latest", bool, False))
        return _answer(_of_runs(series, _x(snapshot, series, question), weight), axis) | {"logged": logged}
    groups, band = list(map(whole_numbers, question.items("groups", MAX_GROUPS))), question.choice("band", *_BANDS)
    # A mean needs one value for each step, so groups always leave out what a restart superseded.
    series, logged = _scalars(snapshot, tag, np.concatenate([*groups, np.empty(0, np.int64)]), latest=True)
    series = series.select(not_resumed(series, tag, known := members()))
    lines = _of_groups(series, _x(snapshot, series, question), _by_trial(series, groups, known), weight, band)
    return _answer(lines, axis) | {"logged": logged}


def curves(
    snapshot: Snapshot, question: Question, members: Callable[[], Mapping[int, Member]], workers: Executor
) -> dict[str, Any]:
    """The charts are made side by side, and one that fails does not fail the others."""

    def attempt(chart: object) -> dict[str, Any]:
        try:
            return _chart(snapshot, Question(chart), members)
        except TfwireError as error:
            return {"error": str(error)}

    answers, points = [], 0
    for answer in ordered_map(attempt, question.items("charts", MAX_CHARTS), THREADS, workers):
        points += len(answer.get("step", ()))
        answers.append(answer if points <= MAX_POINTS else {"error": _TOO_MANY})
    return {"loading": bool(snapshot.loading), "charts": answers}


def _figures(series: Series) -> dict[str, Any]:
    """Each run's last, lowest and highest value, as `compare` takes them."""
    steps, values, times = (series.columns[name] for name in ("step", "scalar", "wall_time"))
    sizes = series.sizes
    if not series.rises:
        run = np.arange(len(sizes)).repeat(sizes)
        slots = Slots.of(run, steps)
        rows = slots.rows("last")
        steps, values, times, sizes = steps[rows], slots.values(values, "mean"), times[rows], np.bincount(run[rows])
    measured, lasts = TagSeries(steps, values, sizes), sizes.cumsum() - 1
    best = {"min": measured.best("min").values, "max": measured.best("max").values}
    return {"runs": series.runs, "last": values[lasts], **best, "step": steps[lasts], "wall": times[lasts]}


def table_entry(series: Series, tag: str, members: Mapping[int, Member]) -> dict[str, Any]:
    """Give it the points that `latest` keeps. Where a resume cut some, "joined" has the figures of the others."""
    kept = not_resumed(series, tag, members)
    joined = {} if kept.all() else {"joined": _figures(series.select(kept))}
    return _figures(series) | {"best": direction(tag)} | joined


def table(snapshot: Snapshot, question: Question, members: Mapping[int, Member]) -> dict[str, Any]:
    tags = [Question({"tag": tag}).get("tag", str) for tag in question.items("tags", MAX_CHARTS)]
    return {"tags": [table_entry(_scalars(snapshot, tag, None, latest=True)[0], tag, members) for tag in tags]}
