"""What `convert` and `average` share: the options that edit the output, and the report."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tfwire.cli.common import force_option, json_option, parse_renames
from tfwire.cli.logs import names_option
from tfwire.text import strict_json

if TYPE_CHECKING:
    from tfwire.checkpoints.ops.convert import Conversion

_OPTIONS = (
    names_option("--keep", "keep", "Keep only these tensors: a name or a glob. Repeatable."),
    names_option("--drop", "drop", "Drop these tensors: a name or a glob. Repeatable."),
    click.option("--drop-optimizer", is_flag=True, help="Drop optimizer state; never a weight or a moving average."),
    click.option("--readable-names", is_flag=True, help="Name tensors after their variables, from the object graph."),
    click.option("--rename", metavar="OLD=NEW", multiple=True, callback=parse_renames, help="Rename; * carries over."),
    click.option("--cast", metavar="DTYPE", help="Cast floats to this float type, such as bfloat16."),
    click.option(
        "--v1", "version", is_flag=True, callback=lambda _, __, v1: 1 if v1 else 2, help="Write a V1 checkpoint."
    ),
    click.option("--shards", metavar="N", type=click.IntRange(1), default=1, help="Spread V2 over N data files."),
    click.option("--dry-run", is_flag=True, help="List what would be written, and write nothing."),
    force_option,
    json_option,
)


def edit_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def report(conversion: Conversion, as_json: bool) -> None:
    from tfwire.views.terminal.checkpoints import render_conversion

    click.echo(strict_json(conversion.to_dict()) if as_json else render_conversion(conversion))
