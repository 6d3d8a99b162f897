"""All the memory lines of a text, as one table for each kind of record."""

from __future__ import annotations

import codecs
import re
from functools import partial
from itertools import chain, pairwise

import numpy as np

from tfwire.arrays.keys import Array, order_of, pair, run_starts
from tfwire.files.local import LocalLocation
from tfwire.files.workers import ordered_map
from tfwire.memory.columnset import Codebook, Columns
from tfwire.memory.ledger import UNKNOWN, check_allocator_count, op_names, tensor_name, tensor_names
from tfwire.memory.sources.blocks import COLUMNS, TEXTS, Block, LayoutCache, parse_block
from tfwire.memory.sources.layouts import Kind
from tfwire.memory.sources.streams import Input
from tfwire.protos import DataType

# So many outputs gather before the repeated ones are dropped.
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


def _first_outputs(outputs: Columns) -> Columns:
    """One row for each buffer and op, with `last`. A weight is output again in every step, which tells nothing."""
    order = order_of(pair(pair(outputs.id, pair(outputs.process, outputs.allocator)), outputs.op))
    starts = run_starts(*(vars(outputs)[name][order] for name in ("id", "op", "allocator", "process")))
    merged = outputs[order[starts]]
    return merged.replace(last=np.maximum.reduceat(outputs.last[order], starts)) if len(starts) else merged


class Log:
    """Lines count from 1 in the order in which they happened, and times are seconds since the first."""

    def __init__(self, text: Input) -> None:
        self.where = text.where
        self.line_count = 0
        self.counts = np.zeros(len(Kind), np.int64)
        self._raw = {name: Codebook({b"": 0}) for name in TEXTS}
        self._parts: dict[Kind, list[Columns]] = {kind: [] for kind in COLUMNS}
        self._outputs_kept = self._outputs_added = 0
        parse = partial(parse_block, cache=LayoutCache())
        # The empty block gives every table its columns.
        for block in chain([parse(b"")], ordered_map(parse, text.lines(), LocalLocation.concurrency)):
            self._add(block)
        self.records = {kind: Columns.join(self._parts.pop(kind)) for kind in COLUMNS}
        self.records[Kind.OUTPUT] = _first_outputs(self.records[Kind.OUTPUT])
        self.processes, self.allocators, self.texts = (
            list(map(_plain, self._raw[name])) for name in ("process", "allocator", "text")
        )
        ops, tensors = op_names(), tensor_names()
        self._recode("op", ops.codes(map(_op, self._raw["op"])))
        self._recode("tensor", tensors.codes(map(_tensor, self._raw["tensor"])))
        self.ops, self.tensors = list(ops), list(tensors)
        self._recode("allocator", self._whole_names())
        self.newest_first = self._runs_backwards()
        self._normalise()
        cut = np.concatenate([self.records[kind].line for kind in (Kind.CUT, Kind.CUT_FREE)])
        self.cut_count = len(cut)
        is_open = self.counts[Kind.OPENING] > self.counts[Kind.CLOSING]
        self.broke_off = bool(text.is_cut or is_open or self.line_count in cut)

    def _add(self, block: Block) -> None:
        for kind, records in block.records.items():
            texts = [name for name in COLUMNS[kind] if name in TEXTS]
            codes = {name: self._raw[name].codes(block.texts[kind, name])[vars(records)[name]] for name in texts}
            records = records.replace(line=records.line + self.line_count + 1, **codes)
            if kind == Kind.OUTPUT:
                records = records.replace(last=records.line)
                self._outputs_added += len(records)
            self._parts[kind].append(records)
        if self._outputs_added > max(_MOST_REPEATS, 2 * self._outputs_kept):
            self._parts[Kind.OUTPUT] = [kept := _first_outputs(Columns.join(self._parts[Kind.OUTPUT]))]
            self._outputs_kept, self._outputs_added = len(kept), 0
        self.line_count += block.line_count
        self.counts += block.counts
        check_allocator_count(len(self._raw["allocator"]), self.where)

    def _recode(self, name: str, codes: Array) -> None:
        for kind, records in self.records.items():
            if name in COLUMNS[kind]:
                self.records[kind] = records.replace(**{name: codes[vars(records)[name]]})

    def _whole_names(self) -> Array:
        """A peak's line ends in its allocator's name, so a cut there would make up a new allocator."""
        codes = np.arange(len(self.allocators), dtype=np.int32)
        others = [self.records[kind].allocator for kind in (Kind.ALLOCATION, Kind.RAW_ALLOCATION, Kind.FREE, Kind.TAKE)]
        is_whole = np.bincount(np.concatenate(others), minlength=len(codes)) > 0
        by_name = sorted(codes.tolist(), key=self.allocators.__getitem__, reverse=True)
        for longer, shorter in pairwise(by_name):
            if not is_whole[shorter] and self.allocators[longer].startswith(self.allocators[shorter]):
                codes[shorter] = codes[longer]
        return codes

    def _runs_backwards(self) -> bool:
        """Colab lists the newest line first. Times tell or, failing those, ids."""
        timed = (Kind.ALLOCATION, Kind.RAW_ALLOCATION, Kind.FREE, Kind.TAKE, Kind.PEAK, Kind.DUMP)
        for columns in ([self.records[kind].time for kind in timed], [self.records[Kind.ALLOCATION].id]):
            if balance := sum(int((np.diff(column) < 0).sum() - (np.diff(column) > 0).sum()) for column in columns):
                return balance > 0
        return False

    def _normalise(self) -> None:
        timed = [kind for kind in COLUMNS if "time" in COLUMNS[kind]]
        firsts = {kind: np.fmin.reduce(self.records[kind].time, initial=np.inf) for kind in timed}
        # Some lines of a dump have no time of TensorFlow's, and may have a wrapper's.
        first = min(time for kind, time in firsts.items() if kind != Kind.DUMP)
        first = firsts[Kind.DUMP] if first == np.inf else first
        for kind, records in self.records.items():
            if kind in timed:
                records = records.replace(time=(records.time - first).round(6))
            if self.newest_first:
                line, after = records.line, self.line_count + 1
                flipped = {"line": after - records.last, "last": after - line} if kind == Kind.OUTPUT else {}
                records = records.replace(**flipped or {"line": after - line})[::-1]
            self.records[kind] = records[order_of(records.line)] if kind == Kind.OUTPUT else records
