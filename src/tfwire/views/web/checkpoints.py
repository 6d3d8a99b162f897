"""The section on checkpoints."""

from __future__ import annotations

from typing import Any

from tfwire.checkpoints.ops.summary import summarize_checkpoint
from tfwire.errors import TfwireError
from tfwire.memory.analysis.holders import Holder, scopes_of
from tfwire.units import format_bytes
from tfwire.views.web.finding import Input, limited
from tfwire.views.web.memory import largest_scopes
from tfwire.views.web.page import Page

MAX_TENSORS = 20_000
# Looking for NaN reads every value. This much is read of the checkpoints that were only found in a folder.
MAX_SCANNED_BYTES = 16 << 30
# A byte from a remote store counts as so many.
_REMOTE_COST = 16


def _flawed(tensor: dict[str, Any]) -> bool:
    return bool(tensor.get("stats") and tensor["stats"]["nan"] + tensor["stats"]["inf"])


def _details(label: str, summary: dict[str, Any], page: Page) -> dict[str, Any]:
    tensors = summary["tensors"]
    holders = (Holder(f"{row['role']}/{row['readable_name']}", row["nbytes"], 0, 0, 0, (), ()) for row in tensors)
    details = {**summary, "scopes": largest_scopes(scopes_of(holders)), "scanned": all("stats" in t for t in tensors)}
    if len(tensors) > MAX_TENSORS:
        details["tensors"] = sorted(tensors, key=lambda row: (not _flawed(row), -row["nbytes"]))[:MAX_TENSORS]
        page.notes.append(f"{label}: lists {MAX_TENSORS:,} of {len(tensors):,} tensors, by NaN and then by size.")
    return details


def checkpoints_section(inputs: list[Input], page: Page) -> list[dict[str, Any]]:
    section, allowance = [], MAX_SCANNED_BYTES
    for label, location, named in limited(inputs, "checkpoint", page):
        summary = None
        with page.noting_warnings():
            try:
                summary = summarize_checkpoint(location)
                size = summary["totals"]["all"]["nbytes"]
                cost = 0 if named else size * (1 if location.is_local else _REMOTE_COST)
                if cost <= allowance:
                    allowance, summary = allowance - cost, summarize_checkpoint(location, stats=True)
                else:
                    page.notes.append(f"{label}: its {format_bytes(size)} were not checked for NaN; name it to do so.")
            except TfwireError as error:
                page.leave_out(error, "not checked for NaN" if summary else "left out")
        if summary:
            flawed, details = sum(map(_flawed, summary["tensors"])), _details(label, summary, page)
            size = summary["totals"]["all"]["nbytes"]
            section.append({"label": label, "bytes": size, "flawed": flawed, "details": page.add_json(details)})
    return section
