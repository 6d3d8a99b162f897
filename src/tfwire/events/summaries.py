"""Tables of histograms, images, audio, text, PR curves and all other tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Unpack

import pyarrow as pa

from tfwire.errors import UsageError
from tfwire.events import scalars
from tfwire.events.decode import images
from tfwire.events.decode.contents import CONTENTS
from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader, Options, takes_options

if TYPE_CHECKING:
    from tfwire.events.decode.parsing import Content
    from tfwire.events.runs import Logs


def _batches(reader: LogReader, content: Content) -> Iterator[pa.RecordBatch]:
    fields = content.fields
    for chosen in filter(len, reader.batches()):
        batch, columns = content.columns(chosen)
        if len(batch):
            keys = next(reader.key_columns([batch.points], reader.named_files))
            yield pa.RecordBatch.from_pydict(
                keys | dict(zip(fields, columns, strict=True)), reader.schema(fields.items())
            )


def table_batches(reader: LogReader) -> tuple[list[tuple[str, pa.DataType]], Iterator[pa.RecordBatch]]:
    """The columns after the common ones, and the batches, for a reader of one kind."""
    (kind,) = reader.kinds
    if kind == Kind.SCALARS:
        return scalars.FIELDS, scalars.scalar_batches(reader)
    if kind == Kind.HPARAMS:
        raise UsageError("hyperparameters are not a series; use read_hparams")
    return list(CONTENTS[kind].fields.items()), _batches(reader, CONTENTS[kind])


@takes_options
def scan_summaries(path: Logs, kind: str, **options: Unpack[Options]) -> pa.RecordBatchReader:
    """A stream, in bounded memory, of "scalars", "histograms", "images", "audio", "text", "pr_curves" or "tensors"."""
    reader = LogReader(path, [Kind.named(kind)], **options)
    return reader.stream(*table_batches(reader))


@takes_options
def scan_media(path: Logs, kind: str, **options: Unpack[Options]) -> pa.RecordBatchReader:
    """As `scan_summaries`, for a caller that only passes the files on: images stay in the chunks that they came in."""
    chosen = Kind.named(kind)
    reader, content = (
        LogReader(path, [chosen], **options),
        images.BORROWED if chosen == Kind.IMAGES else CONTENTS[chosen],
    )
    return reader.stream(content.fields.items(), _batches(reader, content))


def _read(path: Logs, kind: Kind, options: Options) -> pa.Table:
    return scan_summaries(path, str(kind), **options).read_all().unify_dictionaries()


@takes_options
def read_histograms(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each histogram: k + 1 edges, k counts, and min, max, count, sum and sum_squares where recorded.

    This and the other readers take the options of `read_scalars`, and start with its run, tag, step and wall_time.
    """
    return _read(path, Kind.HISTOGRAMS, options)


@takes_options
def read_images(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each image: its index within the value, width, height, content_type and the original file as data."""
    return _read(path, Kind.IMAGES, options)


@takes_options
def read_audio(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each clip: index, sample_rate, channels, frames, content_type, label and the original file as data."""
    return _read(path, Kind.AUDIO, options)


@takes_options
def read_text(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each value: its text and shape and, for a list or table of strings, the separate cells."""
    return _read(path, Kind.TEXT, options)


@takes_options
def read_pr_curves(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each curve, with lists of the thresholds, the four counts, precision and recall."""
    return _read(path, Kind.PR_CURVES, options)


@takes_options
def read_tensors(path: Logs, **options: Unpack[Options]) -> pa.Table:
    """A row for each value of no other kind: plugin, plugin_content, dtype, shape, flat values and the TensorProto."""
    return _read(path, Kind.TENSORS, options)
