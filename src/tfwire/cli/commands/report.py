from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import force_option, note
from tfwire.units import format_bytes, plural


@click.command("report")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="OUT.html", default="report.html", show_default=True, help="The page to write.")
@click.option("--title", help="The page's heading.  [default: the paths]")
@shared.run_option
@shared.tag_option
@shared.steps_option
@shared.latest_option
@shared.by_option
@shared.group_option
@shared.strict_option
@force_option
def command(paths: tuple[str, ...], output: str, force: bool, **options: Any) -> None:
    """Write one offline HTML page on the logs, checkpoints, memory records and data sets in and below each PATH."""
    from tfwire.files import locate
    from tfwire.views.web.report import write_report

    target = locate(output)
    report = write_report(paths, target, overwrite=force, **options)
    counts = {"run": report.runs, "checkpoint": report.checkpoints, "memory record": report.memory_records}
    counts["data set"] = report.datasets
    contents = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
    note(f"wrote {target} ({format_bytes(report.bytes)}): {contents}")
