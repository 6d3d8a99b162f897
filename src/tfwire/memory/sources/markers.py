"""The markers that `record` makes a program write, and through them the op and the line of code of each buffer.

A marker follows the allocations of its eager op or function call, so a buffer belongs to the next call to return.
"""

import math
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, groups, pair
from tfwire.arrays.search import latest, pick
from tfwire.memory.columnset import Codebook
from tfwire.memory.ledger import UNKNOWN, in_step
from tfwire.memory.program import Calls, Node, Program, Stack
from tfwire.memory.sources.bfc import LoggedBuffers
from tfwire.memory.sources.log import Log
from tfwire.memory.sources.records import Texts
from tfwire.protos.dtypes import BY_NAME

# Each trace of a function has a number of its own.
_FUNCTION = re.compile(r"__(?:inference|forward|backward)_(?P<name>.*)_\d+|Session\.run")
_TENSOR = re.compile(r"(\w+)\[((?:\d{1,18},){0,254}\d{1,18})?\]")


class _Marker(NamedTuple):
    event: str
    op: str
    context: str
    outputs: str
    lines: str

    @property
    def name(self) -> str:
        function = _FUNCTION.fullmatch(self.op)
        return (function and function["name"]) or self.op or UNKNOWN

    def outputs_of_size(self, size: int) -> list[str]:
        return [
            tensor[0]
            for tensor in _TENSOR.finditer(self.outputs)
            if tensor[1] in BY_NAME
            and BY_NAME[tensor[1]].itemsize * math.prod(map(int, filter(None, (tensor[2] or "").split(",")))) == size
        ]


class Markers:
    """The markers of one process."""

    def __init__(self, log: Log, rows: Texts) -> None:
        self._log = log
        firsts, codes = factorize(rows.text)
        self._distinct = [_Marker(*log.texts[text].split("|")) for text in rows.text[firsts].tolist()]
        stacks = Codebook[Stack]({(): 0})
        stack_of = stacks.codes(tuple(filter(None, marker.lines.split("<"))) for marker in self._distinct)

        is_node = np.array([marker.event == "traced" for marker in self._distinct], bool)[codes]
        nodes: dict[str, list[Node]] = defaultdict(list)
        for position, code in zip(rows.position[is_node].tolist(), codes[is_node].tolist(), strict=True):
            nodes[self._distinct[code].op].append(Node(position, self._distinct[code].context, int(stack_of[code])))

        # For each call, its thread and its entry in `_distinct`.
        self._threads, self._markers = rows.thread[~is_node], codes[~is_node]
        names = Codebook[str]()
        calls = self._calls(rows.position[~is_node], stack_of, names)
        self.program = Program(calls, list(names), list(stacks), dict(nodes))

    def _calls(self, positions: Array, stack_of: Array, names: Codebook[str]) -> Calls:
        used, codes = factorize(self._markers)
        markers = [self._distinct[code] for code in self._markers[used].tolist()]

        def each(values: list[bool]) -> Array:
            flags: Array = np.array(values, bool)[codes]
            return flags

        firsts, traces = factorize(Codebook[str]().codes(marker.op for marker in markers)[codes])
        sites = Codebook[tuple[str, ...]]().codes(
            (marker.name, marker.context.lstrip("+"), marker.lines) for marker in markers
        )
        return Calls(
            position=positions,
            name=names.codes(marker.name for marker in markers)[codes],
            stack=stack_of[self._markers],
            site=sites[codes],
            first_call=np.where(each([bool(_FUNCTION.fullmatch(marker.op)) for marker in markers]), firsts[traces], -1),
            is_entry=each([marker.context.startswith("+") for marker in markers]),
            fetches_input=each([marker.op.startswith("IteratorGetNext") for marker in markers]),
            is_taped=each([marker.event == "taped" for marker in markers]),
            makes_variable=each([marker.op == "VarHandleOp" for marker in markers]),
            has_failed=each([marker.event == "failed" for marker in markers]),
        )

    def _outputs(self, calls: Array, sizes: Array) -> Array:
        """The code of the tensor of each size among the outputs of each call, or 0."""
        markers = self._markers[calls]
        firsts, codes = factorize(pair(markers, factorize(sizes)[1]))
        pairs = zip(markers[firsts].tolist(), sizes[firsts].tolist(), strict=True)
        return self._log.tensors.codes(
            next(iter(self._distinct[marker].outputs_of_size(size)), "") for marker, size in pairs
        )[codes]

    def _find_calls(self, rows: LoggedBuffers) -> Array:
        """The call that made each buffer, or -1."""
        calls = self.program.calls
        following = np.searchsorted(calls.position, rows.start)
        found = np.where(following < len(calls), following, -1)
        # Python's threads wait for their own ops, so their buffers belong to their own next call.
        in_python = np.isin(rows.thread, self._threads)
        if (self._threads != self._threads[0]).any():
            found[in_python] = latest(self._threads, -calls.position, rows.thread[in_python], -rows.start[in_python])

        # TensorFlow's threads run functions and tf.data, whatever eager op Python is busy with.
        aside = np.flatnonzero(~in_python & (rows.thread != 0) & ~in_step(rows.step) & (found >= 0))
        call = found[aside]
        is_its_own = (calls.first_call[call] >= 0) | calls.has_failed[call] | (rows.end[aside] < calls.position[call])
        # A few eager ops run there too. They are known by having no message in the log.
        found[aside[~is_its_own & rows.has_message[aside]]] = -1
        fetches = np.flatnonzero(calls.fetches_input)
        if len(fetches):
            fetch = fetches.take(np.searchsorted(calls.position[fetches], rows.start[aside]), mode="clip")
            is_element = (rows.end[aside] > calls.position[fetch]) & (self._outputs(fetch, rows.requested[aside]) != 0)
            found[aside[is_element]] = self._in_turn(rows[aside[is_element]], fetch[is_element], fetches)
        return found

    def _in_turn(self, elements: LoggedBuffers, earliest: Array, fetches: Array) -> Array:
        """The call that fetched each element of a data set, given the first that could have.

        tf.data makes elements ahead of time. If none is dropped, they came in turn and the program keeps them all.
        If some are, a shuffle buffer may hold the rest, so nothing more is known.
        """
        found, positions = earliest.copy(), self.program.calls.position
        alike = {marker: fetches[own] for marker, own in groups(self._markers[fetches])}
        for _, own in groups(pair(self._markers[earliest], factorize(elements.requested)[1])):
            marker = int(self._markers[earliest[own[0]]])
            calls = alike[marker]
            if len(own) > 1 and np.all(elements.end[own] > positions[calls[-1]]):
                each_call = len(self._distinct[marker].outputs_of_size(int(elements.requested[own[0]])))
                turns = np.arange(len(own)) // each_call
                waits = np.maximum.accumulate(np.searchsorted(calls, earliest[own]) - turns)
                found[own] = calls.take(turns + waits, mode="clip")
        return found

    def attribute(self, rows: LoggedBuffers) -> None:
        """Fill in each buffer's call and stack, and the owner and the shape of those that the log leaves nameless."""
        program, calls, ops = self.program, self.program.calls, list(self._log.ops)
        if not len(calls) and not program.nodes:
            return
        if len(calls):
            rows.call[:] = self._find_calls(rows)
        rows.stack[:] = pick(calls.stack, rows.call, 0)
        first_call = pick(calls.first_call, rows.call, -1)

        # A constant is made while its function is first called, and named by the node that outputs it.
        is_node = (rows.owner != 0) & (in_step(rows.step) | (rows.has_message & (first_call >= 0)) | (rows.call < 0))
        call = np.where(first_call >= 0, first_call, rows.call)[is_node]
        firsts, codes = factorize(pair(rows.owner[is_node], call + 1))
        pairs = zip(rows.owner[is_node][firsts].tolist(), call[firsts].tolist(), strict=True)
        traced = np.array([program.node_stack(ops[op], call) for op, call in pairs], np.int32)[codes]
        rows.stack[is_node] = np.where(traced != 0, traced, rows.stack[is_node])

        # The node that reads a variable has the name of its layer, which says more than the op that filled it.
        is_variable = np.array(["ReadVariableOp" in op for op in ops])[rows.owner]
        eager = np.flatnonzero(~is_node & ~is_variable & (rows.call >= 0))
        call = rows.call[eager]
        rows.owner[eager] = self._log.ops.codes(program.names)[calls.name[call]]
        outputs = self._outputs(call, rows.requested[eager])
        rows.tensor[eager] = np.where(rows.tensor[eager] != 0, rows.tensor[eager], outputs)
        rows.scratch[eager] = (rows.end[eager] < calls.position[call]) & ~calls.has_failed[call]
