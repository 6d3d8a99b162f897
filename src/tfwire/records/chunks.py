"""Event files as a stream of chunks of intact records, decoded side by side and handed over in order.

Small files share a chunk and large ones are split. A worker that starts inside a file takes the first valid header
for the start of a record. That is a guess, which is checked here against where the chunk before ended.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from functools import partial
from itertools import groupby
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from tfwire.arrays import Index
from tfwire.files import Location
from tfwire.files.progress import report_progress
from tfwire.files.workers import helper_count, helper_threads, in_order, ordered_map
from tfwire.records.damage import CUT_OFF, DAMAGED, NOT_AN_EVENT, Damage, DamageLog
from tfwire.records.lookalikes import other_format
from tfwire.wire.framing import Allocate, Bytes, Fetched, Outcome, Piece, Records, frame_pieces, frame_unchecked
from tfwire.wire.headers import HOP_FROM_BYTES
from tfwire.wire.records import HEADER_SIZE
from tfwire.wire.spans import Recycler, Spans, allocate

T = TypeVar("T")
# It must change nothing, and may be given records that then fail their checksums.
Decode = Callable[[Records, list[Outcome]], T]
# Small enough to stay in cache, large enough to outweigh the fixed cost of a few hundred NumPy calls.
CHUNK_BYTES = 3 << 20
# That cost goes by the number of values, so chunks grow with values past this size, up to a factor.
_SMALL_VALUE, _MOST_GROWTH = 64, 5
# Past this size, a chunk has too few values for threads to decode side by side.
_LARGE_VALUE = 512
# A request takes long whatever its size, so few remote files share a chunk.
_REMOTE_FILES = 2
# How many chunks are kept going on an executor, whose size we cannot ask.
_EXECUTOR_WORKERS = 16


class RecordFile(Protocol):
    @property
    def location(self) -> Location: ...

    @property
    def size(self) -> int: ...


class Task(NamedTuple):
    # The number of the first file in the list; the others follow it.
    first_file: int
    locations: list[Location]
    pieces: list[Piece]
    sparse: bool


class Chunk(NamedTuple, Generic[T]):
    task: Task
    outcomes: list[Outcome]
    shifts: Index
    content: T

    @property
    def records(self) -> int:
        return sum(outcome.records for outcome in self.outcomes)

    def piece_at(self, positions: Index) -> Index:
        """The piece that holds each of these positions in the buffer."""
        bases = self.shifts + [piece.start for piece in self.task.pieces]
        return np.searchsorted(bases, positions, side="right") - 1

    def unreadable(self, spans: Spans, cause: str = NOT_AN_EVENT) -> Iterator[Damage]:
        """Damage for these ranges of the buffer, which pass their checksums but make no sense."""
        starts, ends = spans.starts, spans.ends
        for piece, start, end in zip(self.piece_at(starts).tolist(), starts.tolist(), ends.tolist(), strict=True):
            shift = int(self.shifts[piece])
            yield Damage(str(self.task.locations[piece]), start - shift, end - shift, cause)


def _keep_heap_warm() -> None:
    """Halves the page faults of a first read. This block is never touched, so it costs nothing.

    Once glibc has seen so large a block freed, it stops handing each chunk's arrays back to the system. And NumPy
    asks for huge pages for it, which then serve the arrays that take its place in this thread's heap.
    """
    np.empty(24 << 20, np.uint8)


def _fetch(task: Task, buffer_for: Allocate = allocate) -> Fetched:
    def read_into(piece: int, buffer: Bytes, offset: int) -> None:
        task.locations[piece].read_into(buffer, offset)

    return Fetched(task.pieces, read_into, buffer_for)


def _load(decode: Decode[T], task: Task) -> Chunk[T]:
    _keep_heap_warm()
    records, outcomes, shifts = frame_pieces(_fetch(task), task.sparse)
    return Chunk(task, outcomes, shifts, decode(records, outcomes))


def _decoded_here(decode: Decode[T], tasks: Iterator[Task], helpers: Executor, resume: list[int]) -> Iterator[Chunk[T]]:
    """For chunks of few values, where each NumPy call is so short that threads would only fight over the GIL.

    Helpers get the two long calls instead: reading the next chunk, and checking this one while it is decoded.
    """
    recycler = Recycler()
    fetches = in_order(helpers, lambda task: (task, _fetch(task, recycler)), tasks, helper_count())
    upcoming = next(fetches, None)
    while upcoming:
        task, fetched = upcoming
        records, outcomes, shifts = frame_unchecked(fetched, min(resume[task.first_file], task.pieces[0].stop))
        check = helpers.submit(records.all_intact)
        # This starts a further read, which queues behind the check.
        upcoming = next(fetches, None)
        content = decode(records, outcomes)
        # It can be cancelled only if the helpers have been too busy to start it.
        intact = records.all_intact() if check.cancel() else check.result()
        # Salvage needs the search, so there is no use in hopping again.
        yield Chunk(task, outcomes, shifts, content) if intact else _load(decode, task._replace(sparse=False))


class ChunkReader:
    """Reads files from `starts`, which must be where records start. Damage goes to the log as it is passed."""

    def __init__(
        self,
        files: Sequence[RecordFile],
        damage: DamageLog,
        starts: Sequence[int] | None = None,
        growing: bool = False,
        helpers: Executor | None = None,
    ) -> None:
        self.files, self.damage = files, damage
        # The end of each file's last intact record so far.
        self.reached = list(starts or [0] * len(files))
        # What follows the last record of a growing file may yet become a record.
        self._growing = growing
        # The `helper_threads` of a caller that has its own work for them.
        self._helpers = helpers
        self._bytes_per_record, self._values_per_record = 0.0, 1.0

    def found_values(self, count: int, chunk: Chunk[T]) -> None:
        """A caller that decodes values tells how many each chunk has, as its time and memory go by that."""
        self._values_per_record = max(1, count / max(1, chunk.records))

    def read(self, decode: Decode[T], executor: Executor | None = None) -> Iterator[Chunk[T]]:
        resume = list(self.reached)
        done, total = 0, sum(file.size for file in self.files) - sum(resume)
        for chunk in self._guesses(decode, executor, resume):
            number, piece = chunk.task.first_file, chunk.task.pieces[0]
            if piece.start < piece.stop <= resume[number]:
                continue
            if chunk.outcomes[0].first < resume[number]:
                chunk = _load(decode, chunk.task._replace(pieces=[piece._replace(start=resume[number])]))
            for number, outcome in enumerate(chunk.outcomes, chunk.task.first_file):
                resume[number] = outcome.resume
                self._account(number, outcome)
            size = sum(piece.stop - piece.start for piece in chunk.task.pieces)
            self._bytes_per_record = size / max(1, chunk.records)
            done += size
            report_progress(done, total)
            yield chunk
        report_progress(total, total)

    @property
    def _bytes_per_value(self) -> float:
        return self._bytes_per_record / self._values_per_record

    def _guesses(self, decode: Decode[T], executor: Executor | None, resume: list[int]) -> Iterator[Chunk[T]]:
        """The chunks in order, each from where its worker took a record to start."""
        workers = _EXECUTOR_WORKERS if executor else self.files[0].location.concurrency if self.files else 1
        local = executor is None and workers > 1 and self.files[0].location.is_local
        plan = self._plan(list(resume))
        if local and self.files[0].size - resume[0] > CHUNK_BYTES * _MOST_GROWTH:
            # The others are better planned once this one has shown how large the values are.
            yield _load(decode, next(plan))
        for few_values, tasks in groupby(plan, lambda _: local and self._bytes_per_value >= _LARGE_VALUE):
            if few_values:
                with nullcontext(self._helpers) if self._helpers else helper_threads() as helpers:
                    yield from _decoded_here(decode, tasks, helpers, resume)
            else:
                yield from ordered_map(partial(_load, decode), tasks, workers, executor)

    def _plan(self, starts: list[int]) -> Iterator[Task]:
        """Tasks are made as they are needed, so each can go by the records seen so far."""
        files, number, start = self.files, 0, None
        while number < len(files):
            growth = min(max(self._bytes_per_value / _SMALL_VALUE, 1), _MOST_GROWTH)
            room, file, sparse = int(CHUNK_BYTES * growth), files[number], self._bytes_per_record >= HOP_FROM_BYTES
            # A piece that starts at a guess may have to be read again, so parts of a file stay alone.
            if start is not None or file.size - starts[number] > room:
                start = starts[number] if start is None else start
                # Equal parts, so that none is tiny.
                stop = start + (file.size - start) // max(1, round((file.size - start) / room))
                yield Task(number, [file.location], [Piece(start, stop, file.size)], sparse)
                number, start = (number + 1, None) if stop == file.size else (number, stop)
                continue
            task = Task(number, [], [], sparse)
            end = len(files) if file.location.is_local else min(number + _REMOTE_FILES, len(files))
            while number < end and (room := room - (size := files[number].size) + starts[number]) >= 0:
                task.locations.append(files[number].location)
                task.pieces.append(Piece(starts[number], size, size))
                number += 1
            yield task

    def _account(self, number: int, outcome: Outcome) -> None:
        file, reached = self.files[number], self.reached[number]
        for start, stop in outcome.intact:
            if start > reached:
                self.damage.add(Damage(str(file.location), reached, start, DAMAGED))
            reached = stop
        self.reached[number] = reached
        if outcome.resume == file.size > reached and not self._growing:
            cause = CUT_OFF if outcome.cut_off or file.size - reached < HEADER_SIZE else DAMAGED
            if not reached and (kind := other_format(file.location)):
                cause = f"not a log: the file {kind}"
            self.damage.add(Damage(str(file.location), reached, file.size, cause))
