from __future__ import annotations

from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import force_option, note

_KINDS = ["scalars", "histograms", "images", "audio", "text", "pr_curves", "tensors", "hparams", "graphs"]


@click.command("export")
@shared.logs_argument
@click.option("-o", "--output", metavar="OUT", help="A .csv, .parquet or .jsonl file; for media, a folder.")
@click.option("--format", type=click.Choice(["csv", "jsonl", "parquet"]), help="Instead of going by the suffix.")
@click.option("--kind", type=click.Choice(_KINDS), default="scalars", show_default=True, help="What to export.")
@shared.run_option
@shared.tag_option
@shared.steps_option
@shared.latest_option
@click.option("--with-file", is_flag=True, help="Add a column with each row's event file.")
@click.option("--hparams", is_flag=True, help="Add the hyperparameters of each row's run.")
@click.option("--wide", is_flag=True, help="A row for each run and step, and a column for each tag.")
@shared.group_option
@shared.align_option
@shared.smooth_option
@click.option("--follow", is_flag=True, help="Go on writing new points as they are logged.")
@click.option("--idle-timeout", metavar="SECONDS", type=float, help="With --follow: end after this long without any.")
@shared.scheduler_option
@shared.strict_option
@force_option
def command(logs: tuple[str, ...], output: str | None, kind: str, force: bool, **given: Any) -> None:
    """Write the summaries in LOGS as a table, or as media files.

    Without -o, every scalar goes to stdout as CSV.
    """
    _check_usage(kind, output, given)
    options = {name: given[name] for name in ("runs", "tags", "steps", "strict", "with_file")}
    with shared.naming_other_kinds():
        if given["follow"]:
            from tfwire.events.live.follow import follow_scalars
            from tfwire.export.tables import append_tables

            tables = follow_scalars(logs, idle_timeout=given["idle_timeout"], **options)
            append_tables(tables, output, format=given["format"], overwrite=force)
        elif not _export(logs, output, kind, force, {**options, "latest": given["latest"]}, given):
            note(f"found no {kind}; `tfwire show` says what the logs hold")


def _check_usage(kind: str, output: str | None, given: dict[str, Any]) -> None:
    flags = {**given, "tag": given["tags"], "with-file": given["with_file"], f"kind {kind}": True}
    series = "wide group smooth follow"
    shared.refuse_together("follow", "latest hparams wide group smooth scheduler", **flags)
    shared.refuse_together("scheduler", "hparams wide group smooth format", **flags)
    shared.refuse_together("group", "hparams with-file", **flags)
    shared.refuse_together("wide", "with-file", **flags)
    if kind != "scalars":
        whole_runs = " tag steps latest with-file hparams scheduler" if kind in ("hparams", "graphs") else ""
        shared.refuse_together(f"kind {kind}", series + whole_runs, **flags)
    for option, needed in (("align", "group"), ("idle_timeout", "follow")):
        if given[option] is not None and not given[needed]:
            raise click.UsageError(f"--{option.replace('_', '-')} needs --{needed}")
    if output is None and (
        given["scheduler"] or kind == "graphs" or (kind in ("images", "audio") and not given["format"])
    ):
        raise click.UsageError("this writes a folder, so it needs -o FOLDER")


def _export(
    logs: tuple[str, ...], output: Any, kind: str, force: bool, options: dict[str, Any], given: dict[str, Any]
) -> int:
    import tfwire
    from tfwire.events.runs import list_logs
    from tfwire.export.tables import TABLE_SUFFIXES
    from tfwire.files import locate, refuse_existing, refuse_overlap

    everything = list_logs(logs)
    if output and locate(output).find():
        refuse_overlap(locate(output), [file.location for file in everything.files])
    if given["scheduler"]:
        with shared.cluster(given["scheduler"]) as executor:
            assert executor
            return tfwire.export_dataset(everything, output, executor, kind=kind, overwrite=force, **options)
    per_run = {name: options[name] for name in ("runs", "strict")}
    if kind == "graphs":
        return tfwire.write_graphs(tfwire.read_graphs(everything, **per_run), output, overwrite=force)
    to_folder = kind in ("images", "audio") and not given["format"] and not output.lower().endswith(TABLE_SUFFIXES)
    if output and not to_folder:
        refuse_existing(locate(output), force)

    if kind == "hparams":
        rows = tfwire.read_hparams(everything, **per_run)
    elif to_folder:
        from tfwire.events.summaries import scan_media

        rows = scan_media(everything, kind, **options)
    else:
        rows = _rows(everything, kind, options, given)
    if given["hparams"]:
        # Without the run filter, as they may lie in a sub-run.
        rows = tfwire.join_hparams(rows, tfwire.read_hparams(everything))
    if to_folder:
        return tfwire.write_media(rows, output, overwrite=force)
    return tfwire.write_table(rows, output, format=given["format"], overwrite=force)


def _rows(logs: Any, kind: str, options: dict[str, Any], given: dict[str, Any]) -> Any:
    import tfwire

    if not (given["wide"] or given["group"] or given["smooth"]):
        return tfwire.scan_summaries(logs, kind, **options)
    table = tfwire.read_scalars(logs, **options)
    if given["smooth"]:
        table = tfwire.smooth(table, given["smooth"])
    if given["group"]:
        table = tfwire.group_runs(table, given["group"], align=given["align"])
    return tfwire.to_wide(table) if given["wide"] else table
