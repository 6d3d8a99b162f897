"""A data set for training: its length, any record by its number, and shuffled batches."""

from __future__ import annotations

import json
import operator
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from tfwire.arrays import Index, arrow
from tfwire.datasets.epoch import BatchGroup, Epoch, Share, rank_share, worker_share
from tfwire.datasets.find import DataPath, list_shards
from tfwire.datasets.fit import MisfitError
from tfwire.datasets.index import RecordIndex
from tfwire.datasets.layout import Batch, Layout, Ragged, Rows
from tfwire.datasets.reader import stream
from tfwire.datasets.source import NOT_AN_EXAMPLE, Source, origins_of
from tfwire.datasets.survey import Survey
from tfwire.datasets.types import LABELS, SchemaArg
from tfwire.errors import DamagedFileError, UsageError, unknown_name
from tfwire.files import StorageOptions
from tfwire.files.system import THREADS
from tfwire.files.workers import ordered_map
from tfwire.names import Names
from tfwire.records.places import Places
from tfwire.wire.spans import Spans

if TYPE_CHECKING:
    from tfwire.datasets.single import RowReader


def _read_through(source: Source) -> tuple[RecordIndex, pa.Schema]:
    """One pass finds each record and the tightest schema, so that no bad record can end a training run later."""
    survey, places = Survey(), [list[Places]() for _ in source.shards]
    declared = source.schema({})
    absent = dict.fromkeys(declared.names, 0)
    with closing(source.parts()) as parts:
        for part in parts:
            survey.add(source, part)
            for name, column in zip(
                absent, source.batch(part.content, declared, origins_of(part)).columns, strict=True
            ):
                absent[name] += column.null_count
            for number in range(part.places.file[0], part.places.file[-1] + 1):
                places[number].append(part.places.select(slice(*part.places.file.searchsorted((number, number + 1)))))
    for name, count in absent.items():
        if count == survey.records > 0 and source.given is not None:
            raise unknown_name("feature", name, source.first_names(), source.path)
    fields = [
        field.with_nullable(absent[field.name] > 0) if field.name in absent else field
        for field in survey.schema(source)
    ]
    return RecordIndex.of(source.shards, places), pa.schema(fields)


class Examples:
    """An opened data set. It holds no file and no thread, survives a fork, and can be pickled."""

    def __init__(self, source: Source) -> None:
        self._source = source
        counts = source.tfds.counts(source.shards) if source.tfds and not source.salvage else None
        if counts is None:
            self._index, self.schema = _read_through(source)
        else:
            with closing(stream(source)) as start:
                self._index, self.schema = RecordIndex(source.shards, counts), start.schema

    def __len__(self) -> int:
        return len(self._index)

    def __repr__(self) -> str:
        return f"<Examples {self._source.path!r}: {len(self):,} records, {len(self.schema)} features>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_row"}

    @property
    def labels(self) -> dict[str, list[str]]:
        """The names of the classes of each label, where TFDS gives them."""
        return {
            field.name: json.loads(field.metadata[LABELS]) for field in self.schema if LABELS in (field.metadata or ())
        }

    @cached_property
    def _row(self) -> RowReader:
        from tfwire.datasets.single import RowReader

        return RowReader(self.schema, self._source.stored_as(self.schema))

    def _decoded(self, records: Index, messages: Spans) -> pa.RecordBatch:
        decoded, origins = self._source.decode(messages), self._index.origins(records)
        if len(decoded.invalid):
            raise DamagedFileError(f"{self._source.where(origins, decoded.invalid[0])}: is {NOT_AN_EXAMPLE}")
        return self._source.batch(decoded, self.schema, origins)

    def _out_of_range(self, number: int) -> IndexError:
        return IndexError(f"{self._source.path}: has {len(self):,} records, so there is no record {number:,}")

    def take(self, numbers: Sequence[int] | Index | slice) -> pa.Table:
        """The records with these numbers, in this order."""
        records = np.arange(*numbers.indices(len(self))) if isinstance(numbers, slice) else np.asarray(numbers)
        if records.ndim != 1 or (len(records) and records.dtype.kind not in "iu"):
            raise TypeError("records are chosen by an integer, a slice or a list of integers")
        if len(wrong := records[(records < -len(self)) | (records >= len(self))]):
            raise self._out_of_range(wrong[0])
        records = records.astype(np.int64) % max(1, len(self))
        return pa.Table.from_batches([self._decoded(records, self._index.messages(records))])

    def __getitem__(self, which: Any) -> dict[str, Any]:
        """One record as a dict of its values. For a slice or a list of numbers, a batch with padding."""
        try:
            number = operator.index(which)
        except TypeError:
            (rows,) = self.take(which).to_batches() or [pa.RecordBatch.from_pylist([], self.schema)]
            return Rows(rows, Layout()).batch(0, len(rows))
        count = len(self._index)
        if not -count <= number < count:
            raise self._out_of_range(number)
        try:
            return self._row(self._index.message(number % count))
        except ValueError, OverflowError, DecodeError, MisfitError:
            # The decoder of columns names the record and the cause.
            self.take([number])
            raise

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        ragged: Ragged = "padded",
        fill: Any = 0,
        buffer_bytes: int = 128 << 20,
    ) -> Batches:
        """One epoch as dicts of NumPy arrays. Each record comes once, over all ranks and DataLoader workers.

        Args:
            shuffle, seed, epoch: The order depends on the seed and the epoch, which must be the same on every rank.
            rank, world_size: Which share of the records to give. All ranks get the same number of batches.
            drop_last: Leave out the records that do not fill a batch on every rank.
            ragged: A feature whose length varies is "padded" to the longest of the batch, with "NAME.lengths" beside
                it, or comes as its flat values with "NAME.offsets".
            fill: The padding, as one number or by feature. It also stands for absent values; see "NAME.present".
            buffer_bytes: How many bytes of records each worker shuffles together.
        """
        least = {"batch_size": 1, "seed": 0, "epoch": 0, "rank": 0, "world_size": rank + 1, "buffer_bytes": 1}
        for name, value in zip(least, (batch_size, seed, epoch, rank, world_size, buffer_bytes), strict=True):
            if operator.index(value) < least[name]:
                raise UsageError(f"batches(): {name} must be at least {least[name]}, not {value}")
        (layout := Layout(ragged, fill)).check(self.schema)
        share = rank_share(len(self), batch_size, rank, world_size, drop_last)
        return Batches(self, share, layout, seed if shuffle else None, epoch, buffer_bytes)


class Batches:
    """The batches of one rank. Iterate over it, or give it to PyTorch's DataLoader with `batch_size=None`."""

    def __init__(self, examples: Examples, share: Share, layout: Layout, seed: int | None, epoch: int, buffer: int):
        self._examples, self._share, self._layout = examples, share, layout
        self._seed, self._epoch, self._buffer_bytes = seed, epoch, buffer
        # A DataLoader iterates only over an IterableDataset, which any class can be registered as.
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(Batches)

    def __len__(self) -> int:
        return len(self._share.sizes)

    def __getitem__(self, _: object) -> Batch:
        raise TypeError("batches can only be iterated over; for a DataLoader, import torch before calling batches()")

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass, as PyTorch's DistributedSampler does."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[Batch]:
        share, threads, seed = self._share, THREADS, None if self._seed is None else [self._seed, self._epoch]
        torch_data = sys.modules.get("torch.utils.data")
        if worker := torch_data and torch_data.get_worker_info():
            share, threads = worker_share(share, worker.id, worker.num_workers), 1
            # A persistent worker keeps its own copy, which `set_epoch` does not reach.
            self._epoch += 1
        return self._read(Epoch(self._examples._index, share, seed, self._buffer_bytes, threads), threads)

    def _decode(self, group: BatchGroup) -> tuple[Rows, Index]:
        return Rows(self._examples._decoded(group.records, group.load()), self._layout), group.sizes

    def _read(self, epoch: Epoch, threads: int) -> Generator[Batch]:
        with closing(ordered_map(self._decode, epoch.groups(), threads)) as groups:
            for rows, sizes in groups:
                for start, stop in pairwise(arrow.offsets_of(sizes).tolist()):
                    yield rows.batch(start, stop)


def open_examples(
    path: DataPath,
    *,
    columns: Names = None,
    schema: SchemaArg = None,
    split: str | None = None,
    salvage: bool = False,
    storage_options: StorageOptions = None,
) -> Examples:
    """Open a data set for random access and batches. The arguments are those of `read_examples`.

    This reads all records once, unless TFDS has recorded their number and their types.
    """
    return Examples(Source(list_shards(path, split, storage_options), columns, schema, salvage))
