"""Where the records of a chunk lie in their files, and reading records back from those places."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.arrays.grouping import changes, groups
from tfwire.errors import DamagedFileError
from tfwire.files import Location
from tfwire.files.workers import ordered_map
from tfwire.records.damage import Damage
from tfwire.wire.framing import Records
from tfwire.wire.headers import headers_at
from tfwire.wire.records import is_intact
from tfwire.wire.spans import Spans, allocate


class RecordFile(Protocol):
    """What a listing knows about a file of records. An `Entry` is one."""

    @property
    def location(self) -> Location: ...

    @property
    def size(self) -> int: ...


class Places(NamedTuple):
    """Byte ranges of files. Each file is given by its number in a list that the caller has."""

    file: Index
    offset: Index
    size: Index

    def select(self, chosen: NDArray[Any] | slice) -> Places:
        return Places(self.file[chosen], self.offset[chosen], self.size[chosen])


class Chunk[T](NamedTuple):
    """What was decoded from one buffer of intact records. The buffer holds pieces of files, back to back."""

    # For each piece: its file and range, that file's location, and its number of records.
    pieces: Places
    locations: Sequence[Location]
    counts: Index
    content: T

    @property
    def records(self) -> int:
        return int(self.counts.sum())

    def _find(self, positions: Index) -> tuple[Index, Index]:
        """For positions in the buffer, the piece that holds each and the offset in its file."""
        bases = arrow.offsets_of(self.pieces.size)[:-1]
        piece = np.searchsorted(bases, positions, side="right") - 1
        return piece, positions + (self.pieces.offset - bases).take(piece)

    def locate(self, spans: Spans) -> Places:
        """Where these ranges of the buffer lie in the files."""
        piece, offsets = self._find(spans.starts)
        return Places(self.pieces.file.take(piece), offsets, spans.sizes)

    def invalid(self, spans: Spans, cause: str) -> Iterator[Damage]:
        """Damage for ranges of the buffer that pass their checksums but make no sense."""
        for piece, start, size in np.column_stack([*self._find(spans.starts), spans.sizes]).tolist():
            yield Damage(str(self.locations[piece]), start, start + size, cause)


def fetch_records(files: Sequence[RecordFile], places: Places) -> Chunk[Records]:
    """Read whole records from where `Chunk.locate` found them, in the order given, and check them again."""
    bounds = arrow.offsets_of(places.size)
    # Records that are neighbours in a file form one piece, which takes one read.
    begins = changes(places.file, places.offset - bounds[:-1])
    firsts = np.append(np.flatnonzero(begins), len(begins))
    pieces = Places(places.file[begins], places.offset[begins], np.diff(bounds[firsts]))
    locations = [files[number].location for number in pieces.file.tolist()]
    buffer, bases, offsets = allocate(int(bounds[-1])), bounds[firsts].tolist(), pieces.offset.tolist()

    def read(group: list[int]) -> None:
        with locations[group[0]].open() as reader:
            for piece in group:
                reader.read_into(buffer[bases[piece] : bases[piece + 1]], offsets[piece])

    # A local file is opened once for all its pieces. A store gets many requests at a time.
    if not locations or locations[0].is_local:
        for _, group in groups(pieces.file):
            read(group.tolist())
    else:
        list(ordered_map(read, ([piece] for piece in range(len(locations))), locations[0].concurrency))

    headers, valid = headers_at(buffer, bounds[:-1])
    valid &= headers.ends == bounds[1:]
    if valid.all():
        records = Records(buffer, headers)
        if records.all_intact():
            return Chunk(pieces, locations, np.diff(firsts), records)
        valid[:] = list(map(is_intact, records.unpatched()))
    file, offset, size = (int(column[np.argmin(valid)]) for column in places)
    cause = "no longer an intact record; the file has changed since it was read"
    raise DamagedFileError(str(Damage(str(files[file].location), offset, offset + size, cause)))
