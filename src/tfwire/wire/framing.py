"""The intact records in pieces of files, with no Python statement for each record unless there is damage.

A piece is a range of one file, and stands for the records that start in it. A stretch is some records that follow each
other with no gap. The rule, from any position: go to the next valid header. If its payload passes the checksum, that
is a record. If not, `salvage` says where to go on.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index
from tfwire.wire.crc import POLYNOMIAL, crc32c, mask, unmask
from tfwire.wire.headers import Headers, find_headers, follow_headers
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, LENGTH, is_intact
from tfwire.wire.salvage import Salvage
from tfwire.wire.spans import Spans, allocate
from tfwire.wire.varint import unaligned

type Bytes = NDArray[np.uint8]
# read_into(piece number, buffer, offset) fills a buffer from that piece's file.
type ReadInto = Callable[[int, memoryview, int], None]
# This much is read past a piece's stop, and usually holds the rest of its last record.
_READ_AHEAD = 1 << 14
# The buffer has this much further room for the rest of a larger record, so that it seldom has to be copied.
_SPARE = 1 << 20


class Piece(NamedTuple):
    """The records that start from `start` up to `stop`, in a file of `size` bytes."""

    start: int
    stop: int
    size: int


class Outcome(NamedTuple):
    """What became of one piece. Positions are the file's."""

    # The first valid header. A reader that arrives here or earlier would find the same records.
    # It is -1 if the piece was a guess and was given up.
    first: int
    # Where reading goes on.
    resume: int
    # The ranges that intact records fill. All else is damage.
    intact: list[tuple[int, int]]
    # If the file ends inside a record, where that record starts.
    cut_from: int | None


# The stretches of one piece, as ranges of header numbers, and its outcome.
type _Walked = tuple[list[tuple[int, int]], Outcome]


def _reset_word() -> int:
    """The word that, XORed with the CRC so far and appended, takes the CRC back to where it starts."""
    register = 0xFFFFFFFF
    for _ in range(32):
        register = (register ^ POLYNOMIAL) << 1 | 1 if register >> 31 else register << 1
    return register ^ 0xFFFFFFFF


_RESET = np.uint32(_reset_word())


class Records:
    """Records in a private buffer, patched so that one CRC call checks a whole stretch.

    Each stored checksum is replaced with the word that takes a running CRC back to its starting state, provided that
    the bytes before it are intact. The CRC of an intact stretch is then zero.
    """

    def __init__(self, buffer: Bytes, headers: Headers) -> None:
        self.spans = Spans(buffer, headers.starts, headers.ends)
        self.payloads = Spans(buffer, headers.starts + HEADER_SIZE, headers.ends - CHECKSUM.size)
        self.checksums = self._words[self.payloads.ends]
        self._length_crcs = headers.crcs
        self._store(headers.crcs ^ _RESET, unmask(self.checksums) ^ _RESET)

    @property
    def _words(self) -> NDArray[np.uint32]:
        return unaligned(self.payloads.buffer, "<u4")

    def _store(self, of_lengths: NDArray[np.uint32], of_payloads: NDArray[np.uint32]) -> None:
        self._words[self.spans.starts + LENGTH.size] = of_lengths
        self._words[self.payloads.ends] = of_payloads

    def select(self, rows: Index) -> Records:
        """Some of these records, in the same buffer."""
        some = copy(self)
        some.spans, some.payloads = self.spans[rows], self.payloads[rows]
        some.checksums, some._length_crcs = self.checksums[rows], self._length_crcs[rows]
        return some

    def all_intact(self) -> bool:
        starts, ends, data = self.spans.starts, self.spans.ends, self.spans.buffer.data
        gaps = np.flatnonzero(starts[1:] != ends[:-1])
        stretches = zip([*starts[:1], *starts[gaps + 1]], [*ends[gaps], *ends[-1:]], strict=True)
        return not any(crc32c(data[start:stop]) for start, stop in stretches)

    def unpatched(self) -> Spans:
        """The whole records, as they are in the file."""
        self._store(mask(self._length_crcs), self.checksums)
        return self.spans


class Framed(NamedTuple):
    """The intact records of some pieces."""

    records: Records
    # The number of records in each piece.
    counts: Index
    # Of the first piece at least. Any pieces after those are intact up to the ends of their files.
    outcomes: list[Outcome]


class Fetched:
    """Pieces side by side in one buffer. Only the last may stop short of its file's end."""

    def __init__(self, pieces: Sequence[Piece], read_into: ReadInto) -> None:
        self.pieces, self.read_into = pieces, read_into
        self.bases = bases = [0, *accumulate(piece.stop - piece.start for piece in pieces)]
        # Add this to a position in the file to get the one in the buffer.
        self.displacements = [base - piece.start for base, piece in zip(bases, pieces, strict=False)]
        last, displacement = pieces[-1], self.displacements[-1]
        self._filled = min(last.stop + _READ_AHEAD, last.size) + displacement
        self._room = min(last.stop + _READ_AHEAD + _SPARE, last.size) + displacement
        self.buffer = allocate(self._room)
        data = self.buffer.data
        for index, (start, stop) in enumerate(pairwise([*bases[:-1], self._filled])):
            if stop > start:
                read_into(index, data[start:stop], pieces[index].start)

    def extend(self, needed: int) -> None:
        """Read on in the last file, up to this position in the buffer."""
        if needed > (filled := self._filled):
            if needed > self._room:
                self.buffer, smaller = allocate(needed), self.buffer
                self.buffer[:filled] = smaller[:filled]
            self.read_into(len(self.pieces) - 1, self.buffer.data[filled:needed], filled - self.displacements[-1])


class _Chains:
    """The headers in fetched pieces, and the chains in which each one's record ends at the next."""

    def __init__(self, fetched: Fetched, follow_from: int | None) -> None:
        self.pieces, self.read_into, self.displacements = fetched.pieces, fetched.read_into, fetched.displacements
        self.bases = bases = fetched.bases
        headers = (
            None
            if follow_from is None
            else follow_headers(fetched.buffer, bases[-1], follow_from + self.displacements[0])
        )
        # A record that is cut off would lead into the next file, and might skip records there.
        if headers is None or (len(self.pieces) > 1 and not set(bases[:-1]) <= set(headers.starts.tolist())):
            headers = find_headers(fetched.buffer, bases[-1])
        self.headers = starts, ends, _ = headers
        self.bounds = np.searchsorted(starts, bases).tolist()
        # After these headers, the next one found is not where the record ends.
        self.breaks = [*np.flatnonzero(ends[:-1] != starts[1:]).tolist(), len(starts) - 1]
        reaches = ends[[index for index in self.breaks if index >= self.bounds[-2]]]
        fetched.extend(int(reaches[reaches <= self.pieces[-1].size + self.displacements[-1]].max(initial=0)))
        self.buffer = fetched.buffer

    @property
    def _unbroken(self) -> bool:
        """Whether one chain runs through all the pieces, to the end of each one's file, as with most small files."""
        (starts, ends, _), bounds = self.headers, self.bounds
        return (
            len(self.breaks) == 1
            and bounds[-2] < len(starts)
            and ends[-1] == self.pieces[-1].size + self.displacements[-1]
            and starts[bounds[:-1]].tolist() == self.bases[:-1]
        )

    def walk(self, number: int, suspect: bool, guess: bool = False) -> _Walked:
        """Follow the chain of headers through one piece. Payloads count as intact unless it is `suspect`."""
        piece, displacement, data = self.pieces[number], self.displacements[number], self.buffer.data
        start_of, end_of = self.headers.starts.item, self.headers.ends.item
        index, bound = self.bounds[number : number + 2]
        first = position = start_of(index) - displacement if index < bound else piece.stop
        salvage = Salvage(partial(self.read_into, number), piece.size)
        stretches, intact, cut_from = [], [], None
        while index < bound:
            last = min(self.breaks[bisect_left(self.breaks, index)], bound - 1)
            stop = last + (end_of(last) - displacement <= piece.size)
            if suspect:
                stop = next((at for at in range(index, stop) if not is_intact(data[start_of(at) : end_of(at)])), stop)
            if stop > index:
                stretches.append((index, stop))
                position = end_of(stop - 1) - displacement
                intact.append((start_of(index) - displacement, position))
            if stop <= last:
                start, end = start_of(stop) - displacement, end_of(stop) - displacement
                if end > piece.size:
                    position, cut_from = piece.size, start
                elif (resumed := salvage.resume(start, end, piece.stop if guess else piece.size)) is None:
                    return [], Outcome(-1, piece.stop, [], None)
                else:
                    position = resumed
            index = bound if position >= piece.stop else int(self.headers.starts.searchsorted(position + displacement))
        return stretches, Outcome(first, max(position, piece.stop), intact, cut_from)

    def _walk_all(self) -> list[_Walked]:
        return [self.walk(number, suspect=False) for number in range(len(self.pieces))]

    def _framed(self, walks: list[_Walked]) -> Framed:
        headers, outcomes = self.headers, [outcome for _, outcome in walks]
        counts = np.array([sum(stop - start for start, stop in stretches) for stretches, _ in walks], np.int64)
        if counts.sum() < len(headers.starts):
            chosen = np.zeros(len(headers.starts), bool)
            for stretches, _ in walks:
                for start, stop in stretches:
                    chosen[start:stop] = True
            headers = headers.select(chosen)
        return Framed(Records(self.buffer, headers), counts, outcomes)

    def unchecked(self) -> Framed:
        """The records, provided that they are `all_intact`."""
        if self._unbroken:
            start, _, size = self.pieces[0]
            first = Outcome(start, size, [(start, size)], None)
            return Framed(Records(self.buffer, self.headers), np.diff(self.bounds), [first])
        return self._framed(self._walk_all())

    def salvaged(self, failed: Records, guess: bool) -> Framed:
        """After the `unchecked` records have failed: walk again through each piece that has a stretch which fails."""
        walks, data = self._walk_all(), self.buffer.data
        suspects = [
            number
            for number, ((_, outcome), displacement) in enumerate(zip(walks, self.displacements, strict=True))
            if any(crc32c(data[start + displacement : stop + displacement]) for start, stop in outcome.intact)
        ]
        failed.unpatched()
        for number in suspects:
            walks[number] = self.walk(number, suspect=True, guess=guess)
        return self._framed(walks)


def frame_pieces(fetched: Fetched, follow: bool = False, guess: bool = False) -> Framed:
    """`follow` says that the records are probably large, which changes the speed and not the result.

    `guess` says that the piece may not start at a record. Damage that runs on past its stop is then left to the
    caller, who knows where records start; otherwise every piece of one long damaged range would walk all of it.
    """
    chains = _Chains(fetched, fetched.pieces[0].start if follow else None)
    if (framed := chains.unchecked()).records.all_intact():
        return framed
    if follow:
        # Salvage needs the headers inside damaged records too.
        return frame_pieces(Fetched(fetched.pieces, fetched.read_into), guess=guess)
    return chains.salvaged(framed.records, guess)


def frame_bytes(data: bytes, follow: bool = False) -> Framed:
    """As `frame_pieces`, for one whole file in memory."""

    def read_into(_: int, buffer: memoryview, offset: int) -> None:
        buffer[:] = memoryview(data)[offset : offset + len(buffer)]

    return frame_pieces(Fetched([Piece(0, len(data), len(data))], read_into), follow)


def frame_unchecked(fetched: Fetched, start: int) -> Framed:
    """Follow the lengths from this offset in the first file. The result counts only if its records are `all_intact`."""
    return _Chains(fetched, start).unchecked()
