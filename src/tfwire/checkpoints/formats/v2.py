"""Reading a V2 bundle: a sorted table of entries in PREFIX.index, which point into PREFIX.data-* files."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import repeat

import numpy as np

from tfwire.checkpoints.formats import Found, elements, recognize, slices
from tfwire.checkpoints.formats.base import check_version, encode_name, located, parsing
from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.ranges import SMALL_SIZE, RangeReader, TensorPart
from tfwire.checkpoints.formats.recognize import lookups
from tfwire.checkpoints.formats.small import MIN_COUNT, EntryColumns, read_small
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
# For each number of bytes, the mask that keeps so many of a word's low bytes.
_WORD_MASKS = np.array([256**size - 1 for size in range(9)], np.uint64)
_numpy_dtype = cache(lambda name: dtypes.BY_NAME[name].numpy)


def _entries(table: Table) -> tuple[list[bytes], Spans]:
    keys, blocks, spans, size = list[bytes](), [], [np.zeros((2, 0), np.int64)], 0
    for block, entries in table.blocks():
        keys += entries.keys
        blocks.append(block)
        spans.append(np.array(entries[1:], np.int64) + size)
        size += len(block)
    return keys, Spans.of(b"".join(blocks)).cut(*np.concatenate(spans, axis=1))


def _describe(names: list[str], shapes: Spans, types: Array, sizes: Array) -> tuple[Array, list[TensorInfo]]:
    """The distinct descriptions among the entries, of which even a large model has few, and a code for each entry."""
    # Nearly every shape fits in this many bytes, so NumPy can compare them. A longer one counts as distinct.
    words = shapes.fixed("V24").view("<u8").reshape(-1, 3)
    words &= _WORD_MASKS[np.clip(shapes.sizes[:, None] - [0, 8, 16], 0, 8)]
    own = np.where(shapes.sizes > 24, -1 - np.arange(len(names)), shapes.sizes)
    columns = np.stack([*words.T.view(np.int64), own, types, sizes])
    order = np.lexsort(columns)
    is_new = np.concatenate([[True], np.any(np.diff(columns[:, order]) != 0, axis=0)])[: len(order)]
    codes, infos, firsts = np.empty(len(order), np.int64), [], order[is_new]
    codes[order] = np.cumsum(is_new) - 1
    for row, shape in zip(firsts.tolist(), shapes[firsts], strict=True):
        try:
            infos.append(
                TensorInfo.of(_parse_shape(bytes(shape)), dtypes.from_number(types.item(row)), sizes.item(row))
            )
        except TfwireError as error:
            raise located(error, f"tensor {names[row]!r}") from None
    return codes, infos


@lru_cache(maxsize=1024)
def _parse_shape(message: bytes) -> Shape:
    return known_shape(from_binary(TensorShapeProto, message, "its shape"))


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
            keys, values = _entries(table)
            has_header = keys[:1] == [b""]
            header = from_binary(BundleHeaderProto, next(iter(values[:1])) if has_header else b"", "its header")
            if header.num_shards > recognize.MAX_SHARDS:
                raise LimitError(f"{header.num_shards:,} shards are past the limit of {recognize.MAX_SHARDS:,}")
            if header.num_shards < 1 or header.endianness not in BundleHeaderProto.Endianness.values():
                raise DamagedFileError("it has no V2 header; if it is a V1 checkpoint, give it another suffix")
        check_version(header.version, index.location)
        count = header.num_shards
        self.files = [DataFile(found.location + recognize.data_suffix(shard, count)) for shard in range(count)]
        self._order: elements.ByteOrder = "big" if header.endianness == BundleHeaderProto.BIG else "little"
        with parsing(index):
            self._list(keys[1:], values[1:])

    def _list(self, keys: list[bytes], values: Spans) -> None:
        """Read the entries a column at a time. The keys of slices start with a zero byte, so they come first."""
        names = list(map(bytes.decode, keys, repeat("utf-8"), repeat("surrogateescape")))
        fields = scan(values)
        if len(malformed := fields.malformed):
            raise DamagedFileError(f"the entry of {names[malformed[0]]!r} is not valid protobuf")
        types, shards, offsets, sizes = (
            fields.last(_KEYS[field]).varint() for field in ("dtype", "shard_id", "offset", "size")
        )
        sliced = fields.last(_KEYS["slices"]).present
        self._check_ranges(shards[~sliced], offsets[~sliced], sizes[~sliced])
        codes, self._infos = _describe(names, fields.last(_KEYS["shape"]), types, sizes * ~sliced)
        self._entries = EntryColumns(shards, offsets, sizes, fields.last(_KEYS["crc32c"]).fixed("<u4"), codes)
        # The size that an entry must have, if it is one that `read_small` takes.
        small = [info.nbytes if info.type.itemsize and 0 < info.nbytes <= SMALL_SIZE else -1 for info in self._infos]
        self._is_small = ~sliced & (sizes == np.array(small, np.int64)[codes])
        self._names, self._first = names, (first := bisect_left(keys, b"\1"))
        self.info = dict(zip(names[first:], map(self._infos.__getitem__, codes[first:].tolist()), strict=True))
        self._slices: dict[str, list[slices.Extents]] = {}
        for row, value in zip(np.flatnonzero(sliced).tolist(), values[sliced], strict=True):
            if (name := names[row]) not in self.info:
                raise DamagedFileError("a slice has slices of its own")
            self._slices[name] = slices.from_protos(from_binary(BundleEntryProto, value, f"tensor {name!r}").slices)
            if not self.info[name].type.itemsize:
                rows = [at for extents in self._slices[name] if (at := self._slice_row(name, extents)) is not None]
                self.info[name] = self.info[name]._replace(nbytes=sum(sizes[rows].tolist()))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self._names, range(len(self._names)), strict=True))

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

    def _part(self, row: int, name: str, box: slices.Box | None) -> TensorPart:
        shard, offset, size, crc, code = (column.item(row) for column in self._entries)
        info = self._infos[code]
        # Each string or variant takes at least one byte.
        if size != info.nbytes or (not info.type.itemsize and size < info.size):
            raise DamagedFileError(f"its entry gives {size:,} bytes for {info}")
        # An empty tensor's offset may be anything, even within another's range.
        return TensorPart(shard, size and offset, size, name, info.shape, box, crc)

    def parts(self, name: str) -> Sequence[TensorPart]:
        if name not in self._slices:
            return (self._part(self._rows[name], name, None),)
        info, parts = self.info[name], []
        for extents, box in zip(self._slices[name], slices.tiling(self._slices[name], info.shape), strict=True):
            row = self._slice_row(name, extents)
            if row is None or self._infos[self._entries.codes[row]][:2] != (slices.shape_of(box), info.dtype):
                raise DamagedFileError(f"the index has no fitting entry for its slice (start, length) {list(extents)}")
            parts.append(self._part(row, name, box))
        return parts

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        if len(names) < MIN_COUNT or self.mmap or self._order == "big":
            return super().read(names)
        if names == self._names[self._first :]:
            rows = np.arange(self._first, len(self._names))
        else:
            rows = np.fromiter(map(self._rows.__getitem__, names), np.int64, len(names))
        small = np.flatnonzero(is_small := self._is_small[rows])
        small = small[np.lexsort((self._entries.offsets[rows[small]], self._entries.shards[rows[small]]))]
        wanted = EntryColumns(*(column[rows[small]] for column in self._entries))
        if len(small) < MIN_COUNT or (found := read_small(self.files, wanted, self._infos)) is None:
            return super().read(names)
        arrays = np.empty(len(names), object)
        arrays[small] = np.fromiter(found, object, len(found))
        by_name = dict(zip(names, arrays.tolist(), strict=True))
        by_name.update(super().read([names[position] for position in np.flatnonzero(~is_small).tolist()]))
        return by_name

    def decode(self, part: TensorPart, data: memoryview, crc: int | None) -> Array:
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
