"""Getting a byte range of a file into memory, with its checksum, as fast as memory or the network allows."""

from functools import cached_property, reduce

from tfwire.errors import AccessError
from tfwire.files import Entry, Location
from tfwire.files.workers import ordered_map
from tfwire.wire.crc import crc32c, crc32c_combine

# A local read is checksummed in steps of this size, each while it is still in the cache.
_STEP = 512 << 10


def piece_size(location: Location) -> int:
    """How many bytes one thread or request fetches. A store is fast only over many connections, so it gets fewer."""
    return 8 << 20 if location.is_local else 2 << 20


def require_unchanged(entry: Entry) -> None:
    now = entry.location.find()
    if not now or (now.size, now.version) != (entry.size, entry.version):
        raise AccessError(f"{entry.location}: was changed or removed after the checkpoint was opened; open it again")


class DataFile:
    """A file that holds tensors. It is looked at only when first needed."""

    def __init__(self, location: Location, entry: Entry | None = None) -> None:
        self.location = location
        self._entry = entry

    def stat(self, needed: int = 0) -> Entry | None:
        """None if the file is missing. One that was too short is looked at again, as it may still be arriving."""
        if not self._entry or self._entry.size < needed:
            self._entry = self.location.find()
        return self._entry

    @cached_property
    def mapped(self) -> memoryview:
        return self.location.map()

    def read(self, offset: int, size: int) -> bytes:
        with self.location.open() as reader:
            return reader.read(offset, size)

    def fetch(self, data: memoryview, offset: int, summed: int, workers: int) -> int:
        """Fill `data` from `offset`, unless it is part of `mapped`. Returns the CRC of its first `summed` bytes."""
        piece = piece_size(self.location)
        step = _STEP if self.location.is_local and not data.readonly else piece

        def fetch_piece(bounds: tuple[int, int]) -> int:
            crc = 0
            for start in range(*bounds, step):
                stop = min(start + step, bounds[1])
                if not data.readonly:
                    reader.read_into(data[start:stop], offset + start)
                crc = crc32c(data[start : min(stop, summed)], crc)
            return crc

        # The first piece is the short one, so that all CRCs are combined at the same size, which is quickest.
        stops = [*range(summed - piece, 0, -piece)][::-1]
        pieces = zip([0, *stops], [*stops, len(data)], strict=True)
        with self.location.open() as reader:
            crcs = ordered_map(fetch_piece, pieces, workers)
            return reduce(lambda first, second: crc32c_combine(first, second, piece), crcs)
