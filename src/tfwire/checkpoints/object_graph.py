"""The object graph of a TensorFlow 2 checkpoint, through which TensorFlow finds each variable's key.

A key is `<path>/.ATTRIBUTES/<attribute>`. An object with several tensors adds a suffix for each: `table-keys`.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import takewhile

from tfwire.errors import DamagedFileError, TfwireError
from tfwire.protos import TrackableObjectGraph
from tfwire.protos.codec import from_binary

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
ATTRIBUTES = "/.ATTRIBUTES/"
VARIABLE_SUFFIX = ATTRIBUTES + "VARIABLE_VALUE"
SLOT = "/.OPTIMIZER_SLOT/"
_ESCAPE = re.compile(r"\.([.S])")
_UNNAMED = re.compile(r"(Variable(_\d+)?)?")


def _readable_path(key: str) -> str:
    path = key.removesuffix(VARIABLE_SUFFIX).replace(ATTRIBUTES, "/").replace(SLOT, "/").lstrip("/")
    return _ESCAPE.sub(lambda match: "/" if match[1] == "S" else ".", path) or key


class ObjectGraph:
    def __init__(self, data: bytes, names: Iterable[str], where: object) -> None:
        self.where = where
        self.proto = from_binary(TrackableObjectGraph, data, f"{where}: tensor {GRAPH_KEY!r}")
        self.nodes = self.proto.nodes
        self.children = [{child.local_name: child.node_id for child in node.children} for node in self.nodes]
        slots = [slot for node in self.nodes for slot in node.slot_variables]
        referred = [node for children in self.children for node in children.values()]
        referred += [node for slot in slots for node in (slot.original_variable_node_id, slot.slot_variable_node_id)]
        if referred and not 0 <= min(referred) <= max(referred) < len(self.nodes):
            raise DamagedFileError(f"{where}: the object graph refers to a node that it does not have")
        self._names = sorted(names)
        # The node and the variable's own name: by the attribute's key, and by tensor.
        self._attributes = {
            attribute.checkpoint_key: (index, attribute.full_name)
            for index, node in enumerate(self.nodes)
            for attribute in node.attributes
        }
        self.owners = {name: owner for key, owner in self._attributes.items() for name in self._tensors(key)}

    def _tensors(self, key: str) -> list[str]:
        """The names that an attribute's key stands for."""
        start = bisect_left(self._names, key)
        if self._names[start : start + 1] == [key]:
            return [key]
        following = map(self._names.__getitem__, range(start, len(self._names)))
        return list(takewhile(lambda name: name.startswith(key), following)) if ATTRIBUTES in key else []

    def readable_names(self) -> dict[str, str]:
        """The variable's own name, else the path to it, else the key: the first that no other tensor wants."""
        names = {name: name for name in self._names}
        own = {name: full_name for name, (_, full_name) in self.owners.items() if not _UNNAMED.fullmatch(full_name)}
        for wishes in ({name: _readable_path(name) for name in self.owners}, own):
            wanted, holders = Counter(wishes.values()), set(names.values())
            names.update({name: wish for name, wish in wishes.items() if wanted[wish] == 1 and wish not in holders})
        return names

    def restorable(self, key: str, name: str) -> str:
        """A new name for a key, with the ending from which TensorFlow works out what to restore."""
        if key not in self.owners or ATTRIBUTES not in key:
            return name
        attribute = key.rpartition(ATTRIBUTES)[2]
        if key.endswith(VARIABLE_SUFFIX) or ATTRIBUTES in name:
            return name.partition(ATTRIBUTES)[0] + ATTRIBUTES + attribute
        return name.removesuffix("/" + attribute) + ATTRIBUTES + attribute

    def edited(self, new_names: Mapping[str, str]) -> bytes:
        """The graph for a checkpoint that has only these tensors, under their new names."""
        graph = TrackableObjectGraph()
        graph.CopyFrom(self.proto)
        new_keys = {key: self._new_key(key, new_names) for key in self._attributes}
        emptied = set()
        for index, node in enumerate(graph.nodes):
            for position in reversed(range(len(node.attributes))):
                if (key := new_keys[node.attributes[position].checkpoint_key]) is not None:
                    node.attributes[position].checkpoint_key = key
                    continue
                del node.attributes[position]
                if not node.attributes and not node.children:
                    emptied.add(index)
        # Without a way to them, TensorFlow knows that dropped variables are not restored.
        for node in graph.nodes if emptied else ():
            children = [child for child in node.children if child.node_id not in emptied]
            slots = [slot for slot in node.slot_variables if slot.slot_variable_node_id not in emptied]
            del node.children[:], node.slot_variables[:]
            node.children.extend(children)
            node.slot_variables.extend(slots)
        return graph.SerializeToString()

    def _new_key(self, key: str, new_names: Mapping[str, str]) -> str | None:
        names = self._tensors(key)
        keys = {new_names[name].removesuffix(name[len(key) :]) if name in new_names else None for name in names}
        if len(keys) > 1:
            raise TfwireError(
                f"{self.where}: TensorFlow restores {', '.join(map(repr, names))} together, "
                "so drop all of them or none, and rename them alike"
            )
        return keys.pop() if keys else key
