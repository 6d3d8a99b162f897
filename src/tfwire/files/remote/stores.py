"""What differs from one fsspec store to the next."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

# What fsspec tells about one file or folder.
type Info = Mapping[str, Any]

# A store answers each request slowly, so it is fast only with many under way.
MANY_REQUESTS = 32
# The stores' names for something that changes when a file is replaced. The more exact ones come first.
_VERSION_KEYS = (
    *("generation", "ETag", "etag", "blob_id", "xet_hash", "sha"),
    *("mtime", "modify", "modified", "LastModified", "Last-Modified", "last_modified", "modificationTime", "created"),
)


def _read(fs: Any, path: str, start: int, stop: int) -> Any:
    return fs.cat_file(path, start=start, end=stop)


def _read_web(fs: Any, path: str, start: int, stop: int) -> Any:
    """The range, or the whole file if the server ignores ranges. Given `start`, fsspec would throw that file away."""
    # A server that may compress its answer would count the range in compressed bytes.
    own = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    return fs.cat_file(path, headers={**fs.kwargs.get("headers", {}), **own})


def _read_hub(fs: Any, path: str, start: int, stop: int) -> Any:
    """Left to itself, the client reads 5 MiB ahead, and stops at the size that it has in its cache."""
    return fs.cat_file(path, start=start, end=stop, cache_type="none", size=stop)


def _read_sftp(fs: Any, path: str, start: int, stop: int) -> Any:
    """A plain `read` waits for each 32 KiB before it asks for the next."""
    with fs.open(path) as file:
        return b"".join(file.readv([(start, stop - start)]))


def _find(fs: Any, path: str) -> Any:
    return fs.find(path, detail=True)


def _find_azure(fs: Any, path: str) -> Any:
    """Where a blob has the folder's name, adlfs gives a list of that name alone. A search by prefix sees past it."""
    if isinstance(found := _find(fs, path), dict):
        return found
    container, _, prefix = path.partition("/")
    return fs.find(container, prefix=prefix, detail=True)


class StoreTraits(NamedTuple):
    """One row of the table. The defaults are the safe choices for a store that is not in it."""

    # How many requests may be under way. Threads that share one connection or file position must take turns.
    requests: int = 1
    # False where simultaneous writes conflict although reads do not.
    parallel_writes: bool = True
    # A flat store has only keys with slashes. One call lists all that is below a path, and no folder is ever made:
    # asked for a folder, these clients would create a mistyped bucket.
    flat: bool = False
    # Whether `mv` is a real rename. fsspec's own copies and deletes, and expands globs on the way.
    renames: bool = False
    # Whether a copy may still be under way when `cp_file` returns.
    copies_later: bool = False
    poll_interval: float = 5
    read: Callable[[Any, str, int, int], bytes] = _read
    # All that is below a path of a flat store, by name.
    find: Callable[[Any, str], Mapping[str, Info]] = _find
    # The path without links, where the store has links.
    real_path: Callable[[Any, str], str] | None = None


STORES = {
    "s3": StoreTraits(MANY_REQUESTS, flat=True),
    "gs": StoreTraits(MANY_REQUESTS, flat=True),
    "abfs": StoreTraits(MANY_REQUESTS, flat=True, copies_later=True, find=_find_azure),
    # Each write is a commit. The Hub allows 500 listings in five minutes, which is one for each 1,000 files.
    "hf": StoreTraits(MANY_REQUESTS, parallel_writes=False, flat=True, poll_interval=30, read=_read_hub),
    # A look for changes costs a request for each file.
    "http": StoreTraits(MANY_REQUESTS, poll_interval=10, read=_read_web),
    "sftp": StoreTraits(renames=True, read=_read_sftp, real_path=lambda fs, path: fs.ftp.normalize(path)),
    "ftp": StoreTraits(renames=True),
    "hdfs": StoreTraits(MANY_REQUESTS, renames=True),
    "memory": StoreTraits(MANY_REQUESTS, flat=True, poll_interval=0),
}


def store_of(fs: Any) -> tuple[str, StoreTraits]:
    """The name and the row of a file system. Aliases such as s3a, subclasses and caches go by what they stand on."""
    protocols = [getattr(kind, "protocol", ()) for kind in type(fs).__mro__]
    names = [name for some in protocols for name in ([some] if isinstance(some, str) else some)]
    for name in names:
        if name in STORES:
            return name, STORES[name]
    if hasattr(inner := getattr(fs, "fs", None), "protocol"):
        # A cache shows a file to other threads while it is still downloading it.
        name, store = store_of(inner)
        return name, store._replace(requests=1, renames=False, read=_read, real_path=None)
    return names[0], StoreTraits(MANY_REQUESTS if fs.async_impl else 1)


def version_of(info: Info) -> object:
    """A value that changes when the file is replaced, and is the same from `info` as from a listing."""
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), None)
    if isinstance(version, datetime):
        return version.timestamp()
    return version.strip('"') if isinstance(version, str) else version


def is_gzip_encoded(info: Info) -> bool:
    """Whether the store holds the file compressed and serves it unpacked, so that its size and ranges are no use."""
    encoding = info.get("contentEncoding") or getattr(info.get("content_settings"), "content_encoding", None)
    return encoding == "gzip"
