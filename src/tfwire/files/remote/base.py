"""What every location with a URL shares: messages without credentials, and reads that are whole or fail."""

import io
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, Self, cast

from tfwire.errors import AccessError, TfwireError
from tfwire.files.location import Buffer, Location, Reader

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?'\"]*)\?[^\s'\"]*")
# Parsers make many tiny reads, which this much read-ahead turns into few requests.
_READ_AHEAD = 256 << 10


def redact(text: str) -> str:
    """Remove passwords and signed query strings from the URLs in a text."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


class _Ranges(io.RawIOBase):
    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("cannot seek to before the start of the file")
        self._position = position
        return position

    def _next(self, size: int) -> bytes:
        data = self._read(self._position, max(0, min(size, self._size - self._position)))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self._size)


def ranged_file(read: Callable[[int, int], bytes], size: int) -> BinaryIO:
    """A seekable file on top of `read(offset, size)`. It has a position of its own and holds nothing open."""
    return cast(BinaryIO, io.BufferedReader(_Ranges(read, size), _READ_AHEAD))


class UrlReader(Reader):
    location: UrlLocation

    def read(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        with self.location.guard():
            data = self.location.fetch(offset, size)
        if len(data) != size:
            raise self.location.short_read(offset, size)
        return data

    def read_into(self, buffer: Buffer, offset: int) -> None:
        view = memoryview(cast(bytes, buffer))
        view[:] = self.read(offset, len(view))

    def close(self) -> None:
        """Every read is a request of its own, so nothing is open."""


class UrlLocation(Location):
    is_local = False

    @abstractmethod
    def fetch(self, offset: int, size: int) -> bytes:
        """What the store answers for this range. The reader checks its length and names the file in any error."""

    def absolute(self) -> Self:
        return self

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except TfwireError:
            raise
        except Exception as error:  # Each store raises the types of its own client library.
            # The cause is left off because a traceback would print its URL unredacted.
            raise self.failure(error) from None

    def _describe(self, error: Exception) -> str:
        # Some clients add the request's id and the server's whole answer, on further lines.
        return redact(super()._describe(error).strip().partition("\n")[0])

    def open(self) -> UrlReader:
        return UrlReader(self)

    def stream(self, mode: str = "rb") -> BinaryIO:
        return ranged_file(self.open().read, self.stat().size) if mode == "rb" else self._create(mode)

    @abstractmethod
    def _create(self, mode: str) -> BinaryIO: ...

    def map(self) -> memoryview:
        return memoryview(self.read())


class ReadOnly(UrlLocation):
    # Completes "tfwire cannot write ...".
    what: str

    def _refusal(self) -> AccessError:
        return AccessError(f"{self}: tfwire cannot write {self.what}; choose another output")

    def _create(self, mode: str) -> BinaryIO:
        raise self._refusal()

    def makedirs(self) -> None:
        raise self._refusal()

    def replace(self, target: Location) -> None:
        raise self._refusal()

    def remove(self) -> None:
        raise self._refusal()
