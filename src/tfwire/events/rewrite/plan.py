"""The decisions of a rewrite that depend on whole series, which take a scan of their own."""

import warnings
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index
from tfwire.arrays.grouping import changes, group_rows, places_within
from tfwire.errors import TfwireError, TfwireWarning
from tfwire.events.kinds import Kind
from tfwire.events.points import Points, Verdicts, whole_runs
from tfwire.events.restarts import find_passes, latest_points
from tfwire.events.rewrite.choices import Choices
from tfwire.events.runs import EventFile
from tfwire.events.selection import Selection
from tfwire.events.sessions import NO_PURGE, Sessions
from tfwire.events.steps import StepRange
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog

type Offset = int | Literal["auto"]


class Timing(NamedTuple):
    """The options that choose or move points by their step."""

    steps: StepRange
    every: int
    latest: bool
    merge: bool
    offset: Offset


class Plan(NamedTuple):
    # For each point: whether its step stays.
    stays: Verdicts
    # For each file: what is added to its steps.
    offsets: Index


def _counting_again(points: Points, sessions: Sessions) -> set[int]:
    """The files that go back to where a curve began, after its writer had ended."""
    passes = find_passes(points.series, points.step, points.wall_time, points.session, sessions.facts)
    file = points.file[passes.order[passes.sizes.cumsum() - 1]]
    # For each series so far: its last file, its lowest first step, and when its last writer ended.
    earlier: dict[int, tuple[int, int, float]] = {}
    found = set()
    for row in np.flatnonzero(passes.last_step > passes.first_step).tolist():
        step, series = passes.steady_step[row], passes.series[row]
        before, lowest, ended = earlier.get(series, (file[row], step, passes.end[row]))
        if before != file[row] and step <= lowest and passes.start[row] >= ended:
            found.add(int(file[row]))
            lowest = step
        earlier[series] = file[row], min(lowest, step), max(ended, passes.end[row])
    return found


def _parts(files: list[EventFile], named: Collection[int], points: Points, sessions: Sessions) -> NDArray[np.int32]:
    """The part of each file. One begins with each run, each path of the caller's, and each file that starts over."""
    begins = changes(np.array([file.run for file in files], object))
    begins[list(named)] = True
    if len(points.run) and not begins.all():
        begins[list(_counting_again(points, sessions))] = True
    return np.asarray(begins.cumsum() - 1, np.int32)


def _regrouped(points: Points, sessions: Sessions, runs: NDArray[np.int32]) -> Points:
    """The points and their sessions, as if each file belonged to this run."""
    # A scan opens one session for each file, in order, before any other.
    sessions.facts["run"] = runs.take(sessions.facts["first"])
    return points._replace(run=runs.take(points.file))


def _offsets(files: list[EventFile], parts: NDArray[np.int32], points: Points, counted: Flags, offset: Offset) -> Index:
    """What to add to the steps of each file. "auto" goes by the `counted` points of the parts before it."""
    bounds = np.searchsorted(points.file, np.arange(len(files) + 1)).tolist()
    offsets, added, highest = [], 0, -1
    for number, file in enumerate(files):
        if number and parts[number] != parts[number - 1]:
            added = highest + 1 if offset == "auto" else added + offset
        own = slice(*bounds[number : number + 2])
        steps = points.step[own]
        if not -(2**63) <= int(steps.min(initial=0)) + added <= int(steps.max(initial=0)) + added < 2**63:
            raise TfwireError(f"{file.location}: with an offset of {added}, its steps do not fit in 64 bits")
        if counted[own].any():
            highest = max(highest, int(steps[counted[own]].max()) + added)
        offsets.append(added)
    if not parts.any():
        message = "the offset moved nothing: this is one run, and no file counts from the start again"
        warnings.warn(f"{message}; name the files one by one to move each", TfwireWarning, stacklevel=4)
    return np.array(offsets, np.int64)


def _every_nth(series: Index, every: int) -> Flags:
    """The first point of each series, every nth after it, and the last."""
    order, sizes = group_rows(series)
    places, chosen = places_within(sizes), np.empty(len(series), bool)
    chosen[order] = (places % every == 0) | (places == (sizes - 1).repeat(sizes))
    return chosen


def _thinned(points: Points, keep: Flags, sessions: Sessions, timing: Timing) -> Flags:
    if timing.latest:
        keep &= latest_points(points, sessions)[0]
    if timing.every > 1:
        keep[keep] = _every_nth(points.series_by_kind[keep], timing.every)
    return keep


def make_plan(files: list[EventFile], named: Collection[int], choices: Choices, timing: Timing, strict: bool) -> Plan:
    """`named` has the numbers of the files at which one of the caller's paths begins."""
    selection, offsets = Selection(list(Kind)), np.zeros(len(files), np.int64)
    scanned, sessions = selection.scan_points(ChunkReader(files, DamageLog(strict))), selection.sessions
    if not timing.merge:
        runs = map(Points.join, whole_runs(scanned))
        decided = ((run, _thinned(run, timing.steps(run.step), sessions, timing)) for run in runs)
        return Plan(Verdicts(files, decided), offsets)

    points = Points.join(list(scanned))
    in_steps = timing.steps(points.step)
    if timing.offset:
        parts = _parts(files, named, points, sessions)
        counted = in_steps & choices.allowed(selection.tags.names)[points.tag, points.kind]
        if timing.latest:
            counted &= latest_points(_regrouped(points, sessions, parts), sessions)[0]
        offsets = _offsets(files, parts, points, counted, timing.offset)
        purging = sessions.facts["purge"] != NO_PURGE
        sessions.facts["purge"][purging] += offsets.take(sessions.facts["first"][purging])
        points = points._replace(step=points.step + offsets.take(points.file))
    points = _regrouped(points, sessions, np.zeros(len(files), np.int32))
    return Plan(Verdicts(files, [(points, _thinned(points, in_steps, sessions, timing))]), offsets)
