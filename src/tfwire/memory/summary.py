"""A trace as plain data of bounded size, for the viewer's Memory tab."""

from typing import Any, Literal, NamedTuple

from tfwire.memory.analysis.holders import largest_scopes
from tfwire.memory.answers.allocator import Allocator
from tfwire.memory.answers.failure import OutOfMemory
from tfwire.memory.answers.phrases import as_dicts
from tfwire.memory.trace import MemoryTrace
from tfwire.units import plural

# The answer speaks of all that matter, and `tfwire memory --json` has the rest.
MAX_ALLOCATORS, MAX_FAILURES, MAX_HOLDERS, MAX_STEPS = 16, 4, 500, 1000
_MOMENTS, _OWNERS = 1500, 9


class Summary(NamedTuple):
    finding: Literal["out of memory", "leak"] | None
    # The highest peak.
    bytes: int | None
    exact: bool
    details: dict[str, Any]
    # What was thinned or left out, as clauses.
    cuts: list[str]


def _allocator(allocator: Allocator, cuts: list[str]) -> dict[str, Any]:
    plain = ("name", "peak_bytes", "exact", "peak_position", "peak_time", "scratch_bytes", "padding_bytes")
    timeline, stride = allocator.timeline(_MOMENTS, _OWNERS), len(allocator.steps) // MAX_STEPS + 1
    if 2 * len(allocator.ledger.rows) > _MOMENTS and len(timeline.positions) > _MOMENTS // 4:
        cuts.append("use over time is thinned to its local lows and highs")
    cuts += [f"one step in {stride:,} is marked"] * (stride > 1)
    cuts += [f"the largest {MAX_HOLDERS:,} holders are listed"] * (len(allocator.holders) > MAX_HOLDERS)
    steps = [{**step._asdict(), "number": 1 + index * stride} for index, step in enumerate(allocator.steps[::stride])]
    return {
        **{name: getattr(allocator, name) for name in (*plain, "like_steps", "notes")},
        **{name: as_dicts(getattr(allocator, name)[:MAX_HOLDERS]) for name in ("lines", "holders", "growth")},
        "timeline": {**timeline._asdict(), "owners": list(timeline.owners.items())},
        "steps": steps,
        "scopes": largest_scopes(allocator.scopes),
    }


def _failure(event: OutOfMemory) -> dict[str, Any]:
    sizes = ("requested", "limit", "in_use", "free", "largest_hole", "needed", "total")
    plain = (
        "allocator",
        "cause",
        "certain",
        "line",
        "answer",
        "advice",
        "map",
        "holders_are_planned",
        *(f"{size}_bytes" for size in sizes),
    )
    return {
        **{name: getattr(event, name) for name in plain},
        **{name: as_dicts(getattr(event, name)[:MAX_HOLDERS]) for name in ("lines", "holders")},
        "chunks": [(chunk.region, chunk.bytes, chunk.owner) for chunk in event.chunks],
    }


def summarize(trace: MemoryTrace) -> Summary:
    # A dump has no more to say of its allocator than the failure does.
    allocators = [] if trace.source == "dump" and trace.oom else list(trace.allocators.values())
    leaking = [allocator for allocator in allocators[MAX_ALLOCATORS:] if allocator.growth]
    shown, cuts = allocators[:MAX_ALLOCATORS] + leaking[:MAX_ALLOCATORS], list[str]()
    details = {
        "answer": trace.answer.split("\n"),
        "notes": trace.notes,
        "is_text": trace.source == "log",
        "failures": list(map(_failure, trace.oom[:MAX_FAILURES])),
        "allocators": [_allocator(allocator, cuts) for allocator in shown],
    }
    for left, noun in ((len(allocators) - len(shown), "smaller allocator"), (len(trace.oom[MAX_FAILURES:]), "failure")):
        cuts += [f"left out {plural(left, noun)}"] * bool(left)
    top = next(iter(trace.allocators.values()), None)
    return Summary(
        "out of memory" if trace.oom else "leak" if any(allocator.growth for allocator in allocators) else None,
        top.peak_bytes if top else None,
        bool(top and top.exact),
        details,
        list(dict.fromkeys(cuts)),
    )
