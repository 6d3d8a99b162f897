"""Checkpoints, memory records and data sets as their tabs show them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tfwire.checkpoints.ops.summary import summarize_checkpoint
from tfwire.detect import NOUNS, Finding, Holding, Inventory
from tfwire.errors import TfwireError
from tfwire.events.runs import EventFile
from tfwire.units import format_bytes, plural

# The catalogue's list for each kind, and what an entry says before its files have been read.
TABS: dict[Holding, tuple[str, dict[str, Any]]] = {
    "checkpoint": ("checkpoints", {"bytes": None, "flawed": None}),
    "memory": ("memory", {"finding": None, "bytes": None, "exact": True}),
    "dataset": ("datasets", {"bytes": None}),
}
MAX_TENSORS = 20_000
# A data set's features are described from this much of it.
_DATASET_BYTES = 256 << 20
# A byte from a remote store counts as so many against an allowance.
_REMOTE_COST = 16


@dataclass
class Details:
    # For the catalogue's entry, and for the tab.
    entry: dict[str, Any]
    body: dict[str, Any]
    # What was left out on purpose.
    notes: list[str] = field(default_factory=list)
    # What the search for NaN took of its allowance, and why it failed if it did.
    cost: int = 0
    failure: TfwireError | None = None


def _cost(finding: Finding) -> int:
    return 1 if finding.location.is_local else _REMOTE_COST


def _flawed(tensor: dict[str, Any]) -> bool:
    return bool(tensor.get("stats") and tensor["stats"]["nan"] + tensor["stats"]["inf"])


def _checkpoint(finding: Finding, allowance: int) -> Details:
    from tfwire.memory.analysis.holders import Holder, largest_scopes, scopes_of

    summary, details = summarize_checkpoint(finding.location), Details({}, {})
    size = summary["totals"]["all"]["nbytes"]
    cost = 0 if finding.named else size * _cost(finding)
    if cost > allowance:
        details.notes.append(f"its {format_bytes(size)} were not checked for NaN; name it to do so")
    else:
        try:
            details.cost, summary = cost, summarize_checkpoint(finding.location, stats=True)
        except TfwireError as error:
            details.failure = error
    tensors = summary["tensors"]
    holders = (Holder(f"{row['role']}/{row['readable_name']}", row["nbytes"], 0, 0, 0, (), ()) for row in tensors)
    details.entry = {"bytes": size, "flawed": sum(map(_flawed, tensors))}
    details.body = summary | {
        "scopes": largest_scopes(scopes_of(holders)),
        "scanned": all("stats" in t for t in tensors),
    }
    if len(tensors) > MAX_TENSORS:
        details.body["tensors"] = sorted(tensors, key=lambda row: (not _flawed(row), -row["nbytes"]))[:MAX_TENSORS]
        details.notes.append(f"lists {MAX_TENSORS:,} of {len(tensors):,} tensors, by NaN and then by size")
    return details


def _memory(finding: Finding) -> Details:
    from tfwire.memory.reader import read_memory
    from tfwire.memory.summary import summarize

    summary = summarize(read_memory(finding.location))
    entry = {"finding": summary.finding, "bytes": summary.bytes, "exact": summary.exact}
    return Details(entry, summary.details, summary.cuts)


def _dataset(finding: Finding) -> Details:
    from tfwire.datasets.summary import summarize_examples

    assert finding.dataset
    summary = summarize_examples(finding.dataset, most_bytes=_DATASET_BYTES // _cost(finding))
    return Details({"bytes": summary["bytes"]}, summary)


def details_of(finding: Finding, allowance: int) -> Details:
    """Looking for NaN reads every value, so a checkpoint that was only found gets it up to `allowance` bytes."""
    if finding.kind == "checkpoint":
        details = _checkpoint(finding, allowance)
    else:
        details = _memory(finding) if finding.kind == "memory" else _dataset(finding)
    details.notes = [f"{finding.label}: {'; '.join(details.notes)}."] * bool(details.notes)
    return details


def shown_findings(inventory: Inventory, traces: Sequence[EventFile], most: int) -> tuple[list[Finding], list[str]]:
    """Up to `most` of each kind, and notes on the others. Event files with traced steps are memory records too."""
    shown, notes = list[Finding](), list(inventory.unsearched)
    if older := sum(finding.superseded for finding in inventory.findings):
        notes.append(f"Left out {plural(older, 'checkpoint')} for a later one in the same folder.")
    for kind in TABS:
        found = inventory.of(kind) + [Finding(kind, file.name, file.location) for file in traces if kind == "memory"]
        if rest := found[most:]:
            notes.append(f"Left out {plural(len(rest), NOUNS[kind])} past the first {most}, from {rest[0].label} on.")
        shown += found[:most]
    return shown, notes
