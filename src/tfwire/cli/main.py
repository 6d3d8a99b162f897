"""The `tfwire` command: finds the subcommands, and turns expected failures into one message and a status."""

import functools
import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

import click

from tfwire.cli import streams
from tfwire.cli.common import note, progress_bar
from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.files.system import is_broken_pipe

BAD_INPUT, WRONG_USAGE, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = os.listdir(os.path.join(os.path.dirname(__file__), "commands"))
        return sorted(name.removesuffix(".py") for name in names if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"tfwire.cli.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except OSError as error:
            if not is_broken_pipe(error):
                raise
            # The reader of a stream has all that it wants. A command that has a verdict prints it with `answer`.
            streams.discard(sys.stdout)
            return 0


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tfwire")
def tfwire() -> None:
    """Read, write and explain TensorBoard logs, TensorFlow checkpoints, data sets and memory records."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status. A command sets the status by returning it."""
    with warnings.catch_warnings(), progress_bar():
        warnings.simplefilter("always", TfwireWarning)
        # Some commands read the same files twice.
        note_once = functools.cache(note)
        warnings.showwarning = lambda message, *_, **__: note_once(str(message))
        try:
            return int(tfwire.main(arguments, prog_name="tfwire", standalone_mode=False) or 0)
        except click.ClickException as error:
            with suppress(OSError):
                error.show()
            return error.exit_code
        except click.Abort:
            return INTERRUPTED
        except TfwireError as error:
            note(error)
            return WRONG_USAGE if isinstance(error, UsageError) else BAD_INPUT
        except OSError as error:
            note(streams.failure(error))
            return BAD_INPUT


def _flushed(status: int) -> int:
    """The status once the last of the output is written. A failure stays one, whoever is still reading."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError as error:
            streams.discard(stream)
            if stream is sys.stdout and not status and not is_broken_pipe(error):
                note(streams.failure(error))
                status = BAD_INPUT
    return status


def run() -> None:
    """The entry point. What changes the whole process is done here, and never in the library."""
    streams.prepare()
    for number in signal.Signals:
        # An exception, unlike the default action, lets unfinished output be removed. What nohup ignores stays ignored.
        if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    if sys.argv[1:2] != ["record"]:  # Whose program would inherit it.
        # No command multiplies matrices, and NumPy's idle threads would spin on the cores that the readers need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage during the imports and at exit is a tenth of a short command, and frees next to nothing.
    gc.set_threshold(100_000)
    status = _flushed(main())
    gc.freeze()
    sys.exit(status)
