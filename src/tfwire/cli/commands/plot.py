from __future__ import annotations

import math
import os
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from tfwire.cli import logs as shared
from tfwire.cli.common import answer, force_option, note
from tfwire.errors import TfwireError, UnknownNameError
from tfwire.options import chosen_flags, refuse_together

if TYPE_CHECKING:
    from tfwire.events.live.plotted import Plotted
    from tfwire.views.picture import PictureOptions
    from tfwire.views.terminal.plot import Plot

_USUAL_SIZE = 100, 32
_HOME, _ERASE_BELOW = "\x1b[H", "\x1b[J"


def _size(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        width, height = map(float, text.split("x"))
    except ValueError:
        width = height = math.nan
    if not (1 <= width <= 50 and 1 <= height <= 50):
        raise click.BadParameter(f"{text!r} is not WIDTHxHEIGHT in inches from 1 to 50, such as 5.5x2")
    return width, height


@click.command("plot")
@shared.logs_argument
@shared.tag_option
@click.option(
    "--chart", "charts", metavar="TAGS", multiple=True, help="Tags or globs, with commas, that share a chart."
)
@shared.run_option
@shared.steps_option
@shared.latest_option
@shared.smooth_option
@click.option("--logy", is_flag=True, help="Use a log scale.")
@click.option("--x", metavar="step|time|TAG", default="step", help="Steps, time since each run began, or a tag.")
@click.option("--no-outliers", is_flag=True, help="Leave outliers out of the y range, and mark them at its edge.")
@shared.by_option
@shared.group_option
@shared.seeds_option
@click.option("--band", type=click.Choice(["range", "deviation", "interval"]), help="For groups.  [default: range]")
@shared.align_option
@shared.repeats_option
@shared.apart_option
@click.option("-o", "--output", metavar="OUT", help="Write a .pdf, .svg or .png figure, with seeds combined.")
@click.option("--size", metavar="WxH", callback=_size, help="With -o: the figure's size in inches.")
@shared.label_option
@click.option("--follow", is_flag=True, help="Draw again as new points are logged.")
@click.option("--idle-timeout", metavar="SECONDS", type=float, help="With --follow: end after this long without any.")
@shared.strict_option
@force_option
def command(logs: tuple[str, ...], force: bool, **given: Any) -> None:
    """Draw the scalars in LOGS in the terminal, or as a figure: a chart for each tag, and a line for each run or group.

    \b
        tfwire plot logs --tag loss --smooth 0.9 --logy
        tfwire plot logs --tag 'eval/*' --by lr --follow
        tfwire plot logs --chart loss,eval/loss --band interval -o curves.pdf

    Piped, or with NO_COLOR set, it draws in ASCII. COLUMNS and LINES set the size.
    """
    refuse_together(chosen_flags(given), "follow", "latest output")
    seeds = bool(given["by"] or given["group"] or (given["output"] if given["seeds"] is None else given["seeds"]))
    shared.require("--group, --by or --seeds", seeds, "align band repeats apart")
    shared.require("-o", given["output"], "size labels")
    shared.require("--follow", given["follow"], "idle_timeout")
    from tfwire.events.live.plotted import PlotReader
    from tfwire.events.runs import list_logs
    from tfwire.views.picture import Picture, PictureOptions

    options = PictureOptions(
        **{name: given[name] for name in ("x", "smooth", "band", "align", "repeats", "logy") if given[name]},
        charts=[names.split(",") for names in given["charts"]],
        outliers=not given["no_outliers"],
    )
    choice = {name: given[name] for name in ("runs", "steps", "latest", "strict", "by", "group", "apart")}
    reader = PlotReader(tags=options.tags_to_read(given["tags"]), seeds=seeds, **choice)
    with shared.naming_other_kinds():
        if given["follow"]:
            return _follow(reader.follow(logs, given["idle_timeout"]), options)
        listing = list_logs(logs)
    if given["output"]:
        from tfwire.files import locate
        from tfwire.views.figures.paper import draw_figure, figure_format, write_figure

        figure_format(target := locate(given["output"]), force)
    table, groups = reader.read(listing)
    if not len(table):
        nothing = f"found no scalars{' in those steps' * bool(given['steps'])}; `tfwire show` says what the logs hold"
        if given["output"]:
            raise TfwireError(nothing)
        note(nothing)
    elif given["output"]:
        figure = draw_figure(Picture(table, options, groups), given["size"], given["labels"])
        write_figure(figure, target, [file.location for file in listing.files], force)
        if groups and not given["band"]:
            note("each band runs from the group's lowest run to its highest; choose with --band")
    else:
        answer(_plot().draw(picture := Picture(table, options, groups), *shutil.get_terminal_size(_USUAL_SIZE)))
        picture.warn()


def _on_screen() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def _plot() -> Plot:
    from tfwire.views.terminal.plot import Plot

    is_unicode = (sys.stdout.encoding or "utf-8").lower() == "utf-8"
    return Plot(color=_on_screen() and is_unicode and not os.environ.get("NO_COLOR"))


def _follow(looks: Iterable[Plotted], options: PictureOptions) -> None:
    """On a screen each picture replaces the last, also when the window changes size. In a pipe it follows the last."""
    from tfwire.views.picture import Picture

    plot, on_screen, drawn, drawn_size = _plot(), _on_screen(), None, None
    for index, plotted in enumerate(looks):
        size = shutil.get_terminal_size(_USUAL_SIZE)
        if plotted is drawn and size == drawn_size:
            continue
        try:
            picture = Picture(plotted.scalars, options, plotted.groups) if len(plotted.scalars) else None
        except UnknownNameError:  # The tag may be logged later.
            picture = None
        if picture:
            text = plot.draw(picture, *size, scroll=not on_screen)
            # Scrolling the old screen away keeps it in the terminal's history.
            start = "\n" * (size.lines - 1) * (drawn is None) + _HOME + _ERASE_BELOW
            click.echo(start + text if on_screen else f"{text}\n")
            drawn, drawn_size = plotted, size
        elif not index:
            note("waiting for scalars")
