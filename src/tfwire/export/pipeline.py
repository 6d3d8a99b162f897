"""From logs to files in one call: read one kind of summary, reshape it, and write it as a table or as media."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import tfwire
from tfwire.errors import UsageError
from tfwire.events.runs import Listing, Logs, find_files, list_logs, locate_logs
from tfwire.export.tables import TABLE_SUFFIXES, TableOrStream, append_tables, write_table
from tfwire.files import Location, PathArg, StorageOptions, locate, refuse_existing, refuse_overlap
from tfwire.options import chosen_flags, refuse_together, refuse_unknown

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from tfwire.events.steps import Steps
    from tfwire.names import Names

_GROUPING = "by seeds group"
# The options that need all scalars at once.
_RESHAPING = f"wide smooth repeats {_GROUPING}"


class Export(NamedTuple):
    """The options of one export, as `export_logs` describes them."""

    kind: str = "scalars"
    format: str | None = None
    runs: Names = None
    tags: Names = None
    steps: Steps = None
    latest: bool = False
    with_file: bool = False
    strict: bool = False
    hparams: bool = False
    wide: bool = False
    by: Names = None
    seeds: bool | None = None
    group: str | None = None
    apart: bool = False
    repeats: Any = None
    align: Any = None
    smooth: float | None = None
    follow: bool = False
    idle_timeout: float | None = None

    @property
    def choice(self) -> dict[str, Any]:
        """The options that every reader takes."""
        return {name: getattr(self, name) for name in ("runs", "tags", "steps", "strict", "with_file")}

    def writes_media(self, target: Location | None) -> bool:
        is_table = self.format or (target and target.name.lower().endswith(TABLE_SUFFIXES))
        return self.kind in ("images", "audio") and not is_table

    def check(self, target: Location | None, on_cluster: bool) -> None:
        """Refuse options that do not go together. The messages name them as the command does."""
        kind = f"kind {self.kind}"
        chosen = {kind, *chosen_flags({**self._asdict(), "tag": self.tags, "scheduler": on_cluster})}
        whole_runs = "tag steps latest with-file hparams scheduler" if self.kind in ("hparams", "graphs") else ""
        clashes = {
            "follow": f"latest hparams scheduler {_RESHAPING}",
            "scheduler": f"hparams format {_RESHAPING}",
            **dict.fromkeys(_GROUPING.split(), "hparams with-file"),
            "wide": "with-file",
            kind: "" if self.kind == "scalars" else f"follow {_RESHAPING} {whole_runs}",
        }
        for name, others in clashes.items():
            refuse_together(chosen, name, others)
        for name, needed in (("align", _GROUPING), ("apart", _GROUPING), ("idle-timeout", "follow")):
            if name in chosen and chosen.isdisjoint(needed.split()):
                raise UsageError(f"--{name} needs --{' or --'.join(needed.split())}")
        if target is None and (on_cluster or self.kind == "graphs" or self.writes_media(None)):
            raise UsageError("this writes a folder, so it needs -o FOLDER")


def _rows(logs: Listing, export: Export, target: Location | None) -> TableOrStream:
    rows: TableOrStream
    if export.kind == "hparams":
        return tfwire.read_hparams(logs, runs=export.runs, strict=export.strict)
    if export.writes_media(target):
        from tfwire.events.summaries import scan_media

        rows = scan_media(logs, export.kind, latest=export.latest, **export.choice)
    elif not any(getattr(export, name) for name in _RESHAPING.split()):
        rows = tfwire.scan_summaries(logs, export.kind, latest=export.latest, **export.choice)
    else:
        from tfwire.events.analysis.transforms import read_reshaped

        shape = {name: getattr(export, name) for name in ("wide", "by", "group", "apart", "align", "repeats", "latest")}
        rows = read_reshaped(logs, weight=export.smooth, seeds=bool(export.seeds), **shape, **export.choice)
    # The hyperparameters are read without the run filter, as they may lie in a sub-run.
    return tfwire.join_hparams(rows, tfwire.read_hparams(logs)) if export.hparams else rows


def _refuse_inputs(target: Location, logs: Listing) -> None:
    if target.exists():
        from tfwire.events.analysis.hparams import input_files

        refuse_overlap(target, input_files(logs, target))


def _follow(roots: list[Location], target: Location | None, export: Export, overwrite: bool) -> int:
    if target and target.exists():
        _refuse_inputs(target, Listing("", find_files(roots, waiting=True, unreadable=[])))
    tables = tfwire.follow_scalars(roots, idle_timeout=export.idle_timeout, **export.choice)
    return append_tables(tables, target, export.format, overwrite)


def export_logs(
    path: Logs,
    output: PathArg | None = None,
    *,
    executor: Executor | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
    **options: Any,
) -> int:
    """Do what `tfwire export` does with logs. Returns the number of rows or files written.

    Args:
        output: A .csv, .parquet or .jsonl file, or a folder for media and graphs. Without it, CSV goes to stdout.
        executor: Have its workers write a folder of Parquet files, as `export_dataset` does.
        kind: "scalars", "hparams", "graphs", or a kind of `scan_summaries`.
        format: "csv", "jsonl" or "parquet", instead of going by the suffix.
        runs, tags, steps, latest, with_file, strict: As in `read_scalars`.
        hparams, wide, smooth, repeats: Apply `join_hparams`, `to_wide` and `smooth`.
        by, seeds, group, apart, align: Combine runs by hyperparameters, by all but the seed, or by a pattern.
        follow, idle_timeout: Go on writing new points, as `follow_scalars` gives them.
    """
    refuse_unknown("export_logs", options, Export._fields)
    export, target = Export(**options), None if output is None else locate(output, storage_options)
    export.check(target, executor is not None)
    if export.follow:
        return _follow(locate_logs(path, storage_options), target, export, overwrite)

    logs = list_logs(path, None, storage_options)
    if target:
        _refuse_inputs(target, logs)
        if executor:
            choice = {"kind": export.kind, "latest": export.latest, **export.choice}
            return tfwire.export_dataset(logs, target, executor, overwrite=overwrite, **choice)
        if export.kind == "graphs":
            graphs = tfwire.read_graphs(logs, runs=export.runs, strict=export.strict)
            return tfwire.write_graphs(graphs, target, overwrite=overwrite)
        if export.writes_media(target):
            return tfwire.write_media(_rows(logs, export, target), target, overwrite=overwrite)
        refuse_existing(target, overwrite)
    return write_table(_rows(logs, export, target), target, format=export.format, overwrite=overwrite)
