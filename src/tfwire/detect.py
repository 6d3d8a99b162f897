"""Which kinds of training files a path holds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

from tfwire.errors import MissingFileError, TfwireError
from tfwire.events.runs import NoLogsError, list_logs
from tfwire.files import Location

Holding = Literal["logs", "checkpoint", "memory"]
DESCRIPTIONS: dict[Holding, str] = {
    "logs": "TensorBoard logs",
    "checkpoint": "a checkpoint",
    "memory": "memory records",
}


def other_kinds(location: Location) -> Iterator[Holding]:
    from tfwire.checkpoints.locate import looks_like_checkpoint
    from tfwire.memory.sources.kinds import looks_like_memory

    if looks_like_checkpoint(location):
        yield "checkpoint"
    if location.find() and looks_like_memory(location):
        yield "memory"


def detect(location: Location) -> dict[Holding, Any]:
    """Each kind at the path, logs first, with what to pass to its reader. A training folder may hold all three."""
    found: dict[Holding, Any] = {}
    try:
        found["logs"] = list_logs(location)
    except (NoLogsError, MissingFileError) as error:  # A checkpoint's prefix is not a file.
        found = dict.fromkeys(other_kinds(location), location)
        if found:
            return found
        if isinstance(error, MissingFileError):
            raise
        raise TfwireError(f"{error}; nor is it a checkpoint or a memory record") from None
    if location.stat().is_dir:
        found.update(dict.fromkeys(other_kinds(location), location))
    return found
