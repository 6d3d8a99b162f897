from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import force_option, note
from tfwire.errors import MissingFileError

_KINDS = ["scalars", "histograms", "images", "audio", "text", "pr_curves", "tensors", "hparams", "graphs"]


@click.command("export")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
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
@shared.names_option("--column", "columns", "For a data set: only these features, by name or glob. Repeatable.")
@click.option("--split", metavar="NAME", help="For a data set: which split of the folder, such as train.")
@shared.names_option("--files", "files", "For a data set: write this feature's bytes as files, into the folder OUT.")
@click.option("--salvage", is_flag=True, help="For a data set: read on past damage, and name it.")
@shared.scheduler_option
@shared.strict_option
@force_option
def command(paths: tuple[str, ...], output: str | None, scheduler: str | None, force: bool, **options: Any) -> None:
    """Write the summaries of logs, or the records of a data set, as a table or as media files.

    Without -o, every scalar of the logs goes to stdout as CSV, and every record of a data set as JSON Lines.
    """
    from tfwire.events.runs import NoLogsError

    for_datasets = {name: options.pop(name) for name in ("columns", "split", "files", "salvage")}
    if not any(for_datasets.values()):
        with shared.naming_other_kinds():
            try:
                return _logs(paths, output, scheduler, force, options)
            except NoLogsError, MissingFileError:  # A glob of shards is not a file.
                if not _is_dataset(paths[0]):
                    raise
    from tfwire.export.examples import export_examples

    shared.require("logs, not a data set", False, " ".join(options.keys() - {"format", "strict"}))
    with shared.cluster(scheduler) as executor:
        export_examples(paths, output, format=options["format"], executor=executor, overwrite=force, **for_datasets)


def _is_dataset(path: str) -> bool:
    from tfwire.detect import search
    from tfwire.files import locate

    inventory = search([locate(path)], waiting=True)
    return bool(not inventory.logs and inventory.of("dataset"))


def _logs(paths: tuple[str, ...], output: str | None, scheduler: str | None, force: bool, options: Any) -> None:
    from tfwire.export.pipeline import Export, export_logs
    from tfwire.files import locate

    if scheduler is not None:
        # A mistake should not have to wait for the connection.
        Export(**options).check(None if output is None else locate(output), on_cluster=True)
    with shared.cluster(scheduler) as executor:
        count = export_logs(paths, output, executor=executor, overwrite=force, **options)
    if not count and not options["follow"]:
        note(f"found no {options['kind']}; `tfwire show` says what the logs hold")
