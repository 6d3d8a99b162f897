"""Tables of histograms, images, audio, text, PR curves and all other tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from tfwire.errors import TfwireError, UsageError
from tfwire.events import scalars
from tfwire.events.contents import CONTENTS, Row
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader, Options, Rows
from tfwire.protos import Summary
from tfwire.wire import arrow

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from tfwire.events.runs import Logs


def parse_values(
    reader: LogReader, rows: Rows, parse: Callable[[Summary.Value], Iterable[Row]]
) -> tuple[Rows, list[Row]]:
    """Hand each value to the protobuf runtime. Returns what `parse` makes of them, and the value behind each."""
    assert rows.chunk and rows.origin is not None
    messages, parsed, owners = rows.messages, [], []
    for index, (data, kind) in enumerate(zip(messages, rows.kind.tolist(), strict=True)):
        try:
            value = Summary.Value.FromString(data)  # type: ignore[arg-type]
            if kind >= Kind.HPARAMS and not value.metadata.ByteSize():
                series = rows.select(slice(index, index + 1)).series.item()
                value.metadata.MergeFromString(reader.metadata.inherited(series, rows.origin[index]))
            made = list(parse(value))
        except (DecodeError, TfwireError) as error:
            cause = f"not a valid value of {reader.tags.names[rows.tag[index]]!r}: {error}"
            reader.damage.extend(rows.chunk.unreadable(messages[index : index + 1], cause))
        else:
            parsed += made
            owners += [index] * len(made)
    return rows.select(np.array(owners, np.int64)), parsed


def _batches(reader: LogReader, kind: Kind) -> Iterator[pa.RecordBatch]:
    parse, fields = CONTENTS[kind]
    for chosen in reader.rows(with_source=True):
        with np.errstate(invalid="ignore", over="ignore"):
            rows, parsed = parse_values(reader, chosen, parse)
        if parsed:
            columns = map(arrow.from_python, zip(*parsed, strict=True), fields.values())
            named = {**next(reader.key_columns([rows])), **dict(zip(fields, columns, strict=True))}
            yield pa.RecordBatch.from_pydict(named, reader.schema(fields.items()))


def table_batches(reader: LogReader) -> tuple[list[tuple[str, pa.DataType]], Iterator[pa.RecordBatch]]:
    """The columns after the common ones, and the batches, for a reader of one kind."""
    (kind,) = reader.kinds
    if kind == Kind.SCALARS:
        return scalars.FIELDS, scalars.scalar_batches(reader)
    if kind == Kind.HPARAMS:
        raise UsageError("hyperparameters are not a series; use read_hparams")
    return list(CONTENTS[kind].fields.items()), _batches(reader, kind)


def scan_summaries(path: Logs, kind: str, **options: Unpack[Options]) -> pa.RecordBatchReader:
    """A stream, in bounded memory, of "scalars", "histograms", "images", "audio", "text", "pr_curves" or "tensors"."""
    reader = LogReader(path, [Kind.named(kind)], **options)
    return reader.stream(*table_batches(reader))


def _read(path: Logs, kind: Kind, options: Options) -> pa.Table:
    return scan_summaries(path, str(kind), **options).read_all().unify_dictionaries()


def read_histograms(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each histogram: k + 1 edges, k counts, and min, max, count, sum and sum_squares where recorded.

    This and the other readers take the options of `read_scalars`, and start with its run, tag, step and wall_time.
    """
    return _read(path, Kind.HISTOGRAMS, options)


def read_images(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each image: its index within the value, width, height, content_type and the original file as data."""
    return _read(path, Kind.IMAGES, options)


def read_audio(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each clip: index, sample_rate, channels, frames, content_type, label and the original file as data."""
    return _read(path, Kind.AUDIO, options)


def read_text(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each value: its text and shape and, for a list or table of strings, the separate cells."""
    return _read(path, Kind.TEXT, options)


def read_pr_curves(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each curve, with lists of the thresholds, the four counts, precision and recall."""
    return _read(path, Kind.PR_CURVES, options)


def read_tensors(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each value of no other kind: plugin, plugin_content, dtype, shape, flat values and the TensorProto."""
    return _read(path, Kind.TENSORS, options)
