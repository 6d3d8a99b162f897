"""Writing a V2 bundle."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO

from tfwire.checkpoints.formats import elements, slices
from tfwire.checkpoints.formats.base import VERSION, Destination, encode_name, shape_proto
from tfwire.checkpoints.formats.publish import Publisher
from tfwire.checkpoints.formats.publish import members as members
from tfwire.checkpoints.tensors import Array, Shape, TensorInfo, Tensors
from tfwire.protos import BundleEntryProto, BundleHeaderProto, VersionDef
from tfwire.protos.tensors import to_raw
from tfwire.wire.crc import mask
from tfwire.wire.ordered import slice_key
from tfwire.wire.table import TableWriter, write_summed

# A key that starts with a zero byte is a slice's. Only the surrogates that `encode_name` knows stand for bytes.
_UNFIT_KEY = re.compile("^\\Z|^\0|[\ud800-\udc7f\udd00-\udfff]")


def holds_name(name: str) -> bool:
    return not _UNFIT_KEY.search(name)


def obstacle(name: str, tensors: Tensors) -> str | None:
    info = tensors.info[name]
    return None if info.type.number and info.dtype != "resource" else info.dtype


def _entry(info: TensorInfo, shape: Shape) -> BundleEntryProto:
    return BundleEntryProto(dtype=info.type.enum, shape=shape_proto(shape))


def _write_values(file: BinaryIO, info: TensorInfo, array: Array) -> tuple[int, int]:
    """Returns the size and the CRC."""
    if info.type.itemsize:
        return array.nbytes, write_summed(file, to_raw(array).data)
    encode = elements.encode_strings if info.dtype == "string" else elements.encode_variants
    pieces, crc = encode(array.reshape(-1).tolist())
    return sum(map(file.write, pieces)), crc


def write(destination: Destination, tensors: Tensors) -> None:
    with Publisher(destination.location, destination.overwrite) as publisher:
        _write_bundle(publisher, tensors, destination)


def _write_bundle(publisher: Publisher, tensors: Tensors, destination: Destination) -> None:
    slicing, shards = destination.slicing, destination.shards
    entries: dict[bytes, bytes] = {}

    def parts() -> Iterator[tuple[bytes, TensorInfo, Array]]:
        for name, array in tensors.stream(tensors.info):
            key, info = encode_name(name), tensors.info[name]
            if len(slicing.get(name, ())) < 2:
                yield key, info, array
                continue
            whole = _entry(info, info.shape)
            whole.slices.extend(map(slices.to_proto, slicing[name]))
            entries[key] = whole.SerializeToString()
            for extents in slicing[name]:
                yield slice_key(key, extents), info, array[slices.box_of(extents, info.shape)]

    def with_shards() -> Iterator[tuple[int, bytes, TensorInfo, Array]]:
        """Shards take equal shares of the bytes, and a part goes where its middle falls."""
        total, done = sum(info.nbytes for info in tensors.info.values()) + 1, 0
        for key, info, array in parts():
            size = info.nbytes * array.size // max(1, info.size)
            yield (done + size // 2) * shards // total, key, info, array
            done += size

    pending = with_shards()
    part = next(pending, None)
    for shard in range(shards):
        with publisher.new_file() as file:
            offset = 0
            while part and part[0] == shard:
                _, key, info, array = part
                # Aligned values can be used straight from a mapped file.
                offset += file.write(bytes(-offset % (info.type.itemsize or 1)))
                entry = _entry(info, array.shape)
                size, crc = _write_values(file, info, array)
                entry.shard_id, entry.offset, entry.size, entry.crc32c = shard, offset, size, mask(crc)
                entries[key], offset = entry.SerializeToString(), offset + size
                part = next(pending, None)

    def write_index(file: BinaryIO, count: int) -> None:
        table = TableWriter(file)
        table.add(b"", BundleHeaderProto(num_shards=count, version=VersionDef(producer=VERSION)).SerializeToString())
        for key in sorted(entries):
            table.add(key, entries[key])
        table.finish()

    publisher.publish_bundle(write_index)
