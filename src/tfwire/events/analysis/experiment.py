"""Logs as an experiment: runs with their parts joined, their hyperparameters, and their groups of seeds.

`compare`, `diff`, `plot`, `export` and `show --best` all start here. What was joined or chosen is said in warnings.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from posixpath import basename, dirname
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.arrays.grouping import compact, group_rows, name_codes
from tfwire.errors import TfwireWarning, UsageError, unknown_name
from tfwire.events.analysis.columns import ScalarColumns, with_column
from tfwire.events.analysis.groups import Groups, find_groups
from tfwire.events.analysis.hparam_sources import Hparams
from tfwire.events.analysis.hparams import HPARAM_KINDS, HparamCollector, folders_of, sets_of_table
from tfwire.events.analysis.parts import Run, Runs, Timeline, could_be_part, find_runs
from tfwire.events.kinds import Kind
from tfwire.events.points import Points, whole_runs
from tfwire.events.reader import LogReader
from tfwire.events.restarts import latest_points
from tfwire.events.runs import Listing, list_logs
from tfwire.events.scalars import scalar_table
from tfwire.events.steps import StepRange
from tfwire.names import NameFilter, Names
from tfwire.units import plural

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.runs import Logs
    from tfwire.events.steps import Steps
    from tfwire.files import StorageOptions


def say(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, TfwireWarning, stacklevel=4)


def _say_runs(runs: Runs) -> None:
    say([f"{runs.joined}; --apart (apart=True) keeps them apart"] * bool(runs.joined) + runs.notes)


def _say_superseded(count: int) -> None:
    say([f"left out {plural(count, 'point')} that a restart superseded"] * bool(count))


def without_superseded(table: pa.Table) -> pa.Table:
    kept = np.flatnonzero(ScalarColumns(table).survivors())
    _say_superseded(len(table) - len(kept))
    return table if len(kept) == len(table) else arrow.take(table, kept)


def matching_tags(pattern: str, tags: Collection[str]) -> list[str]:
    """The tags for a name or glob. Failing that, "epoch_loss" also finds "train/epoch_loss" of a joined part."""
    if pattern in tags:
        return [pattern]
    wanted = NameFilter(pattern)
    return [tag for tag in tags if wanted(tag)] or [tag for tag in tags if wanted(tag.partition("/")[2] or tag)]


@dataclass(frozen=True)
class Experiment:
    # What to call the logs in a message.
    where: str
    # As from `read_scalars`, with the names of `runs`, and with each part's prefix on its tags.
    scalars: pa.Table
    runs: dict[str, Run]

    @cached_property
    def tags(self) -> list[str]:
        columns = ScalarColumns(self.scalars)
        return list(arrow.take(columns.tags, compact(columns.tag.astype(np.int64))[0]).to_pylist())

    def tags_matching(self, pattern: str) -> list[str]:
        if tags := matching_tags(pattern, self.tags):
            return tags
        raise unknown_name("tag among the scalars", pattern, self.tags, self.where)

    def groups(self, by: Names = None, pattern: str | None = None) -> Groups:
        groups = find_groups({name: run.hparams for name, run in self.runs.items()}, by, pattern)
        say(groups.notes)
        return groups


def _timelines(load: Callable[[], pa.Table]) -> Callable[[str], Timeline]:
    """Most experiments never ask for a timeline, so the table is not touched until one does."""

    @cache
    def lines() -> Mapping[str, Timeline]:
        columns = ScalarColumns(load())
        return columns.lines(columns.wall_time)

    return lambda folder: lines().get(folder, {})


def _joined(table: pa.Table, runs: Mapping[str, Run], keeps: Callable[[str, str], bool] | None = None) -> pa.Table:
    """The table with its runs' names and tags, and without what a resume superseded. `keeps` takes folder and tag."""
    part_of = {part.folder: (name, part) for name, run in runs.items() for part in run.parts}
    if not keeps and all(name == part.folder and not part.resumed_at for name, part in part_of.values()):
        return table
    columns = ScalarColumns(table)
    distinct, series = compact(columns.series)
    folders, tags = columns.owners.to_pylist(), columns.tags.to_pylist()
    pairs = [(*part_of[folders[key // len(tags)]], tags[key % len(tags)]) for key in distinct.tolist()]
    keep = np.array([not keeps or keeps(part.folder, tag) for _, part, tag in pairs], bool).take(series)
    if any(part.resumed_at for _, part, _ in pairs):
        order, sizes = group_rows(series)
        for (_, part, tag), rows in zip(pairs, np.split(order, sizes.cumsum()), strict=False):
            if part.resumed_at:
                keep[rows] &= part.keeps(tag, columns.step[rows], columns.wall_time[rows])
    rows = np.flatnonzero(keep)
    # A resume must follow what it continues, even where its folder's name sorts first.
    rank = {folder: index for index, folder in enumerate(part_of)}
    if (np.diff(ranks := np.array([rank[part.folder] for _, part, _ in pairs], np.int64)) < 0).any():
        rows = rows[group_rows(ranks.take(series[rows]))[0]]
    table, (used, place) = arrow.take(table, rows), compact(series[rows])
    kept = [pairs[index] for index in used.tolist()]
    for column, texts in (
        ("run", [name for name, _, _ in kept]),
        ("tag", [part.prefix + tag for _, part, tag in kept]),
    ):
        names, codes = name_codes(pa.chunked_array([arrow.strings(texts)]))
        table = with_column(table, column, arrow.dictionary(codes.take(place), names))
    return table


def experiment_of(table: pa.Table, sets: Mapping[str, Sequence[Hparams]], apart: bool = False) -> Experiment:
    """From a table of scalars that has been read already."""
    columns = ScalarColumns(table)
    folders = arrow.take(columns.owners, compact(columns.owner.astype(np.int64))[0]).to_pylist()
    runs = find_runs(folders, sets, _timelines(lambda: table), apart)
    _say_runs(runs)
    return Experiment("the table", _joined(table, runs.by_name), runs.by_name)


def grouped_table(table: pa.Table, pattern: str | None, by: Names, hparams: Any) -> tuple[pa.Table, Groups]:
    """For the functions that take tables. Parts are joined only with `hparams`, which is what tells a resume."""
    if hparams is None and not pattern:
        raise UsageError("groups need a pattern, or hparams=read_hparams(path) to group by hyperparameters")
    experiment = experiment_of(table, {} if hparams is None else sets_of_table(hparams), apart=hparams is None)
    return experiment.scalars, experiment.groups(by, pattern)


def _ancestors(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = dirname(folder)


def with_their_parts(listing: Listing, wanted: NameFilter) -> Listing:
    """The files that the chosen runs could have a part or their hyperparameters in."""
    folders = dict.fromkeys(file.run for file in listing.files)
    chosen = {folder for folder in folders if any(map(wanted, _ancestors(folder)))}
    parents = {dirname(folder) or "." for folder in chosen}
    nearby = {own for own in folders if own in parents or (could_be_part(own) and (dirname(own) or ".") in parents)}
    return replace(listing, files=[file for file in listing.files if file.run in chosen or file.run in nearby])


def _read(reader: LogReader, tags: NameFilter, latest: bool) -> tuple[pa.Table, dict[str, list[Hparams]]]:
    """One scan for the scalars of each folder and for its hyperparameters."""
    collector, folders = HparamCollector(reader), {file.run for file in reader.event_files}
    # The filter may name a tag as it will be called once its folder is joined to a run.
    prefixes = {"", *(f"{basename(own)}/" for own in folders if could_be_part(own) or (dirname(own) or ".") in folders)}
    wanted = np.zeros(0, bool)

    def scalars() -> Iterator[Points]:
        nonlocal wanted
        for batch in reader.batches():
            collector.add_batch(batch)
            new = [any(tags(prefix + tag) for prefix in prefixes) for tag in batch.tags[len(wanted) :]]
            wanted = np.append(wanted, np.array(new, bool))
            yield batch.points.select((batch.points.kind == Kind.SCALARS) & wanted.take(batch.points.tag))

    parts, superseded = [], 0
    for points in map(Points.join, whole_runs(scalars())):
        keep, replaced = latest_points(points, reader.sessions) if latest else (slice(None), 0)
        parts.append(points.select(keep))
        superseded += replaced
    reader.finish()
    _say_superseded(superseded)
    return scalar_table(reader, parts, reader.event_files).combine_chunks(), collector.by_folder()


def read_experiment(
    path: Logs,
    *,
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    latest: bool = True,
    apart: bool = False,
    strict: bool = False,
    executor: Executor | None = None,
    storage_options: StorageOptions = None,
) -> Experiment:
    """The options are those of `read_scalars`, and its filters take the names of folders and of joined runs alike."""
    everything, run_filter, tag_filter = list_logs(path, None, storage_options), NameFilter(runs), NameFilter(tags)
    listing, in_steps = everything if runs is None else with_their_parts(everything, run_filter), StepRange(steps)
    reader = LogReader(listing, [Kind.SCALARS, *HPARAM_KINDS], strict=strict, executor=executor)
    table, sets = _read(reader, tag_filter, latest)

    def all_tags() -> pa.Table:
        """What counts as one run must not depend on the tags that were asked for."""
        if tags is None:
            return table
        again = LogReader(listing, [Kind.SCALARS], latest=latest, executor=executor)
        return scalar_table(again, list(again.points()))

    found = find_runs(folders_of(listing.files), sets, _timelines(all_tags), apart)
    run_filter.require_matches("run", [*found.by_name, *(file.run for file in everything.files)], listing.where)
    prefix_of = {
        part.folder: part.prefix
        for name, run in found.by_name.items()
        for part in run.parts
        if run_filter(name) or run_filter(part.folder)
    }
    seen = dict.fromkeys(reader.tags.names)

    def keeps(folder: str, tag: str) -> bool:
        if folder not in prefix_of:
            return False
        seen[prefix_of[folder] + tag] = None
        return tag_filter(tag) or tag_filter(prefix_of[folder] + tag)

    table = _joined(table, found.by_name, None if runs is None and tags is None else keeps)
    tag_filter.require_matches("tag among the scalars", seen, listing.where)
    if not in_steps.everything:
        table = arrow.take(table, np.flatnonzero(in_steps(arrow.to_numpy(table["step"]))))
    _say_runs(found)
    chosen = {name: run for name, run in found.by_name.items() if any(part.folder in prefix_of for part in run.parts)}
    return Experiment(listing.where, table, chosen)
