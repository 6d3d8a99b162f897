"""NumPy's .npz: a zip archive with one .npy file for each array. Pickles are never read or written.

`zipfile` reads only the directory. It would read members one at a time, which is slow on a remote store.
"""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import pairwise
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.ranges import Part, RangeSource
from tfwire.checkpoints.locate import Found, lookups
from tfwire.checkpoints.source import Array, Shape, TensorInfo, Tensors, checked_shape, encode_name, located, parsing
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.files import Entry
from tfwire.files.workers import ordered_map
from tfwire.protos import dtypes
from tfwire.protos.tensors import to_raw, to_strings

# The best that deflate can do.
MAX_DEFLATE_RATIO = 1032
# The types that a .npy header can name. Those of ml_dtypes would come back as plain bytes.
NUMPY_NAMES = {"bool", "object", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
# What stands before a member's name and extra field: a signature and, last, their sizes.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
# Room for the extra field and a .npy header of any rank.
_HEAD_SIZE = 2048
# What `zipfile`, `zlib` and NumPy's header parser raise on bad bytes.
_FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, TokenError, SyntaxError, RuntimeError, ValueError, TypeError)


class _RangedFile(io.RawIOBase):
    """The seekable file that `zipfile` needs, over ranged reads, so that nothing is read ahead."""

    def __init__(self, file: Entry) -> None:
        self._file, self._position = file, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._file.size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._file.size - self._position)
        data = (
            DataFile(self._file.location).read(self._position, left if size < 0 else min(size, left)) if left else b""
        )
        self._position += len(data)
        return data


class _Header(NamedTuple):
    size: int
    shape: Shape
    dtype: np.dtype[Any]
    fortran_order: bool


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (*_FAULTS, OverflowError, LookupError) as error:
        raise DamagedFileError(f"not a valid .npz: {str(error)[:200]}") from None


def _inflated(entry: zipfile.ZipInfo, data: memoryview, size: int) -> memoryview:
    """At most the first `size` bytes of a member."""
    return memoryview(zlib.decompressobj(-15).decompress(data, size)) if entry.compress_type else data[:size]


@lru_cache(maxsize=256)
def _parse_header(text: bytes) -> _Header:
    file = io.BytesIO(text)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        raise TfwireError("it is a pickle, which could run code; save it as an array of numbers or strings")
    return _Header(file.tell(), checked_shape(shape), dtype, fortran_order)


def _directory(file: Entry) -> list[zipfile.ZipInfo]:
    with _unzipping(), zipfile.ZipFile(_RangedFile(file)) as archive:
        entries = archive.infolist()
    # A zip's directory has no checksum, and `zipfile` does not notice when damage swallows entries.
    end = DataFile(file.location).read(file.size - 22, 22)
    if end.startswith(b"PK\5\6") and int.from_bytes(end[10:12], "little") not in (len(entries), 0xFFFF):
        raise DamagedFileError("its directory has lost members")
    if len({entry.filename.removesuffix(".npy") for entry in entries}) < len(entries):
        raise DamagedFileError("two members have the same name")
    return entries


def _describe(file: Entry, entry: zipfile.ZipInfo) -> tuple[Part, TensorInfo]:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise TfwireError("it is compressed in a way that NumPy does not write")
    if entry.file_size > entry.compress_size * (MAX_DEFLATE_RATIO if entry.compress_type else 1):
        raise LimitError(f"{entry.compress_size:,} stored bytes cannot hold the {entry.file_size:,} claimed")
    if not 0 <= entry.header_offset < file.size - entry.compress_size:
        raise DamagedFileError("it lies outside the file")
    name = entry.orig_filename.encode("utf-8" if entry.flag_bits & 0x800 else "cp437")
    size = min(len(name) + _HEAD_SIZE, file.size - entry.header_offset)
    head = memoryview(DataFile(file.location).read(entry.header_offset, size))
    signature, name_size, extra_size = _LOCAL_HEADER.unpack_from(head)
    if signature != b"PK\3\4" or head[_LOCAL_HEADER.size :][:name_size] != name:
        raise DamagedFileError("its own header contradicts the directory")
    start = _LOCAL_HEADER.size + name_size + extra_size
    text = bytes(_inflated(entry, head[start:], _HEAD_SIZE))
    # Up to the line's end, so that arrays of one shape share the slow parse. The size before it may be a newline.
    header = _parse_header(text[: text.find(b"\n", 12) + 1])
    info = TensorInfo.of(header.shape, dtypes.from_numpy(header.dtype), stored := entry.file_size - header.size)
    if info.size * header.dtype.itemsize != stored or not header.dtype.itemsize:
        raise DamagedFileError(f"it has {stored:,} bytes for {info}")
    key = entry.filename.removesuffix(".npy")
    return Part(0, entry.header_offset + start, entry.compress_size, key, info.shape, None, (entry, header)), info


class Npz(RangeSource):
    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        (file,) = found.files
        self.files = [DataFile(file.location, file)]

        def describe(entry: zipfile.ZipInfo) -> tuple[Part, TensorInfo]:
            try:
                with _unzipping():
                    return _describe(file, entry)
            except TfwireError as error:
                raise located(error, f"tensor {entry.filename.removesuffix('.npy')!r}") from None

        with parsing(file):
            members = sorted(ordered_map(describe, _directory(file), lookups(file.location)), key=lambda m: m[0].offset)
            if any(first.offset + first.size > second.offset for (first, _), (second, _) in pairwise(members)):
                raise DamagedFileError("two members claim the same bytes")
        self._parts = {part.name: part for part, _ in members}
        self.info = dict(sorted((part.name, info) for part, info in members))

    def parts(self, name: str) -> Sequence[Part]:
        return (self._parts[name],)

    def decode(self, part: Part, data: memoryview, crc: int | None) -> Array:
        entry, header = part.detail
        with _unzipping():
            data = _inflated(entry, data, entry.file_size)
            if len(data) != entry.file_size or zlib.crc32(data) != entry.CRC:
                raise DamagedFileError("it fails its checksum")
            array = np.ndarray(
                part.shape, header.dtype, data[header.size :], order="F" if header.fortran_order else "C"
            )
            if array.dtype.kind == "U":
                # NumPy takes the code points on trust.
                str(data[header.size :], "utf-32-be" if array.dtype.str[0] == ">" else "utf-32-le")
            if array.dtype.kind in "SU":
                return np.fromiter(to_strings(array), object, array.size).reshape(part.shape)
        return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def is_member_name(name: str) -> bool:
    """Whether a zip keeps the name as it is, and unpacking it stays within the folder."""
    return "\0" not in name and ".." not in name.split("/") and len(encode_name(name)) < 65_000


def string_obstacle(array: Array) -> str | None:
    """Why NumPy's fixed-width strings cannot stand for these, if so."""
    items = to_strings(array)
    if any(item.endswith(b"\0") for item in items):
        return "strings that end in a zero byte"
    if len(items) * max(map(len, items), default=0) > 8 * sum(map(len, items)) + (64 << 20):
        return "strings so uneven in length"
    return None


def write_npz(file: BinaryIO, tensors: Tensors) -> None:
    archive, member = zipfile.ZipFile(file, "w"), None
    try:
        for name, array in tensors.stream(tensors.info):
            if array.dtype.hasobject:
                array = np.array(to_strings(array), bytes).reshape(array.shape)
            header = {"descr": array.dtype.newbyteorder("<").str, "fortran_order": False, "shape": array.shape}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                member.write(to_raw(array).data)
        archive.close()
    finally:
        # An interrupt can land in a member's own `close`, whose finaliser would then print a traceback.
        if member:
            with suppress(OSError):
                member.close()
        # After a fault the archive must not be finished: that would hide the error, and make a part look whole.
        archive.fp = None
