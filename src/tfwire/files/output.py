"""Output is written aside and renamed when whole, so that a kill or a full disk leaves the old one as it was."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tfwire.errors import AccessError, OutputExistsError, UsageError
from tfwire.files.location import Entry, Location

ASIDE_PREFIX = ".tfwire-"


def exists_already(target: Location) -> OutputExistsError:
    return OutputExistsError(f"{target}: exists already; pass --force (overwrite=True) to replace it")


def refuse_existing(target: Location, overwrite: bool) -> None:
    if not overwrite and target.find():
        raise exists_already(target)


def refuse_overlap(target: Location, inputs: Iterable[Location]) -> None:
    """Inputs are never changed, not even with `overwrite`."""
    folder = f"{target.resolved()}/"
    for source in inputs:
        if f"{source.resolved()}/".startswith(folder):
            raise UsageError(f"{target}: writing there would replace the input {source}; choose another output")


def aside(target: Location) -> Location:
    """A fresh name beside `target` that no reader takes for a log or a checkpoint."""
    return target.parent / f"{ASIDE_PREFIX}{os.urandom(6).hex()}.partial"


@contextmanager
def _discarding(partial: Location) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(AccessError):
            partial.remove()
        raise


def _keep_mode(existing: Entry | None, partial: Location) -> None:
    """What was private stays private."""
    if existing and partial.is_local:
        os.chmod(partial.path, stat.S_IMODE(os.stat(existing.location.path).st_mode))


@contextmanager
def output_file(target: Location, overwrite: bool) -> Iterator[BinaryIO]:
    """Write one file. It appears under its name only if the block ends without an error."""
    refuse_existing(target, overwrite)
    existing = target.find()
    if existing and (existing.is_dir or (target.is_local and not os.path.isfile(target.path))):
        raise OutputExistsError(f"{target}: is a folder, a device or a pipe, so no file can replace it")
    # A link stays, and the file that it leads to is replaced.
    place = target.resolved() if existing else target
    place.parent.makedirs()
    partial = aside(place)
    with _discarding(partial):
        with target.guard(), partial.stream("wb") as file:
            _keep_mode(existing, partial)
            yield file
        partial.replace(place)


@contextmanager
def output_folder(target: Location, overwrite: bool, is_ours: Callable[[str], object]) -> Iterator[Location]:
    """Fill a folder. It appears under its name only if the block ends without an error.

    Replacing a folder deletes all in it, so each file there must have a path that `is_ours` accepts.
    """
    existing = target.find()
    if existing:
        files = target.walk() if existing.is_dir else [existing]
        refuse_existing(target, overwrite or not files)
        for file in files:
            if not (existing.is_dir and is_ours(file.location.path[len(target.path) :].lstrip("/"))):
                raise OutputExistsError(f"{target}: replacing it would delete {file.location}; choose another output")
    target = target.resolved()
    partial = aside(target)
    with _discarding(partial):
        partial.makedirs()
        _keep_mode(existing, partial)
        yield partial
        # No rename replaces a full folder, so the old one steps aside for a moment.
        old = aside(target) + ".old"
        try:
            if existing:
                target.replace(old)
            partial.replace(target)
        except BaseException:
            if old.find() and not target.walk():
                old.replace(target)
            raise
        if existing:
            old.remove()
