"""Records go to the operating system before `write` returns, so the death of the process loses none."""

import errno
import io
import os
from contextlib import suppress

from tfwire.errors import MissingFileError
from tfwire.events.writer.stream import EventStream, version_record
from tfwire.files import Location, system


class _File(io.FileIO):
    def __init__(self, location: Location, flags: int = 0) -> None:
        self.location = location
        with location.guard():
            super().__init__(os.open(location.path, os.O_WRONLY | os.O_APPEND | system.BINARY | flags, 0o666), "a")

    def __del__(self) -> None:
        """A writer that is dropped unclosed has lost nothing, so it deserves no ResourceWarning."""
        self.close()


class LocalStream(EventStream):
    def _reset(self) -> None:
        super()._reset()
        # A flush closes this file, and the next write opens it again. With None, the next write starts a new file.
        self._file: _File | None = None

    def start(self) -> None:
        self.write(b"")

    def write(self, records: bytes) -> None:
        with self._lock:
            file = self._file
            # This may take several attempts, because a signal handler can close the file at any point.
            while not (file and self._append(file, records)):
                file = self._file = self._reopen() or self._create()

    def _append(self, file: _File, records: bytes) -> bool:
        """Write the records, or return False with nothing written if the file is closed."""
        done = 0
        try:
            done = file.write(records)
            # A full disk first cuts a write short, and raises its error only when the rest is written.
            while done < len(records):
                done += file.write(memoryview(records)[done:])
        except ValueError:
            if file.closed:
                return False
            raise
        except OSError as error:
            # An error without a number comes from a signal handler, such as a TimeoutError, and not from the file.
            if error.errno is None:
                raise
            self._abandon(file, done)
            raise file.location.failure(error) from error
        return True

    def _abandon(self, file: _File, torn: int) -> None:
        """Cut off the `torn` bytes of a failed write and end the file, since a live reader may have seen them."""
        self._file = None
        with suppress(OSError):
            with file:
                file.truncate(whole := os.fstat(file.fileno()).st_size - torn)
            if not whole:
                file.location.remove()

    def _reopen(self) -> _File | None:
        """The current file, opened again. None if there is none, or if it was moved or deleted."""
        with suppress(MissingFileError):
            if file := self._file:
                return _File(file.location)
        return None

    def _create(self) -> _File:
        self.folder.makedirs()
        while True:
            try:
                file = _File(self._new_file(), os.O_CREAT | os.O_EXCL)
            except OSError as error:
                # Containers can share a folder, a host name and a process id.
                if error.errno != errno.EEXIST:
                    raise
            else:
                self._append(file, version_record())
                return file

    def flush(self) -> None:
        """Nothing is buffered, but a network file system passes data on, and reports a full disk, at close."""
        with self._lock:
            if file := self._file:
                with file.location.guard():
                    file.close()

    def close(self) -> None:
        with self._lock:
            try:
                self.flush()
            finally:
                self._file = None
