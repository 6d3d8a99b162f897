"""The `checkpoint` state file, in which TensorFlow notes the latest checkpoint of a folder."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from tfwire.checkpoints.formats.recognize import STATE_FILE, file_at
from tfwire.errors import LimitError
from tfwire.files import Entry, Location, output_file

if TYPE_CHECKING:
    from tfwire.protos import CheckpointState

MAX_STATE_SIZE = 16 << 20


def read_state(file: Entry) -> CheckpointState:
    from tfwire.protos import CheckpointState
    from tfwire.protos.codec import from_text

    if file.size > MAX_STATE_SIZE:
        raise LimitError(
            f"{file.location}: a state file of {file.size:,} bytes is past the limit of {MAX_STATE_SIZE:,}"
        )
    return from_text(CheckpointState, file.location.read().decode("utf-8-sig", "replace"), file.location)


def latest_path(file: Entry) -> str:
    """The path that a state file gives for its latest checkpoint, with forward slashes."""
    return read_state(file).model_checkpoint_path.replace("\\", "/").replace("\0", "")


def note_latest(prefix: Location) -> None:
    """Make a checkpoint the latest in its folder's state file, which keeps the others that it lists."""
    from google.protobuf import text_format

    from tfwire.protos import CheckpointState

    location = prefix.parent / STATE_FILE
    with location.lock():
        state = read_state(file) if (file := file_at(location)) else CheckpointState()
        paths, times = list(state.all_model_checkpoint_paths), list(state.all_model_checkpoint_timestamps)
        # TensorFlow wants a time for every path or for none.
        times += [now := time.time()] * len(paths)
        others = [
            pair for pair in zip(paths, times, strict=False) if pair[0] not in (prefix.name, prefix.absolute().path)
        ]
        state.model_checkpoint_path = prefix.name
        state.all_model_checkpoint_paths[:] = [*(path for path, _ in others), prefix.name]
        state.all_model_checkpoint_timestamps[:] = [*(saved for _, saved in others), now]
        with output_file(location, overwrite=True) as output:
            output.write(text_format.MessageToString(state).encode())
