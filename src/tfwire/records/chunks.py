"""Files of records as a stream of chunks, which are decoded side by side and handed over in order.

A worker that starts inside a file takes the first valid header for the start of a record. That is a guess, which is
checked here against where the chunk before ended.
"""

import errno
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing, nullcontext
from functools import partial
from itertools import groupby
from typing import Any, Final, NamedTuple

import numpy as np

from tfwire.arrays import Index
from tfwire.errors import AccessError, MissingFileError
from tfwire.files.progress import report_progress
from tfwire.files.workers import helper_count, helper_threads, in_order, ordered_map
from tfwire.records.damage import CUT_OFF, DAMAGED, Damage, DamageLog
from tfwire.records.lookalikes import other_format
from tfwire.records.places import Chunk, Places, RecordFile
from tfwire.records.plan import Planner, Task
from tfwire.wire.framing import Fetched, Outcome, Records, frame_pieces, frame_unchecked
from tfwire.wire.records import HEADER_SIZE

# A decoder runs on a worker. It must have no side effects, as its records may yet fail their checksums.
type Decode[T] = Callable[[Records], T]
# Small enough to stay in cache, and large enough to outweigh the fixed cost of a few hundred NumPy calls.
CHUNK_BYTES = 5 << 20
# How many chunks are kept going on an executor, whose size we cannot ask.
_EXECUTOR_WORKERS = 16
# Workers take turns at chunks of this many files. They wait for about as long as the page cache needs for one, since on
# a slow disk or a network it pays to read side by side after all.
_MANY_FILES, _TURN_SECONDS = 64, 0.01


class _Loaded[T](NamedTuple):
    task: Task
    # As in `Framed`.
    counts: Index
    outcomes: list[Outcome]
    # By piece: why its file could not be read.
    failures: dict[int, AccessError]
    content: T


def _fetch(task: Task) -> tuple[Fetched, dict[int, AccessError]]:
    """A file that is forbidden or gone reads as zeros, which hold no record. Other failures may pass, so they raise."""
    failures = {}

    def read_into(piece: int, buffer: memoryview, offset: int) -> None:
        try:
            task.locations[piece].read_into(buffer, offset)
        except AccessError as error:
            if not isinstance(error, MissingFileError) and error.errno not in (errno.EACCES, errno.EPERM):
                raise
            buffer[:], failures[piece] = bytes(len(buffer)), error

    return Fetched(task.pieces, read_into), failures


def _load[T](decode: Decode[T], task: Task, turn: threading.Lock | None = None) -> _Loaded[T]:
    """Workers that share a `turn` take turns at reading small files.

    Each of those takes three short system calls, so side by side they would mostly hand the GIL to each other.
    """
    has_turn = turn is not None and len(task.pieces) >= _MANY_FILES and turn.acquire(timeout=_TURN_SECONDS)
    try:
        fetched, failures = _fetch(task)
    finally:
        if turn and has_turn:
            turn.release()
    records, counts, outcomes = frame_pieces(fetched, task.large_records, task.guess)
    return _Loaded(task, counts, outcomes, failures, decode(records))


def _load_here[T](
    decode: Decode[T], tasks: Iterator[Task], helpers: Executor, resume: list[int]
) -> Iterator[_Loaded[T]]:
    """Decode on the calling thread. With few values in a chunk, several threads would only compete for the GIL.

    The helpers get the two long calls instead: reading the next chunk, and checking this one while it is decoded.
    """
    fetches = in_order(helpers, lambda task: (task, *_fetch(task)), tasks, helper_count())
    upcoming = next(fetches, None)
    while upcoming:
        task, fetched, failures = upcoming
        records, counts, outcomes = frame_unchecked(fetched, min(resume[task.first_file], task.pieces[0].stop))
        check = helpers.submit(records.all_intact)
        # This starts a further read, which queues behind the check.
        upcoming = next(fetches, None)
        content = decode(records)
        # The check can be cancelled only if the helpers have been too busy to start it.
        if records.all_intact() if check.cancel() else check.result():
            yield _Loaded(task, counts, outcomes, failures, content)
        else:
            yield _load(decode, task._replace(large_records=False))


def _passed(task: Task, resume: list[int]) -> bool:
    """Whether an earlier record, or damage, covers the whole of this task's piece."""
    return task.guess and task.pieces[0].stop <= resume[task.first_file]


def _chunk[T](loaded: _Loaded[T]) -> Chunk[T]:
    task = loaded.task
    starts, stops, _ = (np.array(column, np.int64) for column in zip(*task.pieces, strict=True))
    pieces = Places(np.arange(len(starts)) + task.first_file, starts, stops - starts)
    return Chunk(pieces, task.locations, loaded.counts, loaded.content)


class ChunkReader[F: RecordFile]:
    """Reads the intact records of some files. A chunk's damage is in the log by the time that the chunk is given.

    Args:
        starts: For each file, the offset to read from, where a record must start.
        growing: The files are still being written, so an unfinished last record or a file that has gone is no damage.
        helpers: The `helper_threads` of a caller that has its own work for them.
        chunk_bytes: The size of a chunk of small values.
    """

    def __init__(
        self,
        files: Sequence[F],
        damage: DamageLog,
        starts: Sequence[int] | None = None,
        growing: bool = False,
        helpers: Executor | None = None,
        chunk_bytes: int | None = None,
    ) -> None:
        self.files: Final = files
        self.damage = damage
        # The end of each file's last intact record so far.
        self.reached = list(starts or [0] * len(files))
        # The files that were forbidden or had gone, by number.
        self.failures: dict[int, AccessError] = {}
        self._growing, self._helpers, self._planner = growing, helpers, Planner(chunk_bytes or CHUNK_BYTES)

    def found_values(self, count: int, chunk: Chunk[Any]) -> None:
        """Tell how many values were decoded from a chunk. Later chunks are sized to hold a steady number of values."""
        self._planner.values_per_record = max(1, count / max(1, chunk.records))

    def resize(self, chunk_bytes: int) -> None:
        """Give later chunks this size whatever their records, and decode them on the workers."""
        self._planner.chunk_bytes, self._planner.values_per_record = chunk_bytes, float("inf")

    def read[T](self, decode: Decode[T], executor: Executor | None = None) -> Generator[Chunk[T]]:
        # Where reading goes on in each file, which is past `reached` after damage.
        resume = list(self.reached)
        done, total = 0, sum(file.size for file in self.files) - sum(resume)
        with closing(self._guesses(decode, executor, resume)) as guesses:
            for loaded in guesses:
                number, piece = loaded.task.first_file, loaded.task.pieces[0]
                if _passed(loaded.task, resume):
                    continue
                if loaded.outcomes[0].first < resume[number]:
                    again = [piece._replace(start=resume[number])]
                    loaded = _load(decode, loaded.task._replace(pieces=again, guess=False))
                resume[number : number + len(loaded.counts)] = self._account_all(loaded)
                chunk = _chunk(loaded)
                size = int(chunk.pieces.size.sum())
                self._planner.bytes_per_record = size / max(1, chunk.records)
                done += size
                report_progress(done, total)
                yield chunk
        report_progress(total, total)

    def require_readable(self) -> None:
        """After a read: if not one of the files could be opened, that is an error rather than an empty result."""
        if self.files and len(self.failures) == len(self.files) and not any(self.reached):
            raise self.failures[0]

    def _guesses[T](self, decode: Decode[T], executor: Executor | None, resume: list[int]) -> Generator[_Loaded[T]]:
        """The chunks in order, each from where its worker took a record to start."""
        workers = _EXECUTOR_WORKERS if executor else self.files[0].location.concurrency if self.files else 1
        local = executor is None and workers > 1 and self.files[0].location.is_local
        plan = (task for task in self._planner.tasks(self.files, list(resume)) if not _passed(task, resume))
        if local and self.files[0].size - resume[0] > self._planner.largest_chunk:
            # The other chunks are better planned once this one has shown how large the values are.
            yield _load(decode, next(plan))
        for large_values, tasks in groupby(plan, lambda _: local and self._planner.large_values):
            if large_values:
                with nullcontext(self._helpers) if self._helpers else helper_threads() as helpers:
                    yield from _load_here(decode, tasks, helpers, resume)
            else:
                load = partial(_load, decode, turn=threading.Lock() if local else None)
                yield from ordered_map(load, tasks, workers, executor)

    def _account_all[T](self, loaded: _Loaded[T]) -> list[int]:
        """`_account` for each piece of a chunk."""
        first, pieces, told = loaded.task.first_file, loaded.task.pieces, len(loaded.outcomes)
        resume = [self._account(first + at, one, loaded.failures.get(at)) for at, one in enumerate(loaded.outcomes)]
        self.reached[first + told : first + len(pieces)] = ends = [piece.size for piece in pieces[told:]]
        return resume + ends

    def _account(self, number: int, outcome: Outcome, failure: AccessError | None) -> int:
        """Note the damage in one piece, and return where reading goes on in its file."""
        file, reached = self.files[number], self.reached[number]
        for start, stop in outcome.intact:
            if start > reached:
                self.damage.add(Damage(str(file.location), reached, start, DAMAGED))
            reached = stop
        self.reached[number] = reached
        if failure:
            self.failures[number] = failure
            if not (self._growing and isinstance(failure, MissingFileError)):
                self.damage.add_unreadable(file.location, failure, reached, file.size)
            return file.size
        if outcome.resume == file.size > reached and not self._growing:
            cause = CUT_OFF if outcome.cut_from is not None or file.size - reached < HEADER_SIZE else DAMAGED
            if not reached and (kind := other_format(file.location)):
                cause = f"not records: the file {kind}"
            self.damage.add(Damage(str(file.location), reached, file.size, cause))
        return outcome.resume
