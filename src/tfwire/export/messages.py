"""Files of messages in each of their forms."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import BinaryIO

from google.protobuf.message import DecodeError, Message

from tfwire import protos
from tfwire.datasets.probe import Probe, probe
from tfwire.errors import DamagedFileError, TfwireError, TfwireWarning, UsageError
from tfwire.events.plugins import FILE_MARK
from tfwire.files import Entry, Location
from tfwire.protos import codec
from tfwire.text import write_bytes
from tfwire.wire.records import frame

_SUFFIXES = {
    **dict.fromkeys(["pbtxt", "txtpb", "textproto", "prototxt", "txt", "checkpoint"], "text"),
    **dict.fromkeys(["tfrecord", "tfrecords"], "records"),
    "json": "json",
    "jsonl": "jsonl",
}
_ENCODERS: dict[str, Callable[[Message], bytes]] = {
    "binary": lambda message: message.SerializeToString(),
    "delimited": lambda message: codec.to_delimited([message]),
    "records": lambda message: frame(message.SerializeToString()),
    "text": lambda message: codec.to_text(message).encode(),
    "json": lambda message: codec.to_json(message).encode() + b"\n",
    "jsonl": lambda message: codec.to_json(message, None).encode() + b"\n",
}


def form_of(name: str) -> str:
    return _SUFFIXES.get(name.rpartition(".")[2].lower(), "records" if FILE_MARK in name else "binary")


def parse_messages(cls: type[Message] | None, data: bytes, form: str, where: object) -> Iterable[Message]:
    if form == "records":
        raise UsageError(f"{where}: records can only be read from a file")
    if cls is None:
        raise UsageError(f"{where}: is not a file of records, so name its message with --type")
    if form == "binary":
        return [codec.from_binary(cls, data, where)]
    if form == "delimited":
        return codec.from_delimited(cls, data, where)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise TfwireError(
            f"{where}: not UTF-8 text ({error}); save it as UTF-8, or name its form with --from"
        ) from None
    if form == "jsonl":
        lines = enumerate(text.split("\n"), 1)
        return (codec.from_json(cls, line, f"{where}, line {number}") for number, line in lines if line.strip())
    return [(codec.from_json if form == "json" else codec.from_text)(cls, text, where)]


def _example(data: memoryview) -> Message:
    """The two share their first field, so only feature lists tell a SequenceExample from an Example."""
    sequence = protos.SequenceExample.FromString(data)  # type: ignore[arg-type]
    return sequence if sequence.HasField("feature_lists") else protos.Example.FromString(data)  # type: ignore[arg-type]


def _read_records(cls: type[Message] | None, file: Entry, found: Probe) -> Iterator[Message]:
    from tfwire.datasets.shards import Shard, first_damage, read_parts

    cls = cls or (protos.Event if found.events else None)
    shards, parse = [Shard(file.location, file.size, found.compression)], cls.FromString if cls else _example
    with closing(read_parts(shards, lambda messages: messages)) as parts:
        for part in parts:
            damage, count = first_damage(part, shards) if part.damage else (None, len(part.numbers))
            for number, data in zip(part.numbers[:count].tolist(), part.content, strict=False):
                try:
                    yield parse(data)  # type: ignore[arg-type]
                except DecodeError:
                    name = cls.__qualname__ if cls else "Example; name its message with --type"
                    raise DamagedFileError(f"{file.location}: record {number} is not a valid {name}") from None
            if damage:
                raise DamagedFileError(str(damage))


def read_messages(cls: type[Message] | None, location: Location, form: str | None = None) -> Iterable[Message]:
    """Records are known by their content, also when compressed. Without a class they are Examples or Events."""
    file = location.stat()
    # A pipe has no size, and can be read only once.
    found = probe(location) if file.size and form in (None, "records") else Probe(None, False, False)
    form = "records" if found.records else form or form_of(location.name)
    if form == "records":
        return _read_records(cls, file, found)
    return parse_messages(cls, location.read(), form, location)


def write_messages(messages: Iterable[Message], file: BinaryIO, form: str) -> None:
    """As text, a blank line separates messages."""
    readable, unknown = form in ("text", "json", "jsonl"), 0
    if file.isatty() and not readable:
        raise UsageError(f"{form} output is not for a terminal; redirect it or use -o")
    for index, message in enumerate(messages):
        if index and form in ("binary", "json"):
            raise UsageError(f"there are several messages, and {form} holds one; use --to delimited, records or jsonl")
        if readable:
            size = message.ByteSize()
            message.DiscardUnknownFields()
            unknown += size - message.ByteSize()
        write_bytes(file, (b"\n" if index and form == "text" else b"") + _ENCODERS[form](message))
    if unknown:
        warning = f"left out {unknown:,} bytes of fields that this type does not have; is --type right?"
        warnings.warn(warning, TfwireWarning, stacklevel=2)
