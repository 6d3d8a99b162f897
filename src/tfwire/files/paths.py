"""From what a user types, a path or a URL, to its location."""

import os
from collections.abc import Iterable

from tfwire.errors import UsageError
from tfwire.files import system
from tfwire.files.local import LocalLocation
from tfwire.files.location import Location, PathArg, StorageOptions


def locate(path: PathArg, storage_options: StorageOptions = None) -> Location:
    """Resolve a local path or an fsspec URL. This reads nothing, so the path need not exist."""
    if isinstance(path, Location):
        return path
    text = os.fspath(path)
    if text.startswith("file://"):
        text = system.file_url_path(text)
    elif "://" in text and not os.path.splitdrive(text)[0]:
        from tfwire.files.remote import locate_url

        return locate_url(text, storage_options or {})
    return LocalLocation(system.with_slashes(os.path.expanduser(text)) or ".")


def locate_all(paths: PathArg | Iterable[PathArg], storage_options: StorageOptions = None) -> list[Location]:
    """For the functions that take one path or several."""
    given = [paths] if isinstance(paths, str | os.PathLike | Location) else list(paths)
    if not given:
        raise UsageError("the list of paths is empty")
    return [locate(path, storage_options) for path in given]
