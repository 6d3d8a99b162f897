"""The findings in sentences. Names are as the input has them, so a view must make the text safe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tfwire.memory.ledger import UNKNOWN
from tfwire.units import format_bytes

if TYPE_CHECKING:
    from tfwire.memory.analysis.allocator import Allocator
    from tfwire.memory.analysis.compare import Change
    from tfwire.memory.analysis.growth import Growth
    from tfwire.memory.analysis.holders import Holder
    from tfwire.memory.analysis.oom import HarmlessWarning, OutOfMemory

_LONGEST_NAME = 80
# A smaller part of the peak is not worth a sentence.
_NOTABLE = 0.1


def short(name: str) -> str:
    """The end of an op's name says most."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:24]}...{name[27 - _LONGEST_NAME :]}"


def peak(size: int, exact: bool) -> str:
    return format_bytes(size) if exact else f"at least {format_bytes(size)}"


def signed(size: int) -> str:
    return f"{'+' * (size > 0)}{format_bytes(size)}"


def _list(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _passed_on(holder: Holder | Growth) -> str:
    return f", passed on by {_list([short(op) for op in holder.passed_to[:3]])}" if holder.passed_to else ""


def _largest(holders: Sequence[Holder]) -> str:
    """Names the largest known holders, or nothing."""
    total = sum(holder.bytes for holder in holders)
    named = [holder for holder in holders[:4] if holder.owner != UNKNOWN and 50 * holder.bytes > total][:3]
    if not named:
        return ""
    if len(named) == 1:
        return f"{short(named[0].owner)} held {format_bytes(named[0].bytes)}{_passed_on(named[0])}."
    return f"The largest holders were {_list([f'{short(one.owner)} ({format_bytes(one.bytes)})' for one in named])}."


def _when(allocator: Allocator) -> str:
    if allocator.peak_time is None:
        return ""
    when = f", {allocator.peak_time:.2f} s in" if allocator.peak_time >= 0.005 else ""
    if allocator.peak_step is not None and len(allocator.steps) > 1:
        when += f", in step {allocator.peak_step + 1:,} of {len(allocator.steps):,}"
    return when


def _leak(allocator: Allocator) -> Iterator[str]:
    steps = "inferred steps" if allocator.steps_inferred else "like steps"
    if not allocator.growth:
        if allocator.like_steps:
            yield f"Nothing {'recorded ' if allocator.gaps else ''}grows across {allocator.like_steps:,} {steps}."
        return
    first, *others = allocator.growth
    owner = "an op with no name" if first.owner == UNKNOWN else short(first.owner)
    yield (
        f"Leak: {owner} keeps {format_bytes(first.bytes_per_step)} more in each of {first.steps:,} {steps} "
        f"({first.shapes[0]}{_passed_on(first)})."
    )
    if others:
        rest = format_bytes(sum(growth.bytes_per_step for growth in others))
        yield f"{len(others):,} more {'owner keeps' if len(others) == 1 else 'owners keep'} {rest} a step."


def about_allocator(allocator: Allocator) -> Iterator[str]:
    size = allocator.peak_bytes
    if allocator.gaps:
        yield f"The true peak may be far higher. {allocator.gaps}"
    figure = f"{peak(size, allocator.exact)} ({size:,} bytes{', exact' * allocator.exact})"
    yield f"The peak on {allocator.name} was {figure}{_when(allocator)}."
    if largest := _largest(allocator.holders):
        yield largest
    parts = {"scratch space": allocator.scratch_bytes, "padding": allocator.padding_bytes}
    if notable := [f"{format_bytes(part)} {name}" for name, part in parts.items() if part > _NOTABLE * size]:
        yield f"The peak includes {_list(notable).replace('B ', 'B of ')}."
    yield from _leak(allocator)
    unknown = sum(holder.bytes for holder in allocator.holders if holder.owner == UNKNOWN)
    if unknown > _NOTABLE * size:
        yield f"{unknown / size:.0%} of the peak has no known owner. {allocator.ledger.nameless}".rstrip()
    elif allocator.growth and allocator.growth[0].owner == UNKNOWN:
        yield allocator.ledger.nameless


def about_change(name: str, new: Allocator | None, old: Allocator | None, changes: Sequence[Change]) -> Iterator[str]:
    now, before = (peak(one.peak_bytes, one.exact) if one else "nothing" for one in (new, old))
    if gaps := [one.gaps for one in (new, old) if one and one.gaps]:
        yield f"{'Both runs have' if gaps[1:] else 'One run has'} large gaps, so the changes may mislead. {gaps[0]}"
    other = f" ({old.name})" if old and old.name != name else ""
    difference = f": {signed(new.peak_bytes - old.peak_bytes)}" if new and old and new.exact and old.exact else ""
    yield f"The peak on {name} was {now}, against {before}{other}{difference}."
    if moved := [f"{short(one.owner)} ({signed(one.change_bytes)})" for one in changes[:3] if one.change_bytes]:
        yield f"Most changed: {_list(moved)}."
    if began := [short(one.owner) for one in changes if one.bytes_per_step and not one.baseline_bytes_per_step]:
        yield f"New leak: {_list(began[:3])}."
    ended = [short(one.owner) for one in changes if one.baseline_bytes_per_step and not one.bytes_per_step]
    if ended and new and new.like_steps:
        yield f"No longer leaks: {_list(ended[:3])}."


def _could_grow(event: OutOfMemory) -> bool:
    return event.certain and (event.requested_bytes or 0) <= (event.room_bytes or 0)


def _is_blocked(event: OutOfMemory) -> bool:
    """The limit had room for the request, so something else must have filled the device."""
    return event.cause == "full" and _could_grow(event)


def _evidence(event: OutOfMemory) -> str:
    limit, in_use, free, pool, hole = (
        format_bytes(size or 0)
        for size in (
            event.limit_bytes,
            event.in_use_bytes,
            event.free_bytes,
            event.pool_bytes,
            event.largest_hole_bytes,
        )
    )
    if not event.certain:
        lacking = "the request" if event.requested_bytes is None else "the allocator's statistics"
        seen = f", with {in_use} of {pool} in use" if event.pool_bytes and event.in_use_bytes is not None else ""
        if event.cause:
            return f"The pool looks {event.cause}{seen}, but without {lacking} that is not certain."
        return f"The cause cannot be told without {lacking}."
    if event.cause == "too_large":
        return f"The request is too large: the limit is {limit}, so it could never fit."
    if _is_blocked(event):
        return f"Memory was full: {in_use} of the {pool} pool was in use, and the device refused to let it grow."
    if event.cause == "full":
        return f"Memory was full: {in_use} of the {limit} limit was in use."
    holes = "" if event.largest_hole_bytes is None else f", but the largest hole was {hole}"
    room = f", and the pool could grow by only {format_bytes(event.room_bytes)}" if event.room_bytes else ""
    return f"Memory was fragmented: {free} was free{holes}{'' if _could_grow(event) else room}."


def about_failure(event: OutOfMemory) -> str:
    asked = ""
    if event.requested_bytes is not None:
        asker = short(event.op) if event.op else "the program"
        asked = f" when {asker} asked for {format_bytes(event.requested_bytes)}"
    tensor = f" ({short(event.tensor)})" if event.tensor else ""
    holders = "" if event.cause == "too_large" else _largest(event.holders)
    return f"{event.allocator} ran out of memory{asked}{tensor}. {_evidence(event)} {holders}".rstrip()


def advice(event: OutOfMemory) -> str:
    if event.cause == "too_large":
        return (
            "Make this one tensor smaller: check its shape for an unmeant broadcast, lower the batch size, or split it."
        )
    if event.cause == "fragmented":
        return (
            "Keep shapes the same from step to step, make long-lived tensors first, and turn memory growth off so "
            "that the pool is one region. On a GPU, try TF_GPU_ALLOCATOR=cuda_malloc_async."
        )
    if _is_blocked(event):
        return "Look for another process or library that holds memory on this device."
    if event.cause == "full":
        named = any(holder.owner != UNKNOWN for holder in event.holders)
        return (
            "Drop results that are kept from step to step, lower the batch size, or use mixed precision or "
            f"tf.recompute_grad.{'' if named else ' To see who holds the memory, run under `tfwire record`.'}"
        )
    return "Run again under `tfwire record`, which keeps the allocator's whole dump."


def about_harmless(warnings: Sequence[HarmlessWarning]) -> str:
    count = sum(warning.times for warning in warnings)
    largest = format_bytes(max(warning.requested_bytes for warning in warnings))
    subject = f"One warning about {largest} is" if count == 1 else f"{count:,} warnings about up to {largest} are"
    return f"{subject} not a failure: TensorFlow did without that memory, perhaps more slowly."
