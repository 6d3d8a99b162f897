"""Writing a V2 bundle."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, repeat
from operator import attrgetter
from typing import BinaryIO

import numpy as np

from tfwire.checkpoints.formats import elements, slices
from tfwire.checkpoints.formats.base import VERSION, Destination, encode_name, shape_proto
from tfwire.checkpoints.formats.publish import Publisher
from tfwire.checkpoints.formats.publish import members as members
from tfwire.checkpoints.tensors import TYPES, Array, Shape, Tensors, batches
from tfwire.protos import BundleEntryProto, BundleHeaderProto, VersionDef
from tfwire.protos.tensors import to_raw
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.ordered import slice_key
from tfwire.wire.scan import key_of
from tfwire.wire.table import TableWriter, write_summed
from tfwire.wire.varint import MAX_SIZE as MAX_VARINT_SIZE
from tfwire.wire.varint import encode_varints

# A key that starts with a zero byte is a slice's. Only the surrogates that `encode_name` knows stand for bytes.
_UNFIT_KEY = re.compile("^\\Z|^\0|[\ud800-\udc7f\udd00-\udfff]")
# Up to this size, copying an array's bytes is quicker than making a view of them.
_COPIED_SIZE = 16 << 10
# Those copies are gathered into writes of about this size.
_WRITE_SIZE = 256 << 10


def holds_name(name: str) -> bool:
    return (name.isascii() and name >= "\1") or not _UNFIT_KEY.search(name)


def obstacle(name: str, tensors: Tensors) -> str | None:
    info = tensors.info[name]
    return None if info.type.number and info.dtype != "resource" else info.dtype


@lru_cache(maxsize=1024)
def _entry_head(dtype: str, shape: Shape, shard: int) -> bytes:
    """The fields that many entries share. They come first, so the others can be appended to them."""
    return BundleEntryProto(dtype=TYPES[dtype].enum, shape=shape_proto(shape), shard_id=shard).SerializeToString()


def _number_fields(field: str, values: Array) -> list[bytes]:
    """Each number as a field of an entry. Protobuf leaves out a zero."""
    encoded, sizes = encode_varints(values)
    rows = np.zeros((len(values), 1 + MAX_VARINT_SIZE), np.uint8)
    rows[:, 0] = key_of(BundleEntryProto, field) * (values != 0)
    rows[:, 1:][np.arange(MAX_VARINT_SIZE) < sizes[:, None]] = encoded
    # NumPy drops the zeros at the end of a string, and the last byte of a varint is zero only for zero.
    fields: list[bytes] = rows.view(f"S{1 + MAX_VARINT_SIZE}").ravel().tolist()
    return fields


class _Shard:
    """Writes the values of one data file, and keeps what their entries need."""

    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self._number, self._end = file, number, 0
        self._keys, self._heads = list[bytes](), list[bytes]()
        self._offsets, self._sizes, self._crcs = list[int](), list[int](), list[int]()

    def add(self, keys: list[bytes], dtypes: list[str], arrays: list[Array]) -> None:
        end, gathered = self._end, bytearray()
        for dtype, array in zip(dtypes, arrays, strict=True):
            stored, size = array.dtype, array.nbytes
            # Aligned values can be used straight from a mapped file.
            if end % stored.itemsize and not stored.hasobject:
                gathered += (padding := bytes(-end % stored.itemsize))
                end += len(padding)
            if is_small := size <= _COPIED_SIZE and stored.isnative and not stored.hasobject:
                crc = crc32c(data := array.tobytes())
                gathered += data
            if not is_small or len(gathered) > _WRITE_SIZE:
                self._file.write(gathered)
                gathered.clear()
                if not is_small:
                    size, crc = self._write_alone(dtype, array)
            self._offsets.append(end)
            self._sizes.append(size)
            self._crcs.append(crc)
            end += size
        self._file.write(gathered)
        self._end = end
        self._keys += keys
        self._heads += map(_entry_head, dtypes, map(attrgetter("shape"), arrays), repeat(self._number))

    def _write_alone(self, dtype: str, array: Array) -> tuple[int, int]:
        """Returns the size and the CRC."""
        if not array.dtype.hasobject:
            return array.nbytes, write_summed(self._file, to_raw(array).data)
        encode = elements.encode_strings if dtype == "string" else elements.encode_variants
        pieces, crc = encode(array.reshape(-1).tolist())
        return sum(map(self._file.write, pieces)), crc

    def entries(self) -> Iterator[tuple[bytes, bytes]]:
        """The protobuf runtime would take longer to build an entry than it takes to write a small tensor."""
        crcs = np.empty(len(self._crcs), "u1,<u4")
        crcs["f0"], crcs["f1"] = key_of(BundleEntryProto, "crc32c"), mask(np.array(self._crcs, np.uint32))
        offsets = _number_fields("offset", np.array(self._offsets, np.int64))
        sizes = _number_fields("size", np.array(self._sizes, np.int64))
        fields = zip(self._heads, offsets, sizes, crcs.view("V5").tolist(), strict=True)
        return zip(self._keys, map(b"".join, fields), strict=True)


def write(destination: Destination, tensors: Tensors) -> None:
    with Publisher(destination.location, destination.overwrite) as publisher:
        _write_bundle(publisher, tensors, destination)


def _parts(tensors: Tensors, destination: Destination) -> Iterator[tuple[int, list[bytes], list[str], list[Array]]]:
    """Tensors and slices in groups, each with its shard and their keys, dtypes and arrays.

    Shards take equal shares of the bytes, and a part goes to the one that its middle falls in.
    """
    total, done = sum(map(attrgetter("nbytes"), tensors.info.values())) + 1, 0
    for batch in batches(tensors.info, tensors.info):
        stored = tensors.read(batch)
        whole = [name for name in batch if name not in destination.slicing]
        keys, infos = list(map(encode_name, whole)), list(map(tensors.info.__getitem__, whole))
        arrays = list(map(stored.__getitem__, whole))
        for name in filter(destination.slicing.__contains__, batch):
            info = tensors.info[name]
            for extents in destination.slicing[name]:
                keys.append(slice_key(encode_name(name), extents))
                arrays.append(part := stored[name][slices.box_of(extents, info.shape)])
                infos.append(info._replace(nbytes=info.nbytes * part.size // max(1, info.size)))
        sizes = np.array([info.nbytes for info in infos])
        shards = ((done + sizes.cumsum() - sizes / 2) * destination.shards // total).astype(int)
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(shards)) + 1), len(keys)]):
            yield shards.item(start), keys[start:stop], [info.dtype for info in infos[start:stop]], arrays[start:stop]
        done += int(sizes.sum())
        del stored, arrays


def _write_bundle(publisher: Publisher, tensors: Tensors, destination: Destination) -> None:
    # TensorFlow stores a tensor of one slice as a plain one.
    slicing = {name: extents for name, extents in destination.slicing.items() if len(extents) > 1}
    entries: dict[bytes, bytes] = {}
    for name, extents in slicing.items():
        shape, dtype, _ = tensors.info[name]
        listed = BundleEntryProto(slices=map(slices.to_proto, extents))
        entries[encode_name(name)] = _entry_head(dtype, shape, 0) + listed.SerializeToString()
    pending = _parts(tensors, destination._replace(slicing=slicing))
    part = next(pending, None)
    for number in range(destination.shards):
        with publisher.new_file() as file:
            shard = _Shard(file, number)
            while part and part[0] == number:
                shard.add(*part[1:])
                part = next(pending, None)
        entries.update(shard.entries())

    def write_index(file: BinaryIO, count: int) -> None:
        table = TableWriter(file)
        table.add(b"", BundleHeaderProto(num_shards=count, version=VersionDef(producer=VERSION)).SerializeToString())
        keys = sorted(entries)
        table.add_small(keys, list(map(entries.__getitem__, keys)))
        table.finish()

    publisher.publish_bundle(write_index)
