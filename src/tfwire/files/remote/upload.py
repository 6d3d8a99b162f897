"""A file that is being written to a store."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tfwire.errors import MissingFileError
from tfwire.files.location import ASIDE_PREFIX

if TYPE_CHECKING:
    from tfwire.files.remote.location import RemoteLocation

# Clients want `bytes`, so a large array is copied this much at a time.
_WRITE_BYTES = 8 << 20


class Upload(io.RawIOBase):
    """Each call takes its turn at the connection. An object store shows the file only once it is closed."""

    def __init__(self, location: RemoteLocation, mode: str) -> None:
        self._location, self._written = location, 0
        self._file: Any = None
        with location.guard(), self._turn():
            self._file = location.fs.open(location.path, mode)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        location = self._location
        try:
            with location.client.turn(writing=True):
                yield
        except FileNotFoundError:
            if not location.client.store.flat:
                raise
            folder = str(location.parent).partition(f"/{ASIDE_PREFIX}")[0]
            raise MissingFileError(f"{folder}: the bucket or repository does not exist; create it first") from None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        view = memoryview(data)
        if size := view.nbytes:
            view = view.cast("B")
        for start in range(0, size, _WRITE_BYTES):
            with self._turn():
                self._file.write(bytes(view[start : start + _WRITE_BYTES]))
        self._written += size
        return size

    def flush(self) -> None:
        if self._file is not None:
            with self._turn():
                self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        super().close()
        if file is not None:
            with self._turn():
                file.close()
