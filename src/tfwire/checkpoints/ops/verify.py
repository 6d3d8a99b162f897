"""Checking every checksum of a checkpoint."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

from tfwire.checkpoints.checkpoint import open_checkpoint
from tfwire.checkpoints.locate import every_checkpoint
from tfwire.checkpoints.source import Source, batches
from tfwire.errors import DamagedFileError, LimitError, TfwireWarning
from tfwire.files import Location, PathArg, StorageOptions, locate


def _damage(source: Source, names: list[str]) -> Iterator[str]:
    """A read stops at the first damaged tensor, so halve the batch until each stands alone."""
    try:
        source.read(names)
        return
    except (DamagedFileError, LimitError) as error:
        message = str(error)
    if len(names) == 1:
        yield message
    else:
        yield from _damage(source, names[: len(names) // 2])
        yield from _damage(source, names[len(names) // 2 :])


def _problems(location: Location) -> list[str]:
    try:
        source = open_checkpoint(location).source
    except DamagedFileError as error:
        return [str(error)]
    if not source.has_checksums:
        message = f"{source.found.location}: a {source.found.format} file has no checksums; checked only its structure"
        warnings.warn(message, TfwireWarning, stacklevel=2)
    damaged = [message for batch in batches(source.info, source.info) for message in _damage(source, batch)]
    return source.file_problems() + damaged


def verify_checkpoint(path: PathArg, *, storage_options: StorageOptions = None) -> list[str]:
    """One message for each damaged tensor or file; none if all is sound. In a folder, every checkpoint is checked.

    A path that holds no checkpoint, or that cannot be read, raises as in `open_checkpoint`.
    """
    return [problem for location in every_checkpoint(locate(path, storage_options)) for problem in _problems(location)]
