"""The arguments that the commands on logs share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tfwire.errors import TfwireError

if TYPE_CHECKING:
    from concurrent.futures import Executor


type Command = Callable[..., Any]


def _names(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...] | None:
    return names or None


def names_option(flag: str, name: str, help: str) -> Callable[[Command], Command]:
    """A repeatable name or glob, which is None where it is not given."""
    return click.option(flag, name, multiple=True, metavar="NAME", callback=_names, help=help)


def _labels(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """Split at the last equals sign, since the name of a group such as lr=0.1 has one too."""
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{wrong[0]!r} is not NAME=TEXT")
    return dict(pair.rpartition("=")[::2] for pair in pairs)


def _steps(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int | None, int | None] | None:
    if text is None:
        return None
    try:
        first, last = (int(part) if part else None for part in text.split(":"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not FIRST:LAST, such as 100:200, 100: or :200") from None
    return first, last


logs_argument = click.argument("logs", nargs=-1, required=True)
run_option = names_option("--run", "runs", "Only these runs: a name or glob. Repeatable.")
tag_option = names_option("--tag", "tags", "Only these tags: a name or glob. Repeatable.")
steps_option = click.option("--steps", metavar="FIRST:LAST", callback=_steps, help="Only these steps, ends included.")
latest_option = click.option("--latest", is_flag=True, help="Leave out the points that a restart superseded.")
strict_option = click.option("--strict", is_flag=True, help="Fail at damage instead of reading on.")
group_option = click.option(
    "--group", metavar="PATTERN", help="Combine runs that differ only in this regular expression."
)
by_option = names_option("--by", "by", "Combine runs with the same value of this hyperparameter. Repeatable.")
seeds_option = click.option(
    "--seeds/--no-seeds", default=None, help="Combine runs that differ only in their seed, paths and times."
)
apart_option = click.option(
    "--apart", is_flag=True, help="Count each folder as a run, even Keras's train and validation, or a resume."
)
repeats_option = click.option(
    "--repeats", type=click.Choice(["mean", "first", "last"]), help="Which to take of several values at one step."
)
label_option = click.option(
    "--label",
    "labels",
    metavar="NAME=TEXT",
    multiple=True,
    callback=_labels,
    help="Other words for a tag, hyperparameter or group. Repeatable.",
)
align_option = click.option(
    "--align",
    type=click.Choice(["union", "shared", "interpolate"]),
    help="For groups: what to do where runs logged different steps.",
)
smooth_option = click.option(
    "--smooth",
    metavar="WEIGHT",
    type=click.FloatRange(0, 1, max_open=True),
    help="TensorBoard's smoothing, such as 0.6.",
)
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")


def require(needed: str, is_there: object, names: str) -> None:
    """Refuse the options with these parameter names if they were given without what they need."""
    context = click.get_current_context()
    for option in () if is_there else context.command.params:
        if option.name in names.split() and context.get_parameter_source(option.name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} needs {needed}")


@contextmanager
def naming_other_kinds() -> Iterator[None]:
    """Where a path holds no logs, say what it holds instead."""
    from tfwire.events.runs import NoLogsError

    try:
        yield
    except NoLogsError as error:
        from tfwire.detect import holds_instead_of_logs

        if held := holds_instead_of_logs(error.location):
            raise TfwireError(f"{error.location}: holds {held}, not logs; try `tfwire show`") from None
        raise


@contextmanager
def cluster(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise TfwireError("--scheduler needs Dask; install tfwire's dask extra, or `pip install distributed`") from None
    with Client(address, set_as_default=False) as client:
        # The tasks read and write files, so equal arguments do not mean an equal result.
        yield client.get_executor(pure=False)
