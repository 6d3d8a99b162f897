"""Stdout and stderr as a command really meets them: closed, full, in Latin-1, or read by `head`."""

import errno
import io
import os
import sys
from typing import TextIO

import click

from tfwire.files.system import is_broken_pipe
from tfwire.text import printable

ERASE_LINE = "\r\x1b[K"
# What stands for the bars of a sparkline where the encoding has none.
_PLAIN_BARS = str.maketrans("▁▂▃▄▅▆▇█", "_.-~=+*#")


def prepare() -> None:
    """Make both streams safe to write to, whatever state the process was started in."""
    # A closed descriptor would go to the next file that is opened. For stdout it gets one that refuses to be
    # written, so that a command fails if it has something to print, and only then.
    for name, number, flags in (("stdin", 0, os.O_RDONLY), ("stdout", 1, os.O_RDONLY), ("stderr", 2, os.O_WRONLY)):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, flags), number)
            setattr(sys, name, open(number, "w" if number else "r", encoding="utf-8", closefd=False))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def discard(stream: TextIO) -> None:
    """Send what is still to come to nowhere. Python flushes once more at exit, and would complain."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def to_stderr(text: str) -> None:
    """The work goes on whether or not anybody listens."""
    try:
        click.echo(text, nl=False, err=True)
    except OSError:
        discard(sys.stderr)


def note(message: object) -> None:
    """Tell the user something on stderr. Messages quote names from files, so they are made safe here."""
    lines = "\n".join(map(printable, str(message).split("\n")))
    to_stderr(f"{ERASE_LINE if sys.stderr.isatty() else ''}tfwire: {lines}\n")


def answer(text: str) -> None:
    """Print a result. If its reader has left, as `head` does, the command goes on and keeps its exit status."""
    try:
        click.echo(text if "utf" in sys.stdout.encoding.lower() else text.translate(_PLAIN_BARS))
    except OSError as error:
        if not is_broken_pipe(error):
            raise
        discard(sys.stdout)


def failure(error: OSError) -> str:
    """The message for an error from outside the library, which most likely comes from printing."""
    printing = error.filename is None and error.errno in (errno.EBADF, errno.ENOSPC, errno.EFBIG, errno.EIO)
    return f"cannot write to stdout: {error.strerror}" if printing else str(error)
