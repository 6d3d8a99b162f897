"""Zip archives over ranged reads. `zipfile` reads only the directory, as it would fetch members one at a time."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tokenize import TokenError
from typing import IO, Any

from tfwire.checkpoints.formats.base import UnsupportedError
from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.recognize import ZIP_MAGIC
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.files import Entry, Location

# The best that deflate can do.
MAX_DEFLATE_RATIO = 1032
MAX_COMMENT_SIZE = 0xFFFF
# What stands before a member's name and extra field: a signature and, last, their sizes.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_END_SIZE = 22
# Room for a member's extra field and for the first of its bytes, such as a .npy header of any rank.
HEAD_SIZE = 2048
# What `zipfile`, `zlib` and NumPy's header parser raise on bad bytes.
_FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, TokenError, SyntaxError, RuntimeError, ValueError, TypeError)


class RangedFile(io.RawIOBase):
    """A stretch of a file as the seekable object that `zipfile` and h5py need. It reads nothing ahead."""

    def __init__(self, location: Location, start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = DataFile(location), start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        data = self._file.read(self._start + self._position, left if size < 0 else min(size, left)) if left else b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def unzipping() -> Iterator[None]:
    try:
        yield
    except TfwireError:
        raise
    except (*_FAULTS, OverflowError, LookupError) as error:
        raise DamagedFileError(f"not a valid zip archive: {str(error)[:200]}") from None


def directory(file: Entry) -> tuple[list[zipfile.ZipInfo], bytes]:
    """The members of an archive, and its comment."""
    with unzipping(), zipfile.ZipFile(RangedFile(file.location, 0, file.size)) as archive:
        members, comment = archive.infolist(), archive.comment
    # A zip's directory has no checksum, and `zipfile` does not notice when damage swallows entries.
    end = DataFile(file.location).read(file.size - len(comment) - _END_SIZE, _END_SIZE)
    if end.startswith(b"PK\5\6") and int.from_bytes(end[10:12], "little") not in (len(members), 0xFFFF):
        raise DamagedFileError("its directory has lost members")
    return members, comment


def member_start(file: Entry, member: zipfile.ZipInfo) -> tuple[int, memoryview]:
    """Where a member's stored bytes start in the file, and the first of them."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnsupportedError("it is compressed with something other than deflate")
    if member.file_size > member.compress_size * (MAX_DEFLATE_RATIO if member.compress_type else 1):
        raise LimitError(f"{member.compress_size:,} stored bytes cannot hold the {member.file_size:,} claimed")
    if not 0 <= member.header_offset < file.size - member.compress_size:
        raise DamagedFileError("it lies outside the file")
    name = member.orig_filename.encode("utf-8" if member.flag_bits & 0x800 else "cp437")
    size = min(len(name) + HEAD_SIZE, file.size - member.header_offset)
    head = memoryview(DataFile(file.location).read(member.header_offset, size))
    signature, name_size, extra_size = _LOCAL_HEADER.unpack_from(head)
    start = _LOCAL_HEADER.size + name_size + extra_size
    if signature != ZIP_MAGIC or head[_LOCAL_HEADER.size :][:name_size] != name:
        raise DamagedFileError("its own header contradicts the directory")
    if member.header_offset + start + member.compress_size > file.size:
        raise DamagedFileError("it lies outside the file")
    return member.header_offset + start, head[start:]


def inflated(member: zipfile.ZipInfo, stored: memoryview, size: int) -> memoryview:
    """At most the first `size` bytes of a member."""
    return memoryview(zlib.decompressobj(-15).decompress(stored, size)) if member.compress_type else stored[:size]


def checked_content(member: zipfile.ZipInfo, stored: memoryview) -> memoryview:
    content = inflated(member, stored, member.file_size)
    if len(content) != member.file_size or zlib.crc32(content) != member.CRC:
        raise DamagedFileError("it fails its checksum")
    return content


def read_member(file: Entry, member: zipfile.ZipInfo, limit: int) -> memoryview:
    if member.file_size > limit:
        raise LimitError(f"its {member.file_size:,} bytes are past the limit of {limit:,}")
    with unzipping():
        start, _ = member_start(file, member)
        return checked_content(member, memoryview(DataFile(file.location).read(start, member.compress_size)))


class ZipWriter:
    """Writes members without compression. After an error the archive is left unfinished, so it cannot look whole."""

    def __init__(self, file: IO[bytes], comment: bytes = b"") -> None:
        self._archive = zipfile.ZipFile(file, "w")
        self._member: IO[bytes] | None = None
        self._archive.comment = comment

    def open(self, name: str) -> IO[bytes]:
        self._member = self._archive.open(name, "w", force_zip64=True)
        return self._member

    def __enter__(self) -> ZipWriter:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self._archive.close()
        finally:
            # An interrupt can land in a member's own `close`, whose finaliser would then print a traceback.
            if self._member:
                with suppress(OSError):
                    self._member.close()
            self._archive.fp = None
