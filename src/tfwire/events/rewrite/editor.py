"""Deciding what a rewrite does to each value, and counting it. Chunks must come here in order."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tfwire.arrays import Flags, Index, arrow
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.keys import FILE_VERSION, GRAPH_KEYS, TAG
from tfwire.events.decode.values import UNKNOWN
from tfwire.events.kinds import Kind
from tfwire.events.plugins import CUSTOM_SCALARS_TAG
from tfwire.events.rewrite.changes import ChunkEdits
from tfwire.events.rewrite.choices import GRAPHS, Choices
from tfwire.events.rewrite.plan import Plan
from tfwire.events.steps import StepRange
from tfwire.names import Renames
from tfwire.wire import build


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
    """Decides, chunk by chunk, what becomes of each value. Without a plan, only `steps` looks at their steps."""

    def __init__(self, choices: Choices, rename: Renames, steps: StepRange, plan: Plan | None) -> None:
        self.choices, self.rename, self.steps, self.plan = choices, rename, steps, plan
        self.new_tags: list[str] = []
        self.tag_fields = arrow.binary([])
        self.renamed = np.zeros(0, bool)
        # These have a row for each tag and a column for each kind. `counts` has that for what goes and for what stays.
        self.allowed, self.timeless = np.zeros((2, 0, len(Kind)), bool)
        self.counts = np.zeros((2, 0, len(Kind)), np.int64)
        self.graphs = Counter[bool]()
        self._started: set[int] = set()

    def _meet_tags(self, known: list[str]) -> None:
        if not (tags := known[len(self.new_tags) :]):
            return
        allowed = self.choices.allowed(tags)
        # Layouts and hyperparameters describe the whole run, so no choice of steps drops them.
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

    def _moved_metadata(self, kept: Batch) -> dict[int, bytes]:
        """A tag's first surviving value gets the metadata that only a dropped one had."""
        series, declared = kept.points.series, kept.parsed.columns.declared
        new = set(arrow.distinct(series).tolist()) - self._started
        self._started |= new
        moved = {}
        if new:
            keys, firsts = np.unique(series, return_index=True)
            for key, row in zip(keys.tolist(), kept.rows[firsts].tolist(), strict=True):
                if key in new and (declared is None or declared[row] == UNKNOWN):
                    moved[row] = kept.inherited.message(key, row)
        return {row: message for row, message in moved.items() if message}

    def _timing(self, batch: Batch) -> tuple[Flags, Index]:
        """Whether each point's step stays, and what to add to each event's step."""
        events, chunk = batch.parsed.events, batch.chunk
        if self.plan is None:
            return self.steps(batch.points.step), np.zeros(events.count, np.int64)
        offsets = self.plan.offsets.take(chunk.pieces.file).repeat(chunk.counts)
        offsets[events.every(FILE_VERSION)[0]] = 0
        return self.plan.stays.of(batch.points), offsets

    def changes(self, batch: Batch) -> ChunkEdits:
        self._meet_tags(batch.tags)
        points, parsed, (in_time, offsets) = batch.points, batch.parsed, self._timing(batch)
        cell = points.tag * len(Kind) + points.kind
        stays = self.allowed.take(cell) & (self.timeless.take(cell) | in_time)
        counts = np.bincount(cell + stays * self.allowed.size, minlength=self.counts.size)
        self.counts += counts.reshape(self.counts.shape)

        keep, tag = np.zeros(parsed.values.count, bool), np.zeros(parsed.values.count, np.int32)
        keep[batch.rows], tag[batch.rows] = stays, points.tag
        dropped = np.zeros(parsed.events.count, bool)
        dropped[parsed.events.malformed] = True
        graphs_stay = self.choices.graphs_stay
        for key in GRAPH_KEYS:
            holders = parsed.events.every(key)[0]
            dropped[holders] |= not graphs_stay
            self.graphs[graphs_stay] += len(holders)
        metadata = self._moved_metadata(batch.select(stays))
        return ChunkEdits(keep, self.renamed.take(tag), (self.tag_fields, tag), metadata, dropped, offsets)

    def finish(self, tags: list[str], where: str, result: Rewritten) -> None:
        present = {(tags[tag], str(Kind(kind))) for tag, kind in np.argwhere(self.counts.sum(axis=0)).tolist()}
        for choice in self.choices:
            choice.check(present, where)
        self.rename.require_matches("tag", tags, where)
        for stays, counter in enumerate((result.removed, result.kept)):
            totals = dict(zip(map(str, Kind), self.counts[stays].sum(axis=0).tolist(), strict=True))
            counter += Counter({**totals, GRAPHS: self.graphs[bool(stays)]})
        left = self.counts[1].any(axis=1)
        result.removed_tags = sorted(tags[number] for number in np.flatnonzero(~left))
        result.renamed = {tags[number]: self.new_tags[number] for number in np.flatnonzero(self.renamed & left)}
