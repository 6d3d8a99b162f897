"""NumPy's .npz: a zip archive with one .npy file for each array. Pickles are never read or written."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from tokenize import TokenError
from typing import IO, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from tfwire.checkpoints.fetch import DataFile, require_unchanged
from tfwire.checkpoints.locate import Found
from tfwire.checkpoints.source import Array, Source, TensorInfo, Tensors, checked_shape, encode_name, located, parsing
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.files import Entry
from tfwire.protos import dtypes
from tfwire.protos.tensors import to_raw, to_strings

# The best that deflate can do.
MAX_DEFLATE_RATIO = 1032
# The types that a .npy header can name. Those of ml_dtypes would come back as plain bytes.
NUMPY_NAMES = {"bool", "object", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
# What `zipfile` and NumPy's header parser raise on bad bytes.
_FAULTS = (zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, EOFError, RuntimeError, ValueError, TypeError)


class _RangedFile(io.RawIOBase):
    """The seekable file that `zipfile` needs, over ranged reads, so that nothing stays open or is read ahead."""

    def __init__(self, file: Entry) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._file.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: max(0, self._file.size - self._position)]
        with self._file.location.open() as reader:
            reader.read_into(view, self._position)
        self._position += len(view)
        return len(view)


class _Member(NamedTuple):
    entry: zipfile.ZipInfo
    header_size: int
    dtype: np.dtype[Any]
    fortran_order: bool


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except (*_FAULTS, OverflowError, LookupError) as error:
        raise DamagedFileError(f"not a valid .npz: {str(error)[:200] or 'it is cut short'}") from None


class Npz(Source):
    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        (file,) = found.files
        self.info = {}
        self._members: dict[str, _Member] = {}
        self._lock = Lock()
        with parsing(file), _unzipping():
            self._archive = zipfile.ZipFile(io.BufferedReader(_RangedFile(file)))
            entries = sorted(self._archive.infolist(), key=lambda entry: entry.header_offset)
            # A zip's directory has no checksum, and `zipfile` does not notice when damage swallows entries.
            end = DataFile(file.location).read(file.size - 22, 22)
            if end.startswith(b"PK\5\6") and int.from_bytes(end[10:12], "little") not in (len(entries), 0xFFFF):
                raise DamagedFileError("its directory has lost members")
            if sum(entry.compress_size for entry in entries) > file.size:
                raise DamagedFileError("its members claim more bytes than it has")
            for entry in entries:
                name = entry.filename.removesuffix(".npy")
                try:
                    self._add(name, entry)
                except TfwireError as error:
                    raise located(error, f"tensor {name!r}") from None
        self.info = dict(sorted(self.info.items()))

    def _add(self, name: str, entry: zipfile.ZipInfo) -> None:
        if name in self.info:
            raise DamagedFileError("two members have this name")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise TfwireError("it is compressed in a way that NumPy does not write")
        if entry.file_size > entry.compress_size * (MAX_DEFLATE_RATIO if entry.compress_type else 1):
            raise LimitError(f"{entry.compress_size:,} stored bytes cannot hold the {entry.file_size:,} claimed")
        with self._archive.open(entry) as member:
            read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(member)
            header_size = member.tell()
        if dtype.hasobject:
            raise TfwireError("it is a pickle, which could run code; save it as an array of numbers or strings")
        info = TensorInfo.of(checked_shape(shape), dtypes.from_numpy(dtype), entry.file_size - header_size)
        if header_size + info.size * dtype.itemsize != entry.file_size or not dtype.itemsize:
            raise DamagedFileError(f"it has {entry.file_size - header_size:,} bytes for {info}")
        self.info[name], self._members[name] = info, _Member(entry, header_size, dtype, fortran_order)

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        arrays = {}
        try:
            for name in names:
                with self._lock, _unzipping(), self._archive.open(self._members[name].entry) as member:
                    arrays[name] = self._array(name, member)
        except TfwireError as error:
            require_unchanged(self.found.files[0])
            raise located(error, f"{self.found.location}: tensor {name!r}") from None
        return arrays

    def _array(self, name: str, member: IO[bytes]) -> Array:
        entry, header_size, dtype, fortran_order = self._members[name]
        member.read(header_size)
        # The read that reaches the end checks the CRC.
        data = np.empty(entry.file_size - header_size, np.uint8)
        step = 1 << 19 if self.found.location.is_local else 16 << 20
        for start in range(0, len(data), step):
            data.data[start : start + step] = member.read(step)
        shape = self.info[name].shape
        array = np.ndarray(shape, dtype, data, order="F" if fortran_order else "C")
        if dtype.kind in "SU":
            return np.fromiter(to_strings(array), object, array.size).reshape(shape)
        return array.astype(dtype.newbyteorder("="), order="C", copy=False)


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
    archive = zipfile.ZipFile(file, "w")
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
        # After a fault the archive must not be finished: that would hide the error, and make a part look whole.
        archive.fp = None
