"""The section on memory records."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tfwire.errors import AccessError, DamagedFileError, TfwireError
from tfwire.events.plugins import FILE_MARK
from tfwire.units import plural
from tfwire.views.web.finding import Input, limited
from tfwire.views.web.page import Page

if TYPE_CHECKING:
    from tfwire.memory.analysis.allocator import Allocator
    from tfwire.memory.analysis.holders import Scope
    from tfwire.memory.analysis.oom import OutOfMemory

# For each record. The answer speaks of all that matter, and `tfwire memory --json` has the rest.
MAX_ALLOCATORS, MAX_FAILURES, MAX_HOLDERS, MAX_SCOPES, MAX_STEPS = 16, 4, 500, 1500, 1000
_MOMENTS, _OWNERS = 1500, 9


def largest_scopes(scopes: list[Scope]) -> list[Scope]:
    """A scope is no smaller than its children and comes before them, so these still form a tree."""
    return sorted((scope for scope in scopes if scope.bytes), key=lambda scope: -scope.bytes)[:MAX_SCOPES]


def _allocator(allocator: Allocator, cuts: list[str]) -> dict[str, Any]:
    plain = ("name", "peak_bytes", "exact", "peak_position", "peak_time", "scratch_bytes", "padding_bytes")
    timeline, stride = allocator.timeline(_MOMENTS, _OWNERS), len(allocator.steps) // MAX_STEPS + 1
    if 2 * len(allocator.ledger.rows) > _MOMENTS and len(timeline.positions) > _MOMENTS // 4:
        cuts.append("use over time keeps each stretch's lowest and highest point")
    cuts += [f"one step in {stride:,} is marked"] * (stride > 1)
    cuts += [f"the largest {MAX_HOLDERS:,} holders are listed"] * (len(allocator.holders) > MAX_HOLDERS)
    steps = [{**step._asdict(), "number": 1 + index * stride} for index, step in enumerate(allocator.steps[::stride])]
    return {name: getattr(allocator, name) for name in (*plain, "like_steps", "notes")} | {
        "timeline": {**timeline._asdict(), "owners": list(timeline.owners.items())},
        "steps": steps,
        "scopes": largest_scopes(allocator.scopes),
        "holders": [holder._asdict() for holder in allocator.holders[:MAX_HOLDERS]],
        "growth": [growth._asdict() for growth in allocator.growth[:MAX_HOLDERS]],
    }


def _failure(event: OutOfMemory) -> dict[str, Any]:
    figures = ("requested_bytes", "limit_bytes", "in_use_bytes", "free_bytes", "largest_hole_bytes")
    return {name: getattr(event, name) for name in (*figures, "allocator", "cause", "answer", "map")} | {
        "holders": [holder._asdict() for holder in event.holders[:MAX_HOLDERS]],
        "chunks": [(chunk.region, chunk.bytes, chunk.owner) for chunk in event.chunks],
    }


def _record(one: Input, page: Page) -> dict[str, Any]:
    from tfwire.memory.reader import read_memory

    trace, cuts = read_memory(one.location), list[str]()
    # A dump has no more to say of its allocator than the failure does.
    allocators = [] if trace.source == "dump" and trace.oom else list(trace.allocators.values())
    leaking = [allocator for allocator in allocators[MAX_ALLOCATORS:] if allocator.growth]
    shown = allocators[:MAX_ALLOCATORS] + leaking[:MAX_ALLOCATORS]
    details = {
        "answer": trace.answer.split("\n"),
        "notes": trace.notes,
        "is_text": trace.source == "log",
        "failures": list(map(_failure, trace.oom[:MAX_FAILURES])),
        "allocators": [_allocator(allocator, cuts) for allocator in shown],
    }
    for left, noun in ((len(allocators) - len(shown), "smaller allocator"), (len(trace.oom[MAX_FAILURES:]), "failure")):
        cuts += [f"left out {plural(left, noun)}"] * bool(left)
    if cuts:
        page.notes.append(f"{one.label}: {'; '.join(dict.fromkeys(cuts))}.")
    top = next(iter(trace.allocators.values()), None)
    finding = "out of memory" if trace.oom else "leak" if any(allocator.growth for allocator in allocators) else None
    peak = {"bytes": top.peak_bytes, "exact": top.exact} if top else {"bytes": None}
    return {"label": one.label, "finding": finding, **peak, "details": page.add_json(details)}


def memory_section(inputs: list[Input], page: Page) -> list[dict[str, Any]]:
    section = []
    for one in limited(inputs, "memory record", page):
        with page.noting_warnings():
            try:
                section.append(_record(one, page))
            except TfwireError as error:
                if one.named or isinstance(error, AccessError | DamagedFileError):
                    page.leave_out(error)
                # Most profiles and traces were not taken for their memory, so having none is no fault.
                elif FILE_MARK not in one.location.name:
                    page.failures.append(error)
                    page.notes.append(f"No memory to show: {error}")
    return section
