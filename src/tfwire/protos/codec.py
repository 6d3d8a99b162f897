"""Any message to and from binary, length-delimited, text and JSON form."""

import io
from collections.abc import Iterable, Iterator

from google.protobuf import json_format, proto, text_format
from google.protobuf.message import DecodeError, EncodeError, Message

from tfwire.errors import TfwireError, unknown_name
from tfwire.protos.pool import CLASSES, POOL

# The binary parser's own limit.
MAX_NESTING = 100


def message_class(name: str) -> type[Message]:
    """Find a class by its full name, or by the name it has in its module, such as `Summary.Value`."""
    by_name = {cls.__qualname__: cls for full_name, cls in CLASSES.items() if not full_name.startswith("google.")}
    if found := CLASSES.get(name) or by_name.get(name):
        return found
    raise unknown_name("message type", name, by_name, "tfwire.protos")


def _invalid(cls: type[Message], form: str, where: object, error: Exception) -> TfwireError:
    return TfwireError(f"{where}: not a valid {cls.__qualname__} in {form} form: {str(error)[:300]}")


def from_binary[M: Message](cls: type[M], data: bytes | memoryview, where: object = "input") -> M:
    try:
        return cls.FromString(data)  # type: ignore[arg-type]
    except DecodeError as error:
        raise _invalid(cls, "binary", where, error) from None


def from_delimited[M: Message](cls: type[M], data: bytes, where: object = "input") -> Iterator[M]:
    """Messages that each follow their length as a varint."""
    stream = io.BytesIO(data)
    try:
        while (message := proto.parse_length_prefixed(cls, stream)) is not None:
            yield message
    except (DecodeError, ValueError, OverflowError) as error:
        raise _invalid(cls, "length-delimited", where, error) from None


def to_delimited(messages: Iterable[Message]) -> bytes:
    stream = io.BytesIO()
    for message in messages:
        proto.serialize_length_prefixed(message, stream)
    return stream.getvalue()


def from_text[M: Message](cls: type[M], text: str, where: object = "input") -> M:
    try:
        # Only the binary parser has a limit on nesting in every version of protobuf.
        return cls.FromString(text_format.Parse(text, cls(), descriptor_pool=POOL).SerializeToString())
    except (text_format.ParseError, RecursionError, DecodeError, EncodeError) as error:
        raise _invalid(cls, "text", where, error) from None


def to_text(message: Message) -> str:
    return text_format.MessageToString(message, descriptor_pool=POOL)


def from_json[M: Message](cls: type[M], text: str, where: object = "input") -> M:
    try:
        return json_format.Parse(text, cls(), descriptor_pool=POOL, max_recursion_depth=MAX_NESTING)
    except json_format.ParseError as error:
        raise _invalid(cls, "JSON", where, error) from None


def to_json(message: Message, indent: int | None = 2) -> str:
    try:
        return json_format.MessageToJson(message, indent=indent, descriptor_pool=POOL)
    except (TypeError, ValueError, json_format.Error) as error:  # An Any of a type that we lack, for one.
        raise TfwireError(f"this {type(message).__qualname__} has no JSON form: {error}") from None
