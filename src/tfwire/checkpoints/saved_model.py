"""What a SavedModel says beside its variables: its signatures, and the layers that Keras 2 noted in it."""

import json
from collections.abc import Iterator
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tfwire.checkpoints.formats.base import parsing
from tfwire.checkpoints.formats.frozen import parse_graph_file
from tfwire.checkpoints.formats.recognize import SAVED_MODEL_FILES, file_at
from tfwire.checkpoints.layers import ATTENTION_PARTS, RECURRENT, Architecture, Layer
from tfwire.checkpoints.object_graph import ObjectGraph
from tfwire.errors import DamagedFileError
from tfwire.files import Entry, Location
from tfwire.protos import SavedModel, dtypes
from tfwire.protos import TensorInfo as SignatureTensor
from tfwire.protos.codec import from_binary
from tfwire.protos.tensors import to_shape

# The numbers of the fields `node_id` and `metadata` in each entry of keras_metadata.pb.
_NODE_ID, _METADATA = 2, 5


def saved_model_of(location: Location) -> Entry | None:
    """The `saved_model.pb` that a checkpoint's location is, or whose variables it is."""
    if location.name in SAVED_MODEL_FILES:
        return file_at(location)
    if not is_variables_prefix(location):
        return None
    folder = location.absolute().parent.parent
    return next(filter(None, (file_at(folder / name) for name in SAVED_MODEL_FILES)), None)


def is_variables_prefix(location: Location) -> bool:
    return location.name == location.absolute().parent.name == "variables"


def read_saved_model(file: Entry) -> SavedModel:
    with parsing(file):
        return parse_graph_file(SavedModel, file)


def _signature_tensors(tensors: dict[str, SignatureTensor]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "dtype": dtype.name if (dtype := dtypes.BY_NUMBER.get(tensor.dtype)) else "composite",
            "shape": None if (shape := to_shape(tensor.tensor_shape)) is None else list(shape),
            "tensor": tensor.name,
        }
        for name, tensor in sorted(tensors.items())
    ]


def signatures(file: Entry) -> list[dict[str, Any]]:
    """Each signature with its inputs and outputs. An unknown size, or a shape of unknown rank, is None."""
    return [
        {
            "name": name,
            "tags": list(graph.meta_info_def.tags),
            "method": signature.method_name,
            "inputs": _signature_tensors(dict(signature.inputs)),
            "outputs": _signature_tensors(dict(signature.outputs)),
        }
        for graph in read_saved_model(file).meta_graphs
        for name, signature in sorted(graph.signature_def.items())
        # TensorFlow uses these two for initialising and training the model. They cannot be called.
        if name not in ("__saved_model_init_op", "__saved_model_train_op")
    ]


def _keras_metadata(file: Entry) -> Iterator[tuple[int, str | bytes]]:
    """The JSON that describes a node of the object graph. Since TensorFlow 2.5 it is in a file of its own."""
    if not (own := file_at(file.location.parent / "keras_metadata.pb")):
        for graph in read_saved_model(file).meta_graphs[:1]:
            yield from ((node, saved.user_object.metadata) for node, saved in enumerate(graph.object_graph_def.nodes))
        return
    for entry in UnknownFieldSet(from_binary(Empty, own.location.read(), own.location)):  # type: ignore[attr-defined]
        if isinstance(entry.data, bytes):
            fields = UnknownFieldSet(from_binary(Empty, entry.data, own.location))
            values = {field.field_number: field.data for field in fields}  # type: ignore[attr-defined]
            yield values.get(_NODE_ID, 0), values.get(_METADATA, "")


def _untagged(value: dict[str, Any]) -> Any:
    return value.get("items") if value.get("class_name") in ("__tuple__", "TensorShape") else value


def keras_architecture(file: Entry, graph: ObjectGraph) -> Architecture:
    layers: dict[int, Layer] = {}
    for node, text in _keras_metadata(file):
        try:
            entry = json.loads(text or "{}", object_hook=_untagged)
        except ValueError, TypeError, RecursionError:
            raise DamagedFileError(f"{file.location}: what Keras noted about node {node} is not valid JSON") from None
        if isinstance(entry, dict) and isinstance(keras_class := entry.get("class_name"), str):
            # A custom layer without `get_config` has a class, but no settings.
            layers[node] = Layer.parse(entry) or Layer(str(entry.get("name")), keras_class)
    lineages = {}
    for name, (variable, _) in graph.owners.items():
        lineage = [layers[0]] if 0 in layers else []
        for attribute, node in graph.route(variable):
            above = lineage[-1].keras_class if lineage else None
            is_part = (attribute.lstrip("_") in ATTENTION_PARTS and above == "MultiHeadAttention") or above in RECURRENT
            if node in layers and not is_part:
                lineage.append(layers[node])
        lineages[name] = tuple(lineage)
    return Architecture.of(lineages, layers.get(0), list(layers.values()))
