"""Where each record of an opened data set lies, and reading records by their numbers."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from tfwire.arrays import Index, arrow
from tfwire.datasets.shards import Shard, damage_error, read_parts, stream_chunks
from tfwire.errors import DamagedFileError
from tfwire.records.damage import Damage, DamageLog
from tfwire.records.places import Places, fetch_records
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, header, is_intact
from tfwire.wire.spans import Spans

if TYPE_CHECKING:
    from tfwire.records.compressed import Bookmarks

# Random access into compressed shards keeps at most this many states of the decompressor, this far apart or more.
_MOST_BOOKMARKS, _LEAST_SPACING = 2048, 1 << 18


class RecordIndex:
    """Records are numbered through all shards. It holds no open file, so it survives a fork and can be pickled."""

    def __init__(self, shards: list[Shard], counts: list[int]) -> None:
        self.shards = shards
        # The number of the first record of each shard, and after those the number of records.
        self.firsts = arrow.offsets_of(np.array(counts, np.int64))
        # A list is quicker for one number at a time.
        self._firsts: list[int] = self.firsts.tolist()
        # The offset and the size of each record, by shard. A shard whose count TFDS gave is read only when needed.
        self._places: dict[int, tuple[Index, Any]] = {}
        self._bookmarks: dict[int, Bookmarks] = {}

    @classmethod
    def of(cls, shards: list[Shard], places: list[list[Places]]) -> RecordIndex:
        index = cls(shards, [sum(len(part.file) for part in parts) for parts in places])
        for number, parts in enumerate(places):
            index._keep(number, parts)
        return index

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_bookmarks": {}}

    def __len__(self) -> int:
        return self._firsts[-1]

    @property
    def allows_jumps(self) -> bool:
        """Whether any record can be read at little more cost than its own bytes."""
        return len(self._places) == len(self.shards) and not any(shard.compression for shard in self.shards)

    def origins(self, records: Index) -> tuple[Index, Index]:
        """The shard of each record, and its number there."""
        shards = self.firsts.searchsorted(records, "right") - 1
        return shards, records - self.firsts[shards]

    def _keep(self, number: int, parts: list[Places]) -> None:
        offsets = np.concatenate([np.empty(0, np.int64), *(part.offset for part in parts)])
        sizes = np.concatenate([np.empty(0, np.uint32), *(part.size.astype(np.uint32) for part in parts)])
        if len(offsets) != self.firsts[number + 1] - self.firsts[number]:
            raise self._miscounted(number)
        self._places[number] = offsets, sizes

    def _miscounted(self, number: int) -> DamagedFileError:
        count = self.firsts[number + 1] - self.firsts[number]
        return DamagedFileError(
            f"{self.shards[number].location}: does not have the {count:,} records that were expected when it was opened"
        )

    def _shard_places(self, number: int) -> tuple[Index, Any]:
        if number not in self._places:
            found = []
            with closing(read_parts([self.shards[number]], len)) as parts:
                for part in parts:
                    if part.damage:
                        raise damage_error(part.damage[0])
                    found.append(part.places)
            self._keep(number, found)
        return self._places[number]

    def _decompressed(self, number: int, offset: int, size: int) -> bytes:
        if number not in self._bookmarks:
            from tfwire.records.compressed import Bookmarks

            total = sum(int(offsets[-1]) for offsets, _ in self._places.values() if len(offsets))
            self._bookmarks[number] = Bookmarks(self.shards[number], max(total // _MOST_BOOKMARKS, _LEAST_SPACING))
        return self._bookmarks[number].read(offset, size)

    def message(self, record: int) -> memoryview:
        """One record's message, without the fixed cost of arrays."""
        number = bisect_right(self._firsts, record) - 1
        shard, (offsets, sizes), row = (
            self.shards[number],
            self._shard_places(number),
            record - self._firsts[number],
        )
        offset, size = offsets.item(row), sizes.item(row)
        if shard.compression:
            data = memoryview(self._decompressed(number, offset, size))
        else:
            with shard.location.open() as reader:
                data = memoryview(reader.read(offset, size))
        message = data[HEADER_SIZE : -CHECKSUM.size]
        if data[:HEADER_SIZE] != header(len(message)) or not is_intact(data):
            raise DamagedFileError(
                str(Damage(str(shard.location), offset, offset + size, "no longer an intact record"))
            )
        return message

    def messages(self, records: Index) -> Spans:
        """In the order given. Neighbours are read together."""
        if any(shard.compression for shard in self.shards):
            return Spans.of(*map(self.message, records.tolist()))
        shards, rows = self.origins(records)
        places = Places(shards, np.empty_like(rows), np.empty_like(rows))
        order = np.argsort(shards, kind="stable")
        for these in np.split(order, np.flatnonzero(np.diff(shards[order])) + 1) if len(order) else ():
            offsets, sizes = self._shard_places(int(shards[these[0]]))
            places.offset[these], places.size[these] = offsets[rows[these]], sizes[rows[these]]
        return fetch_records(self.shards, places).content.payloads

    def in_sequence(self, start: int, stop: int, block_bytes: int) -> Iterator[tuple[Index, Spans]]:
        """A range of records of one shard, with their numbers, by reading that shard from its start."""
        number = int(self.firsts.searchsorted(start, "right")) - 1
        known, damage = self._places.get(number), DamageLog()
        first, end = self.firsts[number : number + 2].tolist()
        reached = first
        for chunk in stream_chunks(self.shards[number], number, damage, block_bytes):
            messages = chunk.content.payloads
            if known:
                # What is not in the index was left out as damage when the data set was opened.
                offsets = chunk.locate(chunk.content.spans).offset
                messages = messages[known[0].take(known[0].searchsorted(offsets), mode="clip") == offsets]
                if known[0].searchsorted(offsets[-1], "right") != reached - first + len(messages):
                    break
            elif damage.found:
                break
            records, reached = np.arange(reached, reached + len(messages)), reached + len(messages)
            if len(rows := np.flatnonzero((records >= start) & (records < stop))):
                yield records[rows], messages[rows]
            if stop <= reached and stop < end:
                return
        if damage.found and (not known or reached != end):
            raise damage_error(damage.found[-1])
        if reached != end:
            raise self._miscounted(number)
