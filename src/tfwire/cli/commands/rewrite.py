from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import answer, force_option, json_option, parse_renames
from tfwire.text import strict_json


def _offset(_: click.Context, __: click.Parameter, text: str) -> int | str:
    return text if text == "auto" else int(click.INT(text))


@click.command("rewrite")
@shared.logs_argument
@click.option("-o", "--output", metavar="FOLDER", required=True, help="Where the new logs go.")
@shared.run_option
@shared.names_option("--keep", "keep", "Keep only these: a tag, a glob or a kind such as scalars. Repeatable.")
@shared.names_option("--drop", "drop", "Drop these: a tag, a glob or a kind such as images or graphs. Repeatable.")
@click.option("--rename", metavar="OLD=NEW", multiple=True, callback=parse_renames, help="Rename tags; * carries over.")
@shared.steps_option
@click.option("--every", metavar="N", type=click.IntRange(1), default=1, help="Keep every Nth value, and the last.")
@shared.latest_option
@click.option("--merge", is_flag=True, help="Make one run of all, in the order given.")
@click.option(
    "--offset",
    metavar="N|auto",
    default="0",
    callback=_offset,
    help="With --merge: move each further part by N more steps, or to after the one before.",
)
@shared.strict_option
@force_option
@json_option
def command(logs: tuple[str, ...], output: str, force: bool, as_json: bool, **options: Any) -> None:
    """Write an edited or repaired copy of LOGS.

    With no option, the copy holds every intact record and nothing else.
    """
    from tfwire.events.rewrite.logs import rewrite_logs
    from tfwire.views.terminal.logs import render_rewritten

    with shared.naming_other_kinds():
        result = rewrite_logs(logs, output, overwrite=force, **options)
    answer(strict_json(vars(result)) if as_json else render_rewritten(result))
