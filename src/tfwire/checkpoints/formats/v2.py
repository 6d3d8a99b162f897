"""Reading a V2 bundle: a sorted table of entries in PREFIX.index, which point into PREFIX.data-* files."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from tfwire.checkpoints.formats import Found, elements, recognize, slices
from tfwire.checkpoints.formats.base import check_version, encode_name, located, parsing
from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.ranges import Part, RangeReader
from tfwire.checkpoints.formats.recognize import lookups
from tfwire.checkpoints.tensors import Array, Shape, TensorInfo
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.files.workers import ordered_map
from tfwire.protos import BundleEntryProto, BundleHeaderProto, TensorShapeProto, dtypes
from tfwire.protos.codec import from_binary
from tfwire.protos.tensors import known_shape
from tfwire.units import first_few
from tfwire.wire.crc import crc32c, mask
from tfwire.wire.ordered import slice_key
from tfwire.wire.scan import key_of, scan
from tfwire.wire.spans import Spans
from tfwire.wire.table import Table

MAX_INDEX_SIZE = 1 << 30
_KEYS = {field.name: key_of(BundleEntryProto, field.name) for field in BundleEntryProto.DESCRIPTOR.fields}
_numpy_dtype = cache(lambda name: dtypes.BY_NAME[name].numpy)


class V2Reader(RangeReader):
    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        (index,) = found.files
        with parsing(index):
            if index.size > MAX_INDEX_SIZE:
                raise LimitError(f"an index of {index.size:,} bytes is past the limit of {MAX_INDEX_SIZE:,}")
            data = DataFile(index.location).read(0, index.size)
            view = memoryview(data)
            self.tables = [table := Table(lambda offset, size: view[offset : offset + size], len(data))]
            entries = dict(table.items())
            header = from_binary(BundleHeaderProto, entries.pop(b"", b""), "its header")
            if header.num_shards > recognize.MAX_SHARDS:
                raise LimitError(f"{header.num_shards:,} shards are past the limit of {recognize.MAX_SHARDS:,}")
            if header.num_shards < 1 or header.endianness not in BundleHeaderProto.Endianness.values():
                raise DamagedFileError("it has no V2 header; if it is a V1 checkpoint, give it another suffix")
        check_version(header.version, index.location)
        count = header.num_shards
        self.files = [DataFile(found.location + recognize.data_suffix(shard, count)) for shard in range(count)]
        self._order: elements.ByteOrder = "big" if header.endianness == BundleHeaderProto.BIG else "little"
        with parsing(index):
            self._list(entries)

    def _list(self, entries: dict[bytes, memoryview]) -> None:
        """Read the entries a column at a time. Those of slices have keys that start with a zero byte."""
        names = [key.decode(errors="surrogateescape") for key in entries]
        fields = scan(Spans.of(*entries.values()))
        if len(malformed := fields.malformed):
            raise DamagedFileError(f"the entry of {names[malformed[0]]!r} is not valid protobuf")
        types, shards, offsets, sizes = (
            fields.last(_KEYS[field]).varint() for field in ("dtype", "shard_id", "offset", "size")
        )
        sliced = fields.last(_KEYS["slices"]).present
        self._check_ranges(shards[~sliced], offsets[~sliced], sizes[~sliced])

        @cache
        def describe(shape: bytes, number: int, size: int) -> TensorInfo:
            dims = known_shape(from_binary(TensorShapeProto, shape, "its shape"))
            return TensorInfo.of(dims, dtypes.from_number(number), size)

        infos: list[TensorInfo] = []
        try:
            shapes = map(bytes, fields.last(_KEYS["shape"]))
            infos += map(describe, shapes, types.tolist(), (sizes * ~sliced).tolist())
        except TfwireError as error:
            raise located(error, f"tensor {names[len(infos)]!r}") from None
        crcs = fields.last(_KEYS["crc32c"]).fixed("<u4")
        self._rows = dict(zip(names, range(len(names)), strict=True))
        self._infos, self._columns = infos, [column.tolist() for column in (shards, offsets, sizes, crcs)]
        self.info = {name: info for name, info in zip(names, infos, strict=True) if name[0] != "\0"}
        self._slices: dict[str, list[slices.Extents]] = {}
        for name in (names[row] for row in np.flatnonzero(sliced).tolist()):
            if name not in self.info:
                raise DamagedFileError("a slice has slices of its own")
            entry = from_binary(BundleEntryProto, entries[encode_name(name)], f"tensor {name!r}")
            self._slices[name] = slices.from_protos(entry.slices)
            if not self.info[name].type.itemsize:
                rows = (self._slice_row(name, extents) for extents in self._slices[name])
                self.info[name] = self.info[name]._replace(nbytes=sum(infos[r].nbytes for r in rows if r is not None))

    def _check_ranges(self, shards: Array, offsets: Array, sizes: Array) -> None:
        ends = offsets + sizes
        if np.any((shards < 0) | (shards >= len(self.files)) | (offsets < 0) | (sizes < 0) | (ends < 0)):
            raise DamagedFileError("an entry lies outside the shards")
        self._ends = np.zeros(len(self.files), np.int64)
        np.maximum.at(self._ends, shards, ends)
        # Entries that shared their bytes would let a small file fill any memory.
        order = np.lexsort((offsets, shards))
        order = order[sizes[order] > 0]
        if np.any((offsets[order[1:]] < ends[order[:-1]]) & (shards[order[1:]] == shards[order[:-1]])):
            raise DamagedFileError("two entries claim the same bytes")

    def _slice_row(self, name: str, extents: slices.Extents) -> int | None:
        return self._rows.get(slice_key(encode_name(name), extents).decode(errors="surrogateescape"))

    def _part(self, row: int, name: str, box: slices.Box | None) -> Part:
        shards, offsets, sizes, crcs = self._columns
        info, size = self._infos[row], sizes[row]
        # Each string or variant takes at least one byte.
        if size != info.nbytes or (not info.type.itemsize and size < info.size):
            raise DamagedFileError(f"its entry gives {size:,} bytes for {info}")
        # An empty tensor's offset may be anything, even within another's range.
        return Part(shards[row], size and offsets[row], size, name, info.shape, box, crcs[row])

    def parts(self, name: str) -> Sequence[Part]:
        if name not in self._slices:
            return (self._part(self._rows[name], name, None),)
        info, parts = self.info[name], []
        for extents, box in zip(self._slices[name], slices.tiling(self._slices[name], info.shape), strict=True):
            row = self._slice_row(name, extents)
            if row is None or self._infos[row][:2] != (slices.shape_of(box), info.dtype):
                raise DamagedFileError(f"the index has no fitting entry for its slice (start, length) {list(extents)}")
            parts.append(self._part(row, name, box))
        return parts

    def decode(self, part: Part, data: memoryview, crc: int | None) -> Array:
        dtype = self.info[part.name].dtype
        if dtype in ("string", "variant"):
            decode = elements.decode_strings if dtype == "string" else elements.decode_variants
            flat, crc = decode(data, math.prod(part.shape), self._order)
            array = flat.reshape(part.shape)
        else:
            crc = crc32c(data) if crc is None else crc
            array = self._numbers(part.shape, _numpy_dtype(dtype), data)
        if mask(crc) != part.detail:
            raise DamagedFileError(
                f"bytes {part.offset:,} to {part.offset + part.size:,} have checksum {mask(crc):08x}, "
                f"not {part.detail:08x}"
            )
        return array

    def _numbers(self, shape: Shape, dtype: np.dtype[np.generic], data: memoryview) -> Array:
        if self._order == "big":
            width = dtype.itemsize // (2 if dtype.kind == "c" else 1)
            data = np.frombuffer(data, f"u{width}").byteswap().data
        return np.ndarray(shape, dtype, data)

    def shortfall(self, shard: int, end: int) -> str | None:
        problem, file = super().shortfall(shard, end), self.files[shard]
        if problem and not file.stat():
            # Downloads and scripts often save the only shard under the bare prefix.
            for other in recognize.siblings(file.location):
                if other.size == self._ends[shard] and not recognize.V2_SHARD.fullmatch(name := other.location.name):
                    return f"{problem}, but {name} has its size; rename that to {file.location.name}"
        return problem

    def missing_shards(self) -> dict[str, list[str]]:
        lost = {shard: list[str]() for shard, end in enumerate(self._ends) if end and not self.files[shard].stat()}
        for name in self.info if lost else ():
            with suppress(TfwireError):  # Reading the tensor will report this.
                for shard in {part.shard for part in self.parts(name)} & lost.keys():
                    lost[shard].append(name)
        causes = {shard: f"{self.files[shard].location}: {self.shortfall(shard, 0)}" for shard in lost}
        return {f"{causes[s]}; it holds {first_few(list(map(repr, names)), 5)}": names for s, names in lost.items()}

    def shard_problems(self) -> list[str]:
        ends = self._ends.tolist()
        used = [shard for shard, end in enumerate(ends) if end]
        problems = ordered_map(lambda shard: self.shortfall(shard, ends[shard]), used, lookups(self.found.location))
        return [f"{self.files[s].location}: {problem}" for s, problem in zip(used, problems, strict=True) if problem]
