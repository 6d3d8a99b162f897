"""Temporary copies of the files that can only be read from start to end.

tfwire reads ranges, in any order. Unpacking or downloading such a file again for each range would take quadratic time.
"""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import IO, Any

# Each holds a file descriptor. There are enough for every reading thread to be in a file of its own.
_MOST_COPIES = 64


class Copy:
    """Starts empty. The temporary file has no name, and goes away with this object."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.size = 0
        self._file: IO[bytes] | None = None

    @property
    def is_filled(self) -> bool:
        return self._file is not None

    def fill(self, open_source: Callable[[], AbstractContextManager[Any]]) -> Copy:
        """Take in the source, unless another call has done so."""
        with self.lock:
            if not self._file:
                file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, file.close)
                with open_source() as source:
                    shutil.copyfileobj(source, file, 4 << 20)
                self._file, self.size = file, file.tell()
        return self

    def read(self, offset: int, size: int) -> bytes:
        with self.lock:
            assert self._file
            self._file.seek(offset)
            return self._file.read(size)


class Copies:
    """The copy for each key. Those that were used least recently are dropped."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._recent: Callable[[Hashable], Copy] = lru_cache(_MOST_COPIES)(lambda _: Copy())

    def __getitem__(self, key: Hashable) -> Copy:
        with self._lock:
            return self._recent(key)
