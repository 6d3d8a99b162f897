"""Checking every checksum of a checkpoint."""

import warnings
from collections.abc import Iterator

from tfwire.checkpoints.checkpoint import open_checkpoint
from tfwire.checkpoints.formats.base import TensorReader
from tfwire.checkpoints.saved_model import read_saved_model
from tfwire.checkpoints.search import CheckpointPath, find_checkpoints
from tfwire.checkpoints.tensors import batches
from tfwire.errors import DamagedFileError, LimitError, TfwireWarning
from tfwire.files import Location, PathArg, StorageOptions, locate


def _damage(reader: TensorReader, names: list[str]) -> Iterator[str]:
    """A read stops at the first damaged tensor, so halve the batch until each stands alone."""
    try:
        reader.read(names)
        return
    except (DamagedFileError, LimitError) as error:
        message = str(error)
    if len(names) == 1:
        yield message
    else:
        yield from _damage(reader, names[: len(names) // 2])
        yield from _damage(reader, names[len(names) // 2 :])


def _problems(location: Location) -> list[str]:
    try:
        checkpoint = open_checkpoint(location)
    except DamagedFileError as error:
        return [str(error)]
    reader = checkpoint.reader
    if not reader.has_checksums:
        message = f"{checkpoint.location}: a {checkpoint.format} file has no checksums; checked only its structure"
        warnings.warn(message, TfwireWarning, stacklevel=2)
    missing = reader.missing_shards()
    lost = {name for names in missing.values() for name in names}
    problems = [*reader.file_problems(), *missing]
    for batch in batches(reader.info, (name for name in reader.info if name not in lost)):
        problems += _damage(reader, batch)
    try:
        if checkpoint.saved_model:
            read_saved_model(checkpoint.saved_model)
    except DamagedFileError as error:
        problems.append(str(error))
    # All tensors of a Keras archive share one checksum, and so one message.
    return list(dict.fromkeys(problems))


def verify_checkpoint(path: PathArg, *, storage_options: StorageOptions = None) -> list[str]:
    """One message for each damaged tensor or file; none if all is sound. In a folder, every checkpoint is checked.

    A path that holds no checkpoint, or that cannot be read, raises as in `open_checkpoint`.
    """
    location = locate(path, storage_options)
    is_folder = (entry := location.find()) and entry.is_dir
    found = find_checkpoints(location.listdir(), any_name=True) if is_folder else []
    # Beside a checkpoint, an .npz is more likely results than weights.
    found = [one for one in found if not one.location.name.endswith(".npz")] or found or [CheckpointPath(location)]
    return [problem for one in found for problem in ([one.problem] if one.problem else _problems(one.location))]
