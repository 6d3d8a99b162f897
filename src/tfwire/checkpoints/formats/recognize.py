"""Telling a checkpoint's files apart, by their names and by their first and last bytes."""

import re
from contextlib import suppress

from tfwire.errors import MissingFileError
from tfwire.files import Entry, Location
from tfwire.wire.magic import TABLE_MAGIC

INDEX = ".index"
STATE_FILE = "checkpoint"
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
V2_SHARD = re.compile(r"(?P<prefix>.+)\.data-(\d{5}|\?{5})-of-(?P<count>\d{5})", re.DOTALL)
V1_SHARD = re.compile(r"(?P<prefix>.+)(?<!\.data)-(\d{5}|\?{5})-of-(?P<count>\d{5})", re.DOTALL)
MAX_SHARDS = 99_999

HDF5_MAGIC, ZIP_MAGIC = b"\x89HDF", b"PK\3\4"
_STATE = re.compile(rb"^\W*(all_)?model_checkpoint_paths?\s*:", re.MULTILINE)
# A GraphDef starts with a node's name and op, in binary or in text.
_GRAPH = re.compile(rb"\n[\x80-\xff]{0,4}[\0-\x7f]\n[\x80-\xff]?[\0-\x7f][ -~]+\x12[\1-\x7f][A-Z_]|\s*node\s*\{")
_TORCH = "is a PyTorch or pickle file, which tfwire never opens; save its tensors as .safetensors"
_LOOK_ALIKES = {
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


def variables_of(saved_model: Location) -> Location:
    """The prefix of the checkpoint that belongs to a `saved_model.pb`."""
    return saved_model.parent / "variables" / "variables"


def lookups(location: Location) -> int:
    """How many small requests to have in flight. A local one is over before a thread would have started."""
    return 1 if location.is_local else location.concurrency


def file_at(location: Location) -> Entry | None:
    entry = location.find()
    return entry if entry and not entry.is_dir else None


def siblings(location: Location) -> list[Entry]:
    """The files in the folder of a prefix."""
    with suppress(MissingFileError):
        return [entry for entry in location.parent.listdir() if not entry.is_dir]
    return []


def head_of(file: Entry, size: int = 1024) -> bytes:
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


def is_keras(head: bytes) -> bool:
    """Whether a file starts as HDF5 does, or as a zip whose first member is the one that Keras writes first."""
    return head.startswith(HDF5_MAGIC) or (head.startswith(ZIP_MAGIC) and b"keras_version" in head)


def look_alike(name: str, head: bytes) -> str | None:
    """For a file of weights in a format that tfwire does not read, the rest of a sentence that says so."""
    return _TORCH if head.startswith(b"PK") and b"/data.pkl" in head else _LOOK_ALIKES.get(suffix_of(name))
