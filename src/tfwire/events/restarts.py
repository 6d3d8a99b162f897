"""The restart rule: which points belong to an attempt that a later one replaced.

A pass is a part of one series that one session wrote without the step going back. A later pass replaces the points of
an earlier one from its own first step on, but only if both of these hold:

- It began after the earlier one's writer had ended. Writers that overlap in time, such as ranks, replace nothing.
- It comes from training: it has two steps or more, or its session goes through three or more. A lone evaluation
  replaces nothing.

Some jobs log a value at step 0 whenever they start. So a pass whose first rise is at least twice as large as any other
counts only from the step after that rise, against an earlier pass that has points in between.

A purge replaces every tag's points from its step on, in the sessions of the run that had ended by then. Only a purge
can replace points of a series whose steps simply rise.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index
from tfwire.arrays.grouping import changes, compact, group_rows, pair
from tfwire.events.kinds import Kind
from tfwire.events.points import Points
from tfwire.events.sessions import NO_PURGE, Sessions

# A job that evaluates once may also log its settings at step 0, which makes one rise.
_TRAINING_RISES = 2


class Passes(NamedTuple):
    """A row for each pass, by series and then in the order written."""

    # The rows of the points, pass after pass, and how many each pass has.
    order: Index
    sizes: Index
    series: Index
    session: Index
    first_step: Index
    # The step after its first rise if that is a leap, as in 0, 500, 510, 520. Otherwise the first step.
    steady_step: Index
    last_step: Index
    # When its writer began and ended, as far as this series is concerned.
    start: NDArray[np.float64]
    end: NDArray[np.float64]
    training: Flags


def _steady_steps(steps: Index, bounds: Index) -> Index:
    """For the steps of all passes, one after the other."""
    # Within a pass they never fall, so unsigned differences are exact.
    rises = np.append(np.diff(steps.view(np.uint64)), np.uint64(0))
    rises[bounds[1:] - 1] = 0
    rising = np.append(np.flatnonzero(rises), len(rises) - 1)
    first = np.minimum(rising[np.searchsorted(rising, bounds[:-1])], bounds[1:] - 1)
    first_rise, rises[first] = rises[first], 0
    others = np.maximum.reduceat(rises, bounds[:-1])
    steady: Index = steps[np.where((others > 0) & (first_rise // 2 >= others), first + 1, bounds[:-1])]
    return steady


def find_passes(series: Index, step: Index, wall_time: NDArray[Any], session: NDArray[Any], facts: Any) -> Passes:
    """There must be at least one point. `facts` are those of `Sessions`."""
    order, sizes = group_rows(series)
    steps, sessions = step.take(order), session.take(order)
    # Marks where a series has its first point in a session, with a mark at the end as well.
    opens = np.ones(len(order) + 1, bool)
    opens[1:-1] = sessions[1:] != sessions[:-1]
    opens[sizes.cumsum()] = True
    begins = opens.copy()
    begins[1:-1] |= steps[1:] < steps[:-1]
    bounds = np.flatnonzero(begins)
    first, last, own = order[bounds[:-1]], order[bounds[1:] - 1], facts[sessions[bounds[:-1]]]
    opening, closing = opens[bounds[:-1]], opens[bounds[1:]]
    start, end = np.fmin(wall_time[first], wall_time[last]), np.fmax(wall_time[first], wall_time[last])
    return Passes(
        order,
        np.diff(bounds),
        series[first],
        session[first].astype(np.int64),
        step[first],
        _steady_steps(steps, bounds),
        step[last],
        np.where(opening, np.fmin(start, own["start"]), start),
        np.where(closing, np.fmax(end, own["end"]), end),
        (step[last] > step[first]) | opening & (own["rises"] >= _TRAINING_RISES),
    )


def _lowest_later(group: Index, start: NDArray[Any], end: NDArray[Any], steps: Index) -> Index:
    """For each row, the lowest of the `steps` of the rows in its group that start after it ends, or NO_PURGE.

    Where the times are equal, the order of the rows decides.
    """
    count, (distinct, ranks), (_, group) = len(group), compact(np.append(steps, NO_PURGE)), compact(group)
    # Each row appears twice on one timeline: its start carries its step, and its end asks for the lowest one after it.
    times = np.nan_to_num(np.stack([np.fmin(start, end), np.fmax(start, end)], axis=1)).reshape(-1)
    carried = np.stack([ranks[:-1], np.full(count, ranks[-1])], axis=1).reshape(-1)
    timeline = np.lexsort((times, group.repeat(2)))[::-1]
    # Lifting each group above the one before it lets one running minimum serve them all.
    lift = group.take(timeline // 2) * len(distinct)
    lowest = np.empty(2 * count, np.int64)
    lowest[timeline] = np.minimum.accumulate(carried.take(timeline) + lift) - lift
    return distinct.take(lowest[1::2])


def _unpurged(step: Index, session: NDArray[Any], facts: Any) -> Flags:
    """Which points no later session purged."""
    if (facts["purge"] == NO_PURGE).all():
        return np.ones(len(step), bool)
    written, limits = np.argsort(facts["first"], kind="stable"), np.empty(len(facts), np.int64)
    limits[written] = _lowest_later(*(facts[name][written] for name in ("run", "start", "end", "purge")))
    return _below(step, limits.take(session))


def _below(step: Index, limits: Index) -> Flags:
    below: Flags = (step < limits) | (limits == NO_PURGE)
    return below


def _unsettled(series: Index, step: Index) -> Index:
    """The rows of the series whose steps do not simply rise, series by series. Most logs have few or none."""
    order, sizes = group_rows(series)
    steps, ends = step.take(order), sizes.cumsum()
    stalls = steps[1:] <= steps[:-1]
    stalls[ends[:-1] - 1] = False
    chosen = np.zeros(len(sizes), bool)
    chosen[np.searchsorted(ends, np.flatnonzero(stalls), side="right")] = True
    return order[chosen.repeat(sizes)]


def _replaced_from(passes: Passes, steps: Index) -> Index:
    """For each pass, the step from which later ones replace it. `steps` are those of the points, pass after pass."""

    def lowest_later(own: Index) -> Index:
        return _lowest_later(passes.series, passes.start, passes.end, np.where(passes.training, own, NO_PURGE))

    first = lowest_later(passes.first_step)
    if np.array_equal(passes.steady_step, passes.first_step):
        return first
    steady = lowest_later(passes.steady_step)
    between = (steps > first.repeat(passes.sizes)) & (steps < steady.repeat(passes.sizes))
    return np.where(np.logical_or.reduceat(between, passes.sizes.cumsum() - passes.sizes), steady, first)


def _survivors(
    rows: Index, series: Index, step: Index, wall_time: NDArray[Any], session: NDArray[Any], facts: Any
) -> Flags:
    """`rows` are the unsettled ones."""
    keep = _unpurged(step, session, facts)
    if len(rows):
        passes = find_passes(series[rows], step[rows], wall_time[rows], session[rows], facts)
        rows = rows[passes.order]
        steps = step[rows]
        keep[rows] &= _below(steps, _replaced_from(passes, steps).repeat(passes.sizes))
    return keep


def survivors(series: Index, step: Index, wall_time: NDArray[Any], session: NDArray[Any], sessions: Sessions) -> Flags:
    """Which points no restart replaced. The points of each series must be in the order read."""
    return _survivors(_unsettled(series, step), series, step, wall_time, session, sessions.facts)


def identical_repeats(series: Index, step: Index, value: NDArray[np.float64]) -> Flags:
    """Where all points of a series at one step have the same value, this marks all of them but the last.

    Where the values differ it marks none, since leaving out some of them would change their mean.
    """
    repeats, rows = np.zeros(len(step), bool), _unsettled(series, step)
    rows = rows[np.lexsort((step[rows], series[rows]))]
    again, values = ~changes(series[rows], step[rows])[1:], value[rows]
    same = (values[1:] == values[:-1]) | np.isnan(values[1:]) & np.isnan(values[:-1])
    cell = np.cumsum(~again)
    repeats[rows[:-1]] = again & ~np.isin(cell, cell[again & ~same])
    return repeats


def latest_points(points: Points, sessions: Sessions) -> tuple[Flags, int]:
    """What `latest=True` keeps of whole series, and how many points were replaced rather than merely repeated."""
    series = points.series_by_kind
    rows = _unsettled(series, points.step)
    keep = _survivors(rows, series, points.step, points.wall_time, points.session, sessions.facts)
    # Every set of hyperparameters is logged at step 0 under one tag, and none replaces another.
    keep |= points.kind == Kind.HPARAMS
    replaced, rows = len(keep) - int(np.count_nonzero(keep)), rows[keep[rows] & (points.kind[rows] == Kind.SCALARS)]
    keep[rows] = ~identical_repeats(series[rows], points.step[rows], points.scalar[rows])
    return keep, replaced


def surviving_rows(
    run: NDArray[Any], tag: NDArray[Any], step: Index, wall_time: NDArray[Any], file: NDArray[Any] | None = None
) -> Flags:
    """As `survivors`, from the columns of a table. It holds no purges, and tells writers apart only by `file`."""
    file = np.zeros(len(run), np.int64) if file is None else file
    order, _ = group_rows(pair(run, file))
    session = np.empty(len(run), np.int64)
    sessions, session[order] = Sessions.of_rows(run[order], file[order], step[order], wall_time[order])
    return survivors(pair(run, tag), step, wall_time, session, sessions)
