"""V2 bundles: the index, strings and variants, and the object graph."""

from contextlib import suppress

import numpy as np

from fuzz import _checkpoints
from tfwire.checkpoints.formats import elements
from tfwire.checkpoints.object_graph import GRAPH_KEY, VARIABLE_SUFFIX, ObjectGraph
from tfwire.checkpoints.roles import assign_roles
from tfwire.checkpoints.tensors import TensorInfo
from tfwire.errors import TfwireError
from tfwire.protos import TrackableObjectGraph

KEYS = ["w" + VARIABLE_SUFFIX, "m" + VARIABLE_SUFFIX, "t/.ATTRIBUTES/table-keys", "t/.ATTRIBUTES/table-values"]


def _graph():
    graph = TrackableObjectGraph()
    root = graph.nodes.add()
    for node, name in enumerate(("w", "t", "opt"), 1):
        root.children.add(node_id=node, local_name=name)
    graph.nodes.add().attributes.add(full_name="kernel", checkpoint_key=KEYS[0])
    graph.nodes.add().attributes.add(checkpoint_key="t/.ATTRIBUTES/table")
    graph.nodes.add().slot_variables.add(original_variable_node_id=1, slot_name="m", slot_variable_node_id=4)
    graph.nodes.add().attributes.add(checkpoint_key=KEYS[1])
    return graph.SerializeToString()


def seeds():
    yield _graph()
    for encode in (elements.encode_strings, elements.encode_variants):
        yield b"".join(encode([b"a", b"", b"xyz"])[0])
    for name, array in _checkpoints.TENSORS.items():
        yield _checkpoints.flattened({name: array}, version=2)
    yield _checkpoints.flattened({GRAPH_KEY: _graph(), **dict.fromkeys(KEYS, 1.0)}, version=2)
    for array in (np.ones((4, 3), "f4"), np.full((4, 3), b"word", object)):
        yield _checkpoints.flattened({"w": array}, version=2, slices={"w": _checkpoints.QUARTERS})


def check(data):
    # These lie behind checksums, so they get the input directly.
    for decode in (elements.decode_strings, elements.decode_variants):
        with suppress(TfwireError):
            decode(memoryview(data), 3, "little")
    with suppress(TfwireError):
        graph = ObjectGraph(data, {key: key for key in KEYS}, "input")
        roles = assign_roles(dict.fromkeys(KEYS, TensorInfo((), "float32", 4)), graph)
        names = graph.readable_names()
        assert len(set(names.values())) == len(KEYS)
        graph.edited({key: graph.restorable(key, names[key]) for key in KEYS if roles[key] == "model"})
    _checkpoints.read_all(data, version=2)
