"""The allocators' events in a profile, an XSpace in a .xplane.pb file."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.arrays import Array
from tfwire.arrays.grouping import factorize, groups, order_of, pair
from tfwire.arrays.search import pick
from tfwire.errors import DamagedFileError
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.memory.columnset import Codebook, ColumnSet
from tfwire.memory.ledger import (
    NEVER,
    NO_STEP,
    PARTLY_COUNTED,
    UNKNOWN,
    Buffers,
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
from tfwire.protos.profiler import XEvent, XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata
from tfwire.wire.scan import LEN, VARINT, Fields, key, key_of, scan
from tfwire.wire.spans import ABSENT, PADDING, Spans

NO_EVENTS = (
    "the profile has no memory events. Only BFC allocators write them, and on CPU TensorFlow uses another. "
    "Take it again under `tfwire record`, or with TF_CPU_ALLOCATOR_USE_BFC=1 and TF_ENABLE_ONEDNN_OPTS=0."
)
_NAMELESS = "A profile cannot name buffers that are older than itself, or that were made outside any op."
_NUMBERS = ("bytes_allocated", "peak_bytes_in_use", "requested_bytes", "allocation_bytes", "addr", "id", "data_type")
_STRINGS = ("allocator_name", "tf_op", "region_type", "shape")
_STATS = (*_NUMBERS, *_STRINGS, "step_num")
_ALLOCATION, _FREE = "MemoryAllocation", "MemoryDeallocation"
# Events are read so many at a time, as their arrays then fit the processor's cache.
_BATCH = 1 << 13
_LINE_BYTES = 4 << 20
_FAR_HIGHER = 1.1
_SHAPE = re.compile(r"\[((?:\d{1,18},)*\d{1,18})?\]")


class _Events(ColumnSet):
    """Allocations and frees, with a column for each of their stats."""

    # 1 for an allocation and -1 for a free.
    sign: Array
    # The time, in picoseconds.
    ps: Array
    bytes_allocated: Array
    peak_bytes_in_use: Array
    requested_bytes: Array
    allocation_bytes: Array
    addr: Array
    id: Array
    data_type: Array
    allocator_name: Array
    tf_op: Array
    region_type: Array
    shape: Array


class _Marks(ColumnSet):
    """The events that have a `step_num`."""

    name: Array
    ps: Array
    duration: Array
    step_num: Array


class _Batch(NamedTuple):
    # As first read, a string column holds the id of a stat whose name is the string, or -1 - n for `texts[n]`.
    events: _Events
    marks: _Marks
    texts: list[str]


def _check(fields: Fields, where: str) -> None:
    if len(fields.malformed):
        raise DamagedFileError(f"{where}: the profile is cut short or damaged")


def _decoded(texts: pa.Array) -> list[str]:
    return [text.decode(errors="replace") for text in texts.to_pylist()]


class _Metadata:
    """One of a plane's two maps from ids to names."""

    def __init__(self, plane: Fields, field: str, message: object) -> None:
        _, entries = plane.children(key_of(XPlane, field))
        self.ids = entries.last(key(1, VARINT)).varint()
        self.names = _decoded(entries.child(key(2, LEN)).last(key_of(message, "name")).to_arrow())

    def ids_of(self, *names: str) -> Array:
        """-1 for a name that the plane lacks."""
        ids = dict(zip(self.names, self.ids.tolist(), strict=True))
        return np.array([ids.get(name, -1) for name in names])


def _read_batch(batch: tuple[Spans, Array], kinds: Array, wanted: Array, where: str) -> _Batch:
    spans, origins = batch
    events = scan(spans)
    rows, stats = events.children(key_of(XEvent, "stats"))
    # Ids are small, so a table finds the wanted ones.
    slots = np.full(int(np.clip(wanted.max(), 0, 1 << 20)) + 2, len(_STATS), np.int8)
    usable = (wanted > 0) & (wanted < len(slots) - 1)
    slots[wanted[usable]] = np.flatnonzero(usable)
    slots = slots.take(stats.last(key_of(XStat, "metadata_id")).varint(), mode="clip")
    where_is = np.full((len(_STATS) + 1, len(spans)), -1)
    where_is[slots, rows] = np.arange(len(rows))

    name = events.last(key_of(XEvent, "metadata_id")).varint()
    sign = (name == kinds[0]).astype(np.int8) - (name == kinds[1])
    ps = origins + events.last(key_of(XEvent, "offset_ps")).varint()
    found = dict(zip(_STATS, where_is, strict=False))
    keys = filter(stats.has, (key_of(XStat, f"{kind}_value") for kind in ("int64", "uint64", "ref")))
    # A stat has only one of these values. The extra last row is what index -1, an absent stat, finds.
    starts = np.append(np.maximum.reduce([np.full(len(rows), ABSENT), *(stats.last(k).starts for k in keys)]), ABSENT)

    def numbers(stat: str, chosen: Array) -> Array:
        positions = starts[found[stat][chosen]]
        return Spans(spans.buffer, positions, positions).varint()

    marked, chosen = np.flatnonzero((found["step_num"] >= 0) & (sign == 0)), np.flatnonzero(sign)
    durations = events.last(key_of(XEvent, "duration_ps"))[marked].varint()
    marks = _Marks(name=name[marked], ps=ps[marked], duration=durations, step_num=numbers("step_num", marked))
    memory = {stat: numbers(stat, chosen) for stat in _NUMBERS}
    memory |= {stat: numbers(stat, chosen).clip(0, 2**31 - 1).astype(np.int32) for stat in _STRINGS}
    texts: list[str] = []
    if stats.has(key_of(XStat, "str_value")):
        spelled = stats.last(key_of(XStat, "str_value"))
        for stat in _STRINGS:
            values = spelled[found[stat][chosen]]
            present = (found[stat][chosen] >= 0) & values.present
            codes, distinct = values[present].intern()
            memory[stat][present] = -1 - len(texts) - codes
            texts += _decoded(distinct)
    _check(events, where)
    return _Batch(_Events(sign=sign[chosen], ps=ps[chosen], **memory), marks, texts)


def _events_of(lines: Spans, where: str) -> tuple[Spans, Array]:
    """The events, each with the nanosecond from which its offset counts."""
    fields = scan(lines)
    rows, spans = fields.every(key_of(XLine, "events"))
    _check(fields, where)
    return spans, fields.last(key_of(XLine, "timestamp_ns")).varint()[rows]


def _batches(plane: Fields, where: str) -> Iterator[tuple[Spans, Array]]:
    """Some events at a time, with the picosecond from which each offset counts. There is at least one batch."""
    _, lines = plane.every(key_of(XPlane, "lines"))
    _check(plane, where)
    yield lines[:0], np.empty(0, np.int64)
    # Each task has about 4 MiB of lines, so that short lines share a task and long ones are scanned in parallel.
    shares = (lines[rows] for _, rows in groups(lines.starts // _LINE_BYTES))
    zero = None
    for spans, nanoseconds in ordered_map(partial(_events_of, where=where), shares, THREADS):
        for at in range(0, len(spans), _BATCH):
            # Picoseconds since 1970 do not fit 64 bits.
            zero = nanoseconds[0] if zero is None else zero
            yield spans[at : at + _BATCH], (nanoseconds[at : at + _BATCH] - zero) * 1000


def _read_plane(plane: Fields, where: str) -> _Batch:
    """All events in order of time, with every string an index into the texts."""
    kinds = _Metadata(plane, "event_metadata", XEventMetadata).ids_of(_ALLOCATION, _FREE)
    stats = _Metadata(plane, "stat_metadata", XStatMetadata)
    read = partial(_read_batch, kinds=kinds, wanted=stats.ids_of(*_STATS), where=where)
    strings = Codebook({"": 0})
    referred, by_id = strings.codes(stats.names), order_of(stats.ids)
    ids, referred = stats.ids[by_id], referred[by_id]
    parts, all_marks = [], []
    for events, marks, texts in ordered_map(read, _batches(plane, where), THREADS):
        spelled = strings.codes(texts)
        for values in map(vars(events).__getitem__, _STRINGS):
            rows = np.searchsorted(ids, values, "right") - 1
            rows[(pick(ids, rows, 0) != values) | (values <= 0)] = -1
            values[:] = pick(referred, rows, 0) + pick(spelled, np.maximum(-1 - values, -1), 0)
        parts.append(events)
        all_marks.append(marks)
    # A column at a time, so that the events are not held twice.
    order = order_of(np.concatenate([part.ps for part in parts]))
    columns = {name: np.concatenate([vars(part).pop(name) for part in parts])[order] for name in list(vars(parts[0]))}
    marks = _Marks.join(all_marks)
    first = min(columns["ps"].min(initial=NEVER), marks.ps.min(initial=NEVER))
    columns["ps"] -= first
    marks.ps[:] -= first
    return _Batch(_Events(**columns), marks[order_of(marks.ps)], list(strings))


def _tensors(events: _Events, strings: list[str]) -> tuple[Array, list[str]]:
    firsts, codes = factorize(pair(factorize(events.data_type)[1], events.shape))
    names = tensor_names()
    shapes = (_SHAPE.fullmatch(strings[code]) for code in events.shape[firsts].tolist())
    distinct = names.codes(
        tensor_name(dtype, [shape[1] or ""]) if dtype and shape else ""
        for dtype, shape in zip(events.data_type[firsts].tolist(), shapes, strict=True)
    )
    return distinct[codes], list(names)


def _ledger(name: str, events: _Events, marks: _Marks, strings: list[str]) -> Ledger:
    """Position 0 is the time before the profile."""
    positions, times = np.arange(1, len(events) + 1), events.ps / 1e12
    order = order_of(events.addr)
    is_same = events.addr[order[1:]] == events.addr[order[:-1]]
    successors = np.full(len(events), -1)
    successors[order[:-1][is_same]] = order[1:][is_same]
    made = np.flatnonzero(events.sign > 0)
    is_paired = np.bincount(successors[made] + 1, minlength=len(events) + 1)[1:] > 0
    older = np.flatnonzero((events.sign < 0) & ~is_paired)

    new, ops = events[made], op_names()
    firsts, owners = factorize(new.tf_op)
    owners = ops.codes(strings[code] or UNKNOWN for code in new.tf_op[firsts].tolist())[owners]
    tensor, tensors = _tensors(new, strings)
    steps = np.where(new.id != 0, new.id, NO_STEP)
    if len(marks):
        within = np.searchsorted(marks.ps, new.ps, "right") - 1
        steps = np.where(new.ps <= (marks.ps + marks.duration)[within], pick(marks.step_num, within, NO_STEP), NO_STEP)

    before = int(events.bytes_allocated[0]) - int(events.sign[0]) * int(events.allocation_bytes[0])
    staying = np.array([min(max(before - int(events.allocation_bytes[older].sum()), 0), NEVER)], np.int64)
    parts = [
        buffers(1, requested=staying, allocated=staying)[staying > 0],
        buffers(
            len(older),
            requested=events.requested_bytes[older],
            allocated=events.allocation_bytes[older],
            end=positions[older],
            end_time=times[older],
            address=events.addr[older].view(np.uint64),
        ),
        buffers(
            len(made),
            owner=owners,
            tensor=tensor,
            requested=new.requested_bytes,
            allocated=new.allocation_bytes,
            step=steps,
            start=positions[made],
            start_time=times[made],
            end=pick(positions, successors[made], NEVER),
            end_time=pick(times, successors[made], np.nan),
            address=new.addr.view(np.uint64),
            scratch=new.region_type == (strings.index("temp") if "temp" in strings else -1),
        ),
    ]
    ledger = Ledger(name, Buffers.join(parts), list(ops), tensors, nameless=_NAMELESS)
    if len(marks):
        ledger.marks = StepMarks(step=marks.step_num, start=np.searchsorted(events.ps, marks.ps) + 1)

    top, lifetime = int(np.argmax(events.bytes_allocated)), int(events.peak_bytes_in_use.max())
    highest = max(int(events.bytes_allocated[top]), before)
    is_peak = highest == lifetime and not name.endswith(PARTLY_COUNTED)
    ledger.reported.append(Reported(highest, is_peak, *((0, 0.0) if highest == before else (top + 1, times[top]))))
    earlier = f"The allocator had reached {lifetime:,} bytes before the profile began; start it earlier to see why."
    if lifetime > _FAR_HIGHER * highest:
        ledger.gaps = earlier
    elif lifetime > highest:
        ledger.notes.append(earlier)
    return ledger


def _ledgers(plane: _Batch, label: str, where: str) -> Iterator[Ledger]:
    memory, marks, strings = plane
    if len(marks):
        # Keras marks both "train" and "test" steps, and only those of one name are alike.
        _, names = factorize(marks.name)
        marks = marks[names == np.argmax(np.bincount(names))]
    allocators = list(groups(memory.allocator_name))
    check_allocator_count(len(allocators), where)
    for code, rows in allocators:
        own = memory if len(allocators) == 1 else memory[rows]
        yield _ledger(qualified(label, strings[code]), own, marks, strings)


def read_profile(data: bytearray, where: str) -> list[Ledger]:
    """A ledger for each allocator that has events. It pads `data` in place."""
    size = len(data)
    data += bytes(PADDING)
    space = scan(Spans(np.frombuffer(data, np.uint8), np.array([0]), np.array([size])))
    _, spans = space.every(key_of(XSpace, "planes"))
    planes = scan(spans)
    # Most planes, a device's among them, do not name these events at all.
    rows, entries = planes.children(key_of(XPlane, "event_metadata"))
    codes, names = entries.child(key(2, LEN)).last(key_of(XEventMetadata, "name")).intern()
    is_memory = np.array([name in (_ALLOCATION, _FREE) for name in _decoded(names)], bool)
    chosen = [index for index, _ in groups(rows[is_memory[codes]])]
    for fields in (space, planes):
        _check(fields, where)
    check_allocator_count(len(chosen), where)
    ledgers: list[Ledger] = []
    for index in chosen:
        plane = _read_plane(scan(spans[index : index + 1]), where)
        ledgers += _ledgers(plane, f"plane {index}" if len(chosen) > 1 else "", where)
    return ledgers
