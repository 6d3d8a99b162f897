"""The live viewer's state, and its answer to each question of the page."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfwire.errors import UnknownNameError
from tfwire.events.live.changes import Watcher
from tfwire.events.live.index import LiveIndex
from tfwire.events.live.polling import Pace, polls
from tfwire.events.live.snapshot import Snapshot
from tfwire.names import NameFilter
from tfwire.views.web import charts
from tfwire.views.web.catalogue import Catalogue, Grouping, Member, choice_notes, limited
from tfwire.views.web.packets import pack
from tfwire.views.web.questions import Question

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.files import Location
    from tfwire.views.web.findings import Findings
    from tfwire.views.web.server import ViewOptions

# An event names at most so many changed tags.
_MOST_CHANGED = 200
# The least seconds between two searches for other files than logs, and their share of a core.
_SEARCH_SECONDS, _SEARCH_SHARE = 2.0, 0.004


class Told(NamedTuple):
    """The versions that a page knows of."""

    snapshot: int
    catalogue: int


def _loading(snapshot: Snapshot) -> dict[str, int] | None:
    return dict(zip(("done", "total"), snapshot.loading, strict=True)) if snapshot.loading else None


class Viewer:
    def __init__(self, locations: list[Location], choices: ViewOptions, on_change: Callable[[], None]) -> None:
        self._locations, self._choices, self._on_change = locations, choices, on_change
        self._instance = os.urandom(8).hex()
        self._watcher = Watcher(locations, choices.runs, lenient=True)
        self._index = LiveIndex(self._watcher, tags=choices.tags, on_change=self._logs_changed)
        self._findings: Findings | None = None
        # The latest catalogue and its snapshot's outline. The lock keeps two pages from both making it.
        self._catalogue: tuple[int, Catalogue] | None = None
        self._lock = threading.Lock()
        self._first_snapshot, self._loaded, self._searched = (threading.Event() for _ in range(3))

    def _logs_changed(self) -> None:
        self._first_snapshot.set()
        if not self._index.snapshot.loading:
            self._loaded.set()
        self._on_change()

    def watch(self, stop: threading.Event) -> None:
        """Follow the paths until `stop` is set."""
        searcher = threading.Thread(target=self._search, args=(stop,), name="tfwire-search", daemon=True)
        searcher.start()
        try:
            self._index.watch(stop, self._choices.interval)
        finally:
            stop.set()
            self._loaded.set()
            searcher.join()

    def _search(self, stop: threading.Event) -> None:
        """This has its own thread, as a folder may hold a million files. It lets the first charts go first."""
        self._loaded.wait()
        if stop.wait(0.6 if self._index.snapshot.roster.runs else 0):
            return
        from tfwire.views.web.findings import Findings

        findings, pace = Findings(self._locations, self._on_change), Pace(_SEARCH_SHARE)
        self._findings = findings

        def poll() -> None:
            if pace.due:
                with pace.timed():
                    findings.search(self._index.snapshot.extras.traces)
            self._searched.set()

        # A remote search lists the store once more, so it gets a fraction of the calls that the logs do.
        for _ in polls(poll, max(_SEARCH_SECONDS, 6 * self._watcher.interval(None, 0)), stop=stop):
            pass

    def _version(self, snapshot: Snapshot) -> int:
        return snapshot.outline + (self._findings.version if self._findings else 0)

    def _catalogue_of(self, snapshot: Snapshot) -> Catalogue:
        with self._lock:
            if not self._catalogue or self._catalogue[0] < snapshot.outline:
                self._catalogue = snapshot.outline, Catalogue(snapshot, Grouping(self._choices.by, self._choices.group))
            return self._catalogue[1]

    def _answer_catalogue(self) -> dict[str, Any]:
        # An empty answer would only make the page flash, and ask again.
        self._first_snapshot.wait(1)
        if self._loaded.is_set() and not self._index.snapshot.roster.runs:
            self._searched.wait(1)
        snapshot = self._index.snapshot
        version, catalogue, extras = self._version(snapshot), self._catalogue_of(snapshot), snapshot.extras
        others = self._findings.catalogue() if self._findings else {"checkpoints": [], "memory": [], "datasets": []}
        failures = [str(catalogue.failure)] if catalogue.failure and not snapshot.loading else []
        problems = [*extras.problems, *failures, *map(str, extras.damage), *others.get("problems", [])]
        chosen = choice_notes(NameFilter(self._choices.runs), NameFilter(self._choices.tags))
        return {
            **catalogue.data(snapshot, snapshot.runs_by_tag()),
            **others,
            "title": self._choices.title,
            "instance": self._instance,
            "version": version,
            "loading": _loading(snapshot),
            "problems": limited(problems),
            "notes": [*chosen, *catalogue.notes, *others.get("notes", [])],
        }

    def _members(self, snapshot: Snapshot) -> Mapping[int, Member]:
        return self._catalogue_of(snapshot).members

    def answer(self, name: str, fields: object, chart_workers: Executor) -> bytes:
        snapshot, question = self._index.snapshot, Question(fields)
        match name:
            case "catalogue":
                return pack(self._answer_catalogue())
            case "curves":
                return pack(charts.curves(snapshot, question, partial(self._members, snapshot), chart_workers))
            case "table":
                return pack(charts.table(snapshot, question, self._members(snapshot)))
            case "steps" | "frames":
                # The first charts need none of the decoders that this imports.
                from tfwire.views.web import frames

                return pack((frames.steps if name == "steps" else frames.frames)(snapshot, question))
            case "details" if self._findings:
                return self._findings.details(question.get("key", str))
        raise UnknownNameError("the viewer has no answer to this question")

    def media(self, key: str) -> tuple[str, bytes]:
        from tfwire.views.web import frames

        return frames.media(self._index.snapshot, key)

    def change_since(self, told: Told | None) -> tuple[Told, dict[str, Any] | None]:
        """What has changed, if anything, since a page was last told, and what to pass the next time.

        A page's stream may outlive the page, so it keeps only numbers. A snapshot would keep its rows in memory.
        """
        snapshot = self._index.snapshot
        if (now := Told(snapshot.version, self._version(snapshot))) == told:
            return now, None
        changed = np.flatnonzero(snapshot.changed > told.snapshot) if told else None
        names = snapshot.selection.tags.names
        tags = None if changed is None or len(changed) > _MOST_CHANGED else [names[tag] for tag in changed]
        change = {"instance": self._instance, "catalogue": now.catalogue, "loading": _loading(snapshot), "tags": tags}
        return now, change
