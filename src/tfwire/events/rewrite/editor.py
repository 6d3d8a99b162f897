"""What a rewrite does to each value, and the account of it. Chunks come here in order."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from tfwire.arrays import arrow
from tfwire.arrays.grouping import group_rows, places_within
from tfwire.errors import TfwireError
from tfwire.events.decode.values import FILE_VERSION, GRAPH_KEYS, STEP, TAG, UNKNOWN
from tfwire.events.kinds import Kind
from tfwire.events.plugins import CUSTOM_SCALARS_TAG
from tfwire.events.reader import LogReader, Rows
from tfwire.events.rewrite.choices import GRAPHS, Choice
from tfwire.events.rewrite.edits import Edits, Flags
from tfwire.events.runs import EventFile
from tfwire.events.steps import StepRange
from tfwire.names import Renames
from tfwire.wire import build

if TYPE_CHECKING:
    from tfwire.arrays import Index


@dataclass
class Rewritten:
    """What `rewrite_logs` did. Values are counted by kind."""

    bytes_before: int = 0
    bytes_after: int = 0
    kept: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    # Tags of which nothing is left.
    removed_tags: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    damaged_bytes: int = 0


class Editor:
    """Decides, chunk by chunk, what becomes of each value."""

    def __init__(
        self, reader: LogReader, keep: Choice, drop: Choice, rename: Renames, steps: StepRange, every: int
    ) -> None:
        self.reader, self.keep, self.drop, self.rename, self.steps, self.every = (
            reader,
            keep,
            drop,
            rename,
            steps,
            every,
        )
        self.new_tags: list[str] = []
        self.tag_fields = arrow.binary([])
        self.renamed = np.zeros(0, bool)
        # By tag and kind.
        self.allowed, self.timeless = np.zeros((2, 0, len(Kind)), bool)
        self.counts = np.zeros((2, 0, len(Kind)), np.int64)
        self.graphs = Counter[bool]()
        self._passed = Counter[int]()
        self._started: set[int] = set()

    def _meet_tags(self) -> None:
        if not (tags := self.reader.tags.names[len(self.new_tags) :]):
            return
        allowed = (self.keep.table(tags) | (not self.keep.given)) & ~self.drop.table(tags)
        # These describe the run rather than a step of it.
        timeless = np.array([tag == CUSTOM_SCALARS_TAG for tag in tags])[:, None] | [
            kind == Kind.HPARAMS for kind in Kind
        ]
        self.allowed, self.timeless = np.concatenate([self.allowed, allowed]), np.concatenate([self.timeless, timeless])
        self.counts = np.concatenate([self.counts, np.zeros((2, *allowed.shape), np.int64)], axis=1)
        self.new_tags += map(self.rename, tags)
        self.renamed = np.append(
            self.renamed, [old != new for old, new in zip(tags, self.new_tags[-len(tags) :], strict=True)]
        )
        self.tag_fields = build.delimited(TAG, arrow.binary([tag.encode() for tag in self.new_tags]))

    def _every_nth(self, series: Index) -> Flags:
        order, sizes = group_rows(series)
        keys = series[order[arrow.offsets_of(sizes)[:-1]]].tolist()
        passed = np.array([self._passed[key] for key in keys], np.int64)
        self._passed.update(dict(zip(keys, sizes.tolist(), strict=True)))
        chosen = np.empty(len(series), bool)
        chosen[order] = (places_within(sizes) + passed.repeat(sizes)) % self.every == 0
        return chosen

    def _moved_metadata(self, kept: Rows) -> dict[int, bytes]:
        """A tag's first surviving value gets the metadata that only a dropped one had."""
        assert kept.chunk and kept.origin is not None
        series, declared = kept.series, kept.chunk.content.declared
        new = set(arrow.distinct(series).tolist()) - self._started
        self._started |= new
        moved = {}
        if new:
            keys, firsts = np.unique(series, return_index=True)
            for key, row in zip(keys.tolist(), kept.origin[firsts].tolist(), strict=True):
                if key in new and (declared is None or declared[row] == UNKNOWN):
                    moved[row] = self.reader.metadata.inherited(key, row)
        return {row: message for row, message in moved.items() if message}

    def edits(self, rows: Rows, latest: Flags | bool) -> Edits:
        assert rows.chunk
        self._meet_tags()
        cell, source = rows.tag * len(Kind) + rows.kind, rows.source
        timeless = self.timeless.take(cell)
        stays = self.allowed.take(cell) & (timeless | (self.steps(rows.step) & latest))
        if self.every > 1:
            timed = stays & ~timeless
            stays[timed] = self._every_nth(rows.series[timed])
        self.counts += np.bincount(cell + stays * self.allowed.size, minlength=self.counts.size).reshape(
            self.counts.shape
        )

        keep, tag = np.zeros(source.values.count, bool), np.zeros(source.values.count, np.int32)
        keep[rows.origin], tag[rows.origin] = stays, rows.tag
        dropped = np.zeros(source.events.count, bool)
        dropped[source.events.malformed] = True
        graphs_stay = (self.keep.graphs or not self.keep.given) and not self.drop.graphs
        for key in GRAPH_KEYS:
            holders = source.events.every(key)[0]
            dropped[holders] |= not graphs_stay
            self.graphs[graphs_stay] += len(holders)
        metadata = self._moved_metadata(rows.select(stays))
        return Edits(
            keep, self.renamed.take(tag), (self.tag_fields, tag), metadata, dropped, np.zeros(len(dropped), np.int64)
        )

    def finish(self, result: Rewritten) -> None:
        tags, where = self.reader.tags.names, self.reader.where
        present = {(tags[tag], str(Kind(kind))) for tag, kind in np.argwhere(self.counts.sum(axis=0))}
        self.keep.check(present, where)
        self.drop.check(present, where)
        self.rename.require_matches("tag", tags, where)
        for stays, counter in enumerate((result.removed, result.kept)):
            totals = dict(zip(map(str, Kind), self.counts[stays].sum(axis=0).tolist(), strict=True))
            counter += Counter({**totals, GRAPHS: self.graphs[bool(stays)]})
        left = self.counts[1].any(axis=1)
        result.removed_tags = sorted(tags[number] for number in np.flatnonzero(~left))
        result.renamed = {tags[number]: self.new_tags[number] for number in np.flatnonzero(self.renamed & left)}


class Offsets:
    """What to add to the steps of each run when they are merged."""

    def __init__(self, offset: int | Literal["auto"], files: list[EventFile]) -> None:
        self.offset, self.files = offset, files
        self._run, self._shift, self._highest = files[0].run, 0, -1

    def shifts(self, rows: Rows, edits: Edits) -> Index:
        assert rows.chunk
        source, chunk = rows.source, rows.chunk
        steps, shifts = source.events.last(STEP).varint(), np.zeros(source.events.count, np.int64)
        logged = np.zeros(len(steps), bool)
        logged[source.record[edits.keep]] = True
        start = 0
        for file, outcome in zip(self.files[chunk.task.first_file :], chunk.outcomes, strict=False):
            if file.run != self._run:
                self._run, self._shift = (
                    file.run,
                    self._highest + 1 if self.offset == "auto" else self._shift + self.offset,
                )
            part = slice(start, start := start + outcome.records)
            lowest, highest = (int(extreme(steps[part], initial=0)) + self._shift for extreme in (np.min, np.max))
            if not -(2**63) <= lowest <= highest < 2**63:
                raise TfwireError(f"{file.location}: with an offset of {self._shift}, its steps do not fit in 64 bits")
            shifts[part] = self._shift
            if logged[part].any():
                self._highest = max(self._highest, int(steps[part][logged[part]].max()) + self._shift)
        shifts[source.events.every(FILE_VERSION)[0]] = 0
        return shifts
