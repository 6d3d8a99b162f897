"""The object graph of a TensorFlow 2 checkpoint, through which TensorFlow finds each variable's key.

A key is `<path>/.ATTRIBUTES/<attribute>`. An object with several tensors adds a suffix for each: `table-keys`.
TensorFlow keeps the graph as a tensor. In safetensors and npz, tfwire keeps it in the metadata.
"""

import base64
import json
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import takewhile

from tfwire.errors import DamagedFileError, TfwireError
from tfwire.protos import TrackableObjectGraph
from tfwire.protos.codec import from_binary

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
ATTRIBUTES = "/.ATTRIBUTES/"
VARIABLE_SUFFIX = ATTRIBUTES + "VARIABLE_VALUE"
SLOT = "/.OPTIMIZER_SLOT/"
# The entries of a file's metadata that hold the graph in base64, and as JSON the key that each tensor had.
GRAPH_METADATA, KEYS_METADATA = "tensorflow.object_graph", "tensorflow.checkpoint_keys"
_ESCAPE = re.compile(r"\.([.S])")
_UNNAMED = re.compile(r"(Variable(_\d+)?)?")
# Attributes that list variables which belong to other objects. A path through one says nothing about the layer.
_INVENTORY = re.compile(r"_?((non_)?trainable_|all_)?variables|keras_api|_compiled_trainable_state|_tracked")


def _unescaped(path: str) -> str:
    return _ESCAPE.sub(lambda match: "/" if match[1] == "S" else ".", path)


class ObjectGraph:
    """`keys` gives TensorFlow's key for the name of each tensor. In a TensorFlow checkpoint the two are the same."""

    def __init__(self, data: bytes, keys: Mapping[str, str], where: object) -> None:
        self.data, self.keys, self.where = data, keys, where
        self.proto = from_binary(TrackableObjectGraph, data, f"{where}: tensor {GRAPH_KEY!r}")
        self.nodes = self.proto.nodes
        self.children = [{child.local_name: child.node_id for child in node.children} for node in self.nodes]
        slots = [slot for node in self.nodes for slot in node.slot_variables]
        referred = [node for children in self.children for node in children.values()]
        referred += [node for slot in slots for node in (slot.original_variable_node_id, slot.slot_variable_node_id)]
        if referred and not 0 <= min(referred) <= max(referred) < len(self.nodes):
            raise DamagedFileError(f"{where}: the object graph refers to a node that it does not have")
        self._names = {key: name for name, key in keys.items()}
        self._sorted_keys = sorted(self._names)
        # The node and the variable's own name, for the key of each attribute and then for each tensor.
        self._attributes = {
            attribute.checkpoint_key: (index, attribute.full_name)
            for index, node in enumerate(self.nodes)
            for attribute in node.attributes
        }
        self.owners = {name: owner for key, owner in self._attributes.items() for name in self._tensors(key)}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], names: Iterable[str], where: object) -> ObjectGraph | None:
        if not metadata.get(GRAPH_METADATA):
            return None
        try:
            data, keys = base64.b64decode(metadata[GRAPH_METADATA]), json.loads(metadata[KEYS_METADATA])
            return cls(data, {name: str(keys.get(name, name)) for name in names}, where)
        except ValueError, KeyError, AttributeError, RecursionError:
            raise DamagedFileError(f"{where}: the object graph in its metadata is damaged") from None

    def as_metadata(self, new_names: Mapping[str, str]) -> dict[str, str]:
        keys = {new: self.keys[name] for name, new in new_names.items() if new != self.keys[name]}
        return {GRAPH_METADATA: base64.b64encode(self.data).decode(), KEYS_METADATA: json.dumps(keys)}

    @classmethod
    def from_keys(cls, names: Iterable[str], where: object) -> ObjectGraph | None:
        """The graph that keys spell out, or None if they are not those of an object-based checkpoint."""
        names = list(names)
        if 2 * sum(ATTRIBUTES in name for name in names) <= len(names):
            return None
        graph, nodes = TrackableObjectGraph(), {"": 0}
        graph.nodes.add()

        def node_at(path: str) -> int:
            for end in [*(match.start() for match in re.finditer("/", path)), len(path)]:
                if (prefix := path[:end]) not in nodes:
                    parent, _, attribute = prefix.rpartition("/")
                    nodes[prefix] = len(graph.nodes)
                    graph.nodes.add()
                    graph.nodes[nodes[parent]].children.add(node_id=nodes[prefix], local_name=_unescaped(attribute))
            return nodes[path]

        for key in (name for name in names if ATTRIBUTES in name):
            path = key.removesuffix(VARIABLE_SUFFIX)
            # Keras has such lists only in a SavedModel or an optimizer, so the model itself would not be restored.
            if path == key or not key.isascii() or re.search(r"(^|/_trainable_)variables/\d+$", path):
                raise TfwireError(
                    f"{where}: has no object graph, without which TensorFlow restores nothing, and the key {key!r} "
                    "does not tell how to rebuild it; fill a checkpoint of the same model with --like"
                )
            variable, is_slot, rest = path.partition(SLOT)
            if is_slot:
                optimizer, _, slot = rest.rpartition("/")
                owner, original, node = node_at(optimizer), node_at(variable), len(graph.nodes)
                graph.nodes.add()
                graph.nodes[owner].slot_variables.add(
                    original_variable_node_id=original, slot_name=_unescaped(slot), slot_variable_node_id=node
                )
            else:
                node = node_at(path)
            graph.nodes[node].attributes.add(name="VARIABLE_VALUE", checkpoint_key=key)
        return cls(graph.SerializeToString(), {name: name for name in names}, where)

    def _tensors(self, key: str) -> list[str]:
        """The names of the tensors that an attribute's key stands for."""
        if key in self._names:
            return [self._names[key]]
        following = map(self._sorted_keys.__getitem__, range(bisect_left(self._sorted_keys, key), len(self._names)))
        return [self._names[one] for one in takewhile(lambda one: ATTRIBUTES in key and one.startswith(key), following)]

    @cached_property
    def _parents(self) -> dict[int, tuple[int, str]]:
        """The step by which each node is first reached, when inventories of variables are avoided."""
        parents, queue = dict[int, tuple[int, str]](), [0] if self.nodes else []
        for node in queue:
            for attribute, child in self.children[node].items():
                if child and child not in parents and not _INVENTORY.fullmatch(attribute):
                    parents[child] = node, attribute
                    queue.append(child)
        return parents

    def route(self, node: int) -> list[tuple[str, int]]:
        """Each attribute and node on the way from the root to a node. Empty if only an inventory leads there."""
        steps: list[tuple[str, int]] = []
        while node in self._parents and len(steps) < 100:
            parent, attribute = self._parents[node]
            steps.append((attribute, node))
            node = parent
        return steps[::-1]

    def _path_name(self, name: str) -> str:
        """A name from the way to a tensor, which ends with what the variable calls itself, such as `kernel`."""
        node, own_name = self.owners[name]
        path = _unescaped(name.removesuffix(VARIABLE_SUFFIX).replace(ATTRIBUTES, "/").replace(SLOT, "/").lstrip("/"))
        own_leaf, (*scopes, leaf) = own_name.rpartition("/")[2], path.split("/")
        if not name.endswith(VARIABLE_SUFFIX) or SLOT in name:
            return path or name
        if any(map(_INVENTORY.fullmatch, scopes)) and (route := self.route(node)):
            *scopes, leaf = [attribute for attribute, _ in route]
        if leaf == f"_{own_leaf}":
            leaf = own_leaf
        return "/".join([*scopes, leaf, *[own_leaf] * (leaf.isdigit() and not _UNNAMED.fullmatch(own_leaf))]) or name

    def _crowded_scopes(self, own_names: Mapping[str, str]) -> set[str]:
        """The scopes that hold the weights of several layers, as Keras 3 makes them for a subclassed model."""
        holders: dict[str, set[int]] = defaultdict(set)
        for name, own_name in own_names.items():
            scope, _, leaf = own_name.rpartition("/")
            holder, attribute = self._parents.get(self.owners[name][0], (0, ""))
            if attribute.lstrip("_") == leaf:
                holders[scope].add(holder)
        is_keras3 = any(attribute in ("_kernel", "_embeddings") for _, attribute in self._parents.values())
        crowded = {scope for scope, nodes in holders.items() if is_keras3 and len(nodes) > 1}
        crowded.update(name.rpartition("/")[0] for name, count in Counter(own_names.values()).items() if count > 1)
        return crowded - {""}

    def readable_names(self) -> dict[str, str]:
        """The variable's own name, else the path to it, else the key: the first that no other tensor wants."""
        names = {name: name for name in self.keys}
        if names != self.keys:
            return names
        own = {name: full_name for name, (_, full_name) in self.owners.items() if not _UNNAMED.fullmatch(full_name)}
        crowded = self._crowded_scopes(own)
        own = {name: full_name for name, full_name in own.items() if full_name.rpartition("/")[0] not in crowded}
        for wishes in ({name: self._path_name(name) for name in self.owners}, own):
            wanted, holders = Counter(wishes.values()), set(names.values())
            names.update({name: wish for name, wish in wishes.items() if wanted[wish] == 1 and wish not in holders})
        return names

    def restorable(self, name: str, new_name: str) -> str:
        """A tensor's new name, with the ending from which TensorFlow works out what to restore."""
        if name not in self.owners or ATTRIBUTES not in (key := self.keys[name]):
            return new_name
        attribute = key.rpartition(ATTRIBUTES)[2]
        if key.endswith(VARIABLE_SUFFIX) or ATTRIBUTES in new_name:
            return new_name.partition(ATTRIBUTES)[0] + ATTRIBUTES + attribute
        return new_name.removesuffix("/" + attribute) + ATTRIBUTES + attribute

    def edited(self, new_names: Mapping[str, str]) -> bytes:
        """The graph for a checkpoint that has only these tensors, under their new names."""
        new_keys = {key: self._new_key(key, new_names) for key in self._attributes}
        if all(key == new for key, new in new_keys.items()):
            return self.data
        graph = TrackableObjectGraph()
        graph.CopyFrom(self.proto)
        emptied = set()
        for index, node in enumerate(graph.nodes):
            for position in reversed(range(len(node.attributes))):
                if (key := new_keys[node.attributes[position].checkpoint_key]) is not None:
                    node.attributes[position].checkpoint_key = key
                    continue
                del node.attributes[position]
                if not node.attributes and not node.children:
                    emptied.add(index)
        # Cutting the edges to dropped variables lets TensorFlow report them as not restored.
        for node in graph.nodes if emptied else ():
            children = [child for child in node.children if child.node_id not in emptied]
            slots = [slot for slot in node.slot_variables if slot.slot_variable_node_id not in emptied]
            del node.children[:], node.slot_variables[:]
            node.children.extend(children)
            node.slot_variables.extend(slots)
        return graph.SerializeToString()

    def _new_key(self, key: str, new_names: Mapping[str, str]) -> str | None:
        names = self._tensors(key)
        keys = {new_names[n].removesuffix(self.keys[n][len(key) :]) if n in new_names else None for n in names}
        if len(keys) > 1:
            raise TfwireError(
                f"{self.where}: TensorFlow restores {', '.join(map(repr, names))} together, "
                "so drop all of them or none, and rename them alike"
            )
        return keys.pop() if keys else None
