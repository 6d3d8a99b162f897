"""The shards of a data set as one series of decoded chunks, whether they are compressed or not."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tfwire.arrays import Index
from tfwire.datasets.find import DataSet
from tfwire.datasets.probe import Probe, probe
from tfwire.errors import AccessError, DamagedFileError, MissingFileError, TfwireError
from tfwire.files import Entry, Location
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import Damage, DamageLog
from tfwire.records.places import Chunk, Places
from tfwire.records.streams import frame_stream
from tfwire.units import first_few
from tfwire.wire.framing import Records
from tfwire.wire.spans import Spans

# Chunks are large, so that a NumPy call on one feature outlasts handing the GIL to another thread. The first is
# small. It shows how much memory a byte takes once it is decoded, and the chunks under way then fit a budget.
FIRST_CHUNK_BYTES, MOST_CHUNK_BYTES = 2 << 20, 24 << 20
_BUDGET_BYTES = 240 << 20
# A small compressed file could otherwise make us hold gigabytes for a single record.
MOST_COMPRESSED_RECORD = 512 << 20
MISSING = "missing"


class Shard(NamedTuple):
    location: Location
    size: int
    compression: str | None


class ShardPart[T](NamedTuple):
    """What was decoded from some consecutive records."""

    content: T
    # Where each record lies, and its number in its shard. In a compressed shard, offsets count decompressed bytes.
    places: Places
    numbers: Index
    # What could not be read, among these records or just before them.
    damage: list[Damage]


def _shard(entry: Entry) -> Shard:
    try:
        found = probe(entry.location)
    except AccessError:
        # Reading the shard fails in the same way, after the rows before it.
        found = Probe(None, False, False)
    if found.events:
        raise TfwireError(f"{entry.location}: is an event file, not a data set")
    return Shard(entry.location, entry.size, found.compression)


def open_shards(dataset: DataSet) -> list[Shard]:
    location = dataset.shards[0].location
    return list(ordered_map(_shard, dataset.shards, 1 if location.is_local else location.concurrency))


def missing_shards(dataset: DataSet, salvage: bool) -> list[Damage]:
    if dataset.missing and not salvage:
        total = len(dataset.missing) + len(dataset.shards)
        raise MissingFileError(
            f"{dataset.path}: {len(dataset.missing):,} of {total:,} shards missing: {first_few(dataset.missing, 3)}"
        )
    return [Damage(str(location), 0, 0, MISSING) for location in dataset.missing]


def _plain_blocks(shard: Shard, size: int) -> Iterator[bytes]:
    for start in range(0, shard.size, size):
        with shard.location.open() as reader:
            block = reader.read(start, min(size, shard.size - start))
        yield block


def stream_chunks(shard: Shard, number: int, damage: DamageLog, block_bytes: int) -> Iterator[Chunk[Records]]:
    """The records of one shard from its start, on the calling thread."""
    if not shard.compression:
        yield from frame_stream(_plain_blocks(shard, block_bytes), shard.location, damage, number)
        return
    from tfwire.records.compressed import Decompressor

    content = Decompressor(shard)
    yield from frame_stream(content.blocks(block_bytes), shard.location, damage, number, MOST_COMPRESSED_RECORD)
    if content.fault:
        cause = (
            f"{content.fault} in its {shard.compression.upper()} stream, after {content.position:,} bytes of content"
        )
        damage.add(Damage(str(shard.location), 0, 0, cause))


class _Taken[T](NamedTuple):
    content: T
    places: Places
    damage: list[Damage]


def _with_spans[T](decode: Callable[[Spans], T], records: Records) -> tuple[T, Spans]:
    # The spans are only for finding places, so they need not keep the buffer alive.
    return decode(records.payloads), Spans(np.empty(0, np.uint8), records.spans.starts, records.spans.ends)


def _drain(log: DamageLog) -> list[Damage]:
    found, log.found = log.found, []
    return found


def _next_size(stored: int, content: object, workers: int) -> int:
    growth = 1 + getattr(content, "nbytes", 0) / max(1, stored)
    return max(FIRST_CHUNK_BYTES // 8, min(MOST_CHUNK_BYTES, int(_BUDGET_BYTES / (workers + 3) / growth)))


def _plain[T](shards: list[Shard], decode: Callable[[Spans], T]) -> Generator[_Taken[T]]:
    reader = ChunkReader(shards, DamageLog(), chunk_bytes=FIRST_CHUNK_BYTES)
    with closing(reader.read(partial(_with_spans, decode))) as chunks:
        for chunk in chunks:
            content, spans = chunk.content
            reader.resize(_next_size(int(chunk.pieces.size.sum()), content, shards[0].location.concurrency))
            yield _Taken(content, chunk.locate(spans), _drain(reader.damage))
    reader.require_readable()


def _compressed[T](shards: list[Shard], decode: Callable[[Spans], T]) -> Generator[_Taken[T]]:
    """The calling thread decompresses, while the workers decode."""

    def framed() -> Iterator[tuple[Spans, Places, list[Damage]]]:
        log = DamageLog()
        for number, shard in enumerate(shards):
            for chunk in stream_chunks(shard, number, log, 2 * FIRST_CHUNK_BYTES):
                yield chunk.content.payloads, chunk.locate(chunk.content.spans), _drain(log)
            if log.found:
                yield Spans.of(), Places(*np.empty((3, 0), np.int64)), _drain(log)

    with closing(ordered_map(lambda task: _Taken(decode(task[0]), *task[1:]), framed(), THREADS)) as taken:
        yield from taken


def read_parts[T](shards: Sequence[Shard], decode: Callable[[Spans], T]) -> Generator[ShardPart[T]]:
    """Decode the intact records of all shards, side by side, and give the results in order."""
    first, counts = 0, np.zeros(len(shards), np.int64)
    for compressed, group in groupby(shards, lambda shard: bool(shard.compression)):
        alike = list(group)
        with closing((_compressed if compressed else _plain)(alike, decode)) as results:
            for content, places, damage in results:
                files = places.file + first
                numbers = np.arange(len(files)) - files.searchsorted(files) + counts.take(files)
                np.add.at(counts, files, 1)
                yield ShardPart(content, places._replace(file=files), numbers, damage)
        first += len(alike)


def first_damage[T](part: ShardPart[T], shards: Sequence[Shard]) -> tuple[Damage, int]:
    """The earliest damage of a part, and how many of its records precede that."""
    numbers = {str(shard.location): number for number, shard in enumerate(shards)}
    damage = min(part.damage, key=lambda item: (numbers[item.file], item.start == item.stop, item.start))
    file, places = numbers[damage.file], part.places
    return damage, int(np.count_nonzero((places.file < file) | (places.file == file) & (places.offset < damage.start)))


def invalid_ranges(places: Places, shards: Sequence[Shard], cause: str) -> Iterable[Damage]:
    """Damage for records that pass their checksums but make no sense. Neighbours form one range."""
    ends = places.offset + places.size
    apart = (places.file[1:] != places.file[:-1]) | (places.offset[1:] != ends[:-1])
    firsts, lasts = np.append(True, apart), np.append(apart, True)
    ranges = zip(places.file[firsts].tolist(), places.offset[firsts].tolist(), ends[lasts].tolist(), strict=True)
    return [Damage(str(shards[file].location), start, stop, cause) for file, start, stop in ranges]


def damage_error(damage: Damage) -> DamagedFileError:
    return DamagedFileError(f"{damage}; salvage=True (--salvage) reads on past damage")
