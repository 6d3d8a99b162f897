"""From a table of scalars to the tables that people plot from."""

from __future__ import annotations

import re
import warnings
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import compact, group_rows, name_codes, places_within
from tfwire.errors import LimitError, TfwireError, TfwireWarning, UsageError, unknown_name
from tfwire.events.analysis.hparams import join_hparams
from tfwire.events.restarts import identical_repeats, surviving_rows
from tfwire.names import unused_name

Align = Literal["union", "shared", "interpolate"]
STATISTICS = ("mean", "std", "min", "max", "count")
# 8 GiB of doubles.
MAX_CELLS = 2**30


class _Points:
    """The key columns of a table of scalars, or of groups, as numbers."""

    def __init__(self, table: pa.Table) -> None:
        self.owner = "group" if "group" in table.column_names and "run" not in table.column_names else "run"
        self.runs, self.run = name_codes(table[self.owner])
        self.tags, self.tag = name_codes(table["tag"])
        self.step: Index = arrow.to_numpy(table["step"])

    @property
    def series(self) -> Index:
        series: Index = self.run.astype(np.int64) * len(self.tags) + self.tag
        return series

    def refuse_repeats(self, keys: Index) -> None:
        """`keys` differ unless run, tag and step are all the same."""
        distinct, places = compact(keys)
        if len(distinct) < len(keys):
            row = int(np.argmax(np.bincount(places).take(places) > 1))
            raise TfwireError(
                f"run {self.runs[self.run[row]].as_py()!r} has several values of {self.tags[self.tag[row]].as_py()!r} "
                f"at step {self.step[row]}, as after a restart; --latest (latest=True) keeps the last"
            )


def _refuse_too_many(cells: int, what: str) -> None:
    if cells > MAX_CELLS:
        raise LimitError(f"{what} would have {cells:,} cells, past the limit of {MAX_CELLS:,}; choose fewer tags")


def keep_latest(table: pa.Table) -> pa.Table:
    """Leave out the points that a restart superseded, as `latest=True` does while reading."""
    points = _Points(table)
    file = name_codes(table["file"])[1] if "file" in table.column_names else None
    times = arrow.to_numpy(table["wall_time"]) if "wall_time" in table.column_names else np.zeros(len(table))
    keep = surviving_rows(points.run, points.tag, points.step, times, file)
    if "value" in table.column_names:
        keep[keep] = ~identical_repeats(points.series[keep], points.step[keep], arrow.to_numpy(table["value"])[keep])
    return arrow.call("filter", table, arrow.from_numpy(keep))


def to_wide(table: pa.Table) -> pa.Table:
    """A row for each run and step, and a column for each tag, which is null where the tag was not logged.

    A table from `group_runs` gives a column for each tag and statistic, such as "loss/mean".
    """
    points = _Points(table)
    steps, step = compact(points.step)
    keys, row = compact(points.run.astype(np.int64) * len(steps) + step)
    tags, tag = compact(points.tag.astype(np.int64))
    _refuse_too_many(len(keys) * len(tags), "the wide table")
    cells = tag * len(keys) + row
    filled = np.zeros((len(tags), len(keys)), bool)
    filled.reshape(-1)[cells] = True
    if np.count_nonzero(filled) < len(cells):
        points.refuse_repeats(cells)

    grids = {}
    for name in ("value",) if points.owner == "run" else STATISTICS:
        values, valid = arrow.to_numpy(table[name]), filled
        if table[name].null_count:
            valid = np.zeros_like(filled)
            valid.reshape(-1)[cells] = arrow.is_valid(table[name])
        grid = np.zeros(filled.shape, values.dtype)
        grid.reshape(-1)[cells] = values
        grids["" if name == "value" else f"/{name}"] = grid, valid
    run, step = np.divmod(keys, max(len(steps), 1))
    columns = {points.owner: arrow.dictionary(run, points.runs), "step": arrow.from_numpy(steps[step])}
    for index, name in enumerate(arrow.take(points.tags, tags).to_pylist()):
        for suffix, (grid, valid) in grids.items():
            columns[unused_name(name + suffix, "tag/", columns)] = arrow.from_numpy(grid[index], valid[index])
    return pa.table(columns)


def group_names(runs: list[str], pattern: str) -> list[str]:
    """The group of each run; see `group_runs`."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"the group pattern {pattern!r} is not a regular expression: {error}") from None
    matches = [compiled.search(run) for run in runs]
    hint = r"it is a regular expression for the part of the name that differs, such as 'seed_?\d+'"
    if runs and not any(matches):
        raise TfwireError(f"the group pattern {pattern!r} matches no run, such as {runs[0]!r}; {hint}")
    names = [
        run if not match else "/".join(filter(None, match.groups())) if compiled.groups else compiled.sub("*", run, 1)
        for run, match in zip(runs, matches, strict=True)
    ]
    if len(set(names)) == len(runs) > 1:
        warnings.warn(f"the group pattern {pattern!r} puts no two runs together; {hint}", TfwireWarning, stacklevel=3)
    return names


def _interpolated(
    series: Index, curve: Index, step: Index, values: NDArray[Any], cells: Index, steps: Index
) -> tuple[Index, NDArray[Any]]:
    """Each series' value at every cell of its curve from its first step to its last, and those cells."""
    order = np.lexsort((step, series))
    cell = np.searchsorted(cells, curve[order] * len(steps) + step[order])
    values, continues = values[order], np.append(series[order][1:] == series[order][:-1], False)
    spans = np.where(continues, np.roll(cell, -1) - cell, 1)
    _refuse_too_many(int(spans.sum()), "the interpolated table")
    left, offset = np.repeat(np.arange(len(cell)), spans), places_within(spans)
    filled, result, between = cell[left] + offset, values[left], offset > 0
    left, at = left[between], steps[cells % len(steps)].astype(np.float64)
    share = (at[filled[between]] - at[cell[left]]) / (at[cell[left + 1]] - at[cell[left]])
    result[between] = values[left] * (1 - share) + values[left + 1] * share
    return filled, result


def _statistics(cell: Index, values: NDArray[Any], size: int) -> dict[str, pa.Array]:
    count = np.bincount(cell, minlength=size)
    lowest, highest = np.full(size, np.inf), np.full(size, -np.inf)
    mean = np.bincount(cell, values, size) / count
    deviations = mean.take(cell)
    deviations -= values
    deviations *= deviations
    std = np.sqrt(np.bincount(cell, deviations, size) / (count - 1))
    np.minimum.at(lowest, cell, values)
    np.maximum.at(highest, cell, values)
    columns = dict(zip(STATISTICS, map(arrow.from_numpy, (mean, std, lowest, highest, count)), strict=True))
    return {**columns, "std": arrow.from_numpy(std, count > 1)}


def group_runs(table: pa.Table, pattern: str, *, align: Align | None = None) -> pa.Table:
    """Statistics over seeds: group, tag, step, mean, std (of the sample; null for one run), min, max and count.

    Args:
        pattern: A regular expression. Runs whose names are the same apart from its match form a group, named with
            a * in that place. If it has capture groups, what they capture names the group instead.
        align: What to do where the runs of a group logged a tag at different steps. "union" keeps every step, over
            the runs that have it; "shared" keeps the steps that all have; "interpolate" keeps every step, and fills
            in each run linearly between its first and last. None is "union", with a warning if it made a difference.
    """
    if align not in (None, "union", "shared", "interpolate"):
        raise UsageError(f"align is 'union', 'shared' or 'interpolate', not {align!r}")
    points, values = _Points(table), arrow.to_numpy(table["value"])
    all_series, series = compact(points.series)
    run_of, tag_of = np.divmod(all_series, max(len(points.tags), 1))
    runs, run_of = compact(run_of)
    names = arrow.strings(group_names(arrow.take(points.runs, runs).to_pylist(), pattern))
    groups, group_of = name_codes(pa.chunked_array([names]))
    # A curve is one tag of one group, and a cell is one step of a curve.
    curves, curve_of = compact(group_of[run_of].astype(np.int64) * len(points.tags) + tag_of)
    steps, step = compact(points.step)
    points.refuse_repeats(series * len(steps) + step)
    cells, cell = compact((curve_of * len(steps)).take(series) + step)
    with np.errstate(all="ignore"):
        if align == "interpolate":
            cell, values = _interpolated(series, curve_of[series], step, values, cells, steps)
        statistics = _statistics(cell, values, len(cells))

    curve, step = np.divmod(cells, max(len(steps), 1))
    group, tag = (numbers.take(curve) for numbers in np.divmod(curves, max(len(points.tags), 1)))
    keys = {"group": arrow.dictionary(group, groups), "tag": arrow.dictionary(tag, points.tags)}
    result = pa.table({**keys, "step": arrow.from_numpy(steps.take(step)), **statistics})
    shared = arrow.to_numpy(statistics["count"]) == np.bincount(curve_of).take(curve)
    if align is None and not shared.all():
        first = result.slice(int(np.argmin(shared)), 1).to_pylist()[0]
        warnings.warn(
            f"the runs of {first['group']!r} logged {first['tag']!r} at different steps, so each step is over the runs "
            "that have it (see count); choose with --align (align=) union, shared or interpolate",
            TfwireWarning,
            stacklevel=2,
        )
    return arrow.call("filter", result, arrow.from_numpy(shared)) if align == "shared" else result


def smooth(table: pa.Table, weight: float) -> pa.Table:
    """Replace each series' values with TensorBoard's debiased moving average. NaN and the infinities stay."""
    if not 0 <= weight < 1:
        raise UsageError(f"the smoothing weight must be at least 0 and below 1, not {weight}")
    values = arrow.to_numpy(table["value"]).copy()
    finite = np.flatnonzero(np.isfinite(values))
    order, sizes = group_rows(_Points(table).series[finite])
    rows, before = finite[order], places_within(sizes)
    ordered, starts = values[rows], arrow.offsets_of(sizes)[:-1]
    sums, reach, factor = ordered * (1 - weight), 1, weight
    # Each round doubles how far back the sums reach.
    while reach < sizes.max(initial=0) and factor:
        sums[reach:] += np.where(before[reach:] >= reach, sums[:-reach] * factor, 0)
        reach, factor = reach * 2, factor * factor
    sums /= (1 - weight ** np.arange(1.0, sizes.max(initial=0) + 1)).take(before)
    # Rounding would otherwise make a constant series wobble.
    values[rows] = sums.clip(*(extreme.reduceat(ordered, starts).repeat(sizes) for extreme in (np.minimum, np.maximum)))
    return table.set_column(table.column_names.index("value"), "value", arrow.from_numpy(values))


def _differing(table: pa.Table, start: int) -> pa.Table:
    """Leave out the columns from `start` on that are the same in every row."""
    same = [name for name in table.column_names[start:] if len(set(map(repr, table[name].to_pylist()))) < 2]
    return table.drop_columns(same)


def rank_runs(
    table: pa.Table,
    tag: str,
    *,
    by: Literal["last", "min", "max"] = "last",
    descending: bool | None = None,
    hparams: pa.Table | None = None,
) -> pa.Table:
    """Each run's last, lowest or highest value of a tag, with its step, best first.

    Best means lowest, except by "max" or with `descending`. NaN ranks last.
    With a table from `read_hparams`, the hyperparameters that differ between the runs follow.
    """
    if by not in ("last", "min", "max"):
        raise UsageError(f"by is 'last', 'min' or 'max', not {by!r}")
    points, values = _Points(table), arrow.to_numpy(table["value"])
    if tag not in (tags := points.tags.to_pylist()):
        raise unknown_name("tag", tag, tags, "the table")
    rows = np.flatnonzero(points.tag == tags.index(tag))
    rows = rows[::-1] if by == "last" else rows[np.argsort(values[rows] * (1 if by == "min" else -1), kind="stable")]
    rows = rows[np.unique(points.run[rows], return_index=True)[1]]
    sign = -1 if (by == "max" if descending is None else descending) else 1
    rows = rows[np.argsort(values[rows] * sign, kind="stable")]
    numbers = {"step": arrow.from_numpy(points.step[rows]), "value": arrow.from_numpy(values[rows])}
    ranking = pa.table({"run": arrow.take(points.runs, points.run[rows]), **numbers})
    return ranking if hparams is None else _differing(join_hparams(ranking, hparams), ranking.num_columns)
