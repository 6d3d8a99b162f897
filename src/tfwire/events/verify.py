"""Checking every record of some logs."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from tfwire.events.decode.values import NOT_AN_EVENT, decode_values
from tfwire.events.runs import Listing, list_logs
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import Damage, DamageLog
from tfwire.wire.framing import Records
from tfwire.wire.spans import Spans

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.runs import Logs
    from tfwire.files import StorageOptions


def _malformed(records: Records) -> tuple[int, Spans | None]:
    """The number of values, and the records that are not events."""
    values = decode_values(records)
    return len(values.tag), values.malformed


def _verify(listing: Listing) -> list[Damage]:
    reader = ChunkReader(listing.files, DamageLog())
    for chunk in reader.read(_malformed):
        count, malformed = chunk.content
        reader.found_values(count, chunk)
        if malformed:
            reader.damage.extend(chunk.invalid(malformed, NOT_AN_EVENT))
    return reader.damage.found


def verify_logs(
    path: Logs, *, executor: Executor | None = None, storage_options: StorageOptions = None
) -> list[Damage]:
    """Every range that is not an intact event, as (file, start, stop, cause). An executor gets whole runs to check."""
    listing = list_logs(path, None, storage_options)
    parts = executor.map(_verify, list(listing.split())) if executor else [_verify(listing)]
    return sorted(chain(DamageLog(unreadable=listing.unreadable).found, *parts))
