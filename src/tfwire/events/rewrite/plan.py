"""The decisions of a rewrite that depend on whole series, which take a scan of their own."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from tfwire.arrays import Flags, Index
from tfwire.arrays.grouping import group_rows, places_within
from tfwire.errors import TfwireError, TfwireWarning
from tfwire.events.kinds import Kind
from tfwire.events.points import Points, whole_runs
from tfwire.events.restarts import find_passes, latest_points
from tfwire.events.runs import EventFile
from tfwire.events.selection import Selection
from tfwire.events.sessions import NO_PURGE, Sessions
from tfwire.events.steps import StepRange
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog

Offset = int | Literal["auto"]


class Timing(NamedTuple):
    """The options that choose or move points by their step."""

    steps: StepRange
    every: int
    latest: bool
    merge: bool
    offset: Offset


class Plan(NamedTuple):
    # For each point, in the order read: whether its step stays.
    stays: Flags
    # For each file: what is added to its steps.
    offsets: Index


def _counting_again(points: Points, sessions: Sessions) -> set[int]:
    """The files that go back to where a curve began, after its writer had ended."""
    passes = find_passes(points.series, points.step, points.wall_time, points.session, sessions.facts)
    file = points.file[passes.order[passes.sizes.cumsum() - 1]]
    # The lowest step so far, and the time by which all had ended, of each series' curves in other files.
    earlier: dict[int, tuple[int, int, float]] = {}
    found = set()
    for row in np.flatnonzero(passes.last_step > passes.first_step).tolist():
        step, series = passes.first_step[row], passes.series[row]
        before, lowest, ended = earlier.get(series, (file[row], step, passes.end[row]))
        if before != file[row] and step <= lowest and passes.start[row] >= ended:
            found.add(int(file[row]))
            lowest = step
        earlier[series] = file[row], min(lowest, step), max(ended, passes.end[row])
    return found


def _offsets(
    files: list[EventFile], named: Collection[int], points: Points, sessions: Sessions, offset: Offset
) -> Index:
    """A part begins with each run, each file that the caller named, and each file that counts from the start again."""
    begins = {*named, *(_counting_again(points, sessions) if len(points.run) else ())}
    bounds = np.searchsorted(points.file, np.arange(len(files) + 1)).tolist()
    offsets, added, highest, parts = [], 0, -1, 1
    for number, file in enumerate(files):
        if number and (number in begins or file.run != files[number - 1].run):
            added, parts = highest + 1 if offset == "auto" else added + offset, parts + 1
        steps = points.step[bounds[number] : bounds[number + 1]]
        if not -(2**63) <= int(steps.min(initial=0)) + added <= int(steps.max(initial=0)) + added < 2**63:
            raise TfwireError(f"{file.location}: with an offset of {added}, its steps do not fit in 64 bits")
        if len(steps):
            highest = max(highest, int(steps.max()) + added)
        offsets.append(added)
    if parts == 1:
        message = "the offset moved nothing: this is one run, and no file counts from the start again"
        warnings.warn(f"{message}; name the files one by one to move each", TfwireWarning, stacklevel=4)
    return np.array(offsets, np.int64)


def _as_one_run(points: Points, sessions: Sessions, offsets: Index) -> Points:
    """The points as the merged log will have them. The sessions are changed to match."""
    facts = sessions.facts
    # A scan opens one session for each file, in order, before any other.
    purged = facts["purge"] != NO_PURGE
    facts["purge"][purged] += offsets.take(facts["first"][purged])
    facts["run"] = 0
    return points._replace(run=np.zeros_like(points.run), step=points.step + offsets.take(points.file))


def _every_nth(series: Index, every: int) -> Flags:
    """The first point of each series, every nth after it, and the last."""
    order, sizes = group_rows(series)
    places, chosen = places_within(sizes), np.empty(len(series), bool)
    chosen[order] = (places % every == 0) | (places == (sizes - 1).repeat(sizes))
    return chosen


def make_plan(files: list[EventFile], named: Collection[int], timing: Timing, strict: bool) -> Plan:
    """`named` has the numbers of the files at which one of the caller's paths begins."""
    selection, offsets, stays = Selection(list(Kind)), np.zeros(len(files), np.int64), [np.ones(0, bool)]
    parts = selection.scan_points(ChunkReader(files, DamageLog(strict)))
    for group in [list(parts)] if timing.merge else whole_runs(parts):
        points = Points.join(group)
        keep = timing.steps(points.step)
        if timing.offset:
            offsets = _offsets(files, named, points, selection.sessions, timing.offset)
        if timing.merge:
            points = _as_one_run(points, selection.sessions, offsets)
        if timing.latest:
            keep &= latest_points(points, selection.sessions)[0]
        if timing.every > 1:
            keep[keep] = _every_nth((points.series * len(Kind) + points.kind)[keep], timing.every)
        stays.append(keep)
    return Plan(np.concatenate(stays), offsets)
