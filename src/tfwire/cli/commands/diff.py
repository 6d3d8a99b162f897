from __future__ import annotations

import click

from tfwire.cli.common import answer, json_option, note
from tfwire.errors import TfwireError
from tfwire.text import strict_json

SAME, DIFFERENT, TROUBLE = 0, 1, 2


@click.command("diff")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option("--atol", metavar="X", default=0.0, help="Ignore differences up to this size.")
@click.option("--rtol", metavar="X", default=0.0, help="And up to this share of the larger magnitude more.")
@json_option
def command(first: str, second: str, atol: float, rtol: float, as_json: bool) -> int:
    """List the tensors in which two checkpoints differ.

    Exits 0 if there are none, 1 if there are some, and 2 on trouble.
    """
    from tfwire.checkpoints.ops.diff import diff_checkpoints
    from tfwire.views.terminal.checkpoints import render_differences

    try:
        differences = diff_checkpoints(first, second, atol=atol, rtol=rtol)
    except TfwireError as error:
        note(error)
        return TROUBLE
    if as_json:
        answer(strict_json({"same": not differences, "differences": [item._asdict() for item in differences]}))
    elif differences:
        answer(render_differences(differences))
    return DIFFERENT if differences else SAME
