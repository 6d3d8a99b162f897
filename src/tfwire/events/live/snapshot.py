"""What the index held at one moment. Any thread may ask a snapshot, while the index goes on to the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tfwire.arrays import Flags, Index, arrow
from tfwire.events.kinds import Kind
from tfwire.events.live.store import Store, split_keys
from tfwire.events.points import Chosen, Located, Points, series_of
from tfwire.events.restarts import latest_points
from tfwire.events.scalars import scalar_table
from tfwire.events.sessions import NO_PURGE, Sessions
from tfwire.protos import SummaryMetadata
from tfwire.records.damage import Damage, DamageLog

if TYPE_CHECKING:
    import pyarrow as pa

    from tfwire.events.analysis.hparam_sources import Hparams
    from tfwire.events.analysis.parts import Timeline
    from tfwire.events.decode.batch import Batch
    from tfwire.events.runs import EventFile
    from tfwire.events.selection import Selection
    from tfwire.events.steps import StepRange

SCALAR_COLUMNS = {"step": np.int64, "wall_time": np.float64, "scalar": np.float64}
PLACE_COLUMNS = {"step": np.int64, "wall_time": np.float64} | {
    "offset": np.int64,
    "size": np.int64,
    "checksum": np.uint32,
    "within": np.int32,
}


def place_key(tag: Any, kind: Any) -> Any:
    """One tag may have values of several kinds, so the store of places goes by both."""
    return tag * len(Kind) + kind


class Series(NamedTuple):
    """One tag of some runs: their points end to end, each run's in the order read."""

    kind: Kind
    tag: int
    # For each run that has the tag.
    runs: Index
    sizes: Index
    columns: Mapping[str, NDArray[Any]]
    # The session of each point, as sessions and how many points in a row have each.
    sessions: tuple[Index, Index]

    @property
    def starts(self) -> Index:
        return arrow.offsets_of(self.sizes)[:-1]

    @property
    def rises(self) -> bool:
        """Whether each run's steps only go up, so that nothing was repeated or logged again."""
        steps = self.columns["step"]
        rising = steps[1:] > steps[:-1]
        rising[self.starts[1:] - 1] = True
        return bool(rising.all())

    def rows_by_run(self) -> dict[int, slice]:
        bounds = arrow.offsets_of(self.sizes).tolist()
        return dict(zip(self.runs.tolist(), map(slice, bounds[:-1], bounds[1:], strict=True), strict=True))

    def select(self, kept: Flags) -> Series:
        """Runs that lose all their points are left out."""
        if kept.all():
            return self
        before = arrow.offsets_of(kept)
        sizes, counts = (np.diff(before[arrow.offsets_of(own)]) for own in (self.sizes, self.sessions[1]))
        columns = {name: column[kept] for name, column in self.columns.items()}
        return Series(self.kind, self.tag, self.runs[sizes > 0], sizes[sizes > 0], columns, (self.sessions[0], counts))


class Roster(NamedTuple):
    """Which file and run each session belongs to. A new roster means that files or sessions have come or gone."""

    # By file number. The entry of a file that is gone stays, so that the numbers do.
    files: Sequence[EventFile] = ()
    # By session: its file and run, and its place in reading order. All three are -1 once the file is gone.
    file: Index = np.empty(0, np.int64)
    run: Index = np.empty(0, np.int64)
    rank: Index = np.empty(0, np.int64)
    # The number of each run that has a file, by name, in order.
    runs: Mapping[str, int] = {}


class Extras(NamedTuple):
    """All besides the series. It stays the same object until something in it changes."""

    # By run, as from `HparamSets.by_folder`.
    hparams: Mapping[str, Sequence[Hparams]] = {}
    # The files that hold a graph, and those that hold traced steps.
    graphs: tuple[EventFile, ...] = ()
    traces: tuple[EventFile, ...] = ()
    # The runs that have embeddings beside their logs.
    embeddings: tuple[str, ...] = ()
    damage: tuple[Damage, ...] = ()
    # Why the last look for changes failed, and other messages.
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    # Only its names and metadata are used here, which are never taken back.
    selection: Selection
    scalars: Store
    # Every other value, as the place of its record.
    places: Store
    sessions: Sessions = field(default_factory=Sessions)
    tags: Mapping[str, int] = field(default_factory=dict)
    roster: Roster = field(default_factory=Roster)
    extras: Extras = field(default_factory=Extras)
    version: int = 0
    # Rises when anything changes but the points of known series, and when new points may show a run to be a resume.
    outline: int = 0
    # For each tag, the version that last changed its points.
    changed: Index = field(default_factory=lambda: np.empty(0, np.int64))
    # The bytes read and to be read, during the first read of everything or a large one later.
    loading: tuple[int, int] | None = (0, 0)

    def runs_by_tag(self) -> dict[Kind, dict[str, Index]]:
        """For each kind and tag, the runs that have it."""
        found: dict[Kind, dict[str, Index]] = defaultdict(dict)
        for store in (self.scalars, self.places):
            keys, sessions = split_keys(store.keys)
            keys, runs = split_keys(np.unique(series_of(keys, self.roster.run[sessions])))
            bounds = [*np.flatnonzero(np.diff(keys, prepend=-1)).tolist(), len(keys)]
            for key, start, stop in zip(keys[bounds[:-1]].tolist(), bounds, bounds[1:], strict=False):
                tag, kind = (key, 0) if store is self.scalars else divmod(key, len(Kind))
                found[Kind(kind)][self.selection.tags.names[tag]] = runs[start:stop]
        return found

    def series(self, kind: Kind, tag: str, runs: Index | None = None, columns: Iterable[str] | None = None) -> Series:
        """Of the given runs or of all. An unknown run or tag has no points."""
        store, number = self.scalars if kind == Kind.SCALARS else self.places, self.tags.get(tag, -1)
        ranks = self.roster.rank
        if runs is not None:
            wanted = np.zeros(len(self.selection.runs) + 1, bool)
            wanted[runs[runs < len(wanted) - 1]] = True
            ranks = np.where(wanted[self.roster.run], ranks, -1)
        key = number if kind == Kind.SCALARS else place_key(number, kind)
        sessions, counts, found = store.gather(key, ranks, columns or store.types)
        owners = self.roster.run[sessions]
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        return Series(kind, number, owners[firsts], np.add.reduceat(counts, firsts), found, (sessions, counts))

    def _points(self, series: Series) -> Points:
        session, columns = series.sessions[0].repeat(series.sessions[1]), series.columns
        run, file = (own[session].astype(np.int32) for own in (self.roster.run, self.roster.file))
        tag, kind = np.full(len(run), series.tag, np.int32), np.full(len(run), series.kind, np.int8)
        scalar = columns["scalar"] if "scalar" in columns else np.zeros(len(run))
        return Points(run, tag, session.astype(np.int32), file, columns["step"], columns["wall_time"], scalar, kind)

    def latest(self, series: Series) -> Flags:
        """The points that `latest=True` keeps."""
        if series.rises and (self.sessions.facts["purge"] == NO_PURGE).all():
            return np.ones(len(series.columns["step"]), bool)
        return latest_points(self._points(series), self.sessions)[0]

    def began(self, runs: Index) -> NDArray[np.float64]:
        """The wall time of each run's first value."""
        facts, began = self.sessions.facts[: len(self.roster.run)], np.full(len(self.selection.runs), np.nan)
        counted = (self.roster.run >= 0) & (facts["values"] > 0)
        np.fmin.at(began, self.roster.run[counted], facts["start"][counted])
        own: NDArray[np.float64] = began[runs]
        return own

    def timelines(self) -> Callable[[str], Timeline]:
        """A function that gives the steps and wall times of each tag of one run, as `find_runs` wants it."""
        by_run = cache(lambda: self.scalars.by_owner(self.roster.run, self.roster.rank, ("step", "wall_time")))
        return lambda run: {
            self.selection.tags.names[tag]: (own["step"], own["wall_time"])
            for tag, own in by_run()(self.roster.runs[run]).items()
        }

    def scalar_table(self, steps: StepRange) -> pa.Table:
        tags = sorted(self.runs_by_tag()[Kind.SCALARS])
        points = Points.join([self._points(self.series(Kind.SCALARS, tag)) for tag in tags])
        return scalar_table(self.selection, [points.select(steps(points.step))], self.roster.files)

    def located(self, series: Series, rows: Chosen = slice(None)) -> Located:
        """The places of some values of a series that is not of scalars."""
        places = (series.columns[name] for name in Located._fields[1:])
        return Located._make([self._points(series), *places]).select(rows)

    def fetch(self, located: Located, damage: DamageLog) -> Iterator[Batch]:
        """Read values from their files. One whose record is no longer there raises."""
        return self.selection.fetch(self.roster.files, located, damage)

    def tags_by_plugin(self, runs_by_tag: Mapping[str, Index]) -> dict[str, list[str]]:
        """These tags by the plugin that their metadata names, or "" if it names none."""
        found = defaultdict(list)
        for tag, runs in runs_by_tag.items():
            message = self.selection.metadata.messages.get(series_of(runs[:1], np.array(self.tags[tag])).item(), b"")
            with suppress(DecodeError):
                found[SummaryMetadata.FromString(message).plugin_data.plugin_name].append(tag)
        return found
