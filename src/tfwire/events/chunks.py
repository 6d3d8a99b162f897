"""Event files as a stream of chunks of intact records, decoded side by side and handed over in order.

Small files share a chunk and large ones are split. A worker that starts inside a file takes the first valid header
for the start of a record. That is a guess, which is checked here against where the chunk before ended.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from tfwire.events.damage import CUT_OFF, DAMAGED, NOT_AN_EVENT, Damage, DamageLog
from tfwire.events.runs import EventFile, other_format
from tfwire.files import Location
from tfwire.files.workers import ordered_map
from tfwire.wire.framing import Bytes, Outcome, Piece, Records, frame_pieces
from tfwire.wire.records import HEADER_SIZE
from tfwire.wire.spans import Index

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")
CHUNK_BYTES = 2 << 20
# A request takes long whatever its size, so few remote files share a chunk.
_REMOTE_FILES = 2
# How many chunks are kept going on an executor, whose size we cannot ask.
_EXECUTOR_WORKERS = 16


class Task(NamedTuple):
    # The number of the first file in the list; the others follow it.
    first_file: int
    locations: list[Location]
    pieces: list[Piece]


class Chunk(NamedTuple, Generic[T]):
    task: Task
    outcomes: list[Outcome]
    shifts: Index
    content: T

    def piece_at(self, positions: Index) -> Index:
        """The piece that holds each of these positions in the buffer."""
        bases = self.shifts + [piece.start for piece in self.task.pieces]
        return np.searchsorted(bases, positions, side="right") - 1

    def unreadable(self, starts: Index, ends: Index, cause: str = NOT_AN_EVENT) -> Iterator[Damage]:
        """Damage for these ranges of the buffer, which pass their checksums but make no sense."""
        for piece, start, end in zip(self.piece_at(starts).tolist(), starts.tolist(), ends.tolist(), strict=True):
            shift = int(self.shifts[piece])
            yield Damage(str(self.task.locations[piece]), start - shift, end - shift, cause)


def _plan(files: Sequence[EventFile], starts: Sequence[int]) -> Iterator[Task]:
    task, filled = Task(0, [], []), 0
    for number, (file, start) in enumerate(zip(files, starts, strict=True)):
        size = file.size - start
        if task.pieces and (
            filled + size > CHUNK_BYTES or (not file.location.is_local and len(task.pieces) == _REMOTE_FILES)
        ):
            yield task
            task, filled = Task(number, [], []), 0
        if size > CHUNK_BYTES:
            step = -(-size // -(-size // CHUNK_BYTES))
            for offset in range(start, file.size, step):
                yield Task(number, [file.location], [Piece(offset, min(offset + step, file.size), file.size)])
            task = Task(number + 1, [], [])
        else:
            task.locations.append(file.location)
            task.pieces.append(Piece(start, file.size, file.size))
            filled += size
    if task.pieces:
        yield task


def _load(decode: Callable[[Records, list[Outcome]], T], task: Task) -> Chunk[T]:
    def read_into(piece: int, buffer: Bytes, offset: int) -> None:
        if len(buffer):
            with task.locations[piece].open() as reader:
                reader.read_into(buffer, offset)

    records, outcomes, shifts = frame_pieces(task.pieces, read_into)
    return Chunk(task, outcomes, shifts, decode(records, outcomes))


class ChunkReader:
    """Reads files from `starts`, which must be where records start. Damage goes to the log as it is passed."""

    def __init__(
        self, files: Sequence[EventFile], damage: DamageLog, starts: Sequence[int] | None = None, growing: bool = False
    ) -> None:
        self.files, self.damage = files, damage
        # The end of each file's last intact record so far.
        self.reached = list(starts or [0] * len(files))
        # What follows the last record of a growing file may yet become a record.
        self._growing = growing

    def read(
        self, decode: Callable[[Records, list[Outcome]], T], executor: Executor | None = None
    ) -> Iterator[Chunk[T]]:
        load = partial(_load, decode)
        workers = _EXECUTOR_WORKERS if executor else max((file.location.concurrency for file in self.files), default=1)
        resume = list(self.reached)
        for chunk in ordered_map(load, _plan(self.files, list(resume)), workers, executor):
            number, piece = chunk.task.first_file, chunk.task.pieces[0]
            if piece.start < piece.stop <= resume[number]:
                continue
            if chunk.outcomes[0].first < resume[number]:
                chunk = load(chunk.task._replace(pieces=[piece._replace(start=resume[number])]))
            for number, outcome in enumerate(chunk.outcomes, chunk.task.first_file):
                resume[number] = outcome.resume
                self._account(number, outcome)
            yield chunk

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
                cause = f"not a log but {kind}"
            self.damage.add(Damage(str(file.location), reached, file.size, cause))
