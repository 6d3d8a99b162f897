"""A Parquet dataset that the workers of an executor write, so that no row passes through the caller."""

import re
from concurrent.futures import Executor
from functools import partial
from typing import Any

import pyarrow as pa

from tfwire.events.kinds import Kind
from tfwire.events.reader import LogReader
from tfwire.events.runs import Listing, Logs, list_logs
from tfwire.events.steps import Steps
from tfwire.events.summaries import table_batches
from tfwire.export.tables import write_table
from tfwire.files import Location, PathArg, StorageOptions, locate, output_folder
from tfwire.names import NameFilter, Names
from tfwire.records.damage import Damage

_PART = re.compile(r"part-\d+\.parquet")


def _write_part(
    kind: Kind, options: dict[str, Any], listing: Listing, part: Location
) -> tuple[list[Damage], list[str]]:
    """The name is fixed and the file appears whole, so a task that runs twice leaves one copy."""
    reader = LogReader(listing, [kind], **options)
    fields, batches = table_batches(reader)
    write_table(pa.RecordBatchReader.from_batches(reader.schema(fields), batches), part, overwrite=True)
    return reader.damage.found, reader.seen_tags


def export_dataset(
    path: Logs,
    output: PathArg,
    executor: Executor,
    *,
    kind: str = "scalars",
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    latest: bool = False,
    strict: bool = False,
    with_file: bool = False,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> int:
    """Have each task read whole runs and write one part-NNNNN.parquet. Returns the number of parts.

    Every worker must reach the logs and the output by the same paths. The options are those of `read_scalars`.
    """
    patterns = None if tags is None else NameFilter(tags).patterns
    options: dict[str, Any] = {
        "tags": patterns,
        "steps": steps,
        "latest": latest,
        "strict": strict,
        "with_file": with_file,
    }
    listing = list_logs(path, runs, storage_options)
    whole, parts, seen = LogReader(listing, [Kind.named(kind)], **options), list(listing.split()), set[str]()
    with output_folder(locate(output, storage_options), overwrite, _PART.fullmatch) as folder:
        files = [folder / f"part-{number:05}.parquet" for number in range(len(parts))]
        for damage, tags_of_part in executor.map(partial(_write_part, Kind.named(kind), options), parts, files):
            whole.damage.extend(damage)
            seen.update(tags_of_part)
        whole.require_tags(seen, listing.where)
        # What a killed worker left unfinished.
        for entry in folder.listdir():
            if not _PART.fullmatch(entry.location.name):
                entry.location.remove()
    whole.damage.warn()
    return len(parts)
