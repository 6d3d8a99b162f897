"""One offline page for a training run. Python makes plain data, and the scripts in assets/ draw it.

finding                    what the paths hold
runs, frames, images       logs: curves and the table, then all that is shown one step at a time
checkpoints, memory        the other two sections
page                       the data, scripts and styles as one file
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from tfwire.errors import TfwireWarning, UsageError
from tfwire.files import Location, PathArg, StorageOptions, locate, output_file, refuse_existing, refuse_overlap
from tfwire.units import first_few
from tfwire.views.web.checkpoints import checkpoints_section
from tfwire.views.web.finding import find_inputs
from tfwire.views.web.memory import memory_section
from tfwire.views.web.page import Page
from tfwire.views.web.runs import RunOptions, runs_section

if TYPE_CHECKING:
    from tfwire.events.steps import Steps
    from tfwire.names import Names


class Report(NamedTuple):
    """What a page holds."""

    runs: int
    checkpoints: int
    memory_records: int
    # The size of the file.
    bytes: int
    # What was thinned or left out, as the page says it.
    notes: list[str]


def write_report(
    paths: PathArg | Iterable[PathArg],
    output: PathArg,
    *,
    title: str | None = None,
    runs: Names = None,
    tags: Names = None,
    steps: Steps = None,
    latest: bool = False,
    group: str | None = None,
    strict: bool = False,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> Report:
    """Write one self-contained HTML page on the logs, checkpoints and memory records in and below some paths.

    A file that cannot be read is left out, with a warning and a note on the page.

    Args:
        title: The heading, which is otherwise the paths.
        runs, tags, steps, latest: Choose from the logs, as in `read_scalars`.
        group: The pattern for seed groups, as in `group_runs`. Without it, names such as "seed3" make them.
        strict: Raise at damage or at a file that cannot be read.
        storage_options: Passed to fsspec for every URL.
    """
    given = [paths] if isinstance(paths, str | os.PathLike | Location) else paths
    locations, target = [locate(path, storage_options) for path in given], locate(output, storage_options)
    if not locations:
        raise UsageError("the list of paths is empty")
    if not target.name.lower().endswith((".html", ".htm")):
        raise UsageError(f"{target}: a report's name must end in .html")
    refuse_overlap(target, locations)
    refuse_existing(target, overwrite)

    page = Page(strict)
    inputs = find_inputs(locations, page)
    logs = runs_section(inputs, page, RunOptions(runs, tags, steps, latest, group))
    checkpoints, memory = checkpoints_section(inputs.checkpoints, page), memory_section(inputs.memory, page)
    if page.failures and not (logs or checkpoints or memory):
        raise page.failures[0]
    title = title or first_few(locations, 3)
    with output_file(target, overwrite) as file:
        size = page.write(file, title, {"logs": logs, "checkpoints": checkpoints, "memory": memory})
    for problem in page.problems.values():
        warnings.warn(problem, TfwireWarning, stacklevel=2)
    notes = [*page.problems, *page.notes]
    return Report(len(logs["runs"]) if logs else 0, len(checkpoints), len(memory), size, notes)
