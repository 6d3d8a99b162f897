"""Everything that differs between POSIX and Windows. The rest of tfwire calls these and asks no further."""

import errno
import os
import re
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

WINDOWS = sys.platform == "win32"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# For work on local files. Further threads would mostly wait for the GIL.
THREADS = min(CORES, 8)
# Without this flag of `os.open`, Windows translates line ends.
BINARY: int = getattr(os, "O_BINARY", 0)
_INVALID_NAME = 123
# What Windows refuses or misreads in a name: some characters, a dot or space at the end, and the names of devices.
_NOT_ON_WINDOWS = r'[\x00-\x1f<>:"\\|?*]|[. ]\Z|\A(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|\Z)).'


def host_name() -> str:
    if sys.platform == "win32":
        import socket

        return socket.gethostname()
    return os.uname().nodename


def after_fork(reset: Callable[[], object]) -> None:
    """Have a forked child call `reset`. Windows cannot fork."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=reset)


def is_broken_pipe(error: OSError) -> bool:
    """Whether a write failed because the reader of a pipe has gone. Windows reports an invalid argument."""
    return isinstance(error, BrokenPipeError) or (WINDOWS and type(error) is OSError and error.errno == errno.EINVAL)


def is_impossible_name(error: OSError) -> bool:
    """Whether no file can have the name asked for, as on Windows with a `?` in it. Such a file is simply missing."""
    return getattr(error, "winerror", None) == _INVALID_NAME


def with_slashes(path: str) -> str:
    """A local path as tfwire keeps it: with forward slashes, and none at the end unless it is the root of a drive."""
    drive, rest = os.path.splitdrive(path.replace(os.sep, "/"))
    return drive + (rest.rstrip("/") or rest[:1])


def percent_escaped(name: str) -> str:
    """One part of a path, with what this system would not take literally written as %xx."""
    if name == "..":
        return "%2e%2e"
    if not WINDOWS or name == ".":
        return name
    return re.sub(_NOT_ON_WINDOWS, lambda match: f"%{ord(match[0]):02x}", name, flags=re.IGNORECASE)


def file_url_path(url: str) -> str:
    """The path in a file:// URL. Like fsspec, this takes the path literally and decodes no percent signs."""
    path = url.removeprefix("file://")
    # In file:///C:/logs, the third slash is not part of the path.
    return path[1:] if WINDOWS and path[:1] == "/" and path[2:3] == ":" else path


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Keep out the other threads and processes that lock this path. The lock file is gone afterwards."""
    from filelock import FileLock, SoftFileLock

    with FileLock(path, poll_interval=0.01) as lock:
        try:
            yield
        finally:
            # A waiter notices that the file it has locked is gone, and starts again. A second removal could take the
            # next holder's file, and filelock makes one on Windows and where there is no flock.
            if not (WINDOWS or isinstance(lock, SoftFileLock)):
                with suppress(OSError):
                    os.remove(path)


if sys.platform == "win32":
    # There are no positioned reads, so threads that share a descriptor take turns at its position.
    _position_locks = [threading.Lock() for _ in range(64)]
    # A virus scanner or an indexer holds each new file open for a moment, and Windows will not move an open file.
    _PAUSES = (0.01, 0.05, 0.2, 0.75)

    def read_at(fd: int, buffer: Any, offset: int) -> int:
        with _position_locks[fd % len(_position_locks)], open(fd, "rb", buffering=0, closefd=False) as file:
            file.seek(offset)
            return file.readinto(buffer)

    def read_bytes_at(fd: int, size: int, offset: int) -> bytes:
        with _position_locks[fd % len(_position_locks)]:
            os.lseek(fd, offset, os.SEEK_SET)
            return os.read(fd, size)

    def write_gathered(fd: int, parts: Sequence[memoryview]) -> int:
        return os.write(fd, b"".join(parts))

    def status_of(item: os.DirEntry[str]) -> os.stat_result:
        # The listing's own figures lack the file's number, and its size lags while a writer has the file open.
        return os.stat(item.path)

    def is_junction(item: os.DirEntry[str]) -> bool:
        return item.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT

    def _patiently(move: Callable[[str, str], None], source: str, target: str) -> None:
        for pause in _PAUSES:
            with suppress(PermissionError):
                return move(source, target)
            time.sleep(pause)
        try:
            move(source, target)
        except PermissionError as error:
            raise PermissionError(error.errno, "is read-only, or open in another program") from error

    def replace(source: str, target: str) -> None:
        _patiently(os.replace, source, target)

    def move(source: str, target: str) -> None:
        _patiently(os.rename, source, target)

else:

    def read_at(fd: int, buffer: Any, offset: int) -> int:
        """Read into a buffer without moving the file's position. This and the next two may do only a part."""
        return os.preadv(fd, [buffer], offset)

    read_bytes_at = os.pread
    write_gathered = os.writev
    status_of = os.DirEntry.stat

    def is_junction(item: os.DirEntry[str]) -> bool:
        """Whether this is Windows' other kind of link to a folder, which passes for a real folder."""
        return False

    def replace(source: str, target: str) -> None:
        os.replace(source, target)

    def move(source: str, target: str) -> None:
        """Rename, but raise FileExistsError where `replace` would destroy something."""
        try:
            # Unlike a rename, a link fails where the name is taken.
            os.link(source, target)
        except FileExistsError:
            raise
        except OSError:
            # Folders have no hard links, nor do some file systems. Renaming a folder replaces at most an empty one.
            if os.path.lexists(target):
                raise FileExistsError(target) from None
            os.replace(source, target)
        else:
            os.remove(source)
