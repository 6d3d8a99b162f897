"""Small logs for tests, encoded by the protobuf runtime."""

import numpy as np

from tfwire import to_tensor_proto
from tfwire.protos import Event, Summary, SummaryMetadata
from tfwire.protos.hparams import HParamsPluginData
from tfwire.wire.records import frame
from tfwire.wire.varint import encode_varint

NAME = "events.out.tfevents.1700000000.host"
VERSION = Event(wall_time=1.0, file_version="brain.Event:2")


def event(step, *values):
    return Event(wall_time=1000.5, step=step, summary=Summary(value=values))


def scalar(tag, step, number=None):
    return event(step, Summary.Value(tag=tag, simple_value=step if number is None else number))


def described(plugin, content=b""):
    return SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin, content=content))


def tensor(tag, step, array, plugin="scalars"):
    """With `plugin=None`, a value without metadata."""
    return event(step, Summary.Value(tag=tag, tensor=to_tensor_proto(array), metadata=plugin and described(plugin)))


def image(tag, step, data=b"\x89PNG fake"):
    return event(step, Summary.Value(tag=tag, image=Summary.Image(width=3, height=2, encoded_image_string=data)))


def hparams(**values):
    content = HParamsPluginData()
    content.session_start_info.SetInParent()
    for name, value in values.items():
        field = {str: "string_value", bool: "bool_value"}.get(type(value), "number_value")
        setattr(content.session_start_info.hparams[name], field, value)
    metadata = described("hparams", content.SerializeToString())
    return event(0, Summary.Value(tag="_hparams_/session_start_info", metadata=metadata))


def curve(tag, steps):
    return [scalar(tag, step) for step in steps]


def records(events):
    return b"".join(frame(item if isinstance(item, bytes) else item.SerializeToString()) for item in events)


def write(folder, events, name=NAME):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(records([VERSION, *events]))
    return folder / name


def append(file, events):
    with file.open("ab") as stream:
        stream.write(records(events))


def points(table, *columns):
    """The rows as tuples; by default of tag, step and value."""
    return list(zip(*(table[name].to_pylist() for name in columns or ("tag", "step", "value")), strict=True))


def bits(number):
    """Compares NaN equal to itself, and 0.0 unequal to -0.0."""
    return "nan" if np.isnan(number) else float(number).hex()


def delimited(number, data):
    return encode_varint(number << 3 | 2) + encode_varint(len(data)) + data
