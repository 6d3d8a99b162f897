"""New logs from old: values dropped or renamed, steps trimmed, runs merged and damage left out."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, BinaryIO, Literal

from tfwire.errors import TfwireError, UsageError
from tfwire.events.kinds import Kind
from tfwire.events.plugins import FILE_MARK, FILE_PREFIX
from tfwire.events.reader import LogReader
from tfwire.events.rewrite.choices import Choice
from tfwire.events.rewrite.editor import Editor, Offsets, Rewritten
from tfwire.events.rewrite.edits import apply_edits
from tfwire.events.runs import EventFile, Listing, Logs, list_logs, locate_logs
from tfwire.events.steps import StepRange, Steps
from tfwire.files import Location, PathArg, StorageOptions, locate, output_folder, refuse_overlap
from tfwire.files.workers import helper_threads
from tfwire.names import Names, Renames

if TYPE_CHECKING:
    from concurrent.futures import Executor


# For each file that a chunk has records of: its number, and the bytes to add to it.
_Pieces = list[tuple[int, list[memoryview]]]


def _in_given_order(listing: Listing, roots: list[Location]) -> Listing:
    folders = [f"{root.absolute().path}/" for root in roots]
    place: dict[str, int] = {}
    for file in listing.files:
        path = f"{file.location.absolute().path}/"
        first = next(number for number, folder in enumerate(folders) if path.startswith(folder))
        place.setdefault(file.run, first)
    return Listing(listing.where, sorted(listing.files, key=lambda file: place[file.run]))


def _output_name(file: EventFile) -> str:
    """TensorBoard finds a file only by its name."""
    folder, slash, name = file.name.rpartition("/")
    return file.name if FILE_MARK in name else folder + slash + FILE_PREFIX + name


def _edited(reader: LogReader, editor: Editor, offsets: Offsets | None, helpers: Executor) -> Iterator[_Pieces]:
    batches = reader.all_rows(with_source=True, helpers=helpers)
    for rows, latest in reader.with_survivors(batches) if reader.latest else ((rows, True) for rows in batches):
        assert rows.chunk
        edits = editor.edits(rows, latest)
        edits = edits._replace(shift=offsets.shifts(rows, edits)) if offsets else edits
        pieces = apply_edits(rows.source, edits, [outcome.records for outcome in rows.chunk.outcomes])
        yield list(enumerate(pieces, rows.chunk.task.first_file))


def _write(reader: LogReader, editor: Editor, offsets: Offsets | None, files: list[Location]) -> int:
    """Each chunk is written while the next is edited."""
    current, written = None, 0
    stream: BinaryIO

    def append(pieces: _Pieces) -> None:
        nonlocal current, stream, written
        for number, parts in pieces:
            if (file := files[number]) != current:
                stack.close()
                file.parent.makedirs()
                stream, current = stack.enter_context(file.stream("wb")), file
            file.append(stream, parts)
            written += sum(map(len, parts))

    with ExitStack() as stack, helper_threads() as helpers:
        writing = helpers.submit(append, [])
        for pieces in _edited(reader, editor, offsets, helpers):
            writing.result()
            writing = helpers.submit(append, pieces)
        writing.result()
    return written


def rewrite_logs(
    path: Logs,
    output: PathArg,
    *,
    runs: Names = None,
    keep: Names = None,
    drop: Names = None,
    rename: Mapping[str, str] | None = None,
    steps: Steps = None,
    every: int = 1,
    latest: bool = False,
    merge: bool = False,
    offset: int | Literal["auto"] = 0,
    strict: bool = False,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Rewritten:
    """Write a changed copy of some logs to a new folder. With no option it repairs: every intact record is copied.

    Args:
        keep, drop: Tags, globs or kinds ("images", "graphs", ...), by their old names. `drop` wins.
        rename: Old tags to new; a * carries over what it matched.
        steps, latest: As in `read_scalars`. Hyperparameters, layouts and graphs stay whatever their step.
        every: Keep the first value of each series and every nth after it.
        merge: Make one run of all, in the order of the paths and then by name.
        offset: With `merge`, add this to the steps of the second run, twice this to the third, and so on.
            "auto" adds to each run the last step before it, plus one.
    """
    if every < 1:
        raise UsageError(f"every must be at least 1, not {every}")
    if offset and not merge:
        raise UsageError("an offset needs --merge (merge=True)")
    target, listing = locate(output, storage_options), list_logs(roots := locate_logs(path, storage_options), runs)
    refuse_overlap(target, [file.location for file in listing.files])
    listing = _in_given_order(listing, roots) if merge else listing
    names = (
        [f"{FILE_PREFIX}{int(time.time())}.merged"] * len(listing.files)
        if merge
        else list(map(_output_name, listing.files))
    )
    if not merge and len(set(names)) < len(names):
        raise TfwireError(f"{listing.where}: two files would both be named {Counter(names).most_common(1)[0][0]}")

    reader = LogReader(listing, list(Kind), latest=latest, strict=strict)
    editor = Editor(reader, Choice(keep), Choice(drop), Renames(rename), StepRange(steps), every)
    result = Rewritten(bytes_before=sum(file.size for file in listing.files))
    with output_folder(target, overwrite, lambda name: FILE_MARK in name.rpartition("/")[2]) as folder, target.guard():
        offsets = Offsets(offset, listing.files) if offset else None
        result.bytes_after = _write(reader, editor, offsets, [folder / name for name in names])
        editor.finish(result)
    result.damaged_bytes = sum(damage.stop - damage.start for damage in reader.damage.found)
    reader.finish()
    return result
