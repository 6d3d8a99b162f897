"""The answers on scalars: a chart's curves, and a tag's column in the table of runs.

Smoothing and the statistics of groups are the library's, and use every point. Only their result is cut down to
what the chart can show, so each point sent is exact.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.errors import LimitError, UsageError
from tfwire.events.analysis.metrics import TagSeries
from tfwire.events.analysis.repeats import Slots
from tfwire.events.analysis.seeds import seed_curve
from tfwire.events.analysis.statistics import Floats, margin_of_error, smoothed, values_at
from tfwire.events.kinds import Kind
from tfwire.events.live.snapshot import Series, Snapshot
from tfwire.views.web.catalogue import Member
from tfwire.views.web.pixels import Axis, sizes_of, visible_rows
from tfwire.views.web.questions import Question, whole_numbers

MAX_CHARTS, MAX_COLUMNS, MAX_GROUPS = 64, 8192, 100_000
# In the answer to one request. Each takes up to 64 bytes there.
MAX_POINTS = 4_000_000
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


def _trials(
    series: Series, rows_of: Mapping[int, slice], tag: str, runs: Index, members: Mapping[int, Member]
) -> list[Index | slice]:
    """The rows of each trial among these runs. A resume follows what it continues, less what it superseded."""
    parts = defaultdict(list)
    for run in dict.fromkeys(runs.tolist()):
        if run in rows_of and (member := members.get(run)):
            parts[member.trial].append((member.place, member.part, rows_of[run]))
    trials: list[Index | slice] = []
    for own in parts.values():
        if len(own) == 1 and not own[0][1].resumed_at:
            trials.append(own[0][2])
            continue
        steps, times = series.columns["step"], series.columns["wall_time"]
        kept = [np.flatnonzero(part.keeps(tag, steps[rows], times[rows])) + rows.start for _, part, rows in sorted(own)]
        trials += [np.concatenate(kept)] * any(map(len, kept))
    return trials


def _of_group(
    series: Series, x: Floats | None, trials: list[Index | slice], weight: float, band: str
) -> dict[str, Any]:
    steps, values = ([series.columns[name][rows] for rows in trials] for name in ("step", "scalar"))
    raw = seed_curve(list(zip(steps, values, strict=True)))
    columns, drawn = {"step": raw.step, "value": raw.statistics.mean, "count": raw.statistics.n}, raw.statistics
    if weight:
        drawn = seed_curve([(own, smoothed(line, weight)) for own, line in zip(steps, values, strict=True)]).statistics
        columns["smoothed"] = drawn.mean
    if x is not None:
        columns["x"] = seed_curve([(own, x[rows]) for own, rows in zip(steps, trials, strict=True)]).statistics.mean
    if band == "range":
        return columns | {"low": drawn.min, "high": drawn.max}
    # One run has no spread, so its band is its line.
    half = np.where(drawn.n > 1, drawn.std if band == "std" else margin_of_error(drawn.std, drawn.n), 0)
    with np.errstate(invalid="ignore", over="ignore"):
        return columns | {"low": drawn.mean - half, "high": drawn.mean + half}


def _of_groups(groups: Mapping[int, dict[str, Any]]) -> _Lines:
    names = next(iter(groups.values()), dict.fromkeys(["step", "value", "count", "low", "high"]))
    columns = {name: np.concatenate([own[name] for own in groups.values()] or [[]]) for name in names}
    return _Lines(
        np.array(list(groups), np.int64), np.array([len(own["step"]) for own in groups.values()], int), columns
    )


def _answer(lines: _Lines, axis: Axis, room: int) -> dict[str, Any]:
    columns = lines.columns
    ys = [columns[name] for name in ("value", "low", "high") if name in columns]
    rows, reduced = visible_rows(columns.get("x", columns["step"]), lines.sizes, ys, axis)
    if len(rows) > room:
        raise LimitError(f"one request may have at most {MAX_POINTS:,} points; choose fewer, or use `tfwire export`")
    sizes, sent = sizes_of(rows, lines.sizes), {name: column.take(rows) for name, column in columns.items()}
    breaks = np.setdiff1d(np.flatnonzero(sent["step"][1:] < sent["step"][:-1]) + 1, arrow.offsets_of(sizes), True)
    return {"owners": lines.owners[sizes > 0], "sizes": sizes[sizes > 0], "reduced": reduced, "breaks": breaks, **sent}


def curves(
    snapshot: Snapshot, question: Question, members: Callable[[], Mapping[int, Member]], room: int = MAX_POINTS
) -> dict[str, Any]:
    """One tag of some runs or groups of runs."""
    tag, axis, weight = question.get("tag", str), _axis(question), question.get("smooth", float, 0.0)
    if not question.has("groups"):
        runs = whole_numbers(question.get("runs", list))
        series, logged = _scalars(snapshot, tag, runs, question.get("latest", bool, False))
        return _answer(_of_runs(series, _x(snapshot, series, question), weight), axis, room) | {"logged": logged}
    groups, band = list(map(whole_numbers, question.items("groups", MAX_GROUPS))), question.choice("band", *_BANDS)
    # A mean needs one value for each step, so groups always leave out what a restart superseded.
    series, logged = _scalars(snapshot, tag, np.concatenate([*groups, np.empty(0, np.int64)]), latest=True)
    x, rows, known = _x(snapshot, series, question), series.rows_by_run(), members()
    trials = {number: own for number, runs in enumerate(groups) if (own := _trials(series, rows, tag, runs, known))}
    lines = _of_groups({number: _of_group(series, x, own, weight, band) for number, own in trials.items()})
    return _answer(lines, axis, room) | {"logged": logged}


def table_column(series: Series) -> dict[str, Any]:
    """Each run's last, lowest and highest value, as `compare` takes them. Give it the points that `latest` keeps."""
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


def table(snapshot: Snapshot, question: Question) -> dict[str, Any]:
    tags = [Question({"tag": tag}).get("tag", str) for tag in question.items("tags", MAX_CHARTS)]
    return {"tags": [table_column(_scalars(snapshot, tag, None, latest=True)[0]) for tag in tags]}
