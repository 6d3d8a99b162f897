from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable
from typing import Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import note

_POLL_SECONDS = 0.5
_HOME, _ERASE_BELOW = "\x1b[H", "\x1b[J"


@click.command("plot")
@shared.logs_argument
@shared.tag_option
@shared.run_option
@shared.steps_option
@shared.latest_option
@shared.smooth_option
@click.option("--logy", is_flag=True, help="Use a log scale.")
@click.option("--x", type=click.Choice(["step", "time"]), default="step", help="Steps, or time since each run began.")
@shared.group_option
@shared.align_option
@click.option("--follow", is_flag=True, help="Draw again as new points are logged.")
@click.option("--idle-timeout", metavar="SECONDS", type=float, help="With --follow: end after this long without any.")
@shared.strict_option
def command(logs: tuple[str, ...], follow: bool, idle_timeout: float | None, **given: Any) -> None:
    """Draw the scalars in LOGS in the terminal: a chart for each tag, and a line for each run.

    \b
        tfwire plot logs --tag loss --smooth 0.9 --logy
        tfwire plot logs --tag 'eval/*' --group 'seed\\d+' --follow

    Piped, or with NO_COLOR set, it draws in ASCII. COLUMNS and LINES set the size.
    """
    shared.refuse_together("follow", "latest", follow=follow, **given)
    if given["align"] and not given["group"]:
        raise click.UsageError("--align needs --group")
    if idle_timeout is not None and not follow:
        raise click.UsageError("--idle-timeout needs --follow")
    from tfwire.events.scalars import read_scalars
    from tfwire.views.bands import prepared
    from tfwire.views.terminal.plot import Plot

    on_screen = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    encoding = sys.stdout.encoding or "utf-8"
    color = on_screen and not os.environ.get("NO_COLOR") and encoding.lower() == "utf-8"
    plot = Plot(x=given["x"], logy=given["logy"], color=color)

    def draw(table: Any) -> str:
        curves = prepared(table, given["x"], given["smooth"], given["group"], given["align"])
        picture = plot.draw(curves, *shutil.get_terminal_size((100, 32)), scroll=not (follow and on_screen))
        return picture.encode(encoding, "replace").decode(encoding)

    options = {name: given[name] for name in ("runs", "tags", "steps", "strict")}
    with shared.naming_other_kinds():
        if follow:
            _follow(logs, options, idle_timeout, draw, on_screen)
        elif len(table := read_scalars(logs, latest=given["latest"], **options)):
            click.echo(draw(table))
        else:
            note(f"found no scalars{' in those steps' * bool(given['steps'])}; `tfwire show` says what the logs hold")


def _follow(
    logs: tuple[str, ...], options: Any, idle_timeout: float | None, draw: Callable[[Any], str], on_screen: bool
) -> None:
    """On a screen each picture replaces the last, also when the window changes size; in a pipe it follows it."""
    import pyarrow as pa

    from tfwire.events.live.follow import Follower

    follower = Follower(logs, **options)
    table, active, drawn = follower.poll(), time.monotonic(), None
    if not len(table):
        note("waiting for scalars")
    while True:
        if len(table) and drawn != (state := (len(table), shutil.get_terminal_size() if on_screen else None)):
            picture = draw(table) + "\n"
            if on_screen:
                # Scrolling the old screen away keeps it in the terminal's history.
                start = _HOME if drawn else "\n" * (shutil.get_terminal_size().lines - 1) + _HOME
                picture = start + _ERASE_BELOW + picture
            click.echo(picture, nl=not on_screen)
            drawn = state
        if idle_timeout is not None and time.monotonic() - active >= idle_timeout:
            return
        time.sleep(_POLL_SECONDS)
        if len(new := follower.poll()):
            table, active = pa.concat_tables([table, new]).combine_chunks(), time.monotonic()
