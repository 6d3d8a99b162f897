"""Files of messages in each of their forms."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import BinaryIO

from google.protobuf.message import Message

from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.events.plugins import FILE_MARK
from tfwire.files import Location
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


def parse_messages(cls: type[Message], data: bytes, form: str, where: object) -> Iterable[Message]:
    if form == "records":
        raise UsageError(f"{where}: records can only be read from a file")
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


def read_messages(cls: type[Message], location: Location, form: str | None = None) -> Iterable[Message]:
    form = form or form_of(location.name)
    if form == "records":
        from tfwire.events.raw import read_records

        return read_records(location, cls)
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
