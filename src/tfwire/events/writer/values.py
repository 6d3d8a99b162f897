"""Taking what callers pass: numbers and messages of any framework, none of which is imported."""

import math
import warnings
from typing import Any

from google.protobuf.message import DecodeError, Message

from tfwire.errors import AccessError, DamagedFileError, TfwireError, TfwireWarning, UsageError
from tfwire.protos import Event, Summary, SummaryMetadata, TensorProto

# What Python, NumPy, protobuf and the frameworks raise for a value that they cannot convert.
WRONG_VALUE = (TypeError, ValueError, OverflowError, RuntimeError, DecodeError, TfwireError)


def refusal(tag: object, error: Exception) -> UsageError:
    return UsageError(f"cannot log {tag!r}: {error}")


class Refusing:
    """Within this block, a wrong value raises an error that names the tag."""

    def __init__(self, tag: object) -> None:
        self.tag = tag

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, WRONG_VALUE) and not isinstance(error, AccessError | DamagedFileError):
            raise refusal(self.tag, error) from error


def warn(tag: str, note: str) -> None:
    """Warn at the user's line. For that, the caller must itself be called by a method of `SummaryWriter`."""
    warnings.warn(f"{tag!r}: {note}", TfwireWarning, 4)


def to_item(value: Any) -> Any:
    """The Python value in a one-element array or tensor. Anything else is returned as it is."""
    if hasattr(value, "item"):
        return value.item()
    # TensorFlow's tensors and variables have no `item`.
    return value.__array__().item() if hasattr(value, "__array__") else value


def to_float(value: Any) -> float:
    return float(to_item(value))


def to_step(step: Any) -> int:
    return 0 if step is None else int(to_item(step))


def to_wall_time(walltime: Any) -> float:
    seconds = to_float(walltime)
    # TensorBoard stops reading a file at a NaN.
    if not math.isfinite(seconds):
        raise ValueError(f"walltime must be finite, not {seconds}")
    return seconds


def to_message[M: Message](kind: type[M], source: Any) -> M:
    """A copy, from bytes or from the message of that name in any library."""
    if isinstance(source, bytes | bytearray | memoryview):
        return kind.FromString(bytes(source))
    if isinstance(source, Message) and source.DESCRIPTOR.name == kind.DESCRIPTOR.name:
        return kind.FromString(source.SerializeToString())
    raise TypeError(f"expected a {kind.DESCRIPTOR.name} message or its bytes, not {type(source).__name__}")


def to_tag(tag: str | bytes) -> str:
    # Protobuf would take None for an empty tag.
    if not isinstance(tag, str | bytes):
        raise TypeError(f"a tag is a string, not {type(tag).__name__}")
    return tag if isinstance(tag, str) else tag.decode()


def tagged(tag: str, **fields: Any) -> Summary.Value:
    return Summary.Value(tag=to_tag(tag), **fields)


def summary_event(*values: Summary.Value) -> Event:
    event = Event()
    event.summary.value.extend(values)
    return event


def plugin_value(tag: str, plugin: str, tensor: TensorProto | None, content: Message | None = None) -> Summary.Value:
    serialized = content.SerializeToString(deterministic=True) if content else b""
    metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin, content=serialized))
    return tagged(tag, tensor=tensor, metadata=metadata)
