"""What changed at the peak from one run to another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfwire.errors import TfwireError
from tfwire.memory.answers.allocator import Allocator
from tfwire.memory.answers.phrases import as_dicts, peak, short, signed
from tfwire.memory.trace import MemoryTrace
from tfwire.units import listed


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


def _by_owner(allocator: Allocator | None) -> tuple[Counter[str], Counter[str]]:
    """What each owner held and leaked. Lines of code are left out, since an edit between the runs moves them."""
    held, leaked = Counter[str](), Counter[str]()
    for holder in allocator.holders if allocator else ():
        held[holder.owner] += holder.bytes
    for growth in allocator.growth if allocator else ():
        leaked[growth.owner] += growth.bytes_per_step
    return held, leaked


def _changes(new: Allocator | None, old: Allocator | None) -> list[Change]:
    held, leaks = zip(_by_owner(new), _by_owner(old), strict=True)
    changes = []
    for owner in {owner for figures in (*held, *leaks) for owner in figures}:
        now, before, rate, old_rate = (figures.get(owner, 0) for figures in (*held, *leaks))
        if now != before or rate != old_rate:
            changes.append(Change(owner, now, before, now - before, rate, old_rate))
    return sorted(changes, key=lambda change: (-abs(change.change_bytes), change.owner))


def _sentences(name: str, new: Allocator | None, old: Allocator | None, changes: Sequence[Change]) -> Iterator[str]:
    now, before = (peak(one.peak_bytes, one.exact) if one else "nothing" for one in (new, old))
    if gaps := [one.gaps for one in (new, old) if one and one.gaps]:
        yield f"{'Both runs have' if gaps[1:] else 'One run has'} large gaps, so the changes may mislead. {gaps[0]}"
    other = f" ({old.name})" if old and old.name != name else ""
    difference = f": {signed(new.peak_bytes - old.peak_bytes)}" if new and old and new.exact and old.exact else ""
    yield f"The peak on {name} was {now}, against {before}{other}{difference}."
    if moved := [f"{short(one.owner)} ({signed(one.change_bytes)})" for one in changes[:3] if one.change_bytes]:
        yield f"Most changed: {listed(moved)}."
    if began := [short(one.owner) for one in changes if one.bytes_per_step and not one.baseline_bytes_per_step]:
        yield f"New leak: {listed(began[:3])}."
    ended = [short(one.owner) for one in changes if one.baseline_bytes_per_step and not one.bytes_per_step]
    if ended and new and new.like_steps:
        yield f"No longer leaks: {listed(ended[:3])}."


def _compare(name: str, new: Allocator | None, old: Allocator | None) -> AllocatorChange:
    changes = _changes(new, old)
    return AllocatorChange(
        new.peak_bytes if new else None,
        bool(new and new.exact),
        old.peak_bytes if old else None,
        bool(old and old.exact),
        " ".join(_sentences(name, new, old, changes)),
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
