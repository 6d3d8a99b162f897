"""The allocations of traced Session steps, from RunMetadata in a file or in event logs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from tfwire.arrays.grouping import order_of
from tfwire.errors import TfwireError
from tfwire.events.decode.values import scan_events
from tfwire.events.runs import EventFile, find_files
from tfwire.files import Location, Unreadable
from tfwire.memory.ledger import (
    NEVER,
    Buffers,
    Handovers,
    Ledger,
    Reported,
    StepMarks,
    buffers,
    check_allocator_count,
    op_names,
    qualified,
    tensor_name,
    tensor_names,
)
from tfwire.protos import AllocatorMemoryUsed, Event, NodeExecStats, RunMetadata, TaggedRunMetadata
from tfwire.protos.codec import from_binary
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog
from tfwire.wire.scan import key_of

_HOW = (
    "Session.run writes them with RunOptions(trace_level=FULL_TRACE), and TensorFlow 2's trace_export does not. "
    "There, use `tfwire record` or the profiler."
)
_RISE = "RunMetadata has only what each traced step allocated, and not the variables that were there before."
_TASK = re.compile(r"(?:/(?:job|replica|task):[^/]*)*")


@dataclass
class _Buffer:
    owner: str
    size: int
    start: int
    end: int = NEVER
    requested: int = 0
    tensor: str = ""
    address: int = 0
    passed_to: list[str] = field(default_factory=list)


def _node_buffers(node: NodeExecStats, memory: AllocatorMemoryUsed, known: dict[int, _Buffer]) -> list[_Buffer]:
    """A free is filed under the node that allocated, with no id, so sizes pair them."""
    made: list[_Buffer] = []
    live: dict[int, list[_Buffer]] = defaultdict(list)
    for record in memory.allocation_records:
        if (size := record.alloc_bytes) > 0:
            made.append(_Buffer(node.node_name, size, record.alloc_micros, requested=size))
            live[size].append(made[-1])
        elif live[-size]:
            live[-size].pop().end = record.alloc_micros

    # Of two buffers of one size, the output is the one that lives longer.
    unclaimed: dict[int, list[_Buffer]] = defaultdict(list)
    for buffer in sorted(made, key=lambda buffer: buffer.end):
        unclaimed[buffer.size].append(buffer)
    for output in node.output:
        tensor = output.tensor_description
        allocation = tensor.allocation_description
        fitting = unclaimed[allocation.allocated_bytes or allocation.requested_bytes]
        if allocation.allocator_name != memory.allocator_name:
            continue
        earlier = known.get(allocation.ptr)
        if fitting and not (earlier and earlier.end > fitting[-1].start):
            buffer = known[allocation.ptr] = fitting.pop()
            buffer.requested, buffer.address = allocation.requested_bytes, allocation.ptr
            buffer.tensor = tensor_name(tensor.dtype, [dim.size for dim in tensor.shape.dim])
    return made


class _Steps:
    """One allocator's traced steps. They may lie far apart, so each begins and ends with nothing."""

    def __init__(self) -> None:
        self.ops, self.tensors = op_names(), tensor_names()
        self.parts: list[Buffers] = []
        self.passes: list[tuple[int, int]] = []
        self.marks: list[tuple[int, int]] = []
        self.rows = self.position = self.in_use = 0

    def add(self, step: int, made: list[_Buffer], origin: int) -> None:
        made.sort(key=lambda buffer: buffer.start)
        starts, ends, sizes, requested = np.array([(b.start, b.end, b.size, b.requested) for b in made], np.int64).T
        # Within a microsecond frees come first, which can only lower the peak, except a buffer's own free.
        ties = np.concatenate([np.ones(len(made)), np.where(ends > starts, 0, 2)])
        positions = self.position + order_of(np.lexsort((ties, np.concatenate([starts, np.maximum(starts, ends)]))))
        tensors = self.tensors.codes(buffer.tensor for buffer in made)
        self.parts.append(
            buffers(
                len(made),
                owner=self.ops.codes(buffer.owner for buffer in made),
                tensor=tensors,
                requested=requested,
                allocated=sizes,
                step=np.full(len(made), step),
                start=positions[: len(made)],
                end=positions[len(made) :],
                start_time=(starts - origin) / 1e6,
                end_time=np.where(ends == NEVER, np.nan, (ends - origin) / 1e6),
                address=np.array([buffer.address for buffer in made], np.uint64),
                scratch=(tensors == 0) & (ends != NEVER),
            )
        )
        self.passes += [(row, self.ops[op]) for row, one in enumerate(made, self.rows) for op in one.passed_to]
        self.marks.append((step, self.position))
        self.rows += len(made)
        self.position += len(positions)

    def ledger(self, name: str) -> Ledger:
        rows, ops = np.array(self.passes, np.int64).reshape(-1, 2).T
        steps, starts = np.array(self.marks, np.int64).T
        return Ledger(
            name,
            Buffers.join(self.parts),
            list(self.ops),
            list(self.tensors),
            Handovers(row=rows, op=ops),
            [Reported(self.in_use, False)],
            StepMarks(step=steps, start=starts),
            continuous=False,
            notes=[_RISE],
            nameless=_RISE,
        )


def _ledgers(traces: Iterable[tuple[int, RunMetadata]], where: str) -> list[Ledger]:
    allocators: dict[tuple[str, str], _Steps] = defaultdict(_Steps)
    origin = None
    for step, metadata in traces:
        made: dict[tuple[str, str], list[_Buffer]] = defaultdict(list)
        known: dict[tuple[str, str], dict[int, _Buffer]] = defaultdict(dict)
        # The devices of one task share their allocators.
        tasks = [(_TASK.findall(device.device)[0], device) for device in metadata.step_stats.dev_stats]
        nodes = [(task, node) for task, device in tasks for node in device.node_stats if node.memory or node.output]
        for task, node in sorted(nodes, key=lambda item: (item[1].all_start_micros, item[1].all_start_nanos)):
            origin = node.all_start_micros if origin is None else origin
            for memory in node.memory:
                key = task, memory.allocator_name
                made[key] += _node_buffers(node, memory, known[key])
                allocators[key].in_use = max(allocators[key].in_use, memory.allocator_bytes_in_use)
            for output in node.output:
                allocation = output.tensor_description.allocation_description
                buffer = known[task, allocation.allocator_name].get(allocation.ptr) if allocation.ptr else None
                if buffer and buffer.owner != node.node_name and buffer.end >= node.all_start_micros:
                    buffer.passed_to += [node.node_name] * (node.node_name not in buffer.passed_to[-1:])
        check_allocator_count(len(allocators), where)
        for key, own in made.items():
            if own:
                allocators[key].add(step, own, origin or 0)
    several = len({task for task, _ in allocators}) > 1
    return [steps.ledger(qualified(task * several, name)) for (task, name), steps in allocators.items() if steps.parts]


def read_run_metadata(data: bytes, where: str) -> list[Ledger]:
    if not (ledgers := _ledgers([(0, from_binary(RunMetadata, data, where))], where)):
        raise TfwireError(f"{where}: the RunMetadata has no allocation records. {_HOW}")
    return ledgers


def _traces(files: list[EventFile]) -> Iterator[tuple[str, int, RunMetadata]]:
    """The run and step of each trace. The scanner passes over the other events."""
    reader = ChunkReader(files, DamageLog(strict=False))
    for chunk in reader.read(scan_events):
        tagged = chunk.content.last(key_of(Event, "tagged_run_metadata"))
        steps, tagged = chunk.content.last(key_of(Event, "step"))[tagged.present], tagged[tagged.present]
        for number, step, data in zip(chunk.locate(tagged).file, steps.varint().tolist(), tagged, strict=True):
            file = files[number]
            trace = from_binary(TaggedRunMetadata, data, file.location).run_metadata
            yield file.run, step, from_binary(RunMetadata, trace, file.location)
    reader.damage.warn()


def read_traced_runs(logs: Location) -> list[Ledger]:
    """The traced steps in an event file, or in the runs below a folder."""
    # The search for profiles has already named the sub-folders that cannot be listed.
    unreadable: list[Unreadable] = []
    if not (files := find_files([logs], waiting=True, unreadable=unreadable)):
        if unreadable:
            raise unreadable[0].error
        raise TfwireError(f"{logs}: no profile (.xplane.pb) and no event files here or below; name a memory log itself")
    runs = groupby(_traces(files), lambda trace: trace[0])
    traced = {run: found for run, own in runs if (found := _ledgers((trace[1:] for trace in own), str(logs)))}
    if not traced:
        raise TfwireError(f"{logs}: no profile, and the event logs have no allocation records. {_HOW}")
    for run, ledgers in traced.items():
        for ledger in ledgers:
            ledger.name = qualified(run * (len(traced) > 1), ledger.name)
    return [ledger for ledgers in traced.values() for ledger in ledgers]
