"""Getting a byte range of a file into memory, with its checksum, as fast as memory or the network allows."""

from __future__ import annotations

from functools import cache, cached_property, reduce

from tfwire.errors import AccessError
from tfwire.files import Entry, Location
from tfwire.files.workers import ordered_map
from tfwire.wire.crc import POLYNOMIAL, crc32c

# A local read is checksummed in steps of this size, each while it is still in the cache.
_STEP = 512 << 10
# The constant 1, in the polynomial's reflected bit order.
_ONE = 1 << 31


def _multiply(a: int, b: int) -> int:
    product = 0
    for bit in range(32):
        if a & _ONE >> bit:
            product ^= b
        b = b >> 1 ^ POLYNOMIAL * (b & 1)
    return product


@cache
def _shift(size: int) -> int:
    """x^(8 size). The CRC of two pieces is the first one's times this, for the second's size, plus the second's."""
    return reduce(lambda power, bit: _multiply(_multiply(power, power), _ONE >> 8 * int(bit)), f"{size:b}", _ONE)


def piece_size(location: Location) -> int:
    """What one thread or request takes on. A store is fast only over many connections, so its pieces are smaller."""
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

        # The first piece is the short one, so that every CRC is shifted by one of few sizes.
        stops = [*range(summed - piece, 0, -piece)][::-1]
        pieces = zip([0, *stops], [*stops, len(data)], strict=True)
        with self.location.open() as reader:
            crcs = ordered_map(fetch_piece, pieces, workers)
            return reduce(lambda first, second: _multiply(first, _shift(piece)) ^ second, crcs)
