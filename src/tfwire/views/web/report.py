"""A report: the viewer's page with a snapshot of the data inside it, as one file that needs no server."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from tfwire.detect import Finding, Inventory, search
from tfwire.errors import AccessError, DamagedFileError, TfwireError, TfwireWarning, UsageError
from tfwire.events.analysis.experiment import with_their_parts
from tfwire.events.analysis.hparams import input_files
from tfwire.events.kinds import Kind
from tfwire.events.live.changes import Watcher
from tfwire.events.live.index import LiveIndex
from tfwire.events.live.snapshot import Snapshot
from tfwire.events.plugins import FILE_MARK
from tfwire.events.runs import Listing
from tfwire.events.steps import StepRange
from tfwire.files import PathArg, StorageOptions, locate, locate_all, output_file, refuse_existing, refuse_overlap
from tfwire.names import NameFilter
from tfwire.records.damage import DamageLog
from tfwire.units import first_few
from tfwire.views.web.catalogue import Catalogue, Grouping, choice_notes
from tfwire.views.web.details import TABS, details_of, shown_findings
from tfwire.views.web.frontend import document
from tfwire.views.web.pieces import Pieces, compressed

if TYPE_CHECKING:
    from tfwire.events.steps import Steps
    from tfwire.names import Names

# Of each of checkpoints, memory records and data sets. Every one is read in full.
MAX_SHOWN = 32
# Looking for NaN reads every value. This much is read of all the checkpoints that were only found in a folder.
MAX_SCANNED_BYTES = 16 << 30


class Report(NamedTuple):
    """What a page holds."""

    runs: int
    checkpoints: int
    memory_records: int
    # The size of the file.
    bytes: int
    # What was thinned or left out, as the page says it.
    notes: list[str]
    datasets: int = 0


class _Choices(NamedTuple):
    runs: NameFilter
    tags: NameFilter
    steps: StepRange
    latest: bool
    grouping: Grouping

    def notes(self) -> list[str]:
        notes, (first, last) = choice_notes(self.runs, self.tags), (self.steps.first, self.steps.last)
        ends = [f"{word} {step:,}" for word, step in (("from", first), ("up to", last)) if step is not None]
        notes += [f"Only the steps {' '.join(ends)} are shown."] * bool(ends)
        return notes + ["Points that a restart superseded are left out."] * self.latest


class _Contents:
    """Gathers the pieces, and what there is to say about them."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self.pieces, self.notes, self.failures = list[bytes](), list[str](), list[TfwireError]()
        # What was wrong with the input, by message.
        self.problems: dict[str, TfwireWarning] = {}

    def leave_out(self, error: TfwireError, consequence: str = "left out: ") -> None:
        if self._strict or isinstance(error, UsageError):
            raise error
        self.failures.append(error)
        self.problems[f"{consequence}{error}"] = TfwireWarning(f"{consequence}{error}")

    @contextmanager
    def noting_warnings(self) -> Iterator[None]:
        """Whoever is sent the page must hear of damage too."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TfwireWarning)
            yield
        self.problems |= {str(one.message): one.message for one in caught if isinstance(one.message, TfwireWarning)}

    def read_logs(self, listing: Listing, choices: _Choices) -> Snapshot:
        choices.runs.require_matches("run", (file.run for file in listing.files), listing.where)
        # The hyperparameters of a chosen run may lie in a folder nearby.
        wanted = listing if choices.runs.everything else with_their_parts(listing, choices.runs)
        watcher = Watcher(wanted, strict=self._strict)
        index = LiveIndex(watcher, tags=None if choices.tags.everything else choices.tags.patterns)
        index.update()
        if len(watcher.failures) == len(wanted.files) > 0:
            for error, _ in watcher.failures.values():
                self.leave_out(error)
            return LiveIndex(watcher).snapshot
        watcher.warn()
        choices.tags.require_matches("tag", index.snapshot.tags, listing.where)
        for problem in index.snapshot.extras.problems:
            self.leave_out(TfwireError(problem), "")
        return index.snapshot

    def add_logs(self, snapshot: Snapshot, choices: _Choices) -> dict[str, Any]:
        shown = {name: number for name, number in snapshot.roster.runs.items() if choices.runs(name)}
        catalogue, runs_by_tag = Catalogue(snapshot, choices.grouping, shown), snapshot.runs_by_tag()
        if catalogue.failure:
            raise catalogue.failure
        damage = DamageLog(self._strict)
        pieces = Pieces(snapshot, catalogue.members, choices.steps, choices.latest, damage, self.pieces)
        pieces.add_scalars(runs_by_tag[Kind.SCALARS])
        pieces.add_frames(runs_by_tag)
        damage.warn()
        self.notes += [*choices.notes(), *pieces.notes, *catalogue.notes]
        data = catalogue.data(snapshot, pieces.runs_by_tag | {Kind.TENSORS: runs_by_tag[Kind.TENSORS]})
        return data | {"pieces": {kind: pieces.numbers.get(kind, {}) for kind in data["tags"]}}

    def _fail(self, finding: Finding, error: TfwireError) -> None:
        if finding.kind != "memory" or finding.named or isinstance(error, AccessError | DamagedFileError):
            self.leave_out(error)
        # Most profiles and traces were not taken for their memory, so having none is no fault.
        elif FILE_MARK not in finding.location.name:
            self.failures.append(error)
            self.notes.append(f"No memory to show: {error}")

    def add_findings(self, inventory: Inventory, snapshot: Snapshot) -> dict[str, list[dict[str, Any]]]:
        findings, notes = shown_findings(inventory, snapshot.extras.traces, MAX_SHOWN)
        tabs: dict[str, list[dict[str, Any]]] = {name: [] for name, _ in TABS.values()}
        allowance = MAX_SCANNED_BYTES
        self.notes += notes
        for finding in findings:
            try:
                details = details_of(finding, allowance)
            except TfwireError as error:
                self._fail(finding, error)
                continue
            if details.failure:
                self.leave_out(details.failure, "not checked for NaN: ")
            allowance -= details.cost
            tabs[TABS[finding.kind][0]].append({"label": finding.label, **details.entry, "details": len(self.pieces)})
            self.pieces.append(compressed(details.body))
            self.notes += details.notes
        return tabs


def write_report(
    paths: PathArg | Iterable[PathArg],
    output: PathArg,
    *,
    title: str | None = None,
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    latest: bool = False,
    group: str | None = None,
    by: Names = None,
    strict: bool = False,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Report:
    """Write one offline HTML page on the logs, checkpoints, memory records and data sets in and below some paths.

    A file that cannot be read is left out, with a warning and a note on the page.

    Args:
        title: The heading, which is otherwise the paths.
        runs, tags, steps, latest: Choose from the logs, as in `read_scalars`.
        group, by: Open with the runs in groups, by a pattern as in `group_runs` or by these hyperparameters.
        strict: Raise at damage or at a file that cannot be read.
        storage_options: Passed to fsspec for every URL.
    """
    locations, target = locate_all(paths, storage_options), locate(output, storage_options)
    if not target.name.lower().endswith((".html", ".htm")):
        raise UsageError(f"{target}: a report's name must end in .html")
    refuse_overlap(target, locations)
    refuse_existing(target, overwrite)
    grouping = Grouping(NameFilter(by).patterns, group)
    choices = _Choices(NameFilter(runs), NameFilter(tags), StepRange(steps), latest, grouping)
    inventory, contents = search(locations), _Contents(strict)
    if not inventory.logs and (choices.notes() or any(grouping)):
        raise UsageError("found no logs, so there is nothing for the options on runs, tags, steps and groups")
    listing = inventory.logs or Listing("", [])
    refuse_overlap(target, [*input_files(listing, target), *(finding.location for finding in inventory.findings)])
    for problem in inventory.problems:
        contents.leave_out(AccessError(problem))
    with contents.noting_warnings():
        snapshot = contents.read_logs(listing, choices)
        tabs = contents.add_findings(inventory, snapshot)
        logs = contents.add_logs(snapshot, choices)
    if contents.failures and not (logs["runs"] or any(tabs.values())):
        raise contents.failures[0]
    title, problems = title or first_few(locations, 3), list(contents.problems)
    about = {
        "title": title,
        "instance": "",
        "version": 0,
        "loading": None,
        "problems": problems,
        "notes": contents.notes,
    }
    page = document(title, [*contents.pieces, compressed(logs | tabs | about)])
    with output_file(target, overwrite) as file:
        file.write(page)
    for warning in contents.problems.values():
        warnings.warn(warning, stacklevel=2)
    checkpoints, memory, datasets = map(len, tabs.values())
    return Report(len(logs["runs"]), checkpoints, memory, len(page), problems + contents.notes, datasets)
