"""One fsspec file system, made safe for threads and forks."""

import os
import pickle
import threading
import weakref
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tfwire.files import system
from tfwire.files.remote.copies import Copies
from tfwire.files.remote.stores import store_of

# fsspec gives the same file system to all who ask for the same store, so they must share its lock as well.
_locks: weakref.WeakKeyDictionary[Any, threading.RLock] = weakref.WeakKeyDictionary()
system.after_fork(_locks.clear)


class Client:
    """What the locations that stem from one URL share."""

    def __init__(self, fs: Any, prefix: str, suffix: str) -> None:
        # What stands before and after the path in a URL.
        self.prefix, self.suffix = prefix, suffix
        self.name, self.store = store_of(fs)
        # The version and the unpacked size of each file that the store serves only whole, by path.
        self.whole_files: dict[str, tuple[object, int]] = {}
        # The size and version that each file on a web server had when it was last looked at, by path.
        self.last_seen: dict[str, tuple[int, object]] = {}
        # Whether a web server has been seen to answer a request for a range with that range.
        self.serves_ranges = False
        self._connect(fs)

    def _connect(self, fs: Any) -> None:
        self._fs, self._pid = fs, os.getpid()
        self._lock = _locks.setdefault(fs, threading.RLock())
        self._copies = Copies()

    def _here(self) -> Client:
        if self._pid != os.getpid():
            # A connection does not survive a fork, and unpickling makes a new one.
            self._connect(pickle.loads(pickle.dumps(self._fs)))
        return self

    @property
    def fs(self) -> Any:
        return self._here()._fs

    @property
    def copies(self) -> Copies:
        return self._here()._copies

    def turn(self, writing: bool = False) -> AbstractContextManager[object]:
        """Hold this during each call. It makes threads wait for each other only where the store needs that."""
        alone = self.store.requests == 1 or (writing and not self.store.parallel_writes)
        return self._here()._lock if alone else nullcontext()

    def __reduce__(self) -> tuple[Any, ...]:
        return Client, (self._fs, self.prefix, self.suffix)
