"""What local and remote streams of records share: file names, the first record, and surviving a fork or a pickle."""

import itertools
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

from tfwire.events.plugins import FILE_PREFIX, FILE_VERSION
from tfwire.files import Location, system
from tfwire.protos import Event
from tfwire.wire.records import frame

HOST = system.host_name()
_file_numbers = itertools.count()
_streams: weakref.WeakSet[EventStream] = weakref.WeakSet()


class EventStream(ABC):
    """The event files of one writer in one folder. Threads can share it; each process writes files of its own."""

    def __init__(self, folder: Location, suffix: str, *settings: Any) -> None:
        self._arguments = (folder, suffix, *settings)
        # The copies that unpickling makes of this stream know each other by this.
        self._identity = os.urandom(16)
        self.folder, self._suffix = folder, suffix
        # The time in the name of the latest file.
        self._seconds = 0
        self._reset()
        _streams.add(self)

    @abstractmethod
    def start(self) -> None:
        """Make a file now, so that a folder which cannot be written to shows at once."""

    @abstractmethod
    def write(self, records: bytes) -> None:
        """Add whole records, starting a file if there is none."""

    @abstractmethod
    def flush(self) -> None:
        """Make all that was written visible to readers on other machines."""

    @abstractmethod
    def close(self) -> None:
        """End the current file."""

    def _reset(self) -> None:
        """Start with no file, as a new stream or as the copy of one in a forked child."""
        # The lock is reentrant because a signal handler may log or close in the middle of a write.
        self._lock = threading.RLock()

    def _new_file(self) -> Location:
        """Readers take files in the string order of their names, so numbers are padded and time never goes back."""
        self._seconds = max(self._seconds, int(time.time()))
        name = f"{FILE_PREFIX}{self._seconds:010d}.{HOST}.{os.getpid()}.{next(_file_numbers):06d}"
        if not self.folder.is_local:
            # Stores have no exclusive create, and containers can share a host name and a process id.
            name += "." + os.urandom(4).hex()
        return self.folder / (name + self._suffix)

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self._identity, type(self), *self._arguments)


@lru_cache(maxsize=64)
def _revive(identity: bytes, kind: type[EventStream], *arguments: Any) -> EventStream:
    """A pool unpickles the writer for every task. Sharing the stream gives one file per worker, not one per task."""
    return kind(*arguments)


def version_record() -> bytes:
    event = Event(wall_time=time.time(), file_version=FILE_VERSION)
    event.source_metadata.writer = "tfwire"
    return frame(event.SerializeToString())


def _leave_files_to_parent() -> None:
    """A forked child must not write to its parent's files, nor publish its parent's waiting records again."""
    for stream in _streams:
        stream._reset()


system.after_fork(_leave_files_to_parent)
