"""The checkpoints, memory records and data sets of a live viewer. They are listed often, and read when asked for."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from tfwire.detect import Finding, Inventory, search
from tfwire.errors import AccessError, TfwireError, UnknownNameError
from tfwire.views.web.details import TABS, details_of, shown_findings
from tfwire.views.web.packets import pack

if TYPE_CHECKING:
    from tfwire.events.runs import EventFile
    from tfwire.files import Location

MAX_LISTED = 200
# Someone is waiting for the answer, so this is less than a report allows itself.
MAX_SCANNED_BYTES = 2 << 30


def _key(finding: Finding) -> str:
    """It changes when the files do. A checkpoint's prefix is no file, but its index is written with each save."""
    entry = None
    with suppress(AccessError):
        entry = finding.location.find() or (finding.location + ".index").find()
    shards = [shard.size for shard in finding.dataset.shards] if finding.dataset else None
    state = finding.kind, finding.label, shards, entry and (entry.size, entry.version)
    return sha256(ascii(state).encode()).hexdigest()[:24]


class Findings:
    """Clients name a finding by its key and never by a path, so nothing else can be asked for."""

    def __init__(self, locations: list[Location], on_change: Callable[[], None]) -> None:
        self._locations, self._on_change = locations, on_change
        self._found: dict[str, Finding] = {}
        self._notes, self._problems = list[str](), list[str]()
        # By key, for those that have been read: the catalogue's entry, the notes and the problems.
        self._read: dict[str, tuple[dict[str, Any], list[str], list[str]]] = {}
        self._lock = threading.Lock()
        self.version = 0

    def search(self, traces: Sequence[EventFile]) -> None:
        try:
            inventory = search(self._locations, waiting=True)
        except TfwireError as error:
            inventory = Inventory(findings=list(self._found.values()), problems=[str(error)])
            traces = ()
        shown, notes = shown_findings(inventory, traces, MAX_LISTED)
        found = {_key(finding): finding for finding in shown}
        if (found, notes, inventory.problems) != (self._found, self._notes, self._problems):
            with self._lock:
                self._found, self._notes, self._problems = found, notes, inventory.problems
                self._read = {key: read for key, read in self._read.items() if key in found}
                self.version += 1
            self._on_change()

    def catalogue(self) -> dict[str, list[Any]]:
        lists: dict[str, list[Any]] = {name: [] for name, _ in TABS.values()}
        with self._lock:
            lists |= {"notes": [*self._notes], "problems": [*self._problems]}
            for key, finding in self._found.items():
                name, unread = TABS[finding.kind]
                entry, notes, problems = self._read.get(key, (unread, [], []))
                lists[name].append({"label": finding.label, **entry, "details": key})
                lists["notes"] += notes
                lists["problems"] += problems
        return lists

    def details(self, key: str) -> bytes:
        if (finding := self._found.get(key)) is None:
            raise UnknownNameError("these files have changed or are gone")
        details = details_of(finding, MAX_SCANNED_BYTES)
        read = details.entry, details.notes, [f"not checked for NaN: {details.failure}"] * bool(details.failure)
        with self._lock:
            if key in self._found and self._read.get(key) != read:
                self._read[key] = read
                self.version += 1
        self._on_change()
        return pack(details.body)
