"""The index of live logs: every scalar in 24 bytes, and the place in its file of every other value."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.errors import TfwireError
from tfwire.events.kinds import Kind
from tfwire.events.live.extras import HPARAM_TAGS, ExtrasCollector
from tfwire.events.live.polling import polls
from tfwire.events.live.snapshot import PLACE_COLUMNS, SCALAR_COLUMNS, Roster, Snapshot, place_key
from tfwire.events.live.store import Store, full_block
from tfwire.events.points import Located, Points
from tfwire.events.selection import Selection
from tfwire.names import NameFilter, Names

if TYPE_CHECKING:
    from tfwire.events.decode.batch import Batch
    from tfwire.events.live.changes import Changes, Watcher
    from tfwire.events.runs import EventFile
    from tfwire.events.sessions import Sessions

# A long read publishes what it has after this many seconds. Each snapshot makes the open pages draw, which slows the
# read, so the pauses double up to the longest. In between, it publishes only how far it has got.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0
# After the first read, only one of more than this counts as loading. A slow store would otherwise always seem to be.
_MANY_BYTES = 32 << 20
# Between two polls of a small local folder.
_SECONDS = 0.1


def _under_way(sessions: Sessions) -> int:
    """How many sessions have three steps. Only then can one that began at step 0 turn out to resume another folder."""
    return int(np.count_nonzero(sessions.facts["rises"] >= 2))


class LiveIndex:
    """One thread calls `update` or `watch`. Any thread may take `snapshot`, which is replaced and never changed."""

    def __init__(
        self,
        watcher: Watcher,
        kinds: Collection[Kind] = tuple(Kind),
        tags: Names = None,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._watcher, self._tag_filter, self._on_change = watcher, NameFilter(tags), on_change
        self._extras = ExtrasCollector() if Kind.HPARAMS in kinds else None
        # Hyperparameters are kept whatever the choice of tags.
        self._selection = Selection(kinds, None if tags is None else [*self._tag_filter.patterns, *HPARAM_TAGS])
        self._scalars, self._places = Store(SCALAR_COLUMNS), Store(PLACE_COLUMNS)
        # The rows that are in no store yet, and the tags whose rows changed since the last snapshot.
        self._new_scalars, self._new_places, self._changed_tags = list[Points](), list[Located](), list[NDArray[Any]]()
        self._files: list[EventFile] = []
        # The number of each file that is there, by its name, and each session's file or -1.
        self._numbers: dict[str, int] = {}
        self._file_of = np.empty(0, np.int64)
        self._roster: Roster | None = None
        self._failure: tuple[str, ...] = ()
        self._stop = threading.Event()
        self.snapshot = Snapshot(self._selection, self._scalars, self._places)

    def update(self, sparing: bool = False) -> None:
        """Read what has changed. `sparing` is that of `Watcher.read`."""
        try:
            self._watcher.read(self._take, sparing)
        finally:
            self._publish(None)

    def watch(self, stop: threading.Event, interval: float | None = None) -> None:
        """Update until `stop` is set. A failure goes into the snapshot, and is tried again."""

        def poll() -> None:
            try:
                self.update(sparing=interval is None and not self._failure)
                failure: tuple[str, ...] = ()
            except TfwireError as error:
                failure = (f"{error}; trying again",)
            if failure != self._failure:
                self._failure = failure
                self._publish(None)
            if failure:
                stop.wait(1)

        self._stop = stop
        for _ in polls(poll, self._watcher.interval(interval, _SECONDS), stop=stop):
            pass

    def _take(self, changes: Changes) -> None:
        neighbours = self._drop([*changes.gone, *changes.replaced])
        numbers = np.array([self._number(file) for file in changes.files], np.int64)
        done, total = 0, sum(file.size for file in changes.files) - sum(changes.starts)
        pause, is_loading = _FIRST_PAUSE, self.snapshot.loading or total > _MANY_BYTES
        began = time.monotonic()
        due = progress_due = began + pause
        with closing(self._watcher.scan(self._selection, changes)) as batches:
            for batch in batches:
                self._add(batch, changes.files, numbers)
                done += int(batch.chunk.pieces.size.sum())
                if self._stop.is_set():
                    return
                now = time.monotonic()
                # Drawing a part only delays the whole if the read will end within the next two pauses.
                if now < progress_due or (now - began) * (total - done) <= 2 * _FIRST_PAUSE * done:
                    continue
                progress_due = now + _FIRST_PAUSE
                if now >= due:
                    self._publish((done, total) if is_loading else None)
                    pause = min(2 * pause, _LONGEST_PAUSE)
                    due = time.monotonic() + pause
                elif is_loading:
                    self.snapshot = replace(self.snapshot, loading=(done, total), version=self.snapshot.version + 1)
                    self._on_change()
        if self._extras:
            self._extras.look_beside([*neighbours, *changes.files])

    def _number(self, file: EventFile) -> int:
        if file.name not in self._numbers:
            self._numbers[file.name], self._roster = len(self._files), None
            self._files.append(file)
        return self._numbers[file.name]

    def _drop(self, names: list[str]) -> list[EventFile]:
        """Remove the rows of these files. Returns the other files of their runs."""
        if not (numbers := [self._numbers.pop(name) for name in names if name in self._numbers]):
            return []
        self._fill_stores()
        self._selection.sessions.forget(names)
        sessions = np.flatnonzero(np.isin(self._file_of, numbers))
        self._scalars, self._places = self._scalars.without(sessions), self._places.without(sessions)
        self._file_of[sessions], self._roster = -1, None
        self._changed_tags.append(np.arange(len(self._selection.tags.names)))
        if self._extras:
            self._extras.forget([self._files[number] for number in numbers])
        runs = {self._files[number].run for number in numbers}
        return [file for number in self._numbers.values() if (file := self._files[number]).run in runs]

    def _add(self, batch: Batch, files: list[EventFile], numbers: Index) -> None:
        points = batch.points
        firsts = np.flatnonzero(np.diff(points.session, prepend=-1))
        if (missing := len(self._selection.sessions.facts) - len(self._file_of)) > 0:
            self._file_of = np.append(self._file_of, np.full(missing, -1))
            # A new session may be a resume, which supersedes points of every tag.
            self._changed_tags.append(np.arange(len(self._selection.tags.names)))
        if (self._file_of[points.session[firsts]] < 0).any():
            self._file_of[points.session[firsts]], self._roster = numbers[points.file[firsts]], None
        if self._extras:
            self._extras.add(batch, files)
        if points.kind.any():
            others = batch.select((points.kind != Kind.SCALARS) & (points.kind != Kind.HPARAMS))
            if not self._tag_filter.everything:
                others = others.select(np.array([self._tag_filter(batch.tags[tag]) for tag in others.points.tag], bool))
            self._new_places.append(others.located())
        self._new_scalars.append(points.select(points.kind == Kind.SCALARS))
        rows = sum(len(part.run) for part in self._new_scalars) + sum(len(part.size) for part in self._new_places)
        if rows >= full_block(len(batch.tags)):
            self._fill_stores()

    def _fill_stores(self) -> None:
        if len((points := Points.join(self._new_scalars)).tag):
            columns = {name: getattr(points, name) for name in SCALAR_COLUMNS}
            self._scalars = self._scalars.adding(points.tag, points.session, columns)
            self._changed_tags.append(arrow.distinct(points.tag))
        if self._new_places and len((located := Located.join(self._new_places)).size):
            points, named = located.points, located.points._asdict() | located._asdict()
            columns = {name: named[name].astype(type_, copy=False) for name, type_ in PLACE_COLUMNS.items()}
            self._places = self._places.adding(place_key(points.tag, points.kind), points.session, columns)
            self._changed_tags.append(points.tag)
        self._new_scalars, self._new_places = [], []

    def _make_roster(self) -> Roster:
        files, runs = self._files, self._selection.runs
        in_order = sorted(self._numbers.values(), key=lambda number: (files[number].run, files[number].name))
        # The last entry serves the sessions that have no file.
        run, rank = np.full((2, len(files) + 1), -1)
        run[in_order] = [runs.setdefault(files[number].run, len(runs)) for number in in_order]
        rank[in_order] = np.arange(len(in_order))
        rank, count = rank[self._file_of], len(self._file_of)
        names = {files[number].run: runs[files[number].run] for number in in_order}
        rank = np.where(rank < 0, -1, rank * count + np.arange(count))
        return Roster(tuple(files), self._file_of.copy(), run[self._file_of], rank, names)

    def _publish(self, loading: tuple[int, int] | None) -> None:
        """Make a new snapshot, if anything has changed."""
        old = self.snapshot
        if self._new_scalars:
            self._fill_stores()
        roster = self._roster = self._roster or self._make_roster()
        extras = self._extras.extras(self._watcher.damage(tails=True), self._failure) if self._extras else old.extras
        is_same = roster is old.roster and extras is old.extras
        if is_same and not self._changed_tags and loading == old.loading:
            return
        names, sessions = self._selection.tags.names, copy.copy(self._selection.sessions)
        sessions.facts = sessions.facts.copy()
        changed = np.append(old.changed, np.zeros(len(names) - len(old.changed), np.int64))
        for tags in self._changed_tags:
            changed[tags] = old.version + 1
        self._changed_tags = []
        is_same &= self._scalars.keys is old.scalars.keys and self._places.keys is old.places.keys
        is_same &= _under_way(sessions) == _under_way(old.sessions)
        self.snapshot = replace(
            old,
            sessions=sessions,
            scalars=self._scalars,
            places=self._places,
            tags=old.tags if len(old.tags) == len(names) else {name: number for number, name in enumerate(names)},
            roster=roster,
            extras=extras,
            version=old.version + 1,
            outline=old.outline + (not is_same or bool(loading) != bool(old.loading)),
            changed=changed,
            loading=loading,
        )
        self._on_change()
