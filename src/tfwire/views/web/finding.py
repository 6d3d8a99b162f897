"""The logs, checkpoints and memory records in and below some paths."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from tfwire.checkpoints import kinds
from tfwire.detect import detect
from tfwire.errors import AccessError, TfwireError
from tfwire.events.plugins import FILE_MARK
from tfwire.events.runs import Listing, NoLogsError, list_logs
from tfwire.files import Entry, Location
from tfwire.files.workers import ordered_map
from tfwire.memory.sources.kinds import looks_like_memory
from tfwire.units import plural
from tfwire.views.web.page import Page

# Of checkpoints, and of memory records. Each is read in full.
MAX_SHOWN = 32
# A folder may hold a whole data set, so only files with a likely name are looked into, and only so many.
MAX_PROBED = 2000
_MAYBE_V1 = re.compile(r"(?!.*\.(meta|json|txt|data-\d+-of-\d+)$)(.*ckpt.*|model.*-\d+|.+-00000-of-\d{5})", re.DOTALL)
_MAYBE_MEMORY = re.compile(r"\.(log|out|err|txt|pb)(\.gz)?$|memory|stderr|(?<![a-z])oom|bfc|mklcpu", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*?)(\d*)", re.DOTALL)


class Input(NamedTuple):
    label: str
    location: Location
    # Whether the user named it, as opposed to a folder above it.
    named: bool


@dataclass
class Inputs:
    logs: Listing | None = None
    checkpoints: list[Input] = field(default_factory=list)
    memory: list[Input] = field(default_factory=list)


def _passing(test: Callable[[Entry], bool], files: list[Entry], folder: Location, page: Page) -> list[Location]:
    def attempt(file: Entry) -> bool | AccessError:
        try:
            return test(file)
        except AccessError as error:
            return error

    if files[MAX_PROBED:]:
        page.notes.append(
            f"{folder}: did not look into {plural(len(files) - MAX_PROBED, 'file')}; name any that matter."
        )
    passed = []
    for file, outcome in zip(files, ordered_map(attempt, files[:MAX_PROBED], folder.concurrency), strict=False):
        if isinstance(outcome, AccessError):
            page.leave_out(outcome)
        elif outcome:
            passed.append(file.location)
    return passed


def _checkpoints(files: list[Entry], folder: Location, page: Page) -> list[Location]:
    """Of those in one folder that differ only in the number at their end, the highest."""
    found, unsure = [], []
    for file in files:
        if (name := file.location.name).endswith(kinds.INDEX):
            found.append(file.location.parent / name.removesuffix(kinds.INDEX))
        elif kinds.format_by_suffix(name) == kinds.Format.SAFETENSORS:
            found.append(file.location)
        elif _MAYBE_V1.fullmatch(name) and (not kinds.V1_SHARD.fullmatch(name) or "-00000-of-" in name):
            unsure.append(file)
    series: dict[Location, list[tuple[int, Location]]] = defaultdict(list)
    for location in found + _passing(kinds.is_table, unsure, folder, page):
        shard = kinds.V1_SHARD.fullmatch(location.name)
        parts = _NUMBERED.fullmatch(shard["prefix"] if shard else location.name)
        assert parts
        series[location.parent / parts[1]].append((int(parts[2] or -1), location))
    latest = [max(members, key=lambda member: member[0])[1] for members in series.values()]
    if older := sum(map(len, series.values())) - len(latest):
        page.notes.append(f"{folder}: left out {plural(older, 'checkpoint')} for a later one in the same folder.")
    return sorted(latest, key=str)


def _below(folder: Location, location: Location) -> str:
    return location.public_path.removeprefix(folder.public_path).lstrip("/")


def _search(folder: Location, page: Page) -> tuple[list[Location], list[Location]]:
    """Hidden folders hold version control and environments, with other people's test files in them."""
    entries = sorted(folder.walk(), key=lambda entry: entry.location.path)
    files = [
        entry
        for entry in entries
        if "/." not in f"/{_below(folder, entry.location)}" and FILE_MARK not in entry.location.name
    ]
    likely = [file for file in files if _MAYBE_MEMORY.search(file.location.name)]
    # Data sets keep their labels in text files.
    likely.sort(key=lambda file: file.location.name.endswith(".txt"))
    memory = _passing(lambda file: looks_like_memory(file.location), likely, folder, page)
    return _checkpoints(files, folder, page), memory


def limited(inputs: list[Input], noun: str, page: Page) -> list[Input]:
    """Each once, and those that were named first."""
    distinct = list({one.location.absolute(): one for one in inputs}.values())
    distinct.sort(key=lambda one: not one.named)
    if rest := distinct[MAX_SHOWN:]:
        page.notes.append(f"Left out {plural(len(rest), noun)} past the first {MAX_SHOWN}, from {rest[0].label} on.")
    return distinct[:MAX_SHOWN]


def find_inputs(locations: list[Location], page: Page) -> Inputs:
    """A path that is missing or holds nothing is an error, as it is most likely mistyped."""
    inputs, listings = Inputs(), dict[Location, Listing]()
    for location in locations:
        checkpoints, memory = list[Location](), list[Location]()
        if (entry := location.find()) and entry.is_dir:
            checkpoints, memory = _search(location, page)
            with suppress(NoLogsError):
                listings[location] = list_logs(location)
        for found, section in ((checkpoints, inputs.checkpoints), (memory, inputs.memory)):
            for one in found:
                label = str(one) if len(locations) > 1 else _below(location, one)
                section.append(Input(label.removesuffix("/variables/variables"), one, False))
        if not (checkpoints or memory or location in listings):
            held = detect(location)
            listings |= {location: held["logs"]} if "logs" in held else {}
            inputs.checkpoints += [Input(str(location), location, True)] * ("checkpoint" in held)
            inputs.memory += [Input(str(location), location, True)] * ("memory" in held)
    if listings:
        inputs.logs = list_logs(listings) if len(listings) > 1 else next(iter(listings.values()))
    return inputs


def readable(logs: Listing, page: Page) -> Listing:
    """The logs without the files that cannot be opened."""

    def failure(location: Location) -> TfwireError | None:
        try:
            location.read(1)
        except AccessError as error:
            return error
        return None

    locations = [file.location for file in logs.files]
    failures = list(ordered_map(failure, locations, locations[0].concurrency))
    for error in filter(None, failures):
        page.leave_out(error)
    return Listing(logs.where, [file for file, error in zip(logs.files, failures, strict=True) if not error])
