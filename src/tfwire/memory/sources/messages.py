"""A log's records as TensorFlow's own messages."""

import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import Message

from tfwire import protos
from tfwire.errors import DamageWarning
from tfwire.files import PathArg, StorageOptions, locate
from tfwire.memory.sources.layouts import HEAD
from tfwire.memory.sources.streams import Input

_RECORD = re.compile(HEAD.pattern + rb"(?P<body>[^\r\n]*+)")
# These change from record to record, and the rest repeats in every step.
_NUMBERS = re.compile(rb"(step_id|allocation_id|ptr): (-?\d{1,20}) ")
_ESCAPED = re.compile(rb'[^"]*?: (\\"|""\S)')
_CLASSES = {name.removeprefix("MemoryLog").encode(): cls for name, cls in vars(protos).items() if "MemoryLog" in name}


@lru_cache(1 << 14)
def _template(message: bytes, body: bytes) -> bytes | None:
    """The message without its changing numbers, serialised; None if it is cut short."""
    if escaped := _ESCAPED.match(body):
        body = re.sub(rb'\\([\\"])', rb"\1", body) if escaped[1] == b'\\"' else body.replace(b'""', b'"')
    try:
        template: bytes = text_format.Parse(body, _CLASSES[message]()).SerializeToString()
    except text_format.ParseError, KeyError, ValueError, RecursionError:
        return None
    return template


def _message(name: bytes, line: bytes) -> Message | None:
    # The record ends at the last brace that nothing but an export's own syntax follows.
    body, brace, _ = (line.rpartition(b'\\n"')[0] or line).rpartition(b"}")
    pieces = _NUMBERS.split(body)
    if not brace or (template := _template(name, b"".join(pieces[::3]))) is None:
        return None
    message: Any = _CLASSES[name].FromString(template)
    try:
        for field, value in zip(pieces[1::3], pieces[2::3], strict=True):
            is_nested = field != b"step_id" and hasattr(message, "tensor")
            setattr(message.tensor.allocation_description if is_nested else message, field.decode(), int(value))
    except AttributeError, ValueError:
        return None
    return message  # type: ignore[no-any-return]


def read_memory_records(path: PathArg, *, storage_options: StorageOptions = None) -> Iterator[Message]:
    """Each __LOG_MEMORY__ line of a text, in the order of the file, as a MemoryLogTensorOutput or a sibling.

    Records that are cut short are left out, with one `DamageWarning`.
    """
    text, cut = Input(locate(path, storage_options)), 0
    for block in text.lines():
        for record in _RECORD.finditer(block):
            if (message := _message(record["message"], record["body"])) is None:
                cut += 1
            else:
                yield message
    if cut:
        warnings.warn(f"{text.where}: left out records that are cut short: {cut:,}", DamageWarning, stacklevel=2)
