"""Whole events and graphs as messages."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError, Message

from tfwire.events.decode.values import scan_events
from tfwire.events.runs import Logs, list_logs
from tfwire.files import PathArg, locate
from tfwire.names import Names
from tfwire.protos import Event, GraphDef, MetaGraphDef
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog
from tfwire.records.places import RecordFile
from tfwire.wire.scan import key_of

if TYPE_CHECKING:
    from tfwire.files import StorageOptions

_GRAPH_OF: dict[str, Callable[[bytes], GraphDef]] = {
    "meta_graph_def": lambda data: MetaGraphDef.FromString(data).graph_def,
    "graph_def": GraphDef.FromString,
}


def read_events(
    path: Logs, *, runs: Names = None, strict: bool = False, storage_options: StorageOptions = None
) -> Iterator[Event]:
    """Every intact event, file after file, as a message. For values, the table readers are far quicker."""
    listing = list_logs(path, runs, storage_options)
    reader = ChunkReader(listing.files, DamageLog(strict, listing.unreadable))
    return _messages(reader, Event)


def read_records[M: Message](path: PathArg, message: type[M], *, storage_options: StorageOptions = None) -> Iterator[M]:
    """The messages in any uncompressed TFRecord file, such as one of Examples. Damage raises."""
    return _messages(ChunkReader([locate(path, storage_options).stat()], DamageLog(True)), message)


def _messages[M: Message](reader: ChunkReader[RecordFile], message: type[M]) -> Iterator[M]:
    cause = f"not a valid {message.__qualname__}"
    for chunk in reader.read(lambda records: records):
        for index, payload in enumerate(chunk.content.payloads):
            try:
                yield message.FromString(payload)  # type: ignore[arg-type]
            except DecodeError:
                reader.damage.extend(chunk.invalid(chunk.content.spans[index : index + 1], cause))
    reader.require_readable()
    reader.damage.warn()


def read_graphs(
    path: Logs, *, runs: Names = None, strict: bool = False, storage_options: StorageOptions = None
) -> dict[str, GraphDef]:
    """The last graph that each run logged, by run. A graph inside a MetaGraphDef counts where there is no other."""
    listing = list_logs(path, runs, storage_options)
    reader = ChunkReader(listing.files, DamageLog(strict, listing.unreadable))
    found: dict[str, dict[str, GraphDef]] = {field: {} for field in _GRAPH_OF}
    for chunk in reader.read(scan_events):
        for field, graphs in found.items():
            stored = chunk.content.last(key_of(Event, field))
            stored = stored[stored.present]
            for index, (file, data) in enumerate(zip(chunk.locate(stored).file, map(bytes, stored), strict=True)):
                try:
                    graph = _GRAPH_OF[field](data)
                except DecodeError:
                    reader.damage.extend(chunk.invalid(stored[index : index + 1], "not a valid graph"))
                else:
                    graphs[reader.files[file].run] = graph
    reader.require_readable()
    reader.damage.warn()
    return dict(sorted((found["meta_graph_def"] | found["graph_def"]).items()))
