"""All the memory lines of a text, as one table for each kind of record."""

import codecs
import re
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import order_of, pair, run_starts
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.memory.columnset import Codebook
from tfwire.memory.ledger import UNKNOWN, check_allocator_count, op_names, tensor_name, tensor_names
from tfwire.memory.sources.blocks import LayoutCache, LineBlock, parse_block
from tfwire.memory.sources.records import TABLE_TYPES, TEXT_COLUMNS, LineKind, LogRecords, LogTables, Outputs
from tfwire.memory.sources.streams import Input
from tfwire.memory.sources.wrapping import unwrapped
from tfwire.protos import DataType

# Repeated outputs are dropped each time that so many have gathered, which bounds the memory of a long log.
_MOST_REPEATS = 1 << 17
_DTYPES = {name.encode(): number for name, number in DataType.items()}
_DTYPE = re.compile(rb"DT_\w+")
_DIMENSION = re.compile(r"dim\s+\{\s+(?:size:\s+(-?\d{1,18})\s)?")


def _op(text: bytes) -> str:
    """TensorFlow logs a tensor made outside any op as "Unknown", or "Unknown (from Proto)" and the like."""
    if not text or text == b"Unknown" or text.startswith(b"Unknown ("):
        return UNKNOWN
    # An export doubles the backslashes, or may have left an escape that is none.
    unescaped = re.sub(rb"\\+([0-3][0-7]{2}|[\"'nrt\\])", lambda match: codecs.escape_decode(b"\\" + match[1])[0], text)
    return unescaped.decode(errors="replace")


def _tensor(text: bytes) -> str:
    if not text:
        return ""
    dtype = _DTYPES.get(found[0], 0) if (found := _DTYPE.search(text)) else 0
    return tensor_name(dtype, [size or 0 for size in _DIMENSION.findall(text.decode(errors="replace"))])


def _plain(text: bytes) -> str:
    return text.decode(errors="replace")


def _first_outputs(outputs: Outputs) -> Outputs:
    """One row for each buffer and op. A weight is output again in every step, which tells nothing new."""
    order = order_of(pair(pair(outputs.id, pair(outputs.process, outputs.allocator)), outputs.op))
    starts = run_starts(*(column[order] for column in (outputs.id, outputs.op, outputs.allocator, outputs.process)))
    merged = outputs[order[starts]]
    return replace(merged, last=np.maximum.reduceat(outputs.last[order], starts)) if len(starts) else merged


def _parse(text: bytes, cache: LayoutCache) -> LineBlock:
    block = parse_block(text, cache)
    if block.counts[LineKind.DUMP] and (joined := unwrapped(text)):
        return parse_block(joined, cache)
    return block


class Log:
    """Positions count from 1 in the order in which the lines were written, and times are seconds since the first."""

    def __init__(self, text: Input) -> None:
        self.where = text.where
        self.line_count = 0
        self.counts = np.zeros(len(LineKind), np.int64)
        self._raw = {name: Codebook({b"": 0}) for name in TEXT_COLUMNS}
        self._parts: list[list[Any]] = [[] for _ in TABLE_TYPES]
        self._outputs_kept = self._outputs_added = 0
        parse = partial(_parse, cache=LayoutCache())
        # The empty block gives every table its columns.
        for block in chain([parse(b"")], ordered_map(parse, text.lines(), THREADS)):
            self._add(block)
        tables = LogTables._make(table.join(self._parts.pop(0)) for table in TABLE_TYPES)
        self.tables = tables._replace(outputs=_first_outputs(tables.outputs))
        self.processes, self.allocators, self.texts = (
            list(map(_plain, self._raw[name])) for name in ("process", "allocator", "text")
        )
        # The markers add the names and shapes of eager ops to these two.
        self.ops, self.tensors = op_names(), tensor_names()
        self._recode("op", self.ops.codes(map(_op, self._raw["op"])))
        self._recode("tensor", self.tensors.codes(map(_tensor, self._raw["tensor"])))
        self._recode("allocator", self._whole_names())
        self.newest_first = self._runs_backwards()
        self._count_time_from_zero()
        if self.newest_first:
            self._reverse()
        self.tables = self.tables._replace(outputs=self.tables.outputs[order_of(self.tables.outputs.position)])
        cut = LogRecords.join([self.tables.cut, self.tables.cut_frees]).position
        self.cut_count = len(cut)
        is_open = self.counts[LineKind.OPENING] > self.counts[LineKind.CLOSING]
        self.broke_off = bool(text.is_cut or is_open or self.line_count in cut)

    def _add(self, block: LineBlock) -> None:
        for kind, columns in block.records.items():
            for name in columns.keys() & TEXT_COLUMNS:
                columns[name] = self._raw[name].codes(block.texts[kind, name])[columns[name]]
            for name in columns.keys() & {"position", "last"}:
                columns[name] += self.line_count + 1
            self._parts[kind].append(TABLE_TYPES[kind](**columns))
        self._outputs_added += block.counts[LineKind.OUTPUT]
        if self._outputs_added > max(_MOST_REPEATS, 2 * self._outputs_kept):
            self._parts[LineKind.OUTPUT] = [kept := _first_outputs(Outputs.join(self._parts[LineKind.OUTPUT]))]
            self._outputs_kept, self._outputs_added = len(kept), 0
        self.line_count += block.line_count
        self.counts += block.counts
        check_allocator_count(len(self._raw["allocator"]), self.where)

    def _columns(self, name: str) -> list[Array]:
        """This column of each table that has it."""
        return [vars(table)[name] for table in self.tables if name in vars(table)]

    def _recode(self, name: str, codes: Array) -> None:
        for column in self._columns(name):
            column[:] = codes[column]

    def _whole_names(self) -> Array:
        """A peak's line ends in its allocator's name, so a cut there would make up a new allocator."""
        codes, tables = np.arange(len(self.allocators), dtype=np.int32), self.tables
        others = [table.allocator for table in (tables.allocations, tables.raw_allocations, tables.frees, tables.takes)]
        is_whole = np.bincount(np.concatenate(others), minlength=len(codes)) > 0
        by_name = sorted(codes.tolist(), key=self.allocators.__getitem__, reverse=True)
        for longer, shorter in pairwise(by_name):
            if not is_whole[shorter] and self.allocators[longer].startswith(self.allocators[shorter]):
                codes[shorter] = codes[longer]
        return codes

    def _runs_backwards(self) -> bool:
        """Colab lists the newest line first. The times show that or, where there are none, the ids."""
        tables = self.tables
        timed = tables.allocations, tables.raw_allocations, tables.frees, tables.takes, tables.peaks, tables.dump_lines
        for columns in ([table.time for table in timed], [tables.allocations.id]):
            if balance := sum(int((np.diff(column) < 0).sum() - (np.diff(column) > 0).sum()) for column in columns):
                return balance > 0
        return False

    def _count_time_from_zero(self) -> None:
        *others, dump_lines, _ = (np.fmin.reduce(times, initial=np.inf) for times in self._columns("time"))
        # Some lines of a dump have no time of TensorFlow's, and may have a wrapper's.
        first = dump_lines if min(others) == np.inf else min(others)
        for times in self._columns("time"):
            times[:] = (times - first).round(6)

    def _reverse(self) -> None:
        for positions in (*self._columns("position"), self.tables.outputs.last):
            positions[:] = self.line_count + 1 - positions
        outputs = self.tables.outputs
        outputs.position, outputs.last = outputs.last, outputs.position
        self.tables = LogTables._make(table[::-1] for table in self.tables)
