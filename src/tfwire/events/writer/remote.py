"""A store cannot append, so records wait in memory and are published a file at a time."""

import atexit

# Exit hooks run in reverse order. This import registers the one that stops the thread pools, which the stores' clients
# still need while ours publishes.
import concurrent.futures.thread  # noqa: F401
import threading
import warnings
from contextlib import suppress

from tfwire.errors import AccessError, TfwireWarning
from tfwire.events.writer.stream import EventStream, version_record
from tfwire.files import Location
from tfwire.files.remote.stores import MANY_REQUESTS
from tfwire.files.workers import map_all

# The streams with records to publish at exit. This also keeps alive a writer that was dropped without `close`.
_unpublished: set[RemoteStream] = set()
_exited = False


class RemoteStream(EventStream):
    def __init__(self, folder: Location, suffix: str, max_bytes: int, flush_secs: float) -> None:
        super().__init__(folder, suffix, max_bytes, flush_secs)
        self._max_bytes, self._flush_secs = max_bytes, flush_secs

    def _reset(self) -> None:
        super()._reset()
        # Uploads have a lock of their own, so that logging goes on during one.
        self._publishing = threading.RLock()
        # A batch keeps its name until it is stored, so a retry replaces a failed attempt and cannot double it.
        self._batches: dict[Location, bytearray] = {}
        # The one batch that still takes records.
        self._filling: bytearray | None = None
        self._timer: threading.Timer | None = None
        # The error of an upload by the timer, which the next write raises.
        self._failure: AccessError | None = None

    def start(self) -> None:
        _upload(self._new_file(), version_record())
        # The client has now registered the exit hooks that shut it down. Ours comes after them, to run before them.
        atexit.register(_publish_from_now_on)

    def write(self, records: bytes) -> None:
        with self._lock:
            batch = self._filling
            if batch is None:
                batch = self._filling = self._batches[self._new_file()] = bytearray(version_record() + records)
                _unpublished.add(self)
            else:
                batch += records
            can_wait = len(batch) < self._max_bytes and not _exited and (self._timer or self._start_timer())
        if not can_wait:
            self.flush()
        elif failure := self._failure:
            self._failure = None
            raise failure

    def flush(self) -> None:
        if failure := self._publish():
            self._failure = None
            raise failure

    def close(self) -> None:
        self.flush()

    def _start_timer(self) -> bool:
        """Have the records published in `flush_secs`. False means that the caller must publish them now."""
        if self._flush_secs <= 0:
            return False
        timer = threading.Timer(min(self._flush_secs, threading.TIMEOUT_MAX), self._publish)
        timer.daemon = True
        # Python starts no thread once it is shutting down.
        with suppress(RuntimeError):
            timer.start()
            self._timer = timer
        return self._timer is not None

    def _publish(self) -> AccessError | None:
        """Store the batches in order. After a failure, the rest are kept for another try and the error is returned."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._filling = self._timer = None
            ready = self._batches.copy()
        failure = None
        with self._publishing:
            try:
                for location, batch in ready.items():
                    if location in self._batches:
                        _upload(location, batch)
                        self._batches.pop(location, None)
            except AccessError as error:
                failure = error
            self._failure = failure
        with self._lock:
            if not self._batches:
                _unpublished.discard(self)
            elif not self._timer:
                self._start_timer()
        return failure


def _upload(location: Location, batch: bytes | bytearray) -> None:
    location.parent.makedirs()
    with location.guard(), location.stream("wb") as file:
        file.write(batch)


def _publish_all() -> None:
    try:
        map_all(RemoteStream.flush, list(_unpublished), MANY_REQUESTS)
    except AccessError as error:
        warnings.warn(f"the last records could not be published at exit: {error}", TfwireWarning, 1)


@atexit.register
def _publish_from_now_on() -> None:
    """No later hook would publish what other exit handlers log, so each of their writes publishes at once."""
    global _exited
    _exited = True
    _publish_all()


# `atexit` alone is too late for clients that use a thread pool, and multiprocessing's children skip it. So this also
# takes the earlier, private hook that the standard library's pools use, if it exists and the main thread still runs.
with suppress(AttributeError, RuntimeError):
    threading._register_atexit(_publish_all)  # type: ignore[attr-defined]
