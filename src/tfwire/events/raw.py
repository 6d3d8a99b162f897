"""Whole events as messages, and a check of every record."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError

from tfwire.events.chunks import ChunkReader
from tfwire.events.damage import DamageLog
from tfwire.events.filters import Names, select_runs
from tfwire.events.runs import Logs, locate_logs
from tfwire.protos import Event

if TYPE_CHECKING:
    from tfwire.files import StorageOptions


def read_events(
    path: Logs, *, runs: Names = None, strict: bool = False, storage_options: StorageOptions = None
) -> Iterator[Event]:
    """Every intact event, file after file, as a message. For values, the table readers are far quicker."""
    reader = ChunkReader(select_runs(locate_logs(path, storage_options), runs), DamageLog(strict))
    return _events(reader)


def _events(reader: ChunkReader) -> Iterator[Event]:
    for chunk in reader.read(lambda records, _: records):
        for index, payload in enumerate(chunk.content.payloads):
            try:
                yield Event.FromString(payload)  # type: ignore[arg-type]
            except DecodeError:
                record = chunk.content.spans[index : index + 1]
                reader.damage.add(*chunk.unreadable(record.starts, record.ends))
    reader.damage.warn()
