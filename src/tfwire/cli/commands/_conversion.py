"""What `convert` and `average` share: the options for the output, and the report."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tfwire.cli.common import answer, force_option, json_option, parse_renames
from tfwire.cli.logs import names_option
from tfwire.text import strict_json

if TYPE_CHECKING:
    from tfwire.checkpoints.ops.convert import Conversion

_OPTIONS = (
    click.option("--to", type=click.Choice(["torch"]), help="Write a state dict, in PyTorch's names and layouts."),
    click.option("--like", metavar="TEMPLATE", help="Fill a copy of this Keras file, checkpoint or SavedModel."),
    click.option(
        "--layer",
        "layers",
        metavar="GLOB=CLASS",
        multiple=True,
        callback=parse_renames,
        help="The Keras class of some layers, where the file does not say it. Repeatable.",
    ),
    names_option("--keep", "keep", "Keep only these tensors: a name or a glob. Repeatable."),
    names_option("--drop", "drop", "Drop these tensors: a name or a glob. Repeatable."),
    click.option("--drop-optimizer", is_flag=True, help="Drop optimizer state, but never a weight."),
    click.option(
        "--readable-names/--no-readable-names",
        default=None,
        help="Name tensors after their layers and variables.  [default: for .safetensors and .npz]",
    ),
    click.option("--rename", metavar="OLD=NEW", multiple=True, callback=parse_renames, help="Rename; * carries over."),
    click.option("--cast", metavar="DTYPE", help="Cast floats to this float type, such as bfloat16."),
    click.option(
        "--v1", "version", is_flag=True, callback=lambda _, __, v1: 1 if v1 else 2, help="Write a V1 checkpoint."
    ),
    click.option(
        "--shards", metavar="N", type=click.IntRange(1), default=1, help="Spread V2 or safetensors over N files."
    ),
    click.option("--state-file", is_flag=True, help="Note OUT as the latest in its folder's `checkpoint` file."),
    click.option("--dry-run", is_flag=True, help="List what would be written, and write nothing."),
    force_option,
    json_option,
)


def conversion_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def report(conversion: Conversion, as_json: bool) -> None:
    from tfwire.views.terminal.checkpoints import render_conversion

    answer(strict_json(conversion.to_dict()) if as_json else render_conversion(conversion))
