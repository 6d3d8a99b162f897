"""The one search of a path for every kind of training file. `show`, `verify`, `report` and `serve` all use it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tfwire.checkpoints.locate import looks_like_checkpoint
from tfwire.checkpoints.search import find_checkpoints
from tfwire.datasets.find import DataSet, find_datasets, named_datasets
from tfwire.errors import AccessError, MissingFileError, TfwireError
from tfwire.events.plugins import FILE_MARK
from tfwire.events.runs import Listing, NoLogsError, find_files
from tfwire.files import Entry, Location, Unreadable
from tfwire.files.workers import ordered_map
from tfwire.memory.sources.kinds import looks_like_memory
from tfwire.units import first_few, listed, plural

type Holding = Literal["logs", "checkpoint", "memory", "dataset"]
NOUNS: dict[Holding, str] = {
    "logs": "TensorBoard log",
    "checkpoint": "checkpoint",
    "memory": "memory record",
    "dataset": "data set",
}
# A memory record can have any name, and a folder can hold a million files. So only files with a likely name are
# looked into, and only up to a number and a total of bytes read, of which one file takes at most 2 MiB.
MAX_PROBED, MAX_PROBED_BYTES, _PROBE_BYTES = 2000, 256 << 20, 2 << 20
_MAYBE_MEMORY = re.compile(r"\.(log|out|err|txt|pb)(\.gz)?$|memory|stderr|(?<![a-z])oom|bfc|mklcpu", re.IGNORECASE)


class Finding(NamedTuple):
    """A checkpoint, memory record or data set."""

    kind: Holding
    # Its path below the folder searched or, where that would not tell it apart, its whole path.
    label: str
    # What to pass to its reader.
    location: Location
    # Whether the user named it, as opposed to a folder above it.
    named: bool = False
    # Whether it is a checkpoint that has a later one of its series beside it.
    superseded: bool = False
    # For a data set, what to pass to its reader instead, since one folder may hold several splits.
    dataset: DataSet | None = None


@dataclass
class Inventory:
    """What some paths hold."""

    logs: Listing | None = None
    findings: list[Finding] = field(default_factory=list)
    # Faults that the search met, such as a folder that cannot be listed. Each message names its path.
    problems: list[str] = field(default_factory=list)
    # Where a limit ended the search.
    unsearched: list[str] = field(default_factory=list)

    def left_unsearched(self, folder: Location, kind: Holding, count: int) -> None:
        if count:
            files = plural(count, "file")
            self.unsearched.append(f"{folder}: did not look for {NOUNS[kind]}s in {files}; name any that matter")

    def of(self, kind: Holding, superseded: bool = False) -> list[Finding]:
        return [one for one in self.findings if one.kind == kind and (superseded or not one.superseded)]


def _memory_records(folder: Location, files: list[Entry], inventory: Inventory, thorough: bool) -> Iterator[Location]:
    def probe(file: Entry) -> bool | AccessError:
        try:
            return looks_like_memory(file.location)
        except AccessError as error:
            return error

    likely = [file for file in files if file.size and _MAYBE_MEMORY.search(file.location.name)]
    # Data sets keep their labels in text files, so those come last.
    likely.sort(key=lambda file: (file.location.name.endswith(".txt"), file.location.path))
    room = MAX_PROBED_BYTES
    affordable = [file for file in likely[:MAX_PROBED] if (room := room - min(file.size, _PROBE_BYTES)) >= 0]
    probed = likely if thorough else affordable
    inventory.left_unsearched(folder, "memory", len(likely) - len(probed))
    outcomes = ordered_map(probe, probed, 1 if folder.is_local else folder.concurrency)
    for file, outcome in zip(probed, outcomes, strict=True):
        if outcome is True:
            yield file.location
        elif outcome and not isinstance(outcome, MissingFileError):
            inventory.problems.append(str(outcome))


def _of_dataset(dataset: DataSet, label: Callable[[Location], str], named: bool = False) -> Finding:
    first = dataset.shards[0].location
    # Made from a shard's location, which has the store and its credentials.
    location = first.parent if dataset.path == str(first.parent) else first.parent / os.path.basename(dataset.path)
    split = f" ({dataset.split})" if dataset.split and dataset.split not in location.name.lower() else ""
    return Finding("dataset", label(location) + split, location, named, dataset=dataset)


def _below(
    folder: Location, files: list[Entry], inventory: Inventory, whole_paths: bool, thorough: bool
) -> Iterator[Finding]:
    def label(location: Location) -> str:
        return (str(location) if whole_paths else location.below(folder)) or str(location)

    # Hidden folders hold version control and environments, with other people's test files in them.
    files = [file for file in files if "/." not in f"/{file.location.below(folder)}"]
    for checkpoint in find_checkpoints(files):
        if checkpoint.problem:
            inventory.problems.append(checkpoint.problem)
        else:
            yield Finding("checkpoint", label(checkpoint.location), checkpoint.location, False, checkpoint.superseded)
    unopened = list[Entry]()
    for dataset in find_datasets(folder, files, bounded=not thorough, unopened=unopened):
        yield _of_dataset(dataset, label)
    inventory.left_unsearched(folder, "dataset", len(unopened))
    for location in _memory_records(folder, files, inventory, thorough):
        yield Finding("memory", label(location), location)


def _named(location: Location) -> Iterator[Finding]:
    """What a path is in itself. Here a file may have any name."""
    entry = location.find()
    if looks_like_checkpoint(location):
        yield Finding("checkpoint", str(location), location, named=True)
    elif entry and entry.is_dir:
        return
    elif datasets := named_datasets(location):
        yield from (_of_dataset(dataset, str, named=True) for dataset in datasets)
    elif entry and looks_like_memory(location):
        yield Finding("memory", str(location), location, named=True)


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Each once, however the paths overlap, and those that were named first."""
    first = dict[object, Finding]()
    for finding in sorted(findings, key=lambda finding: not finding.named):
        first.setdefault((finding.location.absolute(), finding.dataset and finding.dataset.split), finding)
    return list(first.values())


def search(locations: Sequence[Location], waiting: bool = False, thorough: bool = False) -> Inventory:
    """Everything in and below some paths, with one walk of each folder.

    A path that is missing or holds nothing is an error, as it is most likely mistyped, unless the caller is
    `waiting` for files to appear. A `thorough` search has no limit on the files that it looks into.
    """
    inventory, unreadable = Inventory(), list[Unreadable]()
    with_logs, walked = list[Location](), dict[Location, list[Entry]]()
    for location in locations:
        found, problems_before = list[Finding](), len(inventory.problems) + len(unreadable)
        if (entry := location.find()) and entry.is_dir:
            walked[location], others = list[Entry](), list[Entry]()
            for file in location.walk("", unreadable):
                (walked[location] if FILE_MARK in file.location.name else others).append(file)
            found = list(_below(location, others, inventory, len(locations) > 1, thorough))
        try:
            event_files = find_files([location], walked=walked)
            with_logs.append(location)
        except (NoLogsError, MissingFileError) as error:  # The prefix of a checkpoint is not a file.
            found = found or list(_named(location))
            if not (found or waiting or len(inventory.problems) + len(unreadable) > problems_before):
                if isinstance(error, MissingFileError):
                    raise
                raise TfwireError(f"{error}; nor is it a checkpoint, a memory record or a data set") from None
        inventory.findings += found
    if with_logs:
        event_files = event_files if len(locations) == 1 else find_files(with_logs, walked=walked)
        inventory.logs = Listing(first_few(with_logs, 1), event_files, unreadable)
    else:
        # With logs, the reader of their listing names these.
        inventory.problems += [str(folder.error) for folder in unreadable]
    inventory.findings = _distinct(inventory.findings)
    return inventory


def describe(findings: Sequence[Finding]) -> str:
    """Such as "2 checkpoints and a memory record"."""
    counts = {noun: sum(finding.kind == kind for finding in findings) for kind, noun in NOUNS.items()}
    return listed([plural(count, noun) if count > 1 else f"a {noun}" for noun, count in counts.items() if count])


def holds_instead_of_logs(location: Location) -> str:
    """For the error where a path holds no logs: what it holds, or nothing."""
    with suppress(TfwireError):
        return describe(search([location]).findings)
    return ""
