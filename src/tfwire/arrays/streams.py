"""An Arrow stream that stops its source when it is closed."""

import io
from collections.abc import Generator
from typing import Any

import pyarrow as pa


class _Encoded(io.RawIOBase):
    """The batches of a stream in Arrow's IPC format, each encoded when its first byte is read."""

    def __init__(self, batches: pa.RecordBatchReader) -> None:
        self._batches, self._held = batches, io.BytesIO()
        self._writer = pa.ipc.new_stream(self._held, batches.schema)
        # The schema is written only with a batch, and reading it must not start the work.
        self._writer.write_batch(pa.record_batch([pa.nulls(0, field.type) for field in batches.schema], batches.schema))
        self._held.seek(0)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if data := self._held.read(size):
            return data
        self._held.seek(0)
        self._held.truncate()
        if size and (batch := next(self._batches, None)) is not None:
            self._writer.write_batch(batch)
            self._held.seek(0)
        return self._held.read(size)


class Stream(pa.ipc.RecordBatchStreamReader):  # type: ignore[misc]
    """As `RecordBatchReader.from_batches`, whose `close` leaves the generator and all its buffers alive.

    The IPC reader is the only kind that Python can subclass. Its own way of reading costs a copy, so the methods
    below go around it, and only those parts of pyarrow that read in C++ (such as `write_dataset`) take it.
    """

    def __init__(self, schema: pa.Schema, batches: Generator[pa.RecordBatch]) -> None:
        self._source, self._direct = batches, pa.RecordBatchReader.from_batches(schema, batches)
        super().__init__(_Encoded(self._direct))

    def read_next_batch(self) -> pa.RecordBatch:
        return self._direct.read_next_batch()

    def read_all(self) -> pa.Table:
        return self._direct.read_all()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._direct.__arrow_c_stream__(requested_schema)

    def close(self) -> None:
        self._source.close()
