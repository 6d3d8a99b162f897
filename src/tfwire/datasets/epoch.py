"""The order of the records in one epoch, and the share of it that each rank and worker reads.

A shuffle has two steps. Runs of neighbouring records are put in a random order that all ranks agree on, and each
reader takes a stretch of that order. It then fills a buffer from its runs, and shuffles the records in the buffer.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import places_within
from tfwire.datasets.index import RecordIndex
from tfwire.files.workers import ordered_map
from tfwire.wire.records import OVERHEAD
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


class _Held(NamedTuple):
    """Some records, by number, and their messages. A row of `data` starts with a message, which has that size."""

    records: Index
    sizes: Index
    data: pa.Array

    @classmethod
    def of(cls, records: Index, messages: Spans) -> _Held:
        return cls(
            records, messages.sizes, arrow.from_offsets(messages.buffer, np.append(messages.starts, messages.ends[-1]))
        )

    def take(self, rows: Index) -> _Held:
        return _Held(self.records[rows], self.sizes[rows], arrow.take(self.data, rows))

    def messages(self, rows: Index) -> Spans:
        """The last row of `data` is the padding that `Spans` needs."""
        data, offsets = arrow.to_offsets(arrow.take(self.data, np.append(rows, len(self.records))))
        return Spans(data, offsets[:-2], offsets[:-2] + self.sizes[rows])


class BatchGroup(NamedTuple):
    """Some batches that are decoded together: their records, their sizes, and a call that gives their messages."""

    records: Index
    sizes: Index
    load: Callable[[], Spans]


def _steps(sizes: Index, record_bytes: int) -> Iterator[tuple[slice, Index]]:
    """Divide batches of these sizes into groups. Gives the rows of each group, and the sizes of its batches."""
    step, bounds = max(1, _DECODE_BYTES // (int(sizes[0]) * record_bytes)), arrow.offsets_of(sizes)
    for first, stop in pairwise([*range(0, len(sizes), step), len(sizes)]):
        yield slice(bounds[first], bounds[stop]), sizes[first:stop]


class Epoch:
    """`seed` is None for the order of the files."""

    def __init__(self, index: RecordIndex, share: Share, seed: list[int] | None, buffer_bytes: int, threads: int):
        self._index, self._share, self._seed, self._threads = index, share, seed, threads
        self._buffer_bytes = buffer_bytes if seed else min(buffer_bytes, _DECODE_BYTES)
        self._local = all(shard.location.is_local for shard in index.shards)
        self._record_bytes = max(1, sum(shard.size for shard in index.shards) // max(1, len(index)))
        self._run_length = max(1, (_LOCAL_RUN_BYTES if self._local else _REMOTE_RUN_BYTES) // self._record_bytes)

    def _runs(self) -> tuple[Index, Index]:
        """The first record and the length of each run of the share."""
        bounds = self._index.firsts
        if self._index.allows_jumps:
            bounds = np.append(np.arange(0, len(self._index), self._run_length), len(self._index))
        firsts, lengths = bounds[:-1], np.diff(bounds)
        if self._seed:
            order = np.random.default_rng(self._seed).permutation(len(firsts))
            firsts, lengths = firsts[order], lengths[order]
        places = arrow.offsets_of(lengths)
        kept = places.clip(self._share.start, self._share.start + self._share.sizes.sum())
        firsts, lengths = firsts + kept[:-1] - places[:-1], np.diff(kept)
        return firsts[lengths > 0], lengths[lengths > 0]

    def _by_jumps(self, firsts: Index, lengths: Index) -> Iterator[_Held]:
        def read(runs: slice) -> _Held:
            records = firsts[runs].repeat(lengths[runs]) + places_within(lengths[runs])
            return _Held.of(records, self._index.messages(records))

        # A store is asked for the runs of one read side by side.
        read_bytes = min(_READ_BYTES if self._local else 8 * _REMOTE_RUN_BYTES, self._buffer_bytes)
        step = max(1, read_bytes // (self._run_length * self._record_bytes))
        return ordered_map(read, (slice(at, at + step) for at in range(0, len(firsts), step)), self._threads)

    def _in_turn(self, firsts: Index, lengths: Index) -> Iterator[_Held]:
        count = _OPEN_SHARDS if self._seed else 1
        block_bytes = _READ_BYTES // (4 if self._local and self._seed else 1)
        ranges = zip(firsts.tolist(), (firsts + lengths).tolist(), strict=True)
        waiting = (self._index.in_sequence(start, stop, block_bytes) for start, stop in ranges)
        begun = deque(islice(waiting, count))
        while begun:
            if found := next(begun[0], None):
                begun.rotate(-1)
                yield _Held.of(*found)
            else:
                begun.popleft()
                begun.extend(islice(waiting, 1))

    def _buffered(self, pieces: Iterator[_Held]) -> Iterator[BatchGroup]:
        random = np.random.default_rng([*self._seed, self._share.start]) if self._seed else None
        sizes, held = self._share.sizes, list[_Held]()
        while len(sizes):
            count, size = sum(len(piece.records) for piece in held), 0
            for piece in pieces:
                held.append(piece)
                count, size = count + len(piece.records), size + int(piece.sizes.sum()) + OVERHEAD * len(piece.sizes)
                if size >= self._buffer_bytes and count >= sizes[0]:
                    break
            records, message_sizes, data = zip(*held, strict=True)
            data = pa.concat_arrays([*data, arrow.binary([bytes(PADDING)])])
            buffer = _Held(np.concatenate(records), np.concatenate(message_sizes), data)
            rows = random.permutation(count) if random else np.arange(count)
            # The records that fill no whole batch wait for the next buffer.
            bounds = arrow.offsets_of(sizes[: count // int(sizes[0]) + 2])
            whole = int(bounds.searchsorted(count, "right")) - 1
            held = [buffer.take(rows[bounds[whole] :])]
            for some, batches in _steps(sizes[:whole], buffer.data.nbytes // count):
                yield BatchGroup(buffer.records[rows[some]], batches, partial(buffer.messages, rows[some]))
            sizes = sizes[whole:]
            del buffer, data
        # A shard that is read from its start is checked for damage after its last record.
        deque(pieces, 0)

    def groups(self) -> Iterator[BatchGroup]:
        if not self._index.allows_jumps:
            yield from self._buffered(self._in_turn(*self._runs()))
        elif self._seed and self._run_length > 1:
            yield from self._buffered(self._by_jumps(*self._runs()))
        elif len(self._share.sizes):
            # Runs of one record are fully shuffled already, so they need a buffer no more than the files' order does.
            order = self._runs()[0] if self._seed else None
            for some, batches in _steps(self._share.sizes, self._record_bytes):
                records = np.arange(some.start, some.stop) + self._share.start if order is None else order[some]
                yield BatchGroup(records, batches, partial(self._index.messages, records))
