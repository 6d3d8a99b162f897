"""The order of the records in one epoch, and the share of it that each rank and worker reads.

A shuffle has two steps. Runs of neighbouring records are put in a random order that all ranks agree on, and each
reader takes a stretch of that order. It then fills a buffer from its runs, and shuffles the records in the buffer.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import places_within
from tfwire.datasets.index import RecordIndex
from tfwire.files.workers import ordered_map
from tfwire.wire.spans import PADDING, Spans

# The size of a run: enough for a disk or a store to read at speed, and small enough for a buffer to hold many.
_LOCAL_RUN_BYTES, _REMOTE_RUN_BYTES = 1 << 16, 1 << 22
# How much is read at a time, and how much is decoded at a time.
_READ_BYTES, _DECODE_BYTES = 1 << 22, 1 << 23
# Shards that can only be read from their start are mixed by reading this many in turn.
_OPEN_SHARDS = 16


class Share(NamedTuple):
    """What one reader gives: a stretch of the epoch's order from `start` on, in batches of these sizes."""

    start: int
    sizes: Index


def rank_share(records: int, batch_size: int, rank: int, world_size: int, drop_last: bool) -> Share:
    """Ranks wait for each other after each batch, so all get the same number of batches where that is possible."""
    start, stop = records * rank // world_size, records * (rank + 1) // world_size
    if drop_last:
        return Share(start, np.full(records // world_size // batch_size, batch_size))
    most = -(-records // world_size)
    sizes = np.full(-(-most // batch_size), batch_size)
    sizes[-1:] -= sizes.sum() - (stop - start)
    if len(sizes) > 1 and sizes[-1] == 0 and batch_size > 1:
        sizes[-2:] += [-1, 1]
    return Share(start, sizes[sizes > 0])


def worker_share(share: Share, worker: int, workers: int) -> Share:
    first, stop = len(share.sizes) * worker // workers, len(share.sizes) * (worker + 1) // workers
    return Share(share.start + int(share.sizes[:first].sum()), share.sizes[first:stop])


class Messages(NamedTuple):
    """Some records, by number, and their messages."""

    records: Index
    data: pa.Array


class Epoch:
    def __init__(self, index: RecordIndex, share: Share, seed: list[int] | None, buffer_bytes: int, threads: int):
        self._index, self._share, self._seed, self._threads = index, share, seed, threads
        self._buffer_bytes = buffer_bytes if seed else min(buffer_bytes, _DECODE_BYTES)
        self._local = all(shard.location.is_local for shard in index.shards)
        self._record_bytes = max(1, sum(shard.size for shard in index.shards) // max(1, len(index)))

    def _runs(self) -> tuple[Index, Index]:
        """The first record and the length of each run of the share."""
        bounds = self._index.firsts
        if self._index.allows_jumps:
            length = max(1, (_LOCAL_RUN_BYTES if self._local else _REMOTE_RUN_BYTES) // self._record_bytes)
            bounds = np.append(np.arange(0, len(self._index), length), len(self._index))
        firsts, lengths = bounds[:-1], np.diff(bounds)
        if self._seed:
            order = np.random.default_rng(self._seed).permutation(len(firsts))
            firsts, lengths = firsts[order], lengths[order]
        places = arrow.offsets_of(lengths)
        kept = places.clip(self._share.start, self._share.start + self._share.sizes.sum())
        firsts, lengths = firsts + kept[:-1] - places[:-1], np.diff(kept)
        return firsts[lengths > 0], lengths[lengths > 0]

    def _by_jumps(self, firsts: Index, lengths: Index) -> Iterator[Messages]:
        def read(runs: slice) -> Messages:
            records = firsts[runs].repeat(lengths[runs]) + places_within(lengths[runs])
            return Messages(records, self._index.messages(records).to_arrow())

        step = max(1, min(_READ_BYTES, self._buffer_bytes) // (int(lengths.max(initial=1)) * self._record_bytes))
        return ordered_map(read, (slice(at, at + step) for at in range(0, len(firsts), step)), self._threads)

    def _in_turn(self, firsts: Index, lengths: Index) -> Iterator[Messages]:
        count = _OPEN_SHARDS if self._seed else 1
        block_bytes = _READ_BYTES // (4 if self._local and self._seed else 1)
        ranges = zip(firsts.tolist(), (firsts + lengths).tolist(), strict=True)
        waiting = (self._index.in_sequence(start, stop, block_bytes) for start, stop in ranges)
        begun = deque(islice(waiting, count))
        while begun:
            if found := next(begun[0], None):
                begun.rotate(-1)
                yield Messages(found[0], found[1].to_arrow())
            else:
                begun.popleft()
                begun.extend(islice(waiting, 1))

    def groups(self) -> Iterator[tuple[Messages, Index, Index]]:
        """Work for the decoder: a buffer, the rows of it to take, and the sizes of the batches that these make."""
        pieces = (self._by_jumps if self._index.allows_jumps else self._in_turn)(*self._runs())
        random = np.random.default_rng([*self._seed, self._share.start]) if self._seed else None
        sizes, held = self._share.sizes, list[Messages]()
        while len(sizes):
            count, size = sum(len(piece.records) for piece in held), 0
            for piece in pieces:
                held.append(piece)
                count, size = count + len(piece.records), size + piece.data.nbytes
                if size >= self._buffer_bytes and count >= sizes[0]:
                    break
            # The decoder needs padding after the messages, which it takes from this last row.
            data = pa.concat_arrays([*(piece.data for piece in held), arrow.binary([bytes(PADDING)])])
            buffer = Messages(np.concatenate([piece.records for piece in held]), data)
            rows = random.permutation(count) if random else np.arange(count)
            bounds = arrow.offsets_of(sizes[: count // int(sizes[0]) + 2])
            whole = int(bounds.searchsorted(count, "right")) - 1
            rest = rows[bounds[whole] :]
            held = [Messages(buffer.records[rest], arrow.take(data, rest))]
            step = max(1, whole * _DECODE_BYTES // data.nbytes)
            for first, stop in pairwise([*range(0, whole, step), whole]):
                yield buffer, rows[bounds[first] : bounds[stop]], sizes[first:stop]
            sizes = sizes[whole:]
            del buffer, data
        # A shard that is read from its start is checked for damage after its last record.
        deque(pieces, 0)


def take_messages(buffer: Messages, rows: Index) -> Spans:
    data, offsets = arrow.to_offsets(arrow.take(buffer.data, np.append(rows, len(buffer.records))))
    return Spans(data, offsets[:-2], offsets[1:-1])
