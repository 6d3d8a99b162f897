"""From a table of scalars to the tables that people plot from. Each function also takes a pandas or Polars frame."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.arrays.grouping import compact, group_rows, name_codes
from tfwire.errors import TfwireWarning
from tfwire.events.analysis.columns import ScalarColumns, as_table, with_column
from tfwire.events.analysis.experiment import grouped_table, read_experiment
from tfwire.events.analysis.groups import Groups
from tfwire.events.analysis.repeats import Repeats, check_repeats
from tfwire.events.analysis.statistics import Align, combine_seeds, refuse_too_many, smoothed
from tfwire.events.restarts import identical_repeats
from tfwire.events.scalars import read_scalars
from tfwire.names import Names, unused_name

if TYPE_CHECKING:
    from tfwire.events.runs import Logs

STATISTICS = ("mean", "std", "min", "max", "count")


def keep_latest(table: Any) -> pa.Table:
    """Leave out the points that a restart superseded, and identical repeats, as `latest=True` does while reading."""
    columns = ScalarColumns(table := as_table(table, "keep_latest"))
    keep = columns.survivors()
    if "value" in table.column_names:
        keep[keep] = ~identical_repeats(columns.series[keep], columns.step[keep], columns.value[keep])
    return arrow.take(table, np.flatnonzero(keep))


def _single_valued(columns: ScalarColumns, repeats: Repeats | None) -> ScalarColumns:
    """With one row for each run, tag and step, in the table's order."""
    check_repeats(repeats)
    if not columns.has_repeats():
        return columns
    rows, values = columns.one_per_step(repeats)
    order = np.argsort(rows)
    return ScalarColumns(with_column(arrow.take(columns.table, rows[order]), "value", arrow.from_numpy(values[order])))


def to_wide(table: Any, *, repeats: Repeats | None = None) -> pa.Table:
    """A row for each run and step, and a column for each tag, which is null where the tag was not logged.

    A table from `group_runs` gives a column for each tag and statistic, such as "loss/mean". Equal values at one step
    count once. Different ones are refused, unless `repeats` chooses their "mean", the "first" or the "last".
    """
    check_repeats(repeats)
    given = ScalarColumns(as_table(table, "to_wide"))
    steps, step = compact(given.step)
    keys, row = compact(given.owner.astype(np.int64) * len(steps) + step)
    tags, tag = compact(given.tag.astype(np.int64))
    refuse_too_many(len(keys) * len(tags), "the wide table")
    cells, grids = tag * len(keys) + row, {}
    filled = np.zeros((len(tags), len(keys)), bool)
    filled.reshape(-1)[cells] = True
    if np.count_nonzero(filled) < len(cells):
        return to_wide(_single_valued(given, repeats).table)
    for name in STATISTICS if given.is_grouped else ("value",):
        column = given.column(name)
        values = arrow.to_numpy(column)
        grid, valid = np.zeros(filled.shape, values.dtype), filled.copy()
        grid.reshape(-1)[cells] = values
        if column.null_count:
            valid.reshape(-1)[cells] = arrow.is_valid(column)
        grids[f"/{name}" * given.is_grouped] = grid, valid
    owner, step = np.divmod(keys, max(len(steps), 1))
    columns = {given.owner_column: arrow.dictionary(owner, given.owners), "step": arrow.from_numpy(steps[step])}
    for index, name in enumerate(arrow.take(given.tags, tags).to_pylist()):
        for suffix, (grid, valid) in grids.items():
            columns[unused_name(name + suffix, "tag/", columns)] = arrow.from_numpy(grid[index], valid[index])
    return pa.table(columns)


def _group_table(given: ScalarColumns, groups: Groups, align: Align | None) -> pa.Table:
    name_of, tag_count = groups.name_of_run(), max(len(given.tags), 1)
    distinct, series = compact(given.series)
    runs = arrow.take(given.owners, distinct // tag_count).to_pylist()
    names, group_of = name_codes(pa.chunked_array([arrow.strings([name_of[run] for run in runs])]))
    families, family_of = compact(group_of.astype(np.int64) * tag_count + distinct % tag_count)
    family, step, statistics, complete = combine_seeds(series, given.step, given.value, family_of, align or "union")
    group, tag = (numbers.take(family) for numbers in np.divmod(families, tag_count))
    columns = {"group": arrow.dictionary(group, names), "tag": arrow.dictionary(tag, given.tags)}
    columns |= zip(("step", *STATISTICS), map(arrow.from_numpy, (step, *statistics)), strict=True)
    result = pa.table(columns | {"std": arrow.from_numpy(statistics.std, statistics.n > 1)})
    if align is None and not complete.all():
        first = result.slice(int(np.argmin(complete)), 1).to_pylist()[0]
        warnings.warn(
            f"the runs of {first['group']!r} logged {first['tag']!r} at different steps, so each step is over the runs "
            "that have it (see count); choose with --align (align=) union, shared or interpolate",
            TfwireWarning,
            stacklevel=3,
        )
    return result


def group_runs(
    table: Any,
    pattern: str | None = None,
    *,
    by: Names = None,
    hparams: Any = None,
    align: Align | None = None,
    repeats: Repeats | None = None,
) -> pa.Table:
    """Statistics over seeds: group, tag, step, mean, std (of the sample; null for one run), min, max and count.

    Args:
        pattern: A regular expression. Runs whose names are the same apart from its match form a group, named with
            a * in that place. If it has capture groups, what they capture names the group instead.
        by: Group by these hyperparameters instead. With neither, group by all that differ except seeds and paths.
        hparams: The table from `read_hparams`, which both of those need. With it, the parts of a run count once.
        align: What to do where the runs of a group logged a tag at different steps. "union" keeps every step, over
            the runs that have it; "shared" keeps the steps that all have; "interpolate" keeps every step, and fills
            in each run linearly between its first and last. None is "union", with a warning if it made a difference.
        repeats: As in `to_wide`.
    """
    table, groups = grouped_table(as_table(table, "group_runs"), pattern, by, hparams)
    return _group_table(_single_valued(ScalarColumns(table), repeats), groups, align)


def smooth(table: Any, weight: float) -> pa.Table:
    """Replace each series' values with TensorBoard's debiased moving average. NaN and the infinities stay."""
    columns = ScalarColumns(as_table(table, "smooth"))
    (order, sizes), values = group_rows(columns.series), np.empty(len(columns.step))
    values[order] = smoothed(columns.value.take(order), weight, sizes)
    return with_column(columns.table, "value", arrow.from_numpy(values))


def read_reshaped(
    path: Logs,
    *,
    wide: bool = False,
    weight: float | None = None,
    seeds: bool = False,
    by: Names = None,
    group: str | None = None,
    apart: bool = False,
    align: Align | None = None,
    repeats: Repeats | None = None,
    latest: bool = False,
    with_file: bool = False,
    **options: Any,
) -> pa.Table:
    """Scalars as `export` writes them: one value for each step, then smoothed by `weight`, grouped and made wide."""
    if seeds or by or group:
        experiment = read_experiment(path, latest=latest, apart=apart, **options)
        table, groups = experiment.scalars, experiment.groups(by, group)
    else:
        # The files tell a restart from several ranks, should there be repeats to explain.
        table, groups = read_scalars(path, latest=latest, with_file=with_file or wide, **options), None
    if wide or groups or repeats:
        table = _single_valued(ScalarColumns(table), repeats).table
    table = smooth(table, weight) if weight else table
    table = _group_table(ScalarColumns(table), groups, align) if groups else table
    return to_wide(table) if wide else table
