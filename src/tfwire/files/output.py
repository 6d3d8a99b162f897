"""Writing output without losing anything.

Output is written under a hidden name and moved into place when it is whole, so a kill or a full disk leaves the old
output as it was. That move replaces nothing unless the caller asked to overwrite, not even a file that has appeared
since the work began.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tfwire.errors import AccessError, OutputExistsError, UsageError
from tfwire.files.location import ASIDE_PREFIX, Entry, Location


def refuse_existing(target: Location, overwrite: bool) -> None:
    """Fail before the work starts, where its output could not be published anyway."""
    if not overwrite and target.exists():
        raise target.exists_already()


def refuse_overlap(target: Location, inputs: Iterable[Location]) -> None:
    """Refuse an output that is an input or holds one. Inputs are never changed, not even with `overwrite`."""
    if source := target.first_held(location.container for location in inputs):
        raise UsageError(f"{target}: writing there would replace the input {source}; choose another output")


def refuse_nesting(target: Location, folders: Iterable[Location]) -> None:
    """Refuse an output inside an input folder, for output that the next read of that folder would take for input."""
    for folder in folders:
        if any(reached.first_held([target]) for reached in (folder, *folder.linked_folders())):
            raise UsageError(
                f"{target}: lies inside the input {folder}, which would then hold everything twice; "
                "choose an output beside it"
            )


def aside(target: Location) -> Location:
    """A fresh name beside `target` that no reader takes for a log or a checkpoint."""
    return target.parent / f"{ASIDE_PREFIX}{os.urandom(6).hex()}.partial"


@contextmanager
def _discarding(partial: Location) -> Iterator[None]:
    """Whatever has not been moved out of `partial` at the end is deleted."""
    try:
        yield
    finally:
        with suppress(AccessError):
            partial.remove()


def _file_place(target: Location, overwrite: bool) -> Location:
    """Where a file named `target` goes. A link stays, and the file that it leads to is replaced."""
    refuse_existing(target, overwrite)
    existing = target.find()
    if existing and (existing.is_dir or (target.is_local and not os.path.isfile(target.path))):
        raise OutputExistsError(f"{target}: is a folder, a device or a pipe, so no file can replace it")
    place = target.resolved() if overwrite else target
    place.parent.makedirs()
    return place


@contextmanager
def output_file(target: Location, overwrite: bool) -> Iterator[BinaryIO]:
    """Write one file. It appears under its name only if the block ends without an error."""
    place = _file_place(target, overwrite)
    with _discarding(partial := aside(place)):
        with target.guard(), partial.stream("wb") as file:
            partial.copy_mode(place)
            yield file
        partial.replace(place) if overwrite else partial.move(place)


@contextmanager
def growing_file(target: Location, overwrite: bool) -> Iterator[BinaryIO]:
    """Write one file that others can read while it grows. What was written stays, whatever ends the block."""
    place = _file_place(target, overwrite)
    if not place.is_local:
        with target.guard(), place.stream("wb") as file:
            yield file
        return
    # The old file is replaced rather than emptied, which would also empty its hard links.
    with _discarding(partial := aside(place)):
        with target.guard():
            partial.stream("xb").close()
            partial.copy_mode(place)
        partial.replace(place) if overwrite else partial.move(place)
    with target.guard(), place.stream("ab") as file:
        yield file


def _earlier_output(target: Location, overwrite: bool, is_ours: Callable[[str], object]) -> list[Location]:
    """The files that new output in this folder replaces. A folder with any other file in it is refused."""
    if not (existing := target.find()) or not existing.is_dir:
        if target.exists():
            raise OutputExistsError(f"{target}: exists already and is not a folder; choose another output")
        return []
    files = []
    for file, is_link in target.contents().items():
        # What another writer has not finished, or a killed one has left, is neither ours nor in the way.
        if f"/{ASIDE_PREFIX}" not in f"/{file.below(target)}":
            if is_link or not is_ours(file.below(target)):
                raise OutputExistsError(f"{target}: replacing it would delete {file}; choose another output")
            files.append(file)
    if files and not overwrite:
        raise target.exists_already()
    return files


class _Moves:
    """Moves that are all taken back if one fails."""

    def __init__(self) -> None:
        self._done: list[tuple[Location, Location]] = []

    def move(self, source: Location, target: Location) -> None:
        # Noted first, since an interrupt may come between the move and the next line.
        self._done.append((source, target))
        source.move(target)

    def merge(self, entry: Entry, place: Location) -> None:
        """Move a file or folder to its place. Where a folder is there already, the two become one."""
        if entry.is_dir and (there := place.find()) and there.is_dir:
            for child in entry.location.listdir():
                self.merge(child, place / child.location.name)
        else:
            self.move(entry.location, place)

    def undo(self) -> None:
        for source, target in reversed(self._done):
            if not source.exists() and target.exists():
                source.parent.makedirs()
                target.move(source)


def _remove_emptied(files: list[Location], top: Location) -> None:
    """Remove the folders that held these files, if they hold nothing else."""
    folders = set[str]()
    for file in files:
        name = file.below(top)
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    for name in sorted(folders, reverse=True):
        (top / name).remove_if_empty()


def _publish_folder(partial: Location, target: Location, earlier: list[Location]) -> None:
    """Move the earlier output aside, the new one in, and only then delete the earlier one."""
    moves, old = _Moves(), partial + ".old"
    try:
        for file in earlier:
            # Under its own path, so that a user can put it back after a kill.
            (kept := old / file.below(target)).parent.makedirs()
            with suppress(FileNotFoundError):
                moves.move(file, kept)
        _remove_emptied(earlier, target)
        moves.merge(Entry(partial, 0, True, None), target)
    except BaseException:
        moves.undo()
        # Not reached if the earlier output could not be put back.
        with suppress(AccessError):
            old.remove()
        raise
    if earlier:
        old.remove()


@contextmanager
def output_folder(target: Location, overwrite: bool, is_ours: Callable[[str], object]) -> Iterator[Location]:
    """Fill a folder. The files appear in it only if the block ends without an error.

    `is_ours` tells earlier output of the same kind by its path below `target`. With `overwrite`, the files of that
    kind which are there at the start are deleted. Nothing else is, and the folder itself stays.
    """
    earlier = _earlier_output(target, overwrite, is_ours)
    # An existing folder may be a mount point, and then no rename leads into it from outside.
    partial = aside(target / "_" if target.exists() else target)
    with _discarding(partial):
        partial.makedirs()
        yield partial
        _publish_folder(partial, target, earlier)
