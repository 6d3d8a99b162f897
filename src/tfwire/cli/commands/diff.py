from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import answer, json_option, note
from tfwire.cli.streams import failure
from tfwire.errors import TfwireError
from tfwire.text import strict_json

if TYPE_CHECKING:
    from tfwire.files import Location

SAME, DIFFERENT, TROUBLE = 0, 1, 2


@click.command("diff")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option("--as", "kind", type=click.Choice(["logs", "checkpoint"]), help="Where the folders hold both.")
@click.option("--atol", metavar="X", default=0.0, help="Ignore differences up to this size.")
@click.option("--rtol", metavar="X", default=0.0, help="And up to this share of the larger magnitude more.")
@shared.tag_option
@shared.repeats_option
@shared.apart_option
@shared.strict_option
@json_option
def command(first: str, second: str, kind: str | None, atol: float, rtol: float, as_json: bool, **for_logs: Any) -> int:
    """Say how two checkpoints differ, tensor by tensor, or two runs, by their hyperparameters and curves.

    Exits 0 if they are the same, 1 if they differ, and 2 on trouble.
    """
    from tfwire.files import locate

    if kind == "checkpoint":
        shared.require("logs", False, "tags repeats apart strict")
    try:
        sides = locate(first), locate(second)
        if kind == "logs" or any(for_logs.values()) or (kind is None and _are_logs(*sides)):
            same = _logs(sides, as_json, atol=atol, rtol=rtol, **for_logs)
        else:
            same = _checkpoints(sides, as_json, atol=atol, rtol=rtol)
    except (TfwireError, OSError) as error:
        note(error if isinstance(error, TfwireError) else failure(error))
        return TROUBLE
    return SAME if same else DIFFERENT


def _are_logs(first: Location, second: Location) -> bool:
    """Training folders with a checkpoint of their own are compared by that."""
    from tfwire.checkpoints.locate import looks_like_checkpoint
    from tfwire.events.runs import has_logs

    if not (has_logs(first) or has_logs(second)):
        return False
    if looks_like_checkpoint(first) and looks_like_checkpoint(second):
        note("comparing the checkpoints; for the logs beside them, see --as logs")
        return False
    return True


def _logs(sides: tuple[Location, Location], as_json: bool, **options: Any) -> bool:
    from tfwire.events.analysis.diff import diff_logs
    from tfwire.views.terminal.logs import render_log_differences

    with shared.naming_other_kinds():
        differences = diff_logs(*sides, **options)
    if as_json:
        answer(strict_json(differences.to_dict()))
    elif not differences.same:
        answer(render_log_differences(differences))
    return differences.same


def _checkpoints(sides: tuple[Location, Location], as_json: bool, **options: Any) -> bool:
    from tfwire.checkpoints.ops.diff import diff_checkpoints
    from tfwire.views.terminal.checkpoints import render_differences

    differences = diff_checkpoints(*sides, **options)
    if as_json:
        answer(strict_json({"same": not differences, "differences": [item._asdict() for item in differences]}))
    elif differences:
        answer(render_differences(differences))
    return not differences
