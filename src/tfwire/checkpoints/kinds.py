"""Telling a checkpoint's files apart, by their names and by their first and last bytes."""

from __future__ import annotations

import re
from enum import StrEnum

from tfwire.files import Entry, Location
from tfwire.wire.magic import TABLE_MAGIC


class Format(StrEnum):
    V1 = "V1"
    V2 = "V2"
    FROZEN = "frozen graph"
    SAFETENSORS = "safetensors"
    NPZ = "npz"

    @property
    def is_tensorflow(self) -> bool:
        return self in (Format.V1, Format.V2)


INDEX = ".index"
STATE_FILE = "checkpoint"
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
V2_SHARD = re.compile(r"(?P<prefix>.+)\.data-(\d{5}|\?{5})-of-(?P<count>\d{5})", re.DOTALL)
V1_SHARD = re.compile(r"(?P<prefix>.+)(?<!\.data)-(\d{5}|\?{5})-of-(?P<count>\d{5})", re.DOTALL)
MAX_SHARDS = 99_999

HEAD_SIZE = 1024
_STATE = re.compile(rb"^\W*(all_)?model_checkpoint_paths?\s*:", re.MULTILINE)
# A GraphDef starts with a node's name and op, in binary or in text.
_GRAPH = re.compile(rb"\n[\x80-\xff]{0,4}[\0-\x7f]\n[\x80-\xff]?[\0-\x7f][ -~]+\x12[\1-\x7f][A-Z_]|\s*node\s*\{")
_TORCH = "is a PyTorch or pickle file, which tfwire never opens; save its tensors as .safetensors"
_KERAS = "load it with Keras and call model.export(folder), then open that folder"
_LOOK_ALIKES = {
    ".keras": f"is a Keras archive, not a TensorFlow checkpoint; {_KERAS}",
    ".tflite": "is a TensorFlow Lite model, not a checkpoint; open the SavedModel that it was made from",
    ".pt": _TORCH,
    ".pth": _TORCH,
}


def shard_suffix(index: int, count: int) -> str:
    return f"-{index:05d}-of-{count:05d}"


def data_suffix(index: int, count: int) -> str:
    return ".data" + shard_suffix(index, count)


def suffix_of(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def format_by_suffix(name: str) -> Format | None:
    return {".safetensors": Format.SAFETENSORS, ".npz": Format.NPZ}.get(suffix_of(name))


def variables_of(saved_model: Location) -> Location:
    """The prefix of the checkpoint that belongs to a `saved_model.pb`."""
    return saved_model.parent / "variables" / "variables"


def lookups(location: Location) -> int:
    """How many small requests to have in flight. A local one is over before a thread would have started."""
    return 1 if location.is_local else location.concurrency


def head_of(file: Entry, size: int = HEAD_SIZE) -> bytes:
    with file.location.open() as reader:
        return reader.read(0, min(file.size, size))


def is_table(file: Entry) -> bool:
    if file.is_dir or file.size < len(TABLE_MAGIC):
        return False
    with file.location.open() as reader:
        return reader.read(file.size - len(TABLE_MAGIC), len(TABLE_MAGIC)) == TABLE_MAGIC


def is_state(head: bytes) -> bool:
    return bool(_STATE.search(head))


def is_graph(head: bytes) -> bool:
    return bool(_GRAPH.match(head))


def look_alike(name: str, head: bytes) -> str | None:
    """What a file is that holds weights in a format that we do not read, as the rest of a sentence."""
    if head.startswith(b"\x89HDF"):
        return f"is an HDF5 file, not a TensorFlow checkpoint; read it with h5py, or {_KERAS}"
    if head.startswith(b"PK") and b"/data.pkl" in head:
        return _TORCH
    return _LOOK_ALIKES.get(suffix_of(name))
