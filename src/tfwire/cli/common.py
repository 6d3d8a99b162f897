"""Options and output that several commands share."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from tfwire.cli.streams import ERASE_LINE, to_stderr
from tfwire.cli.streams import answer as answer
from tfwire.cli.streams import note as note
from tfwire.files import progress
from tfwire.units import format_bytes

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, draw a bar once reading has taken a second, and erase it when that is done."""
    due, drawn = time.monotonic() + 1, False

    def draw(done: int, total: int) -> None:
        nonlocal due, drawn
        if done < total and time.monotonic() >= due:
            bar = "#" * (30 * done // total)
            to_stderr(f"{ERASE_LINE}[{bar:-<30}] {done / total:.0%} of {format_bytes(total)}\r")
            due, drawn = time.monotonic() + 0.1, True
        elif done >= total and drawn:
            to_stderr(ERASE_LINE)
            drawn = False

    token = progress.listener.set(draw if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        draw(0, 0)
        progress.listener.reset(token)


def parse_renames(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{wrong[0]!r} is not OLD=NEW")
    return dict(pair.partition("=")[::2] for pair in pairs)
