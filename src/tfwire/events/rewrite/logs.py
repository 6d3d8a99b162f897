"""New logs from old: values dropped or renamed, steps trimmed, runs merged and damage left out."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from tfwire.errors import TfwireError, UsageError
from tfwire.events.kinds import Kind
from tfwire.events.plugins import FILE_MARK, FILE_PREFIX
from tfwire.events.reader import LogReader
from tfwire.events.rewrite.changes import apply_changes
from tfwire.events.rewrite.choices import Choice, Choices
from tfwire.events.rewrite.editor import Editor, Rewritten
from tfwire.events.rewrite.plan import Offset, Timing, make_plan
from tfwire.events.runs import EventFile, Logs, list_logs, locate_logs, starts_with_event
from tfwire.events.steps import StepRange, Steps
from tfwire.files import Location, PathArg, StorageOptions, locate, output_folder, refuse_nesting, refuse_overlap
from tfwire.files.workers import helper_threads
from tfwire.names import Names, Renames

if TYPE_CHECKING:
    from concurrent.futures import Executor


# For each file that a chunk has records of: its number, and the bytes to add to it.
type _Pieces = list[tuple[int, list[memoryview]]]


def _in_given_order(files: list[EventFile], roots: list[Location]) -> tuple[list[EventFile], list[int]]:
    """The files in the order of the paths that they were found under, and the number of each path's first file."""
    numbers = {root.absolute().path: number for number, root in reversed(list(enumerate(roots)))}

    def root_of(file: EventFile) -> int:
        location = file.location.absolute()
        while location.path not in numbers and location.parent != location:
            location = location.parent
        return numbers.get(location.path, 0)

    files = sorted(files, key=root_of)
    return files, np.unique(list(map(root_of, files)), return_index=True)[1].tolist()


def _output_name(file: EventFile) -> str:
    """TensorBoard finds a file only by its name."""
    folder, slash, name = file.name.rpartition("/")
    return file.name if FILE_MARK in name else folder + slash + FILE_PREFIX + name


def _is_log(location: Location) -> bool:
    """Only a log may be replaced, and a name such as tfevents_backup.tar.gz does not make a file one."""
    return FILE_MARK in location.name and (starts_with_event(location) or not location.stat().size)


def _edited(reader: LogReader, editor: Editor) -> Iterator[_Pieces]:
    for batch in reader.scan_batches(reader.chunks):
        pieces = apply_changes(batch.parsed, editor.changes(batch), batch.chunk.counts)
        # A file without one intact record gets no copy.
        yield list(compress(zip(batch.chunk.pieces.file.tolist(), pieces, strict=True), batch.chunk.counts))


def _write(edited: Iterator[_Pieces], files: list[Location], helpers: Executor) -> int:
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

    with ExitStack() as stack, helpers:
        writing = helpers.submit(append, [])
        for pieces in edited:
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
    offset: Offset = 0,
    strict: bool = False,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Rewritten:
    """Write a changed copy of some logs to a new folder. With no option it repairs: every intact record is copied.

    Args:
        keep, drop: Tags, globs or kinds ("images", "graphs", ...), by their old names. `drop` wins.
        rename: Old tags to new; a * carries over what it matched.
        steps, latest: As in `read_scalars`. Hyperparameters, layouts and graphs stay whatever their step.
        every: Keep the first value of each series, every nth after it, and the last.
        merge: Make one run of all, in the order of the paths and then by name.
        offset: With `merge`, add this to the steps of the second part, twice this to the third, and so on. "auto"
            adds to each part the last step before it, plus one. A part begins with each path, each run, and each
            file that counts its steps from the start again.
    """
    if every < 1:
        raise UsageError(f"every must be at least 1, not {every}")
    if offset and not merge:
        raise UsageError("an offset needs --merge (merge=True)")
    target, roots = locate(output, storage_options), locate_logs(path, storage_options)
    # Runs that the filter leaves out are inputs too.
    everything = list_logs(roots)
    refuse_overlap(target, [*roots, *(file.location for file in everything.files)])
    refuse_nesting(target, roots)
    listing = list_logs(everything, runs)
    named: list[int] = []
    if merge:
        files, named = _in_given_order(listing.files, roots)
        listing = replace(listing, files=files)
    names = (
        [f"{FILE_PREFIX}{int(time.time())}.merged"] * len(listing.files)
        if merge
        else list(map(_output_name, listing.files))
    )
    if not merge and len(set(names)) < len(names):
        raise TfwireError(f"{listing.where}: two files would both be named {Counter(names).most_common(1)[0][0]}")

    choices, renames = Choices(Choice(keep), Choice(drop)), Renames(rename)
    timing, helpers = Timing(StepRange(steps), every, latest, merge, offset), helper_threads()
    reader = LogReader(listing, list(Kind), strict=strict, helpers=helpers)
    result = Rewritten(bytes_before=sum(file.size for file in listing.files))
    with output_folder(target, overwrite, lambda name: _is_log(target / name)) as folder, target.guard():
        plan = make_plan(listing.files, named, choices, timing, strict) if latest or offset or every > 1 else None
        editor = Editor(choices, renames, timing.steps, plan)
        result.bytes_after = _write(_edited(reader, editor), [folder / name for name in names], helpers)
        reader.chunks.require_readable()
        editor.finish(reader.tags.names, reader.where, result)
    result.damaged_bytes = sum(damage.stop - damage.start for damage in reader.damage.found)
    reader.finish()
    return result
