"""What changed at the peak from one run to another."""

from __future__ import annotations

from typing import Any, NamedTuple

from tfwire.errors import TfwireError
from tfwire.memory.analysis import answers
from tfwire.memory.analysis.allocator import Allocator, as_dicts
from tfwire.memory.trace import MemoryTrace


class Change(NamedTuple):
    owner: str
    # Held at each run's own peak.
    bytes: int
    baseline_bytes: int
    change_bytes: int
    # Its leak in each run.
    bytes_per_step: int
    baseline_bytes_per_step: int


class AllocatorChange(NamedTuple):
    """An allocator that one run lacks has a peak of None there."""

    peak_bytes: int | None
    exact: bool
    baseline_peak_bytes: int | None
    baseline_exact: bool
    answer: str
    # Only the owners that differ, by the size of the difference.
    changes: list[Change]


class Comparison(NamedTuple):
    allocators: dict[str, AllocatorChange]

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain data."""
        return {
            "allocators": {
                name: {**change._asdict(), "changes": as_dicts(change.changes)}
                for name, change in self.allocators.items()
            }
        }


def _changes(new: Allocator | None, old: Allocator | None) -> list[Change]:
    held = [{holder.owner: holder.bytes for holder in one.holders} if one else {} for one in (new, old)]
    leaks = [{growth.owner: growth.bytes_per_step for growth in one.growth} if one else {} for one in (new, old)]
    changes = []
    for owner in {owner for figures in (*held, *leaks) for owner in figures}:
        now, before, rate, old_rate = (figures.get(owner, 0) for figures in (*held, *leaks))
        if now != before or rate != old_rate:
            changes.append(Change(owner, now, before, now - before, rate, old_rate))
    return sorted(changes, key=lambda change: (-abs(change.change_bytes), change.owner))


def _compare(name: str, new: Allocator | None, old: Allocator | None) -> AllocatorChange:
    changes = _changes(new, old)
    return AllocatorChange(
        new.peak_bytes if new else None,
        bool(new and new.exact),
        old.peak_bytes if old else None,
        bool(old and old.exact),
        " ".join(answers.about_change(name, new, old, changes)),
        changes,
    )


def compare_memory(trace: MemoryTrace, baseline: MemoryTrace) -> Comparison:
    """Each allocator's peak and holders in `trace`, against those in `baseline`.

    Allocators pair by name. Where the runs share none, their largest two are compared.
    """
    for one in (trace, baseline):
        if not one.allocators:
            raise TfwireError(f"{one.path}: has no allocations to compare")
    new, old = trace.allocators, dict(baseline.allocators)
    if not new.keys() & old.keys():
        old[next(iter(new))] = old.pop(next(iter(old)))
    return Comparison({name: _compare(name, new.get(name), old.get(name)) for name in {**new, **old}})
