"""Images, audio and graphs as a folder of their original files, with an index."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

import pyarrow as pa

from tfwire.files import PathArg, StorageOptions, locate, output_folder
from tfwire.files.workers import ordered_map
from tfwire.views.tables import write_rows
from tfwire.wire import arrow

if TYPE_CHECKING:
    from tfwire.protos import GraphDef

INDEX = "index.csv"
# The content type comes from the log, so it never chooses a suffix beyond these.
_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/bmp": "bmp", "audio/wav": "wav"}
_OURS = re.compile(rf"{re.escape(INDEX)}|[^/]+/graph\.pb|[^/]+/[^/]+/\d+_step-?\d+\.\w+")
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|", re.IGNORECASE)


class _Folders:
    """A different, harmless folder name for each name, also where the file system ignores case."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._taken = Counter[str]()

    def __call__(self, parent: str, name: str) -> str:
        if (parent, name) not in self._names:
            plain = re.sub(r"[^\w=+-]+", "_", unicodedata.normalize("NFKC", name))[:60].strip("_").lstrip("=+-")
            path = parent + plain + ("_" if _RESERVED.fullmatch(plain) else "")
            self._taken[path.casefold()] += 1
            count = self._taken[path.casefold()]
            self._names[parent, name] = f"{path}~{count}/" if count > 1 else f"{path}/"
        return self._names[parent, name]


def write_media(
    rows: pa.Table | pa.RecordBatchReader,
    output: PathArg,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> int:
    """Write rows of images or audio as RUN/TAG/NUMBER_stepSTEP.SUFFIX, and their other columns as index.csv.

    Returns the number of files.
    """
    reader, target = rows.to_reader() if isinstance(rows, pa.Table) else rows, locate(output, storage_options)
    schema = reader.schema.remove(reader.schema.get_field_index("data")).append(pa.field("path", pa.string()))
    folders, counts = _Folders(), Counter[str]()
    # Threads that create files in one local folder only wait for each other.
    writers = 1 if target.is_local else target.concurrency

    def named() -> Iterator[tuple[pa.RecordBatch, list[str]]]:
        for batch in reader:
            paths = []
            # Arrow lists a dictionary array many times slower than plain strings.
            names = (batch[name].cast(pa.string()).to_pylist() for name in ("run", "tag", "content_type"))
            for step, run, tag, content_type in zip(arrow.to_numpy(batch["step"]).tolist(), *names, strict=True):
                path = folders(folders("", run), tag)
                if not counts[path]:
                    (folder / path).makedirs()
                paths.append(f"{path}{counts[path]:06}_step{step}.{_SUFFIXES.get(content_type, 'bin')}")
                counts[path] += 1
            yield batch, paths

    def store(task: tuple[pa.RecordBatch, list[str]]) -> pa.RecordBatch:
        batch, paths = task
        data, offsets = arrow.to_offsets(batch["data"].cast(pa.large_binary()))
        for path, (start, stop) in zip(paths, pairwise(offsets.tolist()), strict=True):
            (folder / path).write(data.data[start:stop])
        return pa.RecordBatch.from_arrays([*batch.drop_columns("data").columns, arrow.strings(paths)], schema=schema)

    with (
        output_folder(target, overwrite, _OURS.fullmatch) as folder,
        target.guard(),
        (folder / INDEX).stream("wb") as index,
    ):
        write_rows(pa.RecordBatchReader.from_batches(schema, ordered_map(store, named(), writers)), index)
    return counts.total()


def write_graphs(
    graphs: Mapping[str, GraphDef], output: PathArg, *, overwrite: bool = False, storage_options: StorageOptions = None
) -> int:
    """Write each run's graph as RUN/graph.pb, with an index.csv. Returns the number of files."""
    target, folders = locate(output, storage_options), _Folders()
    paths = [folders("", run) + "graph.pb" for run in graphs]
    with (
        output_folder(target, overwrite, _OURS.fullmatch) as folder,
        target.guard(),
        (folder / INDEX).stream("wb") as index,
    ):
        for path, graph in zip(paths, graphs.values(), strict=True):
            (folder / path).parent.makedirs()
            (folder / path).write(memoryview(graph.SerializeToString()))
        write_rows(pa.table({"run": arrow.strings(list(graphs)), "path": arrow.strings(paths)}), index)
    return len(paths)
