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
@shared.by_option
@shared.seeds_option
@shared.group_option
@shared.apart_option
@shared.repeats_option
@shared.align_option
@shared.smooth_option
@click.option("--follow", is_flag=True, help="Go on writing new points as they are logged.")
@click.option("--idle-timeout", metavar="SECONDS", type=float, help="With --follow: end after this long without any.")
@shared.scheduler_option
@shared.strict_option
@force_option
def command(logs: tuple[str, ...], output: str | None, scheduler: str | None, force: bool, **options: Any) -> None:
    """Write the summaries in LOGS as a table, or as media files.

    Without -o, every scalar goes to stdout as CSV.
    """
    from tfwire.export.pipeline import Export, export_logs
    from tfwire.files import locate

    # Before a cluster is asked for.
    Export(**options).check(None if output is None else locate(output), scheduler is not None)
    with shared.naming_other_kinds(), shared.cluster(scheduler) as executor:
        count = export_logs(logs, output, executor=executor, overwrite=force, **options)
    if not count and not options["follow"]:
        note(f"found no {options['kind']}; `tfwire show` says what the logs hold")
