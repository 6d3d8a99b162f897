"""The `checkpoint` state file, in which TensorFlow notes the latest checkpoint of a folder."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tfwire.errors import LimitError
from tfwire.files import Entry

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
