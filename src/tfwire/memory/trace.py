"""What `read_memory` returns."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import Array, arrow
from tfwire.arrays.grouping import factorize
from tfwire.memory.analysis.failures import FailureFigures, HarmlessWarning
from tfwire.memory.answers.allocator import Allocator
from tfwire.memory.answers.failure import OutOfMemory, about_harmless
from tfwire.memory.answers.phrases import as_dicts
from tfwire.memory.columnset import Codebook
from tfwire.memory.ledger import NEVER, NO_STEP, Ledger, buffers
from tfwire.units import plural

# The answer speaks of so many failures and allocators. The data has them all.
_MOST_TOLD = 3


def _used(codes: Array, names: Sequence[str]) -> tuple[Array, list[str]]:
    """Codes into only the names that occur; the allocators of one log share all of its names."""
    firsts, dense = factorize(codes)
    return dense, [names[code] for code in codes[firsts].tolist()]


def _names(codes: Array, names: Sequence[str]) -> pa.Array:
    dense, used = _used(codes, names)
    return arrow.dictionary(dense, arrow.strings(used))


def _types_and_shapes(ledger: Ledger) -> tuple[pa.Array, pa.Array]:
    dense, tensors = _used(ledger.rows.tensor, ledger.tensors)
    parts = [tensor.removesuffix("]").partition("[") for tensor in tensors]
    shapes = [[int(length) for length in shape.split(",") if length] for *_, shape in parts]
    lengths = arrow.from_numpy(np.array([length for shape in shapes for length in shape], np.int64))
    dtypes, known = Codebook[str](), ledger.rows.tensor != 0
    codes = arrow.from_numpy(dtypes.codes(dtype for dtype, *_ in parts)[dense], known)
    return (
        pa.DictionaryArray.from_arrays(codes, arrow.strings(list(dtypes))),
        arrow.lists(lengths, np.array(list(map(len, shapes)), np.int64)).take(arrow.from_numpy(dense, known)),
    )


def _table(ledger: Ledger) -> pa.Table:
    rows = ledger.rows
    dtypes, shapes = _types_and_shapes(ledger)
    passers = arrow.decode(_names(ledger.passes.op, ledger.ops))
    firsts, stacks = factorize(rows.stack)
    lines = Codebook[str]()
    line_of = lines.codes(ledger.program.line(stack) or "" for stack in rows.stack[firsts].tolist())[stacks]
    has_line = rows.stack != 0
    return pa.table(
        {
            "allocator": arrow.dictionary(np.zeros(len(rows), np.int32), arrow.strings([ledger.name])),
            "owner": _names(rows.owner, ledger.ops),
            "passed_to": arrow.lists(passers, np.bincount(ledger.passes.row, minlength=len(rows))),
            "dtype": dtypes,
            "shape": shapes,
            "requested_bytes": arrow.from_numpy(rows.requested),
            "allocated_bytes": arrow.from_numpy(rows.allocated),
            "scratch": arrow.from_numpy(rows.scratch),
            "step": arrow.from_numpy(rows.step, rows.step != NO_STEP),
            "start": arrow.from_numpy(rows.start),
            "end": arrow.from_numpy(rows.end, rows.end != NEVER),
            "start_time": arrow.from_numpy(rows.start_time, ~np.isnan(rows.start_time)),
            "end_time": arrow.from_numpy(rows.end_time, ~np.isnan(rows.end_time)),
            "address": arrow.from_numpy(rows.address, rows.address != 0),
            "line": pa.DictionaryArray.from_arrays(arrow.from_numpy(line_of, has_line), arrow.strings(list(lines))),
        }
    )


class MemoryTrace:
    """The analysis of a run's memory.

    `allocators` go by name, highest peak first. `oom` has each failed allocation, and `harmless` the warnings
    that only look like one. `notes` are about the input as a whole.
    """

    def __init__(
        self,
        path: str,
        source: str,
        ledgers: Iterable[Ledger],
        failures: list[FailureFigures],
        harmless: list[HarmlessWarning],
        notes: list[str],
    ) -> None:
        self.path, self.source, self.harmless, self.notes = path, source, harmless, notes
        allocators = sorted(map(Allocator, ledgers), key=lambda allocator: -allocator.peak_bytes)
        self.allocators = {allocator.name: allocator for allocator in allocators}
        self.oom = [OutOfMemory.of(failure, self.allocators.get(failure.allocator)) for failure in failures]

    @cached_property
    def allocations(self) -> pa.Table:
        """A row for each buffer: its allocator, owner, type, sizes, step, when it was live, and its line of code."""
        ledgers = [allocator.ledger for allocator in self.allocators.values()] or [Ledger("", buffers(0), [], [])]
        return pa.concat_tables(map(_table, ledgers)).unify_dictionaries()

    @property
    def answer(self) -> str:
        """What matters most, a paragraph to a line: failures, then peaks and leaks."""
        failures = list({(event.allocator, event.cause): event for event in reversed(self.oom)}.values())[::-1]
        paragraphs = [f"{event.answer} {event.advice}" for event in failures[:_MOST_TOLD]]
        if more := len(self.oom) - len(paragraphs):
            paragraphs.append(f"{plural(more, 'more allocation')} failed.")
        # A dump has no more to say of its allocator than the failure does.
        allocators = [one for one in self.allocators.values() if self.source != "dump" or not self.oom]
        notable = [one for one in allocators if one.growth or 100 * one.peak_bytes >= allocators[0].peak_bytes]
        notable.sort(key=lambda one: not one.growth)
        paragraphs += [one.answer for one in notable[:_MOST_TOLD]]
        if self.harmless:
            paragraphs.append(about_harmless(self.harmless))
        return "\n".join(paragraphs)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the allocations, as plain data. This is what `--json` prints."""
        return {
            "source": self.source,
            "answer": self.answer,
            "allocators": {name: allocator.to_dict() for name, allocator in self.allocators.items()},
            "oom": [event.to_dict() for event in self.oom],
            "harmless": as_dicts(self.harmless),
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return f"<MemoryTrace of {self.path}>\n{self.answer}"
