"""A memory trace for the terminal: the answer first, then tables."""

from __future__ import annotations

import shutil
import textwrap
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tfwire.memory.answers.phrases import peak, share, short, signed
from tfwire.text import printable
from tfwire.units import and_more, format_bytes
from tfwire.views.terminal.columns import columns

if TYPE_CHECKING:
    from tfwire.memory.analysis.growth import Growth
    from tfwire.memory.analysis.holders import CodeLine, Holder
    from tfwire.memory.answers.allocator import Allocator
    from tfwire.memory.answers.failure import OutOfMemory
    from tfwire.memory.compare import Comparison
    from tfwire.memory.trace import MemoryTrace

_STRIP_WIDTH = 60
_SCOPE_DEPTH = 3


def _paragraph(text: str) -> str:
    width = min(max(shutil.get_terminal_size((120, 0)).columns, 40), 120)
    return textwrap.fill(printable(text), width, break_long_words=False, break_on_hyphens=False)


def _table[T](header: str, align: str, items: Sequence[T], row: Callable[[T], Sequence[object]], top: int) -> str:
    """A column that is empty in every row is left out."""
    titles, rows = header.split("|"), list(map(row, items[:top]))
    kept = [at for at in range(len(titles)) if not rows or any(cells[at] != "" for cells in rows)]
    table = columns(
        [titles[at] for at in kept], ([cells[at] for at in kept] for cells in rows), "".join(align[at] for at in kept)
    )
    return table + (f"\n... {and_more(len(items) - top)}" if len(items) > top else "")


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(short, names[:1])) + (", ..." if names[1:] else "")


def _figures(held: Holder | CodeLine, total: int | None) -> list[object]:
    """The tensors and their padding add up to the total."""
    sizes = map(format_bytes, (held.requested_bytes, held.padding_bytes, held.bytes))
    return [*sizes, share(held.bytes, total) if total else "", held.buffers or ""]


def _holders(when: str, held: Allocator | OutOfMemory, total: int | None, top: int) -> Iterator[str]:
    """By line of code where there are any, and then by op."""

    def by_line(line: CodeLine) -> Sequence[object]:
        return short(line.line or "(no line)"), *_figures(line, total), _some(line.owners)

    def by_op(holder: Holder) -> Sequence[object]:
        use = "scratch" if 2 * holder.scratch_bytes > holder.requested_bytes else _some(holder.passed_to)
        return short(holder.owner), short(holder.line or ""), *_figures(holder, total), _some(holder.shapes), use

    figures = "tensors|padding|total|share|buffers"
    if held.lines:
        yield _table(f"{when} by line|{figures}|ops", "<>>>>><", held.lines, by_line, top)
    if held.holders:
        yield _table(f"{when} by|line|{figures}|shape|passed on by", "<<>>>>><<", held.holders, by_op, top)


def _growth(growth: Growth) -> Sequence[object]:
    return (
        short(growth.line or ""),
        short(growth.owner),
        format_bytes(growth.bytes_per_period),
        "step" if growth.steps_per_period == 1 else f"{growth.steps_per_period:,} steps",
        format_bytes(growth.held_bytes),
        _some(growth.shapes),
        short(growth.called_from or ""),
        _some(growth.passed_to),
    )


def _strip(allocator: Allocator) -> str:
    """A character for the highest use in each part of the run. Step 1 is left out, as building its graph is most."""
    first = 1 if len(allocator.steps) > 2 else 0
    timeline, start = allocator.timeline(100 * _STRIP_WIDTH, owners=0), allocator.steps[first].position
    totals = timeline.total[bisect_left(timeline.positions, start) :]
    width = max(1, -(-len(totals) // _STRIP_WIDTH))
    levels = (max(totals[at : at + width]) / max(allocator.peak_bytes, 1) for at in range(0, len(totals), width))
    return f"use from step {first + 1} on  " + "".join("▁▂▃▄▅▆▇█"[min(7, int(8 * level))] for level in levels)


def _steps(allocator: Allocator, top: int) -> str:
    """The first steps, the last ones and the one with the peak."""
    steps, half = allocator.steps, max(top // 2, 1)
    shown = sorted({*range(len(steps))[:half], *range(len(steps))[-half:], allocator.peak_step or 0})
    rows: list[Sequence[object]] = []
    for before, index in zip([-1, *shown], shown, strict=False):
        step = steps[index]
        rows += [("...", "", "", "")] * (index > before + 1)
        rows.append((index + 1, *map(format_bytes, (step.start_bytes, step.peak_bytes, step.allocated_bytes))))
    title = "step (inferred)" if allocator.steps_inferred else "step"
    return columns([title, "at its start", "peak" if allocator.exact else "peak, at least", "allocated"], rows, "<>>>")


def _allocator(allocator: Allocator, top: int) -> Iterator[str]:
    size = allocator.peak_bytes
    yield printable(
        f"{allocator.name}: peak {peak(size, allocator.exact)}, with {format_bytes(allocator.scratch_bytes)} of "
        f"scratch space and {format_bytes(allocator.padding_bytes)} of padding"
    ) + (f"\n{_strip(allocator)}" if allocator.steps else "")
    if allocator.growth:
        header = "growing at|op|adds|every|by the last step|shape|called from|passed on by"
        header = header if any(one.line for one in allocator.growth) else header.replace("|op|", "|growing|")
        yield _table(header, "<<><><<<", allocator.growth, _growth, top)
    yield from _holders("held at the peak", allocator, size, top)
    parents = {scope.parent for scope in allocator.scopes}
    scopes = [scope for scope in allocator.scopes if scope.name in parents and scope.name.count("/") < _SCOPE_DEPTH]
    if scopes := sorted(scopes, key=lambda scope: -scope.bytes):
        yield _table(
            "name scope|bytes|share",
            "<>>",
            scopes,
            lambda scope: (short(scope.name) + "/", format_bytes(scope.bytes), share(scope.bytes, size)),
            top,
        )
    if len(allocator.steps) > 1:
        yield _steps(allocator, top)


def _failures(events: Sequence[OutOfMemory], top: int) -> Iterator[str]:
    def row(event: OutOfMemory) -> Sequence[object]:
        sizes = event.requested_bytes, event.limit_bytes, event.in_use_bytes, event.free_bytes, event.largest_hole_bytes
        cause = (event.cause or "").replace("_", " ") + "?" * (not event.certain)
        needed = format_bytes(event.needed_bytes) if event.needed_bytes else ""
        return (
            event.allocator,
            short(event.line or ""),
            cause,
            needed,
            *("?" if size is None else format_bytes(size) for size in sizes),
        )

    table = _table(
        "out of memory|line|cause|program needs|asked|limit|in use|free|largest hole", "<<<>>>>>>", events, row, top
    )
    first = events[0]
    yield table + (f"\n\nthe pool (* in use, x padding, _ free)\n{first.map}" if first.map else "")
    yield from _holders("needed" if first.holders_are_planned else "held at the failure", first, first.total_bytes, top)


def render_trace(trace: MemoryTrace, top: int = 10) -> str:
    """The answer, then tables of at most `top` rows."""
    parts = list(map(_paragraph, trace.answer.split("\n")))
    notes = [*trace.notes, *(note for allocator in trace.allocators.values() for note in allocator.notes)]
    parts += [_paragraph(f"Note: {note}") for note in list(dict.fromkeys(notes))[:top]]
    if trace.oom:
        parts += _failures(trace.oom, top)
    allocators = list(trace.allocators.values()) if trace.source != "dump" else []
    for allocator in allocators[:top]:
        parts += _allocator(allocator, top)
    if rest := allocators[top:]:
        parts.append(f"... {and_more(len(rest), 'allocator')}")
    return "\n\n".join(parts)


def render_comparison(comparison: Comparison, top: int = 10) -> str:
    """For each allocator the answer, then the owners that changed most."""
    parts = []
    for allocator in comparison.allocators.values():
        parts.append(_paragraph(allocator.answer))
        if allocator.changes:
            parts.append(
                _table(
                    "owner|change|now|baseline|leak per step|baseline leak",
                    "<>>>>>",
                    allocator.changes,
                    lambda one: (
                        short(one.owner),
                        signed(one.change_bytes),
                        *map(format_bytes, (one.bytes, one.baseline_bytes)),
                        *(format_bytes(rate) if rate else "" for rate in one[-2:]),
                    ),
                    top,
                )
            )
    return "\n\n".join(parts)
