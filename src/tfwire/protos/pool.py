"""Message classes from a private descriptor pool.

Ordinary _pb2 modules register their names in the process-wide pool, where they would clash with TensorFlow's,
and they tie the package to one protobuf version.
"""

import copyreg
import os
from collections.abc import Iterator
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, struct_pb2, wrappers_pb2
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

POOL = DescriptorPool()
# Every message class, nested ones included, by full name.
CLASSES: dict[str, type[Message]] = {}
_MODULES = {
    "tensorflow": "tfwire.protos",
    "tensorflow.profiler": "tfwire.protos.profiler",
    "tensorboard": "tfwire.protos.tensorboard",
    "tensorboard.mesh": "tfwire.protos.tensorboard",
    "tensorboard.projector": "tfwire.protos.tensorboard",
    "tensorboard.hparams": "tfwire.protos.hparams",
    "google.protobuf": __name__,
}
_MEMBERS: dict[str, dict[str, Any]] = {module: {} for module in _MODULES.values()}


def members(module: str) -> dict[str, Any]:
    """The messages, enums and enum values that a module exports."""
    return {**_MEMBERS[module], "__all__": sorted(_MEMBERS[module])}


def _unpickle(full_name: str, data: bytes) -> Message:
    return CLASSES[full_name].FromString(data)


def _reduce(message: Message) -> tuple[Any, ...]:
    return _unpickle, (message.DESCRIPTOR.full_name, message.SerializePartialToString())


def _build(descriptor: Any) -> type[Message]:
    cls: type[Message] = GetMessageClass(descriptor)
    cls.__module__ = _MODULES[descriptor.file.package]
    cls.__qualname__ = descriptor.full_name.removeprefix(descriptor.file.package + ".")
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _build(nested))
    copyreg.pickle(cls, _reduce)
    CLASSES[descriptor.full_name] = cls
    return cls


def _serialized_files() -> Iterator[bytes]:
    for module in (any_pb2, struct_pb2, wrappers_pb2):
        yield module.DESCRIPTOR.serialized_pb
    with open(os.path.join(os.path.dirname(__file__), "schema", "descriptors.pb"), "rb") as source:
        for file in descriptor_pb2.FileDescriptorSet.FromString(source.read()).file:
            yield file.SerializeToString()


def _load() -> None:
    for serialized in _serialized_files():
        file = POOL.AddSerializedFile(serialized)
        exported = _MEMBERS[_MODULES[file.package]]
        exported.update({name: _build(message) for name, message in file.message_types_by_name.items()})
        for name, enum in file.enum_types_by_name.items():
            exported[name] = EnumTypeWrapper(enum)
            exported.update({value.name: value.number for value in enum.values})


_load()
globals().update(_MEMBERS[__name__])
