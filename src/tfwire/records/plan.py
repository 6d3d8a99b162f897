"""How files are divided into chunks. Small files share a chunk, and large ones are split."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfwire.files import Location
from tfwire.records.places import RecordFile
from tfwire.wire.framing import Piece
from tfwire.wire.headers import FOLLOW_FROM_BYTES

# When values average over this many bytes, a chunk is enlarged to hold enough of them. Below, the cache matters more.
_SMALL_VALUE, _GROWTH = 256, 3
# When values average over this size, NumPy calls on a chunk are too short for threads to run side by side.
_LARGE_VALUE = 512
# A request takes long whatever its size, so few remote files share a chunk.
_REMOTE_FILES = 2


class Task(NamedTuple):
    """The pieces of one chunk, which come from consecutive files."""

    first_file: int
    locations: list[Location]
    pieces: list[Piece]
    # Whether the records before these were large enough to be found by following their lengths.
    large_records: bool
    # Whether the piece starts in the middle of a file, where no record is known to start.
    guess: bool = False


class Planner:
    """Makes each task when it is needed, so that its size can suit the records seen so far."""

    def __init__(self, chunk_bytes: int) -> None:
        self.chunk_bytes = chunk_bytes
        # Both describe the latest chunk.
        self.bytes_per_record, self.values_per_record = 0.0, 1.0

    @property
    def largest_chunk(self) -> int:
        return self.chunk_bytes * _GROWTH

    @property
    def large_values(self) -> bool:
        return self.bytes_per_record / self.values_per_record >= _LARGE_VALUE

    def tasks(self, files: Sequence[RecordFile], starts: Sequence[int]) -> Iterator[Task]:
        number, start = 0, None
        while number < len(files):
            small_values = self.bytes_per_record / self.values_per_record <= _SMALL_VALUE
            room, file = self.chunk_bytes if small_values else self.largest_chunk, files[number]
            large = self.bytes_per_record >= FOLLOW_FROM_BYTES
            # A piece from the middle of a file may have to be read again, so it shares its chunk with no other.
            if start is not None or file.size - starts[number] > room:
                start = starts[number] if start is None else start
                # The rest of the file is divided evenly, so that the last piece is not tiny.
                stop = start + (file.size - start) // max(1, round((file.size - start) / room))
                yield Task(number, [file.location], [Piece(start, stop, file.size)], large, start > starts[number])
                number, start = (number + 1, None) if stop == file.size else (number, stop)
                continue
            task = Task(number, [], [], large)
            end = len(files) if file.location.is_local else min(number + _REMOTE_FILES, len(files))
            while number < end and (room := room - (size := files[number].size) + starts[number]) >= 0:
                task.locations.append(files[number].location)
                task.pieces.append(Piece(starts[number], size, size))
                number += 1
            yield task
