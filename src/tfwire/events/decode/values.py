"""The summary values in a chunk of records, as columns. This runs on the workers and knows nothing of other chunks."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import Index, arrow
from tfwire.events.decode.keys import METADATA, NODE_NAME, SIMPLE_VALUE, STEP, SUMMARY, TAG, TENSOR, VALUE, WALL_TIME
from tfwire.events.decode.layouts import read_layouts
from tfwire.events.decode.shortest import Scalars, shortest_scalars
from tfwire.events.kinds import KIND_OF_FIELD, KIND_OF_PLUGIN, Kind
from tfwire.events.sessions import Purges
from tfwire.protos import DATA_CLASS_SCALAR, Event, SessionLog, Summary, SummaryMetadata
from tfwire.wire.framing import Records
from tfwire.wire.scan import Fields, key_of, scan
from tfwire.wire.spans import Spans

_SESSION_LOG, _STATUS = key_of(Event, "session_log"), key_of(SessionLog, "status")
_WHAT = [key_of(Event, field.name) for field in Event.DESCRIPTOR.oneofs_by_name["what"].fields]
_LEGACY = {key_of(Summary.Value, name): kind for name, kind in KIND_OF_FIELD.items()}
_MEMBERS = [*_LEGACY, TENSOR]
_PLUGIN_DATA, _DATA_CLASS = (key_of(SummaryMetadata, name) for name in ("plugin_data", "data_class"))
_PLUGIN_NAME = key_of(SummaryMetadata.PluginData, "plugin_name")
_KIND_OF_NAME = {name.encode(): kind for name, kind in KIND_OF_PLUGIN.items()}
# In a column of kinds: not known from this value alone.
UNKNOWN = -1
NOT_AN_EVENT = "not a valid Event"


class Values(NamedTuple):
    """A row for each value of a chunk. It holds on to the chunk's buffer only if some record is malformed."""

    record: Index
    # A number in `tag_names`.
    tag: Index
    tag_names: pa.Array
    step: Index
    wall_time: NDArray[np.float64]
    scalar: NDArray[np.float64]
    kind: NDArray[np.int8]
    # The kind that the value's own metadata names. None if no value has any.
    declared: NDArray[np.int8] | None
    # The `fits` of `Layouts`, which count only where the kind is UNKNOWN. It may be None if no kind is.
    fits: NDArray[np.uint8] | None
    # The records that are not valid events, if there are any, and the rows of the values in them.
    malformed: Spans | None
    ignored: Index
    purges: Purges


class Parsed(NamedTuple):
    """The messages of a chunk, level by level, and the columns that were read from them."""

    records: Records
    events: Fields
    summaries: Fields
    values: Fields
    # How many elements each value's tensor has.
    elements: NDArray[np.float64]
    columns: Values


def scan_events(records: Records) -> Fields:
    events = scan(records.payloads)
    events.oneof(_WHAT)
    return events


def scan_values(messages: Spans) -> Fields:
    values = scan(messages)
    values.oneof(_MEMBERS)
    return values


def kind_by_layout(declared: NDArray[np.int8], fits: NDArray[np.uint8]) -> NDArray[np.int8]:
    """The declared kind where the tensor has the layout of that kind, and TENSORS otherwise. UNKNOWN stays so."""
    fitting = (fits >> (declared & 7).view(np.uint8) & 1).view(bool)
    return declared if fitting.all() else np.where(fitting, declared, np.int8(Kind.TENSORS))


def _tags(values: Fields) -> Spans:
    tags = values.last(TAG)
    if not values.has(NODE_NAME):
        return tags
    named, nodes = tags.sizes > 0, values.last(NODE_NAME)
    return tags.cut(np.where(named, tags.starts, nodes.starts), np.where(named, tags.ends, nodes.ends))


def _declared(metadata: Fields) -> NDArray[np.int8]:
    codes, names = metadata.child(_PLUGIN_DATA).last(_PLUGIN_NAME).intern()
    kinds = [_KIND_OF_NAME.get(name, Kind.TENSORS) if name else UNKNOWN for name in names.to_pylist()]
    declared: NDArray[np.int8] = np.array(kinds, np.int8).take(codes)
    if UNKNOWN in kinds:
        # Metadata that names no plugin still counts as metadata, unless it is empty.
        rows = metadata.rows[metadata.messages.sizes > 0]
        declared[rows[declared[rows] == UNKNOWN]] = Kind.TENSORS
    if metadata.has(_DATA_CLASS):
        declared[metadata.last(_DATA_CLASS).varint().astype(np.int32) == DATA_CLASS_SCALAR] = Kind.SCALARS
    return declared


def _purging_records(events: Fields) -> Index:
    if not events.has(_SESSION_LOG):
        return np.empty(0, np.int64)
    purging = events.child(_SESSION_LOG).last(_STATUS).varint() == SessionLog.START
    purging[events.malformed] = False
    return np.flatnonzero(purging)


def parse_records(records: Records) -> Parsed:
    events = scan_events(records)
    summaries = events.child(SUMMARY)
    record, values = summaries.children(VALUE)
    values.oneof(_MEMBERS)
    step, wall_time = events.last(STEP).varint(), events.last(WALL_TIME).fixed("<f8")
    declared = _declared(values.child(METADATA)) if values.has(METADATA) else None

    legacy = {key: values.last(key) for key in _LEGACY if values.has(key)}
    kind = np.full(values.count, UNKNOWN, np.int8)
    fits, scalar, elements = None, None, np.broadcast_to(1.0, values.count)
    # Signalling NaNs are values like any other.
    with np.errstate(invalid="ignore"):
        if sum(np.count_nonzero(spans.present) for spans in legacy.values()) < values.count:
            fits, scalar, elements = read_layouts(values.child(TENSOR), values.messages)
            if declared is not None:
                kind = kind_by_layout(declared, fits).copy()
        if simple := legacy.get(SIMPLE_VALUE):
            numbers = simple.fixed("<f4").astype(np.float64)
            scalar = numbers if scalar is None else np.where(simple.present, numbers, scalar)
    for key, spans in legacy.items():
        np.copyto(kind, np.int8(_LEGACY[key]), where=spans.present)

    purging = _purging_records(events)
    malformed = np.flatnonzero(np.bincount(events.malformed))
    tag, tag_names = _tags(values).intern()
    # Most events hold one value, and then their columns are already those of the values.
    single = len(record) == events.count and not np.count_nonzero(record[1:] == record[:-1])
    columns = Values(
        record=record,
        tag=tag,
        tag_names=tag_names,
        step=step if single else step.take(record),
        wall_time=wall_time if single else wall_time.take(record),
        scalar=np.zeros(values.count) if scalar is None else scalar,
        kind=kind,
        declared=declared,
        fits=fits,
        malformed=records.spans[malformed] if len(malformed) else None,
        ignored=np.flatnonzero(np.isin(record, malformed)) if len(malformed) else malformed,
        purges=Purges(purging, step.take(purging), wall_time.take(purging)),
    )
    return Parsed(records, events, summaries, values, elements, columns)


def _of_scalars(scalars: Scalars) -> Values:
    (tag, tag_names), none = scalars.tags.intern(), np.empty(0, np.int64)
    kind = np.full(len(tag), Kind.SCALARS, np.int8)
    return Values(
        record=scalars.record,
        tag=tag,
        tag_names=tag_names,
        step=scalars.step,
        wall_time=scalars.wall_time,
        scalar=scalars.scalar,
        kind=kind,
        declared=kind if scalars.described else None,
        fits=None,
        malformed=None,
        ignored=none,
        purges=Purges(none, none, np.empty(0)),
    )


def _with_others(scalars: Values, others: Values, other_records: Index) -> Values:
    """The values of both in the order written. `others` were decoded from the records with these numbers."""
    purges = others.purges._replace(record=other_records.take(others.purges.record))
    scalars = scalars._replace(malformed=others.malformed, purges=purges)
    if not len(others.record):
        return scalars
    record = other_records.take(others.record)
    rows = np.searchsorted(scalars.record, record) + np.arange(len(record))
    is_scalar = np.ones(len(scalars.record) + len(record), bool)
    is_scalar[rows] = False

    def merged(of_scalars: Any, of_others: NDArray[Any]) -> NDArray[Any]:
        column = np.empty(len(is_scalar), of_others.dtype)
        column[is_scalar], column[rows] = of_scalars, of_others
        return column

    # The tags of the scalars come first and are distinct, so they keep their numbers.
    names = arrow.encode(pa.concat_arrays([scalars.tag_names, others.tag_names]))
    tag = arrow.to_numpy(names.indices)[len(scalars.tag_names) :].astype(np.int64).take(others.tag)
    declared = None
    if scalars.declared is not None or others.declared is not None:
        declared = merged(
            UNKNOWN if scalars.declared is None else scalars.declared,
            np.full(len(rows), UNKNOWN, np.int8) if others.declared is None else others.declared,
        )
    return scalars._replace(
        record=merged(scalars.record, record),
        tag=merged(scalars.tag, tag),
        tag_names=names.dictionary,
        step=merged(scalars.step, others.step),
        wall_time=merged(scalars.wall_time, others.wall_time),
        scalar=merged(scalars.scalar, others.scalar),
        kind=merged(scalars.kind, others.kind),
        declared=declared,
        fits=None if others.fits is None else merged(0, others.fits),
        ignored=rows.take(others.ignored),
    )


def decode_values(records: Records) -> Values:
    """The columns of `parse_records`, for which only the events that are not plain scalars need to be scanned."""
    if (scalars := shortest_scalars(records.payloads)) is None:
        return parse_records(records).columns
    if len(scalars.record) == len(records.payloads):
        return _of_scalars(scalars)
    is_other = np.ones(len(records.payloads), bool)
    is_other[scalars.record] = False
    others = np.flatnonzero(is_other)
    return _with_others(_of_scalars(scalars), parse_records(records.select(others)).columns, others)
